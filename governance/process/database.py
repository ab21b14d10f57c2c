"""Bringing the database up to date, safely when several processes start together."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from governance import keys
from governance.errors import Refused
from governance.installation import Installation

_MIGRATION_LOCK = int.from_bytes(b"migrate")


def migrate() -> None:
    with _alone():
        # The row comes last, so without it the first run was cut short, perhaps before the defaults were made.
        if not is_migrated() or not Installation.objects.exists():
            call_command("migrate", verbosity=0, interactive=False)
            Installation.load()
        _check_keys()


def is_migrated() -> bool:
    """Whether the schema is the latest, which is the only one that the models fit."""
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def _check_keys() -> None:
    """A node with other keys would break the audit chain and sign bundles that no host accepts."""
    known, found = Installation.load().key_prints, keys.fingerprints()
    if wrong := sorted(name for name in known if found.get(name) != known[name]):
        raise Refused(
            f"{settings.KEYS_DIR} does not hold the keys that this database was made with ({', '.join(wrong)}). "
            "Point MODGATE_KEYS_DIR at the one folder that every node shares, or restore a backup."
        )
    if found != known:
        Installation.objects.update(key_prints=found)


@contextmanager
def _alone() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
    else:
        with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
