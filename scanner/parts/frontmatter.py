"""The YAML at the top of a skill, command or agent, read as leniently as the client reads it."""

import json
import re
from typing import Any

from scanner import limits

# A `key: value` line whose value has no YAML syntax at its start, and so is plain text.
PLAIN_LINE = r"""(?m)^([\w-]+):[ \t]+(?![-?](?:\s|$))([^\s"'\[{|>&!#,].*)$"""


def split(text: str) -> tuple[str, str]:
    """The frontmatter, which starts on line 2, and the body. To the client, a file has none unless line 1 is `---`."""
    first, _, rest = text.partition("\n")
    if first.rstrip() != "---":
        return "", text
    head, fence, body = f"\n{rest}".partition("\n---")
    return (head[1:], body) if fence else ("", text)


def parse(head: str) -> dict[str, Any] | None:
    """Its fields, with every scalar as a string. None if it is not YAML. Raises LimitError."""
    if len(head) > limits.FRONTMATTER_BYTES:
        raise limits.LimitError(f"The frontmatter is longer than {limits.size(limits.FRONTMATTER_BYTES)}.")
    plain = re.findall(PLAIN_LINE, head)
    if len(plain) == sum(1 for line in head.split("\n") if line.strip()) and " #" not in head:
        return {key: value.strip() for key, value in plain}  # the usual case, which saves importing the YAML parser
    for attempt in (head, re.sub(PLAIN_LINE, _quoted, head), re.sub(r"(?m)^([\w-]+):[ \t]+(\[.*)$", _quoted, head)):
        if (fields := _load(attempt)) is not None:
            return fields
    return None


def is_ambiguous(head: str) -> bool:
    """Whether the client's parser may read other fields than ours: it has a repeated key, or `---` in a value."""
    keys = re.findall(r"(?m)^[\w-]+:", head)
    return "---" in head or len(keys) != len(set(keys))


def _quoted(line: re.Match[str]) -> str:
    return f"{line[1]}: {json.dumps(line[2].strip(), ensure_ascii=False)}"


def _load(head: str) -> dict[str, Any] | None:
    import yaml

    depth = 0
    try:
        for event in yaml.parse(head, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.NESTING:
                raise limits.LimitError(f"The frontmatter is nested more than {limits.NESTING} deep.")
            if isinstance(event, yaml.AliasEvent):  # a few lines of aliases can stand for gigabytes
                raise limits.LimitError("The frontmatter uses YAML aliases, which are not followed.")
        fields = yaml.load(head, yaml.CBaseLoader)
    except (yaml.YAMLError, UnicodeError):
        return None
    return fields if isinstance(fields, dict) else None if fields else {}
