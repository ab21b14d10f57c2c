"""Brings stored reports up to date when the scanner changes."""

from django.db.models import QuerySet

from governance.audit.log import SYSTEM, record
from governance.events import Event
from governance.write_lock import exclusive
from marketplace.decisions.arrivals import look_again
from marketplace.models import Release
from marketplace.releases.store import save_report, scan_files, tree_of
from scanner import scan as scanner
from scanner.diff import diff
from scanner.report import Report, Status


def outdated() -> QuerySet[Release]:
    return Release.objects.exclude(scanner_version=scanner.VERSION)


def rescan(release: Release) -> list[str]:
    """Scan the stored bytes again, and return a sentence for each thing that the old report lacked."""
    report = scan_files(tree_of(release), release.unfetched)
    with exclusive():
        if not outdated().filter(pk=release.pk).exists():
            return []
        old, old_version = release.scan_report(), release.scanner_version
        save_report(release, report)
        added = _growth(old, release.scan_report())
        if added:
            after = {"scanner": release.scanner_version, "added": added}
            record(SYSTEM, Event.RELEASE_RESCAN, release, before={"scanner": old_version}, after=after)
            look_again(release, added)
    return added


def _growth(old: Report, new: Report) -> list[str]:
    added = [capability.sentence for capability in diff(old, new).added]
    # By place, not by fingerprint: the bytes are the same, but a new scanner may fingerprint them differently.
    known = {(finding.rule, finding.file, finding.line, finding.severity) for finding in old.findings}
    added += [f.message for f in new.findings if (f.rule, f.file, f.line, f.severity) not in known]
    if old.status == Status.OK:
        added += map(str, new.problems)
    return list(dict.fromkeys(added))
