"""Stores what a host says it has applied, loaded and installed."""

from django.db import connection, transaction
from django.utils import timezone

from agent.protocol.report import Record
from governance.installation import Installation
from policies.fleet import feed
from policies.fleet.load_records import HostClock, store_loads
from policies.fleet.roster import roster
from policies.models import Host, InstalledPlugin

# Plain SQL, since building the query would be most of a receipt's cost.
_UPDATE_HOST = """
    UPDATE policies_host SET
        confirmed_at = CASE WHEN confirmed_serial = %(serial)s AND confirmed_at <= %(now)s
            THEN confirmed_at ELSE %(now)s END,
        changes = changes + CASE WHEN overridden = %(overridden)s AND unprotected = %(unprotected)s THEN 0 ELSE 1 END,
        leftover_files = %(leftover_files)s, leftover_servers = %(leftover_servers)s,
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
        with_records = [(pk, receipt) for pk, receipt in batch if has_records(receipt)]
        if with_records:
            _store_records(with_records)


def has_records(receipt: Record) -> bool:
    return bool(receipt["loads"]) or receipt["installed"] is not None


def _store_records(batch: list[tuple[int, Record]]) -> None:
    names = dict(Host.objects.filter(pk__in=[pk for pk, _ in batch]).values_list("pk", "name"))
    times, events = Installation.load().clock.possible_times, []
    for host_id, receipt in batch:
        if host_id in names and receipt["loads"]:
            events += store_loads(host_id, names[host_id], receipt["loads"], HostClock(receipt["sent_at"], times))
        if host_id in names and receipt["installed"] is not None:
            _store_installed(host_id, receipt["installed"])
    feed.append(events)


def _host_values(host_id: int, receipt: Record) -> Record:
    # A client installed somewhere unusual shows only in the guard's records.
    latest_load: Record = max(receipt["loads"], key=lambda load: load["time"], default={})
    now = timezone.now()
    # An agent or a guard from 0.1.0 reports no sessions, but a load record shows that the guard ran in one.
    load_as_session = latest_load if receipt["last_session"] is None else {}
    last_session = HostClock(receipt["sent_at"], [now]).time(receipt["last_session"] or load_as_session.get("time", 0))
    had_session = receipt["last_session"] or load_as_session
    return {name: receipt[name] for name in ("serial", "system", "agent_version", "error")} | {
        "id": host_id,
        "now": connection.ops.adapt_datetimefield_value(now),
        "group": roster.group_id(receipt["group"]),
        "client_version": receipt["client_version"] or latest_load.get("client_version") or None,
        "overridden": bool(receipt["overrides"]),
        "overrides": connection.ops.adapt_json_value(receipt["overrides"], None),
        "unprotected": bool(receipt["gaps"]),
        "gaps": connection.ops.adapt_json_value(receipt["gaps"], None),
        "leftovers": connection.ops.adapt_json_value(receipt["leftovers"], None),
        "leftover_files": " ".join(sorted({item["digest"] for item in receipt["leftovers"] if item["files"]})),
        "leftover_servers": " ".join(sorted({item["digest"] for item in receipt["leftovers"] if item["servers"]})),
        "last_session_at": connection.ops.adapt_datetimefield_value(last_session) if had_session else None,
        "session_client_version": receipt["session_client_version"] or load_as_session.get("client_version") or None,
    }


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
