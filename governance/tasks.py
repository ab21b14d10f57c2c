"""Housekeeping."""

from django.contrib.sessions.models import Session

from governance.console.once import forget_old_submissions
from governance.installation import Installation
from governance.jobs.models import Job
from governance.jobs.queue import job
from governance.webhooks.models import Delivery
from governance.write_lock import exclusive


@job("clock.read", every=30)
@exclusive()
def read_clock() -> None:
    """Stores a reading of the clock, and any jump since the last one."""
    clock = Installation.load().clock
    Installation.objects.update(clock_read_at=clock.now, clock_jumps=clock.jumps)


@job("records.expire", every=3600)
def forget_old_records() -> None:
    installation = Installation.load()
    cutoff = installation.retention_cutoff
    Delivery.objects.filter(created_at__lt=cutoff).delete()
    Job.objects.filter(state=Job.State.FAILED, due_at__lt=cutoff).delete()
    Session.objects.filter(expire_date__lt=min(installation.clock.possible_times)).delete()
    forget_old_submissions()
