"""Filters that the API and the console share."""

import django_filters as filters
from django import forms
from django.db.models import F, Q, QuerySet

from policies.models import HostGroup, PolicyRevision
from policies.policy.document import MODES

_LIVE = Q(pk=F("group__revision_id"))
_ROLLING_OUT = Q(pk=F("group__candidate_id"))


class GroupFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter("name", "icontains", label="Search")
    name = filters.CharFilter(widget=forms.HiddenInput)
    mode = filters.ChoiceFilter("revision__document__mode", choices=[(mode, mode) for mode in MODES], label="Mode")
    state = filters.ChoiceFilter(
        choices=[("troubled", "Not published as written"), ("rolling-out", "Rolling out")],
        method="in_state",
        label="State",
    )

    class Meta:
        model = HostGroup
        fields: list[str] = []

    def in_state(self, groups: QuerySet[HostGroup], name: str, state: str) -> QuerySet[HostGroup]:
        return groups.exclude(Q(publish_error="", warnings=[]) if state == "troubled" else Q(candidate=None))


class RevisionFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter("note", "icontains", label="Note")
    author = filters.CharFilter(lookup_expr="icontains", label="Author")
    state = filters.ChoiceFilter(
        choices=[(state, state) for state in PolicyRevision.STATES], method="by_state", label="State"
    )

    class Meta:
        model = PolicyRevision
        fields: list[str] = []

    def by_state(self, revisions: QuerySet[PolicyRevision], name: str, state: str) -> QuerySet[PolicyRevision]:
        if state == "superseded":
            in_use = revisions.filter(_LIVE | _ROLLING_OUT).values("pk")
            return revisions.filter(published_at__isnull=False).exclude(pk__in=in_use)
        return revisions.filter({"live": _LIVE, "rolling-out": _ROLLING_OUT, "draft": Q(published_at=None)}[state])
