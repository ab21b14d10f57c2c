"""Which of its group's two bundles a host should have, in Python and in SQL."""

from django.db.models import Case, F, When
from django.db.models.lookups import LessThan

from policies.models import HostGroup

# Close to 100 divided by the golden ratio, which spreads consecutive ids evenly over the hundred places.
STRIDE = 61


def in_rollout(host_id: int, percent: int) -> bool:
    """A host keeps its place, so raising the percentage only adds hosts."""
    return host_id * STRIDE % 100 < percent


def bundle_id_for(host_id: int, group: HostGroup) -> int | None:
    return group.candidate_bundle_id if in_rollout(host_id, group.rollout_percent) else group.bundle_id


def hosts_in_rollout(percent: int | F) -> LessThan:
    """`in_rollout` as a filter on hosts."""
    return LessThan(F("pk") * STRIDE % 100, percent)


def desired(field: str = "serial") -> Case:
    """A field of each host's bundle, for `Host.objects.annotate(desired_serial=desired("serial"))`."""
    return Case(
        When(hosts_in_rollout(F("group__rollout_percent")), then=F(f"group__candidate_bundle__{field}")),
        default=F(f"group__bundle__{field}"),
    )
