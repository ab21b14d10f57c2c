"""Storing and reading bundles' parts."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from agent.protocol.parts import Content, part_hash, part_text
from policies.models import Part

HASHES_PER_QUERY = 500


@dataclass(frozen=True)
class Piece:
    """A part, equal to another by its hash. One that is known only by its hash is read when first needed."""

    hash: str
    text: str = field(default="", compare=False, repr=False)

    @classmethod
    def of(cls, content: Content) -> "Piece":
        text = part_text(content)
        return cls(part_hash(text), text)

    @cached_property
    def content(self) -> Content:
        return dict(json.loads(self.text or Part.objects.values_list("text", flat=True).get(pk=self.hash)))


def store(pieces: Iterable[Piece]) -> None:
    """Stores the new ones. Call it under the write lock, in the transaction that first refers to them."""
    made = {piece.hash: piece for piece in pieces if piece.text}
    present = {key for key, _ in _rows(made, "children")}
    Part.objects.bulk_create(
        (Part(key, piece.content.get("parts", {}), piece.text) for key, piece in made.items() if key not in present),
        batch_size=100,
    )


def texts(hashes: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each stored part's hash and text, in no order."""
    return ((key, str(text)) for key, text in _rows(hashes, "text"))


def children(hashes: Iterable[str]) -> dict[str, Mapping[str, str]]:
    return {key: names for key, names in _rows(hashes, "children") if isinstance(names, dict)}


def reachable(roots: Iterable[str], known: Iterable[str] = ()) -> set[str]:
    """The roots and every part that they lead to, added to `known`, which is an earlier result."""
    found = set(known)
    level = set(roots) - found
    while level:
        found |= level
        level = {child for names in children(level).values() for child in names.values()} - found
    return found


def _rows(hashes: Iterable[str], column: str) -> Iterator[tuple[str, object]]:
    hashes = list(hashes)
    for start in range(0, len(hashes), HASHES_PER_QUERY):
        yield from Part.objects.filter(pk__in=hashes[start : start + HASHES_PER_QUERY]).values_list("hash", column)
