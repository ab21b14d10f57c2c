"""Sorting for pages."""

from typing import Any

from django.db.models import QuerySet


def in_stable_order(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Break ties by primary key, or rows that sort alike could repeat on one page and be missing from the next."""
    order = rows.query.order_by or rows.model._meta.ordering or ()
    merges_rows = rows.query.values_select and (rows.query.group_by or rows.query.distinct)
    if merges_rows or rows.query.is_sliced or any(field in ("pk", "-pk", "id", "-id") for field in order):
        return rows
    descending = bool(order) and str(order[-1]).startswith("-")  # the same direction lets one index serve both
    return rows.order_by(*order, "-pk" if descending else "pk")
