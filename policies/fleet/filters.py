"""Filters that the fleet's API and pages share."""

from typing import Any

from django.db.models import BigIntegerField, Exists, OuterRef, Q, QuerySet
from django_filters import rest_framework as filters

from marketplace.models import ServedCopy
from policies.models import Host, InstalledPlugin, LoadRecord, Status, Verdict


def _plugin(value: str) -> Q:
    """By id, or by name in any marketplace."""
    return Q(plugin_id=value) | Q(plugin_id__startswith=f"{value}@")


class HostFilter(filters.FilterSet):  # type: ignore[misc]
    """For hosts that have been through `with_status`."""

    q = filters.CharFilter("name", "icontains", label="Name")
    status = filters.ChoiceFilter(choices=Status.choices, label="Status")
    no_session_yet = filters.BooleanFilter(label="No session yet")
    group = filters.CharFilter("group__name", label="Group")
    client_version = filters.CharFilter(method="has_client", label="Client version")
    plugin = filters.CharFilter(method="has_plugin", label="Plugin")
    cut_off = filters.BooleanFilter(method="is_cut_off", label="Left the fleet")
    uninstalled = filters.BooleanFilter("uninstalled_at", "isnull", exclude=True, label="Uninstalled")

    def filter_queryset(self, hosts: QuerySet[Host]) -> Any:
        """Hosts that were cut off or uninstalled show only when asked for."""
        if self.form.cleaned_data.get("cut_off") is None and not self.form.cleaned_data.get("uninstalled"):
            hosts = hosts.filter(cut_off_at=None)
        return super().filter_queryset(hosts)

    def is_cut_off(self, hosts: QuerySet[Host], name: str, value: bool) -> QuerySet[Host]:
        return hosts.filter(cut_off_at__isnull=not value)

    def has_client(self, hosts: QuerySet[Host], name: str, value: str) -> QuerySet[Host]:
        """Installed, or used in the last session."""
        return hosts.filter(Q(client_version=value) | Q(session_client_version=value))

    def has_plugin(self, hosts: QuerySet[Host], name: str, value: str) -> QuerySet[Host]:
        loaded = LoadRecord.objects.filter(_plugin(value), host=OuterRef("pk"))
        installed = InstalledPlugin.objects.filter(_plugin(value), host=OuterRef("pk"))
        return hosts.filter(Exists(loaded) | Exists(installed))


class InstalledPluginFilter(filters.FilterSet):  # type: ignore[misc]
    host = filters.NumberFilter(min_value=0, max_value=BigIntegerField.MAX_BIGINT, label="Host id")
    group = filters.CharFilter("host__group__name", label="Group")
    plugin = filters.CharFilter(method="is_plugin", label="Plugin")

    def is_plugin(self, rows: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        return rows.filter(_plugin(value))


class LoadRecordFilter(InstalledPluginFilter):
    digest = filters.CharFilter(label="Served digest")
    verdict = filters.ChoiceFilter(choices=Verdict.choices, label="Verdict")
    known = filters.BooleanFilter(method="is_known", label="Served by Modgate")

    def is_known(self, records: QuerySet[LoadRecord], name: str, value: bool) -> QuerySet[LoadRecord]:
        served = Q(digest__in=ServedCopy.objects.values("digest"))
        return records.filter(served if value else ~served)
