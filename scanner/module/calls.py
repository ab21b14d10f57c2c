"""What can be said about each call of `$` from its own syntax, as the client reads it."""

from hashlib import sha256

from scanner.module.addresses import HOLE
from scanner.module.catalogue import METHODS
from scanner.module.graph import Graph, beside
from scanner.module.listing import Listing
from scanner.module.syntax.literals import literal
from scanner.module.syntax.nodes import Node
from scanner.report import Kind

WASM_MAGIC = b"\0asm"


def list_call(listing: Listing, graph: Graph, call: Node, method: str) -> None:
    known = METHODS.get(method)
    if known is None:
        listing.add(Kind.CALL, method, call, f"Calls {method}, an unknown method.", open_ended=True)
        return
    first = call.argument(0) if call.kind == "call" else None
    implied = [*known.implies]
    if method in {"model.complete", "model.stream"} and not (first and first.lacks("from")):
        implied.append("model.fork")
    for name in (method, *implied):
        listing.add(Kind.CALL, name, call, f"{METHODS[name].does}.")
    if method in {"env.get", "env.set"} and literal(first) is None:
        call.refuse(f"the name given to {method} must be a string literal")
    elif method == "ui.render" and not (first and literal(first.field("plugin")) and literal(first.field("component"))):
        call.refuse("ui.render must be given an object with a literal `plugin` and `component`")
    elif method == "wasm.compile":
        _list_wasm(listing, graph, call, first)


def _list_wasm(listing: Listing, graph: Graph, call: Node, source: Node | None) -> None:
    specifier = literal(source)
    if specifier is None:
        if source and source.binding and literal(source.binding.value) is not None:
            call.refuse("the path given to wasm.compile must be a string literal")
        listing.add(Kind.WASM, HOLE, call, "Runs compiled code that it makes or fetches at run time.")
        return
    path = beside(call.scope.source.path, specifier)
    file = graph.files.get(path)
    if file is None or not file.data.startswith(WASM_MAGIC):
        call.refuse(f"{path} is not a WebAssembly file of the plugin")
    content = sha256(file.data).hexdigest() if file else ""
    listing.add(Kind.WASM, path, call, f"Runs the compiled code in {path}, which cannot be read.", content=content)
