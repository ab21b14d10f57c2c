"""Declaring, queueing and running jobs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, ParamSpec

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from governance.clock import SKEW
from governance.jobs.models import Job

log = logging.getLogger(__name__)
P = ParamSpec("P")

LEASE = timedelta(seconds=15)  # a live worker keeps renewing it, so this is how long a dead one holds a job
FIRST_RETRY_SECONDS = 10
MAX_CRASHES = 5  # further attempts for a job whose worker dies; the limit stops one that kills every worker


@dataclass(frozen=True)
class Task(Generic[P]):
    """A function that can also be queued. It must be safe to repeat."""

    name: str  # stored in job rows, so changing one needs a migration
    function: Callable[P, object]
    every: int | None
    bulk: bool
    attempts: int

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        self.function(*args, **kwargs)

    def enqueue(self, key: str = "", delay: float = 0, **arguments: Any) -> None:
        """Write the job's row in the caller's transaction, unless one with this key already waits."""
        times = due_in(timedelta(seconds=delay))
        # Updating the waiting row locks it until we commit, so the job cannot start before our changes are visible.
        waiting = Job.objects.filter(name=self.name, key=key, state=Job.State.QUEUED)
        if key and (waiting.filter(due_at__lte=times["due_at"]).update(key=key) or waiting.update(**times)):
            return
        Job.objects.create(name=self.name, arguments=arguments, key=key, bulk=self.bulk, **times)


tasks: dict[str, Task[...]] = {}


def job(
    name: str, every: int | None = None, bulk: bool = False, attempts: int = 3
) -> Callable[[Callable[P, object]], Task[P]]:
    """Declare a job. `every` (seconds) puts it on the schedule; a `bulk` job never takes the last free thread."""

    def declare(function: Callable[P, object]) -> Task[P]:
        task = Task(name, function, every, bulk, attempts)
        tasks[name] = task
        return task

    return declare


def periodic() -> list[Task[...]]:
    return [task for task in tasks.values() if task.every]


def due_in(delay: timedelta) -> dict[str, datetime]:
    """Returns the fields that make a job due after `delay`."""
    now = timezone.now()
    return {"scheduled_at": now, "due_at": now + delay}


def is_due() -> Q:
    """Also matches a job that was scheduled before the clock went back, which would otherwise wait that long."""
    now = timezone.now()
    return Q(due_at__lte=now) | Q(scheduled_at__gt=now + SKEW)


def due() -> QuerySet[Job]:
    """Jobs that wait to start, and those whose worker or message was lost."""
    return Job.objects.filter(is_due()).exclude(state=Job.State.FAILED)


def lease(job_id: int) -> bool:
    """Marks a due job as sent. Returns False if another dispatcher took it first."""
    return bool(due().filter(pk=job_id).update(state=Job.State.SENT, **due_in(LEASE)))


def run(job_id: int) -> None:
    """Runs a leased job. If its message was delivered twice, the second call does nothing."""
    sent = Job.objects.filter(pk=job_id, state=Job.State.SENT)
    if not sent.update(state=Job.State.RUNNING, attempts=F("attempts") + 1, **due_in(LEASE)):
        return
    row = Job.objects.get(pk=job_id)
    ours = Job.objects.filter(pk=job_id, attempts=row.attempts)
    allowed = 1
    try:
        task = tasks[row.name]
        allowed = task.attempts
        if row.attempts > allowed + MAX_CRASHES:
            raise RuntimeError("its worker died each time")
        task(**row.arguments)
    except Exception as error:
        log.exception("Job %s failed on attempt %d", row, row.attempts)
        ours.update(
            state=Job.State.QUEUED if row.attempts < allowed else Job.State.FAILED,
            error=repr(error)[:2000],
            **due_in(timedelta(seconds=FIRST_RETRY_SECONDS * 3 ** min(row.attempts - 1, 6))),
        )
    else:
        ours.delete()
        log.log(logging.DEBUG if task.every else logging.INFO, "Job %s is done", row)


def run_pending() -> None:
    """Run every due job in this thread, and those that they queue."""
    while (job_id := due().order_by("bulk", "id").values_list("id", flat=True).first()) is not None:
        if lease(job_id):
            run(job_id)
