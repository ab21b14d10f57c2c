"""A mixed soak of `modgate serve`: hosts, git, the API, the console, scans and decisions at once. Needs Linux.

Four threads read in a loop while a fifth pushes an update, has the worker scan it, approves it, syncs an agent, clones
the release with git, and revokes every third one. Memory is the resident size of the server's processes together,
sampled each second; it is flat if the last fifth of the run is within 10% of the second fifth, after warming up.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from policies.verification.mods import commit, mod
from tests.production.wholeness import assert_whole, scan_finishes
from tests.service import Service

API = ["releases/", "reviews/", "hosts/", "plugins/", "inventory/", "dashboard/", "search/?q=git", "audit-events/"]
PAGES = ["/", "/review/", "/catalog/", "/hosts/", "/releases/1/", "/incidents/", "/sources/", "/audit/"]
SIGN_IN = """
from django.test import Client
client = Client()
client.force_login(User.objects.get(username="operator"))
print(client.cookies["sessionid"].value)
"""


def resident_megabytes(pid):
    with suppress(OSError):
        own = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text() + "VmRSS: 0")[1]) / 1024
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        return own + sum(map(resident_megabytes, children))
    return 0


def read(service, paths, headers, until):
    statuses = Counter()
    while time.monotonic() < until:
        statuses.update(service.http.request("GET", service.url + path, headers=headers).status for path in paths)
        time.sleep(0.01)
    return statuses


def decide(service, until):
    number = 0
    while time.monotonic() < until:
        number += 1
        commit(service.folder / "sources/notes", mod("notes", f"update {number}"))
        scan_finishes(service, service.api("scan-runs/", {}))
        release = service.approve("notes")
        service.agent("sync")
        assert service.commit_of(f"approved/notes/{release['digest']}")
        if number % 3 == 0:
            service.revoke(release)
        time.sleep(1)
    return number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder), MODGATE_API_RATE="1000/s") as service:
        server = service.listen("serve", "--demo")
        service.release("notes", mod("notes"))
        service.enroll_agent()
        host = json.loads(Path(folder, "host/var/lib/modgate-agent/state.json").read_text())
        session = service.cli("shell", "-v0", "-c", SIGN_IN).strip()
        readers = [
            (["/agent/v1/bundle"] * 10, {"Authorization": f"Bearer {host['token']}"}),
            (["/git/approved.git/info/refs?service=git-upload-pack"], {"Authorization": f"Bearer {host['git_token']}"}),
            ([f"/api/v1/{path}" for path in API], {"Authorization": f"Bearer {service.token}"}),
            (PAGES, {"Cookie": f"sessionid={session}"}),
        ]
        until, memory = time.monotonic() + seconds, []
        with ThreadPoolExecutor(5) as pool:
            reads = [pool.submit(read, service, *reader, until) for reader in readers]
            decisions = pool.submit(decide, service, until)
            while time.monotonic() < until:
                memory.append(resident_megabytes(server.pid))
                time.sleep(1)
        statuses = sum((future.result() for future in reads), Counter())
        print(f"{statuses.total():,} reads, by status {dict(statuses)}; {decisions.result()} updates approved")
        assert_whole(service)

    fifth = len(memory) // 5
    fifths = [statistics.median(memory[index * fifth : (index + 1) * fifth]) for index in range(5)]
    print("Memory by fifth of the run:", ", ".join(f"{value:.0f} MB" for value in fifths))
    sys.exit(set(statuses) != {200} or fifths[4] > 1.1 * fifths[1])


if __name__ == "__main__":
    main()
