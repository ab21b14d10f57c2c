"""After each step of a random history, every interface must agree with the oracle. MODEL_SEEDS=100 tries more."""

import json
import os
import random
import re
from datetime import datetime, timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from governance.audit.log import CLI
from governance.webhooks import delivery, subscriptions
from governance.webhooks.models import Delivery
from policies.fleet import presence, roster
from policies.fleet.tasks import announce_host_events, watch_statuses
from policies.incidents.tasks import follow_incidents
from tests.pages import Page, exported
from tests.policies.incidents.history import History
from tests.policies.incidents.oracle import STANDINGS, STATUSES, counted, outstanding

STEPS = 60
CLOSE_ENOUGH = timedelta(seconds=10)  # a wrong host clock is corrected only as far as the receipt's delay allows


class Interfaces:
    def __init__(self, history, api, browser):
        self.history, self.oracle, self.api, self.browser = history, history.oracle, api, browser
        self.feed, self.cursor, self.settled = [], 0, set()

    def get(self, path):
        response = self.api.get(f"/api/v1/{path}")
        assert response.status_code == 200, response.content
        return response.json()

    def expected(self):
        return {incident: self.oracle.standings(incident, timezone.now()) for incident in self.oracle.incidents}

    def check_api(self):
        expected = self.expected()
        listed = {row["id"]: (row["standings"], row["unconfirmed_hosts"]) for row in self.get("incidents/")["results"]}
        assert listed == {pk: (counted(each, STANDINGS), outstanding(each)) for pk, each in expected.items()}
        for pk, standings in expected.items():
            hosts = self.get(f"incidents/{pk}/hosts/?page_size=500")["results"]
            assert {host["id"]: host["standing"] for host in hosts} == standings
        hosts = self.get("hosts/?page_size=500")["results"]
        assert {host["id"]: host["status"] for host in hosts} == self.oracle.statuses(timezone.now())

    def check_pages(self):
        expected = self.expected()
        left = [outstanding(standings) for standings in reversed(expected.values())]
        listing = Page(self.browser.get("/incidents/")).text
        assert re.findall(r"(\d+) yet to confirm", listing) == [str(number) for number in left if number]
        clear = [each for each in expected.values() if set(each.values()) == {"confirmed"}]
        assert listing.count("all confirmed") == len(clear)
        assert [int(row["Outstanding"]) for row in exported(self.browser, "/incidents/")] == left
        alerts = re.findall(r"(\d+) revocations? \w+ not yet confirmed", Page(self.browser.get("/")).text)
        assert sum(map(int, alerts)) == sum(map(bool, left))
        for pk, standings in expected.items():
            heading = f"{counted(standings, STANDINGS)['confirmed']} of {len(standings)} host"
            text = Page(self.browser.get(f"/incidents/{pk}/")).text
            assert heading in text
            assert sum(map(int, re.findall(r"(\d+) outstanding", text))) == outstanding(standings)

    def check_exports(self):
        for pk, standings in self.expected().items():
            rows, report = exported(self.browser, f"/incidents/{pk}/"), self.get(f"incidents/{pk}/export/")
            assert {int(row["id"]): row["standing"] for row in rows} == standings
            assert {host["id"]: host["standing"] for host in report["hosts"]} == standings
            assert report["standings"] == counted(standings, STANDINGS)
            windows = {each.id: found for each in self.oracle.laptops if (found := self.oracle.windows(each, pk))}
            assert report["loaded"]["hosts"] == len(windows)
            assert {int(row["id"]): row["users"].split("; ") for row in rows if row["users"]} == {
                host: list(users) for host, users in windows.items()
            }
            for host in report["hosts"]:
                assert host["users"] == list(windows.get(host["id"], ()))
                for window in host["windows"]:
                    for key, time in zip(("first_at", "last_at"), windows[host["id"]][window["user"]], strict=True):
                        assert abs(datetime.fromisoformat(window[key]) - time) < CLOSE_ENOUGH

    def check_counts(self):
        left = {str(pk): outstanding(each) for pk, each in self.expected().items() if outstanding(each)}
        fleet = counted(self.oracle.statuses(timezone.now()), STATUSES)
        dashboard = self.get("dashboard/")
        needs = {need["key"]: need["number"] for need in dashboard["needs"]}
        assert (dashboard["fleet"], needs.get("unconfirmed-incidents", 0)) == (fleet, len(left))
        assert {str(row["id"]) for row in self.get("incidents/?outstanding=true")["results"]} == set(left)
        families = text_string_to_metric_families(self.api.get("/metrics").content.decode())
        gauges = {f.name: {"".join(s.labels.values()): s.value for s in f.samples} for f in families}
        assert (gauges["modgate_hosts"], gauges["modgate_incident_hosts_outstanding"]) == (fleet, left)
        assert gauges["modgate_incidents_open"] == {"": len(left)}
        assert all(value >= 0 for gauge in gauges.values() for value in gauge.values())

    def check_events(self):
        for job in (watch_statuses, announce_host_events, follow_incidents):
            job()
        while (page := self.get(f"fleet-events/?cursor={self.cursor}&page_size=7"))["results"]:
            self.feed, self.cursor = self.feed + page["results"], page["cursor"]
        assert sum(event["event"] == "plugin.loaded" for event in self.feed) == self.history.loads
        of_hosts = [event for event in self.feed if event["event"].startswith("host.")]
        latest = {event["host"]: event["event"] for event in of_hosts}
        for host, status in self.oracle.statuses(timezone.now()).items():
            # Falling behind is told late, and so is silence after a jump of the clock.
            assert status in ("behind", "silent") or latest[host] == f"host.{status}"
        bodies = [json.loads(body) for body in Delivery.objects.values_list("body", flat=True)]
        told = [(host["cursor"], body["event"]) for body in bodies for host in body["data"].get("hosts", ())]
        assert sorted(told) == [(event["id"], event["event"]) for event in of_hosts]
        settled = [body["data"]["incident"] for body in bodies if body["event"] == "incident.settled"]
        self.settled |= {pk for pk, standings in self.expected().items() if not outstanding(standings)}
        assert sorted(settled) == sorted(self.settled)


@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "3"))))
def test_every_interface_agrees_with_the_oracle(seed, clock, api, console, admin, monkeypatch, settings):
    settings.SESSION_COOKIE_AGE = 10**8
    monkeypatch.setattr(roster, "MAX_AGE_SECONDS", 0)
    monkeypatch.setattr(presence.presence, "saw", lambda _: None)  # it writes by the real time that the test takes
    monkeypatch.setattr(delivery, "_post", lambda _: (True, "HTTP 200"))
    subscriptions.add(CLI, {"name": "siem", "url": "https://siem.example.com/", "events": "host.* incident.*"})
    client = api(admin, days=300)
    history = History(random.Random(seed), clock, client)
    interfaces = Interfaces(history, client, console(admin))
    slower = [interfaces.check_pages, interfaces.check_exports, interfaces.check_counts]
    for number in range(STEPS):
        print(number, history.step())  # shown if it fails
        interfaces.check_api()
        interfaces.check_events()
        slower[number % len(slower)]()
