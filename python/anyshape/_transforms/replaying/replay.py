"""Copying a block into the present body, and the hooks by which a pass changes the copy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import BOOL, INT64
from anyshape._tracer.scope import Node, NotedCall, Scope
from anyshape._tracer.trace import current, need_values
from anyshape._transforms.replaying.blocks import NO_NODE, Block, Step, Sym, read, with_nodes

Type: TypeAlias = tuple[DType, Sequence[Sym]]


OWN = 0
"""No lane goes with the first slot, which has the test of a region."""


class Lane(NamedTuple):
    """One value that the copy of a region passes."""

    slot: int
    """The slot of the original that it goes with, or `OWN` if it is a pass's own state."""
    get: Callable[[Node], Node]
    """Gives what to pass, for an old value that the slot has held."""
    put: Callable[[Node, Node], object]
    """Is told the new value for an old parameter or result."""
    type: Callable[[Node], Type]

    def among(self, carried: Sequence[Node]) -> Node:
        """Its old value among a loop's initial values or parameters."""
        return NO_NODE if self.slot == OWN else carried[self.slot - 1]


def type_of(node: Node) -> Type:
    return current().replayer.dtype(node), current().replayer.dims(node)


def true() -> Node:
    return current().builder.constant(np.asarray(True))


def compared(name: str, a: Sym, b: Sym) -> Node:
    builder = current().builder
    return builder.map(name, [builder.int_value(a), builder.int_value(b)], BOOL)


def require_regions(reason: str) -> None:
    """Starts the trace over, unless it may have loops and branches."""
    if not current().rolls:
        need_values(reason)


@contextlib.contextmanager
def inside(*, twin_of: Block | None = None, after: Block | None = None) -> Iterator[int]:
    """Builds a new body. It may be for a copy of a block, or for its reverse."""
    trace = current()
    if twin_of:
        draft = trace.replayer.open_twin(twin_of.draft)
    else:
        draft = (
            trace.replayer.open_after(after.draft) if after else trace.flow.regions.open_body(True)
        )
    outer, trace.scope = trace.scope, Scope(trace.scope)
    trace.has_data_dependent_sizes = True
    try:
        yield draft
    finally:
        trace.scope = outer
        trace.replayer.leave()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Has copies of nodes give no warnings, since the forward pass has given them."""
    current().replayer.silence_copies(True)
    try:
        yield
    finally:
        current().replayer.silence_copies(False)


def in_scratch(work: Callable[[], Sequence[Node]], after: Block | None = None) -> Block:
    """The nodes that `work` adds to get its outputs. They stay out of the graph."""
    first = current().builder.node_count()
    with inside(after=after) as draft:
        current().replayer.make_scratch()
        outputs = work()
    return read(draft, first, outputs)


def add_loop(
    count: Sym | None,
    initial: Sequence[Node],
    turn: Callable[[Sym, list[Node]], Sequence[Node]],
    dims: Callable[[Node], Sequence[Sym]] = lambda node: type_of(node)[1],
    after: Block | None = None,
) -> list[Node]:
    """A new loop. `turn` takes the index and the carried values, and gives the outputs."""
    trace = current()
    regions, types = trace.flow.regions, [(type_of(x)[0], dims(x)) for x in initial]
    with inside(after=after) as draft:
        index: Sym = 0
        if count is not None:
            regions.given(index := regions.loop_index("turn"), "ge", 0)
            regions.given(index, "lt", count)
        parameters = [regions.parameter(*each) for each in types]
        go_on, *following = turn(index, parameters)
    passed = zip(initial, parameters, following, strict=True)
    total = None if count is None else trace.builder.int_value(count)
    return regions.add_loop(draft, total, [(x, [*dims(x[0])]) for x in passed], go_on)


class Replay:
    """A plain copy. `values` has the new value of each old one, and whatever else a pass keeps."""

    def __init__(self, values: dict[Hashable, Node] | None = None) -> None:
        self.values = {} if values is None else values
        self.trace = current()
        self.builder, self.replayer = self.trace.builder, self.trace.replayer

    def __getitem__(self, old: Node) -> Node:
        return self.values.get(old, old)

    def run(self, block: Block) -> list[Node]:
        self.steps(block.steps)
        return [*map(self.__getitem__, block.outputs)]

    def steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.step(step)

    def step(self, step: Step) -> None:
        if step.guard:
            self.replayer.copy_guard(*step.guard[:2], next(map(self.test, step.operands), None))
        elif not step.blocks:
            self.operation(step)
        else:
            lanes = self.lanes(step)
            if step.is_loop:
                initial = [lane.get(lane.among(step.initial)) for lane in lanes]
                results = self.loop(step, lanes, initial)
            else:
                results = self._branch(step, lanes)
            self.values[step.node] = results[0]
            for lane, result in zip(lanes, results[1:], strict=True):
                lane.put(step.results[lane.slot], result)

    def test(self, old: Node) -> Node:
        """The bool that a guard now tests."""
        return self[old]

    def lends_order(self, old: Node) -> bool:
        """Whether `empty_like(old)` can still ask for the memory order of `old`."""
        return True

    def operation(self, step: Step) -> None:
        operands = (
            step.operands if step.kind != "empty" else filter(self.lends_order, step.operands)
        )
        self.values[step.node] = new = self.replayer.copy(step.node, [self[x] for x in operands])
        for result in step.results[1:]:
            self.values[result] = self.replayer.copy(result, [new])
        if step.note:
            self.trace.ruled[new] = renamed(step.note, self.__getitem__)

    # Regions

    def lanes(self, step: Step) -> list[Lane]:
        """What the copy of a region passes."""
        slots = range(1, len(step.results))
        return [Lane(slot, self.__getitem__, self.values.__setitem__, type_of) for slot in slots]

    def own_lane(self, key: Hashable, type: Callable[[], Type]) -> Lane:
        """The lane of the value that a pass keeps under `key`."""
        return Lane(
            OWN,
            lambda _: self.values[key],
            lambda _, x: self.values.update({key: x}),
            lambda _: type(),
        )

    def body(self, step: Step, block: Block) -> None:
        """Adds the steps of one body of a region."""
        self.run(block)

    def _outputs(self, step: Step, block: Block, lanes: list[Lane]) -> list[Node]:
        self.body(step, block)
        return [self[block.outputs[0]], *(lane.get(block.outputs[lane.slot]) for lane in lanes)]

    @contextlib.contextmanager
    def scoped(self) -> Iterator[None]:
        """Forgets, at the end of a body, the values that were made in it."""
        outer = dict(self.values)
        yield
        self.values.clear()
        self.values.update(outer)

    def loop(self, step: Step, lanes: list[Lane], initial: list[Node]) -> list[Node]:
        (block,), regions = step.blocks, self.trace.flow.regions
        with self.scoped(), inside(twin_of=block) as draft:
            parameters = self.parameters(block, lanes)
            go_on, *following = self._outputs(step, block, lanes)
        passed = zip(initial, parameters, following, strict=True)
        dims = ([*lane.type(step.results[lane.slot])[1]] for lane in lanes)
        carried, count = (
            [*zip(passed, dims, strict=True)],
            self[step.operands[0]] if step.kind == "for" else None,
        )
        self.replayer.credit(step.node, is_silent=False)
        return regions.add_loop(draft, count, carried, go_on)

    def parameters(self, block: Block, lanes: list[Lane]) -> list[Node]:
        olds = [lane.among(block.parameters) for lane in lanes]
        news = [
            self.trace.flow.regions.parameter(*x.type(old))
            for x, old in zip(lanes, olds, strict=True)
        ]
        for lane, old, new in zip(lanes, olds, news, strict=True):
            lane.put(old, new)
        return news

    def _branch(self, step: Step, lanes: list[Lane]) -> list[Node]:
        arms = []
        for block in step.blocks:
            with self.scoped(), inside(twin_of=block) as draft:
                arms.append((draft, self._outputs(step, block, lanes)))
        dims = [[], *([*lane.type(step.results[lane.slot])[1]] for lane in lanes)]
        self.replayer.credit(step.node, is_silent=False)
        return self.trace.flow.regions.add_branch(self[step.operands[0]], arms, dims)


def renamed(call: NotedCall, new: Callable[[Node], Node]) -> NotedCall:
    """The same call on other values."""
    (view, dtype), *others = call.results
    base = new(old := current().replayer.resolved(call.base))
    first = base if view == call.base else current().builder.rebase(view, old, base)
    return call._replace(
        args=with_nodes(call.args, new),
        kwargs={name: with_nodes(value, new) for name, value in call.kwargs.items()},
        results=[(first, dtype), *((new(node), dtype) for node, dtype in others)],
        base=base,
    )


def count_of(step: Step) -> Sym:
    """The most turns of a `for`."""
    return current().flow.regions.item(step.operands[0], "n")


def runs_in_full(step: Step) -> bool:
    """Whether a region is a `for` with no early way out."""
    return step.kind == "for" and current().replayer.is_true(step.blocks[0].outputs[0])


def counter() -> Type:
    return INT64, ()
