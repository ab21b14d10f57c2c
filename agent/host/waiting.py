"""Spends the time between two rounds in a poll that the server holds open, so that news arrives at once."""

import math
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from agent.errors import AgentError
from agent.host.server import Reply, Server

STOP_CHECK_SECONDS = 0.2
HELD_SECONDS = 2.0  # an answer that took this long was held back


class Polled(NamedTuple):
    """The answer to a poll that was sent with `etag`."""

    etag: str
    reply: Reply | None


def wait_for_news(server: Server, etag: str, seconds: float, stop: threading.Event) -> Polled | None:
    """Returns as soon as there is a new bundle, and otherwise after `seconds`.

    None means that the next round must poll by itself: the server or a proxy would not hold the request.
    """
    deadline = time.monotonic() + seconds
    answers: list[Polled] = []

    def ask() -> None:
        with suppress(AgentError):
            answers.append(Polled(etag, _poll_until(server, etag, deadline, stop)))

    asking = threading.Thread(target=ask, daemon=True)  # so that a signal need not wait for the server
    asking.start()
    while asking.is_alive() and not stop.is_set():
        asking.join(STOP_CHECK_SECONDS)
    for polled in answers:
        # A proxy that drops ETags makes every answer look new, and must not turn this into a busy loop.
        if (polled.reply and polled.reply.etag != etag) or time.monotonic() >= deadline:
            return polled
    stop.wait(deadline - time.monotonic())
    return None


def _poll_until(server: Server, etag: str, deadline: float, stop: threading.Event) -> Reply | None:
    """Asks again when a held poll ends early with no news, since the server holds none for over 50 seconds."""
    while True:
        asked = time.monotonic()
        reply = server.poll(etag, wait=max(math.ceil(deadline - asked), 0))
        if reply or stop.is_set() or not asked + HELD_SECONDS <= time.monotonic() < deadline:
            return reply
