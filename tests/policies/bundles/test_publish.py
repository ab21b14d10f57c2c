"""When bundles are issued, and what their serials and epochs do."""

import shutil
from datetime import timedelta
from unittest import mock

import pytest
from django.core.management import call_command
from django.db import transaction
from django.utils import timezone

from agent.protocol.bundle import BundleError, verify
from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from governance.errors import Refused
from governance.jobs.models import Job
from marketplace.catalog.changes import announce
from marketplace.decisions.revocation import revoke
from marketplace.marketplaces.marketplaces import create_marketplace, update_marketplace
from marketplace.models import Marketplace
from policies.bundles import publish as publishing
from policies.bundles import retention, signing
from policies.bundles.tasks import publish_outdated
from policies.fleet.status import count_by_status
from policies.groups.groups import create_group
from policies.models import Bundle, Host, HostGroup
from tests.marketplace.repos import make_release
from tests.marketplace.reviewing import approved
from tests.policies.fake_host import FakeHost
from tests.policies.publishing import GUARD, SEC_DEFAULT, delivered, exception, publish, served_digest

pytestmark = pytest.mark.django_db


def clock_moved(**by):
    return mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(**by))


def test_a_revocation_is_in_the_bundle_when_it_returns():
    good, bad = approved("notes"), approved("notes", "2.0.0")
    before = delivered()
    revocation = revoke(CLI, bad, "It leaks.")

    after = delivered()
    assert after.digests("notes@approved") == {served_digest(good)}
    assert after.catalog()["notes"]["version"].startswith("1.0.0+")
    assert after.bundle.revoked == {bad.digest: "notes"}
    assert "notes@approved" not in after.enabled
    assert after.epoch != before.epoch
    assert before.serial < revocation.publications.get().serial == after.serial


def test_a_plugin_with_no_good_release_is_switched_off_until_one_is_approved():
    revoke(CLI, approved("notes"), "It leaks.")
    assert delivered().enabled["notes@approved"] is False

    approved("notes", "2.0.0")
    assert "notes@approved" not in delivered().enabled


def test_a_revocation_and_its_bundle_commit_together():
    release = approved("notes")
    before = delivered().serial
    with transaction.atomic():
        revoke(CLI, release, "It leaks.")
        transaction.set_rollback(True)

    assert delivered().serial == before and not release.revocations.exists()


def test_a_revocation_reaches_groups_that_do_not_offer_its_marketplace():
    group = create_group(CLI, "bare")
    publish(group, marketplaces=[])
    release = approved("notes")
    before = delivered(group)
    revocation = revoke(CLI, release, "It leaks.")

    assert delivered(group).bundle.revoked == {release.digest: "notes"}
    assert delivered(group).epoch == before.epoch
    assert revocation.publications.count() == 2


@pytest.mark.parametrize("field", ["required", "prepend", "append"])
def test_revoking_a_mod_that_the_policy_names_leaves_the_rest_in_force(field):
    release = approved("audit")
    publish(**{field: ["audit@approved"]})
    revoke(CLI, release, "It leaks.")

    bundle = delivered()
    assert bundle.enabled == {GUARD: True, "audit@approved": False}
    assert bundle.settings["prependPlugins"] == [GUARD, SEC_DEFAULT] and "appendPlugins" not in bundle.settings
    assert bundle.bundle.binaries == {}
    assert HostGroup.default().warnings == [f"{field}: audit@approved has no approved release."]

    publish(mode="lockdown")  # the gap does not hold up an emergency change
    publish(mode="enforce")
    approved("audit", "2.0.0")
    assert delivered().enabled["audit@approved"] is True and HostGroup.default().warnings == []


def test_revoking_a_dependency_takes_out_the_required_mod():
    base = approved("base")
    approved("notes", dependencies=["base"])
    publish(required=["notes@approved"])
    revoke(CLI, base, "It leaks.")

    assert delivered().enabled == {GUARD: True, "base@approved": False}
    assert "depends on base@approved" in HostGroup.default().warnings[0]


def test_a_failure_to_publish_keeps_the_revocation_and_is_retried():
    release = approved("notes")
    FakeHost().confirm()
    assert count_by_status(Host.objects.all())["current"] == 1
    with mock.patch.object(signing, "signer", side_effect=OSError("the disk is full")):
        revocation = revoke(CLI, release, "It leaks.")
    assert HostGroup.default().publish_error == "the disk is full"
    assert not revocation.publications.exists() and delivered().digests("notes@approved")
    assert count_by_status(Host.objects.all())["behind"] == 1

    publish_outdated()
    assert HostGroup.default().publish_error == ""
    assert revocation.publications.exists() and not delivered().digests("notes@approved")


def test_automatic_approvals_are_gathered_into_one_job(run_jobs):
    update_marketplace(CLI, Marketplace.default(), auto_approve=True)
    approved("notes")
    before = Bundle.objects.count()
    for minor in range(1, 4):
        make_release("notes", version=f"1.{minor}.0")
    assert Bundle.objects.count() == before
    assert Job.objects.filter(name=publish_outdated.name).count() == 1

    with clock_moved(seconds=2):
        run_jobs()
    assert (Bundle.objects.count(), len(delivered().digests("notes@approved"))) == (before + 1, 4)


def test_nothing_is_issued_while_nothing_changes():
    approved("notes")
    before = delivered().row.signed
    announce(Marketplace.default())
    publish_outdated()
    approved("probe", marketplace=create_marketplace(CLI, name="lab"))

    assert bytes(delivered().row.signed) == bytes(before)


@pytest.mark.parametrize(
    ("looser", "stricter"),
    [
        ({"mode": "monitor"}, {"mode": "enforce"}),
        ({"mode": "enforce"}, {"mode": "lockdown"}),
        ({"blocked": []}, {"blocked": ["notes"]}),
        ({"marketplaces": ["approved"]}, {"marketplaces": []}),
        ({"hold": False}, {"hold": True}),
        ({"exempt_authors": True}, {"exempt_authors": False}),
        ({"exempt_moduleless": True}, {"exempt_moduleless": False}),
        ({"exempt_authors": True, "blocked": []}, {"blocked": ["unknown"]}),
        ({"exceptions": [exception("trial", 10**6)]}, {"exceptions": []}),
        ({"exceptions": [exception("trial", 10**6)]}, {"exceptions": [exception("trial", 10**5)]}),
    ],
)
def test_the_epoch_changes_on_tightening_and_not_on_loosening(looser, stricter):
    approved("notes")
    publish(**looser)
    loose = delivered()
    publish(**stricter)
    strict = delivered()
    publish(**looser)

    assert loose.epoch != strict.epoch == delivered().epoch


def test_approvals_and_changes_that_take_nothing_away_leave_the_guards_options_alone():
    before = delivered()
    approved("notes"), approved("notes", "2.0.0")
    publish(required=["notes@approved"], settings={"model": "opus"})
    revoke(CLI, make_release("pending"), "It leaks.")

    assert delivered().guard == before.guard and delivered().serial > before.serial


def test_an_exception_is_taken_out_when_it_expires(run_jobs):
    publish(exceptions=[exception("trial", 20)])
    before = delivered()
    due = Job.objects.get(name=publish_outdated.name).due_at
    assert abs(due - HostGroup.default().next_expiry) < timedelta(seconds=1)

    with clock_moved(seconds=21):
        run_jobs()
    assert before.admit["exceptions"] and not delivered().admit["exceptions"]
    assert delivered().epoch != before.epoch and HostGroup.default().next_expiry is None


def test_a_new_site_url_is_published_by_the_sweep_that_runs_at_start(settings):
    approved("notes")
    before = delivered()
    settings.PUBLIC_URL = "https://mods.example.com"
    publish_outdated()

    assert delivered().catalog()["notes"]["source"]["url"].startswith("https://mods.example.com/git/")
    assert delivered().epoch == before.epoch


def test_serials_grow_across_a_database_restore():
    with transaction.atomic():
        approved("notes"), approved("other")
        forgotten = delivered().serial
        transaction.set_rollback(True)
    publish(hold=True)

    assert delivered().serial > forgotten


def test_serials_grow_when_the_clock_goes_back():
    before = delivered().serial
    with clock_moved(days=-1):
        publish(hold=True)
    assert delivered().serial > before


def test_a_serial_that_a_host_holds_is_overtaken_once():
    held = delivered().serial + 10**12
    publishing.outrun(HostGroup.default().pk, held)
    overtaking = delivered().serial
    publishing.outrun(HostGroup.default().pk, held)

    assert delivered().serial == overtaking > held


@pytest.mark.parametrize("rollout", [False, True])
def test_overtaking_changes_the_epoch_since_the_forgotten_bundle_may_have_admitted_more(rollout):
    if rollout:
        publish(percent=50, hold=True)
    before = {bundle.epoch for bundle in HostGroup.default().live_bundles()}
    publishing.outrun(HostGroup.default().pk, delivered().serial + 10)

    assert before.isdisjoint(bundle.epoch for bundle in HostGroup.default().live_bundles())


def test_old_bundles_are_pruned():
    for number in range(retention.BUNDLES_KEPT + 2):
        publish(blocked=[f"mod-{number}"])
    retention.prune()
    assert Bundle.objects.count() == retention.BUNDLES_KEPT
    assert delivered().admit["blocked"] == [f"mod-{number}"]


def test_hosts_follow_key_rotations_and_then_refuse_the_old_key(settings, tmp_path):
    settings.KEYS_DIR = shutil.copytree(settings.KEYS_DIR, tmp_path / "keys")
    first = delivered()
    call_command("bundles", "rotate-key")
    call_command("bundles", "rotate-key")

    latest = delivered(pinned_key=first.key)
    assert latest.key == signing.public_key() != first.key
    assert (latest.serial > first.serial, latest.epoch) == (True, first.epoch)
    assert AuditEvent.objects.filter(action="signing_key.rotate").count() == 2
    with pytest.raises(BundleError, match="does not trust"):
        verify(bytes(first.row.signed), latest.key)


@pytest.mark.parametrize(
    "source",
    [{"source": "pathPattern", "pathPattern": ".*"}, {"source": "directory", "path": "/opt/modgate/current/modgate"}],
)
def test_a_blocklist_that_could_turn_off_the_guard_is_refused(source):
    with pytest.raises(Refused, match="could turn off the guard"):
        publish(settings={"blockedMarketplaces": [source]})
