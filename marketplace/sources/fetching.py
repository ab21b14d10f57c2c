"""Fetches sources on threads, a few at a time, without letting those that hang keep the others waiting."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from django.conf import settings

from governance.installation import Installation
from marketplace.models import Source
from marketplace.sources import credentials
from marketplace.sources.fetch.archives import fetch_archive
from marketplace.sources.fetch.base import MIB, Request, Snapshot
from marketplace.sources.fetch.folder import fetch_folder
from marketplace.sources.fetch.npm import fetch_package
from marketplace.sources.fetch.repository import fetch_repository

FETCHERS: dict[str, Callable[[Request], Snapshot | None]] = {
    Source.Kind.GIT: fetch_repository,
    Source.Kind.FOLDER: fetch_folder,
    Source.Kind.ARCHIVE: fetch_archive,
    Source.Kind.NPM: fetch_package,
}
PARALLEL = min(16, 4 * (os.cpu_count() or 1))
# A fetch that has received next to nothing after this long gives up its turn, and waits on beside the others.
STALLED_SECONDS = 2.0
MOST_STALLED = 100  # each holds a thread and a few file descriptors


def scratch_root() -> Path:
    return Path(settings.CACHE_DIR) / "fetches"


class Fetch(NamedTuple):
    source: Source
    scratch: Path
    started: float

    @property
    def is_stalled(self) -> bool:
        if time.monotonic() - self.started < STALLED_SECONDS:
            return False
        with suppress(OSError):  # git renames its files as it goes
            return sum(file.stat().st_size for file in self.scratch.rglob("*")) < MIB
        return False


class Fetches:
    def __init__(self, parallel: int) -> None:
        self._parallel = parallel
        self._installation = Installation.load()
        self._pool = ThreadPoolExecutor(parallel + MOST_STALLED, "fetch")
        self._open: dict[Future[Snapshot | None], Fetch] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def are_all_stalled(self) -> bool:
        """True too if there are none."""
        return all(not future.done() and fetch.is_stalled for future, fetch in self._open.items())

    def room(self) -> int:
        """How many more may start now. Fetched copies wait on disk to be read, so only a few may be ahead."""
        running = [fetch for future, fetch in self._open.items() if not future.done()]
        active = len(running) - min(MOST_STALLED, sum(fetch.is_stalled for fetch in running))
        unread = len(self._open) - len(running)
        return max(0, min(self._parallel - active, 2 * self._parallel - active - unread))

    def start(self, source: Source) -> None:
        fetch = Fetch(source, scratch_root() / uuid4().hex, time.monotonic())
        self._open[self._pool.submit(self._fetch, fetch)] = fetch

    def finished(self, timeout: float) -> Iterator[tuple[Source, Future[Snapshot | None]]]:
        """Those that have ended within `timeout` seconds. Each one's copy is deleted once the next is asked for."""
        for future in wait(self._open, timeout, FIRST_COMPLETED).done:
            yield self._open[future].source, future
            shutil.rmtree(self._open.pop(future).scratch, ignore_errors=True)

    def close(self) -> None:
        """Leaves no copy or ssh key behind."""
        self._pool.shutdown(cancel_futures=True)
        for fetch in self._open.values():
            shutil.rmtree(fetch.scratch, ignore_errors=True)

    def _fetch(self, fetch: Fetch) -> Snapshot | None:
        source = fetch.source
        if source.removed_at:
            return None
        access = credentials.access_for(source, self._installation)
        npm_registry = source.entry.get("source", {}).get("registry", "")
        return FETCHERS[source.kind](
            Request(source.url, source.ref, access, fetch.scratch, source.seen, source.commit, npm_registry)
        )
