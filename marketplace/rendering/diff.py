"""The lines that differ between two versions of a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel

from marketplace.rendering.invisible import count_invisible
from marketplace.rendering.source import split_lines

CONTEXT = 3

Change = Literal["same", "added", "removed"]


class Row(NamedTuple):
    change: Change
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class FileDiff:
    old_lines: list[str]
    new_lines: list[str]
    hunks: list[list[Row]]
    added: int
    removed: int
    invisible: int  # on added lines

    @property
    def length(self) -> int:
        return sum(map(len, self.hunks))


def diff_file(old: bytes, new: bytes) -> FileDiff:
    """Return the diff of two versions of a file. Raises NotShown for a binary or very large one."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    rows = [
        Row(change, before, after, new_lines[after - 1] if after else old_lines[(before or 0) - 1])
        for change, before, after in _align(old_lines, new_lines)
    ]
    added = [row.text for row in rows if row.change == "added"]
    removed = sum(row.change == "removed" for row in rows)
    return FileDiff(old_lines, new_lines, _hunks(rows), len(added), removed, count_invisible("\n".join(added) + "\n"))


def _align(old: list[str], new: list[str]) -> Iterator[tuple[Change, int | None, int | None]]:
    # difflib can take minutes on crafted input; this takes the same short time on any. It compares items by hash,
    # so it is given a number for each distinct line.
    numbers = {line: number for number, line in enumerate(old + new)}
    blocks = Indel.editops([numbers[line] for line in old], [numbers[line] for line in new]).as_matching_blocks()
    before = after = 0
    for block in blocks:
        yield from (("removed", index + 1, None) for index in range(before, block.a))
        yield from (("added", None, index + 1) for index in range(after, block.b))
        yield from (("same", block.a + step + 1, block.b + step + 1) for step in range(block.size))
        before, after = block.a + block.size, block.b + block.size


def _hunks(rows: list[Row]) -> list[list[Row]]:
    changed = (index for index, row in enumerate(rows) if row.change != "same")
    near = {index + step for index in changed for step in range(-CONTEXT, CONTEXT + 1)}
    near |= {index + 1 for index in near if index + 2 in near}  # a gap of one line is shown, not skipped
    hunks: list[list[Row]] = []
    for index, row in enumerate(rows):
        if index in near:
            if not hunks or index - 1 not in near:
                hunks.append([])
            hunks[-1].append(row)
    return hunks
