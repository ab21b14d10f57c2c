"""Every waiver, and ending one early. They are given on the release page."""

import django_tables2 as tables
from django.contrib import messages
from django.shortcuts import get_object_or_404
from django.urls import path

from governance.accounts.roles import REVIEWERS
from governance.console.base import Action, ListPage, Table, TimeColumn
from governance.console.tables import ButtonColumn
from marketplace.console.columns import MarketplaceColumn, ReleaseColumn
from marketplace.filters import WaiverFilter
from marketplace.models import Waiver
from marketplace.review.waivers import end_waiver, in_force_beside


class WaiverTable(Table):
    release = ReleaseColumn(accessor="plugin__name", verbose_name="Given on")
    marketplace = MarketplaceColumn()
    subject = tables.Column("Concern")
    reason = tables.Column()
    created_by = tables.Column("By")
    expires_at = TimeColumn("Expires")
    end = ButtonColumn('{% include "marketplace/waiver_end.html" %}')


class WaiversPage(ListPage):
    title = "Waivers"
    subtitle = "A waiver carries forward to new releases while the flagged code is unchanged, until it expires."
    queryset = (
        Waiver.objects.select_related("marketplace", "plugin", "release")
        .defer("release__files", "release__report")
        .order_by("-id")
    )
    write_roles = REVIEWERS
    table_class = WaiverTable
    filterset_class = WaiverFilter
    empty = "Nothing has been waived."


class EndWaiver(Action):
    write_roles = REVIEWERS

    def perform(self) -> None:
        waiver = get_object_or_404(Waiver, pk=self.kwargs["pk"])
        end_waiver(self.actor, waiver)
        if renewal := in_force_beside(waiver).order_by("expires_at").last():
            until = f"{renewal.expires_at:%Y-%m-%d}"
            messages.warning(self.request, f"That waiver has ended, but {renewal.created_by} renewed it until {until}.")
        else:
            messages.success(self.request, "The waiver has ended.")


urlpatterns = [
    path("marketplaces/waivers/", WaiversPage.as_view(), name="waivers"),
    path("marketplaces/waivers/<int:pk>/end/", EndWaiver.as_view(), name="waiver-end"),
]
