"""A host's status, computed in SQL so that lists can filter, sort and count by it."""

from django.db.models import Case, Count, F, Q, QuerySet, Value, When
from django.utils import timezone

from agent.protocol.report import SILENT_AFTER
from policies.bundles.rollout import desired
from policies.models import Host, Status


def is_silent() -> Q:
    return Q(last_seen_at=None) | Q(last_seen_at__lt=timezone.now() - SILENT_AFTER) | Q(cut_off_at__isnull=False)


def with_status(hosts: QuerySet[Host]) -> QuerySet[Host]:
    """Adds `desired_serial` and `status`. The first case that holds wins."""
    return hosts.annotate(desired_serial=desired("serial")).annotate(
        status=Case(
            When(is_silent(), then=Value(Status.SILENT.value)),
            When(overridden=True, then=Value(Status.OVERRIDDEN.value)),
            # The group's last bundle lacks whatever could not be published, which may be a revocation.
            When(~Q(group__publish_error=""), then=Value(Status.BEHIND.value)),
            When(confirmed_group=F("group"), confirmed_serial=F("desired_serial"), then=Value(Status.CURRENT.value)),
            default=Value(Status.BEHIND.value),
        )
    )


def count_by_status(hosts: QuerySet[Host]) -> dict[str, int]:
    counts = with_status(hosts).order_by().values_list("status").annotate(count=Count("pk"))  # type: ignore[misc]
    return dict.fromkeys(Status.values, 0) | dict(counts)
