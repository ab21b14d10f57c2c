import socket
import time
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connections

from governance import site
from governance.accounts import links
from governance.errors import Refused
from governance.management.commands import web
from governance.process import database
from governance.process.supervisor import supervise

START_SECONDS = 120


class Command(web.Command):
    help = "Migrate, then run the web server, the worker and the schedule. State is kept in MODGATE_DATA_DIR."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--demo", action="store_true", help="put a few example mods up for review")

    def handle(self, *, host: str, port: int, processes: int, demo: bool = False, **_: Any) -> None:
        _check_free(host, port)
        database.migrate()
        site.listen_at(host, port)
        if demo:
            call_command("demo")
        lines = [f"Modgate is running at {site.site_url()}/ with its data in {settings.DATA_DIR}"]
        if link := links.first_admin_link():
            lines.append(f"Create the first admin with this one-time link:\n\n  {link}\n")
        connections.close_all()

        def announce() -> None:
            _wait_until_listening(host, port)
            print(*lines, sep="\n", flush=True)

        web_command = ["web", f"--host={host}", f"--port={port}", f"--processes={processes}"]
        supervise([web_command, ["worker", "--beat"]], announce)


def _check_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise Refused(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from error


def _wait_until_listening(host: str, port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        try:
            return socket.create_connection((host, port), timeout=1).close()
        except OSError:
            time.sleep(0.05)
    raise Refused(f"The web server did not start within {START_SECONDS} seconds.")
