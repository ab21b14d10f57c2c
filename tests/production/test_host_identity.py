"""Enrolling again and cloning, with the real agent against a real server."""

import shutil
from uuid import uuid4

import pytest

from tests.service import Service

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("identity")) as service:
        service.listen("serve")
        yield service


class Machine:
    def __init__(self, service, root):
        self.service, self.root, self.name = service, root, f"vm-{uuid4().hex[:8]}"
        self.token = service.api("enrollment-tokens/", {})["token"]

    def agent(self, *arguments, root=None, check=True):
        return self.service.run("modgate-agent", "--root", str(root or self.root), *arguments, check=check)

    def enrol(self, root=None):
        self.agent("enroll", self.service.url, "--token", self.token, "--no-service", "--name", self.name, root=root)

    def hosts(self):
        """The hosts of this name, and their clones."""
        hosts = [host for left in ("false", "true") for host in self.service.find(f"hosts/?cut_off={left}")]
        own = {host["id"] for host in hosts if host["name"] == self.name}
        return sorted((host for host in hosts if {host["id"], host["cloned_from"]} & own), key=lambda host: host["id"])

    def swap_disk(self):
        """Runs the other of two clones whose ids are all alike."""
        twin, spare = self.root.with_name("twin"), self.root.with_name("spare")
        for old, new in [(self.root, spare), (twin, self.root), (spare, twin)]:
            old.rename(new)


@pytest.fixture
def machine(service, tmp_path):
    machine = Machine(service, tmp_path / "vm")
    machine.enrol()
    return machine


@pytest.mark.parametrize("loss", ["cut-off", "uninstall", "cut-off uninstall", "state"])
def test_a_machine_that_enrols_again_is_the_same_host(service, machine, loss):
    (before,) = machine.hosts()
    if "cut-off" in loss:
        service.api(f"hosts/{before['id']}/cut-off/", {})
    if "uninstall" in loss:
        machine.agent("uninstall")
    if loss == "state":
        shutil.rmtree(machine.root / "var/lib/modgate-agent")
    assert bool(service.find(f"hosts/?uninstalled=true&q={machine.name}")) == ("uninstall" in loss)
    machine.enrol()
    assert [(host["id"], host["status"]) for host in machine.hosts()] == [(before["id"], "current")]


def test_another_machine_of_the_same_name_is_another_host(machine, tmp_path):
    machine.agent("uninstall")
    machine.enrol(root=tmp_path / "other")
    assert [bool(host["uninstalled_at"]) for host in machine.hosts()] == [True, False]


def test_a_clone_on_other_hardware_confirms_nothing_for_the_original(service, machine, tmp_path):
    shutil.copytree(machine.root, tmp_path / "clone", symlinks=True)
    service.publish(service.find("groups/")[0], blocked=[f"{machine.name}@approved"])
    machine.agent("sync", root=tmp_path / "clone")
    assert [host["status"] for host in machine.hosts()] == ["behind", "current"]
    machine.agent("uninstall", root=tmp_path / "clone")
    machine.agent("sync")
    assert [host["status"] for host in machine.hosts()] == ["current", "silent"]


@pytest.mark.parametrize("first", ["sync", "uninstall", "enrol"])
def test_clones_with_the_same_ids_become_separate_hosts(machine, tmp_path, first):
    shutil.copytree(machine.root, tmp_path / "twin", symlinks=True)
    machine.enrol() if first == "enrol" else machine.agent(first)
    machine.swap_disk()
    machine.agent("sync")
    machine.agent("sync")
    original, clone = machine.hosts()
    assert (clone["cloned_from"], clone["status"]) == (original["id"], "current")
    assert original["status"] == ("silent" if first == "uninstall" else "current")
