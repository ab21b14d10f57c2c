"""Sending events to webhooks: signed, and retried for about an hour."""

import hmac
import html
import json
import time
from typing import Any

from django.utils import timezone

from governance import keys
from governance.events import Event
from governance.jobs.queue import job
from governance.site import site_url
from governance.web import outbound
from governance.webhooks import events
from governance.webhooks.models import MAX_ANSWER, Delivery, Webhook

RETRY_SECONDS = (10, 60, 300, 900, 2700)
TIMEOUT_SECONDS = 10


def notify(event: Event, summary: str, path: str = "/", **data: Any) -> None:
    """Tell each webhook that asked for `event`, once the current transaction commits."""
    if event not in events.EVENTS:
        raise ValueError(f"{event} is not in EVENTS, so no webhook could ask for it.")
    for webhook in Webhook.objects.filter(is_active=True):
        if event in events.wanted(webhook.events):
            queue_delivery(webhook, event, summary, path, data)


def queue_delivery(webhook: Webhook, event: str, summary: str, path: str, data: dict[str, Any]) -> Delivery:
    link = site_url() + path
    body: dict[str, Any]
    if webhook.format == Webhook.Format.SLACK:
        # Plain text, so that a plugin's name can neither mention people nor hide a link.
        body = {
            "text": html.escape(summary, quote=False),
            "mrkdwn": False,
            "blocks": [
                {"type": "section", "text": {"type": "plain_text", "text": summary[:3000]}},
                {"type": "context", "elements": [{"type": "mrkdwn", "text": f"<{link}|Open in Modgate>"}]},
            ],
        }
    else:
        body = {"event": event, "at": timezone.now().isoformat(), "summary": summary, "url": link, "data": data}
    delivery = Delivery.objects.create(webhook=webhook, event=event, body=json.dumps(body, default=str))
    deliver.enqueue(delivery_id=delivery.pk)
    return delivery


@job("webhook.deliver", bulk=True)  # a slow receiver must not hold every thread
def deliver(delivery_id: int) -> None:
    pending = Delivery.objects.filter(pk=delivery_id, state=Delivery.State.PENDING)
    if (delivery := pending.select_related("webhook").first()) is None:
        return
    if delivery.attempts and not delivery.webhook.is_active:
        pending.update(state=Delivery.State.FAILED)
        return
    accepted, answer = _post(delivery)
    state = Delivery.State.DELIVERED if accepted else Delivery.State.FAILED
    if not accepted and delivery.attempts < len(RETRY_SECONDS):
        state = Delivery.State.PENDING
        deliver.enqueue(key=str(delivery_id), delay=RETRY_SECONDS[delivery.attempts], delivery_id=delivery_id)
    pending.update(state=state, answer=answer, attempts=delivery.attempts + 1)


def _post(delivery: Delivery) -> tuple[bool, str]:
    """Return whether the receiver accepted it, and its status or the reason why there was none."""
    webhook, timestamp = delivery.webhook, str(int(time.time()))
    secret = keys.decrypt(webhook.signing_secret).encode()
    signature = hmac.new(secret, f"{timestamp}.{delivery.body}".encode(), "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Modgate",
        "X-Modgate-Event": delivery.event,
        "X-Modgate-Delivery": str(delivery.pk),
        "X-Modgate-Timestamp": timestamp,
        "X-Modgate-Signature": f"sha256={signature}",
    }
    if webhook.auth_secret:
        headers[webhook.auth_header] = keys.decrypt(webhook.auth_secret)
    url, body = keys.decrypt(webhook.secret_url), delivery.body.encode()
    try:
        with outbound.request("POST", url, headers=headers, body=body, seconds=TIMEOUT_SECONDS) as response:
            status = response.status
    except outbound.Unreachable as error:
        return False, str(error)[:MAX_ANSWER]
    return 200 <= status < 300, f"HTTP {status}"
