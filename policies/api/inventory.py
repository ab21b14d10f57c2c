"""What hosts have loaded, refused and installed."""

from typing import Any

from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.api.base import ApiViewSet
from policies.fleet import inventory
from policies.fleet.filters import InstalledPluginFilter, LoadRecordFilter
from policies.models import InstalledPlugin, LoadRecord

_RELEASE_HELP = "The release that was served as these bytes. Null for a copy that Modgate never served."


class LoadRecordSerializer(serializers.ModelSerializer[LoadRecord]):
    host_name = serializers.CharField(source="host.name")
    release = serializers.IntegerField(allow_null=True, help_text=_RELEASE_HELP)

    class Meta:
        model = LoadRecord
        fields = (
            *("id", "host", "host_name", "user", "plugin_id", "version", "digest", "release"),
            *("verdict", "reason", "detail", "tier", "footprint", "first_at", "last_at"),
        )


class LoadRecordViewSet(mixins.ListModelMixin, ApiViewSet):
    """The guard's verdicts: one row per host, user, copy of a plugin and verdict."""

    queryset = inventory.with_release(inventory.of_listed_hosts().select_related("host"))
    serializer_class = LoadRecordSerializer
    filterset_class = LoadRecordFilter
    ordering_fields = ("id", "first_at", "last_at")


class InstalledPluginSerializer(serializers.ModelSerializer[InstalledPlugin]):
    host_name = serializers.CharField(source="host.name")

    class Meta:
        model = InstalledPlugin
        fields = ("id", "host", "host_name", "user", "plugin_id", "version")


class InstalledPluginViewSet(mixins.ListModelMixin, ApiViewSet):
    """What users have installed, whether or not it has loaded."""

    queryset = InstalledPlugin.objects.select_related("host")
    serializer_class = InstalledPluginSerializer
    filterset_class = InstalledPluginFilter


class PluginCopySerializer(serializers.Serializer[Any]):
    plugin_id = serializers.CharField()
    digest = serializers.CharField(allow_blank=True)
    version = serializers.CharField(source="reported_version", allow_blank=True)
    release = serializers.IntegerField(allow_null=True, help_text=_RELEASE_HELP)
    hosts = serializers.IntegerField()
    hosts_loaded = serializers.IntegerField()
    hosts_refused = serializers.IntegerField()
    first_seen_at = serializers.DateTimeField()
    last_seen_at = serializers.DateTimeField()


class InventoryViewSet(ApiViewSet):
    queryset = inventory.of_active_hosts()
    serializer_class = PluginCopySerializer
    filterset_class = LoadRecordFilter
    ordering_fields = ()

    def list(self, request: Request) -> Response:
        """Each copy of a plugin seen on the fleet, the most widespread first."""
        page = self.paginate_queryset(inventory.copies(self.filter_queryset(self.get_queryset()))) or []
        releases = inventory.releases_by_digest({row["digest"] for row in page})
        rows = [row | {"release": releases.get(row["digest"])} for row in page]
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)


router = SimpleRouter()
router.register("inventory", InventoryViewSet, basename="api-inventory")
router.register("load-records", LoadRecordViewSet, basename="api-load-record")
router.register("installed-plugins", InstalledPluginViewSet, basename="api-installed-plugin")
urlpatterns = router.urls
