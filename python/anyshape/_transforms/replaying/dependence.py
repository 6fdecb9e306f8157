"""Which values of a function depend on which others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current, need_values
from anyshape._transforms.replaying.blocks import Block, Step, nodes_in

Edges = Iterable[tuple[Node, Node]]


def reached(edges: Edges, starts: Iterable[Node]) -> set[Node]:
    following = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    found = set(starts)
    pending = [*found]
    while pending:
        new = set(following[pending.pop()]) - found
        found |= new
        pending += new
    return found


def edges_of(
    block: Block, sources: Callable[[Step], Iterable[Node]]
) -> Iterator[tuple[Node, Node]]:
    """From the `sources` of each step to its results, and through the slots of each region."""
    for step in block.walk():
        yield from ((source, result) for source in sources(step) for result in step.results)
        for inner in step.blocks:
            yield from zip(inner.outputs, step.results, strict=True)
            if step.is_loop:
                yield from zip(step.initial, step.results[1:], strict=True)
                yield from zip(step.initial, inner.parameters, strict=True)
                yield from zip(inner.outputs[1:], inner.parameters, strict=True)


def deciders(step: Step) -> list[Node]:
    """All that the results of a step depend on, apart from what a region's slots pass on."""
    if not step.blocks:
        return [*step.reads]
    return [*step.operands[: step.kind != "while"], *step.blocks[0].outputs[: step.is_loop]]


def _differentiated(step: Step) -> list[Node]:
    if step.note and step.note.rules:
        return nodes_in(step.note.args)
    return [] if step.blocks or step.kind == "stop" else [*step.reads]


def live_values(block: Block, parameters: Iterable[Node]) -> set[Node]:
    """The floats that lie between `parameters` and the outputs, and so have derivatives."""
    dtype = current().replayer.dtype
    edges = [edge for edge in edges_of(block, _differentiated) if dtype(edge[1]).kind in "fc"]
    active = reached(edges, parameters)
    _refuse_real_lists(block, active)
    return active & reached((edge[::-1] for edge in edges), block.outputs)


def _refuse_real_lists(block: Block, active: set[Node]) -> None:
    rules_of, steps = current().vocabulary.rules_of, [*block.walk()]
    if any(step.kind == "effect" and not active.isdisjoint(step.operands) for step in steps):
        calls = (step.note.function for step in steps if step.note and not step.note.rules)
        if any(rules_of(function).get("reads_lists") for function in calls):
            need_values("a derivative would pass through a list that changes in a loop or a branch")
