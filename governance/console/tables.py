"""Tables for list pages."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import django_tables2 as tables
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django_tables2.rows import BoundRow

from governance.console.labels import badge, when
from governance.web.ordering import in_stable_order


class Table(tables.Table):  # type: ignore[misc]
    def show_page(self, number: str | None, per_page: int) -> None:
        if isinstance(self.data.data, QuerySet):
            self.data.data = in_stable_order(self.data.data)
        self.paginator = Paginator(self.rows, per_page)
        self.page = self.paginator.get_page(number)

    def export_rows(self) -> Iterator[list[Any]]:
        """Yield the header, then every row. They are read in chunks, so that memory stays flat."""
        columns = [column for column in self.columns.iterall() if not column.column.exclude_from_export]
        yield [column.header for column in columns]
        source = self.data.data
        for record in source.iterator(chunk_size=1000) if isinstance(source, QuerySet) else source:
            row = BoundRow(record, self)
            yield [row.get_cell_value(column.name) for column in columns]


class BadgeColumn(tables.Column):  # type: ignore[misc]
    def render(self, value: str) -> str:
        return badge(value.lower())  # a model's choices are capitalised

    def value(self, value: str) -> str:
        return value


class TimeColumn(tables.Column):  # type: ignore[misc]
    def render(self, value: datetime) -> str:
        return when(value)

    def value(self, value: datetime) -> str:
        return value.isoformat(timespec="seconds")


class ButtonColumn(tables.TemplateColumn):  # type: ignore[misc]
    """A cell of controls, which is neither sorted nor exported."""

    def __init__(self, template_code: str) -> None:
        super().__init__(
            "{% load console %}" + template_code, verbose_name="", orderable=False, exclude_from_export=True
        )
