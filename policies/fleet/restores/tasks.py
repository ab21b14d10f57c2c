"""What happens when a backup is restored, and afterwards."""

from typing import Any

from django.dispatch import receiver

from governance.audit.log import SYSTEM
from governance.backup.restore import replacing, restored
from governance.jobs.models import Job
from governance.jobs.queue import job
from governance.site import starting
from governance.write_lock import exclusive
from marketplace.decisions.arrivals import release_stored
from marketplace.models import Release
from policies.bundles.publish import reissue_all
from policies.fleet.restores import differences, history, replaced, revocations


@receiver(replacing)
def read_replaced(**_: Any) -> replaced.Replaced:
    return replaced.read()


@receiver(restored)
def follow_restore(evidence: replaced.Replaced | None, **_: Any) -> list[str]:
    """Unless something was lost, this writes only a job, so a move between databases copies every row as it is."""
    reissue_after_restore.enqueue(key="restore", last_serial=history.last_serial())
    return replaced.carry_over(evidence) if evidence else []


@job("bundle.reissue_after_restore")
@exclusive()
def reissue_after_restore(last_serial: int | None = None) -> None:
    """New bundles make every host check in, and new epochs make open sessions drop what the backup lacks."""
    history.restore_at(last_serial or history.last_serial())
    reissue_all(SYSTEM)


@receiver(starting)
def finish_restore(**_: Any) -> None:
    """No host may be answered before the restore is noted, so a web server does not wait for a worker to do it."""
    waiting = Job.objects.filter(name=reissue_after_restore.name, state=Job.State.QUEUED)
    if waiting.exists():
        with exclusive():
            for row in waiting:
                reissue_after_restore(**row.arguments)
                row.delete()


@job("restore.settle", every=30)
def settle_differences() -> None:
    differences.waiting()


@receiver(release_stored)
def keep_lost_revocations(release: Release, **_: Any) -> None:
    revocations.revoke_if_lost(release)
