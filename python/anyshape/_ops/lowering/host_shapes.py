"""What the `result` rules of host functions share: arithmetic on shapes, and refusals."""

from __future__ import annotations

from anyshape._base.originals import math
from anyshape._ops.lowering.arguments import Axes, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import FLOAT64, as_operand, axes_of, axis_of
from anyshape._ops.lowering.views import spliced
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size


def volume(a: Operand) -> Size:
    return math.prod(dims(a))


def _is_flattened(a: Operand, axis: Axes) -> bool:
    """Some functions take a 0-d array for a vector. The rest raise when given a dummy."""
    return axis is None or not dims(a)


def length(a: Operand, axis: Axis | None) -> Size:
    """The size of one axis. With none, `a` is flattened first."""
    return volume(a) if _is_flattened(a, axis) else dims(a)[axis_of(axis, len(dims(a)))]


def resized(a: Operand, axis: Axis | None, *sizes: Size) -> Shape:
    """The sizes of `a` with others in place of one axis. With none, `a` is flattened first."""
    if _is_flattened(a, axis):
        return sizes
    return spliced(dims(a), axis_of(axis, len(dims(a))), *sizes)


def folded_shape(a: Operand, axis: Axes, keepdims: bool) -> Shape:
    """The sizes that a reduction of `a` leaves."""
    folded = axes_of(None if _is_flattened(a, axis) else axis, len(dims(a)))
    sizes = enumerate(dims(a))
    return tuple(1 if i in folded else size for i, size in sizes if keepdims or i not in folded)


def refuse_empty(a: Operand) -> None:
    if volume(a) == 0:
        abandon("the type of NumPy's result for an empty array is a special case")


def require_plain(*operands: Operand) -> None:
    """Refuses all operands but those for which SciPy's dtypes and shapes have no special case."""
    for operand in operands:
        refuse_empty(operand)
        if as_operand(operand).dtype != FLOAT64 or len(dims(operand)) not in (1, 2, 3):
            reason = "a function of SciPy is given other than `float64` of one to three dimensions"
            abandon(reason, "convert its operands with `astype(np.float64)`")
