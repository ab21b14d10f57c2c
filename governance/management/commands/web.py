import resource
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import connections
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from governance import site
from governance.process.supervisor import die_with_parent


class Command(BaseCommand):
    help = "Run the web server alone."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: loopback)")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--processes", type=int, default=1, help="web processes (default: 1)")

    def handle(self, *, host: str, port: int, processes: int, **_: Any) -> None:
        die_with_parent()
        site.listen_at(host, port)
        connections.close_all()  # a connection must not cross the fork
        _allow_many_connections()
        Granian(
            "governance.asgi:application",
            address=host,
            port=port,
            interface=Interfaces.ASGINL,
            http=HTTPModes.http1,
            websockets=False,
            workers=processes,
            backlog=4096,
            backpressure=100_000,  # after a revocation, the whole fleet calls at once
            respawn_failed_workers=True,
            workers_kill_timeout=2,
            log_level=LogLevels.error,
            log_dictconfig={**settings.LOGGING, "loggers": {"_granian": {"level": "ERROR"}}},
        ).serve()


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a ceiling below its stated limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2**20 if hard < 0 else min(hard, 2**20)), hard))
