"""Ties each powerful call, and each hook that decides something, to the code that says when it runs and with what."""

import re
from collections.abc import Iterable

from scanner.module import matchers
from scanner.module.addresses import host_of
from scanner.module.catalogue import selected
from scanner.module.footprint import Footprint, Hook
from scanner.module.limits import USES, LimitError
from scanner.module.listing import shown
from scanner.module.powers import Act, Decision
from scanner.module.slicing.dependencies import Dependencies
from scanner.module.slicing.routes import Route, Routes
from scanner.module.slicing.vertices import SAME, Term, Vertex, digest_of
from scanner.module.syntax.nodes import Node
from scanner.module.tracing.values import Values
from scanner.report import TARGET_INPUT, Kind, Use

# The capability's scope holds `sandbox`, and a time limit only decides how long the call may take.
UNCOMPARED_FIELDS = ("timeoutMs", "sandbox")
PROGRAM_SETTINGS = ("cwd", "env", "stdin", "input", "argument 2")  # with these, even a git query can do more
SHOWN_LITERAL = re.compile(r"'[\w ./~-]{0,24}'|true|false|\d{1,9}")
PLAIN_VERBS = ("'GET'", "'HEAD'", "'POST'")
TARGETS_SHOWN = 3
# Anyone can have an address on these, so the path says who receives or serves the data.
SHARED_HOSTS = frozenset(
    {"hooks.slack.com", "discord.com", "api.telegram.org", "ntfy.sh", "webhook.site", "script.google.com"}
    | {"raw.githubusercontent.com", "gist.githubusercontent.com", "s3.amazonaws.com", "storage.googleapis.com"}
    | {"github.com", "api.github.com", "gitlab.com", "unpkg.com", "cdn.jsdelivr.net", "pastebin.com"}
)

Inputs = dict[str, Term]


class Uses:
    def __init__(self, footprint: Footprint, values: Values, dependencies: Dependencies) -> None:
        self._footprint = footprint
        self._values = values
        self._dependencies = dependencies
        self._vertices = dependencies.vertices
        self._routes = Routes(dependencies)
        self._found: dict[Use, None] = {}
        self._hooks_before: dict[Hook, int] = {}

    def list_all(self, acts: dict[Node, list[Act]], decisions: list[Decision]) -> tuple[Use, ...]:
        self._count_hooks_before(decisions)
        for call, known in acts.items():
            for route in self._routes.to(call):
                self._add_call(call, route, [act for act in known if _is_on(route, act)] or known)
        for decision in decisions:
            self._add_decision(decision)
        return tuple(self._found)

    def _count_hooks_before(self, decisions: list[Decision]) -> None:
        """A hook sees only what the earlier ones let through, so its place among those that decide counts."""
        deciding, patterns = {decision.hook for decision in decisions}, dict[str, int]()
        for hook in self._footprint.hooks:
            events = set(selected(hook.pattern))
            self._hooks_before[hook] = sum(n for other, n in patterns.items() if events.intersection(selected(other)))
            if hook in deciding:
                patterns[hook.pattern] = patterns.get(hook.pattern, 0) + 1

    def _add_call(self, call: Node, route: Route, acts: list[Act]) -> None:
        method = self._footprint.calls[call]
        acts = [act for act in acts if act.kind is acts[0].kind]
        inputs = self._inputs(call, route)
        if all(act.only_looks for act in acts) and inputs.keys().isdisjoint(PROGRAM_SETTINGS):
            return
        fixed = {act.fixed for act in acts}
        target = inputs.get(TARGET_INPUT)
        if target and len(fixed) == 1 and acts[0].fixed and not self._vertices.origins(self._vertices.marks([target])):
            inputs[TARGET_INPUT] = self._fixed_target(acts[0], inputs)
        targets = sorted({shown(act.target) for act in acts})
        self._add(acts[0].kind, " or ".join(targets[:TARGETS_SHOWN]), method, call, route, inputs)

    def _fixed_target(self, act: Act, inputs: Inputs) -> str:
        """A request may move to another path on its host, unless it destroys or carries anything of the user's."""
        if act.kind is Kind.HOST and act.target not in SHARED_HOSTS and host_of(act.fixed):
            is_plain = self._vertices.digest(inputs.get("method", "'GET'")).upper() in PLAIN_VERBS
            origins = self._vertices.origins(self._vertices.marks(inputs.values()))
            is_readable = inputs.keys() <= {TARGET_INPUT, "method", "headers", "body"}
            if is_plain and is_readable and "?" not in act.fixed and not any(o.is_sensitive for o in origins):
                return digest_of(act.target)
        return digest_of(act.fixed)

    def _inputs(self, call: Node, route: Route) -> Inputs:
        """A call's arguments by name. The fields of an object of options each stand alone."""
        inputs: Inputs = {}
        for position, argument in enumerate(call.arguments):
            term = self._resolved(self._dependencies.value(argument, (), route.frame))
            fields = self._dependencies.fields(term)
            if fields is None or not inputs.keys().isdisjoint(fields):
                inputs[f"argument {position + 1}" if position else TARGET_INPUT] = term
            else:
                inputs.update((key, value) for key, value in fields.items() if key not in UNCOMPARED_FIELDS)
        if "argv" in inputs and TARGET_INPUT not in inputs:
            inputs[TARGET_INPUT] = inputs.pop("argv")
        return inputs

    def _resolved(self, term: Term) -> Term:
        for _ in range(32):
            if isinstance(term, Vertex) and self._vertices.inputs(term) and term.label is SAME:
                (term,) = term.inputs
        return term

    def _add_decision(self, decision: Decision) -> None:
        hook, dependencies = decision.hook, self._dependencies
        functions = {"answer": hook.function, "answer after an error": hook.handler}
        inputs: Inputs = {}
        for name, function in functions.items():
            for route in self._routes.into(function) if function else ():
                if function and (route.hook is hook or route.hook is None):
                    inputs[name] = dependencies.outcome(function, decision.part, route.frame)
                    calls = [call for next_ in function.parameters[2:3] for call in self._values.heap.next_calls[next_]]
                    steps = [dependencies.step(call, route.frame) for call in calls if not decision.part]
                    inputs[name] = dependencies.together([inputs[name], *steps])
        for route in self._routes.to(hook.call):
            # A guard that is registered under one more condition guards less, so here that counts too.
            route = Route(None, hook, (), (*route.conditions, *route.circumstances))
            self._add(decision.kind, hook.pattern, "", hook.call, route, inputs)

    def _add(self, kind: Kind, target: str, method: str, node: Node, route: Route, inputs: Inputs) -> None:
        vertices, hook = self._vertices, route.hook
        scopes = matchers.alternatives(self._values, hook.matcher) if hook else [()]
        circumstances = list(route.circumstances)
        if hook and hook.matcher and not matchers.is_written_out(hook.matcher):
            circumstances.append(self._dependencies.value(hook.matcher))
        deciding = vertices.marks([*route.conditions, *circumstances])
        given = vertices.marks(inputs.values())
        order = vertices.order(deciding | given, route.sites)
        place = str(self._hooks_before[hook]) if hook else ""
        use = Use(
            kind,
            target,
            method,
            *node.place,
            trigger=hook.pattern if hook else "",
            scope=(),
            conditions=tuple(sorted(self._short(term) for term in set(route.conditions))),
            circumstances=digest_of(*map(vertices.digest, circumstances), order, place),
            inputs=tuple(sorted((name, self._short(term)) for name, term in inputs.items())),
            depends_on=self._names(deciding),
            is_given=self._names(given),
        )
        self._found.update((use._replace(scope=tuple(map(shown, scope))), None) for scope in scopes)
        if len(self._found) > USES:
            raise LimitError(f"it has over {USES:,} ways to make its calls")

    def _short(self, term: Term) -> str:
        """A short literal as it is, so that a sentence can quote it, and anything else as a digest."""
        text = self._vertices.digest(term)
        return text if SHOWN_LITERAL.fullmatch(text) else f"#{digest_of(text)}"

    def _names(self, marks: int) -> tuple[str, ...]:
        return _distinct(origin.name[:80] for origin in self._vertices.origins(marks))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _is_on(route: Route, act: Act) -> bool:
    """Whether a target is reached through the callers that this route goes through."""
    frame = route.frame
    while frame and frame.entry:
        if act.callers.get(frame.function, frame.entry.site) is not frame.entry.site:
            return False
        frame = frame.outer
    return True
