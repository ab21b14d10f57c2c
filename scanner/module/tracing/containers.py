"""The fields of objects and the items of arrays, with whatever is stored into them later."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from scanner.module.addresses import HOLE
from scanner.module.syntax.nodes import Node
from scanner.module.tracing.terms import MAX_VALUES, MERGED, MORE, UNDEFINED, Configured, Frame, Items, Ref, Value

if TYPE_CHECKING:
    from scanner.module.tracing.values import Values

Sequence = tuple[Value, ...]
MAX_ITEMS = 512


def is_array(values: Values, value: Value) -> bool:
    if isinstance(value, Ref):
        return value.node.kind in {"array", "spread", "call"} and value.node not in values.heap.results
    return isinstance(value, Items)


def field(values: Values, owner: Value, key: str | None) -> list[Value]:
    """What `owner[key]` can be. With no key, any of its fields."""
    if owner is UNDEFINED:
        return [UNDEFINED]
    if is_array(values, owner):
        if key is None:
            return items(values, owner)
        return item_at(sequences(values, owner), int(key)) if key.isdecimal() and len(key) < 9 else [HOLE]
    if not isinstance(owner, Ref):
        return [HOLE]
    if owner.node in values.heap.streams and key in {"value", "result"}:
        return [owner]  # the result of `next` also stands for each step, chunk and final result
    return values.remembered((owner.node, "field", key), owner.frame, lambda: _field(values, owner, key))


def _field(values: Values, owner: Ref, key: str | None) -> list[Value]:
    node, heap = owner.node, values.heap
    if node.kind in {"object", "class"} and node not in heap.events and node not in heap.options:
        found = _written_field(values, owner, key)
    elif node in heap.options:
        defaults = values.defaults
        found = [_option(name, defaults.get(name)) for name in (defaults if key is None else [key])] or [HOLE]
    elif node.kind == "new" and key == "href":
        from scanner.module.tracing.natives import texts

        return list(texts(values, [owner]))
    else:
        found = [HOLE]
    stores = heap.stores.get(node, ())
    values.budget.spend(len(stores))
    found += values.union((store for store in stores if key is None or store.key in (key, None)), MERGED)
    if heap.has_escaped(node) or (node in heap.options and node in values.mutations):
        found.append(HOLE)
    return found


def _written_field(values: Values, owner: Ref, key: str | None) -> list[Value]:
    found: list[Value] = []
    members = owner.node.members(key)
    values.budget.spend(len(members) // 8)
    for kid in reversed(members):
        if kid.kind == "spread":
            found += values.field(values.of(kid.operand, owner.frame), key)
        elif kid.kind == "pair" and (key is None or kid.key in (key, None)):
            found += values.of(kid.value, owner.frame)
            if key is not None and kid.key == key and owner.node.kind == "object" and kid.value.kind != "accessor":
                return found
        elif kid.kind == "extends" and not values.heap.holds(kid.operand):
            found.append(HOLE)
    return [*found, UNDEFINED]


def _option(name: str, default: object) -> Value:
    value = _default(default)
    return Configured(f"the option {name}") if value == HOLE else value


def _default(value: object) -> Value:
    if isinstance(value, list):
        return Items(tuple(HOLE if isinstance(item, list) else _default(item) for item in value))
    if isinstance(value, bool):
        return str(value).lower()
    # An empty default says that the user has to fill the option in.
    return str(value) if isinstance(value, str | int | float) and value != "" else HOLE


def keys(values: Values, owner: Value) -> list[str | None]:
    """The keys that the module's own code gives an object. None is one that cannot be told."""
    return keys_and_bases(values, owner, ())[0]


def keys_and_bases(values: Values, owner: Value, repeatable: Container[Node]) -> tuple[list[str | None], list[Node]]:
    """An object's keys, and the events and results of `next` that it is, or is a copy of.

    A field that only repeats the same field of something `repeatable`, as `{ deny: result.deny }` does, is left out.
    """
    found: list[str | None] = []
    bases = []
    queue, seen = [owner], {owner}
    for value in queue:
        values.budget.spend()
        if not isinstance(value, Ref):
            found += [None] * (value is not UNDEFINED)
            continue
        node, heap = value.node, values.heap
        if node in heap.stores:
            found += [store.key if store.kind != "call" else None for store in heap.stores[node]]
        if node in heap.events or node in heap.results:
            bases.append(node)
        elif node.kind == "object":
            copied: list[Value] = []
            for kid in node.kids:
                if kid.kind == "spread":
                    copied += values.of(kid.operand, value.frame)
                elif repeated := _repeated(values, kid, value.frame, repeatable):
                    copied += repeated
                else:
                    found.append(kid.key)
            found += [None] * heap.has_escaped(node)
            queue += [other for other in copied if other not in seen]
            seen.update(copied)
        else:
            found.append(None)
    return list(dict.fromkeys(found)), bases


def _repeated(values: Values, pair: Node, frame: Frame, repeatable: Container[Node]) -> list[Value]:
    if not repeatable or pair.kind != "pair" or pair.value.kind != "member" or pair.value.text != pair.key:
        return []
    owners = values.of(pair.value.owner, frame)
    return owners if all(isinstance(owner, Ref) and owner.node in repeatable for owner in owners) else []


def items(values: Values, array: Value) -> list[Value]:
    """Everything that a loop over `array` can meet."""
    if isinstance(array, Items):
        return [HOLE if item is MORE else item for item in array.items]
    if not isinstance(array, Ref):
        return [] if array is UNDEFINED else [HOLE]
    node, heap = array.node, values.heap
    if node in heap.results:
        return [array]  # the result of `next` also stands for each chunk that it streams
    if node.kind != "array" or node in heap.stores or heap.has_escaped(node):
        return [item for sequence in sequences(values, array) for item in items(values, Items(sequence))]

    def work() -> list[Value]:
        spread = values.union((kid.operand for kid in node.kids if kid.kind == "spread"), array.frame)
        plain = values.union((kid for kid in node.kids if kid.kind != "spread"), array.frame)
        return plain + [item for other in spread for item in items(values, other)]

    return values.remembered((node, "items"), array.frame, work)


def item_at(alternatives: Iterable[Sequence], index: int) -> list[Value]:
    found: list[Value] = []
    for sequence in alternatives:
        if MORE in sequence[: index + 1]:
            found += [HOLE if item is MORE else item for item in sequence[sequence.index(MORE) :]]
        else:
            found.append(sequence[index] if index < len(sequence) else UNDEFINED)
    return found


def sequences(values: Values, array: Value) -> list[Sequence]:
    """Each list of items that `array` can be."""
    if isinstance(array, Items):
        return [array.items]
    if not isinstance(array, Ref) or not is_array(values, array):
        return [(MORE,)]
    found = values.remembered((array.node, "sequences"), array.frame, lambda: _with_changes(values, array))
    values.budget.spend(sum(len(value.items) for value in found if isinstance(value, Items)) // 4)
    return [value.items if isinstance(value, Items) else (MORE,) for value in found]


def sequences_of(values: Values, nodes: Iterable[Node], frame: Frame) -> list[Sequence]:
    """Each list that the items of an array literal, or the arguments of a call, can make."""
    parts: list[list[Sequence]] = []
    for node in nodes:
        if node.kind == "spread":
            parts.append(any_sequences(values, values.of(node.operand, frame)))
        else:
            parts.append([(value,) for value in values.of(node, frame) or [HOLE]])
    return product(values, parts)


def any_sequences(values: Values, arrays: list[Value]) -> list[Sequence]:
    found = [sequence for array in arrays if array is not UNDEFINED for sequence in sequences(values, array)]
    return found or [(MORE,)]


def product(values: Values, parts: Iterable[list[Sequence]]) -> list[Sequence]:
    found: list[Sequence] = [()]
    for alternatives in parts:
        if len(found[0]) > MAX_ITEMS:
            return [(*sequence[:MAX_ITEMS], MORE) for sequence in found]
        if len(found) > 1 and len(found) * len(alternatives) > MAX_VALUES:
            alternatives = [(MORE,)]
        found = [head + tail[:MAX_ITEMS] + (MORE,) * (len(tail) > MAX_ITEMS) for head in found for tail in alternatives]
        values.budget.spend(len(found) * (1 + len(found[0]) // 64))
    return found


def _with_changes(values: Values, array: Ref) -> list[Value]:
    node, heap = array.node, values.heap
    first = _as_made(values, array)
    found = list(first)
    stores = heap.stores.get(node, [])
    is_shuffled = node in heap.reordered or heap.has_escaped(node)
    for store in stores:
        if store.kind != "call":
            is_shuffled = True
            found += [(value, MORE) for value in values.of(store, MERGED) if store.key == "0"]
            continue
        added = sequences_of(values, store.arguments, array.frame if _is_local(store, node) else MERGED)
        # With several pushes, any of the others may follow this one.
        rest: list[Sequence] = [(MORE,) if len(stores) > 1 else ()]
        found += product(values, [first, added, rest] if store.method == "push" else [added, first])
    return [Items(sequence) for sequence in found + [(MORE,)] * is_shuffled]


def _is_local(store: Node, array: Node) -> bool:
    """Whether a push is made on the array of the same call, through the constant that it was declared as."""
    binding = store.receiver.binding
    return binding is not None and binding.value is array and store.scope.function is array.scope.function


def _as_made(values: Values, array: Ref) -> list[Sequence]:
    node, frame = array
    if node.kind == "array":
        return sequences_of(values, node.kids, frame)
    if node.kind == "call":
        from scanner.module.tracing.natives import derived_array

        return derived_array(values, node, frame)
    index = node.position
    if node.parent.kind != "function":
        return [_after(sequence, index) for sequence in any_sequences(values, values.of(node.parent, frame))]

    def ask(call: Node, outer: Frame) -> list[Value]:
        return [Items(_after(sequence, index)) for sequence in sequences_of(values, call.arguments, outer)]

    return any_sequences(values, values.over_callers(node.parent, frame, index, ask))


def _after(sequence: Sequence, count: int) -> Sequence:
    return sequence[sequence.index(MORE) :] if MORE in sequence[:count] else sequence[count:]
