import datetime
import os
import shutil
import sys
from datetime import UTC, timedelta

import pytest
from django.utils import timezone

from governance.audit.log import CLI
from governance.installation import Installation
from governance.jobs.models import Job
from marketplace import metrics
from marketplace.models import ScanRun, Source
from marketplace.sources import ingest, registry, runner, runs, tasks
from marketplace.sources.fetching import scratch_root
from tests.marketplace.repos import Repo, mod_files
from tests.marketplace.sources.scanning import add, latest, outcomes, plugin_names, scan


@pytest.fixture
def three(tmp_path):
    names = ["alpha", "beta", "gamma"]
    return [registry.add_source(CLI, Repo(tmp_path / name, mod_files(name)).path) for name in names]


def before_reading(monkeypatch, action):
    real = ingest.Ingest.read
    monkeypatch.setattr(ingest.Ingest, "read", lambda self, snapshot: (action(self.source), real(self, snapshot)))


def test_one_bad_source_never_stops_the_run(three, monkeypatch):
    shutil.rmtree(three[0].url)
    before_reading(monkeypatch, lambda source: 1 / (source != three[1]))
    run = scan()
    assert (run.state, run.done, run.total, run.counts) == ("finished", 3, 3, {"failed": 2, "new": 1})


def test_a_cache_folder_that_cannot_be_written_is_named_as_the_cause(repo, settings, caplog):
    settings.CACHE_DIR = repo.path / "README.md"
    assert "could not use its own files: [Errno 20] Not a directory" in add(repo.path).error
    assert "Traceback" not in caplog.text


def test_a_paused_or_removed_source_is_left_out(three):
    registry.edit_source(CLI, three[0], enabled=False)
    registry.remove_source(CLI, three[1])
    assert outcomes(scan()) == [("new", "gamma")]


def test_progress_is_saved_as_the_run_goes(three, monkeypatch):
    monkeypatch.setattr(runner, "SAVE_SECONDS", 0)
    seen = []
    runs.scan_now(CLI, None, lambda _: seen.append(ScanRun.objects.values_list("state", "done").get()), parallel=1)
    assert seen[0] == ("running", 0)
    assert {("running", 1), ("running", 2)} & set(seen)


def test_an_unchanged_night_takes_no_more_queries_for_more_sources(three, django_assert_max_num_queries, monkeypatch):
    scan()
    monkeypatch.setattr(runner, "SAVE_SECONDS", 60)
    run = runs.create_run(CLI, three[:1])
    with django_assert_max_num_queries(30) as one:
        runner.Runner(run).run_all()
    run = runs.create_run(CLI, three)
    with django_assert_max_num_queries(len(one)):
        runner.Runner(run).run_all()


def test_a_run_whose_worker_died_carries_on_where_it_stopped(three, monkeypatch, run_jobs):
    run = runs.queue_scan(CLI)
    read = []

    def die_at_the_second(source):
        read.append(source)
        if len(read) == 2:
            raise SystemExit

    before_reading(monkeypatch, die_at_the_second)
    with pytest.raises(SystemExit):
        run_jobs()
    Job.objects.update(due_at=timezone.now())  # its lease runs out
    run_jobs()
    run.refresh_from_db()
    assert (run.state, run.done, run.counts, len(read)) == ("finished", 3, {"new": 3}, 4)


def test_an_interrupted_run_leaves_nothing_on_disk(three, monkeypatch):
    before_reading(monkeypatch, lambda _: sys.exit())
    with pytest.raises(SystemExit):
        scan()
    assert (ScanRun.objects.get().state, list(scratch_root().iterdir())) == ("interrupted", [])


def test_the_cache_folder_may_vanish_between_scans_or_during_one(repo, settings, monkeypatch):
    source = add(repo.path)
    assert list(scratch_root().iterdir()) == []
    shutil.rmtree(settings.CACHE_DIR)
    repo.commit(mod_files("notes", "1.1.0"))
    with monkeypatch.context() as patch:
        before_reading(patch, lambda _: shutil.rmtree(settings.CACHE_DIR))
        scan(source)
    assert "vanished" in source.error
    scan(source)
    assert (source.status, latest("notes").version, latest("notes").history_intact) == ("ok", "1.1.0", True)


def test_a_scan_that_an_edit_overtakes_stores_nothing_stale(repo, monkeypatch):
    repo.git("tag", "v1")
    repo.commit(mod_files("notes", "2.0.0"))
    source = registry.add_source(CLI, repo.path)
    before_reading(monkeypatch, lambda _: registry.edit_source(CLI, Source.objects.get(), ref="v1"))
    scan(source)
    assert list(source.releases.values_list("version", flat=True)) == ["1.0.0"]


def test_requests_for_the_same_scan_join_while_it_waits(three, run_jobs):
    first = runs.queue_scan(CLI, three[:1])
    assert runs.queue_scan(CLI, three[:1]) == first != runs.queue_scan(CLI, three[1:])
    run_jobs()
    assert runs.queue_scan(CLI, three[:1]) != first


def test_the_nightly_scan_starts_once_at_the_admins_time_in_their_zone(repo, monkeypatch):
    Installation.load()
    Installation.objects.update(nightly_at=datetime.time(3, 30), timezone="Asia/Tokyo")
    registry.add_source(CLI, repo.path)
    Source.objects.update(created_at=datetime.datetime(2020, 5, 1, 12, tzinfo=UTC))
    for day, hour, minute, count in [(1, 18, 29, 0), (1, 18, 30, 1), (2, 18, 29, 1), (5, 9, 0, 2), (5, 9, 1, 2)]:
        now = datetime.datetime(2020, 5, day, hour, minute, tzinfo=UTC)
        monkeypatch.setattr(timezone, "now", lambda now=now: now)
        tasks.start_nightly_scan()
        ScanRun.objects.filter(state="queued").update(state="finished", created_at=now)
        assert ScanRun.objects.filter(trigger="nightly").count() == count


@pytest.mark.parametrize("days", [120, -120])
def test_nightly_scans_and_their_age_survive_a_jump_of_the_clock_and_back(repo, monkeypatch, run_jobs, days):
    start = timezone.now().replace(hour=12)
    registry.add_source(CLI, repo.path)
    Source.objects.update(created_at=start - timedelta(days=200))
    for count, offset in enumerate((0, days, 1, 2), 1):
        now = start + timedelta(days=offset)
        monkeypatch.setattr(timezone, "now", lambda now=now: now)
        for _ in range(2):
            tasks.start_nightly_scan()
            ScanRun.objects.filter(state="queued").update(state="finished", created_at=now, finished_at=now)
        assert ScanRun.objects.count() == count
        assert next(metrics.gauges()).samples[0].value == 0


@pytest.mark.parametrize(("hours", "is_stale"), [(0, False), (25, False), (27, True), (-2, True)])
def test_a_run_is_stale_unless_it_is_from_the_last_day(hours, is_stale):
    assert ScanRun(created_at=timezone.now() - timedelta(hours=hours)).is_stale == is_stale


def test_the_digest_covers_the_night_and_the_day_before_it(three, run_jobs, mailoutbox):
    Installation.objects.update(digest_recipients="security@example.com")
    scan(three[0])
    shutil.rmtree(three[1].url)
    run = runs.queue_scan(CLI, None, ScanRun.Trigger.NIGHTLY)
    run_jobs()
    (mail,) = mailoutbox
    assert mail.subject == "Modgate nightly scan: 1 new, 1 failed"
    for part in ("New (2)", "alpha", "does not exist", "waiting for review: 2", run.get_absolute_url()):
        assert part in mail.body


def test_a_run_with_no_worker_and_no_job_is_closed():
    abandoned, waiting = runs.create_run(CLI, None), runs.queue_scan(CLI, [])
    ScanRun.objects.update(heartbeat_at=timezone.now() - timedelta(hours=1))
    tasks.close_abandoned_runs()
    assert dict(ScanRun.objects.values_list("pk", "state")) == {abandoned.pk: "interrupted", waiting.pk: "queued"}


def test_old_runs_and_leftover_fetches_are_forgotten_but_releases_are_not(repo):
    source = add(repo.path)
    ScanRun.objects.update(finished_at=timezone.now() - timedelta(days=91))
    recent = scan(source)
    for name in ("old", "in-use"):
        (scratch_root() / name).mkdir()
    os.utime(scratch_root() / "old", (0, 0))
    tasks.forget_old_runs()
    assert (list(ScanRun.objects.all()), plugin_names()) == ([recent], ["notes"])
    assert [folder.name for folder in scratch_root().iterdir()] == ["in-use"]
