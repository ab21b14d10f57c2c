"""Lowering rules for `import` and `export`."""

from tree_sitter import Node as Syntax

from scanner.module.syntax.lowering import Lowering, Pending, Rule, parts
from scanner.module.syntax.nodes import Import, Node, Scope


def _is_type(syntax: Syntax) -> bool:
    return any(child.type == "type" for child in syntax.children)


def _specifiers(lower: Lowering, clause: Syntax) -> list[tuple[str, str]]:
    """Each `name as alias` between braces that is not a type."""
    found = []
    for specifier in parts(clause):
        name = specifier.child_by_field_name("name")
        if name and not _is_type(specifier):
            found.append((lower.text(name), lower.text(specifier.child_by_field_name("alias") or name)))
    return found


def import_(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> None:
    origin, start = syntax.child_by_field_name("source"), syntax.start_byte
    if origin is None or _is_type(syntax):
        return
    specifier, first = lower.text(origin), parts(syntax)[0]
    names, has_types = [], False
    for clause in parts(first) if first.type == "import_clause" else ():
        if clause.type == "named_imports":
            names += _specifiers(lower, clause)
            has_types = bool(parts(clause))
        elif clause.type == "namespace_import":
            names.append(("*", lower.text(parts(clause)[0])))
        else:
            names.append(("default", lower.text(clause)))
    if names or not has_types:
        lower.source.requests.append(Import(specifier, "*", start))
    for name, local in names:
        lower.source.imports[local] = Import(specifier, name, start)
        lower.name(local, lower.declare("import", parent, scope, start))


def export(lower: Lowering, syntax: Syntax, parent: Node, scope: Scope) -> Pending | None:
    source, start = lower.source, syntax.start_byte
    words = [child.type for child in syntax.children]
    if "type" in words:
        return None
    children = parts(syntax)
    clause = next((child for child in children if child.type == "export_clause"), None)
    names = _specifiers(lower, clause) if clause else []
    if origin := syntax.child_by_field_name("source"):
        request = Import(lower.text(origin), "*", start)
        if names or not clause or not parts(clause):
            source.requests.append(request)
        source.exports.update((alias, request._replace(name=name)) for name, alias in names)
        if children[0].type == "namespace_export":
            source.exports[lower.text(children[0].children[-1])] = request
        elif not clause:
            source.star_exports.append(request)
        return None
    if clause:
        node = Node("export", "names", parent, scope, start)
        source.exports.update((alias, lower.name(name, node)) for name, alias in names)
        return None
    return iter(children), Node("export", "default" if "default" in words else "", parent, scope, start), scope


RULES: dict[str, Rule] = {"import_statement": import_, "export_statement": export}
