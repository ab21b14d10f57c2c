"""Findings and problems as SARIF 2.1.0, for code scanning in CI."""

import json
import os
from urllib.parse import quote

from scanner.packaging.entries import MANIFEST
from scanner.report import Report, Severity, Status
from scanner.rules import RULES
from scanner.scan import VERSION

LEVELS = {Severity.LOW: "note", Severity.MEDIUM: "warning", Severity.HIGH: "error", Severity.CRITICAL: "error"}
STATUS_RULES = (
    (Status.INVALID, "The client would refuse the plugin.", "Fix what the message names."),
    (Status.INCOMPLETE, "Part of the plugin was not read.", "Make that part readable, or review it by hand."),
)


def opening() -> str:
    """The log up to its list of results, which is written as plugins are scanned."""
    rules = [
        {"id": name, "shortDescription": {"text": summary}, "help": {"text": remedy}}
        for name, summary, remedy in (*((rule.ID, rule.SUMMARY, rule.REMEDY) for rule in RULES), *STATUS_RULES)
    ]
    tool = {"driver": {"name": "Modgate", "version": VERSION, "rules": rules}}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return f'{{"$schema": "{schema}", "version": "2.1.0", "runs": [{{"tool": {json.dumps(tool)}, "results": [\n'


def closing(problems: list[str]) -> str:
    notifications = [{"level": "error", "message": _message(problem)} for problem in problems]
    invocation = {"executionSuccessful": not problems, "toolExecutionNotifications": notifications}
    return f'\n], "invocations": [{json.dumps(invocation)}]}}]}}\n'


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
    """Relative to the working folder where it can be, since that is how CI services find the file."""
    relative = os.path.relpath(file)
    if relative.startswith("../"):
        return "file://" + quote(os.fsencode(os.path.abspath(file)))  # noqa: PTH100 - resolve() would follow links
    return quote(os.fsencode(relative))
