"""Searches a file for many short texts in one pass, so that a slower pattern runs only where it could match."""

from functools import cached_property

from ahocorasick_rs import BytesAhoCorasick, MatchKind


class Markers:
    def __init__(self, *markers: bytes) -> None:
        self._markers = markers

    @cached_property
    def _automaton(self) -> BytesAhoCorasick:
        # Only the leftmost kinds use vector instructions, which are twenty times as fast.
        return BytesAhoCorasick(self._markers, matchkind=MatchKind.LeftmostLongest)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """The start and end of each marker in `data`. Of two that overlap, only the first is found."""
        return [(start, end) for _, start, end in self._automaton.find_matches_as_indexes(data)]

    def any_in(self, data: bytes) -> bool:
        return bool(self._automaton.find_matches_as_indexes(data))
