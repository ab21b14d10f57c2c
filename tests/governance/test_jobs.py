from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from governance.jobs import queue
from governance.jobs.models import Job

calls = []


@queue.job("test.note", attempts=2)
def note(text):
    calls.append(text)
    if text == "bad":
        raise ValueError("no good")


@pytest.fixture(autouse=True)
def empty_queue(db):
    Job.objects.all().delete()
    calls.clear()


def let_time_pass():
    Job.objects.update(due_at=timezone.now() - timedelta(seconds=1))


def test_a_job_runs_once_and_leaves_no_row(run_jobs):
    note.enqueue(text="a")
    run_jobs()
    assert calls == ["a"] and not Job.objects.exists()


def test_a_job_is_not_queued_when_its_transaction_fails():
    with pytest.raises(RuntimeError), transaction.atomic():
        note.enqueue(text="a")
        raise RuntimeError
    assert not Job.objects.exists()


def test_waiting_jobs_with_one_key_merge_and_run_at_the_earlier_time(run_jobs):
    for delay in (600, 0, 300):
        note.enqueue(key="k", delay=delay, text="a")
    run_jobs()
    assert calls == ["a"] and not Job.objects.exists()


def test_a_job_that_has_started_does_not_swallow_a_new_one():
    note.enqueue(key="k", text="a")
    Job.objects.update(state=Job.State.RUNNING)
    note.enqueue(key="k", text="a")
    assert Job.objects.count() == 2


def test_a_message_delivered_twice_runs_once():
    note.enqueue(text="a")
    job_id = Job.objects.get().pk
    assert [queue.lease(job_id), queue.lease(job_id)] == [True, False]
    queue.run(job_id)
    queue.run(job_id)
    assert calls == ["a"]


@pytest.mark.parametrize("state", [Job.State.SENT, Job.State.RUNNING])
def test_a_job_whose_message_or_worker_was_lost_runs_when_its_lease_ends(run_jobs, state):
    note.enqueue(text="a")
    Job.objects.update(state=state, due_at=timezone.now() + queue.LEASE)
    run_jobs()
    assert calls == []
    let_time_pass()
    run_jobs()
    assert calls == ["a"]


def test_a_failing_job_is_retried_then_kept_with_its_error(run_jobs):
    note.enqueue(text="bad")
    for _ in range(4):
        run_jobs()
        let_time_pass()
    row = Job.objects.get()
    assert calls == ["bad", "bad"] and row.state == Job.State.FAILED and "no good" in row.error
