from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from governance.backup.restore import restore
from scanner.output.text import safe as printable


class Command(BaseCommand):
    help = "Load a backup into the configured database, SQLite or PostgreSQL. Stop the service first."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="overwrite an installation that holds data")

    def handle(self, *, file: Path, replace: bool, **_: Any) -> None:
        for line in restore(file, replace):
            self.stdout.write(printable(line))
        self.stdout.write(
            "A host that has a stricter policy than this backup keeps it until an admin accepts the differences. "
            "The dashboard lists them, and any revocation that the backup lacks, as hosts report in."
        )
