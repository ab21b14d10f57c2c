"""Pages for scan runs."""

from typing import Any

import django_tables2 as tables
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse
from django.utils.functional import cached_property
from django_htmx.http import HttpResponseClientRefresh

from governance.accounts.roles import REVIEWERS
from governance.console.base import Action, BadgeColumn, ListPage, Page, Table, TimeColumn
from governance.console.labels import badge
from governance.installation import Installation
from marketplace.models import Outcome, ScanEvent, ScanRun
from marketplace.sources import runs
from marketplace.sources.filters import ScanEventFilter, ScanRunFilter

TONES: dict[str, str] = {
    Outcome.NEW: "good",
    Outcome.UPDATED: "info",
    Outcome.GONE: "plain",
    Outcome.SKIPPED: "plain",
    Outcome.FAILED: "bad",
}


def _release_url(record: ScanEvent) -> str | None:
    return reverse("release", args=[record.release_id]) if record.release_id else None


class RunTable(Table):
    id = tables.Column(verbose_name="Run", linkify=True)
    created_at = TimeColumn(verbose_name="Started")
    trigger = tables.Column()
    requested_by = tables.Column(verbose_name="By")
    state = BadgeColumn()
    total = tables.Column()
    summary = tables.Column(verbose_name="Report", orderable=False)

    def render_id(self, record: ScanRun) -> str:
        return str(record)


class EventTable(Table):
    kind = tables.Column()
    plugin = tables.Column(linkify=_release_url)
    message = tables.Column(verbose_name="What happened", orderable=False)
    source = tables.Column(linkify=True, order_by="source__url")

    def render_kind(self, record: ScanEvent) -> str:
        return badge(record.get_kind_display().lower(), TONES.get(record.kind, "wait"))

    def value_kind(self, record: ScanEvent) -> str:
        return record.kind


class RunList(ListPage):
    title = "Scan runs"
    template_name = "marketplace/sources/runs.html"
    write_roles = REVIEWERS
    queryset = ScanRun.objects.defer("source_ids")
    table_class = RunTable
    filterset_class = ScanRunFilter
    empty = "Nothing has been scanned yet."

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        settings = Installation.load()
        subtitle = f"Every source is scanned each night at {settings.nightly_at:%H:%M} {settings.timezone}."
        return super().get_context_data(subtitle=subtitle, **kwargs)


class RunProgress(Page):
    """The part of a run's page that polls."""

    template_name = "marketplace/sources/progress.html"

    @cached_property
    def run(self) -> ScanRun:
        return get_object_or_404(ScanRun, pk=self.kwargs["pk"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        counts = self.run.counts
        outcomes = [
            (kind, label, counts[kind], TONES.get(kind, "wait")) for kind, label in Outcome.choices if kind in counts
        ]
        return super().get_context_data(run=self.run, title=str(self.run), outcomes=outcomes, **kwargs)

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if self.run.is_over and "HX-Request" in request.headers:
            return HttpResponseClientRefresh()  # to show the whole report
        return super().get(request, *args, **kwargs)


class RunPage(RunProgress, ListPage):
    title = "Scan report"
    template_name = "marketplace/sources/run.html"
    table_class = EventTable
    filterset_class = ScanEventFilter

    def get_queryset(self) -> QuerySet[ScanEvent]:
        self.empty = "Nothing changed." if self.run.is_over else "The report appears here when the scan ends."
        return self.run.events.select_related("source")


class ScanAll(Action):
    write_roles = REVIEWERS

    def perform(self) -> str:
        return runs.queue_scan(self.actor).get_absolute_url()


urlpatterns = [
    path("scans/", RunList.as_view(), name="scan-runs"),
    path("scans/start/", ScanAll.as_view(), name="scan-start"),
    path("scans/<int:pk>/", RunPage.as_view(), name="scan-run"),
    path("scans/<int:pk>/progress/", RunProgress.as_view(), name="scan-progress"),
]
