import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marketplace.catalog.browsing import find_readme
from marketplace.console.widgets.footprint import grouped
from marketplace.rendering import source
from marketplace.rendering.diff import diff_file
from marketplace.rendering.invisible import count_invisible, reveal
from marketplace.rendering.readme import MAX_CHARACTERS, render_readme
from marketplace.rendering.source import NotShown, highlight, split_lines
from scanner.report import Capability, Kind

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def text_of(html):
    return unescape(re.sub("<[^>]*>", "", html))


@pytest.mark.parametrize("character", "\u202e\u2066\u200b\u3164\u2028\x1b\r\xa0\ufe01\U000e0041")
def test_an_invisible_character_is_replaced_by_its_code(character):
    assert text_of(reveal(f"a{character}b")) == f"aU+{ord(character):04X}b"


def test_ordinary_files_hold_nothing_invisible():
    assert count_invisible("\ufeffnaïve\t日本語 ⚠\ufe0f\r\nend\r\n") == 0
    assert count_invisible("⚠\ufe0f\ufe0f a\ufe0f") == 2


def test_only_a_line_feed_ends_a_line():
    lines = highlight("a.js", split_lines("// a\u2028run()\r\n// b\rrun()\n".encode()))
    assert list(map(text_of, lines)) == ["// aU+2028run()␍", "// bU+000Drun()"]


def test_a_byte_that_is_not_utf8_is_shown():
    assert text_of(highlight("a.txt", split_lines(b"caf\xe9"))[0]) == "caf0xE9"


def test_a_script_cannot_hide_behind_a_nul():
    assert split_lines(b"run() // \0") == ["run() // \0"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\0", "binary"),
        (b"x" * (source.MAX_BYTES + 1), "1 MiB"),
        (b"\n" * 20_002, "20,000 lines"),
        (b"\x1b" * 20_001, "20,000 invisible"),
    ],
    ids=["binary", "large", "long", "hidden"],
)
def test_a_file_that_does_not_fit_says_why(data, cause):
    with pytest.raises(NotShown, match=cause):
        split_lines(data)


def test_a_comment_stays_coloured_across_lines():
    assert highlight("a.TS", ["/* one", "two */"], source.Budget(60))[1] == '<span class="c">two */</span>'


def test_code_beyond_the_budget_is_plain_and_whole():
    assert highlight("a.js", ["const a = '<b>'"], source.Budget(-1)) == ["const a = &#x27;&lt;b&gt;&#x27;"]


@quick
@given(st.sampled_from(sorted(source.LANGUAGES)), st.lists(st.text("ab <>&\"'`/*#${}\\:-", max_size=12), max_size=6))
def test_highlighting_keeps_every_character(suffix, lines):
    assert list(map(text_of, highlight(f"a{suffix}", lines))) == lines


@quick
@given(*[st.lists(st.sampled_from("abcd"), max_size=25)] * 2)
def test_a_diff_leads_from_the_old_file_to_the_new(old, new):
    diff = diff_file(*("".join(f"{line}\n" for line in lines).encode() for lines in (old, new)))
    rows = [row for hunk in diff.hunks for row in hunk]
    removed = {row.old for row in rows if row.change == "removed"}
    result = [line for number, line in enumerate(old, 1) if number not in removed]
    for row in rows:
        if row.change == "added":
            result.insert(row.new - 1, row.text)
    assert result == new


def test_a_diff_shows_three_lines_around_each_change():
    old = [f"line {number}" for number in range(1, 10_001)]
    new = ["first\u202e", *old[1:-1], "last"]
    diff = diff_file("\n".join(old).encode(), "\n".join(new).encode())
    assert [[row.new for row in hunk] for hunk in diff.hunks] == [[None, 1, 2, 3, 4], [9997, 9998, 9999, None, 10_000]]
    assert (diff.added, diff.removed, diff.invisible) == (2, 2, 1)


@pytest.mark.parametrize(
    "markdown",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        "![x](https://tracker.example.com/x.png)",
        "[x](javascript:alert(1)) [y](JaVaScRiPt:alert(1)) [z](data:image/png;base64,AA)",
        "[x](/accounts/logout/) [y](//other.example.com) <vbscript:x>",
        '```x" onmouseover="alert(1)\n<b>\n```',
        "| a |\n|--:|\n| b |",
    ],
)
def test_a_readme_runs_nothing_and_loads_nothing(markdown):
    tags = set(re.findall("<([^/][^>]*)>", render_readme(markdown)))
    assert tags <= {"p", "a", "pre", "code", "table", "thead", "tbody", "tr", "th", "td", 'span class="readme-image"'}


def test_a_readme_keeps_its_structure_and_outside_links():
    html = render_readme("## Title\r\n\r\nSee [docs](https://example.com/?a=1&b=2).")
    assert "<h3>Title</h3>" in html
    assert '<a href="https://example.com/?a=1&amp;b=2" rel="nofollow noopener noreferrer">docs</a>' in html


def test_a_long_readme_says_that_it_was_cut():
    assert "Only the first" in render_readme("a" * (MAX_CHARACTERS + 1))


def test_the_readme_is_found_in_any_letter_case():
    assert find_readme(["docs/README.md", "ReadMe.MD"]) == "ReadMe.MD"


def test_a_long_footprint_is_folded_but_for_flows_and_open_ended_targets():
    uses = [Capability(kind, f"{n}.example", "a.ts", n, f"{kind} {n}", n == 19) for kind in Kind for n in range(20)]
    groups = {group.heading: group for group in grouped(uses)}
    assert sum(len(group.leading) + len(group.folded) for group in groups.values()) == len(uses)
    assert groups["network"].folded
    assert groups["network"].leading[0][0].open_ended
    assert not groups["data flow"].folded


@pytest.mark.parametrize(
    "markdown",
    [">" * 19 + " a\n" + "a\n" * 24_000, "![" * 25_000, f"[a]: https://{'x' * 20_000}\n\n" + "[a] " * 100],
    ids=["lazy quote", "open images", "one long link repeated"],
)
def test_a_readme_made_to_be_slow_or_huge_is_shown_as_written(markdown, monkeypatch):
    if "https" not in markdown:
        monkeypatch.setattr("marketplace.rendering.readme.MAX_SECONDS", 0.005)  # so that no machine is quick enough
    html = render_readme(f"<script>\n\n{markdown}"[:MAX_CHARACTERS])
    assert "shown as written" in html and "<pre>&lt;script&gt;" in html
    assert len(html) < 2 * MAX_CHARACTERS
