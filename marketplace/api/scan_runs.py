"""Scan runs: start one, watch it, read its report."""

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.accounts.roles import REVIEWERS
from governance.api.base import ApiViewSet
from marketplace.models import ScanEvent, ScanRun
from marketplace.sources import runs
from marketplace.sources.filters import ScanEventFilter, ScanRunFilter


class ScanRunSerializer(serializers.ModelSerializer[ScanRun]):
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Events by outcome.")
    summary = serializers.CharField()

    class Meta:
        model = ScanRun
        fields = [
            *("id", "trigger", "requested_by", "state", "total", "done", "counts", "summary"),
            *("created_at", "started_at", "finished_at"),
        ]


class ScanEventSerializer(serializers.ModelSerializer[ScanEvent]):
    class Meta:
        model = ScanEvent
        fields = ["id", "kind", "source", "plugin", "release", "message"]


class ScanReportSerializer(ScanRunSerializer):
    events = ScanEventSerializer(many=True)

    class Meta(ScanRunSerializer.Meta):
        fields = [*ScanRunSerializer.Meta.fields, "events"]


class ScanRunViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViewSet):
    queryset = ScanRun.objects.all()
    serializer_class = ScanRunSerializer
    filterset_class = ScanRunFilter
    write_roles = REVIEWERS

    @extend_schema(request=None, responses={202: ScanRunSerializer})
    def create(self, request: Request) -> Response:
        """Queue a scan of every enabled source."""
        return Response(ScanRunSerializer(runs.queue_scan(self.actor)).data, status=202)


class ScanEventViewSet(mixins.ListModelMixin, ApiViewSet):
    """A run's report, a line for each thing that changed or failed."""

    queryset = ScanEvent.objects.none()  # tells the schema which model this lists
    serializer_class = ScanEventSerializer
    filterset_class = ScanEventFilter

    def get_queryset(self) -> QuerySet[ScanEvent]:
        if getattr(self, "swagger_fake_view", False):
            return self.queryset
        return get_object_or_404(ScanRun, pk=self.kwargs["pk"]).events.all()


router = SimpleRouter()
router.register("scan-runs", ScanRunViewSet, basename="api-scan-run")
urlpatterns = [
    *router.urls,
    path("scan-runs/<int:pk>/events/", ScanEventViewSet.as_view({"get": "list"}), name="api-scan-run-events"),
]
