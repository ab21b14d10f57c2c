"""Changing a group's policy: draft, publish, roll out, roll back."""

import json
from collections.abc import Collection

from django.core.exceptions import PermissionDenied
from django.db.models import Max
from django.utils import timezone

from agent.settings.lint import errors
from governance.accounts.models import User
from governance.accounts.roles import ADMINS
from governance.audit.log import Actor, record
from governance.errors import Conflict, Refused
from governance.events import Event
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from policies.bundles.checks import check
from policies.bundles.publish import Publisher
from policies.bundles.tasks import schedule_expiry
from policies.models import HostGroup, PolicyRevision
from policies.policy.document import PROMOTION_WARNING, Policy


@exclusive()
def draft(actor: Actor, group: HostGroup, policy: Policy, note: str = "", base: int | None = None) -> PolicyRevision:
    """Save a policy from `schema.revised` as a revision that no host has yet.

    `base` is the id of the revision that was live when its author began.
    """
    group.refresh_from_db()
    if base not in (None, group.revision_id):
        raise Conflict("Another revision was published while you were editing. Start again from the live policy.")
    number = (group.revisions.aggregate(last=Max("number"))["last"] or 0) + 1
    revision = group.revisions.create(
        number=number, document=policy.to_document(), note=note, author=str(actor), replaces=group.revision
    )
    before, after = changed_fields(group.policy, policy)
    record(actor, Event.POLICY_DRAFT, revision, before=before, after=after)
    return revision


@exclusive()
def discard(actor: Actor, revision: PolicyRevision) -> None:
    revision.refresh_from_db()
    if revision.published_at:
        raise Conflict(f"Revision {revision.number} has been published, so it stays in the history.")
    record(actor, Event.POLICY_DISCARD, revision)
    revision.delete()


def changed_fields(old: Policy, new: Policy) -> tuple[dict[str, object], dict[str, object]]:
    before, after = old.to_document(), new.to_document()
    names = [name for name in after if not same_json(before[name], after[name])]
    return {name: before[name] for name in names}, {name: after[name] for name in names}


def same_json(one: object, other: object) -> bool:
    """Python has 1 == True; the client does not."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def is_outdated(revision: PolicyRevision) -> bool:
    """A draft that was written before another was published would silently undo that one."""
    return not revision.published_at and revision.replaces_id != revision.group.revision_id


@exclusive()
def publish(
    actor: Actor,
    revision: PolicyRevision,
    *,
    percent: int = 100,
    accept_promotion: bool = False,
    tolerate: Collection[str] = (),
) -> None:
    """Send a revision to `percent` of its group. `tolerate` names codes of problems that should not stop it."""
    revision.refresh_from_db()
    group = revision.group = HostGroup.objects.get(pk=revision.group_id)
    _check_percent(percent)
    if revision == group.revision:
        raise Conflict(f"Revision {revision.number} is already live.")
    if revision == group.candidate:
        roll_out(actor, group, percent)
        return
    if is_outdated(revision):
        raise Conflict(f"The policy has changed since revision {revision.number} was written. Edit the live one anew.")
    if group.candidate and percent < 100:
        raise Conflict(f"Revision {group.candidate.number} is rolling out. Finish it or roll it back first.")
    if promoted := revision.policy.promotes_beyond(group.policy):
        if isinstance(actor, User) and not actor.has_role(ADMINS):
            raise PermissionDenied("Only an admin can promote a mod.")
        if not accept_promotion:
            raise Refused(f"This promotes {', '.join(promoted)}. {PROMOTION_WARNING} Confirm with accept_promotion.")
    publisher = Publisher()
    problems = errors(check(publisher.compiled(revision), group.policy))
    if problems := [problem for problem in problems if problem.code not in tolerate]:
        raise Refused(" ".join(map(str, problems)))

    revision.published_at, revision.replaces = timezone.now(), group.revision
    revision.save(update_fields=["published_at", "replaces"])
    _switch(actor, group, Event.POLICY_PUBLISH, revision, percent, publisher)


@exclusive()
def roll_out(actor: Actor, group: HostGroup, percent: int) -> None:
    """Widen or narrow the rollout. At 100 the candidate becomes the group's policy."""
    group.refresh_from_db()
    _check_percent(percent)
    if not group.candidate:
        raise Conflict(f"No rollout is under way in {group}.")
    if percent != group.rollout_percent:
        _switch(actor, group, Event.POLICY_ROLLOUT, group.candidate, percent, Publisher())


@exclusive()
def roll_back(actor: Actor, group: HostGroup, expected: int | None = None) -> PolicyRevision:
    """End the rollout, or else return to the revision before. Revocations made since then still hold.

    `expected` is the number of the revision to return to, so that a repeated request cannot go back twice.
    """
    group.refresh_from_db()
    target = group.rollback_target
    if target is None:
        raise Conflict(f"{group} has no earlier revision.")
    if expected not in (None, target.number):
        raise Conflict(f"A rollback now leads to revision {target.number}, not {expected}.")
    _switch(actor, group, Event.POLICY_ROLLBACK, target, 100, Publisher())
    return target


def _check_percent(percent: int) -> None:
    if not 1 <= percent <= 100:
        raise Refused("A rollout reaches from 1 to 100 percent of a group.")


def _switch(
    actor: Actor, group: HostGroup, action: Event, revision: PolicyRevision, percent: int, publisher: Publisher
) -> None:
    withdrawn = group.candidate if group.candidate != revision else None
    before, after = changed_fields(withdrawn.policy if withdrawn else group.policy, revision.policy)
    before |= _position(group)
    narrows = percent < group.rollout_percent
    if percent == 100:
        group.revision, group.candidate, group.rollout_percent = revision, None, 0
    else:
        group.candidate, group.rollout_percent = revision, percent
    verb = "rolled back to" if action == Event.POLICY_ROLLBACK else "published"
    summary = f"{actor} {verb} revision {revision.number} for {percent}% of {group}"
    publisher.publish(group, summary, hosts_move_back=narrows)
    schedule_expiry()
    record(actor, action, group, before=before, after=after | _position(group))
    notify(Event.POLICY_PUBLISHED, summary, group.get_absolute_url(), group=group.name, **_position(group))


def _position(group: HostGroup) -> dict[str, object]:
    return {
        "revision": group.revision and group.revision.number,
        "candidate": group.candidate and group.candidate.number,
        "rollout_percent": group.rollout_percent,
    }
