"""`take` and `take_along_axis`: gathers in their usual forms, and host calls in the others."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.indexing.gathers import can_gather, gather, positions
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import broadcast_on_host
from anyshape._ops.lowering.host_functions import Count, Operand, dims, on_host
from anyshape._ops.lowering.host_shapes import resized
from anyshape._ops.lowering.operands import INT64, as_operand, axis_of
from anyshape._ops.lowering.views import copied
from anyshape._tracer.values.array import TracedArray


def _taken(
    a: Operand, indices: Count, axis: Any = None, out: Any = None, mode: Any = "raise"
) -> Shape:
    return resized(a, axis, *as_operand(indices).shape)


def _taken_along_axis(arr: Operand, indices: Operand, axis: Any = -1) -> Shape:
    return tuple(broadcast_on_host(resized(arr, axis, 1), dims(indices)))


_take_on_host = on_host(
    np.take,
    _taken,
    model_of=lambda a, indices, axis=None, out=None, mode=None: np.take(
        a, indices, axis, mode="clip"
    ),
)
_take_along_axis_on_host = on_host(np.take_along_axis, _taken_along_axis, extent=2)


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    table, index = as_operand(a), as_operand(indices)
    is_usual = out is None and mode == "raise" and index.ndim and np.can_cast(index.dtype, INT64)
    if is_usual and table.ndim and (axis is not None or table.ndim == 1):
        place = axis_of(axis or 0, table.ndim)
        if can_gather(table, {place: index}):
            return copied(gather(table, {place: index}, place))
    return _take_on_host(a, indices, axis, out, mode)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is not None and type(arr) is type(indices) is TracedArray and arr.ndim == indices.ndim:
        given = axis_of(axis, arr.ndim)
        each = {other: positions(arr, other) for other in range(arr.ndim)} | {given: indices}
        if can_gather(arr, each):
            return gather(arr, each, 0)
    return _take_along_axis_on_host(arr, indices, axis)


RECORDS = ()
