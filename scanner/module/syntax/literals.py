"""The text of strings and names, and the places where the client insists on a literal."""

import re

from scanner.module.syntax.nodes import Node

ESCAPE = r"\\(?:u\{([0-9a-fA-F]+)\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(\r\n|[\s\S]))"
SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0"}
LINE_ENDS = ("\n", "\r", "\r\n", "\u2028", "\u2029")


def decode(raw: bytes) -> str:
    """Source text with its escapes resolved."""
    text = raw.decode(errors="replace")
    if "\\" not in text:
        return text
    # Escapes spell UTF-16, so the halves of a pair have to be joined.
    return re.sub(ESCAPE, _unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(match: re.Match[str]) -> str:
    if digits := match[1] or match[2] or match[3]:
        return chr(min(int(digits, 16), 0x10FFFF))
    return "" if match[4] in LINE_ENDS else SIMPLE_ESCAPES.get(match[4], match[4])


def number(text: str) -> str:
    """A constant's text, the same for `1_000` and `1000`."""
    return text.lower().replace("_", "") if text[:1].isdigit() else text


def literal(node: Node | None) -> str | None:
    """The string that the client sees here. Its compiler turns enum members and constant choices into literals."""
    while node is not None and node.kind != "string" and node.scope.source.is_compiled:
        node = _folded(node)
    return node.text if node is not None and node.kind == "string" else None


def _folded(node: Node) -> Node | None:
    if node.kind == "ternary" and node.test.kind == "constant":
        then, otherwise = node.branches
        return otherwise if node.test.text in {"false", "0", "null", "undefined"} else then
    if node.kind == "binary" and node.text in {"||", "??"}:
        left, right = node.kids
        return right if left.kind == "constant" and left.text in {"null", "undefined"} else left if left.text else None
    if node.kind in {"member", "subscript"}:
        enum = node.owner.binding
        if enum and enum.kind == "enum" and enum.scope.source is node.scope.source and enum.value:
            member = enum.value.field(node.key or "")
            if member and member.kind == "name":
                member = enum.value.field(member.text)
            return member if member and member.kind == "string" else None
    return None
