"""Stores the guard's load records, within a limit for each host that no flood can turn against the evidence."""

from collections import defaultdict
from datetime import UTC, datetime

from django.db.models import QuerySet
from django.utils import timezone

from agent.protocol.report import Record
from agent.settings.plugin_ids import split_id
from governance.clock import SKEW
from governance.events import Event
from marketplace.models import Plugin, ServedCopy
from policies.fleet import feed
from policies.fleet.revoked_copies import all_revoked_digests
from policies.models import FleetEvent, LoadRecord, Verdict

MAX_RECORDS_PER_HOST = 2000
STARTS_KEPT = 20
OTHER_USERS = "(other users)"
_IDENTITY = ("user", "plugin_id", "digest", "verdict", "detail")
_LATEST = ("other_name", "version", "reason", "tier", "footprint")
_EVENTS = {
    Verdict.LOADED: Event.PLUGIN_LOADED,
    Verdict.REFUSED: Event.PLUGIN_REFUSED,
    Verdict.WOULD_REFUSE: Event.PLUGIN_WOULD_REFUSE,
    Verdict.NOT_RUN: Event.PLUGIN_NOT_RUN,
    Verdict.DENIED: Event.CALL_DENIED,
    Verdict.WOULD_DENY: Event.CALL_WOULD_DENY,
}


class HostClock:
    """Turns a host's times into the server's, by how far its clock was off when it sent the receipt.

    A host that agrees with any of `possible_times` is taken at its word, since it may be the server that is wrong.
    """

    def __init__(self, sent_at: int, possible_times: list[datetime]) -> None:
        self.now, self.error = possible_times[0], 0.0
        agreeing = [time for time in possible_times if abs(time.timestamp() - sent_at / 1000) < SKEW.total_seconds()]
        if agreeing:
            self.now = agreeing[0]
        elif sent_at:  # an agent from 0.1.0 does not say
            self.error = sent_at / 1000 - self.now.timestamp()

    def time(self, milliseconds: int) -> datetime:
        """Returns the time of the receipt in place of one that is missing or in the future."""
        seconds = milliseconds / 1000 - self.error
        return datetime.fromtimestamp(seconds, UTC) if milliseconds and 0 < seconds < self.now.timestamp() else self.now


def store_loads(host_id: int, host_name: str, loads: list[Record], clock: HostClock) -> list[FleetEvent]:
    """Widens each record's window to cover the new reports. Returns the events for the feed."""
    stored = LoadRecord.objects.filter(host=host_id).order_by()
    reported = stored.filter(plugin_id__in={load["plugin"] for load in loads})
    known = {tuple(row[3:]): row[:3] for row in reported.values_list("first_at", "last_at", "starts", *_IDENTITY)}
    count, rows, events = len(known), {}, []
    for load in sorted(loads, key=lambda load: load["time"]):
        other_name = "" if load["name"] == split_id(load["plugin"]).name else load["name"]
        values = load | {"plugin_id": load["plugin"], "other_name": other_name}
        fields = {name: values[name] for name in (*_IDENTITY, *_LATEST)}
        identity = tuple(fields[name] for name in _IDENTITY)
        start, end = clock.time(load["time"]), clock.time(load["last_time"])
        first, last, starts = known.get(identity, (start, end, []))
        # A running session reports itself again and again, and a receipt may be sent twice: each is one event.
        if not load["time"] or load["time"] not in starts:
            starts = [*starts, load["time"]][-STARTS_KEPT:]
            data = {name: value for name, value in fields.items() if name not in ("footprint", "other_name")}
            events.append(feed.entry(_EVENTS[load["verdict"]], host_id, host_name, time=start.isoformat(), **data))
        first, last, _ = known[identity] = min(first, start), max(last, end), starts
        rows[identity] = LoadRecord(host_id=host_id, first_at=first, last_at=last, starts=starts, **fields)
    LoadRecord.objects.bulk_create(
        rows.values(),
        update_conflicts=True,
        unique_fields=["host", *_IDENTITY],
        update_fields=["first_at", "last_at", "reported_at", "starts", *_LATEST],
    )
    if len(known) > count and stored.count() > MAX_RECORDS_PER_HOST:
        _trim(stored)
    return events


def _trim(stored: QuerySet[LoadRecord]) -> None:
    """Brings a host's records down to the limit. That a served or revoked copy ran there, and when, is never lost."""
    records = list(stored.defer("footprint", "starts").order_by("pk"))
    served = ServedCopy.objects.filter(digest__in=stored.values("digest")).values_list("digest", flat=True)
    ours = {*served, *all_revoked_digests()}
    evidence = [record for record in records if record.digest in ours and record.verdict in LoadRecord.RAN]
    others = [record for record in records if not (record.digest in ours and record.verdict in LoadRecord.RAN)]
    # Evidence may fill half of the room before it is merged, first for each user and then across users.
    room = MAX_RECORDS_PER_HOST // 2
    if len(evidence) > room:
        evidence = _merged(evidence, per_user=True)
    if len(evidence) > MAX_RECORDS_PER_HOST:
        evidence = evidence[:room] + _merged(evidence[room:], per_user=False)

    # Of the rest, an edited copy of a known plugin could become evidence. The earliest of those stay, so a flood
    # under a known name pushes out only itself. Then the most recently reported stay.
    names = set(Plugin.objects.filter(name__in={_name(record) for record in others}).values_list("name", flat=True))
    edited = [record for record in others if _name(record) in names and record.verdict in LoadRecord.RAN][:room]
    recent = sorted(others, key=lambda record: (record.reported_at, record.last_at), reverse=True)
    keep = list(dict.fromkeys([*edited, *recent]))[: max(MAX_RECORDS_PER_HOST - len(evidence), room)]
    stored.filter(pk__in={record.pk for record in others} - {record.pk for record in keep}).delete()


def _name(record: LoadRecord) -> str:
    return split_id(record.plugin_id).name.lower()


def _merged(records: list[LoadRecord], per_user: bool) -> list[LoadRecord]:
    """Leaves one record for each digest, or each user and digest, whose window covers those that it replaces."""
    alike = defaultdict(list)
    for record in records:
        alike[record.digest, record.user if per_user else ""].append(record)
    for kept, *rest in alike.values():
        if rest:
            LoadRecord.objects.filter(pk__in=[record.pk for record in rest]).delete()
            kept.first_at = min(record.first_at for record in (kept, *rest))
            kept.last_at = max(record.last_at for record in (kept, *rest))
            kept.user, kept.reported_at = kept.user if per_user else OTHER_USERS, timezone.now()
            kept.save(update_fields=["user", "first_at", "last_at", "reported_at"])
    return [kept for kept, *_ in alike.values()]
