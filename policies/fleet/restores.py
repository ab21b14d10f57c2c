"""Learning from hosts what a restored database has forgotten.

A host that meets a lower serial, or a bundle without a revocation that it knows, sends the manifest that it holds,
with the parts that list its revocations. Only this server's own signature is believed, so a host cannot make either up.
"""

from dataclasses import replace

from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse
from django.utils import timezone

from agent.protocol.bundle import Bundle, BundleError, verify
from agent.protocol.parts import REVOCATIONS, assemble, detach
from governance.audit.log import SYSTEM, Actor, record, save_changes
from governance.events import Event
from governance.mail import send_notice
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from marketplace.decisions.revocation import revoke
from marketplace.models import Release, RevokedRelease
from policies.bundles import signing
from policies.bundles.publish import outrun
from policies.fleet.membership import host_actor
from policies.models import Host, HostGroup, LostRevocation

REASON = "Revoked before the database was restored, as a signed bundle on a host shows."


def accept_evidence(host: Host, signed: bytes) -> bool:
    """Whether the bundle is ours. Retired keys do not count: one may have been retired because it leaked."""
    try:
        envelope, parts = detach(signed)
        manifest, _ = verify(envelope, signing.public_key())
        bundle = assemble(replace(manifest, parts={REVOCATIONS: manifest.parts[REVOCATIONS]}), parts)
    except BundleError:
        return False
    with exclusive():
        # Revocations first, so that no bundle that hosts would accept lets those releases run again.
        _recover_revocations(host, bundle)
        for group_id in HostGroup.objects.filter(uid=bundle.group).values_list("pk", flat=True):
            outrun(group_id, bundle.serial)
    return True


def _recover_revocations(host: Host, bundle: Bundle) -> None:
    known = {
        *RevokedRelease.objects.values_list("release__digest", flat=True),
        *LostRevocation.objects.values_list("digest", flat=True),
    }
    lost = LostRevocation.objects.bulk_create(
        LostRevocation(digest=digest, plugin=plugin, reported_by=host)
        for digest, plugin in bundle.revoked.items()
        if digest not in known
    )
    if not lost:
        return
    for revocation in lost:
        record(host_actor(host), Event.REVOCATION_RECOVER, revocation, after={"digest": revocation.digest})
        for release in Release.objects.filter(digest=revocation.digest).defer("files", "report"):
            revoke_if_lost(release)
    summary = (
        f"Hosts know of revocations that the restored database lacked: {', '.join(map(str, lost))}. "
        "Those releases are revoked again. If a whole plugin had been revoked, revoke it again to refuse new releases."
    )
    notify(
        Event.REVOCATION_RECOVERED, summary, reverse("incidents"), releases={item.digest: item.plugin for item in lost}
    )
    send_notice("Revocations were missing after a restore", summary)


@exclusive()
def revoke_if_lost(release: Release) -> None:
    """Also for a release that the backup lacked, when a scan finds it again."""
    if LostRevocation.objects.filter(digest=release.digest).exists() and not release.revocations.exists():
        revoke(SYSTEM, release, REASON)


def lost_revocations() -> QuerySet[LostRevocation]:
    """With `revoked_again`, which is false while the database does not have the release."""
    revoked = RevokedRelease.objects.filter(release__digest=OuterRef("digest"))
    return LostRevocation.objects.annotate(revoked_again=Exists(revoked))


def dismiss(actor: Actor, revocation: LostRevocation) -> None:
    """Stop showing the notice. The release stays revoked."""
    save_changes(actor, Event.REVOCATION_DISMISS_NOTICE, revocation, {"dismissed_at": timezone.now()})
