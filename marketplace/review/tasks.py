"""What review does by itself: when a release arrives, when a report grows, and as time passes."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.apps import AppConfig
from django.db import connections
from django.db.models import Exists, OuterRef, Q
from django.db.models.signals import post_migrate
from django.dispatch import receiver
from django.utils import timezone

from governance.audit.log import SYSTEM, exclusive
from governance.jobs.queue import job
from governance.webhooks.delivery import notify
from marketplace.releases.models import Release
from marketplace.releases.signals import release_added, report_grew
from marketplace.review.attention import flag
from marketplace.review.automatic import approve_if_eligible, obstacles
from marketplace.review.comparison import compare_pending
from marketplace.review.demand import open_requests
from marketplace.review.models import DEFAULT_MARKETPLACE, Marketplace, Review, Signoff, State, Waiver
from marketplace.review.transitions import open_review
from marketplace.review.waivers import end_waiver


@receiver(post_migrate)
def create_default_marketplace(sender: AppConfig, using: str, **_: Any) -> None:
    if sender.label == "marketplace" and Marketplace._meta.db_table in connections[using].introspection.table_names():
        Marketplace.objects.using(using).get_or_create(name=DEFAULT_MARKETPLACE, defaults={"takes_new_plugins": True})


@receiver(release_added)
def open_reviews(release: Release, **_: Any) -> None:
    """Queue it wherever new plugins are taken, the plugin is known, or someone has asked for it."""
    known = Review.objects.filter(marketplace=OuterRef("pk"), plugin=release.plugin)
    asked = open_requests(release.plugin).filter(marketplace=OuterRef("pk"))
    for marketplace in Marketplace.objects.filter(Q(takes_new_plugins=True) | Exists(known) | Exists(asked)):
        review = open_review(release, marketplace)
        if review.demand:
            open_requests(release.plugin).filter(key=release.plugin.name.lower()).update(plugin=release.plugin)
        if marketplace.auto_approve and review.baseline and approve_if_eligible(review.pk):
            continue
        # A first scan finds thousands of plugins; only those that someone uses or wants are worth a message.
        if review.state == State.PENDING and (review.baseline or review.demand):
            summary = f"{review} is waiting for review{', and can do more than before' if review.widens else ''}."
            notify("release.pending", summary, review.get_absolute_url(), release=release.pk, widens=review.widens)


@receiver(report_grew)
def look_again(release: Release, added: Sequence[str] = (), **_: Any) -> None:
    flag(Review.objects.for_lists().filter(release=release), f"A newer scanner found more. {' '.join(added[:10])}")
    Signoff.objects.filter(review__release=release, review__state=State.PENDING).delete()
    compare_pending(release.plugin_id)


@job("review.approve_waiting", every=300, bulk=True)
def approve_waiting_updates() -> None:
    """Updates become eligible by cooling off, by a waiver, or by the approval of a dependency."""
    for marketplace in Marketplace.objects.filter(auto_approve=True):
        cooled = timezone.now() - timedelta(hours=marketplace.cooling_off_hours)
        waiting = Review.objects.queue().filter(marketplace=marketplace, widens=False, release__created_at__lte=cooled)
        for review in waiting.exclude(baseline=None).for_lists():
            if not obstacles(review):  # asked before taking the write lock, and again under it
                approve_if_eligible(review.pk)


@job("waiver.expire", every=300)
def follow_up_expired_waivers() -> None:
    with exclusive():
        for waiver in Waiver.objects.filter(ended=False, expires_at__lte=timezone.now()):
            end_waiver(SYSTEM, waiver)
