"""Capabilities as a person reads them: each sentence once, under its reach, the furthest first."""

from collections.abc import Iterable
from typing import NamedTuple

from scanner.reach import level
from scanner.report import Capability, Kind, Reach

FLOW, UNREAD, ENVIRONMENT, OTHER = "data flow", "unread", "environment", "other"
# These have no reach of their own, and would look harmless under `display`.
APART = {
    Kind.FLOW: FLOW,
    Kind.UNREAD: UNREAD,
    **dict.fromkeys((Kind.CODE, Kind.FINDING, Kind.DATA, Kind.PACKAGE, Kind.SETTING), OTHER),
}
TONES: dict[str, str] = {
    UNREAD: "bad",
    Reach.FULL: "bad",
    FLOW: "wait",
    Reach.PROGRAMS: "wait",
    Reach.NETWORK: "wait",
    Reach.FILES: "info",
    ENVIRONMENT: "info",
    OTHER: "plain",
    Reach.SESSION: "plain",
    Reach.DISPLAY: "plain",
}
VARIABLES = (Kind.ENV_READ, Kind.ENV_WRITE)
LEADING = 8
NEVER_FOLDED = (UNREAD, Reach.FULL, FLOW)
# A call says nothing more than the capability that names its target.
SPELLED_OUT_BY = {
    "env.get": Kind.ENV_READ,
    "env.set": Kind.ENV_WRITE,
    "fs.read": Kind.READ,
    "fs.write": Kind.WRITE,
    "http.fetch": Kind.HOST,
    "process.run": Kind.PROGRAM,
}


class Group(NamedTuple):
    heading: str
    tone: str
    # The capabilities in one inner list share a sentence.
    leading: list[list[Capability]]
    folded: list[list[Capability]]


def heading_of(use: Capability) -> str:
    reach = level(use)
    of_environment = use.target.startswith("env.") if use.kind is Kind.CALL else use.kind in VARIABLES
    if reach is Reach.FILES and of_environment:
        return ENVIRONMENT
    return APART.get(use.kind, reach) if reach is Reach.DISPLAY or use.kind is Kind.FLOW else reach


def without_repeats(capabilities: Iterable[Capability]) -> list[Capability]:
    uses = list(capabilities)
    places = {(use.kind, use.file, use.line) for use in uses}
    return [
        use
        for use in uses
        if use.kind is not Kind.CALL or (SPELLED_OUT_BY.get(use.target), use.file, use.line) not in places
    ]


def grouped(capabilities: Iterable[Capability]) -> list[Group]:
    found: dict[str, dict[str, dict[tuple[str, int], Capability]]] = {}
    for use in without_repeats(capabilities):
        found.setdefault(heading_of(use), {}).setdefault(use.sentence, {}).setdefault((use.file, use.line), use)
    return [_group(heading, found[heading].values()) for heading in TONES if heading in found]


def _group(heading: str, places: Iterable[dict[tuple[str, int], Capability]]) -> Group:
    statements = sorted((list(each.values()) for each in places), key=lambda uses: not uses[0].open_ended)
    shown = len(statements) if heading in NEVER_FOLDED else LEADING
    return Group(heading, TONES[heading], statements[:shown], statements[shown:])
