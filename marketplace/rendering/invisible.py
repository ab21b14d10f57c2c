"""Shows the characters that a browser would hide, or that would reorder the text around them."""

import re
import unicodedata
from html import escape

from django.utils.safestring import SafeString

# Controls, spaces that pass for U+0020, Unicode's Default_Ignorable_Code_Point, and bytes that are not UTF-8.
# One emoji selector after an emoji carries nothing, and is too common to be worth a warning.
INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200f\u2028-\u202f"
    "\u205f-\u206f\u2800\u3000\u3164\ud800-\udfff\ufe00-\ufe0e\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    "|(?<![\u203c-\u3299\U0001f000-\U0001faff])\ufe0f"
)


def reveal(text: str) -> SafeString:
    """Return the text as HTML, with a labelled mark in place of each invisible character."""
    return SafeString(INVISIBLE.sub(_mark, escape(text)))


def count_invisible(text: str) -> int:
    """Return the number of invisible characters, apart from a leading byte order mark and Windows line endings."""
    return len(INVISIBLE.findall(text.removeprefix("\ufeff").replace("\r\n", "\n")))


def _mark(match: re.Match[str]) -> str:
    point = ord(match[0])
    if 0xDC80 <= point <= 0xDCFF:
        label, name = f"0x{point & 0xFF:02X}", "a byte that is not UTF-8"
    else:
        label, name = f"U+{point:04X}", unicodedata.name(match[0], "control character").lower()
    return f'<span class="unseen" title="{name}">{label}</span>'
