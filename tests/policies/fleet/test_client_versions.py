import pytest

from policies.bundles.compile import guard_part
from tests.policies.fake_host import FakeHost

pytestmark = pytest.mark.django_db

GAP = {"kind": "guard-absent", "cause": "The guard <b>did not</b> run.", "remedy": "Verify the client."}


def result(version, passed=True, **changes):
    checks = [{"name": "Deny rules hold", "passed": passed, "detail": "" if passed else "It <i>ran</i>."}]
    return {"client_version": version, "guard": guard_part().hash, "checks": checks, **changes}


@pytest.fixture
def fleet(api, admin):
    FakeHost("good").confirm(client_version="2.1.358", session_client_version="2.1.358", last_session=1)
    FakeHost("idle").confirm(client_version="2.1.358", last_session=0)
    FakeHost("updated").confirm(client_version="2.1.1000", session_client_version="2.1.358", gaps=[GAP])
    FakeHost("bare").confirm()
    results = [result("2.1.358", False), result("2.1.358"), result("2.1.1000", False), result("2.1.359", guard="0")]
    for body in results:
        assert api(admin).post("/api/v1/client-verifications/", body).status_code == 201


def test_each_version_is_listed_with_its_evidence(api, auditor, fleet):
    rows = api(auditor).get("/api/v1/client-versions/").json()["results"]
    columns = ("version", "hosts", "hosts_guard_ran", "hosts_unprotected", "verified")
    assert [tuple(map(row.get, columns)) for row in rows] == [
        ("2.1.1000", 1, 0, 1, "failed"),
        ("2.1.359", 0, 0, 0, "outdated"),
        ("2.1.358", 3, 1, 1, "passed"),
        ("", 1, 0, 0, "not run"),
    ]
    assert api(auditor).get("/api/v1/hosts/?client_version=2.1.358").json()["count"] == 3


def test_pages_and_exports_name_what_failed(client, auditor, fleet):
    client.force_login(auditor)
    assert "It &lt;i&gt;ran&lt;/i&gt;." in client.get("/inventory/clients/").text
    assert b'"1","0","1","failed","Deny rules hold"' in client.get("/inventory/clients/?export=csv").getvalue()
    assert f"{GAP['cause']} {GAP['remedy']}".encode() in client.get("/hosts/?export=csv").getvalue()


@pytest.mark.parametrize("changes", [{"checks": []}, {"client_version": "latest"}, {"checks": [{"name": "x"}]}])
def test_a_result_without_a_version_or_checks_is_refused(api, admin, changes):
    assert api(admin).post("/api/v1/client-verifications/", result("2.1.358") | changes).status_code == 400
