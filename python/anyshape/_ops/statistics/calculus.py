"""Differences, integrals and polynomials of sampled values, in NumPy's order of operations."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.creation import zeros_like
from anyshape._ops.arrays.joining import concatenate
from anyshape._ops.arrays.shapes import broadcast_to, ravel
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.indexing.subscripts import along
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_operand, as_type, axes_of, axis_of
from anyshape._ops.lowering.views import allocated, narrowed, spliced
from anyshape._ops.statistics.reductions import total
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_weak
from anyshape._tracer.values.symbolic import expect

_UNSET: Any = object()


def _neighbours(a: TracedArray, axis: int) -> tuple[TracedArray, TracedArray]:
    """Each element but the first, and the one before it."""
    return along(a, axis, slice(1, None)), along(a, axis, slice(-1))


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = _UNSET, append: Any = _UNSET) -> Any:
    if (n := operator.index(n)) < 0:
        raise ValueError("order must be non-negative")
    if n == 0:
        return a
    array = as_array(a)
    axis = axis_of(axis, array.ndim)
    parts = [as_array(part) for part in (prepend, array, append) if part is not _UNSET]
    if len(parts) > 1:
        edge = spliced(array.shape, axis, 1)
        array = concatenate([x if x.ndim else broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        array = call(
            np.not_equal if array.dtype == bool else np.subtract, *_neighbours(array, axis)
        )
    return array


def _slope(f: TracedArray, axis: int, dx: Any, edge_order: int) -> TracedArray:
    size, slope = f.shape[axis], allocated(f.shape, f.dtype, "K", [f])
    if not expect(size, "gt", edge_order):
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    after, before = (narrowed(f, axis, start, size - 2) for start in (2, 0))
    narrowed(slope, axis, 1, size - 2)[...] = (after - before) / (2.0 * dx)
    ends = [(0, 0, (-1.5, 2.0, -0.5)), (size - 1, size - 1 - edge_order, (0.5, -2.0, 1.5))]
    for place, first, weights in ends:
        near = [narrowed(f, axis, first + i, 1) for i in range(edge_order + 1)]
        if edge_order == 1:
            edge = (near[1] - near[0]) / dx
        else:
            terms = [weight / dx * values for weight, values in zip(weights, near, strict=True)]
            edge = terms[0] + terms[1] + terms[2]
        narrowed(slope, axis, place, 1)[...] = edge
    return slope


def _gradient_shape(f: Operand, spacing: Operand, /, *, axis: Any, edge_order: Any) -> Shape:
    return dims(f)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array, edge_order = as_array(f), operator.index(edge_order)
    axes = axes_of(axis, array.ndim)
    spacings = [dx if is_weak(dx) else as_operand(dx) for dx in varargs] or [1.0]
    is_even = [not getattr(dx, "ndim", 0) for dx in spacings]
    if is_even == [True]:
        spacings, is_even = spacings * len(axes), is_even * len(axes)
    if edge_order not in (1, 2):
        raise ValueError("'edge_order' greater than 2 not supported")
    values = as_type(array, FLOAT64) if array.dtype.kind in "iu" else array
    slopes = tuple(
        _slope(values, axis, dx, edge_order)
        if even
        else on_host(np.gradient, _gradient_shape, 3)(array, dx, axis=axis, edge_order=edge_order)
        for axis, dx, even in zip(axes, spacings, is_even, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> TracedArray:
    heights = as_array(y)
    place = axis_of(axis, heights.ndim)
    if x is not None and as_array(x).ndim == 1:
        dx = diff(x)[tuple(slice(None) if i == place else None for i in range(heights.ndim))]
    elif x is not None:
        dx = diff(x, axis=axis)
    return total(dx * call(np.add, *_neighbours(heights, place)) / 2.0, axis)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> TracedArray:
    points = as_array(x)
    result = zeros_like(points)
    for coefficient in as_array(p):
        result = result * points + coefficient
    return result


@implements(np.ediff1d)
def ediff1d(ary: Any) -> TracedArray:
    return call(np.subtract, *_neighbours(ravel(ary), 0))


RECORDS = ()
