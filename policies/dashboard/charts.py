"""Geometry for the charts, in percent, so that plain SVG attributes fit any width without scripts or inline styles."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

COLUMN_FILL = 0.62


class Part(NamedTuple):
    label: str
    value: int
    start: float
    length: float


class Column(NamedTuple):
    day: date
    total: int
    centre: float
    left: float
    width: float
    top: float
    parts: list[Part]


def stacked(counts: Mapping[str, int], scale: int = 0) -> list[Part]:
    """Returns the parts of one stacked bar. Its full length stands for `scale`, or for their sum."""
    unit = 100 / (scale or sum(counts.values()) or 1)
    parts, before = [], 0
    for label, count in counts.items():
        parts.append(Part(label, count, round(before * unit, 3), round(count * unit, 3)))
        before += count
    return parts


def bars(counts: Mapping[str, int], scale: int = 0) -> list[Part]:
    """Returns a bar for each count. The full length stands for `scale`, or for the largest count."""
    scale = scale or max(counts.values(), default=0)
    return [stacked({label: count}, scale)[0] for label, count in counts.items()]


def columns(series: Sequence[tuple[date, Mapping[str, int]]]) -> list[Column]:
    """Returns a stacked column for each date. Its parts' starts are measured from the top, as SVG needs."""
    tallest, slot = max(sum(counts.values()) for _, counts in series), 100 / len(series)
    result = []
    for index, (day, counts) in enumerate(series):
        parts = [part._replace(start=round(100 - part.start - part.length, 3)) for part in stacked(counts, tallest)]
        centre, width = round((index + 0.5) * slot, 3), round(slot * COLUMN_FILL, 3)
        left = round(centre - width / 2, 3)
        result.append(Column(day, sum(counts.values()), centre, left, width, parts[-1].start, parts))
    return result
