"""Answers that hold until the next audited change, such as who may read which repository.

Every request still learns of the newest change before it is answered, so a revocation holds at once on every node.
Requests that arrive together share that one query.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar

from django.db import Error, connection

from governance.web import threads

P = ParamSpec("P")
T = TypeVar("T")
MAX_SECONDS = 5  # for a change that is not audited, such as one made in the database by hand

_head: ContextVar[Hashable] = ContextVar("head", default=None)
_waiting: list[asyncio.Future[Hashable]] = []
_readers: set[asyncio.Task[None]] = set()


def until_audited_change(function: Callable[P, T]) -> Callable[P, T]:
    """Caches a function's results, in requests that have called `catch_up`."""
    remembered = lru_cache(maxsize=4096)(lambda head, *arguments: function(*arguments))  # type: ignore[call-arg]

    @wraps(function)
    def cached(*arguments: P.args, **options: P.kwargs) -> T:
        return function(*arguments, **options) if (head := _head.get()) is None else remembered(head, *arguments)

    return cached


async def catch_up() -> None:
    """Waits for a reading of the audit log's head that starts after this call."""
    _waiting.append(reading := asyncio.get_running_loop().create_future())
    if not _readers:
        _readers.add(asyncio.create_task(_read_for_all()))
    _head.set(await reading)


async def _read_for_all() -> None:
    while _waiting:
        batch = _waiting.copy()
        _waiting.clear()
        head = await threads.run(threads.LOOKUPS, _read)
        for reading in batch:
            if not reading.cancelled():
                reading.set_result(head)
    _readers.clear()


def _read() -> Hashable:
    """None if the database is away, so that nothing is answered from the cache."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT audit_head, url FROM governance_installation")
            return (cursor.fetchone(), int(time.monotonic() / MAX_SECONDS))
    except Error:
        return None
