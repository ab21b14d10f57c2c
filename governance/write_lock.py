"""The one lock that audited changes take."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

_WRITE_LOCK = int.from_bytes(b"modgate")


@contextmanager
def exclusive() -> Iterator[None]:
    """A transaction that no other `exclusive` one overlaps, on any node.

    The audit chain needs one order anyway, and taking its lock first means that decisions cannot race or deadlock.
    SQLite's immediate transactions already work this way.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
        yield
