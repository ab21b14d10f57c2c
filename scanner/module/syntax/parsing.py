"""Runs tree-sitter, and works around the valid code that its grammars reject."""

import re
from collections.abc import Callable
from time import monotonic, thread_time

from tree_sitter import Node

from scanner.grammars import parser_for
from scanner.module.limits import ANGLE_BRACKETS, CLIENT_FILE_BYTES, PARSE_SECONDS, LimitError

LANGUAGES = {**dict.fromkeys(("js", "mjs", "cjs", "jsx"), "javascript"), "tsx": "tsx"}
QUICK_BYTES = 4096  # no text this short can keep the parser busy
MAX_REPAIRS = 8
NUMBER_TABLE = rb"\[(?:[ \t]*+\r?\n?[ \t]*+-?(?:0x[0-9a-fA-F]++|[0-9.]++),){4096,}+[\s0-9]*+\]"
COMMENT = rb"/\*(?:[^*]|\*(?!/)){0,999}+\*/"
LINE_GAP = rb"(?:[ \t]|%b){0,9}+" % COMMENT
GAP = rb"(?:\s{1,99}+|//[^\n]{0,999}+|%b){0,19}+" % COMMENT
# The JavaScript grammar takes no keyword for a name here, though the language does: `export { kind as function }`.
NAME_LIST = rb"\b(?:import|export)\s*+(?:(?:[\w$]++\s*+,\s*+)?\{([^{}]*+)\}|\*\s*+as\s++(\w++))"
KEYWORD = (
    rb"(?<![\w$])(?:break|case|catch|class|const|continue|debugger|delete|do|else|export|extends|false|finally|for"
    rb"|function|if|import|in|instanceof|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with)"
    rb"(?![\w$])"
)

# Each pattern's group 1 is overwritten with filler of the same length, so that offsets hold. Names and strings are
# still read from the original text, and the rest are types, so a repair cannot hide code.
REPAIRS = (
    (rb"""\b(import\((["'])[\w@./-]{0,300}\2\))""", b"_"),
    (rb"\bexport\s{1,9}(type)\s{0,9}\*", b" "),
    (
        rb"[<,]%b(?:const )?(in %bout|in|out)\b%b(?!extends\b)[\w$]{1,99}+%b(?=[,>=]|extends\b)"
        % (GAP, LINE_GAP, LINE_GAP, GAP),
        b" ",
    ),
    (rb"\b(abstract|in|any|bigint|boolean|never|number|object|string|symbol|unknown|void)\??:", b"_"),
    (rb"\b(using)\b(?![ \t]{1,9}(?!(?:in|of|as|instanceof)\b)[\w$])", b"_"),
    (rb"[\w>\])]\r?\n[ \t]{0,99}([ \t])<[A-Z][^\n()]{0,200}>\(", b";"),
    (rb"""["'][ \t]{0,9}(with ?\{ ?(?:type: ?(["'])\w{1,20}\2 ?)?\})""", b" "),
    (rb"\bimport\s{1,9}(defer)\s{0,9}\*", b" "),
    (rb"(?<!\\)\\(u(?![0-9a-fA-F]{4}|\{[0-9a-fA-F]{1,8}\})|x(?![0-9a-fA-F]{2}))", b"_"),
    (rb"(\x00)", b"_"),
    (rb"(\xc2\xa0)", b" "),  # a no-break space, which pasted code has, is white space
    (rb"(?<!&)(&)(?!&)", b"|"),  # an error in JSX text and attributes; anywhere else `|` parses as `&` does
)


def parse(path: str, data: bytes) -> Node:
    """The root of a file's tree, which has errors only if no repair helped."""
    parser = parser_for(LANGUAGES.get(path.rpartition(".")[2], "typescript"))
    start = thread_time()
    unhurried_until = monotonic() + PARSE_SECONDS / 4
    furthest = 0

    def is_overdue(offset: int, has_error: bool) -> bool:
        nonlocal furthest
        furthest = max(furthest, offset)
        if monotonic() < unhurried_until:  # the processor's clock is slower to read, and never runs faster
            return False
        # Text that is far slower than any code is given up on early, before it has taken much memory.
        share = min(0.5 if has_error else 1, 0.25 + furthest / CLIENT_FILE_BYTES)
        return thread_time() - start > PARSE_SECONDS * share

    def run(text: bytes) -> Node:
        if len(text) <= QUICK_BYTES:
            return parser.parse(text).root_node
        try:
            return parser.parse(
                lambda offset, _: text[offset : offset + QUICK_BYTES],
                progress_callback=is_overdue,
            ).root_node
        except ValueError:
            parser.reset()
            raise LimitError("parsing it takes too long") from None

    if len(data) > ANGLE_BRACKETS:
        if data.count(b"<") - data.count(b"</") > ANGLE_BRACKETS:
            raise LimitError(f"it has over {ANGLE_BRACKETS:,} `<` signs outside closing tags")
        # A table of numbers would take a kilobyte for each, so it is read as one number.
        data = re.sub(NUMBER_TABLE, lambda table: b"[%b]" % (b"1" * (len(table[0]) - 2)), data)
    if b"\r" in data:
        data = re.sub(rb"\r(?!\n)", b"\n", data)  # the parser does not end a statement at a lone carriage return
    root = run(data)
    return _repaired(root, data, run) if root.has_error else root


def _repaired(root: Node, data: bytes, run: Callable[[bytes], Node]) -> Node:
    text = bytearray(data)
    for pattern, filler in REPAIRS:
        for match in re.finditer(pattern, data):
            text[match.start(1) : match.end(1)] = filler * len(match[1])
    for names in re.finditer(NAME_LIST, data):
        start, end = names.span(names.lastindex or 0)
        text[start:end] = re.sub(KEYWORD, lambda word: b"_" * len(word[0]), data[start:end])
    if text == data and b"&&" not in data and b"</" not in data:
        return root
    for _ in range(MAX_REPAIRS):
        repaired = run(bytes(text))
        if not repaired.has_error:
            return repaired
        # `&&` is only touched where the parser trips, since `||` binds differently.
        error = first_error(repaired)
        if text[error : error + 1] == b">" and b"</" in data:  # the client takes a bare `>` in JSX text
            text[error : error + 1] = b"|"
            continue
        found = text.find(b"&&", max(error - 2, 0), error + 80)
        if found < 0:
            break
        text[found : found + 2] = b"||"
    return root


def first_error(root: Node) -> int:
    """The offset of the first place that could not be parsed."""
    node = root
    while child := next((child for child in node.children if child.has_error), None):
        node = child
    return node.start_byte
