"""Filters that the incidents' API and pages share."""

from django.db.models import QuerySet
from django_filters import rest_framework as filters

from marketplace.models import Revocation
from policies.incidents.confirmation import IncidentStatus


def incidents() -> QuerySet[Revocation]:
    related = Revocation.objects.select_related("plugin", "release__plugin")
    return related.defer("release__files", "release__report").order_by("-id")


class IncidentFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter("plugin__name", "icontains", label="Plugin")
    whole_plugin = filters.BooleanFilter("release", "isnull", label="Whole plugin")


class IncidentHostFilter(filters.FilterSet):  # type: ignore[misc]
    """For `Exposure.hosts_with_loads`."""

    q = filters.CharFilter("name", "icontains", label="Host")
    standing = filters.ChoiceFilter(choices=IncidentStatus.choices, label="Status")
    group = filters.CharFilter("group__name", label="Group")
    loaded = filters.BooleanFilter(label="Loaded it")
