"""What a restore would loosen on hosts, and accepting it."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.api.base import ApiViewSet
from policies.fleet.restores import differences
from policies.models import RestoreDifference
from policies.policy.schema import StrictSerializer


class RestoreDifferenceSerializer(serializers.ModelSerializer[RestoreDifference]):
    group = serializers.CharField(source="group.name")
    state = serializers.CharField(help_text="`waiting`, `accepted`, or `put right` if the decision was made again.")

    class Meta:
        model = RestoreDifference
        fields = (
            *("id", "group", "kind", "summary", "state", "verified", "of_group"),
            *("reported_by", "reported_at", "accepted_by", "settled_at"),
        )


class AcceptSerializer(StrictSerializer):
    ids = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**62), required=False, max_length=1000
    )
    up_to = serializers.IntegerField(
        min_value=1,
        max_value=2**62,
        required=False,
        help_text="Every difference up to this id, the last that you read.",
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if len(given) != 1:
            raise serializers.ValidationError("Give either `ids` or `up_to`.")
        return given


class AcceptedSerializer(serializers.Serializer[Any]):
    accepted = serializers.IntegerField()
    waiting = serializers.IntegerField()


class RestoreDifferenceFilter(filters.FilterSet):  # type: ignore[misc]
    group = filters.CharFilter("group__name", label="The group's name")
    waiting = filters.BooleanFilter("settled_at", "isnull")


class RestoreDifferenceViewSet(mixins.ListModelMixin, ApiViewSet):
    """The ways in which a restored policy is looser than what hosts had. Hosts hold back while any is waiting."""

    queryset = RestoreDifference.objects.select_related("group")
    serializer_class = RestoreDifferenceSerializer
    filterset_class = RestoreDifferenceFilter

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        differences.waiting()
        return super().filter_queryset(queryset)

    @extend_schema(request=AcceptSerializer, responses=AcceptedSerializer)
    @action(detail=False, methods=["post"])
    def accept(self, request: Request) -> Response:
        """Let hosts take these differences."""
        accepted = differences.accept(self.actor, **self.parsed(AcceptSerializer))
        return Response({"accepted": accepted, "waiting": differences.waiting().count()})


router = SimpleRouter()
router.register("restore-differences", RestoreDifferenceViewSet, basename="api-restore-difference")
urlpatterns = router.urls
