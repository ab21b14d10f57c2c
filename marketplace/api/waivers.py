from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.accounts.roles import REVIEWERS
from governance.api.base import ApiViewSet
from marketplace.api.fields import IdField, MarketplaceField
from marketplace.filters import WaiverFilter
from marketplace.models import Review, Waiver
from marketplace.review import waivers


class WaiverSerializer(serializers.ModelSerializer[Waiver]):
    review = IdField(write_only=True, help_text="The review whose concern is waived.")
    marketplace = MarketplaceField(read_only=True)
    plugin = serializers.CharField(source="plugin.name", read_only=True)
    active = serializers.BooleanField(read_only=True)

    class Meta:
        model = Waiver
        read_only_fields = ["release", "subject", "created_by", "created_at"]
        fields = ["id", "review", "marketplace", "plugin", "fingerprint", "reason", "expires_at", "active"]
        fields += read_only_fields


class WaiverViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, ApiViewSet):
    queryset = Waiver.objects.select_related("marketplace", "plugin").order_by("-id")
    serializer_class = WaiverSerializer
    filterset_class = WaiverFilter
    ordering_fields = ("id", "expires_at")
    write_roles = REVIEWERS

    def perform_create(self, serializer: serializers.BaseSerializer[Any]) -> None:
        fields = dict(serializer.validated_data)
        review = get_object_or_404(Review.objects.all(), pk=fields.pop("review"))
        serializer.instance = waivers.waive(self.actor, review, **fields)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def end(self, request: Request, pk: str) -> Response:
        """End it before its expiry."""
        waiver = self.get_object()
        waivers.end_waiver(self.actor, waiver)
        return Response(self.get_serializer(waiver).data)


router = SimpleRouter()
router.register("waivers", WaiverViewSet, basename="api-waiver")
urlpatterns = router.urls
