"""What the analysis of a module hands to the rest of the scanner."""

from collections.abc import Callable
from typing import NamedTuple

from scanner.report import Capability, Env, Problem


class Command(NamedTuple):
    """One way in which the module can start a program. Parts known only at run time are `ANYTHING`."""

    argv: tuple[str, ...]
    file: str
    line: int
    sandboxed: bool  # it stays in the sandbox, where the host has one


class Module(NamedTuple):
    events: tuple[str, ...] = ()  # in order of registration
    calls: tuple[str, ...] = ()
    env: Env = Env()
    hosts: tuple[str, ...] = ()
    capabilities: tuple[Capability, ...] = ()
    problems: tuple[Problem, ...] = ()
    commands: tuple[Command, ...] = ()
    files: tuple[str, ...] = ()  # the code files that the client loads, entry first
    # A digest of the code that ignores comments, layout, types and names. It is only worked out when asked for.
    fingerprint: Callable[[], str] = str
