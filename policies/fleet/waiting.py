"""Holds hosts' polls open until their bundle changes. A waiting host costs a connection, and no thread or query."""

import asyncio
import gc
import logging
import resource
from collections import defaultdict, deque
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from django.conf import settings

from governance.web import threads
from policies.fleet import downloads
from policies.fleet.roster import roster, serial_of

LOOK_SECONDS = 0.1
# A change that takes nothing away, such as an approval, reaches this many hosts at each look. So a wave of approvals
# cannot fill the server with downloads.
UNHURRIED_PER_LOOK = 50
HURRIED_AT_ONCE = 100
RUSH_HOSTS, RUSH_SECONDS = 1000, 8
SPARE_FILES = 500

log = logging.getLogger(__name__)


class _Waiter(NamedTuple):
    etag: str
    woken: asyncio.Future[None]


def is_urgent(held_etag: str, wanted_etag: str) -> bool:
    """Whether the wanted bundle has a new epoch or revocation. An ETag is SERIAL-EPOCH-REVOCATION."""
    return held_etag.partition("-")[2] != wanted_etag.partition("-")[2]


class WaitingRoom:
    def __init__(self) -> None:
        self._waiters: dict[str, _Waiter] = {}  # by token hash, so that one host cannot take every place
        self._unhurried: deque[_Waiter] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._was_full = False
        self._places = min(settings.WAITING_HOSTS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_FILES)

    def watch(self) -> None:
        """From now on, keep the roster fresh. Polls then never need to."""
        if not self._tasks:
            self._start(self._watch())

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def wait(self, token_hash: str, etag: str, seconds: float) -> None:
        """Returns when the host should be answered: at once if there is urgent news for it, or no room."""
        wanted = roster.peek(token_hash)
        if not wanted or wanted.serial < serial_of(etag):
            # The host may have enrolled, or got its bundle, through a web process that saw the change first.
            with suppress(Exception):
                await threads.run(threads.DOWNLOADS, partial(roster.catch_up, token_hash, serial_of(etag)))
            wanted = roster.peek(token_hash)
        if not wanted or is_urgent(etag, wanted.etag) or self._is_full():
            return
        loop = asyncio.get_running_loop()
        if earlier := self._waiters.get(token_hash):
            _wake(earlier)
        waiter = self._waiters[token_hash] = _Waiter(etag, loop.create_future())
        if wanted.etag != etag:
            self._unhurried.append(waiter)
        timer = loop.call_later(seconds, _wake, waiter)
        try:
            await waiter.woken
        finally:
            timer.cancel()
            if self._waiters.get(token_hash) is waiter:
                del self._waiters[token_hash]

    def _is_full(self) -> bool:
        is_full = len(self._waiters) >= self._places
        if is_full and self._places > 0 and not self._was_full:
            log.warning("%s hosts are waiting, so the rest must poll. See MODGATE_WAITING_HOSTS.", self._places)
        self._was_full |= is_full
        return is_full

    async def _watch(self) -> None:
        seen = None
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await threads.run(threads.LOOKUPS, roster.refresh)
            except Exception as error:
                log.warning("Could not look for new bundles: %r", error)
                await asyncio.sleep(1)
            if seen != (seen := roster.changes):
                self._start(self._tell())
            room = UNHURRIED_PER_LOOK
            while self._unhurried and room:
                room -= _wake(self._unhurried.popleft())

    async def _tell(self) -> None:
        """Wakes the hosts that have urgent news or were cut off, and queues those with other news."""
        hurried = defaultdict(list)
        self._unhurried.clear()
        for token_hash, waiter in self._waiters.items():  # those that have waited longest come first
            if not (wanted := roster.peek(token_hash)):
                _wake(waiter)
            elif is_urgent(waiter.etag, wanted.etag):
                hurried[wanted, serial_of(waiter.etag)].append(waiter)
            elif wanted.etag != waiter.etag:
                self._unhurried.append(waiter)
        if sum(map(len, hurried.values())) >= RUSH_HOSTS:
            _postpone_collection()
        for change, waiters in hurried.items():
            # Their answer is made once, here. Each host would otherwise find it missing, and make it on a thread.
            with suppress(Exception):
                await threads.run(threads.LOOKUPS, partial(downloads.update, *change))
            for count, waiter in enumerate(waiters, start=1):
                _wake(waiter)
                if count % HURRIED_AT_ONCE == 0:
                    await asyncio.sleep(0)  # lets other requests in


def _postpone_collection() -> None:
    """With thousands of open requests, one pass of Python's garbage collector stops the process for half a second."""
    if gc.isenabled():
        gc.disable()
        asyncio.get_running_loop().call_later(RUSH_SECONDS, gc.enable)


def _wake(waiter: _Waiter) -> bool:
    """Returns whether it was still waiting."""
    if is_waiting := not waiter.woken.done():
        waiter.woken.set_result(None)
    return is_waiting
