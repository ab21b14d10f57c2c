"""Checking the audit log, and handing it to a SIEM."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import QuerySet
from django.http import StreamingHttpResponse

from governance.audit.models import AuditEvent
from governance.installation import Installation
from governance.web.http import attachment


class Verdict(NamedTuple):
    events: int
    head: str
    problem: str  # empty when the chain is whole


def verify(anchor: str = "") -> Verdict:
    """Return the verdict on the whole chain.

    `anchor` is a hash kept elsewhere, such as in a SIEM. It shows when the database was put back to an earlier moment.
    """
    head = Installation.load().audit_head  # read first: events may be added while we walk
    unseen = {head, anchor} - {""}
    count, previous = 0, ""
    for event in AuditEvent.objects.order_by("id").iterator():
        if event.hash != event.compute_hash():
            return Verdict(count, previous, f"Event {event.pk} was changed, or the audit key is not the one it had.")
        if event.previous != previous:
            return Verdict(count, previous, f"Events before event {event.pk} were removed or reordered.")
        count, previous = count + 1, event.hash
        unseen.discard(previous)
    if unseen:
        return Verdict(count, previous, f"No event has the hash {min(unseen)}: the newest events were removed.")
    return Verdict(count, previous, "")


def json_lines(events: QuerySet[AuditEvent]) -> Iterator[str]:
    for event in events.order_by("id").iterator():
        fields = {name: getattr(event, name) for name in AuditEvent.FIELDS}
        yield json.dumps(fields | {"at": event.at.isoformat()}) + "\n"


def download(events: QuerySet[AuditEvent]) -> StreamingHttpResponse:
    headers = attachment("audit-log.jsonl")
    return StreamingHttpResponse(json_lines(events), content_type="application/x-ndjson", headers=headers)
