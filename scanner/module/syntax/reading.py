"""Parses, lowers and binds one code file."""

from scanner.module.limits import CLIENT_FILE_BYTES, FILE_BYTES, LimitError
from scanner.module.syntax import declarations, expressions, jsx, linkage
from scanner.module.syntax.lowering import Lowering
from scanner.module.syntax.misparses import reattach, restore_awaits
from scanner.module.syntax.nodes import Source
from scanner.module.syntax.parsing import first_error, parse
from scanner.module.syntax.scopes import bind
from scanner.report import Status

RULES = {
    kind: rule
    for group in (declarations, expressions, jsx, linkage)
    for kinds, rule in group.RULES.items()
    for kind in kinds.split()
}


def read(path: str, data: bytes) -> Source:
    """A file past a limit comes back empty, with the reason among its problems."""
    try:
        return _read(Source(path, data))
    except LimitError as error:
        source = Source(path, data[: error.offset])
        source.report(error.offset, f"not read, because {error}", Status.INCOMPLETE)
        source.is_whole = False
        return source


def _read(source: Source) -> Source:
    data = source.data
    if len(data) > FILE_BYTES:
        raise LimitError(f"it is over {FILE_BYTES:,} bytes")
    if len(data) > CLIENT_FILE_BYTES:
        source.report(0, f"the client loads no code file over {CLIENT_FILE_BYTES:,} bytes")
    root = parse(source.path, data)
    lower = Lowering(source, jsx.factory(data))
    lower.run(root, RULES)
    for operator in lower.misparsed:
        reattach(operator, lower.grouped)
    bind(lower)
    if any(name.text == "await" for name in source.globals):
        restore_awaits(source, lower.grouped)
    if root.has_error:
        source.report(first_error(root), "not fully read: a syntax error, or syntax too new", Status.INCOMPLETE)
        source.is_whole = False
    return source
