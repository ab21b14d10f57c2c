"""What a newer scanner found in bytes that an older one had read, apart from what it only words differently."""

from collections.abc import Iterator

from scanner.report import Capability, Kind, Report, Severity, Status

# What a plugin does, as opposed to how a scanner sums that up (flows, fingerprints, whether a hook can deny).
ACTIONS = {
    *(Kind.CALL, Kind.HOOK, Kind.APPROVE, Kind.PROGRAM, Kind.HOST, Kind.READ, Kind.WRITE, Kind.ENV_WRITE, Kind.TOOL),
    *(Kind.COMMAND, Kind.MCP, Kind.SETTINGS_HOOK, Kind.MCP_SERVER, Kind.LSP_SERVER, Kind.MONITOR, Kind.SCRIPT),
    *(Kind.BINARY, Kind.ALLOWED_TOOL, Kind.PACKAGE, Kind.PLUGIN),
}


def growth(old: Report, new: Report) -> list[str]:
    """A sentence for each new thing that is worth a reviewer's second look."""
    # By rule and file: a new scanner may give the same finding another fingerprint or line.
    known = {(found.rule, found.file, found.severity) for found in old.findings}
    grave = [found for found in new.findings if found.severity.rank >= Severity.HIGH.rank]
    added = [found.message for found in grave if (found.rule, found.file, found.severity) not in known]
    added += [item.sentence for item in _new_actions(old, new)]
    if old.status == Status.OK:
        added += map(str, new.problems)
    return list(dict.fromkeys(added))


def _new_actions(old: Report, new: Report) -> Iterator[Capability]:
    before, after = ({(item.kind, item.target) for item in report.capabilities} for report in (old, new))
    # A script was always shown as able to do more than is listed.
    scripts = {item.file for item in old.capabilities if item.kind in (Kind.SCRIPT, Kind.BINARY)}
    # "Runs a program that is chosen at run time" covers whichever program a better scanner can name there.
    unknown = {(item.kind, item.file) for item in old.capabilities if item.open_ended and "*" in item.target}
    respelt = {(item.kind, item.file, item.line) for item in old.capabilities if (item.kind, item.target) not in after}
    for item in new.capabilities:
        is_new = item.kind in ACTIONS and (item.kind, item.target) not in before and item.file not in scripts
        if is_new and (item.kind, item.file) not in unknown and (item.kind, item.file, item.line) not in respelt:
            yield item
