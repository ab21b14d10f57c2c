"""Judges the bundle that a host shows after a restore: what it proves, and whether the host may give it up.

Only this server's present signature is believed. Without it, the host is still compared, but its word revokes nothing
and holds back no other host.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.urls import reverse

from agent.protocol.bundle import BundleError, Manifest, verify
from agent.protocol.parts import detach
from governance.audit.models import AuditEvent
from governance.errors import Refused
from governance.events import Event
from governance.site import site_url
from policies.bundles import signing
from policies.bundles.publish import outrun
from policies.bundles.rollout import bundle_id_for
from policies.fleet.membership import host_actor
from policies.fleet.restores import differences, history, revocations
from policies.fleet.restores.terms import Terms, terms_of
from policies.models import Bundle, Host, HostGroup, Restore


class Verdict(NamedTuple):
    accepted: bool  # whether the signature is ours
    serial: int  # of the bundle that the host's was compared with
    hold: str  # why the host must keep its bundle; empty if it may take that one


def judge(host: Host, body: bytes) -> Verdict:
    manifest, held, verified = _read(body)
    forgotten = history.is_forgotten(manifest.serial)
    restore = history.restore_after(manifest.serial)
    if forgotten:
        backup_end = history.last_serial(below=manifest.serial)
        # A host's unverified word must not make the database keep bundles for restore after restore.
        known = None if verified else history.restore_after(backup_end) or Restore.objects.order_by("pk").last()
        restore = known or history.restore_at(backup_end)
    offered = _offered(host)
    is_own_group = manifest.group == str(offered.group.uid)
    if verified:
        # Revocations first, so that no bundle that hosts would accept lets those releases run again.
        revocations.recover(host_actor(host), held, history.issued_at(manifest.serial) if forgotten else None, host)
        if is_own_group and offered.serial < manifest.serial:
            restore = restore or history.restore_at(history.last_serial())
            outrun(offered.group_id, manifest.serial)
        offered = _offered(host)

    shown = differences.open_in(offered.group)
    if restore and (forgotten or _lost_its_place(host, manifest, offered)):
        found = differences.caused_by(restore, held, offered)
        of_group = verified and forgotten and is_own_group
        count = differences.note(restore, offered.group, found, host.name, verified=verified, of_group=of_group)
    elif shown:
        # This host has been away since before the backup, and must not get what others show was taken back later.
        count = len(shown & terms_of(offered.parts).looser_than(held))
    else:
        count = 0
    hold = (
        f"The server was restored, and its policy is looser than this host's in {count} way{pluralize(count)}. The "
        "host keeps its own, with new revocations, blocks and lockdowns, until an admin decides at "
        f"{site_url()}{reverse('restore')}"
    )
    return Verdict(verified, offered.serial, hold if count else "")


def _read(body: bytes) -> tuple[Manifest, Terms, bool]:
    """The manifest, its terms, and whether it is signed with our present key. A retired one may have leaked."""
    try:
        envelope, parts = detach(body)
        signed = None
        with suppress(BundleError):
            signed, _ = verify(envelope, signing.public_key())
        manifest = signed or Manifest(**json.loads(json.loads(envelope)["payload"]))
        held = terms_of(manifest.parts, parts, trusted=bool(signed))
        if manifest.serial >= 2**63 or not all(isinstance(text, str) for term in held.terms for text in term):
            raise ValueError
    except BundleError as error:
        raise Refused(str(error)) from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Refused("This is not a bundle's manifest with its parts.") from error
    return manifest, held, bool(signed)


def _offered(host: Host) -> Bundle:
    group = HostGroup.objects.get(pk=host.group_id)
    return Bundle.objects.select_related("group").get(pk=bundle_id_for(host.pk, group) or 0)


def _lost_its_place(host: Host, manifest: Manifest, offered: Bundle) -> bool:
    """Whether the host has a known bundle through a forgotten move, or a forgotten widening of a rollout."""
    group = offered.group
    if manifest.group == str(group.uid):
        had_candidate = group.bundles.filter(serial=manifest.serial, revision=group.candidate_id or 0).exists()
        return had_candidate and offered.revision_id != group.candidate_id
    left = {name for uid, name in HostGroup.objects.values_list("uid", "name") if str(uid) == manifest.group}
    moves = AuditEvent.objects.filter(action=Event.HOST_MOVE, target_type="host", target_id=host.pk)
    since = moves.filter(at__gte=history.issued_at(manifest.serial))
    return bool(left) and not any(move.before.get("group") in left for move in since)
