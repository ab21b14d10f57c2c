"""CSV downloads in which every cell stays text."""

import csv
import html
import io
from collections.abc import Iterable, Iterator
from itertools import islice

from django.http import StreamingHttpResponse
from django.utils.html import strip_tags
from django.utils.safestring import SafeString
from django.utils.text import slugify

from governance.web.http import attachment

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets read the full-width forms alike


def csv_response(name: str, rows: Iterable[Iterable[object]]) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        _chunks(iter(rows)),
        content_type="text/csv; charset=utf-8",
        headers=attachment(f"{slugify(name) or 'export'}.csv"),
    )


def _chunks(rows: Iterator[Iterable[object]]) -> Iterator[str]:
    while batch := list(islice(rows, 500)):
        out = io.StringIO()
        csv.writer(out, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in batch)
        yield out.getvalue()


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    if isinstance(value, SafeString):  # a column that renders markup
        text = " ".join(html.unescape(strip_tags(text)).split())
    risky = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if risky and not isinstance(value, int | float) else text
