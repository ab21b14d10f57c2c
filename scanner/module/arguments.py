"""The values that a call of `$` can be given, for each way of reaching it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from scanner.module.addresses import HOLE
from scanner.module.syntax.nodes import Node
from scanner.module.tracing import containers
from scanner.module.tracing.natives import texts
from scanner.module.tracing.terms import MERGED, UNDEFINED, Frame, Value
from scanner.module.tracing.values import Values

# An argument's position, then the keys that lead to a value inside it.
Where = tuple[int] | tuple[int, str] | tuple[int, str, str]


class Route(NamedTuple):
    """A call of `$`, reached through one chain of helpers."""

    call: Node
    callers: dict[Node, Node]

    @property
    def site(self) -> Node:
        """The outermost call, which is where the target is named."""
        return next(reversed(self.callers.values()), self.call)


class Arguments:
    def __init__(self, values: Values) -> None:
        self.values = values

    def at(self, call: Node, where: Where, frame: Frame) -> list[Value]:
        found = self.values.argument(call, where[0], frame)
        for key in where[1:]:
            found = self.values.field(found, key)
        return found

    def answers(
        self, call: Node, where: Where, then: Callable[[list[Value], Frame], list[tuple[str, ...]]]
    ) -> Iterator[tuple[tuple[str, ...], Route]]:
        """What `then` makes of an argument, for each way of reaching the call, with the place that supplies it."""

        given = call.argument(where[0])
        if len(where) > 1 and not call.has_spread and (not given or given.lacks(where[1])):
            return ((answer, Route(call, {})) for answer in then([UNDEFINED], MERGED))

        def question(frame: Frame) -> tuple[bool, list[tuple[str, ...]]]:
            found = self.at(call, where, frame)
            return set(found) == {UNDEFINED}, then(found, frame)

        return (
            (answer, Route(call, variant.callers))
            for (is_missing, answers), variant in self.values.variants(question)
            if not (is_missing and variant.is_dead)
            for answer in answers
        )

    def texts(self, call: Node, where: Where, missing: str | None = HOLE) -> Iterator[tuple[str, Route]]:
        def then(found: list[Value], _: Frame) -> list[tuple[str, ...]]:
            if set(found) == {UNDEFINED}:
                return [] if missing is None else [(missing,)]
            return [(text,) for text in texts(self.values, found)]

        return ((text, route) for (text,), route in self.answers(call, where, then))

    def items(self, arrays: list[Value], _: Frame) -> list[tuple[str, ...]]:
        items = [item for array in arrays for item in containers.items(self.values, array)]
        return [(text,) for text in texts(self.values, items)] if items else []

    def command_lines(self, call: Node, method: str) -> Iterator[tuple[tuple[str, ...], Route]]:
        def argvs(arrays: list[Value], _: Frame) -> list[tuple[str, ...]]:
            found = containers.any_sequences(self.values, arrays)
            # An item that may be undefined, such as a missing table entry, is covered by its other values.
            defined = [sequence for sequence in found if UNDEFINED not in sequence] or found
            return [tuple(texts(self.values, [item])[0] for item in sequence) for sequence in defined]

        return self.answers(call, (0,) if method == "process.run" else (0, "argv"), argvs)
