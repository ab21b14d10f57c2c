"""Host groups: the list, a group's overview and history, its rollout, and its exports."""

from functools import cached_property
from typing import Any

import django_tables2 as tables
from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, re_path, reverse

from governance.accounts.roles import ADMINS
from governance.console.base import Action, BadgeColumn, ConsoleView, FormPage, ListPage, Page, Table, TimeColumn
from governance.console.labels import badge
from governance.errors import Conflict, Refused
from governance.write_lock import exclusive
from policies.bundles import exports, guards
from policies.bundles.rollout import hosts_in_rollout
from policies.fleet.status import count_by_status
from policies.groups import groups, revisions
from policies.groups.filters import GroupFilter, RevisionFilter
from policies.groups.names import KnownNames
from policies.models import HostGroup, PolicyRevision, group_name
from policies.policy.edits import changes


class GroupTable(Table):
    name = tables.Column("Group", linkify=True)
    description = tables.Column(orderable=False, default="")
    mode = BadgeColumn("Mode", accessor="revision__document__mode")
    marketplaces = tables.Column("Marketplaces", accessor="revision__document__marketplaces", orderable=False)
    host_count = tables.Column("Hosts")
    revision = tables.Column(accessor="revision__number", verbose_name="Revision")
    state = tables.Column("State", orderable=False, empty_values=())
    published = TimeColumn("Bundle issued", accessor="bundle__created_at")

    def render_marketplaces(self, value: list[str]) -> str:
        return ", ".join(value)

    def render_state(self, record: HostGroup) -> str:
        if record.publish_error:
            return badge("not publishing", "bad")
        if record.candidate:
            return badge(f"rolling out to {record.rollout_percent}%", "info")
        if record.warnings:
            return badge("needs attention", "wait")
        has_new_guard = record.newest_revision.guard_id == self.installed_guard
        return badge("published", "good") if has_new_guard else badge("earlier guard", "wait")

    @cached_property
    def installed_guard(self) -> str:
        return guards.installed().hash


class GroupList(ListPage):
    title = "Policies"
    subtitle = "Each host is in one group, and each group has one policy."
    queryset = groups.overview()
    table_class = GroupTable
    filterset_class = GroupFilter
    buttons = [("New group", "group-add")]


class GroupForm(forms.Form):
    name = forms.CharField(max_length=64, validators=[group_name], help_text="Such as engineering or ci-runners.")
    description = forms.CharField(max_length=200, required=False)


class AddGroup(FormPage):
    title = "New group"
    subtitle = "It starts by enforcing the default marketplace."
    form_class = GroupForm
    submit_label = "Create group"

    def perform(self, form: GroupForm) -> str:
        return groups.create_group(self.actor, **form.cleaned_data).get_absolute_url()


class OfGroup(ConsoleView):
    @cached_property
    def group(self) -> HostGroup:
        return get_object_or_404(groups.overview(), pk=self.kwargs["pk"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**{"group": self.group, "title": self.title or self.group.name, **kwargs})


class EditGroup(OfGroup, FormPage):
    title = "Group settings"
    template_name = "policies/groups/settings.html"
    form_class = GroupForm

    def get_initial(self) -> dict[str, Any]:
        return {"name": self.group.name, "description": self.group.description}

    def perform(self, form: GroupForm) -> str:
        groups.update_group(self.actor, self.group, **form.cleaned_data)
        return self.group.get_absolute_url()


class DeleteGroup(OfGroup, Action):
    def perform(self) -> str:
        groups.delete_group(self.actor, self.group)
        messages.success(self.request, f"Deleted {self.group}.")
        return reverse("groups")


class GroupOverview(OfGroup, Page):
    template_name = "policies/groups/overview.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        group, hosts = self.group, self.group.hosts.active()
        reached = hosts.filter(hosts_in_rollout(group.rollout_percent))
        newest, target = group.newest_revision, group.rollback_target
        return super().get_context_data(
            policy=group.policy,
            installed_guard=guards.installed(),
            held_back=group.restore_differences.open().exists(),
            unmatched_names=KnownNames().problems(newest.policy, newest.policy),
            rollback_target=target,
            rollback_changes=changes(newest.policy, target.policy) if target else [],
            rollback_promotions=target.policy.promotes_beyond(group.policy) if target else [],
            statuses=count_by_status(hosts),
            reached=count_by_status(reached) if group.candidate else None,
            drafts=group.revisions.filter(published_at=None, replaces=newest).defer("document")[:5],
            **kwargs,
        )


class RevisionTable(Table):
    number = tables.Column("Revision", linkify=True)
    state = tables.Column(orderable=False)
    note = tables.Column(orderable=False, default="")
    mode = BadgeColumn("Mode", accessor="document__mode")
    author = tables.Column()
    created_at = TimeColumn("Written")
    published_at = TimeColumn("Published")

    def render_number(self, value: int) -> str:
        return f"Revision {value}"

    def value_number(self, value: int) -> int:
        return value

    def render_state(self, value: str) -> str:
        return badge(value, PolicyRevision.TONES[value])


class GroupHistory(OfGroup, ListPage):
    title = "History"
    template_name = "policies/groups/history.html"
    table_class = RevisionTable
    filterset_class = RevisionFilter

    def get_queryset(self) -> QuerySet[PolicyRevision]:
        return self.group.revisions.all()


def posted_number(request: HttpRequest, name: str) -> int:
    try:
        return int(request.POST.get(name, ""))
    except ValueError:
        raise Refused(f"Give {name} as a whole number.") from None


def posted_base(request: HttpRequest) -> int | None:
    """The id of the group's newest revision when the page was drawn."""
    return posted_number(request, "base") if "base" in request.POST else None


class RollOut(OfGroup, Action):
    def perform(self) -> str:
        percent = posted_number(self.request, "percent")
        with exclusive():
            present = self.group.rollout_percent
            has_changed = self.request.POST.get("seen_percent", str(present)) != str(present)
            if self.group.candidate and has_changed and percent != present:
                raise Conflict(f"Not done, because of a conflict: someone else has set the rollout to {present}%.")
            revisions.roll_out(self.actor, self.group, percent, posted_base(self.request))
        messages.success(self.request, f"The revision now goes to {percent}% of {self.group}.")
        return self.group.get_absolute_url()


class RollBack(OfGroup, Action):
    def perform(self) -> str:
        number = posted_number(self.request, "to")
        revision = revisions.roll_back(self.actor, self.group, number, posted_base(self.request))
        messages.success(self.request, f"Rolled back. Every host in {self.group} gets revision {revision.number}.")
        return self.group.get_absolute_url()


class GroupExports(OfGroup, Page):
    template_name = "policies/groups/exports.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(formats=exports.FORMATS, lacks=exports.what_hosts_lack(self.group), **kwargs)


class DownloadExport(OfGroup):
    read_roles = ADMINS

    def get(self, request: HttpRequest, pk: int, kind: str) -> HttpResponse:
        return exports.download(self.actor, self.group, kind)


class RotateExportToken(OfGroup, Action):
    def perform(self) -> str:
        groups.rotate_export_token(self.actor, self.group)
        messages.success(self.request, "The token is replaced. Export again, and deliver the new file.")
        return reverse("group-exports", args=[self.group.pk])


urlpatterns = [
    path("groups/", GroupList.as_view(), name="groups"),
    path("groups/add/", AddGroup.as_view(), name="group-add"),
    path("groups/<int:pk>/", GroupOverview.as_view(), name="group"),
    path("groups/<int:pk>/settings/", EditGroup.as_view(), name="group-edit"),
    path("groups/<int:pk>/delete/", DeleteGroup.as_view(), name="group-delete"),
    path("groups/<int:pk>/history/", GroupHistory.as_view(), name="group-history"),
    path("groups/<int:pk>/rollout/", RollOut.as_view(), name="group-rollout"),
    path("groups/<int:pk>/rollback/", RollBack.as_view(), name="group-rollback"),
    path("groups/<int:pk>/exports/", GroupExports.as_view(), name="group-exports"),
    path("groups/<int:pk>/exports/rotate-token/", RotateExportToken.as_view(), name="group-rotate-export-token"),
    re_path(
        rf"^groups/(?P<pk>[0-9]{{1,18}})/exports/(?P<kind>{'|'.join(exports.FORMATS)})/$",
        DownloadExport.as_view(),
        name="group-export",
    ),
]
