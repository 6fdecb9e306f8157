"""Arrays from outside that are blocks of others, as `inner = grid[1:-1, 1:-1]` is.

The inputs of a plan must not overlap where one is written. So if a trace has written such an array
or the one that holds it, the call is traced again with the block as a view of the whole. A guard
step finds where the block lies on each call, so one plan serves all sizes and places.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from anyshape._base.originals import np
from anyshape._tracer.trace import build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import expect, to_sym

if TYPE_CHECKING:
    from anyshape._tracer.sandbox.guards import GuardBuilder, Source

Ints: TypeAlias = tuple[int, ...]
Placement: TypeAlias = tuple[tuple[int | None, ...], Ints, Ints]
"""For each axis of the whole, the block's axis that runs along it and its start. Then its sizes."""
Route: TypeAlias = list["Source"]
"""What is fetched on the way to an object, which comes last."""
Wholes: TypeAlias = Mapping[int, tuple[object, Route]]
"""For each block, by its id: itself, and the route to the array that holds it."""

_MOST_COMPARED = 32
"""Arrays in one allocation are compared in pairs."""


@lru_cache(maxsize=256)
def _placed(offset: int, shape: Ints, strides: Ints, sizes: Ints, steps: Ints) -> Placement | None:
    """The placement of a block that starts `offset` bytes into an array of `sizes` and `steps`."""
    moving = {stride: axis for axis, stride in enumerate(strides) if shape[axis] > 1}
    if len(moving) != sum(size != 1 for size in shape) or min(steps, default=0) <= 0:
        return None
    axes: list[int | None] = [None] * len(sizes)
    starts = [0] * len(sizes)
    for i in sorted((i for i, size in enumerate(sizes) if size != 1), key=lambda i: -steps[i]):
        starts[i], offset = divmod(offset, steps[i])
        axis = axes[i] = moving.pop(steps[i], None)
        if not 0 <= starts[i] <= sizes[i] - (1 if axis is None else shape[axis]):
            return None
    return None if offset or moving else (tuple(axes), tuple(starts), shape)


def placement(block: Any, whole: Any) -> Placement | None:
    """Where `block` lies in `whole`, if it is a view of that with steps of 1 and the same flags."""
    if not (type(block) is type(whole) is np.ndarray and block.dtype == whole.dtype):
        return None
    # Unlike `flags.writeable`, this does not warn of a result of `np.broadcast_arrays`.
    (start, is_locked), (origin, is_all_locked) = (
        x.__array_interface__["data"] for x in (block, whole)
    )
    if is_locked != is_all_locked:
        return None
    return _placed(start - origin, block.shape, block.strides, whole.shape, whole.strides)


def _route(source: Source) -> Route:
    """A copy of each step to `source`, which outlives the trace."""
    return [*(_route(source.parent) if source.parent else ()), copy(source)]


def route_to(source: Source) -> Route | None:
    """How another trace of the same call finds the object, if it can."""
    route = _route(source)
    # What a guard step makes is another object in each trace, and so cannot be known again.
    return route if all(stop.step.action != "converted" for stop in route) else None


def _fetched(guards: GuardBuilder, route: Route) -> Source:
    found = None
    for stop in route:
        action, _, key, number = stop.step
        found = guards.fetch(action, found, stop.value, stop.label, key, number)
        found.is_static, found.is_argument = stop.is_static, stop.is_argument
    assert found is not None
    return found


def followed(guards: GuardBuilder, route: Route) -> TracedArray:
    """The proxy of the array at the end of `route`."""
    return guards.admit(_fetched(guards, route))  # type: ignore[no-any-return]


def find_wholes(inputs: Iterable[tuple[Source, TracedArray]]) -> Wholes:
    """The inputs that are blocks of others, where any of that memory has been written."""
    by_memory = defaultdict(list)
    for source, array in inputs:
        base = source.value.base
        by_memory[id(source.value if base is None else base)].append((source, array))
    found: dict[int, tuple[object, Route]] = {}
    for group in (group for group in by_memory.values() if 1 < len(group) <= _MOST_COMPARED):
        left = [x for x in group if route_to(x[0])]
        left.sort(key=lambda pair: pair[0].value.size)
        while left:
            whole = left.pop()
            blocks = [x for x in left if placement(x[0].value, whole[0].value)]
            left = [x for x in left if all(x is not block for block in blocks)]
            if any(x.storage.version != x.storage.argument for _, x in (whole, *blocks)):
                found |= {id(x.value): (x.value, _route(whole[0])) for x, _ in blocks}
    return found


def as_block(guards: GuardBuilder, source: Source, route: Route) -> TracedArray:
    """The proxy of an array that is a block of the one at the end of `route`."""
    whole = _fetched(guards, route)
    array: TracedArray = guards.admit(whole)
    label, place = (
        f"the place of {source.label} in {whole.label}",
        placement(source.value, whole.value),
    )
    assert place is not None
    found = guards.fetch("compared", source, place, label, placement, whole.slot)
    guards.check("has_type", found, tuple)
    axes, starts, shape = (
        guards.fetch("item", found, part, f"{source.label}.{name}", number=i)
        for i, (part, name) in enumerate(zip(place, ("axes", "start", "shape"), strict=True))
    )
    guards.check("equals", axes, axes.value)
    firsts, sizes = guards.admit(starts), guards.admit(shape)
    sizes = [size if axis in axes.value else 1 for axis, size in enumerate(sizes)]
    for first, axis, size in zip(firsts, axes.value, array.shape, strict=True):
        # These hold already. Stating them lets the builder reason about the view.
        length = 1 if axis is None else sizes[axis]
        expect(first, "ge", 0)
        expect(length, "ge", 1)
        expect(first + length, "le", size)
    pairs = zip(map(to_sym, firsts), axes.value, strict=True)
    indices = [(first, int(axis is not None), axis) for first, axis in pairs]
    return array.viewed(build().view(array.node, indices, [*map(to_sym, sizes)]))
