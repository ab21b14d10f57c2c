import django_filters as filters
from django.db.models import QuerySet

from governance.webhooks.models import Delivery, Webhook


class WebhookFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter("name", "icontains", label="Name")
    failing = filters.BooleanFilter(method="is_failing", label="Failing")

    class Meta:
        model = Webhook
        fields = ["q", "format", "is_active"]

    def is_failing(self, webhooks: QuerySet[Webhook], field: str, wanted: bool) -> QuerySet[Webhook]:
        failing = Webhook.objects.failing().values("pk")
        return webhooks.filter(pk__in=failing) if wanted else webhooks.exclude(pk__in=failing)


class DeliveryFilter(filters.FilterSet):  # type: ignore[misc]
    class Meta:
        model = Delivery
        fields = ["event", "state"]
