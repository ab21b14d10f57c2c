"""JSON as the client reads it, and tolerant access to values whose shape nobody has checked."""

import json
import re
from bisect import bisect_left
from functools import cached_property
from hashlib import sha256
from typing import Any, NoReturn

from scanner import limits

BOM = b"\xef\xbb\xbf"


class DocumentError(ValueError):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_canonical = json.JSONEncoder(sort_keys=True)


class Document:
    """A parsed JSON file that can say on which line a string stands."""

    def __init__(self, path: str, data: bytes, limit: int = limits.CONFIG_BYTES) -> None:
        if len(data) > limit:
            raise limits.LimitError(f"The file is larger than {limits.size(limit)}.")
        self.path = path
        self._text = data.removeprefix(BOM).decode(errors="replace")
        try:
            self.value = _decoder.decode(self._text)
            too_deep = data.count(b"{") + data.count(b"[") > limits.NESTING and _depth(self.value) > limits.NESTING
        except RecursionError:
            too_deep = True
        except json.JSONDecodeError as error:
            raise DocumentError(f"Not valid JSON in UTF-8: {error.msg}.", error.lineno) from None
        except ValueError as error:
            raise DocumentError(f"Not valid JSON: {error}.") from None
        if too_deep:
            raise limits.LimitError(f"The file is nested more than {limits.NESTING} deep.")

    @cached_property
    def _lines(self) -> dict[str, list[int]]:
        lines: dict[str, list[int]] = {}
        for number, line in enumerate(self._text.split("\n"), 1):
            for literal in re.findall(r'"(?:[^"\\]++|\\.)*+"', line):
                lines.setdefault(json.loads(literal) if "\\" in literal else literal[1:-1], []).append(number)
        return lines

    def line(self, string: object, start: int = 1) -> int:
        """The first line from `start` on that holds `string` as a key or a value."""
        lines = self._lines.get(str(string), [])
        index = bisect_left(lines, start)
        return lines[index] if index < len(lines) else start


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else listed(item))]
    return depth


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    """Returns the value as a list, since most manifest keys take one value or several."""
    return value if isinstance(value, list) else [] if value is None else [value]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def without(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    dropped = set(keys)
    return {key: value for key, value in fields.items() if key not in dropped}


def stamp(value: object) -> str:
    """A fingerprint of bytes, or of a JSON value whatever its layout and key order."""
    data = value if isinstance(value, bytes) else _canonical.encode(value).encode()
    return sha256(data).hexdigest()[:32]
