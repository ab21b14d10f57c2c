import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.utils import timezone

from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from governance.installation import Installation
from governance.jobs.models import Job
from governance.mail import send_notice
from governance.webhooks import subscriptions
from governance.webhooks.delivery import RETRY_SECONDS, notify
from governance.webhooks.events import EVENTS
from governance.webhooks.models import Delivery, Webhook


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()


@pytest.fixture
def receiver(db):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.requests, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_an_event_arrives_signed_and_the_secrets_are_stored_nowhere_in_clear(receiver, api, admin, run_jobs):
    client = api(admin)
    secret = client.post("/api/v1/webhooks/", {"name": "siem", "url": receiver.url, "events": "release.*"}).json()[
        "secret"
    ]
    notify("scan.finished", "unwanted")
    notify("release.approved", "Approved x", "/releases/1/", plugin="x")
    run_jobs()
    [(headers, body)] = receiver.requests
    signed = f"{headers['X-Modgate-Timestamp']}.".encode() + body
    assert headers["X-Modgate-Signature"] == "sha256=" + hmac.new(secret.encode(), signed, "sha256").hexdigest()
    assert json.loads(body)["data"] == {"plugin": "x"}
    stored = str([*Webhook.objects.values(), *AuditEvent.objects.values(), client.get("/api/v1/webhooks/").json()])
    assert secret not in stored and "secret-path" not in stored


@pytest.mark.parametrize(("statuses", "state"), [([500, 302], "delivered"), ([500] * 9, "failed")])
def test_a_refused_delivery_is_retried_up_to_a_limit(receiver, run_jobs, statuses, state):
    receiver.statuses = list(statuses)
    subscriptions.ping(subscriptions.add(CLI, {"name": "siem", "url": receiver.url})[0])
    for _ in range(9):
        Job.objects.update(due_at=timezone.now())
        run_jobs()
    delivery = Delivery.objects.get()
    assert delivery.state == state
    assert delivery.attempts == len(receiver.requests) == min(len(statuses), len(RETRY_SECONDS)) + 1


def test_a_slack_message_cannot_mention_people(receiver, run_jobs):
    subscriptions.add(CLI, {"name": "slack", "url": receiver.url, "format": "slack"})
    notify("release.pending", "<!channel> new")
    run_jobs()
    message = json.loads(receiver.requests[0][1])
    assert message["text"] == "&lt;!channel&gt; new" and message["blocks"][0]["text"]["type"] == "plain_text"


@pytest.mark.parametrize("url", ["http://example.com/x", "file:///x", "https://a:b@example.com/", "nonsense"])
def test_an_unsafe_address_is_refused(api, admin, url):
    response = api(admin).post("/api/v1/webhooks/", {"name": "x", "url": url})
    assert response.status_code == 400 and "https://" in response.json()["detail"]


def test_a_pattern_that_matches_no_event_is_refused(receiver, api, console, admin):
    fields = {"name": "siem", "url": receiver.url, "format": "json", "events": "scan.finished relase.*"}
    response = api(admin).post("/api/v1/webhooks/", fields)
    assert response.status_code == 400 and response.json()["detail"].startswith("relase.* matches no event.")

    webhook, _ = subscriptions.add(CLI, fields | {"events": "*.revoked"})
    assert "relase.* matches no event." in console(admin).post(f"/webhooks/{webhook.pk}/edit/", fields).text
    assert Webhook.objects.get().events == "*.revoked"


def test_the_manual_lists_every_event(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/api.md").read_text()
    assert [event for event in EVENTS if f"`{event}`" not in manual] == []


def test_editing_without_an_address_keeps_it(receiver, console, admin, run_jobs):
    webhook, _ = subscriptions.add(CLI, {"name": "siem", "url": receiver.url})
    browser = console(admin)
    browser.post(f"/webhooks/{webhook.pk}/edit/", {"name": "soc", "format": "json", "events": "*", "is_active": "on"})
    browser.post(f"/webhooks/{webhook.pk}/ping/")
    run_jobs()
    assert len(receiver.requests) == 1 and "soc" in browser.get(webhook.get_absolute_url()).text


def test_the_digest_goes_to_its_recipients_with_a_one_line_subject(db, run_jobs, mailoutbox):
    Installation.objects.update(digest_recipients="a@example.com\r\nb@example.com")
    send_notice("New\nBcc: c@example.com", "body")
    run_jobs()
    assert [(mail.recipients(), mail.subject) for mail in mailoutbox] == [
        (["a@example.com", "b@example.com"], "New Bcc: c@example.com")
    ]


def test_events_may_be_separated_by_commas_and_a_webhook_that_is_off_gets_no_retry(receiver, run_jobs):
    receiver.statuses = [500]
    webhook, _ = subscriptions.add(CLI, {"name": "siem", "url": receiver.url, "events": "release.*, scan.finished"})
    notify("release.revoked", "Revoked x")
    run_jobs()
    subscriptions.update(CLI, webhook, {"is_active": False})
    Job.objects.update(due_at=timezone.now())
    run_jobs()
    assert len(receiver.requests) == 1 and Delivery.objects.get().state == "failed"
