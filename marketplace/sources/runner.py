"""Performs a scan run: threads wait on the network and on git, while one thread has plugins scanned, and writes."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing

from django.db import OperationalError
from django.utils import timezone

from governance.clock import SKEW
from governance.errors import Refused
from governance.write_lock import exclusive
from marketplace.models import Outcome, ScanRun, Source, SourceQuerySet
from marketplace.sources import ingest, report
from marketplace.sources.crashes import watching_for_crashes
from marketplace.sources.fetch.base import Snapshot
from marketplace.sources.fetching import PARALLEL, Fetches
from marketplace.sources.rescan import outdated, rescan
from scanner.child import OutOfTime

log = logging.getLogger(__name__)

SAVE_SECONDS = 0.5  # how often progress is written
LOAD_BATCH = 200
MAX_RETRIES = 2  # of a source that was edited, or ingested by another run, meanwhile
# Sources that may be trouble come last.
ORDER = ("unfinished_reads", "id")

Progress = Callable[[ScanRun], None]


class Runner:
    def __init__(self, run: ScanRun, progress: Progress | None = None, parallel: int = PARALLEL) -> None:
        self.run = run
        self.progress = progress
        self.parallel = parallel
        self.waiting: deque[int] = deque()
        self.loaded: deque[Source] = deque()
        self.slow: deque[int] = deque()  # their second turn comes when no other source waits
        self.postponed: set[int] = set()
        self.taken: set[int] = set()  # every source of this run
        self.children: dict[int, list[int]] = {}  # of each chosen source, until it has been read
        self.unchanged: list[int] = []
        self.retries: Counter[int] = Counter()
        self.saved_at = 0.0

    def run_all(self) -> None:
        self.begin()
        sources = Source.objects.active().exclude(kind=Source.Kind.UPLOAD)
        if self.run.source_ids is None:
            self.scan(sources.filter(parent=None, enabled=True))
        else:
            chosen = sources.filter(pk__in=self.run.source_ids)
            if self.run.attempts == 1:  # asking for a source by name gives it a fresh start
                chosen.filter(unfinished_reads__gt=0).update(unfinished_reads=0, seen="")
            self.scan(chosen)
        if not self.run.source_ids:
            self.rescan_outdated()
        self.finish()

    def begin(self) -> None:
        self.run.state = ScanRun.State.RUNNING
        self.run.started_at = self.run.started_at or timezone.now()
        self.run.total = self.run.done = 0
        self.run.attempts += 1
        self.run.heartbeat_at = timezone.now()
        self.run.save()

    def finish(self, state: str = ScanRun.State.FINISHED) -> None:
        with exclusive():
            self.save()
            self.run.state, self.run.finished_at = state, timezone.now()
            self.run.save()
            report.announce(self.run)

    def rescan_outdated(self) -> None:
        """Newest first within a plugin, since those are listed and compared. Slow ones come after all others."""
        releases = list(outdated().order_by("plugin_id", "-id").values_list("pk", flat=True))
        for pk in [pk for pk in releases if not self.rescan_one(pk, ingest.FIRST_TURN.plugin_seconds)]:
            self.rescan_one(pk, None)

    def rescan_one(self, pk: int, give_up_after: float | None) -> bool:
        """False if it gave up."""
        if release := outdated().select_related("plugin").filter(pk=pk).first():
            try:
                rescan(self.run, release, give_up_after)
            except OutOfTime:
                return False
            except Exception:
                log.exception("Could not rescan release %d", pk)
                message = "It could not be rescanned. See the server's log."
                report.note(self.run, Outcome.FAILED, release.source, message, release)
            finally:
                self.save_if_due()
        return True

    def scan(self, chosen: SourceQuerySet) -> None:
        """The chosen sources, and the children of each as soon as it has said where they are."""
        ids = list(chosen.order_by(*ORDER).values_list("pk", flat=True))
        self.children = {pk: [] for pk in ids}
        for parent, pk in _children().filter(parent__in=chosen).values_list("parent", "pk"):
            self.children[parent].append(pk)
        self.take(ids)
        self.save()
        with closing(Fetches(self.parallel)) as fetches:
            while self.top_up(fetches):
                for source, fetched in fetches.finished(SAVE_SECONDS):
                    self.top_up(fetches)
                    self.settle(source, fetched)
                self.save_if_due()

    def take(self, ids: Iterable[int]) -> None:
        new = [pk for pk in ids if pk not in self.taken]
        self.taken.update(new)
        self.run.total += len(new)
        self.waiting += new

    def top_up(self, fetches: Fetches) -> bool:
        """Start as many fetches as there is room for. False once nothing is left to do."""
        room = fetches.room()
        while room and (self.loaded or self.waiting or (self.slow and fetches.are_all_stalled())):
            if not self.loaded:
                batch = [self.waiting.popleft() for _ in range(min(LOAD_BATCH, len(self.waiting)))]
                self.loaded += Source.objects.filter(pk__in=batch or [self.slow.popleft()]).order_by(*ORDER)
            elif self.was_checked(source := self.loaded.popleft()):
                self.mark_done(source)
            else:
                fetches.start(source)
                room -= 1
        return bool(fetches)

    def was_checked(self, source: Source) -> bool:
        """Whether this run got to the source before its worker died."""
        started, checked = self.run.started_at, source.checked_at
        return self.run.attempts > 1 and bool(started and checked and started <= checked <= timezone.now() + SKEW)

    def mark_done(self, source: Source) -> None:
        self.run.done += 1
        self.take(self.children.pop(source.pk, ()))

    def settle(self, source: Source, fetched: Future[Snapshot | None]) -> None:
        """Record what became of one source, whatever went wrong, or queue it for another turn."""
        try:
            if snapshot := fetched.result():
                self.read(source, snapshot)
            elif source.status == Source.Status.OK:
                self.unchanged.append(source.pk)
            else:
                ingest.still_the_same(self.run, source)
        except ingest.Postponed:
            self.postponed.add(source.pk)
            self.slow.append(source.pk)
            return
        except ingest.Superseded:
            self.retries[source.pk] += 1
            if self.retries[source.pk] <= MAX_RETRIES:
                self.waiting.append(source.pk)
                return
        except Refused as error:
            ingest.fail(self.run, source, str(error))
        except OSError as error:
            ingest.fail(self.run, source, f"Modgate could not use its own files: {error}.")
        except OperationalError:  # the database's trouble is no source's fault
            raise
        except Exception:
            log.exception("Could not scan source %d", source.pk)
            ingest.fail(self.run, source, "Modgate met an internal error. The server's log has the details.")
        self.mark_done(source)

    def read(self, source: Source, snapshot: Snapshot) -> None:
        is_second_turn = source.pk in self.postponed
        if source.unfinished_reads and not is_second_turn:
            raise ingest.Postponed
        turn = ingest.LAST_TURN if is_second_turn else ingest.FIRST_TURN
        with watching_for_crashes(source, snapshot):
            reader = ingest.Ingest(self.run, source, turn=turn, on_progress=self.save_if_due)
            reader.read(snapshot)
        if source.pk in self.children and (reader.has_entries or self.children[source.pk]):
            self.children[source.pk] = list(_children().filter(parent=source).values_list("pk", flat=True))

    def save_if_due(self) -> None:
        if time.monotonic() - self.saved_at >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        now = timezone.now()
        Source.objects.filter(pk__in=self.unchanged).update(checked_at=now)
        self.unchanged.clear()
        self.run.heartbeat_at, self.run.counts = now, report.count(self.run)
        self.run.save(update_fields=["total", "done", "counts", "heartbeat_at"])
        self.saved_at = time.monotonic()
        if self.progress:
            self.progress(self.run)


def _children() -> SourceQuerySet:
    return Source.objects.active().filter(enabled=True).order_by(*ORDER)
