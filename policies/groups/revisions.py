"""Changing a group's policy: draft, publish, roll out, roll back."""

from collections.abc import Collection

from django.core.exceptions import PermissionDenied
from django.db.models import Max
from django.utils import timezone

from agent.settings.lint import errors
from agent.settings.problem import Problem
from governance.accounts.models import User
from governance.accounts.roles import ADMINS
from governance.audit.log import Actor, record
from governance.errors import Conflict, Refused
from governance.events import Event
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from policies.bundles.checks import check
from policies.bundles.publisher import Publisher
from policies.bundles.tasks import schedule_expiry
from policies.groups.names import MISSPELT, KnownNames
from policies.models import Guard, HostGroup, PolicyRevision
from policies.policy.document import PROMOTION_WARNING, Document, Policy
from policies.policy.edits import changed_fields, merged
from policies.policy.schema import revised


@exclusive()
def draft(
    actor: Actor, group: HostGroup, policy: Policy, note: str = "", base: int | None = None, guard: Guard | None = None
) -> PolicyRevision:
    """Save a policy from `schema.revised` as a revision that no host has yet.

    `base` is the id of the group's newest revision when the author began. Without `guard`, it keeps that one's.
    """
    group.refresh_from_db()
    start = group.newest_revision
    if base not in (None, start.pk):
        raise Conflict("Another revision was published while you were editing. Open the editor again to start from it.")
    policy = KnownNames().respelt(policy)
    number = (group.revisions.aggregate(last=Max("number"))["last"] or 0) + 1
    revision = group.revisions.create(
        number=number,
        document=policy.to_document(),
        note=note,
        guard=guard or start.guard,
        author=str(actor),
        replaces=start,
    )
    before, after = differences(start, revision)
    record(actor, Event.POLICY_DRAFT, revision, before=before, after=after)
    return revision


def differences(old: PolicyRevision, new: PolicyRevision) -> tuple[Document, Document]:
    """The old and the new values of the fields that differ, with `guard` among them."""
    before, after = changed_fields(old.policy, new.policy)
    if old.guard_id != new.guard_id:
        before["guard"], after["guard"] = str(old.guard), str(new.guard)
    return before, after


def starting_guard(revision: PolicyRevision) -> Guard | None:
    """The guard that a draft brings, if it changes it. An edit of any other revision keeps the group's newest."""
    is_new = revision.state == "draft" and revision.replaces and revision.guard_id != revision.replaces.guard_id
    return revision.guard if is_new else None


def starting_policy(revision: PolicyRevision) -> Policy:
    """What "Edit from here" starts with. Only going back to a superseded revision leaves out later changes."""
    newest = revision.group.newest_revision.policy
    if revision.state == "superseded":
        return revision.policy
    if revision.state == "draft":
        return merged(revision.replaces.policy if revision.replaces else newest, revision.policy, newest)
    return newest


@exclusive()
def rebase(actor: Actor, revision: PolicyRevision) -> PolicyRevision:
    """A new draft that makes an outdated draft's changes to the group's newest revision."""
    revision = PolicyRevision.objects.get(pk=revision.pk)
    if not revision.is_outdated:
        raise Conflict(f"Revision {revision.number} is not an outdated draft.")
    policy = revised(Policy(), starting_policy(revision).to_document())
    return draft(actor, revision.group, policy, revision.note, guard=starting_guard(revision))


@exclusive()
def discard(actor: Actor, revision: PolicyRevision) -> None:
    revision.refresh_from_db()
    if revision.published_at:
        raise Conflict(f"Revision {revision.number} has been published, so it stays in the history.")
    record(actor, Event.POLICY_DISCARD, revision)
    revision.delete()


@exclusive()
def publish(
    actor: Actor,
    revision: PolicyRevision,
    *,
    percent: int = 100,
    accept_promotion: bool = False,
    accept_names: bool = False,
    replace_rollout: bool = False,
    base: int | None = None,
    tolerate: Collection[str] = (),
) -> list[Problem]:
    """Send a revision to `percent` of its group. Returns the problems that did not stop it.

    `tolerate` names codes of errors that should not stop it. For `base`, see `_check_unchanged`.
    """
    revision.refresh_from_db()
    group = revision.group = HostGroup.objects.get(pk=revision.group_id)
    _check_percent(percent)
    if revision == group.revision:
        raise Conflict(f"Revision {revision.number} is already live.")
    if revision == group.candidate:
        roll_out(actor, group, percent)
        return []
    if revision.is_outdated:
        raise Conflict(
            f"The policy has changed since revision {revision.number} was written, and publishing it would undo that. "
            "Use Edit from here, or rebase/ in the API, to make its changes to the present policy."
        )
    _check_unchanged(group, base)
    if group.candidate and percent < 100 and not replace_rollout:
        raise Conflict(
            f"Revision {group.candidate.number} is rolling out. Finish it, roll it back, or use replace_rollout."
        )
    if promoted := revision.policy.promotes_beyond(group.policy):
        if isinstance(actor, User) and not actor.has_role(ADMINS):
            raise PermissionDenied("Only an admin can promote a mod.")
        if not accept_promotion:
            raise Refused(f"This promotes {', '.join(promoted)}. {PROMOTION_WARNING} Confirm with accept_promotion.")
    publisher = Publisher()
    problems = check(publisher.compiled(revision), group.policy)
    problems += KnownNames().problems(revision.policy, group.newest_revision.policy)
    misspelt = [problem for problem in problems if problem.code == MISSPELT]
    if faults := [problem for problem in errors(problems) if problem.code not in tolerate]:
        raise Refused(" ".join(map(str, faults + misspelt)))
    if misspelt and not accept_names:
        raise Refused(f"{' '.join(map(str, misspelt))} If the spelling is right, confirm with accept_names.")

    revision.published_at, revision.replaces = timezone.now(), group.revision
    revision.save(update_fields=["published_at", "replaces"])
    _switch(actor, group, Event.POLICY_PUBLISH, revision, percent, publisher)
    return problems


@exclusive()
def roll_out(actor: Actor, group: HostGroup, percent: int, base: int | None = None) -> None:
    """Widen or narrow the rollout. At 100 the candidate becomes the group's policy."""
    group.refresh_from_db()
    _check_percent(percent)
    if not group.candidate:
        raise Conflict(f"No rollout is under way in {group}.")
    _check_unchanged(group, base)
    if percent != group.rollout_percent:
        _switch(actor, group, Event.POLICY_ROLLOUT, group.candidate, percent, Publisher())


@exclusive()
def roll_back(actor: Actor, group: HostGroup, expected: int | None = None, base: int | None = None) -> PolicyRevision:
    """End the rollout, or else return to the revision before. Revocations made since then still hold.

    `expected` is the number of the revision to return to, so that a repeated request cannot go back twice.
    """
    group.refresh_from_db()
    target = group.rollback_target
    if target is None:
        raise Conflict(f"{group} has no earlier revision.")
    if expected not in (None, target.number):
        raise Conflict(f"A rollback now leads to revision {target.number}, not {expected}.")
    _check_unchanged(group, base)
    _switch(actor, group, Event.POLICY_ROLLBACK, target, 100, Publisher())
    return target


def _check_unchanged(group: HostGroup, base: int | None) -> None:
    """`base` is the id of the newest revision that the caller saw, so that nobody undoes a change unseen."""
    if base not in (None, group.newest_revision.pk):
        raise Conflict(f"The policy changed to revision {group.newest_revision.number} meanwhile. Look at it first.")


def _check_percent(percent: int) -> None:
    if not 1 <= percent <= 100:
        raise Refused("A rollout reaches from 1 to 100 percent of a group.")


def _switch(
    actor: Actor, group: HostGroup, action: Event, revision: PolicyRevision, percent: int, publisher: Publisher
) -> None:
    withdrawn = group.candidate if group.candidate != revision else None
    before, after = differences(withdrawn or group.revision or revision, revision)
    before |= _position(group)
    narrows = percent < group.rollout_percent
    if percent == 100:
        left_behind = [group.revision.number] if group.revision and action != Event.POLICY_ROLLBACK else []
        group.rollback_path = [number for number in group.rollback_path + left_behind if number != revision.number]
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
