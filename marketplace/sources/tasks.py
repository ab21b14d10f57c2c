"""What happens by the clock: the nightly scan, rescans after an upgrade, and tidying up."""

import shutil
import time
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.utils import timezone

from governance.audit.log import SYSTEM
from governance.clock import SKEW
from governance.installation import Installation
from governance.jobs.models import Job
from governance.jobs.queue import job
from governance.write_lock import exclusive
from marketplace.models import ScanRun, Source
from marketplace.sources import runner, runs
from marketplace.sources.fetching import scratch_root
from marketplace.sources.rescan import outdated

ABANDONED_AFTER = timedelta(minutes=15)
SCRATCH_SECONDS = 6 * 3600


def last_nightly_time(installation: Installation, now: datetime) -> datetime:
    local = now.astimezone(ZoneInfo(installation.timezone))
    today = datetime.combine(local.date(), installation.nightly_at, local.tzinfo)
    return today if today <= now else today - timedelta(days=1)


@job("scan.start_nightly", every=30)
def start_nightly_scan() -> None:
    """Also makes up for a night that the server was down."""
    now = timezone.now()
    due = last_nightly_time(Installation.load(), now)
    with exclusive():
        # Only the latest counts, and not if it is dated in the future: the clock may have been wrong before.
        latest = ScanRun.objects.filter(trigger=ScanRun.Trigger.NIGHTLY).values_list("created_at", flat=True).first()
        already = latest is not None and due <= latest <= now + SKEW
        if not already and Source.objects.active().exclude(created_at__range=(due, now + SKEW)).exists():
            runs.queue_scan(SYSTEM, None, ScanRun.Trigger.NIGHTLY)


@job("scan.start_after_upgrade", every=3600)
def rescan_after_upgrade() -> None:
    if outdated().exists():
        runs.queue_scan(SYSTEM, [], ScanRun.Trigger.UPGRADE)


@job("scan.close_abandoned", every=300)
def close_abandoned_runs() -> None:
    """A worker's run resumes with its job. One whose command was killed, or whose job gave up, ends here."""
    now = timezone.now()
    silent = ScanRun.objects.filter(finished_at=None).exclude(heartbeat_at__range=(now - ABANDONED_AFTER, now + SKEW))
    jobs = Job.objects.filter(name=runs.perform_run.name).exclude(state=Job.State.FAILED)
    for run in silent:
        if not jobs.filter(key=str(run.pk)).exists():
            runner.Runner(run).finish(ScanRun.State.INTERRUPTED)


@job("scan.expire", every=3600)
def forget_old_runs() -> None:
    cutoff = Installation.load().retention_cutoff
    ScanRun.objects.filter(finished_at__lt=cutoff).delete()
    for leftover in scratch_root().glob("*"):  # of a process that was killed mid-fetch
        with suppress(FileNotFoundError):
            if time.time() - leftover.stat().st_mtime > SCRATCH_SECONDS:
                shutil.rmtree(leftover, ignore_errors=True)
