"""What a restore would loosen on hosts: finding it, listing it, and an admin's acceptance."""

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from agent.protocol.report import clean_text
from governance.audit.log import SYSTEM, Actor, record
from governance.events import Event
from governance.mail import send_notice
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from marketplace.models import ServedCopy
from policies.bundles.publish import republish
from policies.fleet.restores.terms import Term, Terms, terms_of
from policies.models import Bundle, Guard, HostGroup, Restore, RestoreDifference

# A host's unverified word can add only so much to a group's list. The rest follows once those are dealt with.
MAX_UNVERIFIED, MAX_UNVERIFIED_LENGTH = 500, 20_000
MAX_AUDITED = 200

_SENTENCES = {
    "release": "{subject} {detail} may load again. It had been withdrawn or rolled back.",
    "marketplace": "The marketplace {subject} is offered again.",
    "promotion": "{subject} is promoted again ({detail}), above your deny rules.",
    "exception": "The exception for {subject} is back, until {detail}.",
    "exemption": "The exemption {subject} is on again.",
    "setting-added": "The setting {subject} gets {detail}.",
    "guard": "The guard goes back to {detail}.",
    "mode": "The mode is milder than {subject}.",
    "block": "{subject} is no longer blocked.",
    "revocation": "The revoked copy {subject} could load unapproved. This database does not have its release.",
    "required": "{subject} is no longer installed for everyone.",
    "setting-removed": "The setting {subject} loses {detail}.",
}


def caused_by(restore: Restore, held: Terms, offered: Bundle) -> set[Term]:
    """What `offered` loosens, less what admins have allowed since the restore.

    A release that was approved after the restore is in `offered` and not in the restored bundles, so it is left out.
    """
    loosened = terms_of(offered.parts).looser_than(held)
    if loosened and (restored := [terms_of(each.parts) for each in restore.bundles.filter(group=offered.group_id)]):
        return {term for term in loosened if any(terms.is_loose_on(term) for terms in restored)}
    return loosened


def note(restore: Restore, group: HostGroup, terms: set[Term], source: str, *, verified: bool, of_group: bool) -> int:
    """Lists those of the terms that are new. Returns how many of them no admin has accepted or put right yet.

    `of_group` says that the whole group had them, and not only the host that `source` names.
    """
    rows = RestoreDifference.objects.filter(restore=restore, group=group)
    known = {_term(key): whole for key, whole in rows.values_list("key", "of_group")}
    if any(term not in known or of_group > known[term] for term in terms):
        _add(restore, group, terms, source, verified, of_group)
    return len(terms - {_term(key) for key in rows.exclude(settled_at=None).values_list("key", flat=True)})


@exclusive()
def _add(restore: Restore, group: HostGroup, terms: set[Term], source: str, verified: bool, of_group: bool) -> None:
    rows = RestoreDifference.objects.filter(restore=restore, group=group)
    present = {_term(row.key): row for row in rows}
    if of_group:
        for row in (present[term] for term in terms & present.keys() if not present[term].of_group):
            rows.filter(pk=row.pk).update(verified=True, of_group=True)
    new = sorted(terms - present.keys())
    if not verified:
        room = max(MAX_UNVERIFIED - rows.open().filter(verified=False).count(), 0)
        new = [term for term in new if len(json.dumps(term)) <= MAX_UNVERIFIED_LENGTH][:room]
    is_first = not RestoreDifference.objects.open().exists()
    fields = {
        "restore": restore,
        "group": group,
        "reported_by": source[:300],
        "verified": verified,
        "of_group": of_group,
    }
    added = RestoreDifference.objects.bulk_create(
        RestoreDifference(kind=term.kind, key=json.dumps(term), summary=_sentence(term), **fields) for term in new
    )
    if added:
        record(SYSTEM, Event.RESTORE_HOLD, group, after={"differences": [row.summary for row in added[:MAX_AUDITED]]})
    if added and is_first:
        summary = (
            f"The restored policy of {group} is looser than what its hosts had. They keep what they have, and get "
            "only revocations, blocks and lockdowns, until an admin accepts the differences or decides again."
        )
        notify(Event.RESTORE_HELD, summary, reverse("restore"), group=group.name)
        send_notice("A restore waits for an admin", summary)


def _term(key: str) -> Term:
    return Term(*json.loads(key))


def _sentence(term: Term) -> str:
    detail = term.detail or "its whole list"
    if term.kind == "release":
        detail = ServedCopy.objects.filter(digest=term.detail).values_list("version", flat=True).first() or detail
    elif term.kind == "guard":
        detail = str(Guard.objects.filter(pk=term.subject).first() or term.subject)
    elif term.kind == "exception":
        detail = f"{datetime.fromtimestamp(int(term.detail.split()[0]) / 1000, UTC):%Y-%m-%d %H:%M} UTC"
    return clean_text(_SENTENCES[term.kind].format(subject=term.subject, detail=detail), 1000)


def open_in(group: HostGroup) -> set[Term]:
    """The unsettled differences that concern the whole group."""
    return set(map(_term, waiting(group).filter(of_group=True).values_list("key", flat=True)))


def waiting(only: HostGroup | None = None) -> QuerySet[RestoreDifference]:
    """The differences that wait for an admin. Those whose decision has been made again are settled first."""
    rows = RestoreDifference.objects.open().filter(Q(group=only) if only else Q())
    by_group = defaultdict(list)
    for pk, group_id, key in rows.values_list("pk", "group", "key"):
        by_group[group_id].append((pk, _term(key)))
    for group in HostGroup.objects.filter(pk__in=by_group).select_related("bundle", "candidate_bundle"):
        live = [terms_of(bundle.parts) for bundle in (group.bundle, group.candidate_bundle) if bundle]
        if gone := [pk for pk, term in by_group[group.pk] if live and not any(t.is_loose_on(term) for t in live)]:
            with exclusive():
                RestoreDifference.objects.open().filter(pk__in=gone).update(settled_at=timezone.now())
    return rows.select_related("group")


@exclusive()
def accept(actor: Actor, *, up_to: int | None = None, ids: Collection[int] = ()) -> int:
    """Let hosts take the differences in `ids`, or all up to the last id that the admin saw. Returns how many."""
    rows = waiting().filter(pk__in=ids) if up_to is None else waiting().filter(pk__lte=up_to)
    by_group = defaultdict(list)
    for row in rows:
        by_group[row.group].append(row.summary)
    count = rows.update(settled_at=timezone.now(), accepted_by=str(actor)[:300])
    for group, summaries in by_group.items():
        record(actor, Event.RESTORE_ACCEPT, group, after={"count": len(summaries), "accepted": summaries[:MAX_AUDITED]})
    if count:  # a new bundle makes hosts that are holding back ask again
        groups = HostGroup.objects.filter(pk__in=[group.pk for group in by_group])
        republish(groups, f"{actor} accepted {count} difference{pluralize(count)} after a restore", reissue=True)
    return count
