"""One call of a function on a tape, and the passes over it in either mode.

The function is traced as usual, on an alias of each parameter. For straight code the tape only
marks which nodes that adds, so a backward pass can follow at any later point of the same trace.
Loops and branches, and forward mode, need the nodes to be replayed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anyshape import _core
from anyshape._ops.lowering.emulated import memory_of
from anyshape._ops.rules.vjp import silently, sweep
from anyshape._tracer.scope import Node
from anyshape._tracer.speculation import Unanswered
from anyshape._tracer.trace import build, current, need_values
from anyshape._tracer.values.array import Storage
from anyshape._tracer.values.numbers import TracedNumber, is_symbolic_float
from anyshape._tracer.values.symbolic import statement_of
from anyshape._transforms.derivatives.buffers import WorkingCopies
from anyshape._transforms.derivatives.calling import call_user, commit
from anyshape._transforms.derivatives.leaves import like, parameter_value, watched
from anyshape._transforms.derivatives.trees import map_parameters
from anyshape._transforms.replaying.blocks import VIEWS
from anyshape._transforms.replaying.retracted import Retractable
from anyshape._transforms.replaying.reverse.linearized import Linearized
from anyshape._transforms.replaying.tangents import Tangents


class TapedCall:
    """One call of a function, some of whose arguments are parameters."""

    def __init__(
        self,
        fn: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        labels: Mapping[int, str],
        *,
        is_forward: bool = False,
    ) -> None:
        """Makes the call. `labels` has a name for each position that holds parameters."""
        self._may_replay = is_forward or current().rolls
        if self._may_replay:
            commit()
        self._call, self._tape = Retractable(), _core.Tape(build())
        self._aliases: list[Node] = []
        self._storages: set[Storage] = set()
        self._linearized: Linearized | None = None
        args = list(args)
        for position, label in labels.items():
            args[position] = map_parameters(self._watch, label, args[position])
        # A copy, since the function may change the lists and the dicts that it is given.
        self._parameters = map_parameters(lambda _, x: x, "", tuple(args[at] for at in labels))
        copies = WorkingCopies(self._storages)
        try:
            self.result = call_user(fn, *args, **kwargs)
        except Unanswered:
            # Even a plan that only finds an answer must leave the caller's arrays alone.
            copies.close()
            raise
        copies.close()

    def _watch(self, label: str, leaf: Any) -> object:
        if not self._may_replay and (type(leaf) is float or is_symbolic_float(leaf)):
            current().varying.add(statement := self._tape.watch_float(statement_of(leaf)))
            return TracedNumber.of_float(statement)

        def watch(node: Node) -> Node:
            self._aliases.append(self._tape.watch(node))
            return self._aliases[-1]

        self._storages.add(memory_of(value := parameter_value(label, leaf)))
        return watched(leaf, value, watch)

    def close(self, outputs: Sequence[Node]) -> None:
        """Ends the tape, and prepares for cotangents of these values."""
        trace, self._outputs = current(), outputs
        if self._may_replay:
            commit()
        self._tape.close()
        if trace.rolls and not (
            self._tape.is_straight() and not trace.journal.overlay.has_written_lists
        ):
            with silently():
                self._linearized = Linearized(self._call, outputs, self._aliases)
        self._epoch = trace.epoch

    def pull_back(self, cotangents: Sequence[Node]) -> tuple[object, ...]:
        """The gradient of each argument that holds parameters, given the outputs' cotangents."""
        trace = current()
        if trace.epoch != self._epoch:
            need_values("a loop, a branch or a write comes between `vjp` and its pullback")
        with silently():
            if self._linearized:
                nodes = iter(self._linearized.pull_back(cotangents))
            else:
                outputs = map(trace.replayer.resolved, self._outputs)
                nodes = iter(
                    sweep(self._tape, [(*x, 0) for x in zip(outputs, cotangents, strict=True)])
                )
        self._epoch = trace.epoch
        return tuple(map_parameters(lambda _, leaf: like(leaf, next(nodes)), "", self._parameters))

    def push_forward(self, outputs: Sequence[Node], tangents: Sequence[Node]) -> list[Node]:
        """Ends the tape, and gives the tangents of `outputs` for those of the parameters."""
        commit()
        self._tape.close()
        block, replayer = self._call.retract(outputs), current().replayer
        replay = Tangents(
            block, {self._call[x]: t for x, t in zip(self._aliases, tangents, strict=True)}
        )
        first = build().node_count()
        replay.run(block)
        self._call.replace(replay)
        results: list[Node] = []
        for output in block.outputs:
            tangent = replay.tangent(output)
            is_shared = (
                tangent < first or tangent in results or replayer.describe(tangent)[0] in VIEWS
            )
            results.append(
                build().cast(tangent, replayer.dtype(tangent), "K") if is_shared else tangent
            )
        return results
