"""Keeps bundles and their tables from growing for ever. Each step takes the write lock only briefly."""

from collections import defaultdict
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from governance.installation import Installation
from governance.jobs.queue import job
from governance.write_lock import exclusive
from marketplace.catalog.changes import announce, changing_catalogs
from marketplace.models import Listing, ServedCopy, State
from policies.bundles import parts
from policies.models import Bundle, Guard, HostGroup, InstalledPlugin, LoadRecord, Part, PartTree, Restore

# Enough for a host that is a few changes behind to be sent only what changed. Revisions, not bundles, are the history.
BUNDLES_KEPT = 6
ROWS_PER_STEP = 500
COPIES_PER_STEP = 50


@job("bundle.prune", every=300, bulk=True)
def prune() -> None:
    """Deletes superseded bundles, and then the parts that nothing names."""
    ranked = Bundle.objects.annotate(rank=Window(RowNumber(), partition_by="group", order_by="-serial"))
    superseded = list(ranked.filter(rank__gt=BUNDLES_KEPT).values_list("pk", flat=True))
    for start in range(0, len(superseded), ROWS_PER_STEP):
        with exclusive():
            step = Bundle.objects.filter(pk__in=superseded[start : start + ROWS_PER_STEP])
            step = step.exclude(pk__in=Restore.bundles.through.objects.values("bundle"))
            step.exclude(pk__in=HostGroup.objects.exclude(bundle=None).values("bundle")).only("pk").delete()

    stored = set(Part.objects.values_list("pk", flat=True))
    read_up_to, roots = _roots(after=0)
    named = parts.reachable(roots)
    unnamed = list(stored - named)
    for start in range(0, len(unnamed), ROWS_PER_STEP):
        with exclusive():
            # A decision may have brought an old part back since we looked.
            read_up_to, roots = _roots(after=read_up_to)
            named = parts.reachable(roots, known=named)
            Part.objects.filter(pk__in=set(unnamed[start : start + ROWS_PER_STEP]) - named).only("pk").delete()


def _roots(after: int) -> tuple[int, set[str]]:
    """The highest serial, and the hashes that trees, guards and bundles with a serial above `after` name."""
    roots = {*PartTree.objects.values_list("root", flat=True), *Guard.objects.values_list("pk", flat=True)}
    for bundle in Bundle.objects.filter(serial__gt=after).order_by("serial").only("serial", "signed").iterator():
        after = bundle.serial
        roots.update(bundle.parts.values())
    return after, roots


@job("release.retire_superseded", every=3600, bulk=True)
def retire_superseded() -> None:
    """Takes approved releases off the admit list once another has long been listed and no host still has them."""
    listed = Listing.objects.filter(marketplace=OuterRef("review__marketplace"), release=OuterRef("review__release"))
    superseded = ServedCopy.objects.filter(~Exists(listed), review__state=State.APPROVED, retired=False)
    new = list(superseded.filter(superseded_at=None).values_list("pk", flat=True))
    for start in range(0, len(new), ROWS_PER_STEP):
        with exclusive():
            superseded.filter(pk__in=new[start : start + ROWS_PER_STEP]).update(superseded_at=timezone.now())

    cutoff = Installation.load().clock.cutoff(timedelta(days=settings.SUPERSEDED_DAYS))
    loaded = LoadRecord.objects.filter(digest=OuterRef("digest"), last_at__gte=cutoff)
    # By version alone, which ends in part of the release's digest.
    installed = InstalledPlugin.objects.filter(host__last_seen_at__gte=cutoff).values("version")
    due = superseded.filter(~Exists(loaded), superseded_at__lt=cutoff).exclude(version__in=installed)
    ids = list(due.order_by(F("review__plugin")).values_list("pk", flat=True))
    for start in range(0, len(ids), COPIES_PER_STEP):
        with changing_catalogs() as changes:
            step = superseded.filter(pk__in=ids[start : start + COPIES_PER_STEP], superseded_at__lt=cutoff)
            plugins = defaultdict(set)
            for copy in step.select_related("review__marketplace", "review__plugin"):
                plugins[copy.review.marketplace].add(copy.review.plugin)
            step.update(retired=True)
            changes.unused = True
            for marketplace, changed in plugins.items():
                announce(marketplace, *changed, can_wait=True)
