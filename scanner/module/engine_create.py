"""The one form that the client accepts for an engine.create hook, whose `next(e)` is an engine like `$`."""

from scanner.module.syntax.nodes import Binding, Node


def built_engine(hook: Node) -> list[Binding]:
    """The names that hold the awaited `next(e)`. A hook of any other form is refused."""
    parameters, returns = hook.parameters, hook.scope.returns
    next_ = parameters[2].binding if len(parameters) > 2 else None
    uses = [use for use in next_.reads if use.parent.kind != "member" or use.parent.text == "to"] if next_ else []
    engines = [engine for use in uses for engine in _engines(use, hook)]
    last = returns[-1] if returns else None
    result = last.operand if last and last.kids else None
    if (
        len(returns) != 1
        or result is None
        or last not in (hook.body, *hook.body.kids[-1:])
        or (next_ and len(uses) != 1)
        or not _is_plain_result(result, engines)
    ):
        hook.refuse("an engine.create hook must call `next` once and end in its only `return`, of an object or engine")
    return engines


def _engines(use: Node, hook: Node) -> list[Binding]:
    call = use.parent
    is_awaited = call.parent.kind == "await"
    holder = call.parent.parent if is_awaited else call.parent
    if use.is_callee and call.scope.function is hook.scope:
        if holder.kind == "return" or (holder.kind == "spread" and holder.parent.parent.kind == "return"):
            return []
        if is_awaited and holder.kind == "declarator" and holder.text == "const":
            return _declared(holder.target)
    use.refuse("in an engine.create hook, `next` may only appear as `const engine = await next(e)` or be returned")
    return []


def _declared(target: Node) -> list[Binding]:
    engines = []
    for name in target.walk():
        if name.binding and (name is target or (name.parent.kind == "spread" and name.parent.parent is target)):
            engines.append(name.binding)
        elif name.binding and name.binding.reads:
            name.refuse(f"`{name.text}` is withheld from the engine, so it cannot be used")
    return engines


def _is_plain_result(result: Node, engines: list[Binding]) -> bool:
    if result.kind == "object":
        spreads = [kid.operand for kid in result.kids if kid.kind == "spread"]
        return all(kid.key is not None for kid in result.kids) and all(_is_engine(node, engines) for node in spreads)
    return _is_engine(result, engines)


def _is_engine(result: Node, engines: list[Binding]) -> bool:
    return result.binding in engines or result.kind in {"call", "await"}
