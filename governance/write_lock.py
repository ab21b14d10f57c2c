"""The one lock that audited changes take, and what happens when its holder is stuck."""

import fcntl
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from django.db import OperationalError, connection, transaction

WAIT_SECONDS = 6.0
# PostgreSQL ends a holder that sends it nothing for this long, such as a stopped process. It is less than the wait,
# so whoever waits behind that holder still gets through.
IDLE_SECONDS = 5.0
_TURN_SECONDS = 1.0
_DISPENSABLE_MILLISECONDS = 250
_KEY = int.from_bytes(b"modgate")
_TAKE = """
    SELECT set_config('lock_timeout', %s, true), set_config('idle_in_transaction_session_timeout', %s, true),
        set_config('application_name', %s, true)
"""
_FIND_HOLDER = """
    SELECT application_name, EXTRACT(EPOCH FROM clock_timestamp() - xact_start)
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
        AND (classid::bigint << 32 | objid::bigint) = %s
"""
_FIND_WAITER = """
    SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()
        AND (classid::bigint << 32 | objid::bigint) = %s
"""

_thread = threading.local()


class Busy(OperationalError):
    """The lock stayed taken. Like any other fault of the database, it gives a 503, and a job is tried again."""


class Holder(NamedTuple):
    name: str
    seconds: float


@contextmanager
def exclusive() -> Iterator[None]:
    """A transaction that no other `exclusive` one overlaps, on any node. Waiters take turns, or else get Busy.

    The audit chain needs one order anyway, and taking its lock first means that decisions cannot race or deadlock.
    """
    with ExitStack() as stack:
        is_held, is_outermost = getattr(_thread, "holds", False), not connection.in_atomic_block
        if connection.vendor == "sqlite" and is_outermost:  # any open transaction already has SQLite's own lock
            stack.enter_context(_file_lock())
        stack.enter_context(transaction.atomic())
        if connection.vendor == "postgresql" and not is_held:
            _advisory_lock(is_outermost)
        _thread.holds = True
        stack.callback(setattr, _thread, "holds", is_held)
        yield


@contextmanager
def dispensable_write() -> Iterator[None]:
    """For a write that a request can do without, such as a token's last use. It is left out if it fails or must wait.

    On SQLite every write waits for the lock's holder, so a stuck one would otherwise stop reads and /metrics too.
    """
    with suppress(OperationalError), ExitStack() as stack:
        if connection.vendor == "sqlite":
            cursor = stack.enter_context(connection.cursor())
            (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
            stack.callback(cursor.execute, f"PRAGMA busy_timeout = {usual}")
            cursor.execute(f"PRAGMA busy_timeout = {_DISPENSABLE_MILLISECONDS}")
        yield


def holder() -> Holder | None:
    """Who has the lock now, and for how long they have had it."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_FIND_HOLDER, [_KEY])
            return next((Holder(name, float(seconds or 0)) for name, seconds in cursor.fetchall()), None)
    with _open("lock") as file:
        # An empty file was let go of, and a full one that can be locked was left by a killed process.
        if not (name := Path(file.name).read_text()) or _try(file, seconds=0):
            return None
        return Holder(name, max(time.time() - os.fstat(file.fileno()).st_mtime, 0))


def has_waiter() -> bool:
    """For the lock's holder: whether another change waits for it."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_FIND_WAITER, [_KEY])
            return bool(cursor.fetchall())
    with _open("turn") as turn:
        return not _try(turn, seconds=0)


def stuck_holder() -> Holder | None:
    found = holder()
    return found if found and found.seconds >= WAIT_SECONDS else None


def _advisory_lock(is_outermost: bool) -> None:
    """PostgreSQL grants it in the order of asking. A caller's own transaction, as in a test, gets no limits."""
    with connection.cursor() as cursor:
        if is_outermost:
            cursor.execute(_TAKE, [f"{WAIT_SECONDS}s", f"{IDLE_SECONDS}s", _own_name()])
        try:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_KEY])
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", "") == "55P03":  # lock_not_available
                raise _busy(None) from error
            raise


@contextmanager
def _file_lock() -> Iterator[None]:
    """SQLite's own lock goes to whoever asks at the right moment, so a loop of small steps would keep it for ever.

    A waiter therefore first takes `turn`, which keeps the last holder from coming straight back.
    """
    with _open("lock") as lock:
        with _open("turn") as turn:
            if stuck := stuck_holder():
                raise _busy(stuck)
            started = time.monotonic()
            _try(turn, _TURN_SECONDS)  # only a courtesy, since its holder may be a stopped process
            if not _try(lock, WAIT_SECONDS - (time.monotonic() - started)):
                raise _busy(holder())
        lock.truncate(0)
        with suppress(OSError):  # a full disk is for the database to report
            os.write(lock.fileno(), _own_name().encode())
        try:
            yield
        finally:
            lock.truncate(0)


def _open(suffix: str) -> IO[str]:
    return Path(f"{connection.settings_dict['NAME']}.{suffix}").open("a")


def _try(file: IO[str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)


def _own_name() -> str:
    """The command alone, since its arguments may hold a secret."""
    return f"modgate {''.join(sys.argv[1:2])[:30]}, process {os.getpid()}"


def _busy(stuck: Holder | None) -> Busy:
    who = f"{stuck.name} has held the write lock for {stuck.seconds:.0f} s" if stuck else "the write lock stayed taken"
    return Busy(f"Nothing was changed: {who}. Try again, and if it lasts, end the process that /metrics names.")
