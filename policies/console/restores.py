"""What a restore would loosen on hosts, and accepting it."""

from collections import defaultdict
from typing import Any

from django.contrib import messages
from django.urls import path, reverse

from governance.console.base import Action, Page
from policies.console.groups import posted_number
from policies.fleet.restores import differences
from policies.models import RestoreDifference

MAX_SHOWN = 500
MAX_SETTLED_SHOWN = 50


class RestorePage(Page):
    title = "After a restore"
    template_name = "policies/groups/restore.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        """Groups often lose the same decision, so equal differences share a line. Only those shown can be accepted."""
        lines: dict[str, list[RestoreDifference]] = defaultdict(list)
        waiting, up_to = list(differences.waiting()), 0
        for row in waiting:
            if len(lines) == MAX_SHOWN and row.key not in lines:
                break
            lines[row.key].append(row)
            up_to = row.pk
        settled = RestoreDifference.objects.exclude(settled_at=None).select_related("group").order_by("-settled_at")
        return super().get_context_data(
            lines=sorted(lines.values(), key=lambda rows: (rows[0].kind, rows[0].summary)),
            up_to=up_to,
            more=sum(row.pk > up_to for row in waiting),
            settled=settled[:MAX_SETTLED_SHOWN],
            **kwargs,
        )


class AcceptDifferences(Action):
    def perform(self) -> str:
        differences.accept(self.actor, up_to=posted_number(self.request, "up_to"))
        messages.success(self.request, "Accepted. Hosts follow at their next poll.")
        return reverse("restore")


urlpatterns = [
    path("groups/restore/", RestorePage.as_view(), name="restore"),
    path("groups/restore/accept/", AcceptDifferences.as_view(), name="restore-accept"),
]
