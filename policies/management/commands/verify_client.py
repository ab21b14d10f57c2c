import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from governance.audit.log import CLI
from policies.bundles.compile import guard_part
from policies.fleet.client_versions import record_verification
from policies.verification.checks import run_checks, trial_of
from policies.verification.clients import find_client
from policies.verification.waiting import HarnessError


class Command(BaseCommand):
    help = (
        "Run a Claude Code client on a throwaway host, and check that enforcement holds on it. "
        "Exits 0 if it does, 1 if a check fails, and 2 if the checks could not be run. Needs root on Linux."
    )
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.prog = "modgate verify-client"
        what = "a version or tag to get from npm, or a client's path; by default the one on PATH, or else the latest"
        parser.add_argument("client", nargs="?", default="", metavar="VERSION_OR_PATH", help=what)
        parser.add_argument("--json", dest="as_json", action="store_true", help="print the result as the API takes it")

    def handle(self, *, client: str, as_json: bool, **_: Any) -> None:
        progress, checks = self.stderr if as_json else self.stdout, []
        progress.style_func = None
        try:
            with trial_of(find_client(client)) as trial:
                progress.write(f"Claude Code {trial.version}")
                for outcome in run_checks(trial):
                    checks.append(outcome._asdict())
                    line = f"  ok    {outcome.name}" if outcome.passed else f"  FAIL  {outcome.name}. {outcome.detail}"
                    progress.write(line)
                    progress.flush()
        except HarnessError as error:
            raise CommandError(error, returncode=2) from error

        result: dict[str, Any] = {"client_version": trial.version, "guard": guard_part().hash, "checks": checks}
        if as_json:
            self.stdout.write(json.dumps(result, indent=2))
        if settings.DATABASE_URL or Path(settings.DATABASES["default"]["NAME"]).exists():
            try:
                record_verification(CLI, **result)
                progress.write("The result is in the console, under Inventory, Clients.")
            except DatabaseError as error:
                progress.write(f"The result could not be saved for the console: {error}")
        if failed := sum(not check["passed"] for check in checks):
            progress.write(f"Enforcement does not hold on {trial.version}: {failed} of {len(checks)} checks failed.")
            raise SystemExit(1)
        progress.write(f"Enforcement holds on {trial.version}.")
