"""Each web process's copy of who may poll and what they should have, so that a poll costs no query.

A lifetime per token would not do: each host comes back only every ten seconds, which is half the time that a
revocation may take. So the whole list is kept, and one small row says when it is out of date.
"""

import threading
import time
from typing import NamedTuple

from django.db.models import F

from governance.keys import hash_token
from governance.site import git_url
from policies.bundles.rollout import bundle_id_for
from policies.models import AccessVersion, Host, HostGroup

# How late a new bundle, a move or a cut-off can reach this process.
MAX_AGE_SECONDS = 0.25


class Caller(NamedTuple):
    host_id: int
    group_id: int


class Wanted(NamedTuple):
    bundle_id: int
    etag: str


class Roster:
    def __init__(self) -> None:
        self.git_url = ""
        self._callers: dict[str, Caller] = {}
        self._groups: dict[int, HostGroup] = {}
        self._etags: dict[int | None, str] = {}
        self._version: str | None = None
        self._expires = 0.0
        self._lock = threading.Lock()

    def caller(self, token: str, fresh: bool = False) -> Caller | None:
        if fresh or time.monotonic() >= self._expires:
            with self._lock:
                if fresh or time.monotonic() >= self._expires:
                    self._refresh()
        token_hash = hash_token(token)
        return self._callers.get(token_hash) or self._newcomer(token_hash)

    def wanted(self, caller: Caller) -> Wanted | None:
        """None until the group has a bundle."""
        with self._lock:
            if caller.group_id not in self._groups:
                self._refresh()
            group = self._groups.get(caller.group_id)
            bundle_id = group and bundle_id_for(caller.host_id, group)
            return Wanted(bundle_id, self._etags[bundle_id]) if bundle_id else None

    def group_id(self, uid: str) -> int | None:
        return next((group.pk for group in self._groups.values() if uid == str(group.uid)), None)

    def _refresh(self) -> None:
        # The version is read first, so a change that lands during this refresh is seen by the next.
        version = AccessVersion.objects.values_list("value", flat=True).first() or ""
        if version != self._version:
            self._callers, self._version = self._read(), version
        groups = list(
            HostGroup.objects.only("uid", "bundle", "candidate_bundle", "rollout_percent").annotate(
                etag=F("bundle__etag"), candidate_etag=F("candidate_bundle__etag")
            )
        )
        self._groups = {group.pk: group for group in groups}
        self._etags = {group.bundle_id: group.etag for group in groups}
        self._etags |= {group.candidate_bundle_id: group.candidate_etag for group in groups}
        self.git_url = git_url()
        self._expires = time.monotonic() + MAX_AGE_SECONDS

    def _newcomer(self, token_hash: str) -> Caller | None:
        """Enrolled since the list was read. Not stored if the list was replaced meanwhile: it may be stale."""
        callers = self._callers
        found = self._read(token_hash=token_hash)
        callers.update(found)
        return found.get(token_hash)

    @staticmethod
    def _read(**where: str) -> dict[str, Caller]:
        rows = Host.objects.active().filter(**where).order_by().values_list("token_hash", "pk", "group")
        return {token_hash: Caller(pk, group) for token_hash, pk, group in rows}


roster = Roster()
