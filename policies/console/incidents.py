"""The incidents, and the live page of each."""

from functools import cached_property
from typing import Any

import django_tables2 as tables
from django.contrib.humanize.templatetags.humanize import intcomma
from django.db.models import F, OrderBy, QuerySet
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from rest_framework.utils.encoders import JSONEncoder

from governance.console.base import Action, BadgeColumn, ListPage, Table, TimeColumn
from governance.console.labels import badge
from governance.console.spreadsheet import csv_response
from governance.web.http import attachment
from marketplace.console.widgets.releases import version
from marketplace.models import Revocation
from policies.dashboard import charts
from policies.fleet import restores
from policies.incidents import report
from policies.incidents.confirmation import unconfirmed_hosts
from policies.incidents.exposure import Exposure
from policies.incidents.filters import IncidentFilter, IncidentHostFilter, incidents
from policies.models import Host, LostRevocation


class IncidentTable(Table):
    plugin = tables.Column("Revoked", order_by="plugin__name")
    reason = tables.Column()
    progress = tables.Column("Hosts", empty_values=(), orderable=False, exclude_from_export=True)
    actor = tables.Column("By")
    created_at = TimeColumn("When")

    unconfirmed: dict[int, int]

    def render_plugin(self, record: Revocation) -> str:
        link = '<a class="fw-medium" href="{}">{} <span class="text-secondary fw-normal">{}</span></a>'
        what = version(record.release) if record.release else "every release"
        return format_html(link, record.get_absolute_url(), record.plugin, what)

    def value_reason(self, value: str) -> str:
        return value

    def render_reason(self, value: str) -> str:
        return Truncator(value).chars(160)

    def render_progress(self, record: Revocation) -> str:
        left = self.unconfirmed[record.pk]
        return badge(f"{intcomma(left)} yet to confirm", "wait") if left else badge("all confirmed", "good")


class IncidentsPage(ListPage):
    title = "Incidents"
    subtitle = "Each revocation, and how far it has got."
    template_name = "policies/fleet/incidents.html"
    queryset = incidents()
    table_class = IncidentTable
    filterset_class = IncidentFilter
    empty = "Nothing has been revoked. Revoke a release on its own page, and follow it here."

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        self.table.unconfirmed = unconfirmed_hosts(row.record for row in self.table.paginated_rows)
        return super().get_context_data(lost=restores.lost_revocations().filter(dismissed_at=None), **kwargs)


class LoadTimeColumn(TimeColumn):
    def order(self, queryset: QuerySet[Host], is_descending: bool) -> tuple[QuerySet[Host], bool]:
        """Hosts that never loaded it come last, either way and on either database."""
        return queryset.order_by(OrderBy(F(str(self.accessor)), is_descending, nulls_last=True)), True


class IncidentHostTable(Table):
    name = tables.Column("Host", linkify=True)
    standing = BadgeColumn("Status")
    group = tables.Column()
    first_loaded_at = LoadTimeColumn("First loaded it", accessor="first_loaded_at")
    last_loaded_at = LoadTimeColumn("Last loaded it", accessor="last_loaded_at")
    last_seen_at = TimeColumn("Last seen")


class IncidentPage(ListPage):
    """The page polls itself, and swaps in the parts that change."""

    title = "Incident"
    template_name = "policies/fleet/incident.html"
    table_class = IncidentHostTable
    filterset_class = IncidentHostFilter
    empty = "No host is enrolled."

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure(get_object_or_404(incidents(), pk=self.kwargs["pk"]))

    def get_queryset(self) -> QuerySet[Host]:
        return self.exposure.hosts_with_loads()

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        name = f"incident-{self.kwargs['pk']}"
        match request.GET.get("export"):
            case "csv":
                return csv_response(name, report.spreadsheet_rows(self.exposure, self.get_queryset()))
            case "json":
                headers = attachment(f"{name}.json")
                return JsonResponse(report.full_report(self.exposure), JSONEncoder, headers=headers)
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        summary = report.summary(self.exposure)
        return super().get_context_data(
            revocation=self.exposure.revocation,
            releases=self.exposure.releases,
            summary=summary,
            hosts=sum(summary["standings"].values()),
            standings=charts.stacked(summary["standings"]),
        )


class DismissLostRevocation(Action):
    def perform(self) -> str:
        restores.dismiss(self.actor, get_object_or_404(LostRevocation, pk=self.kwargs["pk"]))
        return reverse("incidents")


urlpatterns = [
    path("incidents/", IncidentsPage.as_view(), name="incidents"),
    path("incidents/<int:pk>/", IncidentPage.as_view(), name="incident"),
    path("incidents/recovered/<int:pk>/dismiss/", DismissLostRevocation.as_view(), name="lost-revocation-dismiss"),
]
