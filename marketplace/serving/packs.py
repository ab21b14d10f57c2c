"""A bounded cache of packs on disk. A pack is named by its commit id, so it is never stale and may vanish any time."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from django.conf import settings
from django.utils.asyncio import async_unsafe

MAX_CACHE_BYTES = 1024 * 2**20
MAX_CACHE_FILES = 5000
TOUCH_SECONDS = 600

log = logging.getLogger(__name__)
# When a fleet asks for a new release at once, one thread builds it and the others wait for the file.
_build_locks = [threading.Lock() for _ in range(16)]


def open_pack(name: str, build: Callable[[], bytes]) -> BinaryIO:
    path = Path(settings.CACHE_DIR, "packs", name)
    with suppress(OSError):
        return _open(path)
    return _build(path, build)


@async_unsafe  # the gateway then calls again on a thread
def _build(path: Path, build: Callable[[], bytes]) -> BinaryIO:
    with _build_locks[hash(path) % len(_build_locks)]:
        with suppress(OSError):
            return _open(path)
        pack = build()
        try:
            _store(path, pack)
        except OSError as error:
            log.warning("Could not cache a pack, so it will be built again: %s", error)
        return BytesIO(pack)


def _open(path: Path) -> BinaryIO:
    if time.time() - path.stat().st_mtime > TOUCH_SECONDS:
        os.utime(path)
    return path.open("rb", buffering=0)


def _store(path: Path, pack: bytes) -> None:
    if len(pack) > MAX_CACHE_BYTES:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    _make_room(path.parent, len(pack))
    draft = path.with_name(f"{uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(pack)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _make_room(folder: Path, size: int) -> None:
    """Keep the most recently used files that fit beside a new one of this size."""
    entries = []
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):  # another process is making room too
            entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    for count, (_, entry_size, name) in enumerate(sorted(entries, reverse=True), start=2):
        size += entry_size
        if size > MAX_CACHE_BYTES or count > MAX_CACHE_FILES:
            Path(name).unlink(missing_ok=True)
