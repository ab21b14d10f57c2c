from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand
from django.template.defaultfilters import pluralize

from governance.audit.log import CLI
from governance.errors import Refused
from policies.config.apply import Application
from policies.config.reader import YamlFile
from scanner.output.text import safe as printable


class Command(BaseCommand):
    help = "Make sources, marketplaces, groups and policies match a YAML file. Nothing changes unless all of it can."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.yaml")
        parser.add_argument("--dry-run", action="store_true", help="check the file and show what would change")
        parser.add_argument("--prune", action="store_true", help="remove what the file's sections do not list")
        parser.add_argument("--percent", type=int, default=100, help="roll changed policies out to this share of hosts")
        parser.add_argument("--accept-names", action="store_true", help="publish plugin names that look misspelt")
        parser.add_argument("--replace-rollout", action="store_true", help="undo a rollout begun in the console or API")

    def handle(self, *, file: Path, dry_run: bool, prune: bool, percent: int, **options: Any) -> None:
        confirmations = {name: options[name] for name in ("accept_names", "replace_rollout")}
        try:
            application = Application(CLI, YamlFile(file), prune=prune, percent=percent, **confirmations)
            application.run(dry_run=dry_run)
        except Refused as error:
            raise Refused("\n".join([*map(printable, str(error).split("\n")), "Nothing was changed."])) from error
        for line in application.report:
            self.stdout.write(printable(line))
        count = f"{application.changes} change{pluralize(application.changes)}"
        if not application.changes:
            self.stdout.write("No changes.")
        else:
            self.stdout.write(f"Dry run: {count} not made." if dry_run else f"Made {count}.")
