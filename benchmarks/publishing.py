"""What one decision costs with a large catalog and many host groups, and whether bulk work holds a revocation up.

`modgate serve` on PostgreSQL and Redis; `large_catalog.py` describes the data. Each decision is a REST call, timed by
its caller, with every group's bundle included. "Written" is PostgreSQL's log. "A host moves" is all that the real agent
sends and receives in its next round, headers included. The same is measured first with a tenth of the catalog.

Then, all at once: a bulk approval of 200, a scan of 500 new plugins and one of 2,500 files, and a scan of 150 updates
that are auto-approved. Meanwhile a release is revoked every second, and a host polls every 10 ms.
"""

import argparse
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from benchmarks.servers import counting_relay
from benchmarks.throwaway import throwaway_installation
from policies.verification.mods import commit
from tests.production.wholeness import monorepo

ROUNDS = 9


def seconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def log_position():
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
        return int(cursor.fetchone()[0])


def update_of(plugin):
    from tests.marketplace.repos import make_release

    return make_release(plugin.name, version="2.0.0", body=f"// {random.random()}", source=plugin.source).pk


def decide(service, release_id, verb):
    service.api(f"releases/{release_id}/{verb}/", {"reason": "A benchmark."})


def decisions(service, plugins, moved):
    """Prints a line for each verb, and returns the median times."""
    costs = {"approve": [], "revoke": []}
    for plugin in plugins:
        release_id = update_of(plugin)
        service.agent("sync")
        for verb, rows in costs.items():
            position = log_position()
            took, written = seconds(decide, service, release_id, verb), log_position() - position
            moved.clear()
            service.agent("sync")
            rows.append((took, written, sum(moved)))
    for verb, rows in costs.items():
        took, written, host = zip(*rows, strict=True)
        print(
            f"  {verb}: {median(took) * 1000:.0f} ms (worst {max(took) * 1000:.0f}), "
            f"{median(written) / 1000:.0f} kB written (worst {max(written) / 1000:.0f}), "
            f"a host moves {median(host) / 1000:.1f} kB (worst {max(host) / 1000:.1f})"
        )
    return [median(took for took, _, _ in rows) for rows in costs.values()]


def storm(service, plugins):
    from governance.audit.log import CLI
    from marketplace.decisions.bulk import decide_many
    from marketplace.marketplaces.marketplaces import update_marketplace
    from marketplace.models import Marketplace, Review
    from tests.marketplace.repos import make_release

    followed, sources = [f"followed-{number}" for number in range(150)], service.folder / "sources"
    service.push("followed", monorepo(followed))
    decide_many(CLI, Review.objects.filter(plugin__name__in=followed), "approve")
    source_id = Review.objects.get(plugin__name=followed[0]).plugin.source_id
    commit(sources / "followed", {f"{name}/README.md": "Now with a manual." for name in followed})
    update_marketplace(CLI, Marketplace.default(), auto_approve=True)
    large = {f"large-0/docs/{number}.txt": random.randbytes(4000).hex() for number in range(2500)}
    commit(sources / "large", monorepo([f"large-{number}" for number in range(500)]) | large)
    waiting = [make_release(f"waiting-{number}").reviews.get().pk for number in range(200)]
    token = json.loads((service.folder / "host/var/lib/modgate-agent/state.json").read_text())["token"]

    def poll(etag):
        headers = {"Authorization": f"Bearer {token}", "If-None-Match": etag[0], "Accept-Encoding": "gzip"}
        response = service.http.request("GET", f"{service.url}/agent/v1/bundle", headers=headers)
        assert response.status in (200, 304)
        etag[0] = response.headers["ETag"]

    def repeat(action, subjects, pause):
        times = []
        for subject in subjects:
            time.sleep(pause)
            if all(each.done() for each in work):
                return times
            times.append(seconds(action, subject))
        return times

    with ThreadPoolExecutor(5) as pool:
        work = [
            pool.submit(seconds, service.api, "reviews/decide/", {"reviews": waiting, "decision": "approve"}),
            pool.submit(seconds, service.cli, "source", "add", str(sources / "large")),
            pool.submit(seconds, service.cli, "source", "scan", str(source_id)),
        ]
        polls = pool.submit(repeat, poll, [[""]] * 100_000, 0.01)
        revocations = repeat(lambda plugin: decide(service, plugin.latest_id, "revoke"), plugins, 1)
    automatic = Review.objects.filter(automatic=True).count()
    bulk, ingest, updates = (each.result() for each in work)
    print(f"At once: bulk {bulk:.1f} s, ingest {ingest:.1f} s, {automatic} auto-approved in {updates:.1f} s")
    print(
        f"  {len(revocations)} revocations: {median(revocations) * 1000:.0f} ms (worst {max(revocations) * 1000:.0f})"
    )
    p99 = quantiles(polls.result(), n=100)[98]
    print(f"  {len(polls.result())} polls: p99 {p99 * 1000:.0f} ms (worst {max(polls.result()) * 1000:.0f})")


def measure(folder, plugin_count, group_count):
    from benchmarks import large_catalog
    from marketplace.models import Plugin

    with large_catalog.service_on(folder) as service:
        service.http.connection_pool_kw["timeout"] = 600
        node = service.listen("serve")
        plugins = large_catalog.add_plugins(plugin_count // 10)
        large_catalog.add_groups(group_count, plugins)
        with counting_relay(node.port, both_ways=True) as (port, moved):
            token = service.api("enrollment-tokens/", {"group": "group-1"})["token"]
            service.agent("enroll", f"http://127.0.0.1:{port}", "--token", token, "--no-service")
            print(f"{plugin_count // 10:,} plugins, {group_count} groups:")
            small = decisions(service, plugins[:ROUNDS], moved)
            plugins = large_catalog.add_plugins(plugin_count - plugin_count // 10)
            print(f"{plugin_count:,} plugins, {group_count} groups:")
            large = decisions(service, plugins[:ROUNDS], moved)
            print(f"  {max(big / little for big, little in zip(large, small, strict=True)):.2f}x the time with a tenth")
            print("A mod that every group requires:")
            decisions(service, [Plugin.objects.get(name=large_catalog.POPULAR)] * 3, moved)
        storm(service, plugins[ROUNDS:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", type=int, default=8000)
    parser.add_argument("--groups", type=int, default=100)
    arguments = parser.parse_args()
    with throwaway_installation(production=True) as folder:
        measure(folder, arguments.plugins, arguments.groups)


if __name__ == "__main__":
    main()
