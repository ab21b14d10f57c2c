"""Performs a scan run: threads wait on the network and on git, while one thread scans and writes."""

import logging
import os
import shutil
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.db import OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from governance.errors import Refused
from governance.installation import Installation
from governance.write_lock import exclusive
from marketplace.models import Outcome, Release, ScanRun, Source
from marketplace.sources import credentials, ingest, report
from marketplace.sources.fetch.archives import fetch_archive
from marketplace.sources.fetch.base import Request, Snapshot
from marketplace.sources.fetch.folder import fetch_folder
from marketplace.sources.fetch.npm import fetch_package
from marketplace.sources.fetch.repository import fetch_repository
from marketplace.sources.rescan import outdated, rescan

log = logging.getLogger(__name__)

FETCHERS: dict[str, Callable[[Request], Snapshot | None]] = {
    Source.Kind.GIT: fetch_repository,
    Source.Kind.FOLDER: fetch_folder,
    Source.Kind.ARCHIVE: fetch_archive,
    Source.Kind.NPM: fetch_package,
}
PARALLEL = min(16, 4 * (os.cpu_count() or 1))
SAVE_SECONDS = 0.5  # how often progress is written
LOAD_BATCH = 200
MAX_RETRIES = 2  # of a source that was edited, or ingested by another run, meanwhile

Progress = Callable[[ScanRun], None]


def scratch_root() -> Path:
    return Path(settings.CACHE_DIR) / "fetches"


class Runner:
    def __init__(self, run: ScanRun, progress: Progress | None = None, parallel: int = PARALLEL) -> None:
        self.run = run
        self.progress = progress
        self.parallel = parallel
        self.installation = Installation.load()
        self.unchanged: list[int] = []
        self.retries: Counter[int] = Counter()
        self.saved_at = 0.0

    def run_all(self) -> None:
        self.begin()
        if not self.run.source_ids:
            self.rescan_outdated()
        if self.run.source_ids is None:
            chosen = Source.objects.active().filter(parent=None, enabled=True)
        else:
            chosen = Source.objects.active().filter(pk__in=self.run.source_ids)
        chosen = chosen.exclude(kind=Source.Kind.UPLOAD)
        self.scan(chosen)
        # Children come second, because their parents have only now said where they are.
        self.scan(Source.objects.active().filter(parent__in=chosen, enabled=True).exclude(pk__in=chosen))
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
        for pk in list(outdated().values_list("pk", flat=True)):
            release = Release.objects.select_related("plugin").get(pk=pk)
            try:
                if added := rescan(release):
                    message = f"The new scanner finds more. {report.brief(added)}"
                    report.note(self.run, Outcome.GREW, release.source, message, release)
            except Exception:
                log.exception("Could not rescan release %d", pk)
                message = "It could not be rescanned. See the server's log."
                report.note(self.run, Outcome.FAILED, release.source, message, release)
            self.save_if_due()

    def scan(self, sources: QuerySet[Source]) -> None:
        count = sources.count()
        if self.run.attempts > 1:  # carry on after a crash
            sources = sources.exclude(checked_at__gte=self.run.started_at)
        ids = list(sources.order_by("id").values_list("pk", flat=True))
        self.run.total += count
        self.run.done += count - len(ids)
        self.save()
        waiting = deque(ids)
        loaded: deque[Source] = deque()
        fetching: dict[Future[Snapshot | None], tuple[Source, Path]] = {}
        pool = ThreadPoolExecutor(self.parallel, "fetch")
        try:
            while waiting or loaded or fetching:
                if not loaded:
                    batch = [waiting.popleft() for _ in range(min(LOAD_BATCH, len(waiting)))]
                    loaded.extend(Source.objects.filter(pk__in=batch).order_by("id"))
                # Fetched copies wait on disk for this thread, so only a few may be ahead of it.
                while loaded and len(fetching) < 2 * self.parallel:
                    source, scratch = loaded.popleft(), scratch_root() / uuid4().hex
                    fetching[pool.submit(self.fetch, source, scratch)] = source, scratch
                for future in wait(fetching, SAVE_SECONDS, FIRST_COMPLETED).done:
                    source, scratch = fetching[future]
                    if self.settle(source, future):
                        self.run.done += 1
                    else:
                        waiting.append(source.pk)
                    shutil.rmtree(scratch, ignore_errors=True)
                    del fetching[future]
                self.save_if_due()
        finally:  # an interrupted run starts no more fetches, and leaves no copy or ssh key behind
            pool.shutdown(cancel_futures=True)
            for _, scratch in fetching.values():
                shutil.rmtree(scratch, ignore_errors=True)

    def fetch(self, source: Source, scratch: Path) -> Snapshot | None:
        if source.removed_at:
            return None
        access = credentials.access_for(source, self.installation)
        npm_registry = source.entry.get("source", {}).get("registry", "")
        return FETCHERS[source.kind](
            Request(source.url, source.ref, access, scratch, source.seen, source.commit, npm_registry)
        )

    def settle(self, source: Source, fetched: Future[Snapshot | None]) -> bool:
        """Record what became of one source, whatever went wrong. False asks for another try."""
        try:
            if snapshot := fetched.result():
                ingest.Ingest(self.run, source).read(snapshot)
            elif source.status == Source.Status.OK:
                self.unchanged.append(source.pk)
            else:
                ingest.still_the_same(self.run, source)
        except ingest.Superseded:
            self.retries[source.pk] += 1
            return self.retries[source.pk] > MAX_RETRIES
        except Refused as error:
            ingest.fail(self.run, source, str(error))
        except OSError as error:
            ingest.fail(self.run, source, f"Modgate could not use its own files: {error}.")
        except OperationalError:  # the database's trouble is no source's fault
            raise
        except Exception:
            log.exception("Could not scan source %d", source.pk)
            ingest.fail(self.run, source, "Modgate met an internal error. The server's log has the details.")
        return True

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
