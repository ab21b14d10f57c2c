"""Gathers receipts that arrive together into one transaction."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

from agent.protocol.report import Record, clean_receipt
from policies.fleet.receipts import store_receipts


@dataclass
class _Delivery:
    host_id: int
    receipt: Record
    stored: bool = False


_waiting: deque[_Delivery] = deque()


_writer = threading.Lock()


def accept_receipt(host_id: int, document: Any) -> None:
    """Returns once the receipt is committed.

    After a revocation the whole fleet reports at once. So one thread writes at a time, and commits every waiting
    receipt with its own: they share one disk flush, and nobody sleeps on SQLite's lock.
    """
    delivery = _Delivery(host_id, clean_receipt(document))
    _waiting.append(delivery)
    with _writer:
        if not delivery.stored:
            # Its own may have left the queue in a batch that failed.
            others = [other for _ in range(len(_waiting)) if (other := _waiting.popleft()) is not delivery]
            store_receipts([(each.host_id, each.receipt) for each in (*others, delivery)])
            for each in others:
                each.stored = True
