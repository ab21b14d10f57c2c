"""Gathers receipts that arrive together into one transaction. After a revocation, the whole fleet reports at once."""

import asyncio
from collections import deque
from functools import partial
from typing import NamedTuple

from django.db import InterfaceError, OperationalError

from agent.protocol.report import Record
from governance.web import threads
from policies.fleet.receipts import has_records, store_receipts

MAX_BATCH, MAX_BATCH_WITH_RECORDS = 500, 20
MAX_WAITING = 20_000


class _Waiting(NamedTuple):
    host_id: int
    receipt: Record
    stored: asyncio.Future[None]


# Records take far longer to store, so they have a queue of their own and cannot hold up confirmations.
_plain: deque[_Waiting] = deque()
_with_records: deque[_Waiting] = deque()
_writers: set[asyncio.Task[None]] = set()


async def accept_receipt(host_id: int, receipt: Record) -> None:
    """Returns once the receipt is committed, and raises if it could not be."""
    queue = _with_records if has_records(receipt) else _plain
    if len(queue) >= MAX_WAITING:
        raise OperationalError("Too many receipts are waiting to be stored.")
    queue.append(waiting := _Waiting(host_id, receipt, asyncio.get_running_loop().create_future()))
    if not _writers:
        _writers.add(asyncio.create_task(_store_all()))
    await asyncio.shield(waiting.stored)


async def _store_all() -> None:
    while _plain or _with_records:
        for queue, most in ((_plain, MAX_BATCH), (_with_records, MAX_BATCH_WITH_RECORDS)):
            if queue:
                await _store([queue.popleft() for _ in range(min(len(queue), most))])
    _writers.clear()


async def _store(batch: list[_Waiting]) -> None:
    try:
        await threads.run(threads.REPORTS, partial(store_receipts, [(each.host_id, each.receipt) for each in batch]))
    except Exception as error:
        if len(batch) == 1 or isinstance(error, OperationalError | InterfaceError):
            for each in batch:
                each.stored.set_exception(error)
        else:  # one host's receipt may be the cause, and must not fail the others
            await _store(batch[: len(batch) // 2])
            await _store(batch[len(batch) // 2 :])
    else:
        for each in batch:
            each.stored.set_result(None)
