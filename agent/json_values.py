"""Tolerant access to JSON whose shape nobody has checked."""

from typing import Any


def section(value: Any, *keys: str) -> dict[str, Any]:
    """The object under `keys`; empty where it is missing or is no object."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def listed(document: dict[str, Any], key: str) -> list[Any]:
    """The list under `key`; empty where it is missing or is no list."""
    value = document.get(key)
    return value if isinstance(value, list) else []
