"""What the console's base gives every form: conflicts, once-only actions, and a way back after signing in."""

import re
import shutil
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from governance.accounts import people
from governance.accounts.models import Token, User
from governance.audit.log import CLI
from governance.console import once
from governance.console.models import Submission
from governance.installation import Installation
from governance.webhooks import subscriptions
from marketplace.models import Plugin, ScanRun
from tests.forms import at_once, form_in, open_form
from tests.pages import Page

EXAMPLES = Path(__file__).parents[2] / "examples/mods"


def secret_in(response):
    return re.search("<code>(.+?)</code>", response.text)[1]


@pytest.fixture
def colleague(db):
    return User.objects.create_user("colleague", "old@example.com", "a long enough phrase", role="admin")


@pytest.mark.parametrize("change", [{"role": "developer"}, {"is_active": False}])
def test_a_stale_form_is_a_conflict_and_saving_again_keeps_both_changes(console, admin, colleague, change):
    form = open_form(console(admin), colleague.get_absolute_url(), "Save")
    people.update(CLI, colleague, change)
    refused = form.send(email="new@example.com")
    assert "someone else has changed" in Page(refused, 409).text
    assert User.objects.filter(email="old@example.com", **change).exists()
    assert form.send(email="new@example.com").status_code == 409  # a reload
    form_in(refused, "Save").send()
    assert User.objects.filter(email="new@example.com", **change).exists()


def test_stale_settings_keep_a_required_second_factor_and_new_lines_of_text(console, admin):
    Installation.load()
    Installation.objects.update(allowed_networks="10.0.0.0/8\n10.1.0.0/16")
    form = open_form(console(admin), "/settings/", "Save")
    Installation.objects.update(require_mfa=True, allowed_networks="10.1.0.0/16", nightly_at="04:00")
    form_in(form.send(retention_days="30"), "Save").send()
    saved = Installation.load()
    assert (saved.require_mfa, saved.allowed_networks, saved.nightly_at.hour) == (True, "10.1.0.0/16", 4)
    assert saved.retention_days == 30


def test_a_form_that_had_an_error_still_notices_a_later_change(console, admin, colleague):
    again = form_in(open_form(console(admin), colleague.get_absolute_url(), "Save").send(email="nonsense"), "Save")
    people.update(CLI, colleague, {"role": "auditor"})
    assert "Role to “Auditor”" in Page(again.send(email="new@example.com"), 409).text


def test_of_two_edits_at_once_one_is_a_conflict(transactional_db, console, admin, colleague):
    User.objects.create_user("third", password="so that an admin remains", role="admin")
    first, second = (open_form(console(admin), colleague.get_absolute_url(), "Save") for _ in range(2))
    answers = at_once((first, {"role": "auditor"}), (second, {"email": "new@example.com"}))
    assert sorted(answer.status_code for answer in answers) == [200, 409]


def test_a_refused_rename_leaves_the_heading(console, admin):
    first, _ = (subscriptions.add(CLI, {"name": name, "url": "https://a.example.com/"})[0] for name in ("one", "two"))
    refused = open_form(console(admin), f"/webhooks/{first.pk}/edit/", "Save").send(name="two")
    assert "already exists" in refused.text and "<h1>one</h1>" in refused.text


def test_posts_at_once_make_one_token_and_all_show_it(transactional_db, console, admin):
    form = open_form(console(admin), "/tokens/add/", "Create token")
    (secret,) = {secret_in(answer) for answer in at_once(*[(form, {"name": "ci"})] * 4)}
    assert Token.objects.count() == 1 and secret not in str(list(Submission.objects.values()))


def test_a_reload_shows_the_same_invitation_for_a_while_and_then_nothing(console, admin):
    form = open_form(console(admin), "/people/add/", "Make their link")
    link = secret_in(form.send(username="new"))
    assert secret_in(form.send(username="new")) == link and Client().get(link).status_code == 200
    with patch.object(once, "REPLAYED_FOR", timedelta(0)):
        once.forget_old_submissions()
    late = form.send(username="new")
    assert "already sent" in late.text and link not in late.text and Client().get(link).status_code == 200


def test_a_secret_is_shown_again_only_in_the_session_that_made_it(console, admin, caplog):
    caplog.set_level("DEBUG")
    form = open_form(console(admin), "/tokens/add/", "Create token")
    secret = secret_in(form.send(name="ci"))
    form.client = console(admin)
    elsewhere = form.send(name="ci").text
    assert "already sent" in elsewhere and secret not in elsewhere + caplog.text and Token.objects.count() == 1


def test_a_page_loaded_again_is_a_new_form(console, admin):
    browser = console(admin)
    for _ in range(2):
        open_form(browser, "/tokens/add/", "Create token").send(name="ci")
    assert Token.objects.count() == 2


@pytest.mark.parametrize("keeps_cookie", [True, False])
def test_a_double_click_shows_its_message_once(console, admin, colleague, keeps_cookie):
    form = open_form(console(admin), colleague.get_absolute_url(), "End sessions")
    form.send(follow=False)
    if not keeps_cookie:
        del form.client.cookies["messages"]
    assert form.send().text.count("is signed out everywhere") == 1
    assert User.objects.get(pk=colleague.pk).session_epoch == 1


def test_a_refused_form_can_be_sent_again(console, admin, colleague):
    form = open_form(console(admin), colleague.get_absolute_url(), "Make a password link")
    people.update(CLI, colleague, {"is_active": False})
    assert "is deactivated" in form.send().text
    people.update(CLI, colleague, {"is_active": True})
    assert "/welcome/" in secret_in(form.send())


@pytest.mark.parametrize(
    ("address", "referer", "page"),
    [
        ("/tokens/1/revoke/", "http://testserver/tokens/?q=ci", "/tokens/?q=ci"),
        ("/tokens/1/revoke/", "", "/tokens/"),
        ("/tokens/1/revoke/", "https://elsewhere.example.com/audit/", "/tokens/"),
        ("/people/1/link/", "http://testserver/people/1/link/", "/people/1/"),
    ],
)
def test_a_button_pressed_while_signed_out_leads_back_to_its_page(client, colleague, address, referer, page):
    sign_in = form_in(client.post(address, headers={"Referer": referer}, follow=True), "Sign in")
    assert sign_in.send(login="colleague", password="a long enough phrase", follow=False).url == page


def test_a_post_without_its_token_is_refused_or_if_signed_out_leads_to_sign_in(admin):
    browser = Client(enforce_csrf_checks=True)
    assert browser.post("/audit/verify/").url == "/accounts/login/?next=/audit/"
    browser.force_login(admin)
    assert browser.post("/audit/verify/").status_code == 403


@pytest.mark.parametrize("in_memory_up_to", [0, 2**20])
def test_an_upload_is_repeated_only_by_the_same_bytes(console, admin, settings, tmp_path, in_memory_up_to):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = in_memory_up_to
    form = open_form(console(admin), "/sources/upload/", "Upload and scan")
    archives = {
        name: shutil.make_archive(tmp_path / name, "zip", EXAMPLES / name) for name in ("turn-timer", "never-ask")
    }
    for name in ("turn-timer", "turn-timer", "never-ask"):
        form.send(file=SimpleUploadedFile("mod.zip", Path(archives[name]).read_bytes()))
    assert ScanRun.objects.count() == Plugin.objects.count() == 2
