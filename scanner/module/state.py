"""The client's rules for state references, and the contract in which a plugin declares its keys."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from scanner.module.graph import Graph, library_name
from scanner.module.syntax.literals import decode, literal
from scanner.module.syntax.nodes import Binding, Node

DEFAULT_CONTRACT = "types/index.d.ts"
LIBRARY_CALLS = {"read": ("state.get",), "update": ("state.get", "state.set")}
REFERENCE_POSITION = {"atom": 0, "derive": 0, "memberOf": 0, "read": 1, "update": 1}
TOKENS = r"""//[^\n]*|/\*(?:[^*]|\*(?!/))*+(?:\*/)?|"[^"\n]*"?|'[^'\n]*'?|[\w$]+|[{}():]"""


class State:
    """Finds the state that a module reads and writes. The library's functions count wherever they stand."""

    def __init__(self, graph: Graph, calls: dict[Node, str]) -> None:
        self.library_calls: list[tuple[Node, str]] = []
        self.keys: dict[tuple[str, str, bool], Node] = {}  # plugin, key, is written
        self._constants: dict[tuple[Binding, bool], None] = {}
        self._visited: set[Node] = set()
        for call, method in calls.items():
            if method in {"state.get", "state.set"} and call.kind == "call":
                self._read_reference(call, 0, method == "state.set")
        for source in graph.sources.values():
            for local in source.imports:
                for use in source.top.names[local].reads if local in source.top.names else ():
                    if use.is_callee and (name := library_name(use)) in REFERENCE_POSITION:
                        self.library_calls += [(use.parent, method) for method in LIBRARY_CALLS.get(name, ())]
                        self._read_reference(use.parent, REFERENCE_POSITION[name], name == "update")
        for binding in dict.fromkeys(binding for binding, _ in self._constants):
            if binding.value and binding.value.kind == "object":
                self._check_private(binding)

    def _read_reference(self, call: Node, position: int, is_written: bool) -> None:
        for option in call.arguments[position + 2 :]:
            if (lasts := option.field("lasts")) and literal(lasts) is None:
                lasts.refuse("`lasts` must be a string literal")
        queue = [call.argument(position) or call.callee]
        for node in queue:
            self._visited.add(node)
            binding = node.binding
            if binding and binding.kind == "const" and binding.value and binding.scope.source is node.scope.source:
                if (binding, is_written) not in self._constants:
                    self._constants[binding, is_written] = None
                    queue.append(binding.value)
                if node.parent.kind == "declarator" and binding.value.kind == "object":
                    node.refuse("a constant that holds a state reference cannot be given a second name")
            elif node.kind == "call" and library_name(node.callee) in ("atom", "derive", "memberOf"):
                queue += node.arguments[:1]
            elif node.kind == "array":
                queue += node.kids
            elif node.kind == "object" and node.has_spread:
                queue += [kid.operand for kid in node.kids if kid.kind == "spread"]
            elif None in (reference := (literal(node.field("plugin")), literal(node.field("key")))):
                node.refuse("a state reference must be { plugin, key } with literal values, written in this file")
            else:
                self.keys.setdefault((str(reference[0]), str(reference[1]), is_written), node)

    def _check_private(self, binding: Binding) -> None:
        name = binding.declaration
        if name.parent.parent.parent.kind == "export" or not self._visited.issuperset(binding.reads):
            name.refuse(f"`{name.text}` holds a state reference, so it can be used for nothing else")

    def check_contract(self, graph: Graph, manifest: Mapping[str, Any]) -> None:
        named = manifest.get("types")
        path = posixpath.normpath(named) if isinstance(named, str) else DEFAULT_CONTRACT
        contract = graph.files.get(path)
        if named and contract is None:
            graph.entry.report(0, f"plugin.json names {path} as `types`, but there is no such file")
        if not self.keys:
            return
        text = decode(contract.data) if contract else ""
        if re.search(r"^(?:import\s|export (?:const|let|var|function|class)\s)", text, re.MULTILINE):
            graph.entry.report(0, f"{path} may hold only types, with no imports")
        declared = _declared_keys(text)
        for (plugin, key, is_written), node in self.keys.items():
            if plugin == manifest.get("name"):
                if (plugin, key) not in declared:
                    node.refuse(f"the state key `{key}` is not declared under PluginState in {path}")
            elif is_written:
                node.refuse(f"the state key `{key}` belongs to the plugin `{plugin}`, so it cannot be written")


def _declared_keys(contract: str) -> set[tuple[str, str]]:
    """Each `key` of `interface PluginState { plugin: { key: ... } }`."""
    keys = set()
    path: list[str] = []  # the word before each open bracket
    word = ""
    for token in re.findall(TOKENS, contract):
        if token in "{(":
            path.append(word)
        elif token in "})":
            del path[-1:]
        elif token == ":" and path[-2:-1] == ["PluginState"]:
            keys.add((path[-1], word))
        elif token != ":" and not token.startswith("/"):
            word = token.strip("\"'")
    return keys
