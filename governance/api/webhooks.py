from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.accounts.roles import ADMINS
from governance.api.base import ApiViewSet
from governance.webhooks import subscriptions
from governance.webhooks.filters import DeliveryFilter, WebhookFilter
from governance.webhooks.models import Delivery, Webhook


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    url = serializers.CharField(write_only=True, max_length=2000)
    secret = serializers.CharField(read_only=True, default="", help_text="Given once, on creation.")
    auth_secret = serializers.CharField(
        write_only=True, required=False, allow_blank=True, help_text="The value of `auth_header`. Empty removes it."
    )
    has_auth = serializers.BooleanField(read_only=True)
    failure = serializers.CharField(read_only=True, default="", help_text="Why its newest delivery did not arrive.")

    class Meta:
        model = Webhook
        fields = [
            *("id", "name", "url", "host", "format", "events", "is_active", "secret"),
            *("auth_header", "auth_secret", "has_auth", "failure"),
        ]
        read_only_fields = ["host"]


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    class Meta:
        model = Delivery
        fields = ["id", "webhook", "event", "body", "state", "attempts", "answer", "created_at"]


class WebhookViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, ApiViewSet):
    """Addresses that are told of events."""

    queryset = Webhook.objects.with_failure()
    serializer_class = WebhookSerializer
    filterset_class = WebhookFilter
    ordering_fields = ("id", "name")
    read_roles = ADMINS

    def create(self, request: Request) -> Response:
        webhook, secret = subscriptions.add(self.actor, self.parsed(WebhookSerializer))
        return Response({**WebhookSerializer(webhook).data, "secret": secret}, status=201)

    def partial_update(self, request: Request, pk: str) -> Response:
        webhook = self.get_object()
        subscriptions.update(self.actor, webhook, self.parsed(WebhookSerializer, instance=webhook, partial=True))
        return Response(WebhookSerializer(webhook).data)

    def perform_destroy(self, instance: Webhook) -> None:
        subscriptions.remove(self.actor, instance)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def ping(self, request: Request, pk: str) -> Response:
        """Send a test event."""
        return Response(DeliverySerializer(subscriptions.ping(self.get_object())).data, status=202)


class DeliveryViewSet(mixins.ListModelMixin, ApiViewSet):
    """What was sent to webhooks, and how they answered."""

    queryset = Delivery.objects.all()
    serializer_class = DeliverySerializer
    filterset_class = DeliveryFilter
    read_roles = ADMINS

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def resend(self, request: Request, pk: str) -> Response:
        """Send again one that has not arrived."""
        subscriptions.resend(self.actor, self.get_object().webhook, Delivery.objects.filter(pk=pk))
        return Response(DeliverySerializer(Delivery.objects.get(pk=pk)).data, status=202)


router = SimpleRouter()
router.register("webhooks", WebhookViewSet, basename="api-webhooks")
router.register("webhook-deliveries", DeliveryViewSet, basename="api-webhook-deliveries")
urlpatterns = router.urls
