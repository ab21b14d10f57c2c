"""The rules that say what each value and each step of a module depends on.

A rule gives a vertex its label and its inputs. Labels hold no names of variables, functions or files, and a constant
stands for its value, so renaming and moving code keep every digest. Code that no rule leads to, such as the text of a
toast, is in no digest.
"""

import re
from collections.abc import Collection, Iterable, Mapping

from scanner.documents import stamp
from scanner.module.catalogue import EVENTS, METHODS, selected
from scanner.module.footprint import Footprint, Hook
from scanner.module.graph import library_name
from scanner.module.limits import LimitError
from scanner.module.slicing.aliases import (
    Aliases,
    Change,
    Entry,
    element_names,
    holder_of,
    literal_around,
    named_function,
    settlers,
)
from scanner.module.slicing.control import JUMPS, Control, Guard, always_jumps
from scanner.module.slicing.frames import Frame, Frames, frame_of
from scanner.module.slicing.paths import FAILURE, MAX_STEPS, RESULT, SURFACE, Path, is_item, spelled, stops_here
from scanner.module.slicing.shelves import Shelves, Slot
from scanner.module.slicing.vertices import SAME, Origin, Rule, Term, Vertex, Vertices
from scanner.module.syntax.literals import literal, number
from scanner.module.syntax.nodes import ARROW, ASYNC, GENERATOR, TARGET, Binding, Node
from scanner.module.tracing import builtins
from scanner.module.tracing.flows import PLAIN_EVENT_FIELDS, SIZES
from scanner.module.tracing.values import Values

Built = tuple[str, list[Term]]
Need = tuple[int, Path]  # a parameter's position, and the part of it that is used

THIS = -1  # the position of `this`
MAX_NESTED_CALLS = 30  # further in, a function is taken to use all of its arguments
MAX_HOPS = 64
COMPARISONS = frozenset({"===", "!==", "==", "!=", "instanceof"})
CREDENTIAL_KEY = re.compile("authoriz|token|secret|cookie|api.?key|password", re.IGNORECASE)


class Dependencies:
    def __init__(
        self, footprint: Footprint, values: Values, aliases: Aliases, options: Mapping[str, Mapping[str, object]]
    ) -> None:
        self.vertices = Vertices(footprint.graph.size)
        self.frames = Frames()
        self.hooks: dict[Node, Hook] = {}  # by the call of `on`, and that of `.catch`
        for hook in footprint.hooks:
            self.hooks[hook.call] = hook
            if hook.handler:
                self.hooks[hook.call.parent.parent] = hook
        self._options = options
        self._footprint = footprint
        self._engine_calls = footprint.calls
        self.aliases = aliases
        self.control = Control(footprint, self.aliases)
        self._shelves = Shelves(footprint, values.few_texts)
        self._vertex = self.vertices.vertex
        self._changes_by_origin: dict[Node, list[tuple[bool, Collection[Change]]]] = {}
        for made, feed in sorted(aliases.changes.items(), key=lambda item: item[0].is_inside):
            if feed.items:
                self._changes_by_origin.setdefault(made.node, []).append((made.is_inside, feed.items))
        self._needs: dict[tuple[Node, Path], list[Need]] = {}
        self._asking: set[Node] = set()
        self._rules: dict[str, Rule] = {
            **dict.fromkeys(("object", "class"), self._object),
            **dict.fromkeys(("call", "new"), self._call),
            **dict.fromkeys(("member", "subscript"), self._member),
            **dict.fromkeys(("this", "super"), self._this),
            "array": self._array,
            "function": self._function,
            "name": self._global,
        }

    def value(self, node: Node, path: Path = (), frame: Frame | None = None) -> Term:
        """What decides one part of an expression's value. For a pattern or an assigned name: the value written."""
        hops = 0  # names that only stand for another expression get no vertex, up to a number that ends any cycle
        while True:
            kind = node.kind
            if node.flags & TARGET:
                parent = node.parent
                if parent.kind == "function" and frame and frame.entry and (given := _plainly_given(node, frame.entry)):
                    node, frame = given, frame.outer
                elif parent.kind == "declarator" and len(parent.kids) == 2:
                    node = parent.assigned
                elif parent.kind == "pair" and len(parent.kids) == 1 and len(path) < MAX_STEPS:
                    node, path = parent.parent, (parent.text, *path)
                else:
                    return self._vertex(self._written, node, path, frame)
            elif kind == "string" or kind == "constant":
                text = repr(node.text) if kind == "string" else number(node.text)
                return text + spelled(path) if path and not stops_here(path) else text
            elif binding := node.binding:
                home = binding.scope.function
                frame, hops = frame and frame_of(home.node, frame), hops + 1
                is_timeless = binding.kind == "parameter" or binding.kind == "function"
                if not is_timeless or len(binding.writes) > 1 or hops > MAX_HOPS:
                    return self._vertex(self._variable, binding, path, frame)
                node = binding.declaration
            elif kind == "member" and len(path) < MAX_STEPS:
                node, path = node.owner, (node.text, *path)
            else:
                return self._vertex(self._rules.get(kind, self._operation), node, path, frame)

    def condition(self, guard: Guard, frame: Frame | None) -> Vertex:
        return self._vertex(self._condition, guard, (), frame)

    def entered(self, function: Node, frame: Frame | None) -> Term:
        """What decides when a function runs. A frame with a caller of its own has settled that."""
        if function.kind not in {"function", "class"} or (frame and (frame.is_summary or frame.entry)):
            return "entered"
        return self._vertex(self._entered, function, (), frame)

    def entries(self, function: Node) -> list[Entry]:
        """The ways into a function. One that has none may be called by whatever it is given to."""
        key = function.parent.text if function.parent.kind == "pair" else ""
        if function.parent.kind == "accessor" or key in builtins.IMPLICIT_METHODS - {"next"}:
            raise LimitError("a getter, setter or method that the language calls by itself has effects")
        found = list(self.aliases.entries[function].items)
        if any(entry.site.kind == "call" and entry.site.method == "bind" and entry.site.argument(1) for entry in found):
            raise LimitError("it binds arguments to a function ahead of the call")
        return found or [Entry(function, function, True)]

    def handover(self, function: Node, entry: Entry, frame: Frame | None) -> list[Term]:
        """How an entry comes to run this function, and how often. Empty for a plain call."""
        site, via, is_handed = entry
        found = [] if named_function(via) else [self.value(via, (function,), frame)]
        if not is_handed or site in self.hooks:
            return found
        if site.kind not in {"call", "new"}:
            names = (prop.value for prop in (element_names(site) if site.kind == "pair" else ()))
            return [f"handed as {site.text!r}", *found, *self._all(names, frame)]
        name = self._engine_calls.get(site) or site.builtin or site.method or library_name(site.callee)
        found.append(f"handed to {name!r} {via.position if via.parent is site else 0}")
        if site in self._engine_calls or site.builtin:
            return found + self._changes(site, (), frame)  # a timer can be cancelled
        if name in builtins.ITERATORS:
            return [*found, self.value(site.receiver, (None, SURFACE), frame)]
        if name in builtins.PROMISE_METHODS:
            return [*found, self.value(site.receiver, (FAILURE,), frame)]
        return found + self._others(entry, frame) if site.method else found

    def outcome(self, function: Node, path: Path, frame: Frame | None) -> Vertex:
        """What decides a part of what a function returns, or with FAILURE whether it throws."""
        return self._vertex(self._outcome, function, path, frame)

    def step(self, call: Node, frame: Frame | None) -> Vertex:
        """What decides whether a call is made, and its arguments."""
        return self._vertex(self._step, call, (), self.frames.at(call, frame))

    def runs(self, node: Node) -> Vertex:
        """What decides whether a node is reached, by any route."""
        return self._vertex(self._set, tuple(self._runs(node, None)))

    def together(self, terms: list[Term]) -> Vertex:
        return self._vertex(self._set, tuple(terms))

    def fields(self, term: Term) -> dict[str, Term] | None:
        """The fields of a plain object literal that nothing changes later. None for any other value."""
        if isinstance(term, str) or term.label != "object" or term.origin:
            return None
        pairs = term.subject.kids
        if term.subject.kind != "object" or len(term.inputs) != 2 * len(pairs):
            return None
        if any(pair.kind != "pair" or len(pair.kids) != 1 for pair in pairs):
            return None
        return {pair.text: value for pair, value in zip(pairs, term.inputs[1::2], strict=True)}

    def _all(self, nodes: Iterable[Node], frame: Frame | None, path: Path = ()) -> list[Term]:
        return [self.value(node, path, frame) for node in nodes]

    def _lifetime(self, node: Node) -> str:
        """State that is made once is shared by all events. Moved into a hook, it starts afresh for each."""
        function = node.function
        return "once" if function.kind != "function" or function is self._footprint.register else "each time"

    # Conditions

    def _when(self, node: Node, frame: Frame | None) -> Term:
        guard = self.control.last_guard(node)
        return self._vertex(self._chain, guard, (), frame) if guard else "always"

    def _runs(self, node: Node, frame: Frame | None) -> list[Term]:
        return [self._when(node, frame), self.entered(node.function, frame)]

    def _chain(self, vertex: Vertex) -> Built:
        guard: Guard = vertex.subject
        before = self._vertex(self._chain, guard.outer, (), vertex.frame) if guard.outer else "always"
        return "and", [before, self.condition(guard, vertex.frame)]

    def _condition(self, vertex: Vertex) -> Built:
        guard: Guard = vertex.subject
        kind, node, frame = guard.kind, guard.node, vertex.frame
        vertex.site = node
        if kind == "past":
            return "{past", self._exits(self.control.exits[node], node, frame)
        if kind == "catch":
            return "{catch", self._exits(self.control.caught[node], node, frame)
        if kind == "default":
            return kind, [self.value(node, (SURFACE,), frame)]
        if kind == "case":
            return kind, self._case(node, frame)
        if kind != "loop":
            return kind, [self._read(node, (SURFACE,), frame)]
        test = (
            node.first.assigned if node.kind == "loop" else node.test if node.kind == "while_statement" else node.second
        )
        body = node.first if node.kind == "do_statement" else node.body
        ends = [jump for jump in self.control.exits[body] if jump.kind != "continue_statement" or jump.kids]
        return node.kind, [self.value(test, (SURFACE,), frame), *self._exits(ends, node, frame)]

    def _case(self, case: Node, frame: Frame | None) -> list[Term]:
        cases = case.parent.kids
        found = [self.value(case.parent.parent.first, (SURFACE,), frame)]
        for other in cases[case.position :: -1]:  # itself, and those that fall through to it
            if other is not case:
                if always_jumps(other):
                    break
                found += self._exits(self.control.exits[other], other, frame)
            if other.kind == "switch_case":
                found.append(self.value(other.test, (SURFACE,), frame))
            else:
                found += ["default", *self._all((kid.test for kid in cases if kid is not other), frame)]
        return found

    def _exits(self, exits: list[Node], within: Node | None, frame: Frame | None) -> list[Term]:
        return [self._vertex(self._exit, (node, within), (), frame) for node in exits]

    def _exit(self, vertex: Vertex) -> Built:
        (node, within), frame = vertex.subject, vertex.frame
        found: list[Term] = [self.condition(guard, frame) for guard in self.control.guards(node, within)]
        if node.kind not in JUMPS:
            found += [_handling(node), self.value(node, (FAILURE,), frame)]
        elif node.kind != "throw":  # a `return` in a try is not reached if the try fails first
            tries = (above for above in _between(node, within) if above.kind == "try_statement")
            found += [exit for above in tries for exit in self._exits(self.control.caught[above], above, frame)]
        return f"exit {node.kind}", found

    def _entered(self, vertex: Vertex) -> Built:
        function, frame = vertex.subject, vertex.frame and vertex.frame.enclosing
        entries = self.entries(function)
        return "{entered", [
            self._vertex(self._entry, (function, entry), (), self.frames.at(entry.site, frame)) for entry in entries
        ]

    def _entry(self, vertex: Vertex) -> Built:
        (function, entry), frame = vertex.subject, vertex.frame
        found = self.handover(function, entry, frame) + self._runs(entry.site, frame)
        if hook := self.hooks.get(entry.site):
            return f"on {hook.pattern!r}", found + self._all(filter(None, [hook.matcher]), frame)
        vertex.site, vertex.is_step = entry.site, entry.site is not function
        return "entry", [*found, _handling(entry.site)]

    def _step(self, vertex: Vertex) -> Built:
        call, frame = vertex.subject, vertex.frame
        vertex.site, vertex.is_step = call, True
        given = self._all(call.arguments, frame) if call.kind in {"call", "new"} else []
        return f"step {call.method!r}" if given else "step", given + self._runs(call, frame)

    # Variables

    def _read(self, node: Node, path: Path, frame: Frame | None) -> Term:
        """Like `value`, but the target of `count += 1` stands for what it held before."""
        if not node.flags & TARGET:
            return self.value(node, path, frame)
        if node.binding:
            return self._vertex(self._variable, node.binding, path, frame_of(node.binding.scope.function.node, frame))
        return self._vertex(self._member if node.kids else self._global, node, path, frame)

    def _variable(self, vertex: Vertex) -> Built:
        binding: Binding = vertex.subject
        declaration, path, frame = binding.declaration, vertex.path, vertex.frame
        if binding.kind == "import":
            request = binding.scope.source.imports[declaration.text]
            return f"import {request.specifier!r} {request.name!r}{spelled(path)}", []
        if len(binding.writes) == 1 and binding.kind != "var":
            if binding.kind != "parameter":
                vertex.site = declaration
            return SAME, [self.value(declaration, path, frame)]
        home = binding.scope.function.node
        writes = [self._vertex(self._write, (w, home), path, self.frames.at(w, frame)) for w in binding.writes]
        return f"{{variable {self._lifetime(declaration)}", [*writes]

    def _write(self, vertex: Vertex) -> Built:
        (target, home), frame = vertex.subject, vertex.frame
        vertex.site, vertex.is_step = target, True
        when = [self._when(target, frame)] if target.function is home else self._runs(target, frame)
        return "write", [self.value(target, vertex.path, frame), *when]

    def _written(self, vertex: Vertex) -> Built:
        target, path, frame = vertex.subject, vertex.path, vertex.frame
        parent = target.parent
        kind = parent.kind
        if kind == "function":
            return self._parameter(vertex, parent, target.position)
        if kind == "assign":
            return f"assign {parent.text}", [self.value(parent.assigned, path if parent.text == "=" else (), frame)]
        if kind == "default":
            return kind, self._all((parent, parent.assigned), frame, path)
        if kind == "pair":
            return self._part(parent.parent, parent.key, path, frame, parent.kids[1:])
        if kind == "array":
            return self._part(parent, None if target.kind == "spread" else str(target.position), path, frame)
        if kind in {"spread", "object"}:
            # What a rest pattern leaves out counts: `{ token, ...rest }`.
            others = [repr(kid.key) for kid in parent.kids if kid.kind == "pair"] if kind == "object" else []
            whole = () if kind == "spread" and parent.parent.kind == "array" else path
            changes = self._changes(parent, path, frame) if kind == "spread" else []
            return f"rest{spelled(path)}", [self.value(parent, whole, frame), *others, *changes]
        if kind == "catch_clause":
            throws = (throw for source in self._footprint.graph.sources.values() for throw in source.throws)
            caught = self._exits(self.control.caught[parent.parent], parent.parent, frame)
            return "{thrown", caught + self._all((throw.operand for throw in throws), None, path)
        return f"{kind} {parent.text}", []

    def _parameter(self, vertex: Vertex, function: Node, position: int) -> Built:
        path, frame = vertex.path, vertex.frame
        if frame and frame.is_summary:
            vertex.subject = function, position  # how `_used_by` knows it
            return f"parameter {len(frame.summaries)} {position}{spelled(path)}", []
        if frame and frame.entry:
            return SAME, [self._vertex(self._given, (function, position, frame.entry), path, frame.outer)]
        found: list[Term] = []
        for entry in self.entries(function):
            outer = self.frames.at(entry.site, frame and frame.enclosing)
            found.append(self._vertex(self._given_at, (function, position, entry), path, outer))
        return "{given", found

    def _given_at(self, vertex: Vertex) -> Built:
        """An argument together with the conditions of its call, so that two callers cannot swap arguments unseen."""
        function, _, entry = vertex.subject
        given = self._vertex(self._given, vertex.subject, vertex.path, vertex.frame)
        if entry.is_handed and entry.via is function:
            return SAME, [given]
        return "given at", [given, self._vertex(self._entry, (function, entry), (), vertex.frame)]

    def _given(self, vertex: Vertex) -> Built:
        (function, position, entry), path, frame = vertex.subject, vertex.path, vertex.frame
        site = entry.site
        if not entry.is_handed:
            return SAME, [self._argument(site, function, position, path, frame)]
        if position == THIS:
            return "this", self._others(entry, frame) if site.kind == "call" and site.method == "call" else []
        method = site.method if site.kind == "call" and site not in self._engine_calls else ""
        if site in self.hooks or function is self._footprint.register:
            label, found = self._given_by_client(vertex, self.hooks.get(site), position)
        elif position == 0 and (method == "then" or method in builtins.ITERATORS):
            return method, [self.value(site.receiver, _cut(path if method == "then" else (None, *path)), frame)]
        elif site.kind == "call" and library_name(site.callee) == "update":
            label, found = "old state", self._shelved(site, path, frame)
        else:
            label, found = f"given {position}", self._others(entry, frame) if method else []
        return label + spelled(path), found + self._changes(function.parameters[position], path, None)

    def _given_by_client(self, vertex: Vertex, hook: Hook | None, position: int) -> Built:
        key = vertex.path[0] if vertex.path and isinstance(vertex.path[0], str) else None
        if position != 1 or stops_here(vertex.path):
            return f"from the client {position}", []
        if hook is None:
            vertex.origin = Origin(f"the option {key}" if key else "all options", True)
            used = self._options if key is None else {key: self._options.get(key, {})}
            return "option", [stamp({name: [o.get("default"), o.get("sensitive")] for name, o in used.items()})]
        has_data = any(EVENTS[name].data for name in selected(hook.pattern))
        name = f"the event's {key}" if key else "the whole event"
        vertex.origin = Origin(name, has_data and key not in PLAIN_EVENT_FIELDS)
        if "ui.message" not in selected(hook.pattern):
            return "event", []
        calls = (call for source in self._footprint.graph.sources.values() for call in source.calls)
        return "{message", [self.step(call, None) for call in calls if call.method == "post"]  # from the mod's views

    def _others(self, entry: Entry, frame: Frame | None) -> list[Term]:
        """All else that a method is given along with a callback."""
        site = entry.site
        return self._all((node for node in (site.receiver, *site.arguments) if node is not entry.via), frame)

    def _argument(self, call: Node, function: Node, position: int, path: Path, frame: Frame | None) -> Term:
        if position == THIS:
            callee = call.callee
            if callee.kind in {"member", "subscript"}:
                return self.value(callee.owner, path, frame)
            return self.value(callee, path, frame) if call.kind == "new" or callee.kind == "super" else "undefined"
        if call.has_spread or function.parameters[position].kind == "spread":
            return self._vertex(self._arguments_from, (call, position), path, frame)
        argument = call.argument(position)
        return self.value(argument, path, frame) if argument else "undefined"

    def _arguments_from(self, vertex: Vertex) -> Built:
        call, position = vertex.subject
        given = call.arguments[0 if call.has_spread else position :]
        return f"arguments {position}{spelled(vertex.path)}", self._all(given, vertex.frame)

    def _this(self, vertex: Vertex) -> Built:
        node, path = vertex.subject, vertex.path
        function = holder_of(node)
        around = literal_around(function)
        frame = frame_of(function, vertex.frame)
        found: list[Term] = []
        if around and (node.kind == "super" or not frame or not (frame.is_summary or frame.entry)):
            bases = [kid.operand for kid in around.kids[:1] if kid.kind == "extends" and node.kind == "super"]
            found = self._all(bases or [around], None, path)
        if function.kind == "function" and function.parent.kind != "accessor":
            found.append(self._vertex(self._receiver, function, path, frame))
        return node.kind, found

    def _receiver(self, vertex: Vertex) -> Built:
        return self._parameter(vertex, vertex.subject, THIS)

    def _global(self, vertex: Vertex) -> Built:
        return f"global {vertex.subject.text!r}{spelled(vertex.path)}", []

    # Objects

    def _member(self, vertex: Vertex) -> Built:
        node = vertex.subject
        return self._part(node.owner, node.key, vertex.path, vertex.frame, node.kids[1:])

    def _part(self, owner: Node, key: str | None, path: Path, frame: Frame | None, index: Iterable[Node] = ()) -> Built:
        whole = (key, *path)
        return f"part{spelled(whole)}", [self.value(owner, _cut(whole), frame), *self._all(index, frame)]

    def _changes(self, origin: Node, path: Path, frame: Frame | None) -> list[Term]:
        """The writes that can change a part of what a node makes."""
        if origin not in self._changes_by_origin or stops_here(path):
            return []
        found: list[Term] = []
        for is_inside, changes in self._changes_by_origin.get(origin, ()):
            self.vertices.budget.spend(len(changes) // 8)
            for change in changes:
                if not is_inside and path and None not in (change.key, path[0]) and change.key != path[0]:
                    continue
                binding = change.receiver.binding
                is_local = binding is not None and binding.value is origin
                at = self.frames.at(change.site, frame) if is_local else None
                which = origin if self.aliases.is_shared(change) else SURFACE
                rest = () if is_inside else (SURFACE,) if path and path[0] in SIZES and not change.key else path[1:]
                found.append(self._vertex(self._change, (change, which, is_local), rest, at))
        if not found:
            return []
        return [self._lifetime(origin), self._when(origin, frame), self._vertex(self._set, tuple(found), (), frame)]

    def _set(self, vertex: Vertex) -> Built:
        return "{", list(vertex.subject)

    def _change(self, vertex: Vertex) -> Built:
        change: Change
        (change, which, is_local), path, frame = vertex.subject, vertex.path, vertex.frame
        site = change.site
        vertex.site, vertex.is_step = site, True
        if site.kind != "call":
            (member,) = change.values
            label, found = repr(change.key), [self.value(member, path, frame), *self._all(member.kids[1:], frame)]
        elif site.method in builtins.ITEM_SETTERS:
            *keys, item = change.values or (site.callee,)
            label, found = repr(site.method), [*self._all(keys, frame), self.value(item, path, frame)]
        else:
            label, found = repr(site.builtin or site.method), self._all([*change.values, *site.callee.kids[1:]], frame)
        if is_local and change.receiver.binding and change.receiver.binding.scope.function.node is site.function:
            return f"change {label}", [*found, self._when(site, frame)]
        return f"change {label}", [*found, self.value(change.receiver, (which,), frame), *self._runs(site, frame)]

    def _object(self, vertex: Vertex) -> Built:
        node, path, frame = vertex.subject, vertex.path, vertex.frame
        if stops_here(path):
            return _identity(node, path), []
        if node.kind == "class":
            frame = None
            if path[:1] == (RESULT,):
                return SAME, [self.value(node, path[1:])]
        key, rest = (path[0], path[1:]) if path else (None, ())
        found: list[Term] = []
        for kid in node.members(key if isinstance(key, str) else None):
            if kid.kind in {"spread", "extends"}:
                found += ["...", self.value(kid.operand, path, frame)]
            elif kid.kind == "pair" and (key is None or kid.key in (key, None)):
                name = repr(kid.text) if len(kid.kids) == 1 else self.value(kid.index, (), frame)
                found += [name, self.value(kid.value, rest, frame)]
        if not path and len(node.kids) < 16 and any(CREDENTIAL_KEY.search(kid.text) for kid in node.kids):
            vertex.origin = Origin("a credential", True)
        changes = self._changes(node, path, frame)
        if isinstance(key, str) and len(found) == 2 and found[0] == repr(key) and not changes:
            return SAME, found[1:]
        return f"object{spelled(path[:1])}", found + changes

    def _array(self, vertex: Vertex) -> Built:
        node, path, frame = vertex.subject, vertex.path, vertex.frame
        if stops_here(path):
            return _identity(node, path), []
        key, changes = path[0] if path else None, self._changes(node, path and (None, *path[1:]), frame)
        if isinstance(key, str) and key.isdecimal() and not node.has_spread and not changes:
            items = node.kids[int(key[:9]) :][:1]
            return SAME, self._all(items, frame, path[1:]) or ["undefined"]
        if key in SIZES:
            return "length", self._all(node.kids, frame, (SURFACE,)) + self._changes(node, path, frame)
        return f"array{spelled(path[:1])}", self._all(node.kids, frame, path[1:] if is_item(key) else ()) + changes

    def _operation(self, vertex: Vertex) -> Built:
        node, path, frame = vertex.subject, vertex.path, vertex.frame
        kind, text = node.kind, node.text
        label = f"{kind} {text!r}"
        if kind == "await" or kind == "sequence":
            return label, [self.value(node.last, path, frame)]
        if kind == "ternary":
            return label, [self.value(node.test, (SURFACE,), frame), *self._all(node.branches, frame, path)]
        if kind == "binary" and text in {"&&", "||", "??"}:
            left = [] if text == "&&" else [self.value(node.left, path, frame)]
            return label, [self.value(node.left, (SURFACE,), frame), *left, self.value(node.right, path, frame)]
        if kind in {"each", "spread"}:
            return self._part(node.operand, None, path, frame)
        if kind == "keys" or text == "in":
            return label, [*self._all(node.kids[:-1], frame), self.value(node.last, (None, SURFACE), frame)]
        if kind == "accessor":
            return label, [self.outcome(node.operand, path, None)]
        if kind in {"assign", "update"}:
            old = [] if text == "=" else [self._read(node.target, path, frame)]
            return label, old + self._all(node.kids[1:], frame, path if text == "=" else ())
        only_tests = text in COMPARISONS or (kind == "unary" and text in {"!", "typeof", "void"})
        found = self._all(node.kids, frame, (SURFACE,) if only_tests else ())
        if kind == "regex":
            found += self._changes(node, (), frame)
        return label if stops_here(path) else label + spelled(path), found

    # Functions and calls

    def _function(self, vertex: Vertex) -> Built:
        node, path = vertex.subject, vertex.path
        if stops_here(path):
            return _identity(node, path), []
        changes = self._changes(node, path, vertex.frame)
        if path and path[0] is not RESULT:
            return f"function{spelled(path)}", changes
        frame = self.frames.summary(node, vertex.frame)
        return f"function {node.flags & (ASYNC | GENERATOR)}", [self.outcome(node, path[1:], frame), *changes]

    def _outcome(self, vertex: Vertex) -> Built:
        function, path, frame = vertex.subject, vertex.path, vertex.frame
        found: list[Term] = []
        if path != (FAILURE,):
            part = () if function.flags & GENERATOR else path
            found += [self._vertex(self._return, node, part, frame) for node in function.scope.returns]
        if path in ((), (FAILURE,)):
            found += self._exits(self.control.failures[function], None, frame)
        return f"outcome{spelled(path)}" if function.flags & GENERATOR else "outcome", found

    def _return(self, vertex: Vertex) -> Built:
        node, frame = vertex.subject, vertex.frame
        vertex.site = node
        found = [self._when(node, frame), *self._all(node.kids, frame, vertex.path)]
        return f"{node.kind} {node.flags}", found

    def _used_by(self, function: Node, path: Path) -> list[Need]:
        """The parts of its parameters that decide a part of a function's result."""
        if (function, path) in self._needs:
            return self._needs[function, path]
        if function in self._asking or len(self._asking) > MAX_NESTED_CALLS:
            uses_this = bool(function.scope.selves) and not function.flags & ARROW
            return [(position, ()) for position in range(-uses_this, len(function.parameters))]
        self._asking.add(function)
        frame, needs = self.frames.summary(function), []
        queue = [self.outcome(function, path, frame)]
        seen = set(queue)
        for vertex in queue:
            for other in self.vertices.inputs(vertex):
                if not isinstance(other, str) and other not in seen and _belongs(other, frame):
                    seen.add(other)
                    queue.append(other)
            if vertex.frame is frame and vertex.label.startswith("parameter"):
                needs.append((vertex.subject[1], vertex.path))
        self.vertices.budget.spend(len(queue) // 4)
        self._asking.remove(function)
        found = self._needs[function, path] = sorted(set(needs), key=lambda need: (need[0], spelled(need[1])))
        return found

    def _call(self, vertex: Vertex) -> Built:
        call, path, frame = vertex.subject, vertex.path, vertex.frame
        callee = call.callee
        if method := self._engine_calls.get(call):
            return self._engine_call(vertex, method)
        if library := library_name(callee):
            if library == "atom":
                return library, self._all(call.arguments[1:], frame, path)
            if library in {"read", "update"}:
                return f"{library}{spelled(path)}", self._shelved(call, path, frame)
        found: list[Term] = []
        if callee in self.aliases.functions:
            asked = _cut((RESULT, *path))
            found += [self._lifetime(call), self.value(callee, asked, frame)]
            if call.kind == "new":
                return f"new{spelled(path)}", found + self._all(call.arguments, frame, (SURFACE,))
            for function in self.aliases.functions[callee]:
                for position, part in self._used_by(function, asked[1:]):
                    found.append(self._argument(call, function, position, part, frame))
            if not self.aliases.may_be_foreign(callee):
                return "call" if len(path) < MAX_STEPS else f"call{spelled(path)}", found
        label = f"{call.kind} {call.builtin or call.method!r}{spelled(path)} {_identity(call, path)}"
        return label, found + self._foreign_inputs(call, path, frame) + self._changes(call, path, frame)

    def _engine_call(self, vertex: Vertex, method: str) -> Built:
        call, path, frame = vertex.subject, vertex.path, vertex.frame
        known = METHODS.get(method)
        if method == "env.get":
            vertex.origin = Origin(f"the variable {literal(call.argument(0))}", True)
        elif not method.startswith(("store.", "state.", "clock.")):
            key = f"`{path[0]}` in the result" if path and isinstance(path[0], str) else "the result"
            vertex.origin = Origin(f"{key if path else 'the whole result'} of {method}", not known or bool(known.data))
        only_shows = method.startswith(("ui.", "clock.")) and method != "ui.ask"
        found = [] if only_shows else self._all(call.arguments, frame)
        found += self._shelved(call, () if method.startswith(("fs.", "state.")) else path, frame)
        return f"engine {method!r}{spelled(path)} {_identity(call, path)}", found + self._changes(call, path, frame)

    def _foreign_inputs(self, call: Node, path: Path, frame: Frame | None) -> list[Term]:
        """What a call of the language's own function depends on: all that it is given, unless more is known."""
        method, builtin, arguments = call.method, call.builtin, call.arguments
        if builtin in builtins.IDENTITIES:
            return self._all(arguments, frame, path)
        if builtin or not method:
            settling = (entry.site for name in settlers(call) for entry in self.aliases.entries[name].items)
            callee = [self._lifetime(call), *(() if builtin else [self.value(call.callee, (), frame)])]
            return [*callee, *self._all(arguments, frame), *(self.step(site, frame) for site in settling)]
        items: Path = (None, *path) if method in builtins.ITEM_GETTERS else () if stops_here(path) else path
        if method in builtins.ITERATORS and len(arguments) == 1 and not self.aliases.may_be_foreign(arguments[0]):
            return self._iteration(call, items, frame)
        if method == "has" or method in builtins.ITEM_GETTERS:
            part = (None, SURFACE) if method == "has" else _cut(items)
            return [self.value(call.receiver, part, frame), *self._all(arguments, frame)]
        if method in builtins.PROMISE_METHODS and path == (FAILURE,):
            return [self.value(call.receiver, path, frame), *self._all(arguments, frame, (RESULT, FAILURE))]
        return self._all((call.receiver, *arguments), frame)

    def _iteration(self, call: Node, items: Path, frame: Frame | None) -> list[Term]:
        """`rules.find(rule => rule.pattern.test(text)).action` depends on no other fields of the rules."""
        method, (callback,) = call.method, call.arguments
        asks_for_item = bool(items) and items[0] is None
        asked = _cut(items[1:], MAX_STEPS - 1) if method == "map" and asks_for_item else ()
        parts: list[Path] = [(None, SURFACE)]
        for function in self.aliases.functions[callback]:
            for position, part in self._used_by(function, asked):
                takes_item = position == 0 or (position == 1 and method in builtins.SORTERS)
                parts += [_cut((None, *part))] if takes_item and not function.has_spread else [()] * (position != 1)
        if method in builtins.PICKERS | builtins.COPIERS:
            parts.append(_cut(items) if asks_for_item else (None, SURFACE) if items[:1] == ("length",) else ())
        found = [self.value(call.receiver, part, frame) for part in dict.fromkeys(parts)]
        return [self.value(callback, (RESULT, *asked), frame), *found]

    # The store, the state and files

    def _shelved(self, call: Node, path: Path, frame: Frame | None) -> list[Term]:
        found: list[Term] = [self._vertex(self._slot, slot, path) for slot in self._shelves.read_by(call)]
        return found if call in self._engine_calls else found + self._all(call.arguments[1:2], frame, path)

    def _slot(self, vertex: Vertex) -> Built:
        slot: Slot = vertex.subject
        writes = [self._vertex(self._shelving, call, vertex.path) for call in self._shelves.writes(slot)]
        return f"{{{slot.shelf}", [*writes]

    def _shelving(self, vertex: Vertex) -> Built:
        call, path = vertex.subject, vertex.path
        vertex.site, vertex.is_step = call, True
        method = self._engine_calls.get(call, "update")
        if method != "update":
            given = self._all(call.arguments[:1], None) + self._all(call.arguments[1:], None, path)
            return method, given + self._runs(call, None)
        asked = _cut((RESULT, *path))
        found = self._all(call.arguments[2:3], None, asked) + self._runs(call, None)
        for callback in call.arguments[2:3]:
            for function in self.aliases.functions.get(callback, ()):
                parts = (part for _, part in self._used_by(function, asked[1:]))
                found += [old for part in parts for old in self._shelved(call, part, None)]
        return f"update {self._shelves.read_by(call)[0].key!r}", found


def _plainly_given(parameter: Node, entry: Entry) -> Node | None:
    if entry.is_handed or entry.site.has_spread or parameter.kind == "spread":
        return None
    return entry.site.argument(parameter.position)


def _handling(call: Node) -> str:
    """Whether code waits for a call, and whether it catches its failure: `await check()`, `check().catch(ignore)`."""
    holder = call.parent
    return holder.text if holder.kind == "member" else "awaited" if holder.kind in {"await", "return"} else "started"


def _cut(path: Path, most: int = MAX_STEPS) -> Path:
    return path[:most]


def _identity(node: Node, path: Path) -> str:
    return "this one" if path and path[0] is node else "an object"


def _belongs(vertex: Vertex, summary: Frame) -> bool:
    """Whether a vertex can depend on the parameters that a summary leaves open."""
    return vertex.frame is not None and summary in vertex.frame.summaries


def _between(node: Node, within: Node | None) -> Iterable[Node]:
    while node is not within and node.kind not in {"function", "program"} and node.parent is not node:
        node = node.parent
        yield node
