"""What hosts have loaded, refused and installed, whether or not a source has ever held it."""

import json
from typing import Any

import django_tables2 as tables
from django import forms
from django.db.models import QuerySet
from django.urls import path, reverse
from django.utils.html import format_html

from governance.console.base import ListPage, Table, TimeColumn
from governance.console.labels import badge
from marketplace.console.widgets.releases import reveal
from policies.fleet import inventory
from policies.fleet.filters import InstalledPluginFilter, LoadRecordFilter
from policies.models import InstalledPlugin, LoadRecord, Verdict

TABS = {
    "inventory": "By plugin",
    "load-records": "Load records",
    "installed-plugins": "Installed",
    "client-versions": "Clients",
}
TONES: dict[str, str] = {
    Verdict.DENIED: "bad",
    Verdict.NOT_RUN: "bad",
    Verdict.WOULD_REFUSE: "wait",
    Verdict.WOULD_DENY: "wait",
}


def _copy(digest: str, release: int | None) -> str:
    if release:
        return format_html('<a class="place" href="{}">{}</a>', reverse("release", args=[release]), digest[:12])
    return format_html('<span class="place">{}</span> {}', digest[:12], badge("not served here", "wait"))


def _copy_id(record: dict[str, Any]) -> str:
    return f"{record['digest']}:{record['plugin_id']}"


class CopyTable(Table):
    plugin_id = tables.Column("Plugin")
    reported_version = tables.Column("Version")
    digest = tables.Column(empty_values=())
    hosts_loaded = tables.Column("Loaded on")
    hosts_refused = tables.Column("Refused on")
    first_seen_at = TimeColumn("First seen")
    last_seen_at = TimeColumn("Last seen")

    releases: dict[str, int]
    scope: dict[str, str]  # the filters that narrow a row's figures

    def value_plugin_id(self, value: str) -> str:
        return value

    def render_plugin_id(self, record: dict[str, Any]) -> str:
        address = reverse("load-records", query=self.scope | {"plugin": record["plugin_id"], "copy": _copy_id(record)})
        return format_html('<a class="fw-medium" href="{}">{}</a>', address, reveal(record["plugin_id"]))

    def value_hosts_loaded(self, value: int) -> int:
        return value

    value_hosts_refused = value_hosts_loaded

    def render_hosts_loaded(self, record: dict[str, Any], value: int) -> str:
        return self._hosts_link(value, {"loaded_copy": _copy_id(record)})

    def render_hosts_refused(self, record: dict[str, Any], value: int) -> str:
        return self._hosts_link(value, {"refused_copy": _copy_id(record)})

    def _hosts_link(self, count: int, query: dict[str, str]) -> str:
        if not count or self.scope.keys() - {"group"}:  # the list of hosts cannot repeat the other filters
            return str(count)
        return format_html('<a href="{}">{}</a>', reverse("hosts", query=self.scope | query), count)

    def value_digest(self, value: str) -> str:
        return value

    def render_digest(self, value: str) -> str:
        return _copy(value, self.releases.get(value))


class LoadRecordTable(Table):
    host = tables.Column(linkify=True, order_by="host__name")
    plugin_id = tables.Column("Plugin")
    version = tables.Column(visible=False)
    verdict = tables.Column()
    reason = tables.Column(visible=False)
    detail = tables.Column(visible=False)
    digest = tables.Column(empty_values=())
    user = tables.Column()
    footprint = tables.TemplateColumn(template_name="policies/fleet/footprint.html", orderable=False)
    first_at = TimeColumn("First", visible=False)
    last_at = TimeColumn("Last")

    def value_plugin_id(self, value: str) -> str:
        return value

    def render_plugin_id(self, record: LoadRecord) -> str:
        cell = '<span class="fw-medium">{}</span><div class="text-secondary">{}</div>'
        return format_html(cell, reveal(record.plugin_id), reveal(record.version))

    def value_digest(self, value: str) -> str:
        return value

    def render_digest(self, record: Any) -> str:
        return _copy(record.digest, record.release)

    def value_verdict(self, record: LoadRecord) -> str:
        return record.verdict

    def render_verdict(self, record: LoadRecord) -> str:
        verdict = badge(record.verdict, TONES.get(record.verdict, ""))
        return format_html('{}<div class="text-secondary">{} {}</div>', verdict, record.reason, reveal(record.detail))

    def value_footprint(self, record: LoadRecord) -> str:
        return json.dumps(record.footprint)


class InstallTable(Table):
    host = tables.Column(linkify=True, order_by="host__name")
    plugin_id = tables.Column("Plugin")
    version = tables.Column()
    user = tables.Column()


class InventoryTab(ListPage):
    title = "Inventory"
    template_name = "policies/fleet/inventory.html"
    extra_context = {"tabs": TABS}
    empty = "No host has reported a plugin yet."

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        form = self.filterset.form
        form.fields["host"].widget = forms.HiddenInput()
        form.order_fields(["plugin"])
        return super().get_context_data(**kwargs)


class CopyFilter(LoadRecordFilter):
    def filter_queryset(self, records: QuerySet[LoadRecord]) -> Any:
        return inventory.copies(super().filter_queryset(records))


class InventoryPage(InventoryTab):
    subtitle = "Each copy of a plugin that the guard has judged, the most widespread first."
    queryset = inventory.of_active_hosts()
    table_class = CopyTable
    filterset_class = CopyFilter

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        query = self.request.GET
        self.table.scope = {name: query[name] for name in ("group", "host", "verdict") if query.get(name)}
        self.table.releases = inventory.releases_by_digest({row.record["digest"] for row in self.table.paginated_rows})
        return super().get_context_data(**kwargs)


class LoadRecordsPage(InventoryTab):
    subtitle = "The guard's verdicts, for each host and user."
    queryset = inventory.with_release(inventory.of_listed_hosts().select_related("host"))
    table_class = LoadRecordTable
    filterset_class = LoadRecordFilter


class InstallsPage(InventoryTab):
    subtitle = "What users have installed, whether or not it has loaded."
    queryset = InstalledPlugin.objects.select_related("host")
    table_class = InstallTable
    filterset_class = InstalledPluginFilter


urlpatterns = [
    path("inventory/", InventoryPage.as_view(), name="inventory"),
    path("inventory/records/", LoadRecordsPage.as_view(), name="load-records"),
    path("inventory/installed/", InstallsPage.as_view(), name="installed-plugins"),
]
