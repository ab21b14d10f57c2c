"""Which powerful call has finished when another starts, such as a `git stash` ahead of a `git reset --hard`."""

from collections import defaultdict
from collections.abc import Iterable

from scanner.module.limits import Budget
from scanner.module.slicing.routes import Route
from scanner.module.syntax.nodes import Node


class Sequence:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._steps: dict[Node, dict[int, set[str]]] = defaultdict(dict)  # targets, by block and position in it

    def note(self, route: Route, targets: Iterable[str]) -> None:
        """Record the statements on a route that wait for its call."""
        names = set(targets)
        for site in reversed(route.sites if names else ()):
            holder = site.parent
            if holder.kind == "return":
                continue
            if holder.kind != "await":
                return
            statement = holder.parent.parent if holder.parent.kind == "declarator" else holder.parent
            if statement.parent.kind in {"block", "switch_case", "switch_default"}:
                self._steps[statement.parent].setdefault(statement.position, set()).update(names)

    def before(self, route: Route) -> list[str]:
        """The targets of the last step that is finished before a route's call."""
        for node in reversed(route.sites):
            while node.kind != "function" and node.parent is not node:
                steps = self._steps.get(node.parent, {})
                self._budget.spend(len(steps) // 16)
                if earlier := [position for position in steps if position < node.position]:
                    return sorted(steps[max(earlier)])
                node = node.parent
        return []


def comes_after(route: Route, call: Node) -> bool:
    """Whether a route leaves a call's function at a later place than that call."""
    return any(site.function is call.function and site.start > call.start for site in route.sites)
