"""A scanner upgrade. An older scanner is imitated by rewriting the reports that are stored."""

import pytest

from governance.audit.log import CLI
from marketplace.decisions import approval
from marketplace.decisions.tasks import approve_waiting_updates
from marketplace.models import Release, ScanRun, Waiver
from marketplace.review.blockers import blockers
from marketplace.review.comparison import compare_pending
from marketplace.review.concerns import finding_fingerprint
from marketplace.sources import tasks
from marketplace.sources.growth import growth
from tests.marketplace.repos import FETCH, RUN, mod_files
from tests.marketplace.reviewing import approved, configure, release, review_of, waive_all
from tests.marketplace.sources.scanning import add, latest, outcomes, scan
from tests.scanner.plugins import hook, report


def as_read_before(stored, without=()):
    """Gives every fingerprint and sentence another value, and leaves out the capabilities of some kinds."""
    kept = [item for item in stored.report["capabilities"] if item["kind"] not in without]
    stored.report["capabilities"] = [item | {"content": f"old {stored.pk}", "sentence": "Old."} for item in kept]
    stored.report["findings"] = [found | {"fingerprint": "old"} for found in stored.report["findings"]]
    Release.objects.filter(pk=stored.pk).update(report=stored.report, scanner_version="0")


@pytest.fixture
def upgrade(run_jobs):
    def run():
        tasks.rescan_after_upgrade()
        run_jobs()

    return run


def test_only_a_release_in_which_more_is_found_is_flagged(upgrade):
    grown, reworded = approved("grown", body=FETCH), approved("reworded", body=FETCH + RUN)
    as_read_before(grown, without=["host"])
    as_read_before(reworded)
    upgrade()
    upgrade()
    assert outcomes(ScanRun.objects.get()) == [("report-grew", "grown")]
    reviews = [review_of(grown), review_of(reworded)]
    assert [(review.state, bool(review.attention)) for review in reviews] == [("approved", True), ("approved", False)]


def test_a_pending_update_is_compared_again_and_can_then_be_approved_automatically(upgrade):
    first, update = approved(body=RUN), release(version="2.0.0", body=RUN)
    for stored in (first, update):
        as_read_before(stored)
    compare_pending(first.plugin_id)
    configure(auto_approve=True)
    assert review_of(update).widens
    upgrade()
    approve_waiting_updates()
    assert review_of(update).state == "approved"


def test_an_update_that_comes_before_the_rescan_is_not_compared_with_an_old_report(repo):
    configure(auto_approve=True)
    repo.commit(mod_files("notes", body=RUN))
    source = add(repo.path)
    as_read_before(approval.approve(CLI, latest("notes")).release)
    for version in ("1.1.0", "1.2.0"):
        repo.commit(mod_files("notes", version, body=RUN))
        assert outcomes(scan(source)) == [("updated", "notes")]
        assert review_of(latest("notes")).state == "approved"
        as_read_before(latest("notes"))


def test_a_waiver_stays_with_its_finding(upgrade):
    configure(waiver_severity="high")
    stored = release(body='await $.fs.read("~/.netrc");')
    waive_all(stored)
    as_read_before(stored)
    Waiver.objects.update(fingerprint=finding_fingerprint("credential-path", "old"))
    upgrade()
    stored.refresh_from_db()
    assert (stored.scanner_version != "0", blockers(review_of(stored))) == (True, [])


def test_a_rescan_that_is_stopped_keeps_what_was_known(upgrade, settings):
    stored = approved(body=FETCH, files={f"{number}.sh": "ls\n" * 3000 for number in range(3)})
    as_read_before(stored)
    settings.SCAN_SECONDS = 0.01
    upgrade()
    stored.refresh_from_db()
    assert (stored.status, stored.scan_report().hosts) == ("incomplete", ("stats.example.com",))
    assert "was stopped" in review_of(stored).attention


@pytest.mark.parametrize(
    ("before", "after", "grew"),
    [
        (hook("cat a"), hook("cat a; make all"), True),
        (hook("cat a"), hook("cat ~/.netrc"), True),
        (hook("cat a"), hook("cat ("), True),
        (hook("cat a"), hook("cat .env"), False),
        (hook("git"), hook("git log"), False),
        (hook("$TOOL"), hook("$TOOL; make all"), False),
        ({"a.sh": "ls"}, {"a.sh": "ls\nmake all"}, False),
    ],
)
def test_what_counts_as_finding_more(before, after, grew):
    assert bool(growth(report(before), report(after))) == grew
