"""Ties each name to its declaration, and finds the early errors that this brings to light."""

from scanner.module.limits import Budget
from scanner.module.syntax.lowering import Lowering
from scanner.module.syntax.nodes import ARROW, TARGET, Binding, Node, Scope

REDECLARABLE = ("var", "function", "parameter", "enum")
# Code that gets hold of these can change what the built-in functions do.
PATCHABLE = frozenset({"Object", "Array", "JSON", "Promise", "URL", "console", "globalThis", "self"})


def bind(lower: Lowering) -> None:
    for head, kind in lower.iterations:
        head.wrap_last(kind)
    for node in lower.declarations:
        _declare_all(node)
    for namesakes in lower.source.bindings.values():
        if len(namesakes) > 1:
            namesakes.sort(key=lambda binding: binding.declaration.start)
    for node in lower.source.assignments:
        if node.text == "delete" and node.operand.kind == "name":
            node.refuse("a module cannot `delete` a variable")
        targets(node.target)
    _resolve(lower)
    _export(lower)


def targets(pattern: Node) -> list[Node]:
    """Mark a pattern as written to, and list the names in it."""
    stack, names = [pattern], []
    while stack:
        node = stack.pop()
        node.flags |= TARGET
        if node.kind == "name":
            names.append(node)
        elif node.kind in {"object", "array"}:
            stack += node.kids
        elif node.kind in {"pair", "default", "spread"}:
            stack.append(node.first)
    return names


def _declare_all(node: Node) -> None:
    scope, kind = node.scope, node.text
    if node.kind == "declarator":
        patterns = [node.target]
    else:
        patterns, kind = node.parameters, "parameter"
        if node.kind == "function" and node.body.kind != "block":
            scope.returns.append(node.wrap_last("return"))
    for pattern in patterns:
        pattern.flags |= TARGET
        for name in (pattern,) if pattern.kind == "name" else targets(pattern):
            _declare(name, kind, _home_of_var(name) if kind == "var" else scope)


def _home_of_var(name: Node) -> Scope:
    function = name.scope.function
    if function.node.kind != "function" or name.text in function.names:
        return function
    return function.node.body.scope


def _declare(name: Node, kind: str, scope: Scope) -> None:
    earlier = scope.names.get(name.text)
    binding = Binding(kind, name, scope)
    scope.source.bindings.setdefault(name.text, []).append(binding)
    if earlier is None:
        name.binding = scope.names[name.text] = binding
        return
    name.binding = earlier
    both_functions = kind == earlier.kind == "function"
    if both_functions and scope.source.is_compiled:
        earlier.declaration, earlier.writes = name, [name]  # the last one wins
        return
    earlier.writes.append(name)
    if kind not in REDECLARABLE or earlier.kind not in REDECLARABLE or (both_functions and scope.parent is None):
        name.refuse(f"`{name.text}` is declared twice")


def _resolve(lower: Lowering) -> None:
    source = lower.source
    budget, steps = Budget(4 * len(source.data)), 0
    for name in lower.names:
        if name.binding:
            continue
        text, binding = name.text, None
        scope = name.scope if text in source.bindings else None
        while scope and not (binding := scope.names.get(text)):
            scope = scope.parent
            steps += 1
        if steps > 1000:
            budget.spend(steps)
            steps = 0
        name.binding = binding
        if binding is None:
            _note_global(name)
        elif not name.flags & TARGET:
            binding.reads.append(name)
        else:
            binding.writes.append(name)
            if name.parent.kind == "assign" and name.parent.text != "=":
                binding.reads.append(name)
            if binding.kind in {"const", "import"} and source.is_compiled:
                name.refuse(f"`{text}` is a constant and cannot be assigned to")


def _note_global(name: Node) -> None:
    source = name.scope.source
    source.globals.append(name)
    if name.text == "arguments":
        name.scope.function.selves.append(name)
    elif name.text.startswith("import("):  # masked by a repair, in case it was a type
        name.refuse("import() loads code that cannot be read beforehand; use a static import")
    if name.text == "arguments" or name.flags & TARGET or (name.text in PATCHABLE and _may_be_patched(name)):
        source.is_reflective = True


def _may_be_patched(name: Node) -> bool:
    parent = name.parent
    if parent.kind != "member":
        is_called = parent.kind in {"call", "new"} and parent.callee is name
        return not (is_called or parent.text in {"instanceof", "typeof", "in"})
    if name.text in {"globalThis", "self"}:
        return parent.text in PATCHABLE or parent.text[:1].isupper()
    return bool(parent.flags & TARGET)


def _export(lower: Lowering) -> None:
    source = lower.source
    for statement in source.root.kids:
        if statement.kind != "export" or statement.text == "names" or not statement.kids:
            continue
        exported = statement.last
        if statement.text == "default":
            source.exports["default"] = _default_export(statement, exported)
            continue
        for declarator in exported.kids if exported.kind == "variables" else [exported]:
            if declarator.kind == "declarator":
                source.exports.update((name.text, name) for name in targets(declarator.target))


def _default_export(statement: Node, exported: Node) -> Node:
    """The name that stands for a default export. An expression is given one."""
    if exported.kind in {"declarator", "name"}:
        return exported.target if exported.kids else exported
    is_declaration = exported.kind == "function" and not exported.flags & ARROW
    declarator = statement.wrap_last("declarator")
    declarator.text = "function" if is_declaration else "const"
    name = declarator.add("name", "default")
    declarator.kids.reverse()
    name.flags = TARGET
    _declare(name, declarator.text, statement.scope)
    return name
