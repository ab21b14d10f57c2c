"""The released 0.1.0, installed from this repository's history, makes data. Today's code carries on with it."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from policies.verification.mods import commit, mod
from policies.verification.waiting import wait_for
from tests.production.wholeness import assert_whole, monorepo, unfinished_jobs
from tests.service import Service

pytestmark = pytest.mark.packaging
ROOT = Path(__file__).parents[2]
RELEASE = "15f3436"
TODAYS_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# With the jobs that the fixture's API calls leave waiting, this queues one of every job that 0.1.0 had.
QUEUE_THE_OTHER_JOBS = """
import django
django.setup()
from governance.jobs.queue import periodic
from governance.mail import _send
from policies.publishing.tasks import reissue_after_restore
for task in [*periodic.values(), reissue_after_restore]:
    task.enqueue()
_send.enqueue(subject="Queued", text="By 0.1.0", recipients=["admin@example.com"])
"""
# What the API must show unchanged, by list.
KEPT = {
    "plugins/": ("name", "name_warning", "revoked"),
    "reviews/?marketplace=approved&state=approved": ("id", "plugin"),
    "incidents/": ("id", "plugin", "reason"),
    "groups/": ("name", "revision", "candidate", "rollout_percent"),
    "policy-revisions/": ("id", "number", "state", "replaces"),
    "hosts/": ("id", "name", "group", "enrolled_at"),
}


def run(*command):
    return subprocess.run([*map(str, command)], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def facts(service):
    return {path: [[row[name] for name in names] for row in service.find(path)] for path, names in KEPT.items()}


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    run("git", "archive", "--output", folder / "source.tar", RELEASE)
    run("tar", "--extract", "--file", folder / "source.tar", "--directory", folder)
    return folder


@pytest.fixture(scope="module")
def released_programs(released_source, tmp_path_factory):
    venv, constraints = tmp_path_factory.mktemp("venv"), released_source / "constraints.txt"
    run("uv", "venv", "--quiet", "--python", sys.executable, venv)
    run("uv", "pip", "install", "--quiet", "--python", venv, "--constraints", constraints, released_source)
    return venv / "bin"


@pytest.fixture(scope="module")
def receiver():
    """A webhook receiver. `events` has the names of what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["event"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def old(request, released_programs, receiver, postgres, tmp_path_factory):
    """A stopped 0.1.0 installation that has had no worker, so all its jobs still wait."""

    def database(name):
        return {"DATABASE_URL": postgres.create(f"upgrade_{name}")} if request.param == "postgres" else {}

    with Service(tmp_path_factory.mktemp("old"), released_programs, **database("in_place")) as service:
        port = service.listen("web").port
        service.push("team", monorepo(["git-helper", "leaky", "claude-notes"]))
        service.push("stranger", mod("git-he1per"))
        service.approve("git-helper")
        leaky = service.approve("leaky")
        service.api("webhooks/", {"name": "siem", "url": f"http://127.0.0.1:{receiver.server_port}/"})
        service.revoke(leaky)
        (group,) = service.find("groups/")
        service.publish(group, required=["git-helper@approved"], settings={"requiredMaximumVersion": "9.0.0"})
        candidate = service.api(f"groups/{group['id']}/revisions/", {"policy": {"blocked": ["claude-notes"]}})
        service.api(f"policy-revisions/{candidate['id']}/publish/", {"percent": 70})
        service.enroll_agent("--name", "laptop")

        service.api("marketplaces/", {"name": "lab", "takes_new_plugins": True})
        commit(service.folder / "sources/stranger", mod("git-he1per", "second"))
        scan = service.api("scan-runs/", {})
        service.run("python", "-c", QUEUE_THE_OTHER_JOBS, DJANGO_SETTINGS_MODULE="governance.settings")
        before, audit_head = facts(service), service.api("audit-events/verify/")["head"]
        assert sum(bool(warning) for _, warning, _ in before["plugins/"]) == 2
        assert unfinished_jobs(service) >= 14
        service.cli("backup", "backup.zip")
    shutil.copytree(service.folder / "host", service.folder / "host-as-it-was", symlinks=True)
    return SimpleNamespace(service=service, database=database, port=port, scan=scan, facts=before, head=audit_head)


@pytest.mark.parametrize("route", ["in place", "from the backup"])
def test_todays_code_carries_on_from_the_release(old, receiver, route):
    folder = old.service.folder
    shutil.rmtree(folder / "host")
    shutil.copytree(folder / "host-as-it-was", folder / "host", symlinks=True)
    receiver.events.clear()
    environment = old.service.environment | {"PATH": TODAYS_PATH}
    if route == "from the backup":
        environment |= {"MODGATE_DATA_DIR": str(folder / "restored"), **old.database("restored")}

    with Service(folder, **environment) as service:
        if route == "from the backup":
            service.cli("restore", "backup.zip")
        service.token = old.service.token
        service.listen("serve", port=old.port)
        # A job under an unknown name would stay in the table as failed.
        wait_for(lambda: unfinished_jobs(service) == 0, 90, "the jobs that 0.1.0 queued")

        assert service.api(f"scan-runs/{old.scan['id']}/")["state"] == "finished"
        assert len(service.find("releases/?plugin=git-he1per")) == 2
        assert service.find("reviews/?marketplace=lab&plugin=claude-notes")
        assert "release.revoked" in receiver.events
        assert facts(service) == old.facts
        assert "whole" in service.cli("audit", "verify", "--anchor", old.head)

        # The released agent cannot read today's bundles. It keeps its policy, and says what to do.
        settings = folder / "host/etc/claude-code/managed-settings.d"
        in_place = {path.name: path.read_text() for path in settings.iterdir()}
        old.service.agent("sync", check=False)
        (host,) = service.find("hosts/")
        assert host["status"] == "behind" and "upgrade the agent" in host["error"].lower()
        assert in_place and {path.name: path.read_text() for path in settings.iterdir()} == in_place

        assert_whole(service)  # today's agent takes over, and the host becomes current
        assert facts(service)["hosts/"] == old.facts["hosts/"]
        guard = folder / "host/opt/modgate/current/modgate/modgate-guard/hooks/register.ts"
        assert guard.read_text() == (ROOT / "policies/guard/hooks/register.ts").read_text()
        (group,) = service.find("groups/")
        service.api(f"groups/{group['id']}/rollout/", {"percent": 100})
        service.approve("claude-notes")
        assert_whole(service)


def test_released_migrations_are_unchanged(released_source):
    """A regenerated migration counts as applied on an existing database, which then lacks its new columns."""

    def without_import_paths(path):
        return re.sub(r"^import .*$|validators=\[[\w.]+\]", "", path.read_text(), flags=re.MULTILINE)

    released = [path.relative_to(released_source) for path in released_source.glob("*/migrations/0*.py")]
    assert len(released) >= 3
    for path in released:
        assert without_import_paths(ROOT / path) == without_import_paths(released_source / path), path
