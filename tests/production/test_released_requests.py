"""Requests that 0.1.0 answered wrongly, or left waiting, get true answers after the upgrade."""

import json
import shutil
from pathlib import Path

import pytest

from policies.verification.waiting import wait_for
from tests.production.test_released_incidents import add_rows
from tests.service import Service

pytestmark = pytest.mark.servers
DECIDED, ANSWERED = "2027-01-02T11:49:00+00:00", "2027-01-02T11:49:01+00:00"


def change_row(table, pk, **changes):
    rows = [json.loads(line) for line in table.read_text().splitlines()]
    table.write_text("".join(f"{json.dumps(row | changes if row['id'] == pk else row)}\n" for row in rows))


def decision(pk, action, release, reason):
    after = json.dumps({"marketplace": "approved", "reason": reason, "state": "rejected"})
    what = {"action": action, "target_type": "release", "target_id": str(release), "after_json": after}
    return {"id": pk, "at": DECIDED, "actor": "operator", "hash": f"h{pk}", "previous": f"p{pk}", **what}


def asked(pk, subject, plugin=None, state="open", answer=""):
    answered = {"answered_by": "operator", "answered_at": ANSWERED} if answer else {}
    key = subject.removeprefix("http://")
    return {"id": pk, "subject": subject, "key": key, "plugin_id": plugin, "state": state, "answer": answer, **answered}


def test_each_request_is_answered_from_the_present_state(tmp_path):
    """notes 1.0.0 is approved, and 1.1.0 was rejected. The approval of leaky was withdrawn."""
    data = shutil.copytree(Path(__file__).with_name("released") / "0.1.0", tmp_path / "backup")
    tables = data / "tables"
    change_row(tables / "marketplace_review.jsonl", 2, state="rejected", reason="For staff only.")
    change_row(tables / "marketplace_review.jsonl", 3, state="rejected", reason="Too nosy.")
    add_rows(
        tables / "governance_auditevent.jsonl",
        decision(1000, "release.withdraw", 2, "For staff only."),
        decision(1001, "release.reject", 3, "Too nosy."),
    )
    add_rows(
        tables / "marketplace_pluginrequest.jsonl",
        asked(2, "leaky", 2, "approved", "leaky is approved. Install it with: claude plugin install leaky@approved"),
        asked(3, "notes", 1, "declined", "Too nosy."),
        asked(4, "http://127.0.0.1:41839/notes/tree/main/notes"),
        asked(5, "diary", None, "declined", "Use notes instead."),
    )
    add_rows(tables / "marketplace_requester.jsonl", *({"id": pk, "request_id": pk} for pk in range(2, 6)))
    for source in (1, 2):  # their server is gone, and another program may have its port
        change_row(tables / "marketplace_source.jsonl", source, enabled=False)
    change_row(tables / "governance_webhook.jsonl", 1, is_active=False)
    for queue in ("job", "delivery"):
        (tables / f"governance_{queue}.jsonl").write_text("")

    with Service(tmp_path) as service:
        service.cli("restore", shutil.make_archive(str(data), "zip", data))
        service.listen("serve")
        wait_for(lambda: service.api("requests/4/")["answer"], 60, "the new answers")
        answers = {each["id"]: (each["state"], each["answer"]) for each in service.find("requests/")}
    install = ("approved", "notes is approved. Install it with: claude plugin install notes@approved")
    assert answers == {
        1: ("open", ""),
        2: ("declined", "The approval of leaky 1.0.0 was withdrawn."),
        3: install,
        4: install,
        5: ("declined", "Use notes instead."),
    }
