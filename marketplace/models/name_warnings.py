"""Why a reviewer should distrust a plugin's name. Stored as data; `sentence` words it."""

from typing import Literal, NotRequired, TypedDict


class NameWarning(TypedDict):
    kind: Literal["look-alike", "official", "not-ascii", "new-owner"]
    name: str
    other: NotRequired[str]  # the plugin that it looks like
    source: NotRequired[str]  # where that plugin comes from, or the name's last owner


_SENTENCES = {
    "look-alike": "The name {name} looks like {other}, which comes from {source}.",
    "official": "The name {name} looks official. Check who publishes it.",
    "not-ascii": "Letters outside ASCII can pass for others.",
    "new-owner": "The name {name} used to belong to another source, {source}.",
}


def sentence(warning: NameWarning) -> str:
    return _SENTENCES[warning["kind"]].format_map(warning)
