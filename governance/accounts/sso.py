"""Single sign-on. The provider's groups decide who may enter, and in which role, at each sign-in."""

import logging
import re
from collections.abc import Callable
from functools import wraps
from hashlib import sha256
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.http import HttpRequest, HttpResponse

from governance.accounts import people
from governance.accounts.models import User
from governance.accounts.roles import Role
from governance.web.failures import failure
from governance.write_lock import exclusive

log = logging.getLogger(__name__)
PROVIDER = "(identity provider)"


class SsoAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        if sociallogin.state.get("process", "login") != "login":
            raise _refusal(request, "An existing account cannot be linked to the identity provider.")
        data = sociallogin.account.extra_data
        claims = {**data.get("id_token", {}), **data.get("userinfo", {})}
        role = _role_for(claims)
        if role is None:
            if sociallogin.is_existing:
                # The role goes too, or their first approvals would still count.
                people.update(PROVIDER, sociallogin.user, {"role": Role.DEVELOPER})
                people.end_access(PROVIDER, sociallogin.user)
            raise _refusal(request, "None of your groups gives you a role in Modgate. Ask an admin.")
        with exclusive():
            if sociallogin.is_existing:
                people.update(PROVIDER, sociallogin.user, {"role": role})
            else:
                # Always a new account: a matching name or address does not prove that a local one is theirs.
                fields = {"username": _free_name(claims), "role": role, "email": sociallogin.user.email}
                sociallogin.account.user = sociallogin.user = people.add(PROVIDER, fields)
                sociallogin.account.save()


def needs_provider(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Return the view with a 502 page for a provider that cannot be reached, where allauth would give a 500."""

    @wraps(view)
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except OSError as error:
            log.error("Could not reach the identity provider: %s", error)
            return failure(request, 502, "unreachable", "Not signed in", "The identity provider could not be reached.")

    return guarded


def _refusal(request: HttpRequest, why: str) -> Any:
    return ImmediateHttpResponse(failure(request, 403, "permission_denied", "Not signed in", why))


def _role_for(claims: dict[str, Any]) -> str | None:
    groups = claims.get(settings.OIDC_GROUPS_CLAIM) or []
    held = ["*", *(groups if isinstance(groups, list) else [groups])]
    return next((role for role, wanted in settings.OIDC_ROLE_GROUPS.items() if any(g in held for g in wanted)), None)


def _free_name(claims: dict[str, Any]) -> str:
    subject = str(claims["sub"])
    name = re.sub(r"[^\w.@+-]", "-", str(claims.get("preferred_username") or claims.get("email") or subject))[:140]
    taken = name.lower() == people.OPERATOR or User.objects.filter(username__iexact=name).exists()
    return f"{name}-{sha256(subject.encode()).hexdigest()[:8]}" if taken else name
