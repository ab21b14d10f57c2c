"""Decides which groups need new bundles, and compiles only the policies that a change can affect."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version

from django.db import DatabaseError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from governance.audit.log import SYSTEM, Actor, record
from governance.events import Event
from governance.site import site_url
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from policies.bundles import guards, parts, signing, trees
from policies.bundles.compile import Compiled, promoted_part
from policies.bundles.issuing import POLICY, Draft, Order, issue
from policies.bundles.parts import Piece
from policies.bundles.snapshot import Snapshot
from policies.models import Bundle, HostGroup, PartTree, PolicyRevision
from policies.policy.admission import guard_marketplace_files
from policies.policy.document import expiry

log = logging.getLogger(__name__)


# What compiling finds out about a group.
_FINDINGS = ["warnings", "named_plugins", "next_expiry", "built_with", "stale", "publish_error"]


class Publisher:
    """Compiles groups against one snapshot. Use it inside `exclusive()`, after the changes that it should carry."""

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.built_with = built_with()
        self.pieces: list[Piece] = []  # to store before any bundle names them
        self._compiled: dict[str, Compiled] = {}
        self._trees: dict[str, PartTree] = {}
        self._promoted = cache(promoted_part)

    def compiled(self, revision: PolicyRevision) -> Compiled:
        key = json.dumps(revision.document, sort_keys=True)
        if key not in self._compiled:
            self._compiled[key] = Compiled(revision.policy, self.snapshot)
        return self._compiled[key]

    def publish(self, group: HostGroup, reason: str, *, hosts_move_back: bool = False) -> None:
        """Bring one group's bundles in line with its revisions, and save it. Raises if they cannot be compiled."""
        held = group.live_bundles()
        drafts = self.drafts(group, held)
        group.save()
        parts.store(self.pieces)
        issue([Order(group, held, drafts, hosts_move_back)], reason)

    def drafts(self, group: HostGroup, held: Sequence[Bundle]) -> list[Draft]:
        """Compile the group's live revisions, and set its `_FINDINGS` without saving them."""
        drafts = [self._draft(revision) for revision in group.live_revisions]
        selections = [self.compiled(revision).selection for revision in group.live_revisions]
        if _catalogs(drafts) != _catalogs(held) or not held:
            group.marketplaces.set({offer.marketplace for each in selections for offer in each.offers.values()})
        warnings = list(dict.fromkeys(str(problem) for selection in selections for problem in selection.problems))
        if news := sorted({*warnings} - {*group.warnings}):
            summary = f"The policy of {group} cannot be followed as written. {' '.join(news)}"
            notify(Event.POLICY_DEGRADED, summary, group.get_absolute_url(), group=group.name, warnings=news)
        group.warnings, group.stale, group.built_with = warnings, False, self.built_with
        group.named_plugins = sorted({name for selection in selections for name in selection.named_plugins})
        group.next_expiry = min((expiry(item) for each in selections for item in each.exceptions), default=None)
        _note_failure(group, _tree_errors(drafts, self._trees))
        return drafts

    @cached_property
    def _guards(self) -> tuple[str, set[str]]:
        """The installed guard's hash, and those of all that may be sent."""
        return guards.installed().hash, guards.usable()

    def _draft(self, revision: PolicyRevision) -> Draft:
        compiled = self.compiled(revision)
        installed, usable = self._guards
        pieces = {
            "guard": Piece(revision.guard_id if revision.guard_id in usable else installed),
            POLICY: compiled.policy_part,
        }
        pieces |= {f"promoted:{key}": self._promoted(key, pk) for key, pk in compiled.promoted_releases.items()}
        self.pieces += pieces.values()
        named = {name: piece.hash for name, piece in pieces.items()}
        for tree in compiled.trees:
            if tree.name not in self._trees:
                self._trees[tree.name] = trees.current(tree)
            named[tree.name] = self._trees[tree.name].root
        return Draft(revision.pk, named, {name: self._trees[name].tightenings for name in compiled.binding_trees})


def _catalogs(bundles: Sequence[Draft | Bundle]) -> set[str]:
    return {name for bundle in bundles for name in bundle.parts if name.startswith(trees.CATALOG)}


def _tree_errors(drafts: Sequence[Draft], by_name: Mapping[str, PartTree]) -> str:
    failed = {name for draft in drafts for name in draft.parts if name in by_name and by_name[name].error}
    return " ".join(f"{name} could not be rebuilt: {by_name[name].error}." for name in sorted(failed))


def _note_failure(group: HostGroup, message: str) -> None:
    """Sets or clears the group's error. With one it stays stale, so the schedule keeps trying."""
    if message and message != group.publish_error:
        summary = f"The hosts of {group} are not getting policy changes: {message}"
        notify(Event.POLICY_FAILED, summary, group.get_absolute_url(), group=group.name)
    group.stale, group.publish_error = bool(message), message


def _live_bundles() -> dict[int, list[Bundle]]:
    """By group id."""
    groups = HostGroup.objects.order_by()
    live = Q(pk__in=groups.values("bundle")) | Q(pk__in=groups.values("candidate_bundle"))
    by_group = defaultdict(list)
    for bundle in Bundle.objects.filter(live).order_by("serial"):
        by_group[bundle.group_id].append(bundle)
    return by_group


def lags() -> bool:
    """Whether some bundle names a tree as it no longer is."""
    by_name = PartTree.objects.in_bulk(field_name="name")
    drafts = (Draft.of(bundle) for bundles in _live_bundles().values() for bundle in bundles)
    return any(draft != draft.following(by_name) for draft in drafts)


@exclusive()
def republish(to_compile: QuerySet[HostGroup], reason: str, *, reissue: bool = False) -> list[str]:
    """Compile these groups anew, and point every other group's bundles at the trees as they are now.

    Returns the failures. One never undoes the caller's change, and a group whose policy does not compile keeps its
    last one, so it still gets revocations.
    """
    for attempt, spoils in ((to_compile, to_compile), (to_compile.none(), HostGroup.objects.all())):
        try:
            with transaction.atomic():
                issue(_orders(attempt, reissue), reason)
            break
        except Exception as error:
            log.exception("Could not publish bundles")
            for group in spoils.all():
                _note_failure(group, str(error))
                group.save(update_fields=["stale", "publish_error"])
    failed = HostGroup.objects.exclude(publish_error="").values_list("name", "publish_error")
    return [f"{name}: {error}" for name, error in failed]


def _orders(to_compile: QuerySet[HostGroup], reissue: bool) -> list[Order]:
    held, orders = _live_bundles(), {}
    chosen = list(to_compile.select_related("revision", "candidate"))
    others = list(HostGroup.objects.exclude(pk__in=[group.pk for group in chosen]).defer("named_plugins", "warnings"))
    found = {group: [getattr(group, name) for name in _FINDINGS] for group in chosen}
    if chosen:
        publisher = Publisher()
        for offer in publisher.snapshot.offers.values():
            offer.look_up(name for group in chosen for name in group.named_plugins)
        for group in chosen:
            try:
                drafts = publisher.drafts(group, held[group.pk])
                orders[group] = Order(group, held[group.pk], drafts, reissue=reissue)
            except DatabaseError:  # the transaction cannot go on
                raise
            except Exception as error:
                log.exception("Could not compile the policy of %s", group)
                _note_failure(group, str(error))
        parts.store(publisher.pieces)
    for name, values in zip(_FINDINGS, zip(*found.values(), strict=True), strict=False):
        changed = [group for group, old in zip(chosen, values, strict=True) if getattr(group, name) != old]
        _save(changed, name)

    by_name = PartTree.objects.in_bulk(field_name="name")
    for group in (*chosen, *others):
        if group not in orders:
            drafts = [Draft.of(bundle).following(by_name) for bundle in held[group.pk]]
            orders[group] = Order(group, held[group.pk], drafts, reissue=reissue and group in found and bool(drafts))
            if not group.publish_error and (message := _tree_errors(drafts, by_name)):
                _note_failure(group, message)
                group.save(update_fields=["stale", "publish_error"])
    return list(orders.values())


def _save(groups: Sequence[HostGroup], field: str) -> None:
    """One query for each distinct value, since one decision tells many groups the same thing."""
    alike = defaultdict(list)
    for group in groups:
        alike[repr(getattr(group, field))].append(group)
    for same in alike.values():
        HostGroup.objects.filter(pk__in=[group.pk for group in same]).update(**{field: getattr(same[0], field)})


def built_with() -> str:
    inputs = [version("modgate"), site_url(), signing.public_key(), guard_marketplace_files()]
    return sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def outdated() -> QuerySet[HostGroup]:
    expired = Q(next_expiry__lte=timezone.now())
    return HostGroup.objects.filter(Q(stale=True) | expired | ~Q(built_with=built_with()))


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
