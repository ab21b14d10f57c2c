import pytest
from django.utils import timezone

from governance.accounts import tokens
from governance.accounts.models import User
from governance.audit.log import CLI, record
from tests.pages import exported

DIGEST = "0123abcd" * 8


@pytest.mark.parametrize(
    ("typed", "in_console", "in_api"),
    [("ann", ["ann"], ["ann"]), ("ANNA", ["anna"], ["anna"]), ("NN", ["ann", "anna"], []), ("an", [], [])],
)
def test_a_name_filter_forgives_unless_something_has_exactly_that_name(console, api, admin, typed, in_console, in_api):
    User.objects.create_user("an")  # who has no token
    for name in ("anna", "ann"):
        tokens.issue(CLI, User.objects.create_user(name), name=name, role="developer")
    assert [row["Name"] for row in exported(console(admin), f"/tokens/?owner={typed}")] == in_console
    assert [row["name"] for row in api(admin).get(f"/api/v1/tokens/?owner={typed}").json()["results"]] == in_api


@pytest.mark.parametrize(
    "query",
    ["action=Approve", "target=Approve", f"target={DIGEST}", "target=sha256:0123ABCD", "actor=BOT", "action=release."],
)
def test_the_audit_log_finds_what_people_type(console, admin, query):
    today = timezone.now().date()
    record("robot", "release.approve", after={"digest": DIGEST})
    record(CLI, "token.create")
    browser, address = console(admin), f"?{query}&since={today}&before={today}"
    assert [row["Action"] for row in exported(browser, f"/audit/{address}")] == ["release.approve"]
    assert browser.get(f"/audit/export/{address}").getvalue().count(b"\n") == 1
