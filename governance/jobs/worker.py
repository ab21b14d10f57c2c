"""Celery: the worker's tasks, the schedule, and the thread that turns due job rows into messages."""

import logging
import threading
import time
from typing import Any

from celery import Celery, signals
from celery.beat import Scheduler
from django.conf import settings
from django.db import DatabaseError, close_old_connections

from governance.jobs import queue
from governance.jobs.models import Job

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1
RENEW_SECONDS = queue.LEASE.total_seconds() / 5

app = Celery("modgate", broker=settings.REDIS_URL or "memory://localhost/", fixups=[])
app.conf.update(
    task_ignore_result=True,
    worker_pool="threads",
    worker_concurrency=settings.WORKER_THREADS,
    worker_prefetch_multiplier=0,  # the dispatcher sends only what there is room for
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    broker_transport_options={} if settings.REDIS_URL else {"polling_interval": 0.02},
    broker_connection_max_retries=None,
    beat_scheduler="governance.jobs.worker:Schedule",
)

_running: set[int] = set()
_room_freed = threading.Event()


@app.task(name="run")
def run(job_id: int) -> None:
    close_old_connections()
    _running.add(job_id)
    try:
        queue.run(job_id)
    finally:
        _running.discard(job_id)
        _room_freed.set()


class Schedule(Scheduler):
    """Queues the periodic jobs by the monotonic clock. Celery's own schedule stops when the wall clock goes back."""

    def setup_schedule(self) -> None:
        self.next_at = {task.name: time.monotonic() + (task.every or 0) for task in queue.periodic()}

    def tick(self, *_: Any, **__: Any) -> float:
        """Returns the seconds until the next tick."""
        try:
            for task in queue.periodic():
                if time.monotonic() >= self.next_at[task.name]:
                    close_old_connections()
                    task.enqueue(key="periodic")
                    self.next_at[task.name] = time.monotonic() + (task.every or 0)
        except DatabaseError:
            log.exception("Could not queue periodic jobs")
        return 1


def _dispatch() -> None:
    # Sent jobs are counted before running ones, so a job that starts meanwhile is counted twice, never missed.
    on_their_way = Job.objects.filter(~queue.is_due(), state=Job.State.SENT).count()
    room = settings.WORKER_THREADS - on_their_way - len(_running)
    for bulk, reserved in ((False, 0), (True, min(1, settings.WORKER_THREADS - 1))):
        waiting = queue.due().filter(bulk=bulk).order_by("due_at").values_list("id", flat=True)
        for job_id in waiting[: max(room - reserved, 0)]:
            if job_id not in _running and queue.lease(job_id):
                run.delay(job_id)
                room -= 1


def _dispatch_for_ever() -> None:
    renew_at = resume_at = 0.0
    offset = time.time() - time.monotonic()
    while True:
        try:
            before, offset = offset, time.time() - time.monotonic()
            if abs(offset - before) > RENEW_SECONDS:
                # The clock jumped, so every lease looks over. Live workers get the time to renew theirs.
                renew_at, resume_at = 0.0, time.monotonic() + RENEW_SECONDS
            if time.monotonic() >= renew_at:
                close_old_connections()
                if ours := list(_running):
                    Job.objects.filter(pk__in=ours, state=Job.State.RUNNING).update(**queue.due_in(queue.LEASE))
                renew_at = time.monotonic() + RENEW_SECONDS
            if time.monotonic() >= resume_at:
                _dispatch()
        except Exception:  # the database or Redis is down; the jobs stay queued
            log.exception("Could not dispatch jobs")
            time.sleep(1)
        _room_freed.wait(POLL_SECONDS)
        _room_freed.clear()


@signals.worker_ready.connect
def _start_dispatching(**_: Any) -> None:
    threading.Thread(target=_dispatch_for_ever, name="dispatcher", daemon=True).start()
    for task in queue.periodic():
        task.enqueue(key="periodic")


@signals.setup_logging.connect
def _keep_django_logging(**_: Any) -> None:
    """With any receiver connected, Celery leaves logging alone."""
