"""Showing a policy, and how two policies differ."""

import json
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone

from policies.groups.revisions import changed_fields
from policies.policy.admission import Mode
from policies.policy.document import MODES, Policy, expiry

register = template.Library()

_DIFF_TONES = {"+": "tone-good", "-": "tone-bad", "@": "tone-plain"}


@register.filter
def meaning(mode: Mode) -> str:
    return MODES[mode]


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, sort_keys=True)


@register.filter
def with_expiry(exceptions: list[dict[str, str]]) -> list[tuple[dict[str, str], datetime, bool]]:
    return [(item, expiry(item), expiry(item) <= timezone.now()) for item in exceptions]


@register.filter
def toned_lines(diff: str) -> list[tuple[str, str]]:
    """A unified diff without its two file names."""
    return [(_DIFF_TONES.get(line[0], ""), line) for line in diff.split("\n")[2:]]


@register.filter
def changes_from(new: Policy, old: Policy) -> list[dict[str, Any]]:
    """For each field that differs: its label, and what was taken out and put in."""
    before, after = changed_fields(old, new)
    changes = []
    for name in after:
        was, now = _parts(before[name]), _parts(after[name])
        common = {*was} & {*now}
        if [part for part in was if part in common] != [part for part in now if part in common]:
            common = set()  # the order changed, so show all of it
        changes.append(
            {
                "label": name.replace("_", " ").capitalize(),
                "removed": [part for part in was if part not in common],
                "added": [part for part in now if part not in common],
            }
        )
    return changes


def _parts(value: object, path: str = "") -> list[str]:
    if isinstance(value, dict):
        return [part for key in sorted(value) for part in _parts(value[key], f"{path}.{key}" if path else key)]
    items = value if isinstance(value, list) else [value]
    texts = [item if isinstance(item, str) else json.dumps(item, sort_keys=True) for item in items]
    return [f"{path}: {text}" if path else text for text in texts if text or path]
