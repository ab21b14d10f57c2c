"""Faults under `modgate serve`, on SQLite."""

import os
import re
import signal
import subprocess
import threading
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest

from policies.verification.service import UNREACHABLE
from policies.verification.waiting import wait_for
from tests.production.wholeness import Source, assert_whole, scan_finishes
from tests.service import Service

pytestmark = pytest.mark.servers


def children(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


def child_running(parent, command):
    (pid,) = (pid for pid in children(parent.pid) if f"\0{command}\0" in Path(f"/proc/{pid}/cmdline").read_text())
    return pid


def is_gone(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


class Decisions(threading.Thread):
    """Approves and publishes until the server goes away, and keeps what was acknowledged."""

    def __init__(self, service, releases):
        super().__init__()
        self.service, self.releases, self.approved, self.published = service, releases, [], 0

    def run(self):
        (group,) = self.service.find("groups/")
        with suppress(UNREACHABLE):
            for release, mode in zip(self.releases, cycle(["monitor", "enforce"])):
                self.approved.append(self.service.api(f"releases/{release['id']}/approve/", {})["id"])
                self.service.publish(group, mode=mode)
                self.published += 1


@pytest.mark.parametrize("victim", ["web", "worker", "parent"])
def test_a_kill_during_a_scan_approvals_and_publishes_loses_nothing(service, victim):
    parent = service.listen("serve")
    service.enroll_agent()
    decided, scanned = Source(service, 20), Source(service, 150)
    scanned.update()
    decisions = Decisions(service, decided.releases())
    family = [pid for child in children(parent.pid) for pid in (child, *children(child))]
    decisions.start()
    wait_for(lambda: decisions.published, 60, "a first decision")
    run = service.api("scan-runs/", {})
    wait_for(lambda: service.api(f"scan-runs/{run['id']}/")["state"] != "queued", 60, "the scan to start")

    if victim == "parent":
        parent.kill()
        wait_for(lambda: all(map(is_gone, family)), 10, "the children to follow their parent")
        decisions.join()
        service.listen("serve", port=parent.port)
    else:
        os.killpg(child_running(parent, victim), signal.SIGKILL)
        decisions.join()
        wait_for(service.is_ready, 60, "the web server to return")

    scan_finishes(service, run)
    assert len(scanned.releases()) == 300
    assert set(decisions.approved) <= {
        release["id"] for release in decided.releases() if release["state"] == "approved"
    }
    assert service.api("audit-events/?action=policy.publish")["count"] >= decisions.published
    assert_whole(service)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("a disk to fill needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_refuses_changes_keeps_serving_and_loses_nothing(tmp_path, small_disk):
    with Service(tmp_path / "service", MODGATE_DATA_DIR=str(small_disk)) as service:
        service.listen("serve")
        service.enroll_agent()
        source = Source(service, 40)
        first, *others = source.releases()
        service.api(f"releases/{first['id']}/approve/", {})
        source.update()
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(32 * 2**20))

        answers = {row["id"]: service.request(f"/api/v1/releases/{row['id']}/approve/", {}).status for row in others}
        assert 503 in answers.values() and set(answers.values()) <= {200, 503}
        assert service.commit_of(f"approved/{first['plugin']}/{first['digest']}")
        service.agent("sync", check=False)
        failed_scan = service.run("modgate", "source", "scan", "--strict", check=False)
        said = failed_scan.stdout + failed_scan.stderr
        assert failed_scan.returncode and re.search("No space left|disk is full", said) and "Traceback" not in said

        (small_disk / "filler").unlink()
        states = {row["id"]: row["state"] for row in source.releases()}
        assert all(states[pk] == ("approved" if status == 200 else "pending") for pk, status in answers.items())
        scan_finishes(service, service.api("scan-runs/", {}))
        assert len(source.releases()) == 80
        assert_whole(service)
