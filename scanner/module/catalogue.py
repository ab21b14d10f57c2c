"""The events and methods that the client offers, read from catalogue.json."""

import json
import os
from functools import lru_cache
from typing import NamedTuple


class Event(NamedTuple):
    hears: str  # completes "Hears ..."
    data: str = ""  # the sensitive data that a hook is handed, as flows name it
    gate: bool = False  # a hook can refuse it
    approves: bool = False  # a hook can approve in place of the user
    instructs: bool = False  # a model reads what a hook makes of it
    shows: bool = False  # what a hook makes of it only changes the screen


class Method(NamedTuple):
    does: str
    acts: bool = False  # it changes something beyond the mod's own screen and data, or sends something
    data: str = ""  # the sensitive data that it returns, as flows name it
    implies: tuple[str, ...] = ()  # methods that the client lists along with it
    hookable: bool = True


def _method_event(name: str) -> Event:
    if name == "http.fetch":
        return Event("every mod's network requests and the client's own model requests", "transcript", gate=True)
    return Event(f"other mods' calls of {name}", "other mods", gate=True, shows=name.startswith(("ui.", "theme.")))


# pathlib would add a tenth to the time that scanning one mod takes.
with open(os.path.join(os.path.dirname(__file__), "catalogue.json"), "rb") as _file:  # noqa: PTH118, PTH120, PTH123
    _DATA = json.load(_file)
METHODS = {name: Method(**entry) for name, entry in _DATA["methods"].items()}
EVENTS = {name: _method_event(name) for name, method in METHODS.items() if method.hookable}
EVENTS.update((name, Event(**entry)) for name, entry in _DATA["events"].items())
NOUNS = frozenset(name.partition(".")[0] for name in EVENTS)


def is_method_event(name: str) -> bool:
    """Whether a hook on this event hears other mods' calls rather than the client's own work."""
    return name in EVENTS and name not in _DATA["events"]


@lru_cache(maxsize=512)
def selected(pattern: str) -> tuple[str, ...]:
    """The catalogue's events that a pattern given to `on` hears: a name, `*`, `noun.*`, or `!` before either."""
    if pattern.startswith("!"):
        left_out = set(selected(pattern.lstrip("!")))
        return tuple(name for name in EVENTS if name not in left_out)
    if pattern == "*" or pattern.endswith(".*"):
        return tuple(name for name in EVENTS if name.startswith(pattern[:-1]))
    return (pattern,) if pattern in EVENTS else ()
