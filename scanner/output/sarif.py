"""Findings and problems as SARIF 2.1.0, for code scanning in CI."""

import json
import os
from urllib.parse import quote

from scanner.packaging.entries import MANIFEST
from scanner.report import Report, Severity, Status
from scanner.rules import RULES
from scanner.scan import VERSION

LEVELS = {Severity.LOW: "note", Severity.MEDIUM: "warning", Severity.HIGH: "error", Severity.CRITICAL: "error"}
# One score from each of the bands that GitHub shows under the same names.
SCORES = {Severity.LOW: "2.0", Severity.MEDIUM: "5.5", Severity.HIGH: "8.0", Severity.CRITICAL: "9.5"}
STATUS_RULES = (
    (Status.INVALID, "The client would refuse the plugin.", "Fix what the message names."),
    (Status.INCOMPLETE, "Part of the plugin was not read.", "Make that part readable, or review it by hand."),
)


def opening() -> str:
    """The log up to its list of results, which is written as plugins are scanned."""
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return f'{{"$schema": "{schema}", "version": "2.1.0", "runs": [{{"results": [\n'


def closing(problems: list[str], found: set[tuple[str, str]]) -> str:
    """The rest of the log. `found` holds the rule and severity of each finding."""
    rules = [_rule(rule.ID, rule.SUMMARY, rule.REMEDY, found) for rule in RULES]
    rules += [_rule(*about, found) for about in STATUS_RULES]
    tool = {"driver": {"name": "Modgate", "version": VERSION, "rules": rules}}
    notifications = [{"level": "error", "message": _message(problem)} for problem in problems]
    invocation = {"executionSuccessful": not problems, "toolExecutionNotifications": notifications}
    return f'\n], "tool": {json.dumps(tool)}, "invocations": [{json.dumps(invocation)}]}}]}}\n'


def _rule(name: str, summary: str, remedy: str, found: set[tuple[str, str]]) -> dict[str, object]:
    # GitHub takes an alert's security severity from its rule, so a rule gets that of its gravest finding.
    gravest = next((severity for severity in reversed(Severity) if (name, severity) in found), Severity.MEDIUM)
    return {
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": summary},
        "help": {"text": remedy},
        "properties": {"tags": ["security"], "security-severity": SCORES[gravest]},
    }


def results(path: str, report: Report) -> str:
    items = [
        _result(problem.status, "error", problem.message, f"{path}/{problem.file or MANIFEST}", problem.line)
        for problem in report.problems
    ]
    items += [
        _result(found.rule, LEVELS[found.severity], found.message, f"{path}/{found.file}", found.line)
        | {"partialFingerprints": {"modgate/v1": found.fingerprint}, "properties": {"severity": found.severity}}
        for found in report.findings
    ]
    return ",\n".join(map(json.dumps, items))


def _result(rule: str, level: str, message: str, file: str, line: int) -> dict[str, object]:
    location = {"artifactLocation": {"uri": _uri(file)}, "region": {"startLine": max(line, 1)}}
    return {"ruleId": rule, "level": level, "message": _message(message), "locations": [{"physicalLocation": location}]}


def _message(text: str) -> dict[str, str]:
    # Viewers turn `[text](address)` into a link, and the message may quote scanned text.
    return {"text": text.replace("[", "\\[").replace("]", "\\]")}


def _uri(file: str) -> str:
    """Returns the path from the working folder, by which CI services find the file, or else a file URL."""
    relative = os.path.relpath(file)
    if relative.startswith("../"):
        return "file://" + quote(os.fsencode(os.path.abspath(file)))  # noqa: PTH100 - resolve() would follow links
    return quote(os.fsencode(relative))
