"""Fills the queue of a marketplace that has begun to take every plugin."""

from governance.audit.log import SYSTEM
from governance.jobs.queue import job
from governance.write_lock import exclusive
from marketplace.models import Marketplace, Plugin
from marketplace.review.transitions import current_review

BATCH = 25  # the write lock is held for one batch at a time


@job("marketplace.fill_queue", bulk=True)
def queue_known_plugins(marketplace_id: int) -> None:
    with exclusive():
        marketplace = Marketplace.objects.filter(pk=marketplace_id, takes_new_plugins=True).first()
        if marketplace is None:
            return
        offered = Plugin.objects.filter(gone=False, source__removed_at=None)
        waiting = offered.exclude(latest__in=marketplace.reviews.values("release")).exclude(latest=None)
        batch = list(waiting.select_related("latest")[:BATCH])
        for plugin in batch:
            assert plugin.latest
            current_review(SYSTEM, plugin.latest, marketplace)
        if len(batch) == BATCH:
            queue_known_plugins.enqueue(key=str(marketplace_id), marketplace_id=marketplace_id)
