"""Developers ask for a plugin, and see the answer. An address in a request is never fetched."""

import re
from collections.abc import Iterable

from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.utils import timezone

from agent.settings.plugin_ids import split_id
from governance.accounts.models import User
from governance.accounts.roles import STAFF
from governance.audit.log import SYSTEM, Actor, record
from governance.errors import Conflict, Refused
from governance.events import Event
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from marketplace.models import Listing, Marketplace, Plugin, PluginRequest, Requester, Review
from marketplace.releases.names import VALID_NAME
from marketplace.review.demand import ADDRESS, demand_for, open_requests, plugins_for, request_key
from marketplace.review.text import checked_text
from marketplace.review.transitions import current_review

MAX_OPEN_REQUESTS = 100  # for each person
MAX_SUBJECT = 500
OPEN, APPROVED, DECLINED = PluginRequest.State


@exclusive()
def request_plugin(user: User, subject: str, reason: str = "", marketplace: Marketplace | None = None) -> PluginRequest:
    """Open a request for a plugin's name or a repository's address, or join the one that is open."""
    subject = _checked_subject(subject)
    reason = checked_text(reason, "the reason", required=False)
    marketplace = marketplace or Marketplace.default()
    if Requester.objects.filter(user=user, request__state=OPEN).count() >= MAX_OPEN_REQUESTS:
        raise Refused(f"You have {MAX_OPEN_REQUESTS} open requests. Wait for some answers first.")
    plugins = plugins_for(request_key(subject))
    plugin = plugins[0] if len(plugins) == 1 else None
    request = open_requests(plugin).filter(marketplace=marketplace).first() if plugin else None
    if request is None:
        subject = plugin.name if plugin else subject
        request, _ = PluginRequest.objects.get_or_create(
            marketplace=marketplace,
            key=request_key(subject),
            state=OPEN,
            defaults={"subject": subject, "plugin": plugin},
        )
    if not request.requesters.get_or_create(user=user, defaults={"reason": reason})[1]:
        return request
    record(user, Event.REQUEST_CREATE, request, after={"marketplace": marketplace.name, "reason": reason})

    if plugin and plugin.listings.filter(marketplace=marketplace).exclude(release=None).exists():
        _answer(SYSTEM, [request], APPROVED, _how_to_install(plugin, marketplace))
    elif plugin and plugin.revocations.of_whole_plugins().exists():
        _answer(SYSTEM, [request], DECLINED, f"{plugin} has been revoked.")
    else:
        if plugin and plugin.latest:
            current_review(user, plugin.latest, marketplace)
        _count_demand(request)
        notify(Event.REQUEST_CREATED, f"{user} asked for {request}. {reason}".strip(), request.get_absolute_url())
    return request


@exclusive()
def decline(actor: Actor, request: PluginRequest, answer: str) -> PluginRequest:
    request.refresh_from_db()
    if request.state != OPEN:
        raise Conflict(f"The request for {request} is already {request.state}.")
    _answer(actor, [request], DECLINED, checked_text(answer, "an answer for those who asked"))
    return request


def visible_requests(user: User) -> QuerySet[PluginRequest]:
    """Staff see every request, and a developer their own. Each has `demand`, the number of people who asked."""
    people = Requester.objects.filter(request=OuterRef("pk")).order_by().values("request").annotate(count=Count("pk"))
    everything = PluginRequest.objects.select_related("marketplace", "plugin").order_by("-id")
    counted = everything.annotate(demand=Subquery(people.values("count")))
    return counted if user.has_role(STAFF) else counted.filter(requesters__user=user)


def answer_approved(actor: Actor, review: Review) -> None:
    waiting = open_requests(review.plugin).filter(marketplace=review.marketplace)
    _answer(actor, waiting, APPROVED, _how_to_install(review.plugin, review.marketplace))


def answer_rejected(actor: Actor, review: Review) -> None:
    """Turning down the newest release is a no, unless the request was for a repository with other plugins in it."""
    if review.plugin.latest_id == review.release_id:
        waiting = _only_for(review.plugin, open_requests(review.plugin).filter(marketplace=review.marketplace))
        _answer(actor, waiting, DECLINED, review.reason or f"{review.release} was rejected.")


def answer_revoked(actor: Actor, plugin: Plugin) -> None:
    _answer(actor, _only_for(plugin, open_requests(plugin)), DECLINED, f"{plugin} has been revoked.")


def _only_for(plugin: Plugin, requests: Iterable[PluginRequest]) -> list[PluginRequest]:
    return [request for request in requests if plugins_for(request.key) == [plugin]]


def _answer(actor: Actor, requests: Iterable[PluginRequest], state: PluginRequest.State, answer: str) -> None:
    for request in requests:
        request.state, request.answer = state, answer
        request.answered_by, request.answered_at = str(actor), timezone.now()
        request.save()
        record(actor, Event.REQUEST_ANSWER, request, before={"state": OPEN}, after={"state": state, "answer": answer})
        _count_demand(request)
        people = list(request.requesters.values_list("user__username", flat=True))
        notify(
            Event.REQUEST_ANSWERED, f"{request}: {answer}", request.get_absolute_url(), state=state, requesters=people
        )


def _count_demand(request: PluginRequest) -> None:
    for plugin in plugins_for(request.key):
        plugin.reviews.filter(marketplace=request.marketplace).update(demand=demand_for(plugin, request.marketplace))


def _how_to_install(plugin: Plugin, marketplace: Marketplace) -> str:
    return f"{plugin} is approved. Install it with: {Listing(plugin=plugin, marketplace=marketplace).install_command}"


def _checked_subject(subject: str) -> str:
    subject = subject.strip()
    if len(subject.lower()) > MAX_SUBJECT or not subject.isprintable():
        raise Refused(f"Give a plugin's name or address of at most {MAX_SUBJECT} printable characters.")
    if ADDRESS.fullmatch(subject.lower()):
        if re.match(r"https?://[^/]*@|(\w+://)?[^/@]*:[^/]*@", subject, re.IGNORECASE):
            raise Refused("Leave the user name and password out of the address.")
        return re.split(r"[?#]", subject)[0]
    name = split_id(subject).name  # people paste the id that they tried to install
    if not VALID_NAME.fullmatch(name):
        raise Refused("Give a plugin's name, or the address of its repository, such as https://github.com/owner/name.")
    return name
