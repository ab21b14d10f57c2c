"""Loading a backup in one transaction, so that a bad file leaves everything as it was."""

import json
import shutil
import zlib
from pathlib import Path, PurePosixPath
from typing import cast
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.dispatch import Signal
from django.utils import timezone

from governance import keys
from governance.audit.log import CLI, SYSTEM, record
from governance.audit.models import AuditEvent
from governance.backup import tables
from governance.backup.save import FORMAT, MANIFEST
from governance.errors import Refused
from governance.events import Event
from governance.process import database

DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, ValidationError, DataError, IntegrityError)

replacing = Signal()  # its receiver returns what it wants to remember of the data that is overwritten
restored = Signal()  # its receiver gets that as `evidence`, and returns sentences for the person who restores


def restore(path: Path, replace: bool = False) -> list[str]:
    """Returns what to tell the person who restores. Stop the service first."""
    if not replace and _holds_work():
        raise Refused("This installation holds data. Add --replace to overwrite it, after a `modgate backup`.")
    evidence = replacing.send(None)[0][1] if replace else None
    try:
        with ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise Refused(f"{path} has backup format {manifest['format']}. Upgrade Modgate to open it.")
            saved_keys = {PurePosixPath(n).name: archive.read(n) for n in archive.namelist() if n.startswith("keys/")}
            with connection.constraint_checks_disabled(), transaction.atomic():
                rows = _replace_tables(archive, [(app, name) for app, name in manifest["migrations"]])
                _replace_keys(saved_keys)
    except DAMAGE as error:
        raise Refused(f"{path} is not a whole Modgate backup, so nothing was changed: {error}") from error
    shutil.rmtree(settings.CACHE_DIR, ignore_errors=True)  # it describes the data that was here before
    database.migrate()
    record(CLI, Event.INSTALLATION_RESTORE, after={"made_at": manifest["made_at"], "rows": rows})
    remarks = cast(list[str], restored.send(None, evidence=evidence)[0][1])
    return [f"Restored {rows:,} rows.", *remarks]


def _holds_work() -> bool:
    """An installation that was only started has nothing to lose."""
    has_log = AuditEvent._meta.db_table in connection.introspection.table_names()
    return has_log and AuditEvent.objects.exclude(actor=SYSTEM).exists()


def _replace_tables(archive: ZipFile, migrations: list[tables.Migration]) -> int:
    recorder = MigrationRecorder(connection)
    present = list(recorder.applied_migrations())
    if unknown := sorted({*migrations, *present} - set(MigrationExecutor(connection).loader.graph.nodes)):
        raise Refused(f"A later Modgate wrote this data (migration {'.'.join(unknown[0])}). Upgrade first.")
    if present:
        with connection.schema_editor() as editor:
            for table in tables.models_at(present):
                editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})
        recorder.flush()

    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    steps = dict.fromkeys(step for target in migrations for step in graph.forwards_plan(target))
    executor.migrate(migrations, plan=[(graph.nodes[step], False) for step in steps])

    models = tables.models_at(migrations)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":  # the migrations made some immediate for this transaction
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")
        rows = sum(tables.load(model, archive.open(f"tables/{table}.jsonl")) for table, model in models.items())
        connection.check_constraints()
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
            cursor.execute(statement)
    return rows


def _replace_keys(saved: dict[str, bytes]) -> None:
    """Another installation's keys are set aside, never deleted. Our own newer ones stay: hosts have pinned them."""
    present = {path: path.read_bytes() for path in settings.KEYS_DIR.glob("*.key")}
    if any(saved.get(path.name, content) != content for path, content in present.items()):
        for path in present:
            path.rename(f"{path}.replaced-{timezone.now():%Y%m%dT%H%M%S}")
    for name, content in saved.items():
        if not (path := settings.KEYS_DIR / name).exists():
            path.touch(0o600)
            path.write_bytes(content)
    keys.forget()
