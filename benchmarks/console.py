"""How quickly every page and list endpoint answers on a large installation.

A throwaway SQLite database gets PLUGINS plugins, with five times as many releases and hosts. An admin then asks, in
this process and through all middleware, for every address that takes no argument, and for a choice of detail pages,
filters and sort orders. Each is asked once to warm up, then ROUNDS times. The target is a p95 under 200 ms. The p95 of
CPU time stands beside it, which a busy machine disturbs less.
"""

import argparse
import gc
import re
import time
from dataclasses import replace
from datetime import timedelta
from statistics import median, quantiles

from benchmarks.throwaway import throwaway_installation

TARGET_MS = 200
NOT_PAGES = re.compile(r"/(accounts|agent|git)/|/api/v1/(schema|docs)/|.*export")
VIEWS = [
    *("/review/?tab=all", "/review/?capability=host", "/review/?q=ab", "/review/?sort=release", "/review/?page=20"),
    *("/catalog/?q=ab", "/catalog/?capability=host", "/catalog/?sort=reach", "/catalog/?listed=true"),
    *("/search/?kind=host&target=stats.example.com", "/search/?target=nowhere.example", "/search/?text=needle"),
    *("/hosts/?status=behind", "/hosts/?q=ab", "/hosts/?sort=-status", "/hosts/?plugin=model", "/hosts/?page=100"),
    *("/inventory/?plugin=model", "/inventory/records/?known=false", "/hosts/1/", "/groups/1/", "/marketplaces/1/"),
    *("/api/v1/releases/?state=pending", "/api/v1/hosts/?status=behind"),
]


def previews():
    """Of the live policy, of a draft that blocks one plugin, and of one that takes every plugin from every host."""
    from governance.audit.log import CLI
    from policies.groups.revisions import draft
    from policies.models import HostGroup, LoadRecord

    group = HostGroup.default()
    changes = [{"blocked": [LoadRecord.objects.first().plugin_id]}, {"mode": "lockdown"}]
    for revision in [group.revision, *(draft(CLI, group, replace(group.policy, **change)) for change in changes)]:
        yield revision.get_absolute_url()
        yield f"/api/v1/policy-revisions/{revision.pk}/rehearsal/"
    yield from (f"/groups/{group.pk}/{part}/" for part in ("policy", "history", "exports"))


def addresses():
    from marketplace.models import Review, Revocation
    from tests.access.routes import routes

    update = Review.objects.exclude(baseline=None).first()
    incident = Revocation.objects.get().get_absolute_url()
    return [
        *(route for route, _ in routes() if "<" not in route and not NOT_PAGES.match(route)),
        *VIEWS,
        *previews(),
        update.get_absolute_url(),
        *(update.plugin.get_absolute_url() + part for part in ("", "releases/")),
        *(update.plugin.source.get_absolute_url() + part for part in ("", "plugins/")),
        f"/releases/{update.release_id}/files/",
        f"/releases/{update.release_id}/file/?path=hooks/register.ts",
        *(incident + query for query in ("", "?loaded=true", "?standing=behind", "?sort=-last_loaded_at")),
        *(f"/api/v1{incident}{part}" for part in ("", "hosts/")),
    ]


def signed_in_client():
    from django.test import Client

    from governance.accounts import tokens
    from governance.accounts.models import User
    from governance.audit.log import CLI

    admin, _ = User.objects.get_or_create(username="admin", role="admin")
    _, secret = tokens.issue(CLI, admin, name="benchmark", role="admin")
    client = Client(headers={"Authorization": f"Bearer {secret}", "Host": "localhost"})
    client.force_login(admin)
    return client


def p95_of(times):
    return quantiles(times, n=20, method="inclusive")[-1]


def measure(rounds):
    from django.utils import timezone

    from policies.models import Host

    client, results = signed_in_client(), []
    for address in addresses():
        # Keeps the hosts that are in touch from falling silent while the benchmark runs.
        Host.objects.filter(last_seen_at__gt=timezone.now() - timedelta(hours=12)).update(last_seen_at=timezone.now())
        status = client.get(address).status_code
        if status == 405:  # a button's address
            continue
        assert status == 200, f"{address} answered {status}"
        times, cpu_times = [], []
        for _ in range(rounds):
            start, cpu_start = time.perf_counter(), time.process_time()
            client.get(address)
            times.append((time.perf_counter() - start) * 1000)
            cpu_times.append((time.process_time() - cpu_start) * 1000)
        results.append((p95_of(times), median(times), p95_of(cpu_times), address))
    print(f"{'p95 ms':>8}{'median':>8}{'CPU p95':>9}")
    for p95, middle, cpu, address in sorted(results, reverse=True):
        print(f"{p95:8.0f}{middle:8.0f}{cpu:9.0f}  {address}")
    print(f"{sum(p95 < TARGET_MS for p95, *_ in results)} of {len(results)} are under {TARGET_MS} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    with throwaway_installation():
        import governance.wsgi  # noqa: F401 (starts up as the server does)
        from benchmarks.large_installation import fill

        fill(arguments.plugins)
        gc.collect()  # or the rows made for filling would be swept up during some request
        measure(arguments.rounds)


if __name__ == "__main__":
    main()
