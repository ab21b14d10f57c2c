"""Bringing groups to the guard that an upgrade installed."""

from governance.audit.log import Actor
from governance.errors import Conflict
from governance.write_lock import exclusive
from policies.bundles import guards
from policies.groups import revisions
from policies.models import HostGroup, PolicyRevision


@exclusive()
def draft_new_guard(actor: Actor, group: HostGroup) -> PolicyRevision:
    """A draft that changes only the guard. Asked again, it returns the same draft."""
    group.refresh_from_db()
    guard, newest = guards.installed(), group.newest_revision
    if newest.guard == guard:
        raise Conflict(f"{newest} already has the guard {guard}.")
    if group.candidate:
        raise Conflict(f"{newest} is rolling out. Finish it or roll it back first.")
    drafts = group.revisions.filter(published_at=None, replaces=newest, guard=guard)
    same = next((draft for draft in drafts if draft.policy == newest.policy), None)
    return same or revisions.draft(actor, group, newest.policy, f"Guard {guard}", guard=guard)


@exclusive()
def roll_out_new_guard(actor: Actor, group: HostGroup, percent: int) -> PolicyRevision:
    """Starts the rollout of the installed guard, or changes its percentage."""
    group.refresh_from_db()
    candidate = group.candidate
    is_ours = candidate and candidate.guard == guards.installed() and candidate.policy == group.policy
    revision = candidate if candidate and is_ours else draft_new_guard(actor, group)
    revisions.publish(actor, revision, percent=percent)
    return revision
