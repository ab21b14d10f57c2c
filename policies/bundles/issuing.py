"""Signs and stores new bundles for many groups in a fixed number of queries."""

import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import Max, OuterRef, Subquery
from django.utils import timezone

from agent.protocol.bundle import Manifest
from agent.protocol.parts import REVOCATIONS
from marketplace.models import Revocation
from policies.bundles import signing
from policies.bundles.compile import epoch_settings
from policies.bundles.epoch import Issued, Terms, next_epochs
from policies.bundles.parts import Piece
from policies.models import Bundle, HostGroup, IssuedSerials, PartTree, PublishedRevocation

POLICY = "policy"  # the name of a group's own part


class Draft(NamedTuple):
    """A bundle before it has a serial and an epoch."""

    revision_id: int
    parts: Mapping[str, str]
    tightenings: Mapping[str, int]

    @classmethod
    def of(cls, bundle: Bundle) -> "Draft":
        return cls(bundle.revision_id, bundle.parts, bundle.tightenings)

    @property
    def terms(self) -> Terms:
        return Terms(Piece(self.parts[POLICY]), self.tightenings)

    def following(self, trees: Mapping[str, PartTree]) -> "Draft":
        """The same policy over the trees as they are now."""
        parts = {name: trees[name].root if name in trees else part for name, part in self.parts.items()}
        counts = {name: trees[name].tightenings if name in trees else n for name, n in self.tightenings.items()}
        return Draft(self.revision_id, parts, counts)


class Order(NamedTuple):
    """What one group should have. Each list has the stable bundle, then the candidate's if there is one."""

    group: HostGroup
    held: Sequence[Bundle]
    drafts: Sequence[Draft]
    # Some hosts leave the candidate for the stable revision, whose serial must then overtake the one that they hold.
    hosts_move_back: bool = False
    # Hosts may hold bundles that the database has forgotten, so no epoch can be kept.
    reissue: bool = False

    def is_met(self, public_key: str) -> bool:
        unchanged = list(self.drafts) == [Draft.of(old) for old in self.held if old.public_key == public_key]
        return unchanged and not (self.hosts_move_back or self.reissue)


def issue(orders: Sequence[Order], reason: str) -> None:
    """Replace the bundles that differ from their drafts. Call it under the write lock, once the parts are stored."""
    public_key, sign = signing.public_key(), signing.signer()
    if not (orders := [order for order in orders if not order.is_met(public_key)]):
        return
    last_revocation = _last_revocation()
    serial = _next_serial(max(order.group.highest_serial_seen for order in orders))
    issued: list[list[Bundle]] = []
    for order in orders:
        before = [] if order.reissue else [Issued(Draft.of(old).terms, old.epoch) for old in order.held]
        epochs = next_epochs(before, [draft.terms for draft in order.drafts], serial, order.hosts_move_back)
        issued.append([])
        # Both bundles are always issued together, the candidate last, so no host is ever sent a lower serial.
        for draft, epoch in zip(order.drafts, epochs, strict=True):
            manifest = Manifest(str(order.group.uid), serial, dict(draft.parts), epoch_settings(epoch))
            bundle = Bundle(group=order.group, revision_id=draft.revision_id, serial=serial, epoch=epoch)
            bundle.public_key, bundle.reason, bundle.tightenings = public_key, reason[:200], draft.tightenings
            bundle.last_revocation = last_revocation or _carried(order)
            # A change in the ETag's epoch or revocation makes the gateway wake waiting hosts at once.
            bundle.etag, bundle.signed = f"{serial}-{epoch}-{bundle.last_revocation}", sign(manifest)
            issued[-1].append(bundle)
            serial += 1
    Bundle.objects.bulk_create(bundle for bundles in issued for bundle in bundles)
    IssuedSerials.objects.create(first=issued[0][0].serial, last=serial - 1)
    _point_groups_at(issued)
    _note_revocations(orders, issued)


def _next_serial(highest_seen: int) -> int:
    """The time in microseconds, so that serials keep growing after a restore, but always more than the last one."""
    highest = max(IssuedSerials.objects.aggregate(last=Max("last"))["last"] or 0, highest_seen)
    now = int(timezone.now().timestamp() * 1_000_000)
    # The step is random so that a restored database repeats no forgotten serial. A step of 1 marks a candidate.
    return now if now > highest + 1 else highest + 2 + secrets.randbelow(1_000_000)


def _last_revocation() -> int:
    """The newest revocation's id, or 0 while the revocations' tree lags behind the database."""
    if PartTree.objects.filter(name=REVOCATIONS).exclude(error="").exists():
        return 0
    return int(Revocation.objects.aggregate(last=Max("pk"))["last"] or 0)


def _carried(order: Order) -> int:
    """The id of the newest revocation in the group's present bundles."""
    return order.held[0].last_revocation if order.held else 0


def _point_groups_at(issued: list[list[Bundle]]) -> None:
    newest = Bundle.objects.filter(group=OuterRef("pk"), serial__gte=issued[0][0].serial).values("pk")
    groups = HostGroup.objects.filter(pk__in=[bundles[0].group_id for bundles in issued])
    groups.update(
        bundle=Subquery(newest.order_by("serial")[:1]), candidate_bundle=Subquery(newest.order_by("serial")[1:2])
    )
    for stable, *candidate in issued:
        stable.group.bundle, stable.group.candidate_bundle = stable, next(iter(candidate), None)


def _note_revocations(orders: Sequence[Order], issued: list[list[Bundle]]) -> None:
    """Records which serial first brings each new revocation to each group."""
    recent = list(Revocation.objects.filter(pk__gt=min(map(_carried, orders))).values_list("pk", flat=True))
    PublishedRevocation.objects.bulk_create(
        (
            PublishedRevocation(revocation_id=pk, group_id=order.group.pk, serial=bundles[0].serial)
            for order, bundles in zip(orders, issued, strict=True)
            for pk in recent
            if _carried(order) < pk <= bundles[0].last_revocation
        ),
        ignore_conflicts=True,
    )
