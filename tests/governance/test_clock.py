from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.sessions.models import Session

from governance.audit.log import CLI
from governance.clock import Clock
from governance.jobs import queue, worker
from governance.jobs.models import Job
from governance.webhooks import subscriptions
from governance.webhooks.models import Delivery
from tests.clock import run_periodic_jobs
from tests.governance.test_jobs import calls, note

START, RETENTION, DAY = datetime(2027, 1, 1, tzinfo=UTC), timedelta(days=90), timedelta(days=1)


def jumped(clock, days):
    return clock.read(clock.now + days * DAY, RETENTION)


def ran(clock, days):
    for _ in range(days * 720):
        clock = clock.read(clock.now + timedelta(minutes=2), RETENTION)
    return clock


def test_a_steady_clock_gives_the_plain_cutoff():
    assert ran(Clock(START, []), 3).cutoff(RETENTION) == START + 3 * DAY - RETENTION


def test_a_jump_forwards_is_believed_after_a_week_of_running():
    clock = ran(jumped(Clock(START, []), 120), 6)
    assert clock.cutoff(RETENTION) == START + 6 * DAY - RETENTION
    assert ran(clock, 1).cutoff(RETENTION) == START + 127 * DAY - RETENTION


def test_retention_goes_on_after_a_jump_forwards_and_back():
    clock = jumped(ran(jumped(Clock(START, []), 120), 1), -120)
    assert clock.has_returned
    assert ran(clock, 10).cutoff(RETENTION) == START + 11 * DAY - RETENTION


def test_what_a_slow_clock_stamped_is_kept_for_the_whole_period():
    slow = jumped(Clock(START, []), -120)
    clock = ran(jumped(slow, 120), 89)
    assert not slow.has_returned
    assert clock.cutoff(RETENTION) < slow.now
    assert ran(clock, 1) == Clock(START + RETENTION, [])


@pytest.mark.django_db
@pytest.mark.parametrize("days", [120, -120])
def test_a_jump_and_its_return_delete_nothing(clock, console, admin, days):
    webhook = subscriptions.add(CLI, {"name": "siem", "url": "https://siem.example.com/"})[0]
    webhook.is_active = False
    webhook.save()
    console(admin)
    for jump in (days, -days, 0):
        Delivery.objects.create(webhook=webhook)
        clock.jump(days=jump)
        run_periodic_jobs()
    assert (Delivery.objects.count(), Session.objects.count()) == (3, 1)


@pytest.mark.django_db
@pytest.mark.parametrize("leased", [False, True])
def test_a_job_does_not_wait_for_the_time_that_the_clock_went_back(clock, run_jobs, leased):
    calls.clear()
    note.enqueue(text="a")
    if leased:
        queue.lease(Job.objects.get(name=note.name).pk)
    clock.jump(hours=-2)
    run_jobs()
    assert calls == ["a"]


@pytest.mark.django_db
def test_the_schedule_ignores_the_wall_clock(clock, monkeypatch):
    elapsed = [0]
    monkeypatch.setattr(worker.time, "monotonic", lambda: elapsed[0])
    monkeypatch.setattr(worker, "close_old_connections", lambda: None)
    schedule, queued = worker.Schedule(worker.app), []
    for days, seconds in [(120, 10), (0, 20), (-120, 10), (0, 20)]:
        Job.objects.all().delete()
        clock.jump(days=days)
        elapsed[0] += seconds
        schedule.tick()
        queued.append(Job.objects.filter(name="clock.read").count())
    assert queued == [0, 1, 0, 1]
