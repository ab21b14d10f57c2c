import re

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import (
    TOTP,
    format_hotp_value,
    generate_totp_secret,
    hotp_value,
    yield_hotp_counters_from_time,
)
from django.test import Client

from governance.accounts import links, people
from governance.accounts.models import User
from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from governance.installation import Installation
from tests.forms import form_in, open_form

PASSWORD = "a long enough phrase"
TWICE = {"password": PASSWORD, "again": PASSWORD}


def local(link):
    return re.sub("^http://[^/]+", "", link)


def sign_in(name="reviewer", password=PASSWORD):
    browser = Client()
    return browser, browser.post("/accounts/login/", {"login": name, "password": password})


def is_in(browser):
    return browser.get("/account/").status_code == 200


@pytest.fixture
def member(db):
    return people.add(CLI, {"username": "reviewer", "role": "reviewer"}, PASSWORD)


def test_the_first_admin_link_works_once(db, client):
    people.find_or_add(CLI, people.OPERATOR, "admin")  # a command-line token must not use the link up
    link = local(links.first_admin_link())
    assert client.post(link, {"username": "first", **TWICE}).status_code == 302
    assert is_in(client) and User.objects.get(username="first").role == "admin"
    assert links.first_admin_link() is None
    User.objects.update(is_active=False)
    assert Client().post(link, {"username": "second", **TWICE}).status_code == 403


def test_a_made_up_link_or_a_weak_password_makes_no_admin(db, client):
    assert client.post("/setup/0:abc:def/", {"username": "first", **TWICE}).status_code == 403
    weak = client.post(local(links.first_admin_link()), {"username": "first", "password": "short", "again": "short"})
    assert "too short" in weak.text and not User.objects.exists()


def test_an_invitation_sets_a_password_once(console, admin):
    link = local(console(admin).post("/people/add/", {"username": "reviewer", "role": "reviewer"}).context["secret"])
    assert [Client().post(link, TWICE).status_code for _ in range(2)] == [302, 403]
    assert is_in(sign_in("Reviewer")[0])
    assert "md5$" not in str(list(AuditEvent.objects.values()))


def test_there_is_no_sign_up(db, client):
    assert client.get("/accounts/signup/").status_code == 404
    assert "sign up" not in client.get("/accounts/login/").text.lower()


def test_wrong_passwords_are_recorded_and_throttled(member):
    for _ in range(5):
        sign_in(password="wrong")
    browser, response = sign_in()
    assert "Too many failed login attempts" in response.text and not is_in(browser)
    assert AuditEvent.objects.filter(action="user.wrong_password").count() == 5


def test_deactivation_ends_a_session_for_good(member):
    browser, _ = sign_in()
    people.update(CLI, member, {"is_active": False})
    people.update(CLI, member, {"is_active": True})
    assert not is_in(browser)


def test_the_last_admin_cannot_step_down(db, api):
    only = people.add(CLI, {"username": "admin", "role": "admin"}, PASSWORD)
    response = api(only).patch(f"/api/v1/people/{only.pk}/", {"role": "developer"})
    assert response.status_code == 409 and User.objects.get().role == "admin"


def test_a_required_second_factor_is_set_up_kept_encrypted_and_asked_for(member):
    Installation.objects.update(require_mfa=True)
    browser, _ = sign_in()
    setup = browser.get("/account/", follow=True)
    assert form_in(setup, "Sign out") and 'type="password"' not in setup.text
    secret = setup.context["form"].secret
    codes = [format_hotp_value(hotp_value(secret, counter)) for counter in yield_hotp_counters_from_time()]
    assert "Unused codes" in browser.post("/accounts/2fa/totp/activate/", {"code": codes[1]}, follow=True).text
    assert is_in(browser) and secret not in str(list(Authenticator.objects.values()))

    browser, response = sign_in()
    assert response.url == "/accounts/2fa/authenticate/"
    assert "_auth_user_id" not in browser.session
    browser.post(response.url, {"code": codes[2]})
    assert is_in(browser)


def test_an_old_session_gives_its_password_before_it_sets_up_a_second_factor(member, console):
    Installation.objects.update(require_mfa=True)
    page = console(member).get("/account/", follow=True)
    assert 'type="password"' in page.text and form_in(page, "Sign out")


def test_removing_a_second_factor_ends_sessions_and_frees_the_code_page(member, console, admin):
    lost_device, _ = sign_in()
    TOTP.activate(member, generate_totp_secret())
    waiting, code_page = sign_in()
    open_form(console(admin), member.get_absolute_url(), "Remove second factor").send()
    assert not is_in(lost_device)
    form_in(waiting.get(code_page.url, follow=True), "Sign in").send(login="reviewer", password=PASSWORD)
    assert is_in(waiting)


def test_removing_ones_own_second_factor_ends_the_other_sessions(member):
    (here, _), (lost_device, _) = sign_in(), sign_in()
    TOTP.activate(member, generate_totp_secret())
    here.post("/accounts/reauthenticate/", {"password": PASSWORD})
    here.post("/accounts/2fa/totp/deactivate/")
    assert not Authenticator.objects.exists() and is_in(here) and not is_in(lost_device)


def test_an_admin_ends_anyones_sessions_and_keeps_their_own(member, console, api, admin):
    browser, here, elsewhere = sign_in()[0], console(admin), console(admin)
    assert api(admin).post(f"/api/v1/people/{member.pk}/end-sessions/").status_code == 204
    open_form(here, admin.get_absolute_url(), "End sessions").send()
    assert [is_in(each) for each in (browser, here, elsewhere, sign_in()[0])] == [False, True, False, True]


def test_only_the_newest_password_link_works(member, client):
    made = [local(links.password_link(CLI, member)) for _ in range(2)]
    assert [client.get(link).status_code for link in made] == [403, 200]


def test_an_admin_is_told_when_a_new_email_ends_a_link(member, console, admin, client):
    def change(email):
        return open_form(console(admin), member.get_absolute_url(), "Save").send(email=email).text

    link = local(links.password_link(CLI, member))
    assert "no longer works" in change("right@example.com")
    assert "no longer works" not in change("")
    assert client.get(link).status_code == 403
