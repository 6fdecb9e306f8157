"""The translation of a body, node by node, and of the regions in it.

A body uses what its region captures or keeps just as it is. The rest is the region's *state*: its
other results, and the contents of each buffer from outside that it writes to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from anyshape._transforms.exporting.bodies import LOOPS, Body, Node
from anyshape._transforms.exporting.control import branch, loop
from anyshape._transforms.exporting.memory import Buffer, Reference, new
from anyshape._transforms.exporting.net import Tensor, constant, net
from anyshape._transforms.exporting.primitives import RULES, Step
from anyshape._transforms.exporting.sizes import Sizes
from anyshape._transforms.exporting.tensors import Pair, Value, parts_of, size

HostCall = Callable[[Step, Sequence[Node]], list[Reference]]
"""Translates a host call, given the nodes of its results."""


def _flat(values: Iterable[Value]) -> list[Tensor]:
    return [part for value in values for part in parts_of(value)]


def _regrouped(parts: Iterable[Tensor], models: Iterable[Value]) -> list[Value]:
    rest = iter(parts)
    return [Pair(next(rest), next(rest)) if isinstance(x, Pair) else next(rest) for x in models]


def _scalar(array: Reference) -> Tensor:
    return parts_of(array.read())[0]


def _restore(buffers: Sequence[Buffer], state: Sequence[Value]) -> list[Reference]:
    """Gives the buffers their contents from the start of `state`, and returns the rest."""
    for buffer, contents in zip(buffers, state, strict=False):
        buffer.contents = contents
    return [*map(new, state[len(buffers) :])]


class Walk:
    def __init__(self, body: Body, sizes: Sizes, floats: Sequence[Tensor], call: HostCall) -> None:
        self._body, self._sizes, self._floats, self._call = body, sizes, floats, call
        self._arrays: dict[Node, Reference] = {}
        self._results: dict[Node, list[Node]] = {}
        for node in body.nodes:
            if node.kind == "result":
                self._results.setdefault(node.operands[0], []).append(node)

    def outputs(self, inputs: Sequence[Reference]) -> list[Reference]:
        results: dict[Node, Sequence[Reference]] = {}
        for node in (node for node in self._body.nodes if node.is_needed):
            net().move_to(node.location)
            step = Step(node, [self._arrays[x] for x in node.used], self._sizes, self._floats)
            if node.kind in RULES:
                made = RULES[node.kind](step)
                self._arrays[node] = made if isinstance(made, Reference) else new(made)
                continue
            if node.kind == "input":
                array = inputs[node.attribute]
            elif node.kind == "result":
                array = results[node.operands[0]][node.attribute]
            elif node.kind == "call":
                results[node] = self._call(step, [node, *self._results.get(node, ())])
                array = results[node][0]
            else:
                results[node] = self._loop(step) if node.kind in LOOPS else self._branch(step)
                array = results[node][0]
            self._arrays[node] = array
            for axis, dim in enumerate(node.dims):
                if self._sizes.is_new(dim):
                    self._sizes.define(dim, size(parts_of(array.read())[0], axis))
        return [self._arrays[output] for output in self._body.outputs]

    def _passed(self, operands: Sequence[Node]) -> list[Reference]:
        """A value of rank 0 is passed as a copy."""
        return [self._arrays[x] if x.dims else new(self._arrays[x].read()) for x in operands]

    def _written(self, region: Node) -> list[Buffer]:
        return [*dict.fromkeys(self._arrays[operand].buffer for operand in region.written())]

    def _inner(self, body: Body, inputs: Sequence[Reference]) -> list[Reference]:
        sizes = Sizes()
        for symbol, value in zip(body.symbols, inputs, strict=True):
            if symbol is not None:
                sizes.define(symbol, _scalar(value))
        return Walk(body, sizes, (), self._call).outputs(inputs)

    def _with_kept(self, region: Node, others: Iterable[Reference]) -> list[Reference]:
        rest, kept = iter(others), region.kept
        positions = range(len(region.bodies[0].outputs))
        return [self._arrays[kept[at]] if at in kept else next(rest) for at in positions]

    def _branch(self, step: Step) -> list[Reference]:
        region, buffers = step.node, self._written(step.node)
        before = [buffer.contents for buffer in buffers]
        state: list[Value] = []

        def arm(body: Body, inputs: Sequence[Reference]) -> list[Tensor]:
            outputs = enumerate(self._inner(body, inputs))
            state[:] = [buffer.contents for buffer in buffers]
            state.extend(array.read() for at, array in outputs if at not in region.kept)
            _restore(buffers, before)
            return _flat(state)

        arms = [partial(arm, body, self._passed(region.given_to(body))) for body in region.bodies]
        chosen = branch(_scalar(step.operands[0]), *arms)
        return self._with_kept(region, _restore(buffers, _regrouped(chosen, state)))

    def _loop(self, step: Step) -> list[Reference]:
        region, buffers = step.node, self._written(step.node)
        (body,), given, copied = region.bodies, self._passed(region.operands), sorted(region.copied)
        initial = [*(buffer.contents for buffer in buffers), *(given[at].read() for at in copied)]
        # The loop's own value is whether its last turn would have gone on.
        has_flag = region in self._body.read
        initial += [constant(True)] * has_flag

        def turn(index: Tensor, *parts: Tensor) -> list[Tensor]:
            inputs = [new(index), *given[1:]] if region.kind == "for" else [*given]
            carried = _restore(buffers, _regrouped(parts, initial))
            for at, array in zip(copied, carried, strict=False):
                inputs[at] = array
            outputs = enumerate(self._inner(body, inputs))
            goes_on, *values = (array.read() for at, array in outputs if at not in region.kept)
            contents = (buffer.contents for buffer in buffers)
            return _flat([goes_on, *contents, *values, *[goes_on] * has_flag])

        count = _scalar(given[0]) if region.kind == "for" else None
        last = _restore(buffers, _regrouped(loop(count, _flat(initial), turn), initial))
        return self._with_kept(region, [last.pop() if has_flag else new(constant(True)), *last])
