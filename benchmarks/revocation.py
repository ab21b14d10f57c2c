"""How soon a revocation takes effect: on a simulated fleet, and in an open session of the real client.

`modgate serve` on PostgreSQL and Redis; `large_catalog.py` describes the data.

Fleet: each simulated host keeps one connection and a held poll, as the agent does. It takes a new bundle, sends a
receipt and waits again; in its next round, one host in ten reports that an open session refused the release. Each
distinct answer is checked once. The clock runs from the start of the revoking request until the last receipt is
acknowledged, and the REST API must then count every host as current. The simulation shares the server's cores. There is
no TLS.

Session: the real agent and client on a throwaway host, so it needs root and `tests/client/install-client`. The mod
writes the time to a file every 50 ms. The figure is from the start of the revoking request to its last write.
"""

import argparse
import asyncio
import gzip
import json
import os
import random
import re
import resource
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median

from agent.host.sync import POLL_SECONDS
from agent.protocol.bundle import verify
from agent.protocol.parts import detach
from benchmarks.publishing import decide
from benchmarks.throwaway import throwaway_installation
from policies.verification.host import Network
from policies.verification.mods import plugin
from policies.verification.session import OpenSession
from policies.verification.waiting import wait_for
from tests.client.pinned import new_host

ROUNDS = 3
_FIELDS = re.compile(rb"(?i)\r\n(etag|content-length): ([^\r]*)")
TICKER = """export function register(on) {
  on('session.start', ($, e, next) => {
    $.clock.every(50, () => $.fs.write(`${e.cwd}/NAME`, String(Date.now())))
    return next(e)
  })
}
"""


class SimulatedHost(asyncio.Protocol):
    def __init__(self, fleet, number, token):
        self.fleet, self.number, self.token = fleet, number, token
        self.etag, self.buffer, self.receipts, self.serial, self.refusal = "", b"", [], 0, None

    def connection_made(self, transport):
        self.transport = transport
        self.next_request()

    def connection_lost(self, error):
        self.fleet.failures += 1

    def next_request(self):
        head = f"HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.token}\r\nAccept-Encoding: gzip\r\n"
        if self.receipts:
            body = self.receipts[0]
            request = f"POST /agent/v1/receipt {head}Content-Length: {len(body)}\r\n\r\n{body}"
        else:
            wait = random.randint(1, int(POLL_SECONDS)) if self.fleet.is_settling else int(POLL_SECONDS)
            request = f"GET /agent/v1/bundle {head}If-None-Match: {self.etag}\r\nPrefer: wait={wait}\r\n\r\n"
        self.transport.write(request.encode())

    def data_received(self, data):
        self.buffer += data
        head, complete, body = self.buffer.partition(b"\r\n\r\n")
        fields = {name.lower(): value for name, value in _FIELDS.findall(head)}
        if not complete or len(body) < int(fields.get(b"content-length", 0)):
            return
        self.buffer, status = b"", head[9:12]
        if status not in (b"200", b"304"):
            self.fleet.failures += 1
        elif self.receipts:
            self.receipts.pop(0)
            self.fleet.confirmed(self)
        elif status == b"200":
            self.etag = fields[b"etag"].decode()
            self.serial, receipt, refusal = self.fleet.opened(body)
            self.receipts, self.refusal = [receipt], refusal if self.number % 10 == 0 else None
        elif self.refusal:
            self.receipts, self.refusal = [self.refusal], None
        self.next_request()


class Fleet:
    def __init__(self, size, key):
        self.size, self.key, self.failures, self.is_settling = size, key, 0, True
        self.opened = cache(self._open)
        self.expect(0)

    def expect(self, serial):
        self.above, self.done, self.finished = serial, set(), asyncio.Event()

    def confirmed(self, host):
        if host.serial > self.above:
            self.done.add(host.number)
            if len(self.done) == self.size:
                self.finished.set()

    def _open(self, body):
        """The bundle's serial, its receipt, and the same with a load record."""
        signed, parts = detach(gzip.decompress(body))
        manifest, _ = verify(signed, self.key)
        assert parts or not self.above, "a host would have had to ask for parts"
        receipt = {"group": manifest.group, "serial": manifest.serial, "system": "linux", "client_version": "2.1.358"}
        refusal = {"plugin": "any@approved", "user": "dev", "digest": f"{self.above:064x}", "verdict": "refused"}
        return manifest.serial, json.dumps(receipt), json.dumps(receipt | {"loads": [refusal]})


def enroll_hosts(count):
    """Returns their tokens."""
    from governance.keys import new_token
    from policies.fleet.membership import access_changed
    from policies.models import Host, HostGroup

    groups, secrets = list(HostGroup.objects.all()), dict(new_token("mga") for _ in range(count))
    Host.objects.bulk_create(
        Host(name=f"host-{number}", group=groups[number % len(groups)], token_hash=key, git_token_hash=str(number))
        for number, key in enumerate(secrets.values())
    )
    access_changed()
    return list(secrets)


def web_processes(supervisor):
    """Their folders under /proc."""
    pids = [supervisor.pid]
    for pid in pids:
        if b"worker\0--beat" not in Path(f"/proc/{pid}/cmdline").read_bytes():
            pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
            yield Path(f"/proc/{pid}")


def web_megabytes(supervisor):
    peaks = (re.search(r"VmHWM:\s+(\d+)", (each / "status").read_text()) for each in web_processes(supervisor))
    return sum(int(peak[1]) for peak in peaks) / 1000


def web_cpu_seconds(supervisor):
    fields = ((each / "stat").read_text().rpartition(")")[2].split() for each in web_processes(supervisor))
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


async def confirm(service, node, fleet, tokens, releases):
    loop, hosts, times, used = asyncio.get_running_loop(), [], [], []
    for number, token in enumerate(tokens):
        hosts.append(SimulatedHost(fleet, number, token))
        await loop.create_connection(lambda: hosts[-1], "127.0.0.1", node.port)
    await asyncio.wait_for(fleet.finished.wait(), 120)
    for release_id in releases:
        fleet.is_settling = True  # spreads the hosts' polls over the interval, as their own timing would
        await asyncio.sleep(POLL_SECONDS)
        fleet.is_settling = False
        await asyncio.sleep(POLL_SECONDS)
        fleet.expect(max(host.serial for host in hosts))
        started, cpu = time.monotonic(), web_cpu_seconds(node)
        await asyncio.to_thread(decide, service, release_id, "revoke")
        await asyncio.wait_for(fleet.finished.wait(), 120)
        times.append(time.monotonic() - started)
        used.append(web_cpu_seconds(node) - cpu)
        assert (await asyncio.to_thread(service.api, "hosts/summary/"))["current"] == len(hosts)
    print(
        f"{len(hosts):,} hosts confirmed in {median(times):.1f} s (worst {max(times):.1f}); {fleet.failures} failures"
    )
    print(
        f"  The web processes used {median(used):.1f} s of processor time, and peaked at {web_megabytes(node):.0f} MB"
    )
    for host in hosts:
        host.transport.abort()


def open_session(service, network, folder):
    host, times = new_host(network, folder / "host"), []
    try:
        token = service.api("enrollment-tokens/", {})["token"]
        host.root.run("modgate-agent", "enroll", service.url, "--token", token, "--no-service")
        user = host.account("user")
        host.root.start("modgate-agent", "run")
        for name in (f"ticker-{number}" for number in range(ROUNDS + 2)):
            files = {"hooks/hooks.json": '{"modules": ["./mod.js"]}', "hooks/mod.js": TICKER.replace("NAME", name)}
            release, ticks = service.release(name, plugin(name, files)), host.path(f"{user.home}/project/{name}")
            host.root.run("modgate-agent", "sync")
            user.run("claude", "-p", "hi")
            user.run("claude", "plugin", "install", f"{name}@approved")
            with closing(OpenSession(user)) as session:
                session.prompt("hi")
                wait_for(ticks.exists, 30, "the mod to run")
                time.sleep(random.uniform(2, 2 + POLL_SECONDS))
                started = time.time()
                service.revoke(release)
                wait_for(lambda: time.time() - ticks.stat().st_mtime > 4, 60, "the mod to stop")  # noqa: B023
                times.append(ticks.stat().st_mtime - started)
                assert times[-1] > 0 and session.prompt("hi").reply == "ok"
    finally:
        host.close()
    print(
        f"In an open session, the mod's last action came {median(times):.1f} s after the call (worst {max(times):.1f})"
    )


def measure(folder, options):
    from benchmarks import large_catalog
    from policies.bundles import signing

    with large_catalog.service_on(folder) as service:
        node = service.listen("serve", "--processes", str(options.processes))
        plugins = large_catalog.add_plugins(options.plugins)
        large_catalog.add_groups(options.groups, plugins)
        if options.hosts:
            tokens, releases = enroll_hosts(options.hosts), [each.latest_id for each in plugins[:ROUNDS]]
            asyncio.run(confirm(service, node, Fleet(len(tokens), signing.public_key()), tokens, releases))
        if options.session:
            open_session(service, options.network, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", type=int, default=8000)
    parser.add_argument("--groups", type=int, default=100)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--processes", type=int, default=2, help="web processes; compose.yaml has 2")
    parser.add_argument("--no-session", dest="session", action="store_false")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)

    def run():
        with throwaway_installation(production=True) as folder:
            measure(folder, options)

    if not options.session:
        return run()
    options.network = network = Network()
    enter = network.call
    network.call = lambda function, *args, **kwargs: function(*args, **kwargs)  # all of it runs on that thread
    return enter(run)


if __name__ == "__main__":
    main()
