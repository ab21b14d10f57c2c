"""Sets a release beside its baseline: the last release that a person approved in the same marketplace."""

from typing import Literal, NamedTuple

from marketplace.models import Release, Review, State
from scanner.diff import Diff, diff
from scanner.report import Severity, Status

SEVERITY_RISK = {Severity.LOW: 2, Severity.MEDIUM: 8, Severity.HIGH: 18, Severity.CRITICAL: 25}


class FileChange(NamedTuple):
    path: str
    change: Literal["added", "removed", "changed"]


def baseline_review(review: Review) -> Review | None:
    """Automatic approvals never count, or many small updates could drift far from what anyone read."""
    approved = Review.objects.filter(
        marketplace_id=review.marketplace_id, plugin_id=review.plugin_id, state=State.APPROVED, automatic=False
    )
    return approved.exclude(release_id=review.release_id).order_by("-decided_at", "-id").first()


def compare(review: Review) -> None:
    """Set the review's baseline, `widens` and `risk`, without saving."""
    trusted = baseline_review(review)
    review.baseline = trusted.release if trusted else None
    review.widens = review.baseline is not None and capability_diff(review.baseline, review.release).widens
    worst_finding = max((SEVERITY_RISK[found["severity"]] for found in review.release.report["findings"]), default=0)
    not_ok = review.release.status != Status.OK
    review.risk = 10 * review.release.reach + worst_finding + 15 * review.widens + 10 * not_ok


def compare_pending(plugin_id: int) -> None:
    """Call when a plugin's baseline or one of its reports may have changed."""
    for review in Review.objects.filter(plugin_id=plugin_id, state=State.PENDING).select_related("release"):
        compare(review)
        review.save(update_fields=["baseline", "widens", "risk"])


def capability_diff(old: Release | None, new: Release) -> Diff:
    """Without a baseline, everything that the release can do is new."""
    report = new.scan_report()
    return diff(old.scan_report(), report) if old else Diff(bool(report.capabilities), report.capabilities, ())


def changed_files(old: Release | None, new: Release) -> list[FileChange]:
    before, after = old.files if old else {}, new.files
    return [
        FileChange(path, "added" if path not in before else "removed" if path not in after else "changed")
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
    ]
