"""A plain folder on this machine. It has no ref to look up, so it is read at every scan."""

from contextlib import nullcontext
from pathlib import Path

from marketplace.sources.fetch.base import FetchError, Request, Snapshot
from scanner.packaging.repository import OnDisk


def fetch_folder(request: Request) -> Snapshot:
    if not Path(request.url).is_dir():
        raise FetchError(f"{request.url} does not exist.")
    return Snapshot("", lambda: nullcontext(OnDisk(request.url)))
