"""The nodes of a retracted function, as a tree of blocks and steps."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from anyshape._core import SymInt
from anyshape._tracer.scope import Node, NotedCall
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_in_graph

Sym: TypeAlias = int | SymInt
VIEWS = ("view", "alias", "reshape")
_REGIONS = ("for", "while", "if")


NO_NODE = -1


@dataclass(eq=False)
class Step:
    """An operation with all its results, or a guard.

    A region has *slots*, which are positions among its results. The first is the test of a branch,
    or whether a loop goes on.
    """

    kind: str
    """As `Replayer.describe` says, or `guard`."""
    results: list[Node]
    operands: list[Node]
    """For a region: only its count or its test, and what its slots hold before a loop."""
    is_write: bool = False
    note: NotedCall | None = None
    """The call, if its derivative is by a rule."""
    blocks: list[Block] = field(default_factory=list)
    guard: tuple[int, int, Sequence[Sym]] | None = None
    """The body that has it, its position there, and its symbols."""

    @property
    def node(self) -> Node:
        """Its first result. A guard has none."""
        return self.results[0] if self.results else NO_NODE

    @property
    def is_loop(self) -> bool:
        return self.kind in ("for", "while")

    @property
    def initial(self) -> list[Node]:
        """What each slot of a loop, after the first, holds before it."""
        return self.operands[self.kind == "for" :] if self.is_loop else []

    @cached_property
    def arguments(self) -> list[Node]:
        """The values that its rule takes."""
        return nodes_in([self.note.args, [*self.note.kwargs.values()]]) if self.note else []

    @cached_property
    def reads(self) -> set[Node]:
        """All that it needs from outside. The models of new memory only lend their order."""
        own = {*self.operands, *self.arguments} if self.kind != "empty" else set()
        return own.union(*(block.free for block in self.blocks))

    def symbols(self) -> Iterator[Sym]:
        """The symbols in its sizes and attributes, but not those in its blocks."""
        parameters = (x for block in self.blocks for x in block.parameters)
        for node in (*self.results, *parameters):
            yield from current().replayer.symbols(node)
        yield from self.guard[2] if self.guard else ()


@dataclass(eq=False)
class Block:
    """The whole function, or one body of a region."""

    draft: int
    """The builder's number for it."""
    parameters: list[Node]
    steps: list[Step]
    outputs: list[Node]

    @cached_property
    def index(self) -> Sym:
        """The symbol for the turn in the body of a `for`, and else 0."""
        index = current().replayer.symbols_of(self.draft)[0]
        return 0 if index is None else index

    @cached_property
    def symbols(self) -> list[Sym]:
        """Those that it defines."""
        return current().replayer.symbols_of(self.draft)[1]

    @cached_property
    def defined(self) -> set[Node]:
        return {*self.parameters, *(result for step in self.steps for result in step.results)}

    @cached_property
    def free(self) -> set[Node]:
        return set(self.outputs).union(*(step.reads for step in self.steps)) - self.defined

    @property
    def has_regions(self) -> bool:
        return any(step.blocks for step in self.steps)

    @property
    def has_effects(self) -> bool:
        return any(step.kind == "effect" for step in self.walk())

    def walk(self) -> Iterator[Step]:
        """Its steps at every depth, each before those inside it."""
        for step in self.steps:
            yield step
            for block in step.blocks:
                yield from block.walk()


def mentions(sizes: Iterable[Sym], symbols: Collection[Sym]) -> bool:
    return any(x in symbols for size in sizes if not isinstance(size, int) for x in size.symbols())


def with_nodes(value: Any, change: Callable[[Node], Node]) -> Any:
    """An argument of a noted call, with another node for each value of the graph in it."""
    if type(value) is TracedArray:
        node = change(current().replayer.resolved(value.node))
        return TracedArray(node, value.dtype, is_scalar=value.is_scalar, is_writable=False)
    if is_in_graph(value):
        return TracedNumber.of_scalar(with_nodes(value.value, change))
    if type(value) is slice:
        return slice(*with_nodes([value.start, value.stop, value.step], change))
    if type(value) in (tuple, list):
        return type(value)(with_nodes(item, change) for item in value)
    return value


def nodes_in(value: object) -> list[Node]:
    found: dict[Node, Node] = {}
    with_nodes(value, lambda node: found.setdefault(node, node))
    return [*found]


class _Reader:
    def __init__(self, first: Node) -> None:
        self._first, self._trace = first, current()

    def block(
        self, draft: int, parameters: list[Node], outputs: list[Node], in_place: frozenset[Node]
    ) -> Block:
        """`in_place` are the arrays that the loops around it carry under their outer names."""
        replayer, steps, known = self._trace.replayer, list[Step](), set(parameters)
        guards = [*enumerate(replayer.guards_of(draft))][::-1]

        def add(step: Step) -> None:
            use(*step.operands, *step.arguments)
            known.update(step.results)
            steps.append(step)

        def use(*nodes: Node) -> None:
            for node in nodes:
                if node not in known and self._is_made_again(node, in_place):
                    add(self._step(node, in_place))

        def add_guards(before: float) -> None:
            while guards and guards[-1][1][0] <= before:
                position, (_, test, symbols) = guards.pop()
                tests = [] if test is None else [test]
                add(Step("guard", [], tests, guard=(draft, position, symbols)))

        for node in replayer.nodes_of(draft):
            add_guards(node)
            if node not in known and replayer.describe(node)[0] != "parameter":
                add(self._step(node, in_place))
        add_guards(float("inf"))
        use(*outputs)
        return Block(draft, parameters, steps, outputs)

    def _is_made_again(self, node: Node, in_place: frozenset[Node]) -> bool:
        """Whether a block needs its own copy of a node from elsewhere, as a view of a slot does."""
        if node < self._first:
            return False
        kind, operands, *_ = self._trace.replayer.describe(node)
        if kind in ("view", "number"):
            return True
        while kind in VIEWS and operands[0] not in in_place:
            kind, operands, *_ = self._trace.replayer.describe(operands[0])
        return kind in VIEWS

    def _step(self, node: Node, in_place: frozenset[Node]) -> Step:
        kind, operands, is_write, count = self._trace.replayer.describe(node)
        results = [*range(node, node + max(count, 1))]
        if kind not in _REGIONS:
            return Step(kind, results, operands, is_write, self._trace.ruled.get(node))
        head, initial, parameters, bodies = self._trace.replayer.region(node)
        in_place |= set(initial) & set(parameters)
        blocks = [self.block(draft, parameters, outputs, in_place) for draft, outputs in bodies]
        return Step(kind, results, initial if head is None else [head, *initial], blocks=blocks)


def read(draft: int, first: Node, outputs: Sequence[Node]) -> Block:
    """The body `draft`, which no region has taken, and none of whose nodes is before `first`."""
    resolved = [*map(current().replayer.resolved, outputs)]
    return _Reader(first).block(draft, [], resolved, frozenset())
