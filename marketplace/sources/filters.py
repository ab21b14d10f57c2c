"""The queries and filters that the API and the console share."""

import django_filters as filters
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.forms import HiddenInput

from marketplace.models import Outcome, Plugin, ScanEvent, ScanRun, Source


def listed_sources() -> QuerySet[Source]:
    plugins = Plugin.objects.filter(source=OuterRef("pk")).order_by().values("source").annotate(n=Count("id"))
    return Source.objects.annotate(plugin_count=Coalesce(Subquery(plugins.values("n")), 0))


class SourceFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter(label="Search", method="search", help_text="Part of an address or a plugin's name.")
    parent = filters.NumberFilter(min_value=1, max_value=2**62, decimal_places=0, widget=HiddenInput)
    added_before = filters.IsoDateTimeFilter("created_at", "lt", widget=HiddenInput)

    class Meta:
        model = Source
        fields = ["q", "status", "kind", "enabled", "parent"]

    def search(self, sources: QuerySet[Source], name: str, text: str) -> QuerySet[Source]:
        owners = Plugin.objects.filter(name__icontains=text).values("source")
        return sources.filter(Q(url__icontains=text) | Q(entry_name__icontains=text) | Q(pk__in=owners))


class ScanRunFilter(filters.FilterSet):  # type: ignore[misc]
    class Meta:
        model = ScanRun
        fields = ["trigger", "state"]


class ScanEventFilter(filters.FilterSet):  # type: ignore[misc]
    plugin = filters.CharFilter(label="Plugin", lookup_expr="icontains")
    kind = filters.ChoiceFilter(label="Outcome", choices=Outcome.choices)

    class Meta:
        model = ScanEvent
        fields = ["plugin", "kind"]
