"""When each host was last heard from, written in batches so that no poll costs a write."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from time import monotonic

from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from policies.models import Host

FLUSH_SECONDS = 10
RESOLUTION_SECONDS = 60
_IDS_PER_STATEMENT = 900

log = logging.getLogger(__name__)


class Presence:
    def __init__(self) -> None:
        self._noted: dict[int, float] = {}
        self._waiting: list[int] = []
        self._flush_at = 0.0
        self._lock = threading.Lock()
        self.start: Callable[[Callable[[], None]], object] = lambda write: write()

    def saw(self, host_id: int) -> None:
        now, due = monotonic(), []
        with self._lock:
            if now >= self._noted.get(host_id, 0):
                self._noted[host_id] = now + RESOLUTION_SECONDS
                self._waiting.append(host_id)
            if now >= self._flush_at:
                self._flush_at = now + FLUSH_SECONDS
                due, self._waiting = self._waiting, []
        if due:
            self.start(partial(_write, due))


def _write(host_ids: list[int]) -> None:
    try:
        with transaction.atomic():
            for start in range(0, len(host_ids), _IDS_PER_STATEMENT):
                ids = host_ids[start : start + _IDS_PER_STATEMENT]
                # Skipping rows that another writer holds keeps two web processes from deadlocking.
                free = Host.objects.filter(pk__in=ids).select_for_update(skip_locked=True).order_by()
                Host.objects.filter(pk__in=free.values("pk")).update(last_seen_at=timezone.now())
    except DatabaseError as error:  # a full disk must not stop a revocation from reaching hosts
        log.warning("Could not record when %s hosts were last seen: %s", len(host_ids), error)
        if not connection.in_atomic_block:
            connection.close_if_unusable_or_obsolete()


presence = Presence()
