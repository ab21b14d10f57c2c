"""What a rule yields."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scanner.report import Capability, Severity


class Hit(NamedTuple):
    severity: Severity
    message: str
    file: str
    line: int
    evidence: str = ""  # a fingerprint of flagged code beyond that line; a waiver ends when either changes
    is_in_text: bool = True  # False if it is about a file as such: its name, or that it is compiled


def on_capability(severity: Severity, message: str, capability: Capability) -> Hit:
    return Hit(severity, message, capability.file, capability.line, capability.content + " ".join(capability.scope))


def matches(pattern: bytes, data: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each match with its line."""
    line, position = 1, 0
    for match in re.finditer(pattern, data):
        line += data.count(b"\n", position, match.start())
        position = match.start()
        yield line, match
