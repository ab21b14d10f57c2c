"""Parses shell text with tree-sitter-bash, rewriting the valid Bash that its grammar misreads or rejects.

The grammar misreads some text without reporting an error: in `a | b | c` followed by the line `d >e`, it takes `d` for
an argument of `c`. So each tree is checked, and the text is edited and parsed again until nothing is left to repair.
An edit keeps the meaning of the commands and the line that each is on.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from scanner import limits
from scanner.grammars import parse_script

Edit = tuple[int, int, bytes]  # the bytes from one offset to another, and what replaces them

PASSES = 40
TEXT_MARK = b"\x01"  # after `<`, it makes the word the input itself, as `<<<` does
HEREDOC_WORD = TEXT_MARK + b"heredoc"  # with a number, it stands for a lifted here-document
HEREDOC_START = rb"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\`])+)"""
REST_OF_LINE = rb"""(?:[^\n\\'"#]|\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?<=\s)#[^\n]*|['"#])*+\n?"""
ONLY_REDIRECTS = rb"""(?:[ \t]+\d?(?:>>?|<|&>)&?[ \t]*[\w/.$"{}-]++)++[ \t]*[;&|)#\n]"""
# The pattern of a `case` branch, if it has no substitution.
CASE_PATTERN = rb"""(?:\s|#[^\n]*)*+(?!esac\b)((?:[^\n()`'"\\;&<>]|\\[\s\S]|'[^']*'|"[^"`(]*")++)\)"""
ARITHMETIC = rb"\$?\(\((?:[^()`;\n]|(?<!\$)\([^()`;\n]*\))*\)\)"  # with no substitution in it
BARE_DOLLARS = {b"$" + bytes([byte]) for byte in b" \t\n;|&)/\\<>"}
# Nodes whose parts all stand on one line, unless a backslash continues it.
ONE_LINE = {"command", "declaration_command", "unset_command", "file_redirect", "redirected_statement"}
ONE_LINE |= {"variable_assignments", "herestring_redirect"}
# The nodes that have their own rules for quotes and substitutions; `syntax` reads them from their text.
OPAQUE = {"expansion", "heredoc_body"}


class Heredoc(NamedTuple):
    text: bytes
    expands: bool  # its delimiter is not quoted, so the substitutions in it run
    line: int


class Parsed(NamedTuple):
    root: Node
    data: bytes  # the text after its repairs
    heredocs: list[Heredoc]
    error: int | None  # the offset of the first place that could not be parsed


class Allowance:
    """Bytes left to parse for one text, so that repairs and nesting cost at most a multiple of its length."""

    def __init__(self, length: int) -> None:
        self.left = 50_000 + 24 * length

    def parse(self, data: bytes) -> Node:
        self.left -= len(data) + 20
        if self.left < 0:
            raise limits.LimitError("The shell text is too tangled to read.")
        return parse_script("bash", data)


def parse(data: bytes, allowance: Allowance) -> Parsed:
    heredocs: list[Heredoc] = []
    data += b"\n"
    for _ in range(PASSES):
        root = allowance.parse(data)
        nodes = list(_nodes(root))
        edits = list(_lifted_heredocs(nodes, data, heredocs)) or [e for n in nodes for e in _misreadings(n, data)]
        if not edits and root.has_error:
            edits = [edit for node in nodes for edit in _rejections(node, data)]
        if not edits:
            return Parsed(root, data, heredocs, _first_error(root))
        data = _edited(data, edits)
    return Parsed(allowance.parse(data), data, heredocs, min(edits)[0])


def _nodes(root: Node) -> Iterator[Node]:
    """Every node in the order of the text."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if node.child_count and node.type not in OPAQUE:
            pending += reversed(node.children)


def _edited(data: bytes, edits: list[Edit]) -> bytes:
    pieces, position = [], 0
    for start, end, text in sorted(set(edits)):
        if start >= position:
            pieces += [data[position:start], text]
            position = end
    return b"".join([*pieces, data[position:]])


def _first_error(root: Node) -> int | None:
    if not root.has_error:
        return None
    node = root
    while child := next((child for child in node.children if child.has_error), None):
        node = child
    return node.start_byte


def _lifted_heredocs(nodes: list[Node], data: bytes, heredocs: list[Heredoc]) -> Iterator[Edit]:
    """Moves each here-document to `heredocs`, and leaves a redirection with its number.

    The grammar ends a body at any line that starts with the delimiter, and misses most substitutions in it.
    """
    for node in nodes:
        if node.type not in ("<<", "<<-") or not (parent := node.parent) or parent.type == "binary_expression":
            continue
        if not (start := re.compile(HEREDOC_START).match(data, node.start_byte)):
            continue
        rest = re.compile(REST_OF_LINE, re.S).match(data, start.end())
        assert rest  # it matches the empty text too
        delimiter = re.sub(rb"""['"\\]""", b"", start[2])
        # Bash also takes `END)` for the end of a here-document in a substitution, and the end of the text.
        ending = rb"^%b%b(?=\)|$)|\Z" % (rb"\t*" if start[1] else b"", re.escape(delimiter))
        end = re.compile(ending, re.M).search(data, rest.end())
        assert end
        body = data[rest.end() : end.start()]
        yield start.start(), start.end(), b"< %b%d " % (HEREDOC_WORD, len(heredocs))
        # A continued line takes the body's place, so that a second here-document of the line starts right after it.
        line_break = b" \\\n" if re.search(rb"(?<!<)<<(?!<)", rest[0]) else b"\n"
        yield rest.end() - 1, end.end(), line_break * (body.count(b"\n") + 1)
        heredocs.append(Heredoc(body, delimiter == start[2], node.start_point.row + rest[0].count(b"\n")))
        if parent.has_error or parent.end_byte != end.end():
            return  # what follows was parsed from the wrong place


def _misreadings(node: Node, data: bytes) -> Iterator[Edit]:
    """Edits where the tree may have no error, but differs from what Bash reads."""
    kind, start, end = node.type, node.start_byte, node.end_byte
    if kind in ONE_LINE and data.find(b"\n", start, end) >= 0:
        position = None
        for child in node.children:
            if child.type == "comment":
                continue
            if position is not None:
                gap = data[position : child.start_byte + (data[child.start_byte : child.start_byte + 1] == b"\n")]
                if not gap.replace(b"\\\n", b"") and gap:  # `gi\` and `t` on the next line are one word
                    yield position, child.start_byte, b""
                    line_end = data.find(b"\n", end)
                    yield line_end, line_end, b"\n" * gap.count(b"\n")
                elif b"#" in gap or b"\n" in gap.replace(b"\\\n", b""):
                    if data[position - 1 : position] != b";":
                        yield position, position, b" ;"
                    return  # the lines after it are parsed anew, and may not be commands at all
            position = child.end_byte
    elif kind == "word" and data[start : start + 2] == b"\n\\":  # `\ls` at the start of a line
        yield start + 1, start + 1, b" "
    elif kind == "$" and data[end - 1 : end + 1] in BARE_DOLLARS and data[end - 2 : end] != b"$$":
        yield end - 1, end, b"\\$"
    elif kind in ("==", "=~") and b"[[" not in (line := _line_before(data, start)) and b"((" not in line:
        if (parent := node.parent) and parent.type in ("command", "ERROR"):
            yield start, end, b"'%b'" % data[start:end]
    elif kind == "variable_assignment" and re.compile(ONLY_REDIRECTS).match(data, end):
        yield end, end, b" :"
    elif kind == "number" and data[start : end + 1] in (b"0<", b"0>"):  # a descriptor, which it takes for a word
        yield start, end, b"9" if data[end : end + 1] == b">" else b""
    elif kind == "comment" and start and (data[start - 1] not in b" \t\n;&|(" or data[start - 2 : start] == b"\\ "):
        yield start, start + 1, b"'#'"
    elif kind == "test_command" and data[start : start + 2] != b"[[":
        if node.has_error or re.search(rb"[|&;<>\n]", data[start:end]):  # these end a `[`, as they do any command
            yield start, start + 1, b"test "
    elif kind == "command_name" and data[start:end] in (b"time", b"coproc"):
        keyword = rb"(?:time(?: +-p)?|coproc(?: +\w+(?= +[{(]))?)(?= +(?:[{(!]|\[\[|(?:if|for|while|until|case)\s))"
        if prefix := re.compile(keyword).match(data, start):
            yield start, prefix.end(), b""


def _line_before(data: bytes, offset: int) -> bytes:
    return data[max(0, offset - 300) : offset].rpartition(b"\n")[2]


def _rejections(node: Node, data: bytes) -> Iterator[Edit]:
    """Edits for a tree with an error, which write valid Bash in a way that the grammar knows."""
    kind, start, end = node.type, node.start_byte, node.end_byte
    if kind == "[" and data[end : end + 1] == b" " and data[start - 1 : start] in b" \t\n;&|(":
        yield start, end, b"test"
    elif kind == "for" and (loop := re.compile(rb"for[ \t]+\w+(?=[ \t]+do\b)").match(data, start)):
        yield loop.end(), loop.end(), b";"
    elif kind in ("in", ";;") and (pattern := re.compile(CASE_PATTERN).match(data, end)):
        if not pattern[0].endswith(b" * )") and (kind == ";;" or b"case" in _line_before(data, start)):
            yield pattern.start(1), pattern.end(), b"\n" * pattern[1].count(b"\n") + b" * ) "
    elif kind == "`" and (parent := node.parent) and parent.has_error:
        is_opening = _line_before(data, end).count(b"`") % 2 and parent.children[-1] != node
        if is_opening and (quoted := re.compile(rb"\s*`((?:[^`\\]|\\.)*+)`", re.S).match(data, start)):
            yield quoted.start(1) - 1, quoted.end(), b"$( %b )" % re.sub(rb"\\([$`\\])", rb"\1", quoted[1] or b":")
    elif kind == "<" and data[end : end + 1] == b">":
        yield start, end + 1, b">"
    elif (kind == "<" and data[start : start + 3] == b"<<<") or (kind == "<<" and data[end : end + 1] == b"<"):
        yield start, start + 3 + (data[start + 3 : start + 4] == b" "), b"< " + TEXT_MARK
    elif kind in ("${", "expansion") and (kind == "${" or node.has_error):
        # With no substitution in it, only the variable's name matters.
        if plain := re.compile(rb"\$\{[!#]?(\w+|[@*])(?:[^{}`$\\]|\\.|\$(?![({])|\$\{\w+\})++\}").match(data, start):
            yield start, plain.end(), b"${%b}" % plain[1]
    elif kind in ("$((", "((") and (plain := re.compile(ARITHMETIC).match(data, start)):
        is_rejected = node.parent is not None and node.parent.has_error
        if is_rejected and not plain[0].endswith(b"((0))"):
            yield end, plain.end(), b"0))"
