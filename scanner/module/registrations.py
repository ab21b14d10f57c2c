"""The client's rules for calls of `on`: what may be registered, and what may be done with the result."""

import re

from scanner.module.catalogue import EVENTS, NOUNS, selected
from scanner.module.syntax.literals import literal
from scanner.module.syntax.nodes import ASYNC, GENERATOR, Node

STREAMS = ("turn.step", "process.spawn")


def catch_of(call: Node) -> Node | None:
    """The `.catch(...)` call on a registration."""
    member = call.parent
    is_catch = member.kind == "member" and member.text == "catch" and member.is_callee and not member.flags
    return member.parent if is_catch and len(member.parent.arguments) == 1 else None


def check_results(ons: list[Node]) -> None:
    """The result of a call that is made with `on` must be dropped, or returned by the function that holds `on`."""
    for on in ons:
        result = (catch_of(on.parent) if on.is_callee else None) or on.parent
        holder = _holder(result)
        is_returned = holder.kind == "return" and on.binding and holder.scope.function is on.binding.scope
        if (
            not is_returned
            and holder.kind not in {"statement", "sequence"}
            and (holder.kind, holder.text) != ("unary", "void")
        ):
            result.refuse("the result of `on` may only be dropped, returned or given one .catch(handler)")


def _holder(node: Node) -> Node:
    """The nearest node above that does more with a value than pass it on."""
    while True:
        parent = node.parent
        passes_on = (
            parent.kind == "await"
            or (parent.kind == "ternary" and node is not parent.test)
            or (parent.kind == "sequence" and node is parent.last)
            or (parent.kind == "binary" and parent.text in {"&&", "||", "??"} and node is parent.right)
        )
        if not passes_on:
            return parent
        node = parent


def check_event(pattern: str, call: Node) -> None:
    name = pattern.removeprefix("!")
    if name in EVENTS or pattern == "*":
        return
    noun, _, rest = name.partition(".")
    if not re.fullmatch(r"(?!\d)[\w$]+\.(\*|(?!\d)[\w$]+)", name) or (
        noun in NOUNS and noun != "classic" and rest != "*"
    ):
        call.refuse(f"`{pattern}` is an unknown event")


def check_hook(pattern: str, call: Node, matcher: Node | None, functions: list[Node]) -> None:
    for function in functions:
        if pattern in STREAMS and function.flags & (ASYNC | GENERATOR) != ASYNC | GENERATOR:
            call.refuse(f"{pattern} is a stream, so its hook and handler must be `async function*`")
        elif selected(pattern) and pattern not in STREAMS and function.flags & GENERATOR:
            call.refuse(f"{pattern} is not a stream, so its hook cannot be a generator")
    if pattern == "engine.create" and catch_of(call):
        call.refuse("an engine.create hook cannot have a .catch handler")
    if pattern.startswith("telemetry."):
        to = matcher.field("to") if matcher else None
        if to is None or {literal(name) for name in (to.kids if to.kind == "array" else [to])} != {"collector"}:
            call.refuse('a telemetry hook must match { to: "collector" }')
