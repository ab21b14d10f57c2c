"""A plugin's README as HTML that runs nothing and loads nothing."""

import time
from collections.abc import Sequence
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from marketplace.rendering.invisible import reveal

MAX_CHARACTERS = 50_000
# Markdown can be written to take seconds to parse, or to repeat one long address thousands of times.
MAX_SECONDS = 0.1  # of processor time
MAX_LINK_CHARACTERS = 200_000
LINK_SCHEMES = ("https://", "http://", "mailto:")
TOP_HEADING = 3  # below the page's own


class TooIntricate(Exception):
    pass


def render_readme(text: str) -> SafeString:
    shown = text[:MAX_CHARACTERS]
    try:
        html = _formatted(shown)
    except TooIntricate:
        html = f"<p><em>It is too intricate to format, so it is shown as written.</em></p><pre>{reveal(shown)}</pre>"
    if len(text) > MAX_CHARACTERS:
        html += f"<p><em>Only the first {MAX_CHARACTERS:,} characters are shown.</em></p>"
    return mark_safe(html)


def _formatted(text: str) -> str:
    tokens = _markdown.parse(text, {"deadline": time.thread_time() + MAX_SECONDS})
    links = (child.attrs.get("href", "") for token in tokens for child in token.children or ())
    if sum(len(str(address)) for address in links) > MAX_LINK_CHARACTERS:
        raise TooIntricate
    level = TOP_HEADING - 1
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the content security policy would refuse
        if token.type == "heading_open":
            level = min(int(token.tag[1]) + TOP_HEADING - 1, level + 1, 6)
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{level}"
    return str(_markdown.renderer.render(tokens, _markdown.options, {}))


def _mind_the_time(state: Any, *_: Any) -> bool:
    """Stop the parser when its time is up. It is installed as a rule, so that it runs at every step."""
    if time.thread_time() > state.env["deadline"]:
        raise TooIntricate
    return False


def _link_open(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    address = str(tokens[index].attrs["href"])
    if not address.lower().startswith(LINK_SCHEMES):
        return "<a>"  # A relative address would lead into this console.
    return format_html('<a href="{}" rel="nofollow noopener noreferrer">', address)


def _image(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return format_html('<span class="readme-image">{}</span>', reveal(tokens[index].content or "image"))


def _text(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return reveal(tokens[index].content.replace("\xa0", " "))


def _code(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # The class of a fence would be the author's choice, so it is left out.
    template = "<pre><code>{}</code></pre>" if tokens[index].block else "<code>{}</code>"
    return format_html(template, reveal(tokens[index].content))


_markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_markdown.block.ruler.before("table", "time", _mind_the_time, {"alt": ["paragraph", "reference", "blockquote", "list"]})
_markdown.inline.ruler.before("text", "time", _mind_the_time)
_markdown.add_render_rule("link_open", _link_open)
_markdown.add_render_rule("image", _image)
_markdown.add_render_rule("text", _text)
for _rule in ("fence", "code_block", "code_inline"):
    _markdown.add_render_rule(_rule, _code)
