"""Decides which groups need new bundles, and compiles only the policies that a change can affect."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from django.db import DatabaseError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from governance.audit.log import SYSTEM, Actor, record
from governance.events import Event
from governance.write_lock import exclusive
from policies.bundles import parts, signing
from policies.bundles.issuing import Draft, Order, issue
from policies.bundles.publisher import FINDINGS, Publisher, built_with, note_failure, tree_errors
from policies.models import Bundle, HostGroup, PartTree

log = logging.getLogger(__name__)


def _save_failure(groups: Iterable[HostGroup], message: str) -> None:
    for group in groups:
        note_failure(group, message)
        group.save(update_fields=["stale", "publish_error"])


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
    if error := _try_issuing(to_compile, reason, reissue):
        _save_failure(to_compile.all(), error)
        if error := _try_issuing(to_compile.none(), reason, reissue):  # without compiling, revocations may still go out
            _save_failure(HostGroup.objects.all(), error)
    failed = HostGroup.objects.exclude(publish_error="").values_list("name", "publish_error")
    return [f"{name}: {error}" for name, error in failed]


def _try_issuing(to_compile: QuerySet[HostGroup], reason: str, reissue: bool) -> str:
    """Returns what went wrong, if anything did. Nothing is changed then."""
    try:
        with transaction.atomic():
            issue(_orders(to_compile, reissue), reason)
    except Exception as error:
        log.exception("Could not publish bundles")
        return str(error) or repr(error)
    return ""


def _orders(to_compile: QuerySet[HostGroup], reissue: bool) -> list[Order]:
    """One for every group. A group that is not compiled keeps its policy, over the trees as they are now."""
    held = _live_bundles()
    chosen = list(to_compile.select_related("revision", "candidate"))
    others = list(HostGroup.objects.exclude(pk__in=[group.pk for group in chosen]).defer("named_plugins", "warnings"))
    drafts = _compile(chosen, held) if chosen else {}
    by_name = PartTree.objects.in_bulk(field_name="name")
    for group in (*chosen, *others):
        if group not in drafts:
            drafts[group] = [Draft.of(bundle).following(by_name) for bundle in held[group.pk]]
            if not group.publish_error and (message := tree_errors(drafts[group], by_name)):
                _save_failure([group], message)
    reissued = {group for group in chosen if reissue and drafts[group]}
    return [Order(group, held[group.pk], wanted, reissue=group in reissued) for group, wanted in drafts.items()]


def _compile(groups: list[HostGroup], held: Mapping[int, list[Bundle]]) -> dict[HostGroup, list[Draft]]:
    """Returns the drafts of the groups that compile. Stores their parts, and every group's `FINDINGS`."""
    before = {name: [getattr(group, name) for group in groups] for name in FINDINGS}
    publisher, drafts = Publisher(), {}
    for offer in publisher.snapshot.offers.values():
        offer.look_up(name for group in groups for name in group.named_plugins)
    for group in groups:
        try:
            drafts[group] = publisher.drafts(group, held[group.pk])
        except DatabaseError:  # the transaction cannot go on
            raise
        except Exception as error:
            log.exception("Could not compile the policy of %s", group)
            note_failure(group, str(error) or repr(error))
    parts.store(publisher.pieces)
    for name, values in before.items():
        _save([group for group, old in zip(groups, values, strict=True) if getattr(group, name) != old], name)
    return drafts


def _save(groups: Sequence[HostGroup], field: str) -> None:
    """One query for each distinct value, since one decision tells many groups the same thing."""
    alike = defaultdict(list)
    for group in groups:
        alike[repr(getattr(group, field))].append(group)
    for same in alike.values():
        HostGroup.objects.filter(pk__in=[group.pk for group in same]).update(**{field: getattr(same[0], field)})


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
