"""Issuing bundles: compiling each group's live revisions, signing them, and retiring what they replace."""

import json
import logging
from hashlib import sha256
from importlib.metadata import version

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from governance.audit.log import SYSTEM, Actor, record
from governance.events import Event
from governance.site import site_url
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from marketplace.models import Revocation
from policies.bundles import signing
from policies.bundles.compile import Compiled
from policies.bundles.epoch import Issued, Terms, next_epochs
from policies.bundles.snapshot import Snapshot
from policies.models import Bundle, HostGroup, PolicyRevision, PublishedRevocation
from policies.policy.admission import guard_marketplace_files
from policies.policy.document import expiry

log = logging.getLogger(__name__)

# Enough for a web node whose cache is a few changes behind. Revisions, not bundles, are the history.
BUNDLES_KEPT = 6


class Publisher:
    """Publishes groups against one snapshot. Use it inside `exclusive()`, after the changes that it should carry."""

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.public_key = signing.public_key()
        self.built_with = built_with()
        self._compiled: dict[str, Compiled] = {}

    def compiled(self, revision: PolicyRevision) -> Compiled:
        key = json.dumps(revision.document, sort_keys=True)
        if key not in self._compiled:
            self._compiled[key] = Compiled(revision.policy, self.snapshot)
        return self._compiled[key]

    def publish(self, group: HostGroup, reason: str, *, hosts_move_back: bool = False, reissue: bool = False) -> None:
        """Bring the group's bundles in line with its revisions, and save it.

        `hosts_move_back` says that some hosts leave the candidate for the stable revision, whose serial must then
        overtake the one that they hold. `reissue` says that hosts may hold bundles that the database has forgotten,
        so no epoch can be kept.
        """
        held = group.live_bundles()
        wanted = [
            (revision.pk, self.compiled(revision).fingerprint, self.public_key) for revision in group.live_revisions
        ]
        if reissue or hosts_move_back or wanted != [(old.revision_id, old.fingerprint, old.public_key) for old in held]:
            self._replace(group, [] if reissue else held, reason, hosts_move_back)

        selections = [self.compiled(revision).selection for revision in group.live_revisions]
        warnings = list(dict.fromkeys(str(problem) for selection in selections for problem in selection.problems))
        if news := sorted({*warnings} - {*group.warnings}):
            summary = f"The policy of {group} cannot be followed as written. {' '.join(news)}"
            notify(Event.POLICY_DEGRADED, summary, group.get_absolute_url(), group=group.name, warnings=news)
        group.warnings, group.stale, group.publish_error, group.built_with = warnings, False, "", self.built_with
        group.next_expiry = min((expiry(item) for each in selections for item in each.exceptions), default=None)
        group.save()
        group.marketplaces.set({offer.marketplace for each in selections for offer in each.offers.values()})
        self._note_revocations(group)

    def _replace(self, group: HostGroup, held: list[Bundle], reason: str, hosts_move_back: bool) -> None:
        """Both bundles are always issued together, the candidate last, so no host is ever sent a lower serial."""
        serial, live = _next_serial(group), group.live_revisions
        before = [Issued(Terms(old.revision.policy.mode, old.admit_list), old.epoch) for old in held]
        epochs = next_epochs(before, [self.compiled(revision).terms for revision in live], serial, hosts_move_back)
        group.bundle, group.candidate_bundle = self._issue(group, live[0], serial, epochs[0], reason), None
        if group.candidate:
            group.candidate_bundle = self._issue(group, group.candidate, serial + 1, epochs[1], reason)
        group.save(update_fields=["bundle", "candidate_bundle"])
        superseded = list(group.bundles.values_list("pk", flat=True)[BUNDLES_KEPT:])
        Bundle.objects.filter(pk__in=superseded).only("pk").delete()

    def _issue(self, group: HostGroup, revision: PolicyRevision, serial: int, epoch: int, reason: str) -> Bundle:
        compiled = self.compiled(revision)
        return Bundle.objects.create(
            group=group,
            revision=revision,
            serial=serial,
            epoch=epoch,
            etag=f"{serial}-{compiled.fingerprint[:16]}",
            fingerprint=compiled.fingerprint,
            public_key=self.public_key,
            reason=reason[:200],
            admit_list=compiled.admit_list,
            signed=signing.sign(compiled.bundle(str(group.uid), serial, epoch)),
        )

    @staticmethod
    def _note_revocations(group: HostGroup) -> None:
        if new := Revocation.objects.exclude(publications__group=group).values_list("pk", flat=True):
            serial = group.live_bundles()[0].serial
            PublishedRevocation.objects.bulk_create(
                PublishedRevocation(revocation_id=pk, group=group, serial=serial) for pk in new
            )


def _next_serial(group: HostGroup) -> int:
    """The time in microseconds, so serials keep growing after a restore; and never a step back if the clock is."""
    highest = Bundle.objects.values_list("serial", flat=True).first() or 0
    return max(highest + 1, group.highest_serial_seen + 1, int(timezone.now().timestamp() * 1_000_000))


def built_with() -> str:
    inputs = [version("modgate"), site_url(), signing.public_key(), guard_marketplace_files()]
    return sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def outdated() -> QuerySet[HostGroup]:
    expired = Q(next_expiry__lte=timezone.now())
    return HostGroup.objects.filter(Q(stale=True) | expired | ~Q(built_with=built_with()))


@exclusive()
def republish(groups: QuerySet[HostGroup], reason: str, *, reissue: bool = False) -> list[str]:
    """Publish each group anew, and return the failures. One never undoes the caller's change or stops the rest."""
    publisher, failures = None, []
    for group in groups.select_related("revision", "candidate"):
        try:
            with transaction.atomic():
                publisher = publisher or Publisher()
                publisher.publish(group, reason, reissue=reissue)
        except Exception as error:
            log.exception("Could not publish the bundles of %s", group)
            failures.append(f"{group}: {error}")
            _note_failure(group, str(error))
    return failures


def _note_failure(group: HostGroup, message: str) -> None:
    """The group stays stale, so the schedule keeps trying."""
    row = HostGroup.objects.filter(pk=group.pk)
    if not row.filter(publish_error=message).exists():
        summary = f"The hosts of {group} are not getting policy changes: {message}"
        notify(Event.POLICY_FAILED, summary, group.get_absolute_url(), group=group.name)
    row.update(stale=True, publish_error=message)


@exclusive()
def outrun(group_id: int, serial: int) -> None:
    """A host has proved that it holds a later bundle than the database knows, as after a restore. Overtake it."""
    behind = HostGroup.objects.filter(pk=group_id).exclude(bundles__serial__gte=serial)
    if group := behind.first():
        record(SYSTEM, Event.BUNDLE_REISSUE, group, after={"serial_on_a_host": serial})
        behind.update(highest_serial_seen=serial)
        republish(HostGroup.objects.filter(pk=group_id), "A host held a later bundle than the database", reissue=True)


@exclusive()
def reissue_all(actor: Actor) -> list[str]:
    record(actor, Event.BUNDLE_REISSUE)
    return republish(HostGroup.objects.all(), "Reissued", reissue=True)


@exclusive()
def rotate_signing_key(actor: Actor) -> list[str]:
    """The old key endorses the new one in every later bundle, so hosts follow however long they were away."""
    old = signing.public_key()
    signing.add_key()
    record(actor, Event.SIGNING_KEY_ROTATE, before={"public_key": old}, after={"public_key": signing.public_key()})
    return republish(HostGroup.objects.all(), "The signing key was rotated")
