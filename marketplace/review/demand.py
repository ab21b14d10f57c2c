"""How many people are waiting for a plugin, which orders the review queue."""

from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from marketplace.models import Marketplace, Plugin, PluginRequest, Requester, Review


def waiting_for(plugin: Plugin | OuterRef, marketplace: Marketplace) -> QuerySet[Requester]:
    """Return those with an open request that covers the plugin, by its name or by its address."""
    return Requester.objects.filter(
        request__plugins=plugin, request__marketplace=marketplace, request__state=PluginRequest.State.OPEN
    )


def demand_for(plugin: Plugin, marketplace: Marketplace) -> int:
    return waiting_for(plugin, marketplace).values("user").distinct().count()


def recount_demand(request: PluginRequest) -> None:
    waiting = waiting_for(OuterRef("plugin"), request.marketplace).order_by().values("request__marketplace")
    people = Subquery(waiting.annotate(count=Count("user", distinct=True)).values("count"))
    reviews = Review.objects.filter(marketplace=request.marketplace, plugin__in=request.plugins.values("pk"))
    reviews.update(demand=Coalesce(people, 0))
