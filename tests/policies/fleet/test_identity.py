"""Who is taken for a known host. tests/production/test_host_identity.py has the same with the real agent."""

import pytest
from django.test import Client

from governance.audit.log import CLI
from policies.fleet import enrollment, identity, membership
from policies.models import Host
from tests.policies.fake_host import FakeHost
from tests.policies.incidents.test_incidents import go_quiet

pytestmark = pytest.mark.django_db

MACHINE = {"system_id": "system", "hardware_id": "hardware"}


def post(endpoint, token, **body):
    return Client().post(
        f"/agent/v1/{endpoint}", body, "application/json", headers={"Authorization": f"Bearer {token}"}
    )


def enrol(name="laptop", **claim):
    return int(post("enroll", enrollment.issue_token(CLI)[1], name=name, **claim).json()["host"])


def check_in(laptop, number, nonce, **machine):
    return post("check-in", laptop.token, number=number, nonce=nonce, machine=MACHINE | machine)


@pytest.fixture
def laptop():
    laptop = FakeHost().confirm()
    assert check_in(laptop, 1, "first").json() == {"verdict": "same"}
    return laptop


def test_a_name_or_a_copied_system_id_takes_over_no_host_that_may_still_exist(laptop):
    assert enrol(machine=MACHINE) != laptop.host.pk  # it is in touch
    go_quiet(laptop)
    membership.cut_off(CLI, laptop.host)
    claims = [
        {},
        {"machine": {"system_id": "system"}},
        {"machine": {"system_id": "system", "hardware_id": "other"}},
        {"previous_git_token": laptop.git_token},
        {"previous_git_token": laptop.git_token, "machine": MACHINE | {"hardware_id": "other"}},
        {"previous_token": laptop.token, "machine": MACHINE | {"hardware_id": "other"}},
    ]
    assert laptop.host.pk not in [enrol(**claim) for claim in claims]


def test_a_reinstalled_system_is_recognised_by_its_hardware_and_name(laptop):
    go_quiet(laptop)
    assert enrol("another", machine=MACHINE | {"system_id": "new"}) != laptop.host.pk
    assert enrol(machine=MACHINE | {"system_id": "new"}) == laptop.host.pk
    assert laptop.status == "behind"


def test_a_repeated_request_and_a_restored_database_make_no_clone(laptop):
    assert [check_in(laptop, *each).json()["verdict"] for each in [(1, "first"), (9, "later")]] == ["same", "same"]


def test_a_clone_whose_answer_was_lost_becomes_one_host(laptop):
    first, second = (check_in(laptop, 1, "twin").json() for _ in range(2))
    assert (first["host"], Host.objects.count()) == (second["host"], 2)
    assert Host.objects.get(cloned_from=laptop.host).confirmed_serial == 0


@pytest.mark.parametrize("then", ["nothing", "uninstall", "enrol"])
def test_revoked_access_ends_a_token_for_good(laptop, then):
    membership.cut_off(CLI, laptop.host)
    if then == "uninstall":
        laptop.post("leave", {})
    if then == "enrol":
        assert enrol(previous_token=laptop.token) == laptop.host.pk
    assert (check_in(laptop, 1, "twin").status_code, Host.objects.count()) == (401, 1)


def test_one_token_makes_only_so_many_hosts(laptop, monkeypatch):
    monkeypatch.setattr(identity, "MAX_CLONES", 2)
    laptop.token = check_in(laptop, 1, "child").json()["token"]
    assert [check_in(laptop, 1, f"grandchild-{n}").status_code for n in range(2)] == [200, 400]


@pytest.mark.parametrize("body", [{}, {"number": "1", "nonce": "n"}, {"number": 2**70, "nonce": "n"}, {"number": 2}])
def test_a_malformed_check_in_is_refused(laptop, body):
    assert (laptop.post("check-in", body).status_code, Host.objects.count()) == (400, 1)
