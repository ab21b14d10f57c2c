"""Editing a policy, and previewing and publishing the revision that comes of it."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import path

from governance.accounts.roles import ADMINS
from governance.console.base import Action, ConsoleView, FormPage, Page
from governance.console.spreadsheet import csv_response
from marketplace.models import Listing
from policies.console.groups import OfGroup, posted_base, posted_number
from policies.console.policy_form import PolicyForm, rearranged
from policies.groups import revisions
from policies.groups.guard_rollouts import draft_new_guard
from policies.groups.names import KnownNames
from policies.models import PolicyRevision
from policies.policy.document import PROMOTION_WARNING
from policies.policy.edits import changes, same_policy
from policies.preview.changes import Preview
from policies.preview.impact import REASONS

MAX_SUGGESTIONS = 2000


class EditPolicy(OfGroup, FormPage):
    title = "Edit policy"
    template_name = "policies/groups/editor.html"
    form_class = PolicyForm

    @cached_property
    def origin(self) -> PolicyRevision:
        """The revision whose "Edit from here" was pressed, or else the newest."""
        number = self.request.GET.get("from", "")
        if number.isdecimal():
            return get_object_or_404(self.group.revisions, number=number[:18])
        return self.group.newest_revision

    def get_form_kwargs(self) -> dict[str, Any]:
        start = revisions.starting_policy(self.origin)
        return super().get_form_kwargs() | {"start": start, "base": self.group.newest_revision.pk}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        listed = Listing.objects.filter(release__has_module=True).values_list("plugin__name", "marketplace__name")
        suggestions = sorted("@".join(parts) for parts in listed.order_by("-updated_at")[:MAX_SUGGESTIONS])
        return super().get_context_data(
            suggestions=suggestions,
            promotion_warning=PROMOTION_WARNING,
            origin=self.origin,
            starting_changes=changes(self.group.newest_revision.policy, revisions.starting_policy(self.origin)),
            **kwargs,
        )

    def perform(self, form: PolicyForm) -> str:
        newest = self.group.newest_revision
        guard = revisions.starting_guard(self.origin)
        if guard in (None, newest.guard) and same_policy(newest.policy, KnownNames().respelt(form.policy)):
            messages.info(self.request, f"That is revision {newest.number} unchanged, so there is nothing to publish.")
            return self.group.get_absolute_url()
        note, base = form.cleaned_data["note"], form.cleaned_data["base"]
        return revisions.draft(self.actor, self.group, form.policy, note, base, guard).get_absolute_url()


class RearrangeLoadOrder(Page):
    """Redraws the editor's load order after one of its buttons. It saves nothing."""

    template_name = "policies/groups/order_editor.html"
    read_roles = ADMINS

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        query = self.request.GET
        order = {tier: query.getlist(tier) for tier in ("prepend", "append")}
        typed = query.get("promote", "").strip()
        order = rearranged(order, query.get("move", ""), query.get("plugin", typed))
        return super().get_context_data(
            editing=True,
            promote=typed if "plugin" in query else "",
            refocus=query.get("move") == "remove",  # the button that had the focus is gone
            **order,
            **kwargs,
        )


class OfRevision(ConsoleView):
    @cached_property
    def revision(self) -> PolicyRevision:
        rows = PolicyRevision.objects.select_related("group__revision", "group__candidate", "replaces")
        return get_object_or_404(rows, pk=self.kwargs["pk"])

    @cached_property
    def preview(self) -> Preview:
        return Preview(self.revision.group, self.revision.policy, guard=self.revision.guard)


class RevisionPage(OfRevision, Page):
    template_name = "policies/groups/revision.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        revision, is_live = self.revision, self.revision.state == "live"
        earlier = revision.replaces if is_live else revision.group.revision
        return super().get_context_data(
            title=f"Revision {revision.number}",
            revision=revision,
            group=revision.group,
            policy=revision.policy,
            preview=self.preview,
            is_live=is_live,
            problems=self.preview.standing_problems if is_live else self.preview.problems,
            changes=[*changes(earlier.policy, revision.policy), *self.preview.guard_change(earlier)] if earlier else [],
            **kwargs,
        )


class RehearsalFile(OfRevision):
    def get(self, request: HttpRequest, pk: int) -> HttpResponseBase:
        rows = [(loss.host, loss.plugin, REASONS[loss.reason], loss.already) for loss in self.preview.rehearsal.losses]
        return csv_response(f"impact preview {self.revision}", [("Host", "Plugin", "Reason", "Already refused"), *rows])


class PublishRevision(OfRevision, Action):
    def perform(self) -> str:
        revision, percent, posted = self.revision, posted_number(self.request, "percent"), self.request.POST
        revisions.publish(
            self.actor,
            revision,
            percent=percent,
            accept_promotion="accept_promotion" in posted,
            accept_names="accept_names" in posted,
            replace_rollout="replace_rollout" in posted,
            base=posted_base(self.request),
        )
        messages.success(self.request, f"Published revision {revision.number} to {percent}% of {revision.group}.")
        return revision.group.get_absolute_url()


class DraftNewGuard(OfGroup, Action):
    def perform(self) -> str:
        return draft_new_guard(self.actor, self.group).get_absolute_url()


class DiscardRevision(OfRevision, Action):
    def perform(self) -> str:
        revisions.discard(self.actor, self.revision)
        messages.success(self.request, "Discarded the draft.")
        return self.revision.group.get_absolute_url()


urlpatterns = [
    path("groups/<int:pk>/policy/", EditPolicy.as_view(), name="policy-edit"),
    path("groups/<int:pk>/guard/", DraftNewGuard.as_view(), name="group-guard"),
    path("groups/load-order/", RearrangeLoadOrder.as_view(), name="policy-load-order"),
    path("groups/revisions/<int:pk>/", RevisionPage.as_view(), name="policy-revision"),
    path("groups/revisions/<int:pk>/rehearsal.csv", RehearsalFile.as_view(), name="policy-rehearsal"),
    path("groups/revisions/<int:pk>/publish/", PublishRevision.as_view(), name="policy-publish"),
    path("groups/revisions/<int:pk>/discard/", DiscardRevision.as_view(), name="policy-discard"),
]
