"""Revoking again what was revoked after the backup was made."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from governance.audit.log import SYSTEM, Actor, record, save_changes
from governance.events import Event
from governance.mail import send_notice
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from marketplace.decisions.revocation import revoke, revoke_plugin
from marketplace.models import Plugin, Release, Revocation, RevokedRelease
from policies.fleet.restores.terms import Terms
from policies.models import Host, LostRevocation

REASON = "Revoked after the backup that this database was restored from."


def recover(witness: Actor, held: Terms, as_of: datetime | None, host: Host | None = None) -> list[str]:
    """Revokes what `held` has revoked and the database has not. Returns a sentence for each.

    A plugin can be reinstated, so its revocation is believed only from evidence that is newer than the backup. `as_of`
    is the time of such evidence, and None for older.
    """
    if not (_lost_releases(held) or _lost_plugins(held, as_of)):
        return []
    with exclusive():
        plugins = _lost_plugins(held, as_of)
        lost = LostRevocation.objects.bulk_create(
            LostRevocation(digest=digest, plugin=held.revoked[digest], reported_by=host)
            for digest in _lost_releases(held)
        )
        LostRevocation.objects.filter(plugin__in=plugins).update(whole_plugin=True)
        for plugin in Plugin.objects.filter(name__in=plugins):
            revoke_plugin(SYSTEM, plugin, REASON)
        for revocation in lost:
            record(witness, Event.REVOCATION_RECOVER, revocation, after={"digest": revocation.digest})
            for release in Release.objects.filter(digest=revocation.digest).defer("files", "report"):
                revoke_if_lost(release)
        names = [*map(str, lost), *(f"every release of {plugin}" for plugin in plugins)]
        if names:
            summary = f"The restored database lacked revocations of {', '.join(names)}. They are revoked again."
            releases = {item.digest: item.plugin for item in lost}
            notify(Event.REVOCATION_RECOVERED, summary, reverse("incidents"), releases=releases, plugins=plugins)
            send_notice("Revocations were missing after a restore", summary)
    return [f"Revoked again: {name}." for name in names]


def _lost_releases(held: Terms) -> list[str]:
    known = {
        *RevokedRelease.objects.values_list("release__digest", flat=True),
        *LostRevocation.objects.values_list("digest", flat=True),
    }
    return sorted(held.revoked.keys() - known)


def _lost_plugins(held: Terms, as_of: datetime | None) -> list[str]:
    if not (as_of and held.revoked_plugins):
        return []
    standing_or_lifted_since = Revocation.objects.filter(release=None).exclude(lifted_at__lt=as_of)
    known = {
        *standing_or_lifted_since.values_list("plugin__name", flat=True),
        *LostRevocation.objects.filter(whole_plugin=True).values_list("plugin", flat=True),
    }
    return sorted(held.revoked_plugins - known)


@exclusive()
def revoke_if_lost(release: Release) -> None:
    """Also for a release or a plugin that the backup lacked, when a scan finds it again."""
    plugin = release.plugin
    lost = LostRevocation.objects.filter(Q(digest=release.digest) | Q(plugin=plugin.name, whole_plugin=True))
    for revocation in lost:
        as_a_whole = revocation.whole_plugin and revocation.plugin == plugin.name
        if as_a_whole and not plugin.revocations.filter(release=None).exists():
            revoke_plugin(SYSTEM, plugin, REASON)
        if revocation.digest == release.digest and not release.revocations.exists():
            revoke(SYSTEM, release, REASON)


def lost_revocations() -> QuerySet[LostRevocation]:
    """Each has `revoked_again`, which is false while the database does not have the release."""
    revoked = RevokedRelease.objects.filter(release__digest=OuterRef("digest"))
    return LostRevocation.objects.annotate(revoked_again=Exists(revoked))


def dismiss(actor: Actor, revocation: LostRevocation) -> None:
    """Stop showing the notice. The release stays revoked."""
    save_changes(actor, Event.REVOCATION_DISMISS_NOTICE, revocation, {"dismissed_at": timezone.now()})
