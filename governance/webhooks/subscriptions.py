"""Adding, changing and removing webhooks, and sending to one on demand."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.db.models import QuerySet

from governance import keys
from governance.audit.log import Actor, record, save_changes
from governance.errors import Conflict, Refused
from governance.events import Event
from governance.webhooks import events
from governance.webhooks.delivery import deliver, queue_delivery
from governance.webhooks.models import Delivery, Webhook
from governance.write_lock import exclusive

MAX_RESENT = 200  # the write lock is held throughout
HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
RESERVED_HEADER = re.compile(r"host|connection|expect|te|trailer|upgrade|(content|transfer|proxy|x-modgate)-.*")
HEADER_VALUE = re.compile(r"[ -~]{0,8000}")


def add(actor: Actor, fields: Mapping[str, Any]) -> tuple[Webhook, str]:
    """Return a new webhook and its signing secret, which cannot be shown again."""
    secret, _ = keys.new_token("mgw")
    webhook = Webhook(signing_secret=keys.encrypt(secret))
    save_changes(actor, Event.WEBHOOK_CREATE, webhook, _stored(fields) | _address(fields.get("url", "")))
    return webhook, secret


@exclusive()
def update(actor: Actor, webhook: Webhook, fields: Mapping[str, Any]) -> None:
    """Change a webhook. An empty `url` keeps its address, and an empty `auth_secret` removes that header."""
    webhook.refresh_from_db()
    changes = _stored(fields) | (_address(fields["url"]) if fields.get("url") else {})
    # Otherwise any admin could read the stored value, by pointing the webhook at a server of their own.
    if webhook.has_auth and "auth_secret" not in changes and changes.get("host", webhook.host) != webhook.host:
        raise Refused(f"The authorisation header was given for {webhook.host}. Give its value again, or remove it.")
    save_changes(actor, Event.WEBHOOK_UPDATE, webhook, changes)


@exclusive()
def remove(actor: Actor, webhook: Webhook) -> None:
    record(actor, Event.WEBHOOK_DELETE, webhook, before={"host": webhook.host, "events": webhook.events})
    webhook.delete()


def ping(webhook: Webhook) -> Delivery:
    return queue_delivery(webhook, "ping", "This is a test from Modgate.", webhook.get_absolute_url(), {})


@exclusive()
def resend(actor: Actor, webhook: Webhook, deliveries: QuerySet[Delivery]) -> int:
    """Send now those that have not arrived, under the same ids and with a new round of retries. Return how many."""
    ids = list(
        deliveries.exclude(state=Delivery.State.DELIVERED).order_by("id").values_list("pk", flat=True)[:MAX_RESENT]
    )
    if not ids:
        raise Conflict("That has been delivered, so there is nothing to send again.")
    Delivery.objects.filter(pk__in=ids).update(state=Delivery.State.PENDING, attempts=0)
    for pk in ids:
        deliver.enqueue(key=str(pk), delivery_id=pk)
    record(actor, Event.WEBHOOK_RESEND, webhook, after={"deliveries": ids})
    return len(ids)


def _stored(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields other than the address, checked, and with the header's value encrypted."""
    stored = {name: value for name, value in fields.items() if name != "url"}
    events.check(stored.get("events", "*"))
    header = stored.get("auth_header", "Authorization")
    if not HEADER_NAME.fullmatch(header) or RESERVED_HEADER.fullmatch(header.lower()):
        raise Refused("Give the authorisation header's name alone, such as Authorization or X-Api-Key.")
    if not HEADER_VALUE.fullmatch(value := stored.get("auth_secret", "")):
        raise Refused("The authorisation header's value must be one line of at most 8,000 ASCII characters.")
    return stored | ({"auth_secret": keys.encrypt(value)} if value else {})


def _address(url: str) -> dict[str, str]:
    with suppress(ValidationError):
        URLValidator(["http", "https"])(url)
        parts = urlsplit(url)
        if not parts.username and (parts.scheme == "https" or parts.hostname in settings.LOOPBACK_HOSTS):
            return {"host": parts.netloc, "secret_url": keys.encrypt(url)}
    raise Refused("A webhook needs an https:// address with no login in it. Plain HTTP is accepted on loopback only.")
