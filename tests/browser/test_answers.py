"""Requests, webhooks, figures and filters tell the present state, in Chromium."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from policies.verification.waiting import wait_for
from tests.governance.test_webhooks import receiving
from tests.marketplace.repos import mod_files

pytestmark = pytest.mark.browser


def test_a_request_for_a_version_follows_a_rejection_an_approval_and_a_revocation(demo, boss, invite):
    demo.release("asked", mod_files("asked", "1.0.0"))
    demo.push("asked", mod_files("asked", "1.1.0"))
    release, developer = demo.pending("asked"), invite("developer")
    for reason in ("It fixes the crash. " * 20 + "The end.", "A second reason."):
        developer.visit("/catalog/request/?plugin=asked@1.1.0")
        developer.fill("What do you need it for?", reason)
        developer.press("Send request")
    developer.unfold("Read all")
    for text in ("The end.", "A second reason.", "Waiting for a reviewer to decide on asked 1.1.0"):
        developer.sees(text)

    for decision, answer in {"reject": "Not yet.", "reopen": "Waiting", "approve": "Install it with"}.items():
        demo.api(f"releases/{release['id']}/{decision}/", {"reason": "Not yet."} if decision == "reject" else {})
        developer.page.reload()
        developer.sees(answer)
    demo.revoke(release)
    developer.page.reload()
    developer.sees("asked 1.1.0 has been revoked.")
    expect(developer.page.get_by_text("Install it with")).to_have_count(0)


def test_a_failing_webhook_is_marked_and_resent(demo, boss):
    with receiving() as receiver:
        receiver.statuses = [500] * 10
        boss.visit("/webhooks/add/")
        for label, text in {"Name": "siem", "Address": receiver.url, "Events": ","}.items():
            boss.fill(label, text)
        boss.press("Save")
        expect(boss.page.get_by_role("alert")).to_be_visible()
        boss.fill("Events", "release.revoked")
        boss.press("Save")
        boss.follow("Done")
        boss.press("Send a test")
        wait_for(lambda: demo.find("webhooks/")[0]["failure"], 30, "the failure")
        boss.visit("/")
        boss.follow("webhook is failing")
        boss.follow("siem")
        boss.sees("HTTP 500")

        boss.press("Resend")
        receiver.statuses.clear()
        wait_for(lambda: not demo.find("webhooks/")[0]["failure"], 60, "the delivery")
    boss.page.reload()
    boss.sees("delivered")
    expect(boss.page.get_by_text("It is failing")).to_have_count(0)


def test_each_figure_on_the_dashboard_opens_that_many_rows(boss):
    boss.visit("/")
    links = [(link.get_attribute("href"), link.text_content()) for link in boss.page.locator("main a").all()]
    figures = {address: int(found[1]) for address, text in links if (found := re.search(r"(?<!\S)(\d+)\s", text))}
    assert len(figures) > 5
    for address, count in figures.items():
        boss.page.goto(address)
        assert boss.page.locator(".stacked tbody tr:not(:has(.empty-row))").count() == count, address


def test_the_audit_log_finds_an_action_or_a_digest_on_one_day(demo, boss):
    digest = demo.approve("context-gauge")["digest"]
    boss.visit("/audit/")
    for text in ("Approve", digest[:12]):
        boss.fill("Target, action or digest", text)
        for label in ("Since", "Until"):
            boss.fill(label, f"{datetime.now(UTC):%Y-%m-%d}")
        boss.press("Filter")
        expect(boss.page.get_by_role("row", name="release.approve context-gauge")).to_be_visible()
