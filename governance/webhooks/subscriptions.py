"""Adding, changing and removing webhooks."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import URLValidator

from governance import keys
from governance.audit.log import Actor, record, save_changes
from governance.errors import Refused
from governance.events import Event
from governance.webhooks import events
from governance.webhooks.delivery import queue_delivery
from governance.webhooks.models import Delivery, Webhook
from governance.write_lock import exclusive


def add(actor: Actor, fields: Mapping[str, Any]) -> tuple[Webhook, str]:
    """A new webhook and its signing secret, which cannot be shown again."""
    events.check(fields.get("events", ""))
    secret, _ = keys.new_token("mgw")
    webhook = Webhook(signing_secret=keys.encrypt(secret))
    save_changes(actor, Event.WEBHOOK_CREATE, webhook, {**_without_url(fields), **_address(fields.get("url", ""))})
    return webhook, secret


def update(actor: Actor, webhook: Webhook, fields: Mapping[str, Any]) -> None:
    events.check(fields.get("events", ""))
    address = _address(fields["url"]) if fields.get("url") else {}
    save_changes(actor, Event.WEBHOOK_UPDATE, webhook, {**_without_url(fields), **address})


@exclusive()
def remove(actor: Actor, webhook: Webhook) -> None:
    record(actor, Event.WEBHOOK_DELETE, webhook, before={"host": webhook.host, "events": webhook.events})
    webhook.delete()


def ping(webhook: Webhook) -> Delivery:
    return queue_delivery(webhook, "ping", "This is a test from Modgate.", webhook.get_absolute_url(), {})


def _without_url(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != "url"}


def _address(url: str) -> dict[str, str]:
    with suppress(ValidationError):
        URLValidator(["http", "https"])(url)
        parts = urlsplit(url)
        if not parts.username and (parts.scheme == "https" or parts.hostname in settings.LOOPBACK_HOSTS):
            return {"host": parts.netloc, "secret_url": keys.encrypt(url)}
    raise Refused("A webhook needs an https:// address with no login in it. Plain HTTP is accepted on loopback only.")
