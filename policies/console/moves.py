"""Moving a host to another group, after a look at what it would lose."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path

from governance.accounts.roles import ADMINS
from governance.console.base import Page
from policies.fleet import membership
from policies.models import Host, HostGroup
from policies.preview.moves import MovePreview


class MoveForm(forms.Form):
    group = forms.ModelChoiceField(HostGroup.objects.all())


class MoveHost(Page):
    template_name = "policies/groups/move.html"
    read_roles = ADMINS

    @cached_property
    def host(self) -> Host:
        return get_object_or_404(Host, pk=self.kwargs["pk"])

    @cached_property
    def preview(self) -> MovePreview | None:
        form = MoveForm(self.request.POST or self.request.GET)
        return MovePreview(self.host, form.cleaned_data["group"]) if form.is_valid() else None

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        groups = HostGroup.objects.exclude(pk=self.host.group_id)
        return super().get_context_data(title="Move host", host=self.host, groups=groups, move=self.preview, **kwargs)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        """Where the policies differ, moves the host only if the admin compared the two revisions that apply now."""
        if (move := self.preview) is None:
            return redirect(request.path)
        if move.group != self.host.group:  # otherwise this is a second click
            if move.changes and request.POST.get("compared") != f"{move.leaves.pk}-{move.gets.pk}":
                messages.warning(request, "The host has not moved yet. Check what would change now, and confirm.")
                return redirect(f"{request.path}?group={move.group.pk}")
            membership.move(self.actor, self.host, move.group)
            messages.success(request, f"It takes the policy of {move.group} at its next poll.")
        return redirect(self.host)


urlpatterns = [path("hosts/<int:pk>/move/", MoveHost.as_view(), name="host-move")]
