"""Each host's status in an incident, and the counts. Every page, export, metric and webhook takes them from here."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from django.db import models
from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, Value, When

from marketplace.models import Revocation
from policies.fleet.revoked_copies import RevokedCopies
from policies.fleet.status import is_silent
from policies.models import Closure, Host, Incident, LoadRecord, PublishedRevocation


class IncidentStatus(models.TextChoices):
    CONFIRMED = "confirmed", "confirmed"
    CLOSED = "closed", "closed"
    BEHIND = "behind", "behind"
    OVERRIDDEN = "overridden", "overridden"
    UNPROTECTED = "unprotected", "unprotected"
    SILENT = "silent", "silent"
    CUT_OFF = "cut_off", "access revoked"
    UNINSTALLED = "uninstalled", "uninstalled"


SETTLED = (IncidentStatus.CONFIRMED, IncidentStatus.CLOSED)
# Holding the right bundle counts only on such a host. One that went silent or lost access keeps its last bundle.
_ENFORCES = Q(overridden=False, unprotected=False, uninstalled_at=None)


class Tally(dict[str, int]):
    """How many of an incident's hosts have each status."""

    @property
    def hosts(self) -> int:
        return sum(self.values())

    @property
    def outstanding(self) -> int:
        return self.hosts - sum(self[status] for status in SETTLED)


def obstacle() -> Case:
    """The status of a host that is neither confirmed nor closed. The first case that holds is the one."""
    cases = {
        IncidentStatus.UNINSTALLED: Q(uninstalled_at__isnull=False),
        IncidentStatus.CUT_OFF: Q(cut_off_at__isnull=False),
        IncidentStatus.SILENT: is_silent(),
        IncidentStatus.OVERRIDDEN: Q(overridden=True),
        IncidentStatus.UNPROTECTED: Q(unprotected=True),
    }
    whens = (When(holds, then=Value(status.value)) for status, holds in cases.items())
    return Case(*whens, default=Value(IncidentStatus.BEHIND.value))


def closures_in_force() -> QuerySet[Closure]:
    """Those whose host has not changed since, and has not been heard from if it was silent."""
    unheard = Q(silent_since=None) | Q(silent_since=F("host__last_seen_at"))
    return Closure.objects.filter(unheard, host_changes=F("host__changes"))


def closures_of(revocation: Revocation) -> QuerySet[Closure]:
    return closures_in_force().filter(first_incident__lte=revocation.pk, last_incident__gte=revocation.pk)


def former_hosts(revocation: Revocation) -> QuerySet[LoadRecord, int]:
    """Returns the ids of the hosts that ran the code, and had left the fleet before it was revoked."""
    gone = Host.with_deleted.filter(last_incident__lt=revocation.pk)
    ran = LoadRecord.objects.filter(RevokedCopies(revocation).ran, host__in=gone)
    return ran.order_by().values_list("host", flat=True).distinct()


def hosts_of(revocation: Revocation) -> QuerySet[Any]:
    """Returns the incident's hosts, with `standing`. Leaving the fleet never takes a host out of an incident."""
    concerned = Q(last_incident=None) | Q(last_incident__gte=revocation.pk) | Q(pk__in=former_hosts(revocation))
    published = PublishedRevocation.objects.filter(
        revocation=revocation, group=OuterRef("confirmed_group"), serial__lte=OuterRef("confirmed_serial")
    )
    return Host.with_deleted.filter(concerned).annotate(
        standing=Case(
            When(_ENFORCES & Exists(published), then=Value(IncidentStatus.CONFIRMED.value)),
            When(pk__in=closures_of(revocation).values("host"), then=Value(IncidentStatus.CLOSED.value)),
            default=obstacle(),
        )
    )


def tallies(revocations: Iterable[Revocation]) -> dict[int, Tally]:
    """Counts `hosts_of` by status for each revocation's id, with one pass over the hosts however many there are."""
    by_id = {revocation.pk: revocation for revocation in revocations}
    result = {pk: Tally(dict.fromkeys(IncidentStatus.values, 0)) for pk in by_id}
    if not by_id:
        return {}
    needed: dict[int | None, list[tuple[int, int]]] = defaultdict(list)
    publications = PublishedRevocation.objects.filter(revocation__gte=min(by_id), revocation__lte=max(by_id))
    for pk, group, serial in publications.values_list("revocation", "group", "serial"):
        needed[group].append((pk, serial))

    @cache
    def carried(group: int | None, held: int) -> frozenset[int]:
        return frozenset(pk for pk, serial in needed.get(group, ()) if serial <= held)

    ran, closed = _former_hosts_incidents(by_id), defaultdict(list)
    for host, *covered in closures_in_force().values_list("host", "first_incident", "last_incident"):
        closed[host].append(tuple(covered))
    # Hosts that are alike are counted by the database. One with a closure or a past is told apart by its id.
    apart = Case(When(Q(pk__in=closures_in_force().values("host")) | Q(pk__in=ran), then="pk"))
    rows = Host.with_deleted.order_by().annotate(apart=apart, obstacle=obstacle(), enforces=_ENFORCES)
    fields = ("apart", "obstacle", "enforces", "confirmed_group", "confirmed_serial", "last_incident")
    alike: Counter[tuple[str, frozenset[int], int | None, tuple[int, ...], tuple[tuple[int, ...], ...]]] = Counter()
    for host, status, enforces, group, serial, last, count in rows.values_list(*fields).annotate(count=Count("pk")):
        confirmed = carried(group, serial) if enforces else frozenset()
        alike[status, confirmed, last, tuple(ran.get(host, ())), tuple(closed.get(host, ()))] += count

    for (status, confirmed, last, past, ranges), count in alike.items():
        for pk, tally in result.items():
            if last is not None and last < pk and pk not in past:
                continue
            if pk in confirmed:
                tally["confirmed"] += count
            else:
                tally["closed" if ranges and any(low <= pk <= high for low, high in ranges) else status] += count
    return result


def _former_hosts_incidents(revocations: dict[int, Revocation]) -> dict[int, list[int]]:
    """Returns, by host id, the incidents in which a host is only because it once ran the code."""
    rows = Incident.objects.filter(revocation__gte=min(revocations), former_hosts__isnull=False)
    stored, found = dict(rows.values_list("revocation", "former_hosts")), defaultdict(list)
    for pk, revocation in revocations.items():
        hosts = stored.get(pk)
        for host in former_hosts(revocation) if hosts is None else hosts:
            found[host].append(pk)
    return found


def open_incidents() -> dict[int, Tally]:
    """Returns the tally of each incident that has an outstanding host, however old it is."""
    return {pk: tally for pk, tally in tallies(Revocation.objects.all()).items() if tally.outstanding}
