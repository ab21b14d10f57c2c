"""The client's version numbers, in a form that compares."""

import re
from typing import Any


def parse_version(value: Any) -> tuple[int, ...] | None:
    number = r"(0|[1-9][0-9]{0,8})"
    match = isinstance(value, str) and re.fullmatch(rf"{number}\.{number}\.{number}([-+][0-9A-Za-z.+-]+)?", value)
    return tuple(map(int, match.groups()[:3])) if match else None
