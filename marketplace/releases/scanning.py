"""Scans a release's files in a child process, within the server's limits on memory and time."""

import atexit
import os
from collections.abc import Sequence
from contextlib import suppress

from django.conf import settings

from scanner import scan as scanner
from scanner.child import Child, Died, OutOfTime
from scanner.limits import MIB
from scanner.packaging.tree import Tree
from scanner.report import Problem, Report, Status

UNFETCHED = "This is a submodule or a Git LFS file. Its contents were not fetched, and hosts would not receive them."
STOPPED = "The scan was stopped:"

_idle: list[Child] = []  # starting a child takes as long as scanning fifty small mods
os.register_at_fork(after_in_child=_idle.clear)


def scan_files(files: Tree, unfetched: Sequence[str] = (), give_up_after: float | None = None) -> Report:
    """The report, which is `incomplete` if the scan passed a limit.

    Raises OutOfTime if `give_up_after` seconds pass before the time limit does, so that a caller can try again later.
    """
    known = [Problem(Status.INCOMPLETE, UNFETCHED, path) for path in unfetched]
    seconds = min(give_up_after or settings.SCAN_SECONDS, settings.SCAN_SECONDS)
    try:
        with suppress(Died):  # a child can die of what it scanned before, or of another process's memory
            return _scan_in(_idle_child(), files, known, seconds)
        return _scan_in(Child(settings.SCAN_MEMORY_MB * MIB), files, known, seconds)
    except Died:
        cause = f"it crashed, or needs more than {settings.SCAN_MEMORY_MB:,} MB of memory"
    except OutOfTime:
        if seconds < settings.SCAN_SECONDS:
            raise
        cause = f"it takes more than {seconds:g} s"
    return scanner.outline(files, [Problem(Status.INCOMPLETE, f"{STOPPED} {cause}."), *known])


def was_stopped(report: Report) -> bool:
    return any(problem.message.startswith(STOPPED) and not problem.file for problem in report.problems)


def current_versions() -> tuple[str, str]:
    """What `Release.scanner_version` is after a whole scan, and after a stopped one.

    The second names the limits, so such a release is scanned again when they change, and not before.
    """
    return scanner.VERSION, f"{scanner.VERSION} ({settings.SCAN_MEMORY_MB} MB, {settings.SCAN_SECONDS:g} s)"


def _idle_child() -> Child:
    with suppress(IndexError):
        while not (child := _idle.pop()).is_alive or child.memory != settings.SCAN_MEMORY_MB * MIB:
            child.close()
        return child
    return Child(settings.SCAN_MEMORY_MB * MIB)


def _scan_in(child: Child, files: Tree, known: Sequence[Problem], seconds: float) -> Report:
    report = child.scan(files, known, seconds)
    if child.is_alive:
        _idle.append(child)
    return report


@atexit.register
def _close_idle_children() -> None:
    while _idle:
        _idle.pop().close()
