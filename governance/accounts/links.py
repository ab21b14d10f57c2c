"""One-time links: to create the first admin, and to set a password."""

from contextlib import suppress
from datetime import timedelta

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core import signing
from django.urls import reverse
from django.utils import timezone

from governance.accounts import people
from governance.accounts.models import User
from governance.accounts.roles import Role
from governance.audit.log import Actor, record, save_changes
from governance.audit.models import AuditEvent
from governance.errors import Refused
from governance.events import Event
from governance.site import site_url
from governance.write_lock import exclusive

FIRST_ADMIN_LINK_LIFE = timedelta(days=1)
_FIRST_ADMIN = "(first-admin link)"


class _PasswordTokens(PasswordResetTokenGenerator):
    """Django's tokens end with a new password, sign-in or email. These also end when a newer link is made."""

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        made = user.password_link_at.timestamp() if user.password_link_at else ""
        return f"{super()._make_hash_value(user, timestamp)}{made}"


def first_admin_link() -> str | None:
    if people.admins_who_can_sign_in().exists():
        return None
    return site_url() + reverse("setup", args=[signing.dumps(_links_used(), salt=_FIRST_ADMIN)])


def check_first_admin_link(token: str) -> None:
    with suppress(signing.BadSignature):
        unused = signing.loads(token, salt=_FIRST_ADMIN, max_age=FIRST_ADMIN_LINK_LIFE) == _links_used()
        if unused and not people.admins_who_can_sign_in().exists():
            return
    raise Refused("This link has been used or has expired. While there is no admin, each start prints a new one.")


def _links_used() -> int:
    """Return how many first admins were made. A link holds this count, so using the link ends it."""
    return AuditEvent.objects.filter(actor=_FIRST_ADMIN).count()


@exclusive()
def create_first_admin(token: str, username: str, password: str) -> User:
    check_first_admin_link(token)
    return people.add(_FIRST_ADMIN, {"username": username, "role": Role.ADMIN}, password)


@exclusive()
def password_link(actor: Actor, user: User) -> str:
    """Return a new link with which they set a password. Their earlier links stop working."""
    user.refresh_from_db()
    if user.uses_sso:
        raise Refused(f"{user} signs in through your identity provider, and so has no password here.")
    if not user.is_active:
        raise Refused(f"{user} is deactivated. Activate the account first.")
    user.password_link_at = timezone.now()
    user.save(update_fields=["password_link_at"])
    record(actor, Event.USER_INVITE, user)
    return site_url() + reverse("set-password", args=[user.pk, _PasswordTokens().make_token(user)])


def check_password_link(user_id: int, token: str) -> User:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not _PasswordTokens().check_token(user, token):
        raise Refused(
            "This link has been used, has expired or was replaced by a newer one. Ask an admin for a new one."
        )
    return user


@exclusive()
def set_password(user_id: int, token: str, password: str) -> User:
    user = check_password_link(user_id, token)
    user.set_password(password)
    save_changes(user, Event.USER_SET_PASSWORD, user, {"password": user.password})
    people.forget_password_link(user)
    return user
