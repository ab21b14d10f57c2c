"""Password sign-in, and the audit rows for what allauth changes."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

from allauth.account import signals as account_signals
from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa import signals as mfa_signals
from allauth.mfa.models import Authenticator
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.signals import user_login_failed
from django.http import HttpRequest

from governance.accounts import mfa, people
from governance.accounts.models import User
from governance.audit.log import record
from governance.events import Event

TIME_TO_ENROL = timedelta(minutes=30)  # long enough to find a phone and install an app
SIGNED_IN_AT = "signed_in_at"


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def is_reauthentication_required(self, *, app: str, **kwargs: Any) -> bool:
        """Return False for someone who has just given their password and must now set up a second factor."""
        just_signed_in = time.time() - self.request.session.get(SIGNED_IN_AT, 0) < TIME_TO_ENROL.total_seconds()
        if app == "allauth.mfa" and just_signed_in and (mfa.must_enrol(self.request.user) or self._just_enrolled()):
            return False
        return bool(super().is_reauthentication_required(app=app, **kwargs))

    def _just_enrolled(self) -> bool:
        """Return whether their factors date from this session, whose next page shows the recovery codes."""
        signed_in_at = datetime.fromtimestamp(self.request.session[SIGNED_IN_AT], UTC)
        factors = Authenticator.objects.filter(user=self.request.user)
        return bool(factors.exists() and not factors.filter(created_at__lt=signed_in_at).exists())


def keep_this_session(request: HttpRequest, user: User) -> None:
    """Keep this browser signed in, if it is the one in which `user` has just ended their own sessions."""
    if request.user == user:
        update_session_auth_hash(request, user)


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


def _note_sign_in(request: HttpRequest, **_: Any) -> None:
    request.session[SIGNED_IN_AT] = time.time()


def _end_other_sessions(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type != Authenticator.Type.RECOVERY_CODES:
        people.end_sessions(user, user)
        keep_this_session(request, user)


for _signal in _ACTIONS:
    _signal.connect(_record_action)
account_signals.user_logged_in.connect(_note_sign_in)
mfa_signals.authenticator_removed.connect(_end_other_sessions)
user_login_failed.connect(_record_wrong_password)
