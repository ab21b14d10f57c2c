"""A host's status, computed in SQL so that lists can filter, sort and count by it."""

from django.db.models import Case, Count, F, Q, QuerySet, Value, When
from django.utils import timezone

from agent.protocol.report import SILENT_AFTER
from governance.clock import SKEW
from policies.bundles.rollout import desired
from policies.models import Host, RestoreDifference, Status


def is_silent() -> Q:
    """A time in the future was written by a wrong clock, and is no sign of life."""
    now = timezone.now()
    unheard = Q(last_seen_at=None) | Q(last_seen_at__lt=now - SILENT_AFTER) | Q(last_seen_at__gt=now + SKEW)
    return unheard | Q(cut_off_at__isnull=False)


def has_had_no_session() -> Q:
    """No session has shown yet whether the policy works there. A session without the guard is a gap instead."""
    return Q(last_session_at=None, unprotected=False)


def with_status(hosts: QuerySet[Host]) -> QuerySet[Host]:
    """Adds `desired_serial`, `no_session_yet` and `status`. The first case that holds is the status."""
    return hosts.annotate(desired_serial=desired("serial"), no_session_yet=has_had_no_session()).annotate(
        status=Case(
            When(is_silent(), then=Value(Status.SILENT.value)),
            When(overridden=True, then=Value(Status.OVERRIDDEN.value)),
            When(unprotected=True, then=Value(Status.UNPROTECTED.value)),
            # The group's last bundle lacks whatever could not be published, which may be a revocation.
            When(~Q(group__publish_error=""), then=Value(Status.BEHIND.value)),
            # The group's restored policy lacks decisions that other hosts still follow.
            When(group__in=RestoreDifference.objects.of_groups(), then=Value(Status.BEHIND.value)),
            When(confirmed_group=F("group"), confirmed_serial=F("desired_serial"), then=Value(Status.CURRENT.value)),
            default=Value(Status.BEHIND.value),
        )
    )


def count_by_status(hosts: QuerySet[Host]) -> dict[str, int]:
    counts = with_status(hosts).order_by().values_list("status").annotate(count=Count("pk"))  # type: ignore[misc]
    return dict.fromkeys(Status.values, 0) | dict(counts)


def count_without_session(hosts: QuerySet[Host]) -> int:
    """How many have had no session yet. Each of them is also counted under its status."""
    return hosts.filter(has_had_no_session()).count()
