import re
from datetime import UTC, datetime

import django_filters as filters
from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Q, QuerySet

from governance.audit.models import AuditEvent
from governance.events import Event

DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{7,64})")


def _moment(lookup: str, label: str) -> filters.DateTimeFilter:
    """Return a filter with bounds, since a time at either end of the calendar overflows in UTC."""
    bounds = [MinValueValidator(datetime(2, 1, 1, tzinfo=UTC)), MaxValueValidator(datetime(9999, 12, 31, tzinfo=UTC))]
    return filters.DateTimeFilter(
        "at", lookup, label=label, validators=bounds, widget=forms.DateInput({"type": "date"})
    )


class AuditFilter(filters.FilterSet):  # type: ignore[misc]
    target = filters.CharFilter(method="about", label="Target or digest")
    action = filters.CharFilter(method="of_action", label="Action")
    since = _moment("gte", "Since")
    before = _moment("lt", "Before")
    after = filters.NumberFilter("id", "gt", label="After this id", decimal_places=0, widget=forms.HiddenInput)

    class Meta:
        model = AuditEvent
        fields = ["target", "actor", "action"]

    def about(self, events: QuerySet[AuditEvent], field: str, text: str) -> QuerySet[AuditEvent]:
        found = Q(target__icontains=text)
        if digest := DIGEST.fullmatch(text.lower()):
            found |= Q(after_json__contains=digest[1]) | Q(before_json__contains=digest[1])
        return events.filter(found)

    def of_action(self, events: QuerySet[AuditEvent], field: str, text: str) -> QuerySet[AuditEvent]:
        """Return the events whose action starts with the text or, if no action does, contains it.

        So `token.` leaves out `enrollment_token.create`, and `Approve` finds `release.approve`.
        """
        text = text.lower().replace(" ", "_")
        if any(name.startswith(text) for name in Event):
            return events.filter(action__startswith=text)
        return events.filter(action__contains=text)
