"""A file as highlighted lines, numbered as the scanner numbers them: only a line feed ends a line."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from django.utils.safestring import SafeString, mark_safe
from pygments.lexers import get_lexer_by_name
from pygments.token import Token

from marketplace.rendering.invisible import count_invisible, reveal

MAX_BYTES = 2**20
MAX_LINES = 20_000
MAX_INVISIBLE = 20_000  # each mark is some seventy bytes of page
# Lexers are regular expressions and their input is hostile, so they get short lines and little time.
MAX_HIGHLIGHTED_LINE = 1000

LANGUAGES = {
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts", ".tsx"], "typescript"),
    **dict.fromkeys([".sh", ".bash", ".zsh"], "bash"),
    **dict.fromkeys([".yaml", ".yml"], "yaml"),
    ".json": "json",
    ".py": "python",
    ".toml": "toml",
}
# The first match wins.
COLOURS = [
    (Token.Comment, "c"),
    (Token.Keyword, "k"),
    (Token.Operator.Word, "k"),
    (Token.Literal.String, "s"),
    (Token.Literal.Number, "n"),
    (Token.Name.Tag, "t"),
    (Token.Name.Builtin, "n"),
    (Token.Name.Function, "f"),
]
CARRIAGE_RETURN = '<span class="line-end" title="Windows line ending">␍</span>'


class NotShown(Exception):
    """The file does not fit a page. The message says why."""


@dataclass
class Budget:
    """The processor time that a page has left for colouring."""

    seconds: float = 0.12


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise NotShown(f"It is larger than {MAX_BYTES // 2**20} MiB.")


def split_lines(data: bytes) -> list[str]:
    check_size(len(data))
    text = data.decode(errors="surrogateescape")
    # A NUL alone proves nothing: a script may hold one just to pass for a binary.
    if "\0" in text and data.decode(errors="ignore") != text:
        raise NotShown("It is a binary file.")
    lines = text.removesuffix("\n").split("\n") if text else []
    if len(lines) > MAX_LINES:
        raise NotShown(f"It has more than {MAX_LINES:,} lines.")
    if count_invisible(text) > MAX_INVISIBLE:
        raise NotShown(f"It has more than {MAX_INVISIBLE:,} invisible characters.")
    return lines


def highlight(path: str, lines: list[str], budget: Budget | None = None) -> list[SafeString]:
    """Return each line as HTML. When the budget runs out, the rest is left uncoloured but whole."""
    rendered: list[list[str]] = [[]]
    for colour, text in _runs(path, [line.removesuffix("\r") for line in lines], budget or Budget()):
        for index, part in enumerate(text.split("\n")):
            if index:
                rendered.append([])
            if part:
                rendered[-1].append(f'<span class="{colour}">{reveal(part)}</span>' if colour else reveal(part))
    return [
        mark_safe("".join(parts) + (CARRIAGE_RETURN if line.endswith("\r") else ""))
        for line, parts in zip(lines, rendered, strict=False)
    ]


@cache
def _colour(token: Any) -> str:
    return next((colour for parent, colour in COLOURS if token in parent), "")


def _runs(path: str, lines: list[str], budget: Budget) -> Iterator[tuple[str, str]]:
    """Yield the text in order, as pairs of colour and text."""
    text = "\n".join(lines) + "\n"
    language = LANGUAGES.get(PurePosixPath(path).suffix.lower())
    done = 0
    if language and max(map(len, lines), default=0) <= MAX_HIGHLIGHTED_LINE:
        lexer = get_lexer_by_name(language)  # before the clock starts, since its first use compiles it
        deadline = time.thread_time() + budget.seconds
        # The unprocessed form, since the usual one rewrites line endings and drops a byte order mark.
        for _, token, value in lexer.get_tokens_unprocessed(text):
            if time.thread_time() > deadline or not text.startswith(value, done):
                break
            yield _colour(token), value
            done += len(value)
        budget.seconds = deadline - time.thread_time()
    yield "", text[done:]
