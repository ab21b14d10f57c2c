"""One-time links: to create the first admin, and to set a password."""

from contextlib import suppress
from datetime import timedelta

from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.urls import reverse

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
    """A count that only grows, so that a link which holds it works once."""
    return AuditEvent.objects.filter(actor=_FIRST_ADMIN).count()


@exclusive()
def create_first_admin(token: str, username: str, password: str) -> User:
    check_first_admin_link(token)
    return people.add(_FIRST_ADMIN, {"username": username, "role": Role.ADMIN}, password)


@exclusive()
def password_link(actor: Actor, user: User) -> str:
    if user.uses_sso:
        raise Refused(f"{user} signs in through your identity provider, and so has no password here.")
    if not user.is_active:
        raise Refused(f"{user} is deactivated. Activate the account first.")
    record(actor, Event.USER_INVITE, user)
    return site_url() + reverse("set-password", args=[user.pk, default_token_generator.make_token(user)])


def check_password_link(user_id: int, token: str) -> User:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not default_token_generator.check_token(user, token):
        raise Refused("This link has been used or has expired. Ask an admin for a new one.")
    return user


@exclusive()
def set_password(user_id: int, token: str, password: str) -> User:
    user = check_password_link(user_id, token)
    user.set_password(password)
    save_changes(user, Event.USER_SET_PASSWORD, user, {"password": user.password})
    return user
