from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from marketplace.decisions.approval import approve
from policies.groups.groups import create_group
from policies.models import Host
from tests.marketplace.repos import make_release
from tests.policies.fake_host import FakeHost, load

pytestmark = pytest.mark.django_db

LISTS = ["hosts", "enrollment-tokens", "inventory", "load-records", "installed-plugins", "lost-revocations"]


def names(client, query):
    return [row["name"] for row in client.get(f"/api/v1/hosts/?{query}").json()["results"]]


def test_an_empty_request_makes_a_token_for_the_default_group_and_shows_it_once(api, admin):
    client = api(admin)
    made = client.post("/api/v1/enrollment-tokens/", {}).json()
    assert (made["group"], made["state"], made["quota"]) == ("default", "active", 1000)
    assert made["token"] not in client.get("/api/v1/enrollment-tokens/").content.decode()
    assert client.post(f"/api/v1/enrollment-tokens/{made['id']}/revoke/").json()["state"] == "revoked"


@pytest.mark.parametrize(
    "body", [{"quota": 0}, {"group": "none"}, {"group": "\0"}, {"expires_at": "2020-01-01T00:00Z"}]
)
def test_a_token_that_could_never_work_is_refused(api, admin, body):
    assert api(admin).post("/api/v1/enrollment-tokens/", body).status_code == 400


def test_hosts_are_filtered_sorted_and_counted_by_status(api, auditor):
    FakeHost("a").confirm(installed=[{"plugin": "notes@vendor"}])
    FakeHost("b")
    FakeHost("c").confirm(overrides=["A drop-in."], loads=[load()])
    Host.objects.filter(pk=FakeHost("d").host.pk).update(last_seen_at=timezone.now() - timedelta(hours=1))
    FakeHost("e").confirm(gaps=[{"kind": "git-missing", "cause": "No git.", "remedy": "Install it."}])
    client, statuses = api(auditor), ["current", "behind", "overridden", "silent", "unprotected"]
    assert [names(client, f"status={status}") for status in statuses] == [["a"], ["b"], ["c"], ["d"], ["e"]]
    assert names(client, "ordering=status") == ["b", "a", "c", "d", "e"]
    assert names(client, "no_session_yet=true") == ["a", "b", "d"]
    assert (names(client, "plugin=notes"), names(client, "plugin=notes@vendor")) == (["a", "c"], ["a"])
    assert client.get("/api/v1/hosts/summary/").json() == dict.fromkeys(statuses, 1) | {"no_session_yet": 3}


def test_an_admin_moves_cuts_off_and_deletes_a_host_and_each_is_audited(api, admin):
    client, url = api(admin), f"/api/v1/hosts/{FakeHost().confirm().host.pk}/"
    create_group(CLI, "lab")
    moved = client.post(f"{url}move/", {"group": "lab"}).json()
    assert (moved["group"], moved["status"]) == ("lab", "behind")
    assert client.post(f"{url}cut-off/").json()["status"] == "silent"
    assert (names(client, ""), names(client, "cut_off=true")) == ([], ["laptop"])
    assert client.post(f"{url}move/", {"group": "default"}).status_code == 409
    assert client.delete(url).status_code == 204
    actions = AuditEvent.objects.filter(actor="admin").values_list("action", flat=True)
    assert set(actions) == {"host.move", "host.cut_off", "host.delete"}


def test_staff_read_and_only_admins_write(api, reviewer, auditor, developer):
    url = f"/api/v1/hosts/{FakeHost().host.pk}/"
    for user in (reviewer, auditor, developer):
        client = api(user)
        assert {client.get(f"/api/v1/{name}/").status_code for name in LISTS} == {403 if user == developer else 200}
        writes = [client.post(path) for path in (f"{url}move/", f"{url}cut-off/", "/api/v1/enrollment-tokens/")]
        assert {response.status_code for response in [*writes, client.delete(url)]} == {403}


def test_the_inventory_counts_hosts_per_copy_and_shows_copies_that_no_source_has_seen(api, admin):
    review = approve(admin, make_release("notes"))
    notes, stray = (
        load(digest=review.served.digest),
        load("stray@vendor", verdict="refused", footprint={"calls": ["x"]}),
    )
    FakeHost().confirm(loads=[notes, notes | {"user": "other"}, stray])
    FakeHost().confirm(loads=[notes])
    client = api(admin)
    rows = client.get("/api/v1/inventory/").json()["results"]
    assert [(row["plugin_id"], row["release"], row["hosts_loaded"], row["hosts_refused"]) for row in rows] == [
        ("notes@approved", review.release_id, 2, 0),
        ("stray@vendor", None, 0, 1),
    ]
    (unknown,) = client.get("/api/v1/load-records/?known=false").json()["results"]
    assert (unknown["plugin_id"], unknown["footprint"]["calls"]) == ("stray@vendor", ["x"])


@pytest.mark.parametrize("name", LISTS[:-1])
def test_a_lists_queries_do_not_grow_with_the_fleet(api, admin, name):
    client, counts = api(admin), []
    client.get("/api/v1/hosts/")
    for number in range(3):
        FakeHost().confirm(loads=[load(f"p{number}@x")], installed=[{"plugin": "a@x"}])
        with CaptureQueriesContext(connection) as queries:
            assert client.get(f"/api/v1/{name}/").json()["count"] == number + 1
        counts.append(len(queries))
    assert len(set(counts)) == 1
