"""Forward mode: a replay that adds the tangent of each value straight after it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.rules.vjp import pulled, silently, sweep
from anyshape._tracer.scope import Node
from anyshape._transforms.replaying.blocks import VIEWS, Block, Step, nodes_in
from anyshape._transforms.replaying.dependence import live_values
from anyshape._transforms.replaying.ownership import Ownership
from anyshape._transforms.replaying.replay import Lane, Replay, type_of

_PROBE = 2.0**-20
"""The cotangent at which a rule is transposed. A rule may pass over zeros."""


class Tangents(Replay):
    def __init__(self, block: Block, seeds: Mapping[Node, Node]) -> None:
        """`seeds` has the tangent of each parameter."""
        super().__init__({("tangent", node): seed for node, seed in seeds.items()})
        self._seeds, self._live = seeds, live_values(block, seeds)
        self._ownership = Ownership(block)
        self._varying: set[Node] = set()
        """The copies of the values that have tangents."""

    def tangent(self, old: Node) -> Node:
        """The tangent of a value, as zeros if it has none."""
        if (found := self._found(old)) is not None:
            return found
        dtype, dims = type_of(old)
        if dims:
            return self.replayer.filled_like(self[old], None)
        return self.builder.constant(np.zeros((), dtype))

    def _found(self, old: Node) -> Node | None:
        return self.values.get(("tangent", old))

    def _put(self, old: Node, tangent: Node) -> None:
        self.values["tangent", old] = tangent

    def lanes(self, step: Step) -> list[Lane]:
        names = [step.results, *([-1, *block.parameters] for block in step.blocks if step.is_loop)]
        slots = sorted({i for each in names for i, node in enumerate(each) if node in self._live})
        return [*super().lanes(step), *(Lane(i, self.tangent, self._put, type_of) for i in slots)]

    def operation(self, step: Step) -> None:
        super().operation(step)
        self._varying.update(self[x] for x in (*step.operands, *step.results) if x in self._live)
        if self._live.isdisjoint(step.results) or step.node in self._seeds:
            return
        first, given = self.builder.node_count(), [*map(self._found, step.operands)]
        if step.note:
            with silently():
                tangents = self._transposed(step)
        elif any(tangent is not None for tangent in given):
            tangents = [self.replayer.tangent(self[step.node], given, self._varying)]
        else:
            return
        is_written = self._ownership.is_written
        for result, tangent in zip(step.results, tangents, strict=True):
            if tangent is None:
                continue
            # The tangent of `x + 1` is that of `x`, but a write to one must not change the other.
            is_shared = tangent < first or self.replayer.describe(tangent)[0] in VIEWS
            is_own = step.kind in VIEWS or (step.is_write and not step.note)
            if not is_own and (
                is_written(result) or (is_shared and any(map(is_written, step.reads)))
            ):
                self._put(result, self.replayer.filled_like(self[result], tangent))
            else:
                self._put(result, tangent)

    def _transposed(self, step: Step) -> list[Node | None]:
        """The tangents of a call's results, by the `vjp` of its `vjp`, which is linear."""
        assert step.note
        arguments = nodes_in(step.note.args) if step.note.rules else step.arguments
        candidates = [*arguments, *step.operands[: step.is_write]]
        seeds = {self[x]: tangent for x in candidates if (tangent := self._found(x)) is not None}
        if not seeds:
            return [None] * len(step.results)
        self.replayer.credit(step.node, True)
        tape, node = _core.Tape(self.builder), self[step.node]
        probes = [tape.watch(self._probe(x)) if x in self._live else None for x in step.results]
        terms = pulled(node, self.trace.ruled[node], [*seeds], probes, is_transposed=True)
        tape.close()
        pairs = zip(terms, seeds.values(), strict=True)
        tangents = partial(next, iter(sweep(tape, [(x[0], t, 0) for x, t in pairs if x])))
        return [None if probe is None else tangents() for probe in probes]

    def _probe(self, old: Node) -> Node:
        probe = self.builder.constant(np.asarray(_PROBE, type_of(old)[0]))
        return self.replayer.filled_like(self[old], probe)
