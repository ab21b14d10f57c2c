"""The hosts' poll beside a plain DRF token view, and a simulated fleet confirming a revocation. Needs Linux and wrk.

Each server is one granian process with the same threads, on SQLite, pinned to one core; the load comes from the others.

Polls: wrk takes turns among the tokens of all the hosts, and every answer is a 304. The rounds alternate between the
servers, and each rate is a median. Commits to the database are counted from a second connection.

Revocation: each simulated host keeps the agent's timing and opens a new connection per request, as the agent does. On a
new bundle it downloads it and sends a receipt; one host in ten also reports that an open session refused the release.
The bundle's signature is checked once, not per host. The clock runs from the request that revokes until the REST API
counts every host as current. There is no TLS, which a proxy would take on.

Fleet size per core: the hosts that one core can answer every poll interval, and the hosts whose polls, download and
receipt it can serve in the 30 s after a revocation, from the CPU time that the server used for them.
"""

import argparse
import asyncio
import gzip
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from statistics import median

from agent.host.server import SOCKET_TIMEOUT
from agent.host.sync import POLL_SECONDS, next_delay
from agent.protocol.bundle import verify
from benchmarks.servers import REPLAY, start
from benchmarks.throwaway import throwaway_installation
from tests.service import free_port

TARGET_SECONDS = 30
POLL = "/agent/v1/bundle"


def seed(hosts, plugins):
    """Returns the release to revoke, the hosts' tokens, and an admin's. Every host starts current."""
    from django.utils import timezone

    from governance.accounts import tokens
    from governance.accounts.models import User
    from governance.audit.log import CLI
    from governance.keys import new_token
    from marketplace.catalog.changes import changing_catalogs
    from marketplace.decisions.approval import approve
    from policies.models import Host, HostGroup
    from tests.marketplace.repos import make_release

    with changing_catalogs():
        releases = [approve(CLI, make_release(f"plugin-{number}")).release for number in range(plugins)]
    group, secrets = HostGroup.default(), dict(new_token("mga") for _ in range(hosts))
    state = {"confirmed_group": group, "confirmed_serial": group.bundle.serial, "last_seen_at": timezone.now()}
    Host.objects.bulk_create(
        Host(name=f"host-{number}", group=group, token_hash=token_hash, git_token_hash=str(number), **state)
        for number, token_hash in enumerate(secrets.values())
    )
    admin = User.objects.create_user("admin", role="admin")
    return releases[0], list(secrets), tokens.issue(CLI, admin, name="benchmark", role="admin")[1]


def head(method, path, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{lines}\r\n"


def poll_rate(port, authorizations, etag, seconds, folder, connection="keep-alive", while_waiting=lambda: None):
    headers = ({"Authorization": value, "If-None-Match": etag, "Connection": connection} for value in authorizations)
    (folder / "polls.lua").write_text(REPLAY.format(",".join(json.dumps(head("GET", POLL, each)) for each in headers)))
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", f"-s{folder}/polls.lua", f"http://127.0.0.1:{port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        while wrk.poll() is None:
            while_waiting()
            time.sleep(0.01)
        output = wrk.stdout.read()
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1])


async def call(port, token, path, body=None, **headers):
    """One request on its own connection. Returns the status, the ETag and the body."""
    data = b"" if body is None else json.dumps(body).encode()
    headers |= {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Content-Length": len(data)}
    async with asyncio.timeout(SOCKET_TIMEOUT):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(head("POST" if data else "GET", path, headers | {"Connection": "close"}).encode() + data)
            top, _, answer = (await reader.read()).partition(b"\r\n\r\n")
    if not top.startswith((b"HTTP/1.1 20", b"HTTP/1.1 304")):
        raise OSError(f"{path}: {top[:40]!r} {answer[:200]!r}")
    etag = re.search(rb"(?i)\netag: (.*?)\r?$", top, re.MULTILINE)
    return int(top[9:12]), etag and etag[1].decode(), answer


class Fleet:
    def __init__(self, port, key, refusal):
        self.port, self.refusal, self.failures = port, refusal, 0
        self.opened = cache(lambda body: verify(gzip.decompress(body), key)[0])

    async def host(self, number, token, etag):
        await asyncio.sleep(random.uniform(0, POLL_SECONDS))
        failures = 0
        while True:
            try:
                etag, failures = await self.round(number, token, etag), 0
            except OSError:
                failures, self.failures = failures + 1, self.failures + 1
            await asyncio.sleep(next_delay(failures))

    async def round(self, number, token, etag):
        status, etag, body = await call(self.port, token, POLL, **{"If-None-Match": etag, "Accept-Encoding": "gzip"})
        if status == 200:
            bundle = self.opened(body)
            receipt = {"group": bundle.group, "serial": bundle.serial, "system": "linux", "client_version": "2.1.358"}
            await call(self.port, token, "/agent/v1/receipt", receipt)
            if number % 10 == 0:
                await call(self.port, token, "/agent/v1/receipt", receipt | {"loads": [self.refusal]})
        return etag


def cpu_seconds():
    """Of this process's children and theirs, of which only the server is busy."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    sessions = {fields[3] for fields in stats.values() if int(fields[1]) == os.getpid()}
    ticks = sum(int(fields[11]) + int(fields[12]) for fields in stats.values() if fields[3] in sessions)
    return ticks / os.sysconf("SC_CLK_TCK")


async def current_hosts(port, admin):
    with suppress(OSError):  # An overloaded server sheds requests; the clock keeps running.
        return json.loads((await call(port, admin, "/api/v1/hosts/summary/"))[2])["current"]
    return 0


async def revocation(fleet, tokens, etag, admin, release_id):
    """The seconds until every host has confirmed, and the server's CPU seconds meanwhile."""
    hosts = [asyncio.create_task(fleet.host(number, token, etag)) for number, token in enumerate(tokens)]
    await asyncio.sleep(POLL_SECONDS)
    started, cpu = time.monotonic(), cpu_seconds()
    await call(fleet.port, admin, f"/api/v1/releases/{release_id}/revoke/", {"reason": "Benchmark."})
    while await current_hosts(fleet.port, admin) < len(tokens):
        if any(host.done() for host in hosts) or time.monotonic() - started > 5 * TARGET_SECONDS:
            raise RuntimeError(f"The fleet did not confirm; {fleet.failures} requests failed.")
        await asyncio.sleep(0.5)
    return time.monotonic() - started, cpu_seconds() - cpu


def start_servers(stack, folder, port, hosts):
    from django.conf import settings

    peer, cores = free_port(), sorted(os.sched_getaffinity(0))
    os.environ |= {"PEER_DB": f"{folder}/peer.sqlite3", "PEER_HOSTS": str(hosts)}
    subprocess.run([sys.executable, "-m", "benchmarks.drf_token_view"], check=True)
    granian = ["granian", "--interface=wsgi", "--http=1", "--no-ws", "--log-level=error", f"--port={peer}"]
    threads = f"--blocking-threads={settings.WEB_THREADS}"
    os.sched_setaffinity(0, cores[:1])
    start(stack, [sys.executable, "-m", "governance", "web", "--port", port], port)
    start(stack, [sys.executable, "-m", *granian, threads, "benchmarks.drf_token_view:application"], peer)
    os.sched_setaffinity(0, cores[1:] or cores)
    return peer


def run(stack, folder, options):
    from django.conf import settings

    from governance import site
    from policies.bundles import signing

    port = free_port()
    site.listen_at("127.0.0.1", port)
    release, tokens, admin = seed(options.hosts, options.plugins)
    peer = start_servers(stack, folder, port, options.hosts)
    _, etag, body = asyncio.run(call(port, tokens[0], POLL, **{"Accept-Encoding": "gzip"}))
    print(f"{options.hosts:,} hosts, {options.plugins} plugins, a bundle of {len(body):,} bytes on the wire.")

    database, versions = sqlite3.connect(settings.DATABASES["default"]["NAME"]), set()
    ours = [f"Bearer {token}" for token in tokens]
    theirs = [f"Token host-{number}-secret" for number in range(options.hosts)]

    def note_commits():
        versions.add(database.execute("PRAGMA data_version").fetchone())

    def rates(connection):
        arguments = (etag, options.seconds, folder, connection, note_commits)
        return poll_rate(port, ours, *arguments), poll_rate(peer, theirs, *arguments)

    rounds = [rates("keep-alive") for _ in range(3)]
    fast, slow = map(median, zip(*rounds, strict=True))
    polls = sum(rate for rate, _ in rounds) * options.seconds
    print(f"No-change polls: {fast:,.0f}/s, and {slow:,.0f}/s for the DRF view ({fast / slow:.1f}x; target 3x)")
    print(f"  {len(versions) - 1} database commits in {polls:,.0f} polls")
    fast, slow = rates("close")
    print(f"  With a new connection for each: {fast:,.0f}/s and {slow:,.0f}/s ({fast / slow:.1f}x)")

    served = release.reviews.get().served
    fleet = Fleet(
        port, signing.public_key(), {"plugin": "plugin-0@approved", "digest": served.digest, "verdict": "refused"}
    )
    seconds, cpu = asyncio.run(revocation(fleet, tokens, etag, admin, release.pk))
    print(f"All hosts confirmed a revocation in {seconds:.1f} s (target {TARGET_SECONDS} s)")
    print(f"  {cpu:.1f} s of server CPU, {fleet.failures} failed requests")
    cpu_in_target = cpu + options.hosts * max(TARGET_SECONDS - seconds, 0) / POLL_SECONDS / fast
    print(
        f"One core, flat out: {fast * POLL_SECONDS:,.0f} hosts polling, "
        f"{options.hosts * TARGET_SECONDS / cpu_in_target:,.0f} confirming a revocation in {TARGET_SECONDS} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--plugins", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=2, help="for each round of polls")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("Install wrk first.")
    with throwaway_installation() as folder, ExitStack() as stack:
        run(stack, folder, options)


if __name__ == "__main__":
    main()
