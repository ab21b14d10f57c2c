"""Each web process's copy of who may poll and what they should have, so that a poll costs no query.

The whole list of hosts is kept, and one small query says when it or the groups' bundles are out of date.
"""

import threading
import time
from typing import NamedTuple

from django.db import connection
from django.utils.asyncio import async_unsafe

from governance.keys import hash_token
from governance.site import git_url
from policies.bundles.rollout import in_rollout
from policies.models import Host, HostGroup

# How late a new bundle, a move or a cut-off can reach this process. While hosts wait, it looks more often.
MAX_AGE_SECONDS = 0.5
# Every change of a rollout is audited, and every other change of a bundle raises the serial.
_VERSIONS = """
    SELECT (SELECT MIN(value) FROM policies_accessversion), (SELECT MAX(serial) FROM policies_bundle), audit_head, url
    FROM governance_installation
"""


class Caller(NamedTuple):
    host_id: int
    group_id: int


class Wanted(NamedTuple):
    bundle_id: int
    etag: str  # SERIAL-EPOCH-REVOCATION

    @property
    def serial(self) -> int:
        return serial_of(self.etag)


def serial_of(etag: str) -> int:
    return int(etag.partition("-")[0])


class _Group(NamedTuple):
    stable: Wanted | None
    candidate: Wanted | None
    rollout_percent: int


class Roster:
    def __init__(self) -> None:
        self.git_url = ""
        self.changes = 0  # grows whenever some host should get another answer
        self._callers: dict[str, Caller] = {}
        self._groups: dict[int, _Group] = {}
        self._group_ids: dict[str, int] = {}
        self._versions: tuple[object, ...] = ()
        self._expires = 0.0
        self._lock = threading.Lock()

    def caller(self, token: str, fresh: bool = False) -> Caller | None:
        if fresh or time.monotonic() >= self._expires:
            self.refresh()
        token_hash = hash_token(token)
        return self._callers.get(token_hash) or self._newcomer(token_hash)

    def wanted(self, caller: Caller) -> Wanted | None:
        """None until the group has a bundle."""
        if caller.group_id not in self._groups:
            self.refresh()
        return self._wanted(caller)

    def peek(self, token_hash: str) -> Wanted | None:
        """What a host should have, from memory alone. None if that would take a query."""
        return self._wanted(caller) if (caller := self._callers.get(token_hash)) else None

    def catch_up(self, token_hash: str, serial: int) -> None:
        """Reads what `peek` lacks for a host that holds this serial. Many hosts with the same news cost one query."""
        if token_hash not in self._callers:
            self._newcomer(token_hash)
        if token_hash in self._callers and (not (wanted := self.peek(token_hash)) or wanted.serial < serial):
            self.refresh()

    def group_id(self, uid: str) -> int | None:
        return self._group_ids.get(uid)

    @async_unsafe  # the event loop must not wait for the lock
    def refresh(self) -> None:
        with self._lock, connection.cursor() as cursor:
            # The versions are read first, so a change that lands during this refresh is seen by the next.
            cursor.execute(_VERSIONS)
            versions = tuple(cursor.fetchone())
            if versions[:1] != self._versions[:1]:
                self._callers = self._read()
                self.changes += 1
            if versions != self._versions:
                self._read_groups()
            self._versions, self._expires = versions, time.monotonic() + MAX_AGE_SECONDS

    def _wanted(self, caller: Caller) -> Wanted | None:
        if (group := self._groups.get(caller.group_id)) is None:
            return None
        return group.candidate if in_rollout(caller.host_id, group.rollout_percent) else group.stable

    def _read_groups(self) -> None:
        bundles = ("bundle", "bundle__etag", "candidate_bundle", "candidate_bundle__etag")
        rows = list(HostGroup.objects.order_by().values_list("pk", "uid", "rollout_percent", *bundles))
        groups = {
            pk: _Group(stable and Wanted(stable, etag), candidate and Wanted(candidate, candidate_etag), percent)
            for pk, _, percent, stable, etag, candidate, candidate_etag in rows
        }
        self._group_ids, self.git_url = {str(uid): pk for pk, uid, *_ in rows}, git_url()
        if groups != self._groups:
            self._groups = groups
            self.changes += 1

    def _newcomer(self, token_hash: str) -> Caller | None:
        """Looks up a host that enrolled since the list was read. If the list is replaced meanwhile, it is not kept."""
        callers = self._callers
        found = self._read(token_hash=token_hash)
        callers.update(found)
        return found.get(token_hash)

    @staticmethod
    def _read(**where: str) -> dict[str, Caller]:
        rows = Host.objects.active().filter(**where).order_by().values_list("token_hash", "pk", "group")
        return {token_hash: Caller(pk, group) for token_hash, pk, group in rows}


roster = Roster()
