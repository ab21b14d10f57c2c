"""Keeps a source that kills the worker from doing so at every run."""

from collections.abc import Iterator
from contextlib import contextmanager

from governance.errors import Refused
from marketplace.models import Source
from marketplace.sources.fetch.base import Snapshot

TRIES = 2
GAVE_UP = (
    "The server stopped twice while reading this source, perhaps for lack of memory. "
    "It is read again when it changes, or when you scan it by itself."
)


@contextmanager
def watching_for_crashes(source: Source, snapshot: Snapshot) -> Iterator[None]:
    """Count a read as unfinished until it ends, which a killed process cannot record. Raises Refused after TRIES."""
    row = Source.objects.filter(pk=source.pk)
    has_changed_since = source.unfinished_reads > TRIES and snapshot.seen != source.seen
    unfinished = 0 if has_changed_since else source.unfinished_reads
    if unfinished >= TRIES:
        # With `seen` saved, later runs do not even fetch it, and report the problem again.
        row.update(unfinished_reads=TRIES + 1, seen=snapshot.seen, problems=[GAVE_UP])
        raise Refused(GAVE_UP)
    row.update(unfinished_reads=unfinished + 1)
    try:
        yield
    except (Exception, KeyboardInterrupt):
        row.update(unfinished_reads=0)
        raise
    row.update(unfinished_reads=0)
