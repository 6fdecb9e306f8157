"""Reading by arrays of integers, with the graph's `gather`."""

from __future__ import annotations

from collections.abc import Mapping

from anyshape._ops.lowering.emulated import ComplexPart
from anyshape._ops.lowering.operands import INT64, can_broadcast, converted
from anyshape._ops.lowering.views import iota, spliced, with_axes_at
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import expect, is_data_dependent

MOST_INDICES = 8
"""The kernel's limit."""


def can_gather(table: TracedArray, indices: Mapping[int, TracedArray]) -> bool:
    """Whether `gather` gives NumPy's answer for these indices, each under its axis of `table`."""
    kept = (size for axis, size in enumerate(table.shape) if axis not in indices)
    return (
        not current().follows_host_calls
        # A gather needs its table in memory, which would be a copy of the whole part.
        and not isinstance(table.storage, ComplexPart)
        and len(indices) <= MOST_INDICES
        and all(index.dtype.kind in "iu" for index in indices.values())
        and can_broadcast([index.shape for index in indices.values()])
        # NumPy checks the indices even if the parts that they pick are empty.
        and all(not is_data_dependent(size) and expect(size, "gt", 0) for size in kept)
    )


def gather(table: TracedArray, indices: Mapping[int, TracedArray], place: int) -> TracedArray:
    """`table` at `indices`, whose axes come after the first `place` of the table's others."""
    nodes = [converted(index, INT64) for index in indices.values()]
    current().before_raising_step()
    result = TracedArray(build().gather(table.node, list(indices), nodes), table.dtype)
    if not place:
        return result
    leading = result.ndim - table.ndim + len(indices)
    order = [
        *range(leading, leading + place),
        *range(leading),
        *range(leading + place, result.ndim),
    ]
    return result.viewed(build().transpose(result.node, order))


def positions(a: TracedArray, axis: int) -> TracedArray:
    """Each index along one axis of `a`, lined up with that axis."""
    size = a.shape[axis]
    return with_axes_at(iota(size), [axis], spliced([1] * a.ndim, axis, size))
