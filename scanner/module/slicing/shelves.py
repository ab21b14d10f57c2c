"""What the module puts into its store, its state and files, to be read back later."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from scanner.module.footprint import Footprint
from scanner.module.graph import library_name
from scanner.module.syntax.literals import literal
from scanner.module.syntax.nodes import Node

READERS = {"store.get": "store", "store.keys": "store", "state.get": "state", "fs.read": "fs", "fs.exists": "fs"}
WRITERS = {"store.set": "store", "store.delete": "store", "state.set": "state", "fs.write": "fs", "fs.remove": "fs"}
MAX_NAMINGS = 8


class Slot(NamedTuple):
    shelf: str
    key: str | None  # None if it is only known at run time


class Shelves:
    def __init__(self, footprint: Footprint, texts_of: Callable[[Node], list[str | None]]) -> None:
        self._engine_calls = footprint.calls
        self._texts_of = texts_of
        self._writes: dict[str, dict[str | None, list[Node]]] = defaultdict(dict)
        calls = [call for call, method in footprint.calls.items() if method in WRITERS and call.kind == "call"]
        for source in footprint.graph.sources.values():
            calls += [call for call in source.calls if call.callee.binding and library_name(call.callee) == "update"]
        for call in calls:
            for slot in self._slots(call, WRITERS.get(footprint.calls.get(call, ""), "state")):
                self._writes[slot.shelf].setdefault(slot.key, []).append(call)

    def read_by(self, call: Node) -> list[Slot]:
        if library_name(call.callee) in {"read", "update"}:
            return self._slots(call, "state")
        shelf = READERS.get(self._engine_calls.get(call, ""))
        return self._slots(call, shelf) if shelf else []

    def writes(self, slot: Slot) -> list[Node]:
        """The calls that can change what is in a slot."""
        by_key = self._writes[slot.shelf]
        keys = by_key if slot.key is None else (slot.key, None)
        return list(dict.fromkeys(call for key in keys for call in by_key.get(key, ())))

    def _slots(self, call: Node, shelf: str) -> list[Slot]:
        name = call.argument(0 if call in self._engine_calls else 1)
        if name is None:
            return [Slot(shelf, None)]
        return [Slot(shelf, key) for key in ([_state_key(name)] if shelf == "state" else self._texts_of(name))]


def _state_key(reference: Node) -> str | None:
    node: Node | None = reference
    for _ in range(MAX_NAMINGS):
        if node and node.binding:
            node = node.binding.value
        elif node and node.kind == "call" and library_name(node.callee) in {"atom", "memberOf"}:
            node = node.argument(0)
    return literal(node.field("key")) if node and not node.has_spread else None
