from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from governance.audit.log import CLI
from governance.errors import Refused
from policies.bundles import signing
from policies.bundles.publish import reissue_all, rotate_signing_key


class Command(BaseCommand):
    help = "Rotate the key that signs bundles, or issue every bundle again."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("rotate-key", help="sign with a new key from now on; hosts follow by themselves")
        verbs.add_parser("reissue", help="sign every group's bundles again, with new serials")

    def handle(self, *, verb: str, **_: Any) -> None:
        failures = rotate_signing_key(CLI) if verb == "rotate-key" else reissue_all(CLI)
        if failures:
            raise Refused("\n".join(failures))
        self.stdout.write(f"Every group has a new bundle, signed by {signing.public_key()}.")
