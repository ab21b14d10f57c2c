"""Small plugins, each model-labelled with patterns for the facts that its report must and must not hold."""

import json
import re
from pathlib import Path

import pytest

from scanner.scan import scan
from tests.scanner.plugins import tree

CASES = [json.loads(line) for line in Path(__file__).with_name("cases").joinpath("reports.jsonl").open()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_report_holds_its_facts_and_no_noise(case):
    report = scan(tree(case["files"]))
    facts = [f"status:{report.status}", f"reach:{report.reach}"]
    facts += [f"{item.kind}:{item.target}" for item in report.capabilities]
    facts += [f"finding:{found.rule}:{found.severity}" for found in report.findings]

    def matched(key):
        return [pattern for pattern in case.get(key, []) if any(re.fullmatch(pattern, fact) for fact in facts)]

    assert (matched("has"), matched("lacks")) == (case.get("has", []), []), case["why"]
    assert len(report.capabilities) <= case.get("most", len(report.capabilities))
