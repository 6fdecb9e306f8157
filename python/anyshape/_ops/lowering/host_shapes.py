"""The arithmetic on shapes that the rules share."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import math
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import axes_of, axis_of
from anyshape._ops.lowering.views import spliced
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size


def volume(a: Operand) -> Size:
    return math.prod(dims(a))


def _is_flattened(a: Operand, axis: Any) -> bool:
    """Some functions take a 0-d array for a vector. The rest raise when given a dummy."""
    return axis is None or not dims(a)


def length(a: Operand, axis: Any) -> Size:
    """The size of one axis. With none, `a` is flattened first."""
    return volume(a) if _is_flattened(a, axis) else dims(a)[axis_of(axis, len(dims(a)))]


def resized(a: Operand, axis: Any, *sizes: Size) -> Shape:
    """The sizes of `a` with others in place of one axis. With none, `a` is flattened first."""
    if _is_flattened(a, axis):
        return sizes
    return spliced(dims(a), axis_of(axis, len(dims(a))), *sizes)


def folded_shape(a: Operand, axis: Any, keepdims: Any) -> Shape:
    """The sizes that a reduction of `a` leaves."""
    folded = axes_of(None if _is_flattened(a, axis) else axis, len(dims(a)))
    sizes = enumerate(dims(a))
    return tuple(1 if i in folded else size for i, size in sizes if keepdims or i not in folded)


def refuse_empty(a: Operand) -> None:
    if volume(a) == 0:
        abandon("the type of NumPy's result for an empty array is a special case")
