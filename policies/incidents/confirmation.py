"""How far a revocation has got: which hosts hold a bundle that accounts for it."""

from collections.abc import Iterable

from django.db import models
from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Value, When

from marketplace.models import Revocation
from policies.fleet.status import is_silent
from policies.models import Host, HostGroup, PublishedRevocation


class IncidentStatus(models.TextChoices):
    CONFIRMED = "confirmed"
    BEHIND = "behind"
    OVERRIDDEN = "overridden"
    SILENT = "silent"


def with_standing(hosts: QuerySet[Host], revocation: Revocation) -> QuerySet[Host]:
    """Adds `standing`. A host that confirmed and then went quiet stays confirmed, since it keeps its last bundle."""
    published = PublishedRevocation.objects.filter(
        revocation=revocation, group=OuterRef("confirmed_group"), serial__lte=OuterRef("confirmed_serial")
    )
    return hosts.annotate(
        standing=Case(
            When(Q(overridden=False) & Exists(published), then=Value(IncidentStatus.CONFIRMED.value)),
            When(is_silent(), then=Value(IncidentStatus.SILENT.value)),
            When(overridden=True, then=Value(IncidentStatus.OVERRIDDEN.value)),
            default=Value(IncidentStatus.BEHIND.value),
        )
    )


def count_by_standing(hosts: QuerySet[Host]) -> dict[str, int]:
    """For hosts that have been through `with_standing`."""
    counts = hosts.order_by().values_list("standing").annotate(count=Count("pk"))  # type: ignore[misc]
    return dict.fromkeys(IncidentStatus.values, 0) | dict(counts)


def unconfirmed_hosts(revocations: Iterable[Revocation]) -> dict[int, int]:
    """For each revocation's id, how many enrolled hosts have yet to confirm it. One pass over the hosts serves all."""
    ids = [revocation.pk for revocation in revocations]
    if not ids:
        return {}
    publications = PublishedRevocation.objects.filter(revocation__in=ids).values_list("revocation", "group", "serial")
    needed = {(revocation, group): serial for revocation, group, serial in publications}
    held = Host.objects.active().order_by().values_list("overridden", "confirmed_group", "confirmed_serial")
    alike = list(held.annotate(count=Count("pk")))
    return {
        pk: sum(
            count
            for overridden, group, serial, count in alike
            if overridden or serial < needed.get((pk, group), float("inf"))
        )
        for pk in ids
    }


def groups_that_only_monitor() -> list[HostGroup]:
    """Their hosts confirm a revocation like any other, and go on running the release."""
    groups = HostGroup.objects.select_related("revision", "candidate")
    return [group for group in groups if not all(revision.policy.refuses for revision in group.live_revisions)]
