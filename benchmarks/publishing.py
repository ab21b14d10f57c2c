"""How long a decision takes, bundles included, with a large catalog and many host groups.

A throwaway SQLite installation holds PLUGINS approved mods and GROUPS groups. No two groups have the same policy, so
nothing compiled can be shared. Each figure is the median of five calls of the service function, commit included. The
floor is what no compiler could avoid: signing and storing every group's finished bundle.
"""

import argparse
import time
from statistics import median

from benchmarks.throwaway import throwaway_installation

ROUNDS = 5


def timed(action, subjects):
    times = []
    for subject in subjects:
        start = time.perf_counter()
        action(subject)
        times.append(time.perf_counter() - start)
    return median(times)


def measure(plugin_count, group_count):
    from django.db import transaction

    from governance.audit.log import CLI
    from marketplace.catalog.changes import changing_catalogs
    from marketplace.decisions.approval import approve
    from marketplace.decisions.revocation import revoke
    from policies.bundles import signing
    from policies.groups.groups import create_group
    from policies.models import HostGroup
    from tests.marketplace.repos import make_release
    from tests.marketplace.reviewing import approved
    from tests.policies.publishing import delivered, publish

    for number in range(1, group_count):
        publish(create_group(CLI, f"group-{number}"), blocked=[f"mod-{number}"])
    with changing_catalogs():
        releases = [approved(f"mod-{number}") for number in range(plugin_count)]
    bundles = [delivered(group) for group in HostGroup.objects.all()]

    @transaction.atomic
    def sign_and_store(_):
        for each in bundles:
            each.row.pk, each.row.serial = None, -time.perf_counter_ns()
            each.row.signed = signing.sign(each.bundle)
            each.row.save()

    floor = timed(sign_and_store, range(ROUNDS))
    updates = [make_release(f"mod-{number}", version="2.0.0") for number in range(ROUNDS)]
    figures = {
        "approve a release": timed(lambda release: approve(CLI, release), updates),
        "revoke a release": timed(lambda release: revoke(CLI, release, "A benchmark."), releases[-ROUNDS:]),
    }
    print(f"{plugin_count:,} plugins, {group_count} groups, {len(bundles[0].row.signed) / 1e6:.2f} MB a bundle")
    print(f"  {'only sign and store':<26}{floor * 1000:7.0f} ms")
    for name, seconds in figures.items():
        print(f"  {name:<26}{seconds * 1000:7.0f} ms  {seconds / floor:.1f}x the floor")
    one_group = timed(lambda number: publish(blocked=[f"other-{number}"]), range(ROUNDS))
    print(f"  {'lint and publish a policy':<26}{one_group * 1000:7.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", type=int, default=2000)
    parser.add_argument("--groups", type=int, default=24)
    arguments = parser.parse_args()
    with throwaway_installation():
        measure(arguments.plugins, arguments.groups)


if __name__ == "__main__":
    main()
