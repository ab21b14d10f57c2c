from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from governance.audit.log import CLI
from governance.errors import Refused
from policies.bundles import guards, signing
from policies.bundles.publish import reissue_all, rotate_signing_key
from policies.bundles.tasks import publish_outdated
from policies.groups.guard_rollouts import roll_out_new_guard
from policies.models import HostGroup


class Command(BaseCommand):
    help = "Rotate the key that signs bundles, issue every bundle again, or roll out a new guard."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("rotate-key", help="sign with a new key from now on; hosts follow by themselves")
        verbs.add_parser("reissue", help="sign every group's bundles again, with new serials")
        guard = verbs.add_parser("roll-out-guard", help="send the guard that an upgrade installed to hosts")
        guard.add_argument("groups", nargs="*", metavar="GROUP", help="by default, all that have an earlier guard")
        guard.add_argument("--percent", type=int, default=100, help="of each group's hosts")

    def _roll_out_guard(self, names: list[str], percent: int) -> None:
        """A group that cannot take it does not hold up the others."""
        if unknown := {*names} - {*HostGroup.objects.filter(name__in=names).values_list("name", flat=True)}:
            raise Refused(f"There is no group named {min(unknown)}.")
        publish_outdated()
        groups, failures = guards.groups_with_an_earlier_one(), []
        for group in groups.filter(name__in=names) if names else groups:
            try:
                self.stdout.write(f"{roll_out_new_guard(CLI, group, percent)} goes to {percent}% of its hosts.")
            except Refused as error:
                failures.append(f"{group}: {error}")
        if failures:
            raise Refused("\n".join(failures))
        self.stdout.write(
            f"Groups that do not have the guard {guards.installed()} on every host: {groups.all().count()}."
        )

    def handle(self, *, verb: str, **options: Any) -> None:
        if verb == "roll-out-guard":
            self._roll_out_guard(options["groups"], options["percent"])
            return
        failures = rotate_signing_key(CLI) if verb == "rotate-key" else reissue_all(CLI)
        if failures:
            raise Refused("\n".join(failures))
        self.stdout.write(f"Every group has a new bundle, signed by {signing.public_key()}.")
