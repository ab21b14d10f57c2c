"""Which language a script is in. Unlike the readers, this file is quick to import."""

import re
from typing import TYPE_CHECKING

from scanner.suffixes import MODULE_SUFFIXES, SHELL_SUFFIXES

if TYPE_CHECKING:
    from scanner.scripts.script import Script

# Names of variables that say what to look out for, such as `BLOCKED_PATHS`.
WATCH_LIST_NAMES = r"(?i)block|den(?:y|ied)|forbid|protect|sensitive|danger|pattern|regex|_re$|exclu|ignore|skip|suspic"


def is_shell(path: str, data: bytes) -> bool:
    return path.lower().endswith(SHELL_SUFFIXES) or re.match(rb"#![^\n]{0,80}\b(?:ba|z|da|k)?sh\b", data) is not None


def reader(path: str, data: bytes) -> "Script | None":
    """The reader for a script in Python, JavaScript or TypeScript. None for any other language."""
    path = path.lower()
    first_line = data[:100].partition(b"\n")[0] if data.startswith(b"#!") else b""
    if path.endswith(".py") or re.search(rb"python|\buv\b", first_line):
        from scanner.scripts.python import Python

        return Python(data)
    if path.endswith(MODULE_SUFFIXES) or re.search(rb"\b(?:node|bun|deno|tsx|zx)\b", first_line):
        from scanner.scripts.javascript import JavaScript

        is_typed = path.endswith(("ts", ".tsx")) or not path.endswith(MODULE_SUFFIXES)
        return JavaScript(data, "tsx" if path.endswith(".tsx") else "typescript" if is_typed else "javascript")
    return None
