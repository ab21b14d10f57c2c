"""Brings stored reports up to date when the scanner changes, so that no diff compares two scanners' wording."""

from django.db.models import Q, QuerySet

from governance.audit.log import SYSTEM, record, save_changes
from governance.events import Event
from governance.write_lock import exclusive
from marketplace.decisions.arrivals import look_again
from marketplace.models import Outcome, Plugin, Release, Review, ScanRun, State, Waiver
from marketplace.releases.scanning import current_versions, scan_files, was_stopped
from marketplace.releases.store import save_report, tree_of
from marketplace.review.comparison import baseline_review, compare_pending
from marketplace.review.concerns import Concern, concerns
from marketplace.sources.growth import growth
from marketplace.sources.report import brief, note

OLD_FINDS = ("events", "calls", "env", "hosts", "capabilities", "findings")


def outdated() -> QuerySet[Release]:
    return Release.objects.filter(files_removed=False).exclude(scanner_version__in=current_versions())


def compared_with_updates(plugin: Plugin) -> QuerySet[Release]:
    """The outdated releases that a new one would be judged by: the latest, each baseline and those with waivers."""
    stale = outdated().filter(plugin=plugin)
    if not stale.exists():
        return stale.none()
    marketplaces = set(plugin.reviews.filter(state=State.APPROVED).values_list("marketplace", flat=True))
    baselines = [baseline_review(Review(marketplace_id=pk, plugin=plugin, release_id=0)) for pk in marketplaces]
    wanted = [plugin.latest_id, *(review.release_id for review in baselines if review)]
    return stale.filter(Q(pk__in=wanted) | Q(pk__in=plugin.waivers.filter(ended=False).values("release")))


def rescan(run: ScanRun, release: Release, give_up_after: float | None = None) -> None:
    """Scan the stored bytes again, and follow up what changed. Raises OutOfTime, as `scan_files` does."""
    old, old_version = release.scan_report(), release.scanner_version
    new = scan_files(tree_of(release), release.unfetched, give_up_after)
    if was_stopped(new):  # what the older scanner found is still the best that is known
        new = new._replace(**{field: getattr(old, field) for field in OLD_FINDS})
    added = growth(old, new)
    with exclusive():
        if not outdated().filter(pk=release.pk).exists():
            return
        waived = _waived(release)
        save_report(release, new)
        _carry_waivers(release, waived)
        if added:
            after = {"scanner": release.scanner_version, "added": added}
            record(SYSTEM, Event.RELEASE_RESCAN, release, before={"scanner": old_version}, after=after)
            look_again(release, added)
            note(run, Outcome.GREW, release.source, f"The new scanner finds more. {brief(added)}", release)
        elif not compared_with_updates(Plugin.objects.get(pk=release.plugin_id)).exists():
            compare_pending(release.plugin_id)


def _waived(release: Release) -> dict[Waiver, Concern]:
    """The waivers that were given on this release, each with its concern."""
    given = Waiver.objects.filter(release=release, ended=False)
    return {
        concern.waiver: concern
        for review in release.reviews.filter(marketplace__in=given.values("marketplace"))
        for concern in concerns(review)
        if concern.waiver and concern.waiver.release_id == release.pk
    }


def _carry_waivers(release: Release, waived: dict[Waiver, Concern]) -> None:
    """The bytes are the same, so a waiver stays with its concern when a new scanner fingerprints that differently."""
    for waiver, before in waived.items():
        now = concerns(release.reviews.get(marketplace=waiver.marketplace_id))
        same = {concern.fingerprint for concern in now if _subject(concern) == _subject(before) and not concern.waiver}
        if len(same) == 1 and waiver.fingerprint not in {concern.fingerprint for concern in now}:
            save_changes(SYSTEM, Event.RELEASE_RESCAN, waiver, {"fingerprint": same.pop()})


def _subject(concern: Concern) -> tuple[object, ...]:
    # For a marketplace's rule, the message starts with a capability's sentence, which a scanner may reword.
    return concern.kind, concern.severity, concern.file, concern.line, concern.message.rpartition("The rule “")[2]
