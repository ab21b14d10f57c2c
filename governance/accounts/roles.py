"""Roles, and the sets of them that pages and endpoints admit."""

from django.db import models


class Role(models.TextChoices):
    ADMIN = "admin"
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    DEVELOPER = "developer"


Roles = frozenset[str]

ADMINS: Roles = frozenset({Role.ADMIN})
REVIEWERS: Roles = ADMINS | {Role.REVIEWER}
AUDITORS: Roles = ADMINS | {Role.AUDITOR}
STAFF: Roles = REVIEWERS | AUDITORS
EVERYONE: Roles = STAFF | {Role.DEVELOPER}


def covers(held: str, wanted: str) -> bool:
    """Return whether the `held` role may do all that the `wanted` role may."""
    return held in (Role.ADMIN, wanted) or wanted == Role.DEVELOPER
