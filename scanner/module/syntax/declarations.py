"""Lowering rules for whatever declares a name or opens a scope."""

from tree_sitter import Node as Syntax

from scanner.module.syntax.lowering import Lowering, Pending, Rule, parts
from scanner.module.syntax.nodes import ARROW, ASYNC, GENERATOR, STATIC, Node, Scope

KEYWORDS = {ord("v"): "var", ord("l"): "let"}  # by first letter
MODIFIERS = {"async": ASYNC, "*": GENERATOR, "static": STATIC, "static get": STATIC}
PARAMETER_PROPERTY = ("accessibility_modifier", "override_modifier", "readonly")


def variables(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    start = syntax.start_byte
    node = Node("variables", KEYWORDS.get(lower.data[start], "const"), parent, scope, start)
    return iter(syntax.named_children), node, scope


def declarator(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    return iter(syntax.named_children), lower.declare(parent.text, parent, scope, syntax.start_byte), scope


def block(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    inner = Scope(lower.source, scope)
    kind = "block" if syntax.type == "statement_block" else syntax.type
    node = Node(kind, "", parent, inner, syntax.start_byte)
    if kind == "catch_clause":
        lower.declarations.append(node)
    return iter(syntax.named_children), node, inner


def loop(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending | None:
    """`for (const x of xs) body` becomes `const x = each(xs)` and the body; `in` gives `keys(xs)`."""
    left, right, body, operator, kind = map(syntax.child_by_field_name, ("left", "right", "body", "operator", "kind"))
    if not (left and right and body and operator):
        return None
    inner = Scope(lower.source, scope)
    node = Node("loop", "", parent, inner, syntax.start_byte)
    if kind:
        head = lower.declare(kind.type if kind.type in {"var", "let"} else "const", node, inner, left.start_byte)
    else:
        head = node.add("assign", "=")
        lower.source.assignments.append(head)
    lower.iterations.append((head, "each" if operator.type == "of" else "keys"))
    lower.queued.append((iter((left, right)), head, inner))
    return iter((body,)), node, inner


def _allocate(lower: Lowering, kind: str, syntax: Syntax, name: Syntax | None, parent: Node, scope: Scope) -> Node:
    """A function or class with its own scope. A declaration amounts to `name = ...`."""
    start, end = syntax.byte_range
    declarator = None
    if name and syntax.type.endswith("_declaration"):
        parent = declarator = lower.declare(kind, parent, scope, start)
    elif name:
        # An expression's name is only seen inside it, so its declarator stands outside the tree.
        scope = Scope(lower.source, scope)
        declarator = lower.declare("self", Node("aside", "", None, scope, start), scope, start)
    if name and declarator:
        lower.name(lower.text(name), declarator)
    inner = Scope(lower.source, scope, is_function=True, end=end)
    node = inner.node = lower.allocate(kind, parent, inner, start)
    if declarator and declarator is not parent:
        declarator.kids.append(node)
        lower.source.self_names.append(declarator)
    return node


def function(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    kind = syntax.type
    flags = ARROW if kind == "arrow_function" else 0
    name = None if flags else syntax.child_by_field_name("name")
    children, is_accessor = [], False
    for child in syntax.children:
        if not child.is_named:
            word = child.type
            flags |= MODIFIERS.get(word, 0)
            is_accessor |= word in {"get", "set", "static get"}
        elif name is None or child != name:
            children.append(child)
    if name and kind == "method_definition":
        parent, computed = lower.keyed(name, parent, scope)
        if computed:
            lower.queued.append((iter(computed), parent, scope))
        if is_accessor:
            parent = parent.add("accessor")
        name = None
    node = _allocate(lower, "function", syntax, name, parent, scope)
    node.flags = flags
    if flags & ARROW:
        node.scope.selves = scope.function.selves
    lower.declarations.append(node)
    return iter(children), node, node.scope


def parameter(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending | None:
    children = syntax.children
    if children[0].type == "identifier" and len(children) < 3:  # the usual `name` or `name: Type`
        lower.identifier(children[0], parent, scope)
        return None
    target, value = syntax.child_by_field_name("pattern"), syntax.child_by_field_name("value")
    if target is None or target.type == "this":
        return None
    owner = parent.parent.parent
    if children[0].type in PARAMETER_PROPERTY and owner.kind == "class":
        field = Node("pair", lower.text(target), owner, scope, target.start_byte)
        lower.name(field.text, field)
    if value:
        return iter((target, value)), Node("default", "", parent, scope, target.start_byte), scope
    return iter((target,)), parent, scope


def returned(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    node = Node("return" if syntax.type == "return_statement" else "yield", "", parent, scope, syntax.start_byte)
    if node.kind == "yield" and any(child.type == "*" for child in syntax.children):
        node.flags = GENERATOR
    elif node.kind == "return":
        lower.source.jumps.append(node)
    scope.function.returns.append(node)
    return iter(syntax.named_children), node, scope


def jump(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    node = Node(syntax.type, "", parent, scope, syntax.start_byte)
    lower.source.jumps.append(node)
    return iter(syntax.named_children), node, scope


def class_(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    name = syntax.child_by_field_name("name")
    node = _allocate(lower, "class", syntax, name, parent, scope)
    return iter([child for child in syntax.named_children if child != name]), node, node.scope


def heritage(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending | None:
    base = parts(syntax)[0]
    if base.type == "implements_clause":
        return None
    bases = parts(base)[:1] if base.type == "extends_clause" else [base]
    return iter(bases), Node("extends", "", parent, scope, syntax.start_byte), scope


def field(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending | None:
    words = {child.type for child in syntax.children}
    if "accessor" in words or "decorator" in words:
        lower.source.report(syntax.start_byte, "the client cannot compile `accessor` fields or decorators")
    key = syntax.child_by_field_name("name") or syntax.child_by_field_name("property")
    value = syntax.child_by_field_name("value")
    if not key or not (value or key.type == "computed_property_name"):
        return None
    node, computed = lower.keyed(key, parent, scope)
    node.flags |= STATIC * ("static" in words)
    if not value:
        node.add("constant", "undefined")
    return iter([value, *computed] if value else computed), node, scope


def enum(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    name, body = parts(syntax)
    declarator = lower.declare("enum", parent, scope, syntax.start_byte)
    lower.name(lower.text(name), declarator)
    node = lower.allocate("object", declarator, scope, body.start_byte)
    members = parts(body)
    for position, member in enumerate(members):
        if member.type != "enum_assignment":
            lower.keyed(member, node, scope)[0].add("enum_number", str(position))
    return iter([member for member in members if member.type == "enum_assignment"]), node, scope


def enum_member(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    key, *value = syntax.named_children
    return iter(value), Node("pair", lower.text(key), parent, scope, key.start_byte), scope


def namespace(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    # What it exports can be reached by names that are not followed.
    lower.source.is_reflective = True
    return iter(parts(syntax)[1:]), Node("namespace", "", parent, scope, syntax.start_byte), scope


def with_(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending:
    node = Node("with", "", parent, scope, syntax.start_byte)
    node.refuse("a module cannot use `with`")
    return iter(syntax.named_children), node, scope


RULES: dict[str, Rule] = {
    "lexical_declaration variable_declaration using_declaration": variables,
    "variable_declarator": declarator,
    "statement_block for_statement switch_body catch_clause": block,
    "for_in_statement": loop,
    "arrow_function function_expression generator_function function_declaration generator_function_declaration "
    "method_definition": function,
    "required_parameter optional_parameter": parameter,
    "return_statement yield_expression": returned,
    "break_statement continue_statement": jump,
    "class class_declaration abstract_class_declaration": class_,
    "class_heritage": heritage,
    "public_field_definition field_definition": field,
    "enum_declaration": enum,
    "enum_assignment": enum_member,
    "internal_module module": namespace,
    "with_statement": with_,
}
