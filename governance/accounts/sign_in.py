"""Password sign-in, and the audit rows for what allauth changes."""

from typing import Any

from allauth.account import signals as account_signals
from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa import signals as mfa_signals
from django.contrib.auth.signals import user_login_failed
from django.http import HttpRequest

from governance.accounts.models import User
from governance.audit.log import record
from governance.events import Event


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False


_ACTIONS = {
    account_signals.user_logged_in: Event.USER_SIGN_IN,
    account_signals.password_changed: Event.USER_SET_PASSWORD,
    mfa_signals.authenticator_added: Event.USER_ADD_FACTOR,
    mfa_signals.authenticator_removed: Event.USER_REMOVE_FACTOR,
    mfa_signals.authenticator_reset: Event.USER_RENEW_RECOVERY_CODES,
    mfa_signals.authentication_failed: Event.USER_WRONG_CODE,
}


def _record_action(signal: object, user: User, **_: Any) -> None:
    record(user, _ACTIONS[signal], user)


def _record_wrong_password(credentials: dict[str, str], **_: Any) -> None:
    # Unknown names are left out: they are often a password typed in the wrong field.
    if user := User.objects.filter(username__iexact=credentials.get("username", "")).first():
        record("(stranger)", Event.USER_WRONG_PASSWORD, user)


for _signal in _ACTIONS:
    _signal.connect(_record_action)
user_login_failed.connect(_record_wrong_password)
