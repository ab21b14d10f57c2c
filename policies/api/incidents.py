"""Incidents: one for each revocation."""

from typing import Any

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from django_filters.utils import translate_validation
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.api.base import ApiViewSet
from governance.console.spreadsheet import csv_response
from marketplace.models import Revocation
from policies.incidents import report
from policies.incidents.confirmation import IncidentStatus, unconfirmed_hosts
from policies.incidents.exposure import Exposure
from policies.incidents.filters import IncidentFilter, IncidentHostFilter, incidents


def _texts(help_text: str = "") -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(allow_blank=True), help_text=help_text)


class RevocationSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    plugin = serializers.CharField()
    release = serializers.IntegerField(allow_null=True, help_text="Null when the whole plugin was revoked.")
    reason = serializers.CharField()
    actor = serializers.CharField()
    created_at = serializers.DateTimeField()
    lifted_at = serializers.DateTimeField(allow_null=True, help_text="When the plugin was reinstated.")


class ListedIncidentSerializer(RevocationSerializer):
    unconfirmed_hosts = serializers.IntegerField()


class RevokedReleaseSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    version = serializers.CharField(allow_blank=True)
    digest = serializers.CharField()


class StandingCountsSerializer(serializers.Serializer[Any]):
    confirmed = serializers.IntegerField()
    behind = serializers.IntegerField()
    overridden = serializers.IntegerField()
    silent = serializers.IntegerField()


class SpreadSerializer(serializers.Serializer[Any]):
    hosts = serializers.IntegerField()
    hosts_since_revocation = serializers.IntegerField()
    first_at = serializers.DateTimeField(allow_null=True)
    last_at = serializers.DateTimeField(allow_null=True)


class AccessSerializer(serializers.Serializer[Any]):
    env = _texts("The environment variables that it could read: what to rotate.")
    files = _texts()
    hosts = _texts()
    programs = _texts()
    flows = _texts("What it could send where.")
    unbounded = _texts("Why those lists may fall short.")


class IncidentSerializer(RevocationSerializer):
    releases = RevokedReleaseSerializer(many=True)
    standings = StandingCountsSerializer()
    loaded = SpreadSerializer()
    access = AccessSerializer()
    monitoring_groups = _texts("Groups in monitor mode, whose hosts refuse nothing.")


class IncidentHostSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()
    group = serializers.CharField()
    standing = serializers.ChoiceField(IncidentStatus.choices)
    first_loaded_at = serializers.DateTimeField(allow_null=True)
    last_loaded_at = serializers.DateTimeField(allow_null=True)
    last_seen_at = serializers.DateTimeField(allow_null=True)
    overrides = _texts()


class ExportedHostSerializer(IncidentHostSerializer):
    users = _texts("Who loaded it there.")


class IncidentExportSerializer(IncidentSerializer):
    exported_at = serializers.DateTimeField()
    hosts = ExportedHostSerializer(many=True)


class HostQuerySerializer(serializers.Serializer[Any]):
    """Describes `IncidentHostFilter`, whose annotations the schema cannot see."""

    q = serializers.CharField(required=False, help_text="Part of a host's name.")
    standing = serializers.ChoiceField(IncidentStatus.choices, required=False)
    group = serializers.CharField(required=False)
    loaded = serializers.BooleanField(required=False)


class IncidentViewSet(ApiViewSet):
    queryset = incidents()
    serializer_class = IncidentSerializer
    filterset_class = IncidentFilter

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset if self.detail else super().filter_queryset(queryset)

    @extend_schema(responses=ListedIncidentSerializer(many=True))
    def list(self, request: Request) -> Response:
        page: list[Revocation] = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        unconfirmed = unconfirmed_hosts(page)
        rows = [report.heading(each) | {"unconfirmed_hosts": unconfirmed[each.pk]} for each in page]
        return self.get_paginated_response(ListedIncidentSerializer(rows, many=True).data)

    def retrieve(self, request: Request, pk: str) -> Response:
        """How far the revocation has got, where the code ran, and what it could get at."""
        return Response(self.get_serializer(report.summary(Exposure(self.get_object()))).data)

    @extend_schema(parameters=[HostQuerySerializer], responses=IncidentHostSerializer(many=True), filters=False)
    @action(detail=True)
    def hosts(self, request: Request, pk: str) -> Response:
        """Each host's standing, and when it loaded the code."""
        hosts = IncidentHostFilter(request.query_params, Exposure(self.get_object()).hosts_with_loads())
        if not hosts.is_valid():
            raise translate_validation(hosts.errors)
        return self.get_paginated_response(IncidentHostSerializer(self.paginate_queryset(hosts.qs), many=True).data)

    @extend_schema(responses=IncidentExportSerializer)
    @action(detail=True)
    def export(self, request: Request, pk: str) -> Response:
        """The whole incident with every host, unpaged."""
        return Response(report.full_report(Exposure(self.get_object())))

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=True, url_path="export-csv")
    def export_csv(self, request: Request, pk: str) -> HttpResponseBase:
        """A row for each host, with what to rotate there."""
        exposure = Exposure(self.get_object())
        return csv_response(f"incident-{pk}", report.spreadsheet_rows(exposure, exposure.hosts_with_loads()))


router = SimpleRouter()
router.register("incidents", IncidentViewSet, basename="api-incident")
urlpatterns = router.urls
