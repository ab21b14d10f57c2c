"""Changes made inside values that the heap does not model, such as a Map, parsed JSON or a field of an event."""

from collections import defaultdict
from collections.abc import Iterable

from scanner.module.syntax.nodes import Binding, Node, Source
from scanner.module.tracing.builtins import changes_receiver
from scanner.module.tracing.cells import FOREIGN
from scanner.module.tracing.heap import Heap

MAX_ALIASES = 32


def find_mutations(heap: Heap, sources: Iterable[Source]) -> dict[Node | Binding, list[Node]]:
    """For each object or variable, the expressions that are put somewhere inside it."""
    found: dict[Node | Binding, list[Node]] = defaultdict(list)
    for source in sources:
        changes = [
            (node.target.owner, node.kids[1:] + node.target.kids[1:])
            for node in source.assignments
            if node.target.kind in {"member", "subscript"}
        ]
        for call in source.calls:
            name = call.callee.text
            if name == "assign" and call.builtin == "Object.assign" and call.arguments:
                receiver, *values = call.arguments
                for target in heap.holds(receiver):
                    found[target] += values
                changes.append((receiver, values))
            elif call.method and changes_receiver(name) and call not in heap.engine_calls:
                changes.append((call.receiver, call.arguments))
        for receiver, values in changes:
            if not _own(heap, receiver):
                for owner in _owners(heap, receiver):
                    found[owner] += values
    return found


def _own(heap: Heap, node: Node) -> list[Node]:
    held = heap.held.get(node)
    return [value for value in held if value is not FOREIGN] if held else []


def _owners(heap: Heap, receiver: Node) -> list[Node | Binding]:
    """The variables and objects through which a receiver was reached."""
    owners: list[Node | Binding] = []
    queue = [receiver]
    for _, node in zip(range(MAX_ALIASES), queue, strict=False):
        if held := _own(heap, node):
            owners += held
        elif node.kind in {"member", "subscript", "await", "each"} or (node.kind == "call" and node.method):
            queue.append(node.first)
        elif node.kind in {"ternary", "binary", "assign"}:
            queue += node.kids[-2:]
        elif node.kind == "call":
            queue += [result for function in heap.targets.get(node, ())[:MAX_ALIASES] for result in function.results]
        elif node.binding:
            owners.append(node.binding)
            queue += _origins(heap, node.binding.declaration)
    return owners


def _origins(heap: Heap, target: Node) -> list[Node]:
    while target.parent.kind in {"pair", "object", "array", "default", "spread"}:
        target = target.parent
    parent = target.parent
    if parent.kind != "function":
        return parent.kids[1:2]
    calls = heap.callers.get(parent, ())[:MAX_ALIASES]
    return [argument for call in calls if (argument := call.argument(target.position))]
