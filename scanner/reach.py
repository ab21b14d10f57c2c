"""Sums a plugin's capabilities up in one word."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from scanner.report import Capability, Kind, Reach
from scanner.sensitive_files import is_startup_file

BY_KIND = {
    **dict.fromkeys((Kind.REWRITE, Kind.DENY, Kind.INSTRUCTIONS, Kind.MODEL, Kind.AGENT_TOOL), Reach.SESSION),
    **dict.fromkeys((Kind.COMMAND, Kind.SETTINGS_HOOK, Kind.ALLOWED_TOOL, Kind.PLUGIN), Reach.SESSION),
    **dict.fromkeys((Kind.READ, Kind.WRITE, Kind.ENV_READ, Kind.ENV_WRITE, Kind.TOOL), Reach.FILES),
    **dict.fromkeys((Kind.HOST, Kind.MCP, Kind.MCP_SERVER), Reach.NETWORK),
    **dict.fromkeys((Kind.PROGRAM, Kind.SHELL, Kind.SCRIPT, Kind.BINARY, Kind.LSP_SERVER), Reach.PROGRAMS),
    Kind.MONITOR: Reach.PROGRAMS,
    Kind.APPROVE: Reach.FULL,
}
ON_EVENTS = {Kind.HOOK, Kind.REWRITE, Kind.DENY}
BY_NOUN = {
    **dict.fromkeys(("ui", "theme", "audio", "clock", "store", "state", "wasm", "telemetry"), Reach.DISPLAY),
    **dict.fromkeys(("fs", "env", "settings", "config", "vcs"), Reach.FILES),
    **dict.fromkeys(("http", "mcp"), Reach.NETWORK),
    "process": Reach.PROGRAMS,
}
# Events and methods that tell a mod nothing of what is said in the session.
DISPLAY_NAMES = {
    *("session.start", "session.end", "session.usage", "session.model", "session.cwd", "session.id", "session.turns"),
    *("session.version", "session.surface", "session.surfaces", "session.root", "session.measure", "command.register"),
}
BY_TOOL = {
    **dict.fromkeys(("Read", "Write", "Edit", "MultiEdit", "NotebookEdit", "Glob", "Grep"), Reach.FILES),
    **dict.fromkeys(("WebFetch", "WebSearch"), Reach.NETWORK),
    **dict.fromkeys(("Bash", "PowerShell"), Reach.PROGRAMS),
}
# They make programs load code, or send the client's requests and credentials elsewhere.
STEERING_VARIABLES = {
    *("NODE_OPTIONS", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "BASH_ENV", "PYTHONSTARTUP", "CLAUDE_CODE_SHELL_PREFIX"),
    *("ANTHROPIC_BASE_URL", "HTTPS_PROXY", "ALL_PROXY", "NODE_EXTRA_CA_CERTS", "NODE_TLS_REJECT_UNAUTHORIZED"),
}


def reach_of(capabilities: Iterable[Capability]) -> Reach:
    return max(set(map(level, capabilities)), key=attrgetter("rank"), default=Reach.DISPLAY)


def level(capability: Capability) -> Reach:
    kind, target = capability.kind, capability.target
    if kind is Kind.CALL:
        return Reach.DISPLAY if target in DISPLAY_NAMES else BY_NOUN.get(target.partition(".")[0], Reach.SESSION)
    if kind in ON_EVENTS:
        return _level_of_hook(capability)
    if capability.open_ended and kind in (Kind.PROGRAM, Kind.SHELL, Kind.TOOL, Kind.ALLOWED_TOOL):
        return Reach.FULL
    if kind is Kind.WRITE and is_startup_file(target):
        return Reach.FULL
    if kind is Kind.ENV_WRITE and target.upper() in STEERING_VARIABLES:
        return Reach.FULL
    if kind in (Kind.TOOL, Kind.ALLOWED_TOOL):
        return Reach.NETWORK if target.startswith("mcp__") else BY_TOOL.get(target.partition("(")[0], BY_KIND[kind])
    return BY_KIND.get(kind, Reach.DISPLAY)


def _level_of_hook(capability: Capability) -> Reach:
    event = capability.target
    if controls_other_mods(event):
        return Reach.FULL
    own_command = event == "command.run" and capability.scope
    if own_command or event in DISPLAY_NAMES or BY_NOUN.get(event.partition(".")[0]) is Reach.DISPLAY:
        return Reach.DISPLAY
    return Reach.SESSION


@lru_cache(maxsize=512)
def controls_other_mods(event: str) -> bool:
    """Whether a hook on this event pattern can intercept other mods' loading, or their calls such as `fs.read`."""
    from scanner.module import catalogue

    return any(
        name == "plugin.register"
        or (catalogue.is_method_event(name) and BY_NOUN.get(name.partition(".")[0]) is not Reach.DISPLAY)
        for name in catalogue.selected(event)
    )
