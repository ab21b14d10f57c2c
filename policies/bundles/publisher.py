"""Compiles a group's live revisions into drafts of its bundles, and notes on the group what it found."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version

from governance.events import Event
from governance.site import site_url
from governance.webhooks.delivery import notify
from policies.bundles import guards, parts, signing, trees
from policies.bundles.compile import Compiled, promoted_part
from policies.bundles.issuing import POLICY, Draft, Order, issue
from policies.bundles.parts import Piece
from policies.bundles.snapshot import Snapshot
from policies.models import Bundle, HostGroup, PartTree, PolicyRevision
from policies.policy.admission import guard_marketplace_files
from policies.policy.document import expiry

# What compiling finds out about a group.
FINDINGS = ["warnings", "named_plugins", "next_expiry", "built_with", "stale", "publish_error"]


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
        """Compile the group's live revisions, and set its `FINDINGS` without saving them."""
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
        note_failure(group, tree_errors(drafts, self._trees))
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


def tree_errors(drafts: Sequence[Draft], by_name: Mapping[str, PartTree]) -> str:
    failed = {name for draft in drafts for name in draft.parts if name in by_name and by_name[name].error}
    return " ".join(f"{name} could not be rebuilt: {by_name[name].error}." for name in sorted(failed))


def note_failure(group: HostGroup, message: str) -> None:
    """Sets or clears the group's error. With one it stays stale, so the schedule keeps trying."""
    if message and message != group.publish_error:
        summary = f"The hosts of {group} are not getting policy changes: {message}"
        notify(Event.POLICY_FAILED, summary, group.get_absolute_url(), group=group.name)
    group.stale, group.publish_error = bool(message), message


def built_with() -> str:
    inputs = [version("modgate"), site_url(), signing.public_key(), guard_marketplace_files()]
    return sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
