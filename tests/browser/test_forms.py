"""Stale forms, double clicks, ended sessions and narrow screens, in Chromium."""

import json
import time

import pytest
from allauth.mfa.totp.internal.auth import hotp_value
from playwright.sync_api import expect

from marketplace.console.widgets.releases import file_url
from marketplace.models import Release
from tests.browser.person import Person
from tests.marketplace.repos import mod_files
from tests.marketplace.reviewing import DOWNLOAD_AND_RUN

pytestmark = pytest.mark.browser


def twin_of(person, chromium, **screen):
    """The same session in another window."""
    return Person(chromium, person.service, storage_state=person.page.context.storage_state(), **screen)


def page_of(demo, name):
    return f"/people/{demo.find(f'people/?q={name}')[0]['id']}/"


def test_a_stale_form_shows_a_conflict_and_then_saves_both_changes(chromium, demo, boss, invite):
    invite("admin", "second")
    other = twin_of(boss, chromium)
    for person in (boss, other):
        person.visit(page_of(demo, "second"))
    other.page.get_by_label("Role").select_option("developer")
    other.press("Save")

    boss.fill("Email", "second@example.com")
    boss.press("Save", status=409)
    boss.sees("someone else has changed Role to “Developer”")
    boss.press("Save")
    expect(boss.page.get_by_role("row", name="second@example.com")).to_contain_text("Developer")


@pytest.mark.parametrize("java_script_enabled", [True, False])
def test_a_double_click_acts_once_and_shows_no_error(chromium, demo, boss, java_script_enabled):
    name = f"twice-{java_script_enabled}".lower()
    demo.push(name, mod_files(name, "1.0.0", DOWNLOAD_AND_RUN))
    release = demo.pending(name)
    page = twin_of(boss, chromium, java_script_enabled=java_script_enabled).page
    page.goto(f"/releases/{release['id']}/")

    def double_click(button, shows):
        page.get_by_role("button", name=button, exact=True).first.dblclick(delay=10)
        expect(page.locator("main")).to_contain_text(shows)
        expect(page.get_by_role("alert")).to_have_count(0)

    page.get_by_label("Comment", exact=True).fill("Read it.")
    double_click("Comment", "Comments 1")
    page.locator("summary", has_text="Waive").first.click()
    page.get_by_label("Reason for the waiver").first.fill("Our own installer.")
    double_click("Add waiver", "waived it until")
    double_click("Approve", "Approved by admin")
    assert len(demo.find(f"comments/?plugin={name}")) == len(demo.find(f"waivers/?plugin={name}")) == 1


@pytest.mark.parametrize(
    ("address", "label", "button", "resource"),
    [
        ("/tokens/add/", "Name", "Create token", "tokens"),
        ("/hosts/tokens/new/", "Description", "Make token", "enrollment-tokens"),
        ("/people/add/", "User name", "Make their link", "people"),
    ],
)
def test_reloading_a_secret_shows_it_again_and_makes_no_other(demo, boss, address, label, button, resource):
    boss.visit(address)
    boss.fill(label, "reloaded")
    boss.press(button)
    secret = boss.copyable()
    boss.page.reload()
    assert boss.copyable() == secret and json.dumps(demo.find(f"{resource}/")).count('"reloaded"') == 1


def test_typed_text_survives_other_buttons_and_signing_in_again(demo, boss, invite):
    demo.push("typed", mod_files("typed", "1.0.0", DOWNLOAD_AND_RUN))
    reviewer = invite("reviewer", "typist")
    reviewer.visit(f"/releases/{demo.pending('typed')['id']}/")
    reviewer.page.locator("#reason").fill("Too nosy.")
    reviewer.fill("Comment", "First.")
    reviewer.press("Comment")
    reviewer.fill("Comment", "Second.")
    reviewer.unfold("Waive")
    reviewer.page.get_by_label("Reason for the waiver").first.fill("Ours.")
    with reviewer.page.expect_navigation():
        reviewer.page.get_by_role("button", name="Add waiver").first.click()

    boss.visit(page_of(demo, "typist"))
    boss.press("End sessions")
    reviewer.press("Reject")
    reviewer.sign_in("typist")
    reviewer.press("Reject")
    for text in ("Rejected by typist", "Too nosy.", "Comments 2", "Second."):
        reviewer.sees(text)


def test_text_typed_to_withdraw_or_revoke_and_a_comment_beside_it_are_kept(demo, boss):
    page = f"/releases/{demo.release('wordy', mod_files('wordy'))['id']}/"
    typed = {"Reason for withdrawing": "Unused.", "Reason for revoking": "Sold.", "Message for developers": "Ask us."}
    boss.visit(page)
    for summary in ("Withdraw", "Revoke"):
        boss.unfold(summary)
    for label, text in {**typed, "Comment": "Sent."}.items():
        boss.fill(label, text)
    boss.press("Comment")
    assert {label: boss.page.get_by_label(label, exact=True).input_value() for label in typed} == typed

    boss.fill("Comment", "Not sent yet.")
    boss.press("Revoke release")
    boss.sees("Sold.")
    boss.follow("See the release")
    expect(boss.page.get_by_label("Comment", exact=True)).to_have_value("Not sent yet.")


def test_a_waiver_keeps_the_typed_paths_and_a_files_comment_stays_on_its_page(demo, boss):
    demo.push("paths", mod_files("paths", "1.0.0", DOWNLOAD_AND_RUN) | {"guide.md": "A line.\n"})
    boss.visit(f"/releases/{demo.pending('paths')['id']}/")
    paths = boss.page.get_by_label("Paths written at run time")
    boss.page.locator("details", has=paths).locator("summary").click()
    paths.fill("cache")
    boss.unfold("Waive")
    boss.page.get_by_label("Reason for the waiver").first.fill("Ours.")
    with boss.page.expect_navigation():
        boss.page.get_by_role("button", name="Add waiver").first.click()
    expect(paths).to_have_value("cache")

    boss.visit(file_url(Release(pk=demo.pending("paths")["id"]), "guide.md"))
    boss.fill("Comment", "About all of it.")
    boss.press("Comment")
    boss.sees("About all of it.")
    expect(boss.page.get_by_label("Comment", exact=True)).to_have_value("")


def test_a_catalogs_buttons_and_a_requests_answer_are_on_a_phones_screen(chromium, demo, invite):
    developer = invite("developer", "mobile")
    developer.visit("/catalog/request/?plugin=scratch-notes")
    developer.fill("What do you need it for?", "For notes between sessions. " * 10)
    developer.press("Send request")
    demo.approve("scratch-notes")
    phone = twin_of(developer, chromium, viewport={"width": 360, "height": 740})
    for address, selector in {"/catalog/": "td .btn", "/requests/": "td:has-text('Install it with')"}.items():
        phone.visit(address)
        boxes = [each.bounding_box() for each in phone.page.locator(selector).all()]
        assert boxes and all(box["x"] + box["width"] <= 360 for box in boxes), address


def test_a_required_second_factor_is_set_up_at_once_and_its_removal_leads_to_sign_in(chromium, demo, boss, invite):
    """It comes last, since the admin too must set one up from here on."""
    user = invite("developer", "factor")
    user.press("Sign out")
    boss.visit("/settings/")
    boss.page.get_by_label("Require a second factor").check()
    boss.press("Save")

    user.sign_in("factor")
    expect(user.page.get_by_role("button", name="Sign out")).to_be_visible()
    secret = user.page.get_by_label("Authenticator secret").input_value()
    user.fill("Authenticator code", f"{hotp_value(secret, int(time.time()) // 30):06}")
    user.press("Activate")
    user.sees("Unused codes")

    waiting = Person(chromium, demo)
    waiting.visit("/")
    waiting.sign_in("factor")
    waiting.sees("Lost your phone?")
    assert demo.request(f"/api/v1{page_of(demo, 'factor')}reset-mfa/", {}).status == 204
    for person in (waiting, user):
        person.page.reload()
        expect(person.page.locator("[name=login]")).to_be_visible()
