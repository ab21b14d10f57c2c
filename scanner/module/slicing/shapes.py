"""Questions about the syntax of functions, objects and callbacks that several parts of the slicer ask."""

from collections.abc import Iterator

from scanner.module.syntax.nodes import ARROW, TARGET, Binding, Node, Source

MAX_PROPS = 64
PRIMITIVES = frozenset({"string", "constant", "template", "unary", "update", "keys"})


def holder_of(this: Node) -> Node:
    """The function or class whose `this` a node is."""
    function = this.function
    while function.kind == "function" and function.flags & ARROW:
        function = function.function
    return function


def literal_around(function: Node) -> Node | None:
    """The object or class that a method is written in. A class stands for its instances."""
    if function.kind == "class":
        return function
    pair = function.parent.parent if function.parent.kind == "accessor" else function.parent
    return pair.parent if pair.kind == "pair" else None


def named_function(node: Node) -> Node | None:
    """The function that a node is, or that a name holds for good."""
    value = node.binding.value if node.binding else node
    return value if value and value.kind == "function" else None


def settlers(call: Node) -> list[Node]:
    """The `resolve` and `reject` of `new Promise((resolve, reject) => ...)`."""
    executor = call.argument(0) if call.kind == "new" and call.builtin == "Promise" else None
    function = named_function(executor) if executor else None
    return function.parameters if function else []


def is_event_prop(pair: Node) -> bool:
    """Whether this is a prop such as `onPress`, whose function the client calls."""
    return pair.text.startswith("on") and pair.text[2:3].isupper() and not pair.flags & TARGET


def element_names(prop: Node) -> list[Node]:
    """The props beside an `onPress` that say which button it is. A label is not among them, so it is free to change."""
    return [other for other in prop.parent.kids[:MAX_PROPS] if other.kind == "pair" and other.key in {"key", "id"}]


def holder_variable(node: Node) -> Binding | None:
    """The variable whose first value a node is a part of."""
    while node.kind not in {"declarator", "function", "class"} and node.parent is not node:
        node = node.parent
    return node.target.binding if node.kind == "declarator" else None


def method_names(source: Source) -> Iterator[str | None]:
    """The keys under which a file may keep a function. None is a computed key."""
    for literal in source.allocations:
        for pair in literal.kids if literal.kind in {"object", "class"} and not literal.flags & TARGET else ():
            if pair.kind == "pair" and pair.value.kind not in PRIMITIVES:
                yield pair.key
    for assignment in source.assignments:
        for member in written_members(assignment.target):
            yield member.key


def written_members(target: Node) -> list[Node]:
    if target.kind in {"member", "subscript"}:
        return [target]
    return [node for node in target.walk() if node.kind in {"member", "subscript"} and node.flags & TARGET]


def bases_of(node: Node) -> list[Node]:
    return [kid.operand for kid in node.kids[:1] if kid.kind == "extends"]
