from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from governance.accounts import people, tokens
from governance.accounts.roles import Role
from governance.audit.log import CLI
from governance.write_lock import exclusive


class Command(BaseCommand):
    help = "Create an API token and print it alone."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("verb", choices=["create"])
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--user", help=f"its owner, made if new (default: the one account {people.OPERATOR!r})")
        parser.add_argument("--name", default="command line")
        parser.add_argument("--days", type=int, default=tokens.DEFAULT_DAYS)
        parser.add_argument("--read-only", action="store_true")

    def handle(self, *, role: str, user: str | None, name: str, days: int, read_only: bool, **_: Any) -> None:
        with exclusive():
            owner = people.find_or_add(CLI, user or people.OPERATOR, role if user else Role.ADMIN)
            _token, secret = tokens.issue(CLI, owner, name=name, role=role, days=days, read_only=read_only)
        self.stdout.write(secret)
