"""Mends the trees that tree-sitter gets wrong without flagging an error.

It reads `await a.b<T>(c)` as `(await a.b)<T>(c)` and `a && b!.c()` as `(a && b)!.c()`. No valid code calls or indexes
an operator's result without parentheses, so the call or index belongs to the rightmost operand. In JavaScript it
also takes the `await` of `await (a).b()` for a function's name.
"""

from scanner.module.syntax.nodes import Node, Source

POSTFIX = frozenset({"call", "member", "subscript", "tagged"})


def restore_awaits(source: Source, grouped: set[int]) -> None:
    for name in source.globals:
        node = name.parent
        if name.text != "await" or node.kind not in POSTFIX or len(node.kids) < 2 or node.first is not name:
            continue
        del node.kids[0]
        if node.kind == "subscript":
            array = node.first if node.first.kind == "sequence" else node.wrap_last("array")
            array.kind = "array"
            source.allocations.append(array)
        grouped.add(node.last.start)
        node.kind = "await"
        source.waits.append(node)
        if node.parent.kind in POSTFIX and node.parent.start == node.start:
            reattach(node, grouped)
    source.globals = [name for name in source.globals if name.text != "await"]
    source.calls = [call for call in source.calls if call.kind != "await"]


def reattach(operator: Node, grouped: set[int]) -> None:
    """Move the calls and members that wrap `operator` onto its rightmost operand."""
    chain = [operator.parent]
    while chain[-1].parent.kind in POSTFIX and chain[-1].parent.start == operator.start:
        chain.append(chain[-1].parent)
    innermost, outermost = chain[0], chain[-1]
    holder = operator
    while holder.last.kind in {"binary", "unary", "await"} and holder.last.start not in grouped:
        holder = holder.last
    operand = holder.last

    operator.parent = outermost.parent
    operator.parent.kids[outermost.position] = operator
    innermost.kids[0], operand.parent = operand, innermost
    holder.kids[-1], outermost.parent = outermost, holder
    for node in chain:
        node.start = operand.start
