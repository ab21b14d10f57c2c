import json
from datetime import timedelta

import pytest
from django.db.models import F

from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from marketplace.decisions.revocation import revoke
from marketplace.models import Revocation
from policies.fleet import membership
from policies.models import Closure
from tests.marketplace.reviewing import approved
from tests.pages import HOSTILE, Page, exported, has_formula
from tests.policies.fake_host import FakeHost
from tests.policies.incidents.test_incidents import standings

pytestmark = pytest.mark.django_db


@pytest.fixture
def incident():
    found, lost = approved(), FakeHost("lost").confirm()
    revocation = revoke(CLI, found, "Steals.")
    membership.cut_off(CLI, lost.host)
    revocation.lost, revocation.done = lost.host, FakeHost("done").confirm().host
    return revocation


def test_an_incident_stays_on_the_dashboard_until_its_hosts_are_closed(console, admin, incident):
    Revocation.objects.update(created_at=F("created_at") - timedelta(days=400))
    browser, address = console(admin), f"{incident.get_absolute_url()}close/"
    assert "1 revocation is not yet confirmed" in Page(browser.get("/")).text
    form = Page(browser.get(address))
    assert "lost (access revoked)" in form.text and str(incident.lost.pk) in form.values("value")
    for _ in range(2):
        browser.post(address, {"hosts": incident.lost.pk, "reason": HOSTILE})
    page = Page(browser.get(incident.get_absolute_url()))
    assert "1 of 2 hosts confirmed, 1 closed" in page.text and HOSTILE in page.text and page.is_inert
    assert not has_formula(exported(browser, incident.get_absolute_url()))
    assert "not yet confirmed" not in Page(browser.get("/")).text
    assert "all confirmed" not in Page(browser.get("/incidents/")).text
    event = AuditEvent.objects.get(action="incident.close_hosts")
    assert (event.actor, json.loads(event.after_json)["hosts"][0]["status"]) == ("admin", "cut_off")


def test_bad_requests_to_close_change_nothing(api, admin, incident):
    def close(hosts, reason="Wiped."):
        body = {"hosts": hosts, "reason": reason}
        return api(admin).post(f"/api/v1/incidents/{incident.pk}/close/", body, "json").status_code

    lost = incident.lost.pk
    assert [close([lost], " "), close([]), close([lost, 999]), close([2**70]), close([lost] * 1001)] == [400] * 5
    assert close([incident.done.pk]) == 409
    assert not Closure.objects.exists()
    assert (close([lost, incident.done.pk]), standings(incident)) == (200, {"lost": "closed", "done": "confirmed"})
