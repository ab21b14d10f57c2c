"""The fleet's reactions to other features, and its housekeeping."""

from typing import Any

from django.dispatch import receiver

from governance.installation import Installation
from governance.jobs.queue import job
from marketplace.decisions.arrivals import release_stored
from marketplace.models import Release, RevokedRelease, ServedCopy
from policies.fleet.restores import revoke_if_lost
from policies.models import InstalledPlugin, LoadRecord

ROWS_PER_DELETE = 900


@receiver(release_stored)
def keep_lost_revocations(release: Release, **_: Any) -> None:
    revoke_if_lost(release)


@job("host_records.expire", every=24 * 3600)
def expire_records() -> None:
    """Records of revoked releases are an incident's evidence, and are kept."""
    cutoff = Installation.load().retention_cutoff
    revoked = ServedCopy.objects.filter(review__release__in=RevokedRelease.objects.values("release"))
    for rows in (
        LoadRecord.objects.filter(last_at__lt=cutoff).exclude(digest__in=revoked.values("digest")),
        InstalledPlugin.objects.filter(host__last_seen_at__lt=cutoff),
    ):
        # In small steps, so that receipts are not kept waiting.
        while ids := list(rows.order_by().values_list("pk", flat=True)[:ROWS_PER_DELETE]):
            rows.model.objects.filter(pk__in=ids).delete()
