"""Sets of objects that flow into one another until nothing changes. contents.py says which flow into which."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from scanner.module.limits import Budget
from scanner.module.syntax.nodes import Node

T = TypeVar("T")


class Made(NamedTuple):
    """An object, named by the node that makes it: a literal, a call such as `JSON.parse`, or a hook's parameter."""

    node: Node
    is_inside: bool = False  # it stands for all that is inside that object without the module having put it there


class Feed(Generic[T]):
    """A growing set, whose listeners hear of each item once, whether it came before or after them."""

    __slots__ = ("items", "listeners")

    def __init__(self) -> None:
        self.items: dict[T, None] = {}
        self.listeners: list[Callable[[T], None]] = []

    def add(self, item: T) -> None:
        if item not in self.items:
            self.items[item] = None
            for listener in self.listeners[:]:
                listener(item)

    def listen(self, listener: Callable[[T], None]) -> None:
        self.listeners.append(listener)
        for item in list(self.items):
            listener(item)


class Pool:
    """The objects that an expression, a variable or a field can hold, as bits, so that they move many at a time."""

    __slots__ = ("bits", "listeners", "outlets", "waiting")

    def __init__(self) -> None:
        self.bits = 0
        self.waiting = 0  # added, but not yet passed on
        self.outlets: dict[Pool, None] = {}
        self.listeners: list[Callable[[Made], None]] = []


class Pools:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._objects: list[Made] = []
        self._bits: dict[Made, int] = {}
        self._filled: deque[Pool] = deque()
        self._tasks: deque[Callable[[], None]] = deque()

    def later(self, task: Callable[[], None]) -> None:
        """Queue work that would otherwise recurse as deep as the code nests."""
        self._tasks.append(task)

    def add(self, pool: Pool, made: Made) -> None:
        if made not in self._bits:
            self._bits[made] = 1 << len(self._objects)
            self._objects.append(made)
        self._fill(pool, self._bits[made])

    def pipe(self, source: Pool | None, pool: Pool) -> None:
        if source is not None and pool not in source.outlets:
            source.outlets[pool] = None
            if source.bits:
                self._fill(pool, source.bits)

    def listen(self, pool: Pool | None, listener: Callable[[Made], None]) -> None:
        if pool is not None:
            pool.listeners.append(listener)
            for made in self.objects(pool.bits):
                listener(made)

    def objects(self, bits: int) -> Iterator[Made]:
        self._budget.spend(bits.bit_count())
        while bits:
            index = bits.bit_length() - 1
            bits ^= 1 << index
            yield self._objects[index]

    def solve(self) -> None:
        while self._tasks or self._filled:
            if self._tasks:
                self._budget.spend()
                self._tasks.popleft()()
                continue
            pool = self._filled.popleft()
            new, pool.waiting = pool.waiting, 0
            pool.bits |= new
            self._budget.spend(1 + len(pool.outlets) // 4)
            for outlet in pool.outlets:
                self._fill(outlet, new)
            for listener in pool.listeners[:]:
                for made in self.objects(new):
                    listener(made)

    def _fill(self, pool: Pool, bits: int) -> None:
        if new := bits & ~pool.bits:
            if not pool.waiting:
                self._filled.append(pool)
            pool.waiting |= new
