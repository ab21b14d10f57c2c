import warnings
from argparse import ArgumentParser
from threading import Thread
from typing import Any, cast

from celery.beat import EmbeddedService
from celery.exceptions import SecurityWarning
from django.core.management.base import BaseCommand

from governance.jobs.worker import app
from governance.process.supervisor import die_with_parent


class Command(BaseCommand):
    help = "Run a Celery worker alone."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--beat", action="store_true", help="also run the schedule, in a thread")

    def handle(self, *, beat: bool, **_: Any) -> None:
        die_with_parent()
        warnings.simplefilter("ignore", SecurityWarning)  # about root and pickled messages; ours are JSON
        if beat:
            # A thread, since another process could not reach the memory transport.
            cast(Thread, EmbeddedService(app, thread=True, scheduler_cls=app.conf.beat_scheduler)).start()
        app.Worker(quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True).start()
