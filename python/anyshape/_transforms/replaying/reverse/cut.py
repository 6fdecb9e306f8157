"""Choosing which values of a body to save for its reverse, and which to compute again.

Each path from a value that cannot be computed again to one that is needed must pass through a saved
one. The cheapest such set is a minimum cut, which a maximum flow finds.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from math import inf, prod
from typing import TypeAlias

from anyshape._tracer.scope import Node
from anyshape._transforms.replaying.blocks import VIEWS, Step, Sym
from anyshape._transforms.replaying.replay import type_of

End: TypeAlias = tuple[Node, bool]
"""A value is an edge, from where it is computed (`False`) to where it is read (`True`)."""
_SINK, _SOURCE = (-1, False), (-1, True)
_ANY_SIZE = 1000
"""What a symbolic size counts as, so that one choice serves every call."""
_CHEAP = (*VIEWS, "cheap", "number", "empty", "stop")


def _guess(size: Sym) -> int:
    if isinstance(size, int):
        return max(size, 1)
    try:
        return max(size.evaluate(dict.fromkeys(size.symbols(), _ANY_SIZE)), _ANY_SIZE)
    except ArithmeticError:
        return _ANY_SIZE


def _elements(node: Node) -> int:
    return prod(map(_guess, type_of(node)[1]))


def _can_repeat(step: Step) -> bool:
    """Memory costs more than a transcendental function does, once it outgrows the caches."""
    is_cheap = step.kind in _CHEAP or (step.kind == "costly" and _elements(step.node) >= _ANY_SIZE)
    return is_cheap and not step.note


def repeated_steps(
    steps: Iterable[Step], needed: set[Node], is_free: Callable[[Node], bool]
) -> list[Step]:
    """Those to do again. `needed` then has, in place of their results, what they read."""
    cheap = {step.node: step for step in steps if step.results and _can_repeat(step)}

    def operands(node: Node) -> list[Node] | None:
        return [x for x in sorted(cheap[node].reads) if not is_free(x)] if node in cheap else None

    saved, repeated = _cheapest_cut([x for x in needed if not is_free(x)], operands), []
    for step in reversed(cheap.values()):
        if step.node in needed and step.node not in saved:
            repeated.append(step)
            needed ^= {step.node}
            needed |= step.reads
    return repeated[::-1]


def _cheapest_cut(
    needed: Collection[Node], operands: Callable[[Node], Iterable[Node] | None]
) -> set[Node]:
    """The values to save. `operands` gives `None` for one that cannot be computed again."""
    # The flow runs against the data, so of equal cuts it finds the one with the least to compute.
    room: defaultdict[End, dict[End, float]] = defaultdict(dict)

    def connect(a: End, b: End, capacity: float) -> None:
        room[a][b] = capacity
        room[b].setdefault(a, 0)

    pending, seen = sorted(needed), set(needed)
    for node in pending:
        connect((node, True), (node, False), _elements(node) * type_of(node)[0].itemsize)
        if (sources := operands(node)) is None:
            connect((node, False), _SINK, inf)
        for source in sources or ():
            connect((node, False), (source, True), inf)
            if source not in seen:
                seen.add(source)
                pending.append(source)
    for node in sorted(needed):
        connect(_SOURCE, (node, True), inf)

    # More flow never opens a new path to the sink, so a vertex that is stuck stays stuck.
    stuck: set[End] = {_SOURCE}
    for start in room[_SOURCE]:
        while start not in stuck and _augment(room, start, stuck):
            pass
    return {node for node in seen if (node, True) in stuck and (node, False) not in stuck}


def _augment(room: dict[End, dict[End, float]], start: End, stuck: set[End]) -> bool:
    """Sends flow along a shortest path to the sink, or else adds all that it reaches to `stuck`."""
    before, queue = {start: start}, [start]
    for end in queue:
        for other, capacity in room[end].items():
            if capacity and other not in before and other not in stuck:
                before[other] = end
                queue.append(other)
        if _SINK in before:
            break
    else:
        stuck.update(before)
        return False
    path = [_SINK]
    while path[-1] != start:
        path.append(before[path[-1]])
    edges = [*zip(path[1:], path, strict=False)]
    flow = min(room[a][b] for a, b in edges)
    for a, b in edges:
        room[a][b] -= flow
        room[b][a] += flow
    return True
