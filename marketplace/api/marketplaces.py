"""Marketplaces and their rules."""

from functools import cached_property
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.accounts.roles import EVERYONE
from governance.api.base import ApiViewSet
from governance.site import git_url
from marketplace.api.fields import MarketplaceField
from marketplace.api.reviews import ReviewSerializer
from marketplace.catalog.entries import catalog_of, catalog_url
from marketplace.filters import RuleFilter
from marketplace.marketplaces import marketplaces
from marketplace.marketplaces.rules import RULE_FIELDS, add_rule, remove_rule, rule_matches
from marketplace.models import MARKETPLACE_NAME, Marketplace, Rule


class MarketplaceSerializer(serializers.ModelSerializer[Marketplace]):
    git_url = serializers.SerializerMethodField()

    class Meta:
        model = Marketplace
        fields = ["id", "name", *marketplaces.SETTINGS, "git_url"]

    def get_git_url(self, marketplace: Marketplace) -> str:
        return catalog_url(marketplace, self._git_base)

    @cached_property
    def _git_base(self) -> str:
        return git_url()


class RuleSerializer(serializers.ModelSerializer[Rule]):
    marketplace = MarketplaceField()

    class Meta:
        model = Rule
        fields = ["id", "marketplace", *RULE_FIELDS]
        validators: list[Any] = []  # the service reports a duplicate, under the write lock


class MarketplaceViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, ApiViewSet
):
    queryset = Marketplace.objects.all()
    serializer_class = MarketplaceSerializer
    filterset_fields = ("name", "auto_approve")
    ordering_fields = ("id", "name")
    lookup_field = "name"
    lookup_value_regex = MARKETPLACE_NAME
    read_roles = EVERYONE

    def perform_create(self, serializer: serializers.BaseSerializer[Any]) -> None:
        serializer.instance = marketplaces.create_marketplace(self.actor, **serializer.validated_data)

    def partial_update(self, request: Request, name: str) -> Response:
        marketplace = self.get_object()
        settings = self.parsed(MarketplaceSerializer, instance=marketplace, partial=True)
        marketplaces.update_marketplace(self.actor, marketplace, **settings)
        return Response(self.get_serializer(marketplace).data)

    def perform_destroy(self, instance: Marketplace) -> None:
        marketplaces.delete_marketplace(self.actor, instance)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def catalog(self, request: Request, name: str) -> Response:
        """The marketplace.json that hosts receive."""
        return Response(catalog_of(self.get_object()).document)


class RuleViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, ApiViewSet
):
    queryset = Rule.objects.select_related("marketplace")
    serializer_class = RuleSerializer
    filterset_class = RuleFilter

    def perform_create(self, serializer: serializers.BaseSerializer[Any]) -> None:
        serializer.instance = add_rule(self.actor, **serializer.validated_data)

    def perform_destroy(self, instance: Rule) -> None:
        remove_rule(self.actor, instance)

    @extend_schema(responses=ReviewSerializer(many=True), filters=False)
    @action(detail=False, methods=["post"], pagination_class=None)
    def preview(self, request: Request) -> Response:
        """The listed and the waiting releases that a rule would cover. Nothing is saved."""
        covered = rule_matches(Rule(**self.parsed(RuleSerializer)))
        return Response(ReviewSerializer(covered, many=True).data)


router = SimpleRouter()
router.register("marketplaces", MarketplaceViewSet, basename="api-marketplace")
router.register("rules", RuleViewSet, basename="api-rule")
urlpatterns = router.urls
