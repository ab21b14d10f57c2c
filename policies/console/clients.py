"""The versions of Claude Code on the fleet, with their evidence."""

import django_tables2 as tables
from django.db.models import QuerySet
from django.urls import path, reverse
from django.utils.html import format_html, format_html_join
from django_filters import rest_framework as filters

from governance.console.base import ListPage, Table
from governance.console.labels import badge, when
from marketplace.console.widgets.releases import reveal
from policies.console.inventory import TABS
from policies.fleet.client_versions import ClientVersion, client_versions
from policies.models import Host

TONES = {"passed": "good", "failed": "bad", "outdated": "wait", "not run": "wait"}


class ClientTable(Table):
    version = tables.Column("Claude Code", empty_values=(), orderable=False)
    hosts = tables.Column()
    hosts_guard_ran = tables.Column("Guard ran on")
    hosts_unprotected = tables.Column("Unprotected")
    verified = tables.Column("Verification")
    failed_checks = tables.Column(visible=False)

    def value_version(self, value: str) -> str:
        return value

    def render_version(self, value: str) -> str:
        if not value:
            return "No client found"
        group = {"group": name} if (name := self.request.GET.get("group")) else {}
        address = reverse("hosts", query={"client_version": value, **group})
        return format_html('<a class="fw-medium" href="{}">{}</a>', address, reveal(value))

    def value_verified(self, value: str) -> str:
        return value

    def render_verified(self, record: ClientVersion, value: str) -> str:
        if not record.version:
            return ""
        if not (verification := record.verification):
            return badge(value, TONES[value])
        notes = [f"{check['name']}: {check['detail']}" for check in verification.checks if not check["passed"]]
        notes += ["It passed with another version of the guard."] if value == "outdated" else []
        lines = format_html_join("", '<div class="text-secondary">{}</div>', ([reveal(note)] for note in notes))
        by = format_html("{}, by {}", when(verification.created_at), verification.actor)
        return format_html('{} <span class="text-secondary">{}</span>{}', badge(value, TONES[value]), by, lines)

    def value_failed_checks(self, record: ClientVersion) -> str:
        return "; ".join(record.failed_checks)


class GroupFilter(filters.FilterSet):  # type: ignore[misc]
    group = filters.CharFilter("group__name", label="Group")


class ClientsPage(ListPage):
    title = "Inventory"
    subtitle = "Each version of Claude Code, with what its hosts and modgate verify-client have shown."
    template_name = "policies/fleet/inventory.html"
    extra_context = {"tabs": TABS}
    table_class = ClientTable
    filterset_class = GroupFilter
    empty = "No host has reported a client yet."

    def get_queryset(self) -> QuerySet[Host]:
        return Host.objects.active()

    def get_table_data(self, rows: QuerySet[Host]) -> list[ClientVersion]:
        return client_versions(rows)


urlpatterns = [path("inventory/clients/", ClientsPage.as_view(), name="client-versions")]
