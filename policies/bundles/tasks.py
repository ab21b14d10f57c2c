"""What makes bundles be published again: catalog changes, expiring exceptions, and a changed server."""

from typing import Any

from django.db.models import Min
from django.dispatch import receiver
from django.utils import timezone

from governance.audit.log import SYSTEM
from governance.backup.restore import restored
from governance.jobs.queue import job
from governance.site import starting
from marketplace.catalog.signals import catalog_changed, revocations_changed
from marketplace.models import Marketplace
from policies.bundles.publish import outdated, reissue_all, republish
from policies.models import HostGroup

SWEEP_SECONDS = 30
GATHER_SECONDS = 1


@job("bundle.publish_outdated", every=SWEEP_SECONDS)
def publish_outdated() -> None:
    if outdated().exists():
        republish(outdated(), "Brought up to date")
    schedule_expiry()


def schedule_expiry() -> None:
    """Meet an exception's end on the second, when it comes before a later sweep could."""
    now = timezone.now()
    expiry = HostGroup.objects.filter(next_expiry__gt=now).aggregate(first=Min("next_expiry"))["first"]
    if expiry and (delay := (expiry - now).total_seconds()) <= 2 * SWEEP_SECONDS:
        publish_outdated.enqueue(key="expiry", delay=delay)


@receiver(catalog_changed)
def follow_catalog(marketplace: Marketplace, automatic: bool = False, **_: Any) -> None:
    """A person's decision commits together with its bundles. A scan's many approvals are gathered into one job."""
    if automatic:
        marketplace.host_groups.update(stale=True)
        publish_outdated.enqueue(key="catalog", delay=GATHER_SECONDS)
    else:
        republish(marketplace.host_groups.all(), f"The marketplace {marketplace} changed")


@receiver(revocations_changed)
def follow_revocations(**_: Any) -> None:
    republish(HostGroup.objects.all(), "Revocations changed")


@job("bundle.reissue_after_restore")
def reissue_after_restore() -> None:
    """New epochs make open sessions drop what was approved after the backup."""
    reissue_all(SYSTEM)


@receiver(starting)
def follow_server(**_: Any) -> None:
    """The site's URL and the guard can have changed, and no host may be sent a bundle that names the old ones."""
    publish_outdated()


@receiver(restored)
def follow_restore(**_: Any) -> None:
    reissue_after_restore.enqueue(key="restore")
