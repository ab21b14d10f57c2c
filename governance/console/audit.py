import json
from datetime import UTC, datetime, time
from typing import Any

import django_tables2 as tables
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from governance.accounts.models import User
from governance.accounts.roles import AUDITORS
from governance.audit import chain
from governance.audit.filters import AuditFilter
from governance.audit.models import AuditEvent
from governance.console.base import Action, ConsoleView, ListPage, Page, Table, TimeColumn
from governance.errors import Refused


class AuditSearch(AuditFilter):
    """The API's filters as a person means them: the first box finds actions too, and a last day is included."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.filters["target"].label = "Target, action or digest"
        self.filters["before"].label, self.filters["before"].method = "Until", self.until
        self.filters["actor"].method = self.by

    def about(self, events: QuerySet[AuditEvent], field: str, text: str) -> QuerySet[AuditEvent]:
        return super().about(events, field, text) | self.of_action(events, field, text)

    def by(self, events: QuerySet[AuditEvent], field: str, name: str) -> QuerySet[AuditEvent]:
        user = User.objects.filter(username__iexact=name).first()
        return events.filter(actor=user.username) if user else events.filter(actor__icontains=name)

    def until(self, events: QuerySet[AuditEvent], field: str, moment: datetime) -> QuerySet[AuditEvent]:
        is_day = ":" not in self.data["before"]
        return (
            events.filter(at__lte=datetime.combine(moment, time.max, UTC)) if is_day else events.filter(at__lt=moment)
        )


class AuditTable(Table):
    id = tables.Column("#", linkify=True)
    at = TimeColumn("When")
    actor = tables.Column()
    action = tables.Column()
    target = tables.Column(orderable=False)
    before_json = tables.Column("Before", visible=False)  # these two appear in exports only
    after_json = tables.Column("After", visible=False)


class AuditPage(ListPage):
    template_name = "governance/audit.html"
    title = "Audit log"
    subtitle = "Every change, with who made it. Open one to see the values before and after."
    queryset = AuditEvent.objects.all()
    table_class = AuditTable
    filterset_class = AuditSearch
    read_roles = AUDITORS


class AuditEventPage(Page):
    template_name = "governance/audit_event.html"
    read_roles = AUDITORS

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        event = get_object_or_404(AuditEvent, pk=kwargs["pk"])
        sides = event.before, event.after
        changes = [(name, *(_shown(side, name) for side in sides)) for name in sorted({*sides[0], *sides[1]})]
        return super().get_context_data(title=f"Event {event.pk}: {event.action}", event=event, changes=changes)


def _shown(values: dict[str, Any], name: str) -> str:
    value = values.get(name, "")
    return value if isinstance(value, str) else json.dumps(value, indent=2)


class AuditDownload(ConsoleView):
    read_roles = AUDITORS

    def get(self, request: HttpRequest) -> StreamingHttpResponse:
        events = AuditSearch(request.GET, AuditEvent.objects.all())
        if not events.is_valid():
            raise Refused(f"Nothing was exported, because this filter is not valid: {', '.join(events.errors)}.")
        return chain.download(events.qs)


class VerifyChain(Action):
    write_roles = AUDITORS

    def perform(self) -> None:
        verdict = chain.verify()
        if verdict.problem:
            raise Refused(verdict.problem)
        messages.success(self.request, f"The chain is whole: {verdict.events:,} events.")


urlpatterns = [
    path("audit/", AuditPage.as_view(), name="audit"),
    path("audit/<int:pk>/", AuditEventPage.as_view(), name="audit-event"),
    path("audit/export/", AuditDownload.as_view(), name="audit-export"),
    path("audit/verify/", VerifyChain.as_view(), name="audit-verify"),
]
