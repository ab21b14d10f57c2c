"""Hosts that had left the fleet under 0.1.0 take their places in its incidents."""

import json
import shutil
from pathlib import Path

import pytest

from tests.service import Service

pytestmark = pytest.mark.servers
BEFORE, AFTER = "2020-01-01T00:00:00+00:00", "2027-01-02T12:00:00+00:00"


def add_rows(table, *changes):
    """Appends changed copies of the table's last row."""
    model = json.loads(table.read_text().splitlines()[-1])
    with table.open("a") as file:
        file.writelines(f"{json.dumps(model | change)}\n" for change in changes)


def test_a_host_that_only_monitored_has_to_confirm_again(tmp_path):
    data = shutil.copytree(Path(__file__).with_name("released") / "0.1.0", tmp_path / "backup")
    revisions = data / "tables/policies_policyrevision.jsonl"
    revisions.write_text(revisions.read_text().replace('"mode":"enforce"', '"mode":"monitor"'))
    with Service(tmp_path) as service:
        service.cli("restore", shutil.make_archive(str(data), "zip", data))
        service.listen("web")
        assert service.find("incidents/")[0]["unconfirmed_hosts"] == 1
        service.enroll_agent()
        assert service.find("incidents/")[0]["standings"]["confirmed"] == 1


def test_hosts_that_left_during_an_incident_are_outstanding_after_the_upgrade(tmp_path):
    data = shutil.copytree(Path(__file__).with_name("released") / "0.1.0", tmp_path / "backup")
    left = {
        "uninstalled": (AFTER, 2**62),
        "cut-off": (AFTER, 0),
        "kept-its-bundle": (AFTER, 2**62),
        "gone": (BEFORE, 0),
    }
    hosts = [
        {
            "id": pk,
            "name": name,
            "token_hash": name,
            "git_token_hash": name,
            "cut_off_at": at,
            "confirmed_serial": serial,
        }
        for pk, (name, (at, serial)) in enumerate(left.items(), 2)
    ]
    add_rows(data / "tables/policies_host.jsonl", *hosts)
    uninstall = {"id": 1000, "action": "host.uninstall", "target_id": "2", "hash": "h", "previous": "p"}
    add_rows(data / "tables/governance_auditevent.jsonl", uninstall)
    with Service(tmp_path) as service:
        service.cli("restore", shutil.make_archive(str(data), "zip", data))
        service.listen("web")
        standings = {host["name"]: host["standing"] for host in service.find("incidents/1/hosts/")}
        assert service.find("incidents/")[0]["unconfirmed_hosts"] == 2
    assert standings == {
        "laptop": "confirmed",
        "uninstalled": "uninstalled",
        "cut-off": "cut_off",
        "kept-its-bundle": "confirmed",
    }
