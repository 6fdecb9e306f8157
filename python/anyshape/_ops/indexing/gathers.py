"""Reading by arrays of integers: the primitive `gather`, and `take` and `take_along_axis`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import unified
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Out, Shape
from anyshape._ops.lowering.emulated import ComplexPart
from anyshape._ops.lowering.host import broadcast_on_host
from anyshape._ops.lowering.host_functions import Operand, dims, length, on_host, resized
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import INT64, as_operand, axis_of, can_broadcast, converted
from anyshape._ops.lowering.views import copied, iota, spliced, with_axes_at
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import require_broadcast, require_indices, sizes_of
from anyshape._ops.rules.names import flat_axis, picked_names
from anyshape._ops.rules.vjp import moving
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import can_guard, prefer

MOST_INDICES = 8
"""The most arrays of indices that the gather kernel takes."""


def can_gather(table: TracedArray, indices: Mapping[int, TracedArray]) -> bool:
    """Whether `gather` gives NumPy's answer for `indices`, which are keyed by axis of `table`."""
    kept = (size for axis, size in enumerate(table.shape) if axis not in indices)
    return (
        # A gather needs its table in memory, which would be a copy of the whole part.
        not isinstance(table.storage, ComplexPart)
        and len(indices) <= MOST_INDICES
        and all(index.dtype.kind in "iu" for index in indices.values())
        and can_broadcast([index.shape for index in indices.values()])
        # NumPy checks the indices even if the parts that they pick are empty.
        and all(can_guard(size) and prefer(size, "gt", 0) for size in kept)
    )


def gather(table: TracedArray, indices: Mapping[int, TracedArray], place: int) -> TracedArray:
    """`table` at `indices`. In the result, `place` of the table's other axes come first.

    The caller notes the call, since a gather has no derivative or demands of its own.
    """
    nodes = [converted(index, INT64) for index in indices.values()]
    current().before_raising_step()
    result = TracedArray(build().gather(table.node, list(indices), nodes), table.dtype)
    if not place:
        return result
    leading = result.ndim - table.ndim + len(indices)
    end = leading + place
    order = [*range(leading, end), *range(leading), *range(end, result.ndim)]
    return result.viewed(build().transpose(result.node, order))


def _taken(
    a: Operand, indices: ArrayLike, axis: Axis | None = None, out: Out = None, mode: str = "raise"
) -> Shape:
    return resized(a, axis, *as_operand(indices).shape)


def _taken_along_axis(arr: Operand, indices: Operand, axis: Axis | None = -1) -> Shape:
    return tuple(broadcast_on_host(resized(arr, axis, 1), dims(indices)))


def _take_clipped(a: Any, indices: Any, axis: int | None, out: None, mode: str) -> object:
    """`take` for dummies, whose indices may be out of range."""
    return np.take(a, indices, axis, mode="clip")


def take(
    a: ArrayLike, indices: ArrayLike, axis: Axis | None = None, out: Out = None, mode: str = "raise"
) -> object:
    table, index = as_operand(a), as_operand(indices)
    is_usual = out is None and mode == "raise"
    if is_usual and table.ndim and (axis is not None or table.ndim == 1):
        if index.ndim and np.can_cast(index.dtype, INT64):
            place = axis_of(axis or 0, table.ndim)
            if can_gather(table, {place: index}):
                taken = copied(gather(table, {place: index}, place))
                return note_call(np.take, [table, index, place], {}, taken)
        elif (
            index.is_scalar
            and index.dtype.kind == "i"
            and current().rolls
            and current().flow.has_exit
        ):
            # The reverse of a subscript touches only its own part of the table.
            picked = table[(*[slice(None)] * axis_of(axis or 0, table.ndim), indices)]
            return picked if picked.is_scalar else copied(picked)
    return on_host(np.take, _taken, model_of=_take_clipped)(a, indices, axis, out, mode)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: Axis | None = -1) -> object:
    if (
        type(arr) is TracedArray
        and type(indices) is TracedArray
        and axis is not None
        and arr.ndim == indices.ndim
    ):
        given, ones = axis_of(axis, arr.ndim), [1] * arr.ndim
        each = {i: with_axes_at(iota(n), [i], spliced(ones, i, n)) for i, n in enumerate(arr.shape)}
        each[given] = indices
        if can_gather(arr, each):
            return note_call(np.take_along_axis, [arr, indices, given], {}, gather(arr, each, 0))
    return on_host(np.take_along_axis, _taken_along_axis, extent=2)(arr, indices, axis)


def _take_demands(
    a: ArrayLike, indices: ArrayLike, axis: Axis | None = None, out: Out = None, mode: str = "raise"
) -> str:
    return require_indices(indices if mode == "raise" else 0, length(as_operand(a), axis))


def _along_axis_demands(arr: ArrayLike, indices: ArrayLike, axis: Axis | None = -1) -> str:
    if axis is not None:
        require_broadcast(resized(as_operand(arr), axis, 1), sizes_of(indices))
    return _take_demands(arr, indices, axis)


def along_axis_names(call: Call) -> DimNames:
    names, axis = flat_axis(call)
    indices = call.names(1)
    if len(indices) == len(names) and indices.as_tuple()[axis] is not None:
        names = names.spliced(axis, axis + 1, [None])
    return unified(names.joined(indices), call["values"])


RECORDS = (
    Function(
        np.take,
        lower=take,
        method="take",
        vjp=moving(0),
        is_holomorphic=True,
        demands=_take_demands,
        names=picked_names,
    ),
    Function(
        np.take_along_axis,
        lower=take_along_axis,
        vjp=moving(0),
        is_holomorphic=True,
        demands=_along_axis_demands,
        names=along_axis_names,
    ),
)
