import json
from io import StringIO

import pytest
from django.core.management import call_command

from governance.audit import chain
from governance.audit.log import CLI, record, save_changes
from governance.audit.models import AuditEvent
from governance.errors import Refused
from governance.installation import Installation
from governance.write_lock import exclusive


@pytest.fixture
def events(db):
    return [record(CLI, "test.step", after={"n": n, "text": "é\0", "big": 1e100}) for n in range(3)]


def run(*argv):
    out = StringIO()
    call_command("audit", *argv, stdout=out)
    return out.getvalue()


def test_an_untouched_log_verifies(events):
    assert events[-1].hash in run("verify")


@pytest.mark.parametrize("field", ["actor", "token", "action", "target", "target_id", "before_json", "after_json"])
def test_an_edited_event_is_named(events, field):
    AuditEvent.objects.filter(pk=events[1].pk).update(**{field: "[]"})
    with pytest.raises(Refused, match=f"Event {events[1].pk} was changed"):
        run("verify")


@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_removed_event_is_noticed(events, index):
    events[index].delete()
    assert "removed" in chain.verify().problem


def test_an_anchor_catches_a_log_that_was_cut_back_with_its_head(events):
    events[2].delete()
    Installation.objects.update(audit_head=events[1].hash)
    assert "removed" in chain.verify(anchor=events[2].hash).problem


def test_a_change_that_fails_leaves_no_event(db):
    before = AuditEvent.objects.count()
    with pytest.raises(RuntimeError), exclusive():
        record(CLI, "test.step")
        raise RuntimeError
    assert (AuditEvent.objects.count(), chain.verify().problem) == (before, "")


def test_only_changed_fields_are_recorded_with_before_and_after(admin):
    save_changes(admin, "settings.update", Installation.load(), {"retention_days": 7, "timezone": "UTC"})
    event = AuditEvent.objects.first()
    assert (event.actor, event.before, event.after) == ("admin", {"retention_days": 90}, {"retention_days": 7})


def test_the_export_is_one_event_a_line_from_a_given_id(events, api, auditor):
    lines = [json.loads(line) for line in run("export", "--after", str(events[0].pk)).splitlines()]
    assert [line["after"]["n"] for line in lines] == [1, 2]
    response = api(auditor).get("/api/v1/audit-events/export/?action=test")
    assert [json.loads(line) for line in response.streaming_content][1:] == lines


def test_the_console_shows_an_event_as_text(console, auditor):
    event = record("<b>x</b>", "test.step", after={"<i>": "<script>"})
    page = console(auditor).get(event.get_absolute_url()).text
    assert "&lt;script&gt;" in page and "<b>x" not in page
