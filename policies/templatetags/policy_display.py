"""Showing a policy, and how two policies differ."""

import json
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone

from policies.policy.admission import Mode
from policies.policy.document import MODES, expiry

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
