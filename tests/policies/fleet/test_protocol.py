import gzip
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from agent.protocol.bundle import verify_assignment
from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from governance.installation import Installation
from marketplace.decisions.approval import approve
from marketplace.decisions.revocation import revoke
from marketplace.models import Marketplace
from policies.bundles import signing
from policies.fleet import enrollment, load_records, membership, presence, roster, views
from policies.fleet.credentials import git_reader
from policies.fleet.tasks import expire_records
from policies.groups import revisions
from policies.groups.groups import create_group
from policies.models import EnrollmentToken, Host, HostGroup, LoadRecord
from policies.policy.schema import revised
from tests.marketplace.repos import make_release
from tests.policies.fake_host import FakeHost, load

pytestmark = pytest.mark.django_db


def enroll(client, secret, **body):
    body = {"name": "laptop", **body}
    return client.post("/agent/v1/enroll", body, "application/json", headers={"Authorization": f"Bearer {secret}"})


def publish(group, percent=100, **changes):
    revisions.publish(CLI, revisions.draft(CLI, group, revised(group.policy, changes)), percent=percent)


def test_enrolment_is_audited_and_stores_no_secret(client):
    _, secret = enrollment.issue_token(CLI)
    given = enroll(client, secret).json()
    assert (given["key"], given["group"]) == (signing.public_key(), str(HostGroup.default().uid))
    stored = str([list(model.objects.values()) for model in (Host, EnrollmentToken, AuditEvent)])
    assert "host.enroll" in stored
    assert not any(token in stored for token in (secret, given["token"], given["git_token"]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"expires_at": datetime(2020, 1, 1, tzinfo=UTC)}, "has expired"),
        ({"revoked_at": datetime(2020, 1, 1, tzinfo=UTC)}, "was revoked"),
        ({"quota": 1}, "quota"),
        ({"token_hash": "other"}, "not an enrolment token"),
    ],
)
def test_a_spent_token_is_refused_with_the_cause(client, change, cause):
    _, secret = enrollment.issue_token(CLI)
    assert enroll(client, secret).status_code == 200
    EnrollmentToken.objects.update(**change)
    response = enroll(client, secret)
    assert (response.status_code, Host.objects.count()) == (401, 1)
    assert cause in response.json()["detail"]
    assert response.json().keys() == {"code", "detail", "errors"}


def test_enrolling_again_keeps_the_record_and_ends_the_old_tokens(client):
    laptop = FakeHost().confirm()
    _, secret = enrollment.issue_token(CLI)
    assert enroll(client, secret, previous_token=laptop.token).json()["host"] == str(laptop.host.pk)
    assert (laptop.poll().status_code, git_reader(laptop.git_token)) == (401, None)
    assert enroll(client, secret).json()["host"] != str(laptop.host.pk)  # a name alone takes over nothing


def test_each_token_opens_its_own_door_only(client):
    laptop = FakeHost()
    _, secret = enrollment.issue_token(CLI)

    def status(path, token):
        return client.get(path, headers={"Authorization": f"Bearer {token}"}).status_code

    tokens = (laptop.token, laptop.git_token, secret, "")
    assert [status("/agent/v1/bundle", token) for token in tokens] == [200, 401, 401, 401]
    assert [status("/git/approved.git/info/refs?service=git-upload-pack", t) for t in tokens] == [401, 200, 401, 401]
    assert [status("/api/v1/hosts/", token) for token in tokens] == [401] * 4
    assert enroll(client, laptop.token).status_code == 401


def test_a_host_reaches_only_its_groups_bundle_and_marketplaces_and_a_move_changes_both():
    group, lab = create_group(CLI, "lab"), Marketplace.objects.create(name="lab")
    publish(group, marketplaces=["lab"])
    laptop = FakeHost().confirm()
    assert git_reader(laptop.git_token) == {Marketplace.default().pk}
    membership.move(CLI, laptop.host, group)
    assert (laptop.status, laptop.bundle().group, git_reader(laptop.git_token)) == ("behind", str(group.uid), {lab.pk})
    assignment = verify_assignment(laptop.post("assignment", {"nonce": "n"}).content, signing.public_key())
    assert (assignment.host, assignment.group, assignment.nonce) == (str(laptop.host.pk), str(group.uid), "n")
    assert laptop.confirm().status == "current"


@pytest.mark.parametrize("end", [membership.cut_off, membership.delete])
def test_a_host_that_is_cut_off_loses_everything_once_the_roster_ages(monkeypatch, end):
    monkeypatch.setattr(roster, "MAX_AGE_SECONDS", 0)
    laptop, other = FakeHost().confirm(), FakeHost()
    end(CLI, laptop.host)
    assert laptop.client.get("/agent/v1/bundle").status_code == 401
    assert {laptop.post(name, {}).status_code for name in ("receipt", "assignment", "evidence", "leave")} == {401}
    assert git_reader(laptop.git_token) is None
    assert other.poll().status_code == 200


def test_a_poll_with_nothing_new_costs_no_query(monkeypatch, django_assert_num_queries):
    monkeypatch.setattr(views, "roster", roster.Roster())
    monkeypatch.setattr(views, "presence", presence.Presence())
    monkeypatch.setattr(roster, "MAX_AGE_SECONDS", 60)
    hosts = [FakeHost() for _ in range(3)]
    etag = hosts[0].poll()["ETag"]
    with django_assert_num_queries(0):
        for host in hosts:
            for tag in (etag, f"W/{etag}"):
                assert host.client.get("/agent/v1/bundle", headers={"If-None-Match": tag}).status_code == 304


def test_a_process_that_lags_behind_the_host_does_not_send_it_an_older_bundle(monkeypatch):
    monkeypatch.setattr(roster, "MAX_AGE_SECONDS", 60)
    laptop, lagging = FakeHost(), roster.Roster()
    lagging.refresh()
    revoke(CLI, make_release("notes"), "It leaks.")
    etag = laptop.poll()["ETag"]
    monkeypatch.setattr(views, "roster", lagging)
    assert laptop.client.get("/agent/v1/bundle", headers={"If-None-Match": etag}).status_code == 304


def test_the_bundle_is_compressed_on_request():
    laptop = FakeHost()
    assert gzip.decompress(laptop.poll(**{"Accept-Encoding": "gzip"}).content) == laptop.poll().content


def test_last_seen_is_written_for_many_hosts_at_once(monkeypatch):
    clock, batch = [100.0], presence.Presence()
    monkeypatch.setattr(presence, "monotonic", lambda: clock[0])
    first, *others = (FakeHost().host.pk for _ in range(3))
    batch.saw(first)
    Host.objects.update(last_seen_at=None)
    for host_id in others:
        batch.saw(host_id)
    assert not Host.objects.exclude(last_seen_at=None).exists()
    clock[0] += presence.FLUSH_SECONDS
    batch.saw(first)
    assert set(Host.objects.exclude(last_seen_at=None).values_list("pk", flat=True)) == set(others)


def test_status_follows_receipts_publishing_and_silence(admin):
    laptop = FakeHost()
    assert laptop.status == "behind"
    assert laptop.confirm().status == "current"
    approve(admin, make_release("notes"))
    assert laptop.status == "behind"
    assert laptop.confirm(overrides=["A drop-in."]).status == "overridden"
    assert laptop.confirm().status == "current"
    assert laptop.confirm(serial=2**62).status == "behind"
    Host.objects.update(last_seen_at=timezone.now() - timedelta(minutes=6))
    assert laptop.status == "silent"


def test_the_poll_and_the_status_agree_on_who_is_in_a_rollout():
    hosts = [FakeHost() for _ in range(10)]
    publish(HostGroup.default(), percent=50, mode="monitor")
    assert len({host.bundle().serial for host in hosts}) == 2
    assert {host.confirm().status for host in hosts} == {"current"}


def test_repeated_loads_keep_their_first_and_last_time():
    laptop = FakeHost().confirm(loads=[load(time=2_000), load(time=3_000), load(verdict="refused", time=2**62)])
    laptop.confirm(loads=[load(time=1_000, client_version="2.1.358")])
    loaded, refused = LoadRecord.objects.order_by("verdict")
    assert (loaded.first_at.timestamp(), loaded.last_at.timestamp()) == (1, 3)
    assert refused.last_at <= timezone.now()
    assert Host.objects.get().client_version == "2.1.358"


def test_the_install_list_is_replaced_only_when_sent():
    laptop = FakeHost().confirm(installed=[{"plugin": "a@x"}, {"plugin": "b@x"}, {"plugin": "b@x"}]).confirm()
    assert laptop.host.installed_plugins.count() == 2
    laptop.confirm(installed=[{"plugin": "b@x"}, {"plugin": "c@x"}])
    assert [row.plugin_id for row in laptop.host.installed_plugins.all()] == ["b@x", "c@x"]


def test_everything_that_a_host_reports_is_bounded():
    nasty = "\x00\ud800\x1b" + "x" * 1000
    wild = dict.fromkeys(["plugin", "user", "version", "tier", "reason", "detail", "digest", "time"], nasty)
    receipt = dict.fromkeys(["system", "agent_version", "client_version", "error", "group"], nasty)
    loads = [load(**wild, footprint={"calls": [nasty] * 500, "other": 1}), 7, load(verdict="?")]
    laptop = FakeHost().confirm(**receipt, serial=2**70, overrides=[nasty] * 99, loads=loads, installed=[wild])
    host, record = Host.objects.get(), LoadRecord.objects.get()
    for row in (host, record, host.installed_plugins.get()):
        row.clean_fields()
    assert (len(host.overrides), len(record.footprint["calls"]), record.digest) == (20, 100, "")
    assert laptop.post("receipt", b" " * (views.MAX_RECEIPT_BYTES + 1)).status_code == 413
    assert {laptop.post("receipt", body).status_code for body in (b"[]", b"\xff", b"[" * 100_000)} == {400}


def test_a_flood_of_records_does_not_erase_those_of_a_real_release(admin, monkeypatch):
    monkeypatch.setattr(load_records, "MAX_RECORDS_PER_HOST", 5)
    digest = approve(admin, make_release("notes")).served.digest
    FakeHost().confirm(loads=[load(digest=digest, time=1)]).confirm(loads=[load(f"p{n}@x") for n in range(20)])
    assert (LoadRecord.objects.count(), LoadRecord.objects.filter(digest=digest).count()) == (5, 1)


def test_old_records_expire_unless_their_release_was_revoked(admin):
    review = approve(admin, make_release("notes"))
    old = int((timezone.now() - timedelta(days=Installation.load().retention_days + 1)).timestamp() * 1000)
    FakeHost().confirm(loads=[load(digest=review.served.digest, time=old), load("old@x", time=old), load("new@x")])
    LoadRecord.objects.exclude(plugin_id="new@x").update(reported_at=F("last_at"))
    revoke(admin, review.release, "Steals tokens.")
    expire_records()
    assert set(LoadRecord.objects.values_list("plugin_id", flat=True)) == {"notes@approved", "new@x"}
