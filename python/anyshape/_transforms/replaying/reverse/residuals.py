"""What the reverse needs of the forward pass, and the replays that save and restore that.

A body saves the cheapest set of values from which it can compute the rest again (`cut`) on a stack
of its own (`stacks`). The loop inside a *segment* saves nothing in the forward pass, and is run
again just before its reverse.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current
from anyshape._transforms.replaying.blocks import NO_NODE, Block, Step, Sym, mentions
from anyshape._transforms.replaying.dependence import deciders, edges_of, reached
from anyshape._transforms.replaying.ownership import Ownership
from anyshape._transforms.replaying.replay import (
    OWN,
    Lane,
    Replay,
    count_of,
    runs_in_full,
    silenced,
    type_of,
)
from anyshape._transforms.replaying.reverse.cut import repeated_steps
from anyshape._transforms.replaying.reverse.reversing import Reversal
from anyshape._transforms.replaying.reverse.stacks import Stack


@dataclass
class _OfBody:
    """What one body leaves for its reverse."""

    stack: Stack | None
    repeated: list[Step]


class Residuals:
    """For each body, what it saves and what its reverse computes again."""

    def __init__(
        self, forward: Block, reversal: Reversal, ownership: Ownership, rerun: set[Node]
    ) -> None:
        """The loops in `rerun` are those inside segments."""
        self.reversal, self.ownership, self.rerun = reversal, ownership, rerun
        self.needed = set(reversal.block.free)
        self.symbols = {symbol for step in reversal.block.walk() for symbol in step.symbols()}
        self.of_bodies: dict[Block, _OfBody] = {}
        self.unread: set[Node] = set()
        """The parameters of the loops in segments whose contents the second run does not need."""
        self._reversed = {block for _, block in reversal.mirrors.values()}
        for step in forward.steps:
            self._outermost(step)

    def stacks(self, step: Step) -> Iterator[Stack]:
        """Those of all the bodies in a region that are filled when it is."""
        for block in step.blocks:
            if (kept := self.of_bodies.get(block)) and kept.stack:
                yield kept.stack
            for inner in block.steps:
                yield from self.stacks(inner) if inner.node not in self.rerun else ()

    def _outermost(self, step: Step) -> None:
        inner = [
            *step.blocks,
            *(x for block in step.blocks for y in block.walk() for x in y.blocks),
        ]
        changing = {x for block in inner for x in block.symbols}
        self._region(step, changing, [], is_outermost=True)

    def _region(
        self, step: Step, changing: set[Sym], counts: list[Sym | None], *, is_outermost: bool
    ) -> None:
        """The loops around it have these `counts`, and their bodies define `changing` symbols."""
        if step.is_loop:
            is_known = runs_in_full(step) and not mentions([count_of(step)], changing)
            counts = [*counts, count_of(step) if is_known else None]
        for block in (block for block in step.blocks if block in self._reversed):
            for inner in block.steps:
                if inner.node in self.rerun:
                    self._run_again(inner)
                elif inner.blocks:
                    self._region(inner, changing, counts, is_outermost=False)
            saved, repeated = self._choose(block)
            symbols = [x for x in block.symbols if x in self.symbols and x != block.index]
            is_indexed = is_outermost and runs_in_full(step)
            stack = Stack(saved, symbols, changing, counts, is_indexed=is_indexed)
            self.of_bodies[block] = _OfBody(stack if saved or symbols else None, repeated)

    def _run_again(self, step: Step) -> None:
        self._outermost(step)
        (body,), whole = step.blocks, Block(0, [], [step], [])
        checked = (
            x for x in body.walk() if x.guard or x.blocks or x.kind in ("call", "item", "cheap")
        )
        starts = {x for each in checked if each.kind != "cheap" for x in deciders(each)}
        starts |= {*(x for stack in self.stacks(step) for x in stack.saved), body.outputs[0]}
        used = reached((edge[::-1] for edge in edges_of(whole, deciders)), starts)
        self.unread |= {x for x in body.parameters if x not in used and type_of(x)[1]}
        pairs = zip(step.initial, body.parameters, strict=True)
        self.needed |= {
            step.operands[0],
            *body.free,
            *(x for x, y in pairs if y not in self.unread),
        }
        self.symbols.update(symbol for each in whole.walk() for symbol in each.symbols())

    def _choose(self, block: Block) -> tuple[list[Node], list[Step]]:
        """What a body saves, and the steps that give the rest of what is needed of it."""

        def is_free(node: Node) -> bool:
            """What comes from outside is, unless only a copy could keep it."""
            return node not in block.defined and not self.ownership.is_written(node)

        needed = self.needed & block.defined
        repeated = repeated_steps(block.steps, needed, is_free)
        self.needed |= needed
        saved = sorted(needed & block.defined)
        self.symbols.update(x for step in repeated for x in step.symbols())
        self.symbols.update(x for node in saved for x in current().replayer.symbols(node))
        return saved, repeated


class Saving(Replay):
    """The forward pass, which fills the stacks."""

    def __init__(self, residuals: Residuals, values: dict[Hashable, Node] | None = None) -> None:
        super().__init__(values)
        self._residuals = residuals
        self.kept: dict[Hashable, Node] = {}
        """Copies of the values outside all regions that are needed and written to."""

    def whole(self, block: Block) -> None:
        residuals = self._residuals
        for step in block.steps:
            self.outermost(step)
            for old in residuals.needed.intersection(step.results):
                if residuals.ownership.is_written(old):
                    self.kept[old] = self.builder.cast(self[old], type_of(old)[0], "K")

    def outermost(self, step: Step) -> None:
        for stack in self._residuals.stacks(step):
            self.replayer.credit(step.node, is_silent=True)
            stack.allocate(self)
        self.step(step)

    def lanes(self, step: Step) -> list[Lane]:
        stacks = self._residuals.stacks(step)
        return [*super().lanes(step), *(x for stack in stacks for x in stack.pushing_lanes(self))]

    def body(self, step: Step, block: Block) -> None:
        kept = self._residuals.of_bodies.get(block)
        stack = kept and kept.stack
        row = stack.add_row(self, block.index) if stack else 0
        saved = set(stack.saved if stack else ())

        def push(olds: Sequence[Node]) -> None:
            for old in olds:
                if stack and old in saved:
                    stack.push(self, old, self[old], row)

        push(block.parameters)
        for inner in block.steps:
            (Replay(self.values) if inner.node in self._residuals.rerun else self).step(inner)
            push(inner.results)
        for symbol in stack.symbols if stack else ():
            stack.push(self, ("symbol", symbol), self.builder.int_value(symbol), row)  # type: ignore[union-attr]


class Restoring(Replay):
    """The reverse pass, which takes what it needs of each forward body off the stacks."""

    def __init__(self, residuals: Residuals, values: dict[Hashable, Node]) -> None:
        super().__init__(values)
        self._residuals, self._mirrors = residuals, residuals.reversal.mirrors

    def lends_order(self, old: Node) -> bool:
        return old in self.values

    def lanes(self, step: Step) -> list[Lane]:
        mirror = self._mirrors.get(step.blocks[0].draft)
        stacks = self._residuals.stacks(mirror[0]) if mirror else ()
        return [*super().lanes(step), *(x for stack in stacks for x in stack.popping_lanes(self))]

    def body(self, step: Step, block: Block) -> None:
        if not (mirror := self._mirrors.get(block.draft)):
            return super().body(step, block)
        # The first guards state the equalities by which the forward sizes were simplified.
        stated = [*takewhile(lambda inner: inner.guard and not inner.operands, block.steps)]
        self._pop(step, block, mirror[1])
        self.steps(stated)
        with silenced():
            self.steps(self._residuals.of_bodies[mirror[1]].repeated)
            for inner in mirror[1].steps:
                if inner.node in self._residuals.rerun:
                    self._run_again(inner)
        return self.steps(block.steps[len(stated) :])

    def _pop(self, step: Step, block: Block, forward: Block) -> None:
        builder, kept = self.builder, self._residuals.of_bodies[forward]
        turn: Sym = 0
        self.replayer.credit(step.node, is_silent=True)
        if type(forward.index) is not int:
            done = builder.int_apply("add", block.index, 1)
            turn = builder.int_apply("sub", count_of(step), done)
            self.replayer.define(forward.index, builder.int_value(turn))
        if kept.stack:
            kept.stack.pop(self, turn)

    def _run_again(self, step: Step) -> None:
        residuals, saving = self._residuals, Saving(self._residuals, self.values)
        for stack in residuals.stacks(step):
            stack.allocate(saving)
        lanes, initial = saving.lanes(step), []
        for lane in lanes:
            old = lane.among(step.initial)
            if lane.among(step.blocks[0].parameters) in residuals.unread:
                dtype, dims = type_of(old)
                initial.append(self.builder.empty(dtype, [*dims], "C", []))
            elif lane.slot != OWN and residuals.ownership.consumes(step, lane.slot):
                initial.append(self.builder.cast(self[old], type_of(old)[0], "K"))
            else:
                initial.append(lane.get(old))
        for lane, result in zip(lanes, saving.loop(step, lanes, initial)[1:], strict=True):
            if lane.slot == OWN:
                lane.put(NO_NODE, result)
