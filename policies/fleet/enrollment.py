"""Enrolment tokens, and letting hosts in with one."""

from dataclasses import dataclass
from datetime import datetime

from django.core.exceptions import PermissionDenied
from django.db.models import F
from django.utils import timezone

from governance.audit.log import Actor, record, save_changes
from governance.errors import Refused
from governance.events import Event
from governance.keys import hash_token, new_token
from governance.write_lock import exclusive
from policies.fleet.credentials import HOST_GIT_PREFIX
from policies.fleet.membership import access_changed, host_actor
from policies.models import EnrollmentToken, Host, HostGroup


@dataclass(frozen=True)
class Enrolled:
    host: Host
    token: str
    git_token: str


@exclusive()
def issue_token(
    actor: Actor,
    group: HostGroup | None = None,
    *,
    description: str = "",
    quota: int = EnrollmentToken.QUOTA,
    expires_at: datetime | None = None,
) -> tuple[EnrollmentToken, str]:
    """The token, and its secret to show once."""
    expires_at = expires_at or timezone.now() + EnrollmentToken.LIFETIME
    if expires_at <= timezone.now():
        raise Refused("The token's expiry must be in the future.")
    secret, token_hash = new_token("mge")
    token = EnrollmentToken(token_hash=token_hash, created_by=str(actor))
    fields = {"group": group or HostGroup.default(), "description": description, "quota": quota}
    save_changes(actor, Event.ENROLLMENT_TOKEN_CREATE, token, fields | {"expires_at": expires_at})
    return token, secret


@exclusive()
def revoke_token(actor: Actor, token: EnrollmentToken) -> None:
    """Stops further enrolments. Hosts that used it have their own tokens, and keep them."""
    token.refresh_from_db()
    if not token.revoked_at:
        save_changes(actor, Event.ENROLLMENT_TOKEN_REVOKE, token, {"revoked_at": timezone.now()})


@exclusive()
def enroll(secret: str, name: str, previous_token: str = "") -> Enrolled:
    """A host that shows its previous token keeps its record, and that token stops working."""
    token = EnrollmentToken.objects.select_related("group").filter(token_hash=hash_token(secret)).first()
    if not token:
        raise PermissionDenied("This is not an enrolment token of this server.")
    if token.state != "active":
        why = {"revoked": "was revoked", "expired": "has expired"}.get(token.state, "has used up its quota")
        raise PermissionDenied(f"This enrolment token {why}. Ask an admin for a new one.")
    if not name.strip():
        raise Refused("The host needs a name.")
    EnrollmentToken.objects.filter(pk=token.pk).update(uses=F("uses") + 1)

    host = Host.objects.active().filter(token_hash=hash_token(previous_token)).first() or Host()
    if host.pk:
        access_changed()
    agent_token, host.token_hash = new_token("mga")
    git_token, host.git_token_hash = new_token(HOST_GIT_PREFIX)
    host.name, host.group, host.enrollment_token, host.last_seen_at = name, token.group, token, timezone.now()
    host.save()
    record(host_actor(host), Event.HOST_ENROLL, host, after={"group": token.group.name, "enrollment_token": token.pk})
    return Enrolled(host, agent_token, git_token)
