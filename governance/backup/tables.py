"""Rows as JSON Lines. Models come from the migrations, so a backup opens whatever later releases do to them."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from datetime import date, time
from typing import Any

from django.db import connection, models
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState
from django.db.models.functions import Cast, Length

Migration = tuple[str, str]
BATCH_BYTES = 8 * 1024 * 1024
ROW_BYTES = 1024  # what a row's short columns take in memory
_UNBOUNDED = (models.BinaryField, models.TextField, models.JSONField)


def models_at(migrations: Iterable[Migration]) -> dict[str, type[models.Model]]:
    """Each table's model, as those migrations left it."""
    state: ProjectState = MigrationLoader(connection).project_state(list(migrations))
    found = state.apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in found if not model._meta.proxy}


def _columns(model: type[models.Model]) -> list[Any]:
    return [field for field in model._meta.concrete_fields if not getattr(field, "generated", False)]


def dump(model: type[models.Model]) -> Iterator[bytes]:
    """Reads about BATCH_BYTES at a time, so memory does not depend on the size of the table."""
    columns = _columns(model)
    everything = model._base_manager.order_by("pk")
    rows = everything.values(*(field.attname for field in columns))
    lengths = [_length(field) for field in columns if isinstance(field, _UNBOUNDED)]
    size = 0
    batch: list[object] = []
    for pk, *sizes in everything.values_list("pk", *lengths).iterator():
        batch.append(pk)
        size += ROW_BYTES + sum(filter(None, sizes))
        if size > BATCH_BYTES:
            yield from _lines(rows.filter(pk__range=(batch[0], pk)))
            size, batch = 0, []
    if batch:
        yield from _lines(rows.filter(pk__gte=batch[0]))


def _length(field: Any) -> Length:
    return Length(Cast(field.attname, models.TextField()) if isinstance(field, models.JSONField) else field.attname)


def _lines(rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    return (json.dumps(row, default=_as_text, separators=(",", ":")).encode() + b"\n" for row in rows)


def _as_text(value: object) -> str:
    if isinstance(value, bytes | memoryview):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def load(model: type[models.Model], lines: Iterable[bytes]) -> int:
    columns = _columns(model)
    for field in columns:
        field.auto_now = field.auto_now_add = False  # keep the times that the rows had
    batch: list[models.Model] = []
    count = size = 0
    for line in lines:
        row = json.loads(line)
        batch.append(model(**{field.attname: field.to_python(row[field.attname]) for field in columns}))
        count, size = count + 1, size + len(line)
        if size > BATCH_BYTES:
            model._base_manager.bulk_create(batch, batch_size=1000)
            batch, size = [], 0
    model._base_manager.bulk_create(batch, batch_size=1000)
    return count
