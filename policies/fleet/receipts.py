"""Stores what a host says it has applied, loaded and installed."""

from datetime import UTC, datetime

from django.db import connection, transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from agent.protocol.report import Record
from marketplace.models import ServedCopy
from policies.fleet.roster import roster
from policies.models import Host, InstalledPlugin, LoadRecord

MAX_RECORDS_PER_HOST = 2000
_IDENTITY = ("user", "plugin_id", "digest", "verdict", "detail")
_LATEST = ("version", "reason", "tier", "footprint")
# Plain SQL, since building the query would be most of a receipt's cost.
_UPDATE_HOST = """
    UPDATE policies_host SET
        confirmed_at = CASE WHEN confirmed_serial = %(serial)s THEN confirmed_at ELSE %(now)s END,
        confirmed_serial = %(serial)s, confirmed_group_id = %(group)s, last_seen_at = %(now)s,
        overridden = %(overridden)s, overrides = %(overrides)s, error = %(error)s, system = %(system)s,
        unprotected = %(unprotected)s, gaps = %(gaps)s, leftovers = %(leftovers)s,
        last_session_at = COALESCE(%(last_session_at)s, last_session_at),
        session_client_version = COALESCE(%(session_client_version)s, session_client_version),
        agent_version = %(agent_version)s, client_version = COALESCE(%(client_version)s, client_version)
    WHERE id = %(id)s
"""


def store_receipts(batch: list[tuple[int, Record]]) -> None:
    """Store cleaned receipts, each with its host's id, in one transaction.

    After a revocation the whole fleet reports at once, so a receipt without records must cost no query of its own.
    """
    # Rows are locked in the order of their ids, so that two web processes cannot deadlock.
    batch = sorted(batch, key=lambda item: item[0])
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.executemany(_UPDATE_HOST, [_host_values(*item) for item in batch])
        with_records = [(pk, receipt) for pk, receipt in batch if receipt["loads"] or receipt["installed"] is not None]
        existing = set(Host.objects.filter(pk__in=[pk for pk, _ in with_records]).values_list("pk", flat=True))
        for host_id, receipt in with_records:
            if host_id in existing and receipt["loads"]:
                _store_loads(host_id, receipt["loads"])
            if host_id in existing and receipt["installed"] is not None:
                _store_installed(host_id, receipt["installed"])


def _host_values(host_id: int, receipt: Record) -> Record:
    # A client installed somewhere unusual shows only in the guard's records.
    latest_load: Record = max(receipt["loads"], key=lambda load: load["time"], default={})
    # An agent from 0.1.0 reports no sessions, but a load record shows that the guard ran in one.
    last_session = _time(receipt["last_session"] or latest_load.get("time", 0))
    had_session = receipt["last_session"] or latest_load
    return {name: receipt[name] for name in ("serial", "system", "agent_version", "error")} | {
        "id": host_id,
        "now": connection.ops.adapt_datetimefield_value(timezone.now()),
        "group": roster.group_id(receipt["group"]),
        "client_version": receipt["client_version"] or latest_load.get("client_version") or None,
        "overridden": bool(receipt["overrides"]),
        "overrides": connection.ops.adapt_json_value(receipt["overrides"], None),
        "unprotected": bool(receipt["gaps"]),
        "gaps": connection.ops.adapt_json_value(receipt["gaps"], None),
        "leftovers": connection.ops.adapt_json_value(receipt["leftovers"], None),
        "last_session_at": connection.ops.adapt_datetimefield_value(last_session) if had_session else None,
        "session_client_version": receipt["session_client_version"] or latest_load.get("client_version") or None,
    }


def _store_loads(host_id: int, loads: list[Record]) -> None:
    stored = LoadRecord.objects.filter(host=host_id).order_by()
    times = {
        tuple(identity): (first, last)
        for first, last, *identity in stored.filter(plugin_id__in={load["plugin"] for load in loads}).values_list(
            "first_at", "last_at", *_IDENTITY
        )
    }
    known, rows = len(times), {}
    for load in sorted(loads, key=lambda load: load["time"]):
        values, at = load | {"plugin_id": load["plugin"]}, _time(load["time"])
        identity = tuple(values[name] for name in _IDENTITY)
        first, last = times.get(identity, (at, at))
        first, last = times[identity] = min(first, at), max(last, at)
        fields = {name: values[name] for name in (*_IDENTITY, *_LATEST)}
        rows[identity] = LoadRecord(host_id=host_id, first_at=first, last_at=last, **fields)
    LoadRecord.objects.bulk_create(
        rows.values(),
        update_conflicts=True,
        unique_fields=["host", *_IDENTITY],
        update_fields=["first_at", "last_at", *_LATEST],
    )
    if len(times) > known and (excess := stored.count() - MAX_RECORDS_PER_HOST) > 0:
        # Records of our own releases go last, so that a flood of made-up ones cannot erase an incident's trail.
        oldest = stored.order_by(Exists(ServedCopy.objects.filter(digest=OuterRef("digest"))), "last_at")
        stored.filter(pk__in=list(oldest.values_list("pk", flat=True)[:excess])).delete()


def _time(milliseconds: int) -> datetime:
    """A host's clock can be wrong, but nothing has happened in the future."""
    now = timezone.now()
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if 0 < milliseconds < now.timestamp() * 1000 else now


def _store_installed(host_id: int, installs: list[Record]) -> None:
    reported = {(install["user"], install["plugin"], install["version"]) for install in installs}
    rows = InstalledPlugin.objects.filter(host=host_id).order_by()
    stored = {(row.user, row.plugin_id, row.version): row.pk for row in rows}
    if gone := [pk for install, pk in stored.items() if install not in reported]:
        rows.filter(pk__in=gone).delete()
    InstalledPlugin.objects.bulk_create(
        InstalledPlugin(host_id=host_id, user=user, plugin_id=plugin_id, version=version)
        for user, plugin_id, version in sorted(reported - stored.keys())
    )
