from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from governance.accounts import links, people
from governance.accounts.models import User
from governance.accounts.roles import Role
from governance.audit.log import CLI
from governance.errors import Refused
from governance.write_lock import exclusive


class Command(BaseCommand):
    help = "Print a one-time link with which someone, new or locked out, sets a password."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("verb", choices=["invite"])
        parser.add_argument("name")
        parser.add_argument("--role", choices=Role.values, help="default: unchanged, or developer for someone new")
        parser.add_argument("--reset-mfa", action="store_true", help="also remove their second factor")

    def handle(self, *, name: str, role: str | None, reset_mfa: bool, **_: Any) -> None:
        with exclusive():
            if reset_mfa and not User.objects.filter(username__iexact=name).exists():
                raise Refused(f"There is no account named {name}, so no second factor was removed.")
            user = people.find_or_add(CLI, name, role or Role.DEVELOPER)
            was_active, old_role = user.is_active, user.role
            people.update(CLI, user, {"role": role or user.role, "is_active": True})
            if reset_mfa:
                people.reset_mfa(CLI, user)
            link = links.password_link(CLI, user)
        # Notes go to stderr, so that stdout holds the link alone.
        if not was_active:
            self.stderr.write(f"{user} was deactivated, and is now reactivated with the role {user.role}.")
        if user.role != old_role:
            self.stderr.write(f"The role of {user} has changed from {old_role} to {user.role}.")
        self.stdout.write(link)
