"""An incident as a document, for the API and for the page's downloads alike."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from marketplace.models import Revocation
from policies.incidents.confirmation import count_by_standing, groups_that_only_monitor
from policies.incidents.exposure import Exposure
from policies.models import Host

HOST_COLUMNS = ("id", "name", "group", "standing", "first_loaded_at", "last_loaded_at", "last_seen_at", "overrides")


def heading(revocation: Revocation) -> dict[str, Any]:
    return {
        "id": revocation.pk,
        "plugin": revocation.plugin.name,
        "release": revocation.release_id,
        "reason": revocation.reason,
        "actor": revocation.actor,
        "created_at": revocation.created_at,
        "lifted_at": revocation.lifted_at,
    }


def summary(exposure: Exposure) -> dict[str, Any]:
    return heading(exposure.revocation) | {
        "releases": [{"id": each.pk, "version": each.version, "digest": each.digest} for each in exposure.releases],
        "standings": count_by_standing(exposure.hosts()),
        "loaded": exposure.spread(),
        "access": exposure.access()._asdict(),
        "monitoring_groups": [group.name for group in groups_that_only_monitor()],
    }


def full_report(exposure: Exposure) -> dict[str, Any]:
    hosts = list(host_entries(exposure, exposure.hosts_with_loads()))
    return summary(exposure) | {"exported_at": timezone.now(), "hosts": hosts}


def host_entries(exposure: Exposure, hosts: QuerySet[Host]) -> Iterator[dict[str, Any]]:
    users = defaultdict(list)
    for host, user in exposure.loads.order_by("user").values_list("host", "user").distinct():
        users[host].append(user)
    fields = ["group__name" if column == "group" else column for column in HOST_COLUMNS]
    for values in hosts.values_list(*fields).iterator(chunk_size=2000):
        yield dict(zip(HOST_COLUMNS, values, strict=True), users=users.get(values[0], []))


def spreadsheet_rows(exposure: Exposure, hosts: QuerySet[Host]) -> Iterator[list[object]]:
    """A row for each host. One that loaded the code also says what to rotate there."""
    access = exposure.access()
    rotate = [*access.env, *(["(any other secret)"] if access.unbounded else [])]
    yield [*HOST_COLUMNS, "users", "rotate"]
    for entry in host_entries(exposure, hosts):
        cells = [*entry.values(), rotate if entry["first_loaded_at"] else []]
        yield ["; ".join(cell) if isinstance(cell, list) else cell for cell in cells]
