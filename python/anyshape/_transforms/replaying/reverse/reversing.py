"""The reverse of a function with loops and branches, as a block of its own.

The reverse of a loop is a loop that carries the cotangents, and that of a branch takes the same
arm. Each body is swept as straight code is. The result still reads the values of the forward bodies
directly, and `residuals` then works out how it can have them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.rules.vjp import DISCARDED, Pullback
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current
from anyshape._transforms.replaying.blocks import Block, Step, Sym
from anyshape._transforms.replaying.dependence import live_values
from anyshape._transforms.replaying.ownership import Ownership
from anyshape._transforms.replaying.replay import (
    add_loop,
    compared,
    count_of,
    in_scratch,
    inside,
    true,
    type_of,
)

Seed = Callable[[_core.Backward], object]


def _take(backward: _core.Backward, node: Node) -> tuple[Node, int]:
    """The cotangent of `node` and its level. That of an array is memory to write to."""
    dtype, dims = type_of(node)
    if dims:
        return backward.borrow(node)
    return backward.take(node) or (current().builder.constant(np.zeros((), dtype)), 0)


def _give(
    backward: _core.Backward, node: Node, term: Node, level: int, mask: Node | None = None
) -> None:
    """Undoes `_take`."""
    builder, dims = current().builder, type_of(node)[1]
    if not dims:
        backward.add(node, term, level, mask)
    elif backward.requires_grad(node):
        # A size that changes from turn to turn has a symbol of its own in the reverse.
        for found, size in zip(builder.dims(term), dims, strict=True):
            builder.expect(found, "eq", size)
        backward.repay(node, term, level)


class Reversal:
    """The reverse of `forward`, from the cotangents of its outputs to those of `parameters`."""

    def __init__(
        self,
        forward: Block,
        parameters: Sequence[Node],
        ownership: Ownership,
        turns: dict[Node, Sym],
    ) -> None:
        """`turns` has the number of turns that each loop with an early way out has taken."""
        self._live, self._ownership = live_values(forward, parameters), ownership
        self._turns, self._trace = turns, current()
        self.mirrors: dict[int, tuple[Step, Block]] = {}
        """The forward region and body that each reverse body undoes."""
        self.seeds: list[Node] = []
        """What stands for the cotangent of each output."""

        def seed(backward: _core.Backward) -> None:
            for output in forward.outputs:
                self.seeds.append(self._trace.flow.regions.parameter(*type_of(output)))
                backward.add(output, self.seeds[-1], 0)

        self.block = in_scratch(lambda: self._sweep(forward, parameters, seed), forward)

    def _sweep(self, block: Block, parameters: Sequence[Node], seed: Seed) -> list[Node]:
        nodes = [result for step in block.steps for result in step.results]
        live = [*self._live.intersection(nodes)]
        backward = _core.Tape.over(self._trace.builder, nodes, [*parameters], live).backward()
        seed(backward)
        regions, ruled = {step.node: step for step in block.steps if step.blocks}, self._trace.ruled
        while (node := backward.advance(ruled)) is not None:
            if node not in regions:
                Pullback(backward, node, ruled[node]).run(has_rule=True)
            else:
                (self._loop if regions[node].is_loop else self._branch)(backward, regions[node])
        return backward.finish()

    def _mirror(self, step: Step, block: Block) -> None:
        """Makes the present body the reverse of `block`."""
        self.mirrors[self._trace.replayer.present_body()] = step, block
        self._trace.replayer.restate(block.draft)

    def _captured(self, step: Step) -> list[Node]:
        return sorted(self._live & set().union(*(block.free for block in step.blocks)))

    def _dims(self, node: Node, block: Block) -> Callable[[], list[Sym]]:
        """Makes the sizes of a carried cotangent, which are new where `block` defines its own."""
        own, builder = block.symbols, self._trace.builder
        return lambda: [builder.data_dependent_size() if x in own else x for x in type_of(node)[1]]

    def _loop(self, backward: _core.Backward, step: Step) -> None:
        (block,), captured = step.blocks, self._captured(step)
        slots = zip(
            step.initial, block.parameters, block.outputs[1:], step.results[1:], strict=True
        )
        live = [slot for slot in slots if not self._live.isdisjoint(slot[1::2])]
        initial, parameters, following, results = ([*x] for x in zip(*live, strict=True))
        are_unused = [not backward.has_cotangent(result) for result in results]
        taken = [_take(backward, node) for node in (*results, *captured)]
        inner = [*parameters, *captured]
        dims = {x: self._dims(node, block) for (x, _), node in zip(taken, inner, strict=True)}

        def turn(index: Sym, terms: list[Node]) -> list[Node]:
            def seed(backward: _core.Backward) -> None:
                for i, node in enumerate(following):
                    # What the last turn leaves for one that never comes may be anything.
                    mask = compared("equal", index, 0) if are_unused[i] else None
                    _give(backward, node, terms[i], taken[i][1], mask)
                for node, term in zip(captured, terms[len(following) :], strict=True):
                    _give(backward, node, term, 0)

            self._mirror(step, block)
            return [true(), *self._sweep(block, inner, seed)]

        count = self._turns[step.node] if step.node in self._turns else count_of(step)
        terms = add_loop(count, [x for x, _ in taken], turn, lambda x: dims[x](), block)[1:]
        for node, term in zip((*initial, *captured), terms, strict=True):
            has_gaps = type_of(node)[1] and (node in captured or self._ownership.is_written(node))
            _give(backward, node, term, DISCARDED if has_gaps else 0)

    def _branch(self, backward: _core.Backward, step: Step) -> None:
        (test,), captured, arms = step.operands, self._captured(step), []
        slots = [i for i, result in enumerate(step.results) if backward.has_cotangent(result)]
        seeds = {i: _take(backward, step.results[i]) for i in slots}
        # An arm adds to an array's cotangent in place, at the cost of what it has read.
        arrays = (x for x in captured if type_of(x)[1] and backward.has_cotangent(x))
        lent = {node: backward.borrow(node) for node in arrays}
        for block in step.blocks:

            def seed(backward: _core.Backward, block: Block = block) -> None:
                for node, term in (
                    *lent.items(),
                    *((block.outputs[i], x) for i, x in seeds.items()),
                ):
                    _give(backward, node, *term)

            with inside(after=block) as draft:
                self._mirror(step, block)
                arms.append((draft, [test, *self._sweep(block, captured, seed)]))
        dims = [[], *([*type_of(node)[1]] for node in captured)]
        terms = self._trace.flow.regions.add_branch(test, arms, dims)[1:]
        for node, term in zip(captured, terms, strict=True):
            in_first, in_second = (node in block.free for block in step.blocks)
            if in_first and in_second:
                _give(backward, node, term, DISCARDED if type_of(node)[1] else 0)
            else:
                is_unused = (
                    self._trace.builder.map("logical_not", [test], np.dtype(bool))
                    if in_first
                    else test
                )
                _give(backward, node, term, DISCARDED, is_unused)
