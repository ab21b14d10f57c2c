"""What runs across the fleet, from the guard's load records."""

from typing import Any

from django.db.models import Count, Max, Min, OuterRef, Q, QuerySet, Subquery

from marketplace.models import ServedCopy
from policies.models import Host, LoadRecord, Verdict

LOADED = Q(verdict__in=LoadRecord.RAN) & ~Q(verdict=Verdict.NOT_RUN)
REFUSED = Q(verdict=Verdict.REFUSED)


def of_active_hosts() -> QuerySet[LoadRecord]:
    """Leaves out the few hosts that are cut off, which is much quicker than joining the rest."""
    return LoadRecord.objects.exclude(host__in=Host.with_deleted.exclude(cut_off_at=None))


def of_listed_hosts() -> QuerySet[LoadRecord]:
    """Leaves out deleted hosts, whose records are kept only for incidents."""
    return LoadRecord.objects.exclude(host__in=Host.with_deleted.exclude(last_incident=None).exclude(deleted_at=None))


def with_release(records: QuerySet[LoadRecord]) -> QuerySet[LoadRecord]:
    """Adds `release`: the id of the release that was served as these bytes, or None for any other copy."""
    served = ServedCopy.objects.filter(digest=OuterRef("digest"))
    return records.annotate(release=Subquery(served.values("review__release")[:1]))


def copies(records: QuerySet[LoadRecord]) -> QuerySet[LoadRecord, Any]:
    """One row per plugin id and digest, the most widespread first."""
    return (
        records.values("plugin_id", "digest")
        .annotate(
            hosts=Count("host", distinct=True),
            hosts_loaded=Count("host", distinct=True, filter=LOADED),
            hosts_refused=Count("host", distinct=True, filter=REFUSED),
            reported_version=Max("version"),
            first_seen_at=Min("first_at"),
            last_seen_at=Max("last_at"),
        )
        .order_by("-hosts", "plugin_id", "digest")
    )


def releases_by_digest(digests: set[str]) -> dict[str, int]:
    """Release ids by served digest, for one page of `copies`. A subquery there would run for every record."""
    return dict(ServedCopy.objects.filter(digest__in=digests).values_list("digest", "review__release"))
