"""Who may read which marketplaces over git."""

import time
from base64 import b64decode
from collections.abc import Container
from datetime import datetime
from functools import lru_cache

from django.conf import settings
from django.db import connection
from django.http import HttpRequest
from django.utils import timezone
from django.utils.module_loading import import_string

from governance.accounts.tokens import authenticate
from governance.web.http import credentials

RECHECK_SECONDS = 5  # for a change that was made in the database by hand


class EveryMarketplace:
    def __contains__(self, marketplace_id: object) -> bool:
        return True


def readable_marketplaces(request: HttpRequest) -> Container[int] | None:
    """The ids that this request may read, or None if it holds nobody's token."""
    token = _token(request)
    if not token:
        return None
    for path in settings.GIT_READERS:
        readable: set[int] | None = import_string(path)(token)
        if readable is not None:
            return readable
    return EveryMarketplace() if _belongs_to_a_person(token) else None


def _belongs_to_a_person(token: str) -> bool:
    """Ending a token or its owner is audited, so an answer holds for as long as the audit log has not moved."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT MIN(audit_head) FROM governance_installation")
        (audit_head,) = cursor.fetchone()
    expiry = _expiry(token, audit_head, int(time.monotonic() / RECHECK_SECONDS))
    return expiry is not None and expiry > timezone.now()


@lru_cache(maxsize=1024)
def _expiry(token: str, audit_head: str, period: int) -> datetime | None:
    """`audit_head` and `period` are only the cache's key."""
    user = authenticate(token)
    return user.token.expires_at if user and user.token else None


def _token(request: HttpRequest) -> str:
    if (login := credentials(request, "basic")) is None:
        return credentials(request) or ""
    try:
        username, _, password = b64decode(login).decode().partition(":")
    except ValueError:
        return ""
    return password or username
