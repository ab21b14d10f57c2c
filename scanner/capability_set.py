"""All that one release may do, and whether that already includes what another release does."""

from fnmatch import fnmatchcase

from scanner.report import ANYTHING, Capability, Kind, Report, Severity
from scanner.shell import installers, programs
from scanner.suffixes import MODULE_SUFFIXES

# These rules flag bytes that no capability stands for, so a new finding of theirs is an addition in itself.
BYTE_RULES = ("invisible-text", "opaque-code", "embedded-secret", "escaping-link")
EVENT_KINDS = (Kind.HOOK, Kind.REWRITE, Kind.DENY, Kind.FAIL_OPEN)
TOOL_KINDS = (Kind.ALLOWED_TOOL, Kind.AGENT_TOOL)
NARROWED_BY_NAMING = (Kind.PROGRAM, Kind.HOST, Kind.READ, Kind.WRITE, Kind.TOOL, Kind.MCP, Kind.MODEL)
PATTERNS = 64  # each is tried on every new capability; leaving more out can only make an update widen


class CapabilitySet:
    def __init__(self, report: Report) -> None:
        findings = [found for found in report.findings if found.severity is not Severity.LOW]
        self.items = list(report.capabilities)
        self.items += [
            Capability(Kind.FINDING, found.rule, found.file, found.line, found.message, content=found.fingerprint)
            for found in findings
            if found.rule in BYTE_RULES
        ]
        self._flagged = {(found.file, found.line) for found in findings}
        self._scopes: dict[tuple[Kind, str, str], set[tuple[frozenset[str], bool]]] = {}
        for item in self.items:
            key = item.kind, item.target, item.content
            self._scopes.setdefault(key, set()).add((frozenset(item.scope), item.open_ended))

    def lacks(self, other: "CapabilitySet") -> list[Capability]:
        """The capabilities of `other` that this release does not cover."""
        # Replacing `fetch(url)` with `fetch("https://a.com")` narrows. Adding the second beside the first widens.
        remaining = {item.kind for item in other._computed()}
        given_up = [item for item in self._computed() if item.kind not in remaining][:PATTERNS]
        return [
            item
            for item in other.items
            if not self.covers(item)
            and ((item.file, item.line) in other._flagged or not any(_names_one_of(item, wide) for wide in given_up))
        ]

    def covers(self, item: Capability) -> bool:
        scope = frozenset(item.scope)
        for target in (item.target, *_broader_targets(item)):
            held = self._scopes.get((item.kind, target, item.content), set())
            if (scope, item.open_ended) in held:
                return True
            if any(
                wide <= scope and (is_open or not item.open_ended or target != item.target) for wide, is_open in held
            ):
                return True
        return False

    def _computed(self) -> list[Capability]:
        return [item for item in self.items if item.open_ended and ANYTHING in item.target and _is_nameable(item)]


def _is_nameable(item: Capability) -> bool:
    return item.kind in NARROWED_BY_NAMING and item.file.endswith(MODULE_SUFFIXES)


def _names_one_of(item: Capability, wide: Capability) -> bool:
    """Whether `item` is a fixed target that matches the computed one, as `notes/a.md` matches `notes/*`."""
    if item.kind is not wide.kind or item.open_ended or not _is_nameable(item) or set(wide.scope) - set(item.scope):
        return False
    if item.kind is Kind.PROGRAM:
        if programs.interprets(item.target.partition(" ")[0]):  # its arguments are code that nobody has reviewed
            return False
    elif item.content or ".." in item.target:
        return False
    return fnmatchcase(item.target, wide.target.replace("[", "[[]").replace("?", "[?]"))


def _broader_targets(item: Capability) -> list[str]:
    target = item.target
    if item.kind in EVENT_KINDS:
        return [ANYTHING, f"{target.partition('.')[0]}.*"]
    if item.kind in TOOL_KINDS:
        tool, _, rule = target.removesuffix(")").partition("(")
        words = rule.removesuffix(":*").split(" ")[:8] if tool == "Bash" else []
        prefixes = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
        return [ANYTHING, tool, *(f"{tool}({prefix}{tail})" for prefix in prefixes for tail in (":*", " *"))]
    if item.kind is Kind.PACKAGE:
        name, version = installers.split_version(target)
        return [name, f"{name}@latest", f"{name}@^{version}", f"{name}@~{version}"]
    return []
