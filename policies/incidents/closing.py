"""Closing hosts that will never confirm a revocation."""

from collections.abc import Collection

from django.db.models import Max

from governance.audit.log import Actor, record
from governance.errors import Conflict, Refused
from governance.events import Event
from governance.write_lock import exclusive
from marketplace.models import Revocation
from marketplace.review.text import checked_text
from policies.incidents.confirmation import SETTLED, IncidentStatus, hosts_of
from policies.models import Closure

MAX_HOSTS = 1000


@exclusive()
def close(
    actor: Actor, revocation: Revocation, host_ids: Collection[int], reason: str, everywhere: bool = False
) -> int:
    """Closes those of the hosts that are outstanding, and returns how many. `everywhere` means all incidents so far."""
    reason = checked_text(reason, "a reason for closing")
    if not 0 < len(host_ids) <= MAX_HOSTS:
        raise Refused(f"Close from 1 to {MAX_HOSTS:,} hosts at a time.")
    hosts = list(
        hosts_of(revocation).filter(pk__in=host_ids).values("pk", "name", "standing", "changes", "last_seen_at")
    )
    if unknown := set(host_ids) - {host["pk"] for host in hosts}:
        raise Refused(f"Host {min(unknown)} is not part of this incident.")
    if not (hosts := [host for host in hosts if host["standing"] not in SETTLED]):
        raise Conflict("Nothing is left to close: each of these hosts has confirmed, or is closed already.")
    Closure.objects.bulk_create(
        Closure(
            host_id=host["pk"],
            first_incident=0 if everywhere else revocation.pk,
            last_incident=last,
            reason=reason,
            actor=str(actor),
            host_changes=host["changes"],
            silent_since=host["last_seen_at"] if host["standing"] == IncidentStatus.SILENT else None,
        )
        for last in [Revocation.objects.aggregate(id=Max("id"))["id"] if everywhere else revocation.pk]
        for host in hosts
    )
    closed = [{"id": host["pk"], "name": host["name"], "status": host["standing"]} for host in hosts]
    record(
        actor,
        Event.INCIDENT_CLOSE_HOSTS,
        revocation,
        after={"reason": reason, "everywhere": everywhere, "hosts": closed},
    )
    return len(hosts)
