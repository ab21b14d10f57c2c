import json
import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agent.protocol.report import VERDICTS, clean_receipt
from governance.audit.log import CLI
from governance.events import Event
from governance.webhooks import subscriptions
from governance.webhooks.models import Delivery
from policies.fleet import feed, status_changes
from policies.fleet.receipts import store_receipts
from policies.fleet.tasks import announce_host_events, expire_records, watch_statuses
from policies.models import FleetEvent, Host
from tests.marketplace.reviewing import approved
from tests.policies.fake_host import FakeHost, load

pytestmark = pytest.mark.django_db


@pytest.fixture
def told(clock):
    """`told()` runs the jobs, and returns the deliveries since the last call, as events and numbers of hosts."""
    subscriptions.add(CLI, {"name": "siem", "url": "https://siem.example.com/", "events": "host.*"})

    def deliveries():
        watch_statuses()
        announce_host_events()
        bodies = [json.loads(body) for body in Delivery.objects.order_by("id").values_list("body", flat=True)]
        Delivery.objects.all().delete()
        return sorted((body["event"], len(body["data"]["hosts"])) for body in bodies)

    return deliveries


def test_each_verdict_is_one_event_however_often_it_is_reported(api, auditor):
    laptop, client = FakeHost(), api(auditor)
    cursor = client.get("/api/v1/fleet-events/").json()["cursor"]
    loads = [load(verdict=verdict, time=1000 + n, last_time=5000) for n, verdict in enumerate(VERDICTS)]
    laptop.confirm(loads=loads).confirm(loads=[each | {"last_time": 9000} for each in loads])
    laptop.confirm(loads=[load(time=500)])
    page = client.get(f"/api/v1/fleet-events/?cursor={cursor}").json()
    assert [event["data"]["verdict"] for event in page["results"]] == [*VERDICTS, "loaded"]
    assert page["results"][0]["host_name"] == "laptop"
    again = client.get(f"/api/v1/fleet-events/?cursor={page['cursor']}").json()
    assert again == {"cursor": page["cursor"], "more": False, "results": []}
    assert {client.get(f"/api/v1/fleet-events/?cursor={bad}").status_code for bad in ("x", -1, 2**70)} == {400}


def test_a_receipt_without_records_costs_no_query_of_its_own(django_assert_num_queries):
    batch = [(FakeHost().host.pk, clean_receipt({"overrides": ["A drop-in."]})) for _ in range(5)]
    with CaptureQueriesContext(connection) as for_one:
        store_receipts(batch[:1])
    with django_assert_num_queries(len(for_one)):
        store_receipts(batch)


def test_a_new_bundle_is_no_news_but_a_host_that_stays_behind_is(told, clock):
    hosts = [FakeHost().confirm() for _ in range(4)]
    assert told() == [("host.current", 4), ("host.enrolled", 4)]
    approved()
    assert told() == [] and not Host.objects.exclude(behind_since=None).exists()
    clock.run_for(seconds=30)
    assert told() == []
    for host in hosts[1:]:
        host.confirm()
    clock.run_for(minutes=2)
    assert told() == [("host.behind", 1)]
    assert told() == []


def test_a_weakness_that_clears_before_the_next_comparison_is_in_the_feed(told):
    laptop = FakeHost().confirm()
    told()
    laptop.confirm(gaps=[{"kind": "guard-absent", "cause": "No guard ran.", "remedy": "Look."}]).confirm()
    assert told() == [("host.current", 1), ("host.unprotected", 1)]
    *_, weak, well = FleetEvent.objects.all()
    assert (weak.data["causes"], well.data["previous"]) == (["No guard ran."], "unprotected")


def test_many_hosts_share_a_delivery(told, monkeypatch):
    monkeypatch.setattr(status_changes, "HOSTS_PER_WEBHOOK", 3)
    hosts = [FakeHost().confirm() for _ in range(5)]
    told()
    Host.objects.update(last_seen_at=F("last_seen_at") - timedelta(minutes=6))
    hosts[0].confirm(overrides=["A drop-in."])
    assert told() == [("host.overridden", 1), ("host.silent", 1), ("host.silent", 3)]
    data = FleetEvent.objects.get(event="host.overridden").data
    assert (data["previous"], data["causes"]) == ("current", ["A drop-in."])


def test_after_the_server_was_off_hosts_get_time_to_return(told, clock):
    back, _ = FakeHost().confirm(), FakeHost().confirm()
    told()
    clock.jump(hours=1)
    assert told() == []
    clock.run_for(minutes=6)
    back.confirm()
    assert told() == [("host.silent", 1)]


@pytest.mark.parametrize("limit", ["age", "number"])
def test_a_collector_is_told_if_events_expired_before_it_read_them(api, auditor, monkeypatch, limit):
    FakeHost().confirm(loads=[load(f"p{n}@x") for n in range(4)])
    ids = list(FleetEvent.objects.values_list("id", flat=True))
    if limit == "age":
        FleetEvent.objects.filter(id__lte=ids[2]).update(at=timezone.now() - timedelta(days=91))
    else:
        monkeypatch.setattr(feed, "MAX_EVENTS", 2)
    expire_records()

    def after(cursor):
        return [each["event"] for each in api(auditor).get(f"/api/v1/fleet-events/?cursor={cursor}").json()["results"]]

    assert after(ids[1]) == ["feed.expired", "plugin.loaded", "plugin.loaded"]
    assert after(ids[2]) == ["plugin.loaded", "plugin.loaded"]


def test_cursors_keep_growing_after_a_restore_or_a_jump_backwards(clock):
    cursors = []
    for step in (lambda: None, FleetEvent.objects.all().delete, lambda: clock.jump(days=-120)):
        step()
        FakeHost()
        cursors.append(FleetEvent.objects.last().id)
    assert cursors == sorted(set(cursors))


@pytest.mark.django_db(transaction=True)
def test_a_later_event_cannot_commit_before_an_earlier_one():
    def append(name):
        feed.append([feed.entry(Event.PLUGIN_LOADED, 1, name)])
        connection.close()

    second = threading.Thread(target=append, args=["second"])
    with transaction.atomic():
        feed.append([feed.entry(Event.PLUGIN_LOADED, 1, "first")])
        second.start()
        second.join(0.5)
        assert second.is_alive()
    second.join()
    assert [event.host_name for event in FleetEvent.objects.all()] == ["first", "second"]
