"""A function with loops and branches, in the graph together with what its reverse needs."""

from __future__ import annotations

from collections.abc import Sequence

from anyshape._ops.lowering.operands import FLOAT64, INT64
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current
from anyshape._transforms.replaying.blocks import Block, Step, Sym, mentions
from anyshape._transforms.replaying.ownership import Ownership
from anyshape._transforms.replaying.replay import (
    Lane,
    Replay,
    add_loop,
    count_of,
    counter,
    runs_in_full,
    true,
    type_of,
)
from anyshape._transforms.replaying.retracted import Retractable
from anyshape._transforms.replaying.reverse.residuals import Residuals, Restoring, Saving
from anyshape._transforms.replaying.reverse.reversing import Reversal
from anyshape._transforms.replaying.reverse.stacks import combined, volume

MOST_BYTES = 128 << 20
"""Past this much on its stacks, a loop runs in segments, and each is run again for its reverse."""
_ASSUMED_TURNS = 2048
"""How long a loop is taken to be whose length only a run can tell."""
_SHORTEST_SEGMENT = 32


class _Prepared(Replay):
    """A copy that the reverse pass can work with."""

    def __init__(self, ownership: Ownership) -> None:
        super().__init__()
        self._ownership, self._passed = ownership, set[Node]()
        self.turns: dict[Node, Sym] = {}
        """How many turns each loop with an early way out has taken."""

    def operation(self, step: Step) -> None:
        super().operation(step)
        version = self._ownership.version(step.node)
        if step.kind == "view" and (version in self._passed or version in self._ownership.written):
            # The reverse then needs this window, and not a view of its own of the whole array.
            self.values[step.node] = self.replayer.alias(self[step.node])

    def step(self, step: Step) -> None:
        if step.blocks:
            self._passed.update(step.results, step.blocks[0].parameters)
        is_counted = step.is_loop and not runs_in_full(step)
        if is_counted:
            self.values[step] = self.builder.int_value(0)
        super().step(step)
        if is_counted:
            self.turns[self[step.node]] = self.trace.flow.regions.item(self.values[step], "turns")

    def lanes(self, step: Step) -> list[Lane]:
        return [*super().lanes(step), *[self.own_lane(step, counter)] * (step in self.values)]

    def body(self, step: Step, block: Block) -> None:
        self.run(block)
        if step in self.values:
            self.values[step] = self.builder.map(
                "add", [self.values[step], self.builder.int_value(1)], INT64
            )


class _Segmented(Replay):
    """A copy in which some loops are two, of which the inner has the turns of one segment."""

    def __init__(self, row_bytes: dict[Step, Sym]) -> None:
        super().__init__()
        self._row_bytes = row_bytes
        self.inner: list[tuple[Node, int]] = []

    def _length(self, step: Step) -> Sym:
        """A segment fills the budget, unless the states at their starts would then take more."""
        builder = self.builder
        fitting = builder.int_apply(
            "floordiv", MOST_BYTES, builder.int_apply("max", self._row_bytes[step], 1)
        )
        least = builder.int_value(_SHORTEST_SEGMENT)
        if runs_in_full(step):
            count = builder.cast(
                builder.int_value(builder.int_apply("max", count_of(step), 1)), FLOAT64, "K"
            )
            least = builder.cast(builder.map("sqrt", [count], FLOAT64), INT64, "K")
        length = builder.map("maximum", [builder.int_value(fitting), least], INT64)
        return builder.int_apply("max", self.trace.flow.regions.item(length, "segment"), 1)

    def loop(self, step: Step, lanes: list[Lane], initial: list[Node]) -> list[Node]:
        if step not in self._row_bytes:
            return super().loop(step, lanes, initial)
        (block,), apply, length = step.blocks, self.builder.int_apply, self._length(step)
        count = count_of(step) if step.kind == "for" else None

        def segment(number: Sym, carried: list[Node]) -> list[Node]:
            first = apply("mul", number, length)

            def turn(index: Sym, carried: list[Node]) -> list[Node]:
                self.values.update(zip(block.parameters, carried, strict=True))
                if count is not None:
                    self.replayer.define(
                        block.index, self.builder.int_value(apply("add", first, index))
                    )
                return self.run(block)

            turns = length if count is None else apply("min", length, apply("sub", count, first))
            with self.scoped():
                go_on, *results = add_loop(turns, carried, turn)
            return [true() if runs_in_full(step) else go_on, *results]

        segments = (
            None
            if count is None
            else apply("add", apply("floordiv", apply("sub", count, 1), length), 1)
        )
        return add_loop(segments, initial, segment)


def _row_bytes(step: Step, residuals: Residuals) -> Sym | None:
    """What a turn of a loop saves, if that is too much for all its turns and it can run twice."""
    builder, (block,) = current().builder, step.blocks
    if block.has_effects or any(mentions(type_of(x)[1], block.symbols) for x in block.parameters):
        return None
    turns = count_of(step) if runs_in_full(step) else None
    sizes = (volume([x.row_bytes(), x.runs_per_turn]) for x in residuals.stacks(step))
    row = combined("add", sizes, 0)
    total = volume(
        [row, _ASSUMED_TURNS if turns is None or builder.depends_on_data(turns) else turns]
    )
    is_known = not builder.depends_on_data(total) and builder.example(total) is not None
    return row if is_known and builder.decide(total, "gt", MOST_BYTES) else None


class Linearized:
    """A forward pass in the graph, to which any number of reverse passes can be added."""

    def __init__(
        self, call: Retractable, outputs: Sequence[Node], parameters: Sequence[Node]
    ) -> None:
        """Replaces what `call` has added with a forward pass that saves what its reverse needs."""
        block = call.retract(outputs)
        residuals, block = self._reversed(call, block, parameters, ())
        loops = ((step, _row_bytes(step, residuals)) for step in block.steps if step.is_loop)
        if row_bytes := {step: size for step, size in loops if size is not None}:
            positions = [
                i for i, step in enumerate(x for x in block.steps if x.blocks) if step in row_bytes
            ]
            block = call.rewritten(block, _Segmented(row_bytes))
            residuals, block = self._reversed(call, block, parameters, positions)
        saving = Saving(residuals)
        saving.whole(block)
        call.replace(saving)
        self._residuals, self._values = residuals, saving.values | saving.kept

    @staticmethod
    def _reversed(
        call: Retractable, block: Block, parameters: Sequence[Node], segmented: Sequence[int]
    ) -> tuple[Residuals, Block]:
        """`segmented` are the positions of the loops over segments, among the outer regions."""
        prepared = _Prepared(Ownership(block))
        block = call.rewritten(block, prepared)
        regions = [step for step in block.steps if step.blocks]
        rerun = {x.node for i in segmented for x in regions[i].blocks[0].steps if x.blocks}
        ownership = Ownership(block)
        reversal = Reversal(block, [call[x] for x in parameters], ownership, prepared.turns)
        return Residuals(block, reversal, ownership, rerun), block

    def pull_back(self, cotangents: Sequence[Node]) -> list[Node]:
        """Adds the reverse pass, and returns the gradient of each parameter."""
        reversal = self._residuals.reversal
        values = self._values | dict(zip(reversal.seeds, cotangents, strict=True))
        return Restoring(self._residuals, values).run(reversal.block)
