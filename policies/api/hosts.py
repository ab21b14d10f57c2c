"""Hosts, and revocations that they remembered after a restore."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.api.base import ApiViewSet
from policies.fleet import membership, restores
from policies.fleet.filters import HostFilter
from policies.fleet.status import count_by_status, with_status
from policies.models import Host, HostGroup, LostRevocation, Status


def group_by_name(**options: Any) -> serializers.SlugRelatedField[HostGroup]:
    return serializers.SlugRelatedField(slug_field="name", queryset=HostGroup.objects.all(), **options)


class HostSerializer(serializers.ModelSerializer[Host]):
    group = serializers.CharField(source="group.name")
    status = serializers.ChoiceField(Status.choices)
    desired_serial = serializers.IntegerField(allow_null=True)
    overrides = serializers.ListField(child=serializers.CharField(allow_blank=True))

    class Meta:
        model = Host
        fields = (
            *("id", "name", "group", "status", "desired_serial", "confirmed_serial", "confirmed_at", "overrides"),
            *("error", "system", "agent_version", "client_version", "last_seen_at", "enrolled_at", "cut_off_at"),
        )


class MoveSerializer(serializers.Serializer[None]):
    group = group_by_name()


class StatusCountsSerializer(serializers.Serializer[dict[str, int]]):
    current = serializers.IntegerField()
    behind = serializers.IntegerField()
    overridden = serializers.IntegerField()
    silent = serializers.IntegerField()


class HostViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, ApiViewSet):
    serializer_class = HostSerializer
    filterset_class = HostFilter
    ordering_fields = ("id", "name", "status", "last_seen_at", "client_version")

    def get_queryset(self) -> QuerySet[Host]:
        return with_status(Host.objects.select_related("group"))

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset if self.detail else super().filter_queryset(queryset)

    def perform_destroy(self, instance: Host) -> None:
        membership.delete(self.actor, instance)

    @extend_schema(responses=StatusCountsSerializer, filters=True)
    @action(detail=False, pagination_class=None)
    def summary(self, request: Request) -> Response:
        """How many hosts have each status."""
        return Response(count_by_status(self.filter_queryset(self.get_queryset())))

    @extend_schema(request=MoveSerializer)
    @action(detail=True, methods=["post"])
    def move(self, request: Request, pk: str) -> Response:
        """Put the host in another group."""
        membership.move(self.actor, self.get_object(), self.parsed(MoveSerializer)["group"])
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="cut-off")
    def cut_off(self, request: Request, pk: str) -> Response:
        """End the host's agent and git tokens. It keeps enforcing its last policy."""
        membership.cut_off(self.actor, self.get_object())
        return self.retrieve(request)


class LostRevocationSerializer(serializers.ModelSerializer[LostRevocation]):
    revoked_again = serializers.BooleanField()

    class Meta:
        model = LostRevocation
        fields = ("id", "plugin", "digest", "revoked_again", "reported_by", "reported_at", "dismissed_at")


class LostRevocationViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViewSet):
    """Revocations that hosts knew and a restored database lacked."""

    queryset = restores.lost_revocations()
    serializer_class = LostRevocationSerializer

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def dismiss(self, request: Request, pk: str) -> Response:
        """Stop showing the notice. The release stays revoked."""
        restores.dismiss(self.actor, self.get_object())
        return self.retrieve(request)


router = SimpleRouter()
router.register("hosts", HostViewSet, basename="api-host")
router.register("lost-revocations", LostRevocationViewSet, basename="api-lost-revocation")
urlpatterns = router.urls
