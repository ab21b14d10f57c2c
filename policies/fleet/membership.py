"""Moving a host between groups, cutting it off, and forgetting it."""

from uuid import uuid4

from django.utils import timezone

from governance.audit.log import Actor, record, save_changes
from governance.errors import Conflict
from governance.events import Event
from governance.write_lock import exclusive
from policies.models import AccessVersion, Host, HostGroup


def host_actor(host: Host) -> str:
    return f"(host {host.name} #{host.pk})"


@exclusive()
def move(actor: Actor, host: Host, group: HostGroup) -> None:
    """The host takes the new group's bundle at its next poll, and is behind until then."""
    if Host.objects.filter(pk=host.pk, cut_off_at__isnull=False).exists():
        raise Conflict(f"The access of {host} is revoked. Enrol it again with a token of {group}.")
    if save_changes(actor, Event.HOST_MOVE, host, {"group": group}):
        access_changed()


@exclusive()
def cut_off(actor: Actor, host: Host, action: Event = Event.HOST_CUT_OFF) -> None:
    """Ends both of the host's tokens. It keeps enforcing its last policy, and what it reported is kept."""
    host.refresh_from_db()
    if not host.cut_off_at:
        save_changes(actor, action, host, {"cut_off_at": timezone.now()})
        access_changed()


@exclusive()
def delete(actor: Actor, host: Host) -> None:
    """Forgets the host and all that it reported."""
    record(actor, Event.HOST_DELETE, host, before={"group": host.group.name})
    host.delete()
    access_changed()


def access_changed() -> None:
    """Make every web process read the hosts again."""
    # Random rather than counted, so that a restored database never repeats one that a web process has seen.
    AccessVersion.objects.update_or_create(pk=1, defaults={"value": uuid4().hex})
