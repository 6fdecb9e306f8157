"""Differences, integrals and polynomials of samples, fused in NumPy's order of operations."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import unified
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.arrays.creation import full_like
from anyshape._ops.arrays.joining import concatenate
from anyshape._ops.arrays.shapes import broadcast_to, ravel
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.indexing.subscripts import along
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.operands import (
    FLOAT64,
    as_array,
    as_operand,
    as_type,
    axes_of,
    axis_of,
)
from anyshape._ops.lowering.views import allocated, narrowed, spliced
from anyshape._ops.records import Function
from anyshape._ops.rules.names import along_axis, names_of_second, reduced_names
from anyshape._ops.statistics.reductions import total
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number, is_weak
from anyshape._tracer.values.symbolic import expect

_UNSET: Any = object()


def _neighbours(a: TracedArray, axis: int) -> tuple[TracedArray, TracedArray]:
    """Each element but the first, and the one before it."""
    return along(a, axis, slice(1, None)), along(a, axis, slice(-1))


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: Axis = -1,
    prepend: ArrayLike = _UNSET,
    append: ArrayLike = _UNSET,
) -> ArrayLike:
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
        difference = np.not_equal if array.dtype == bool else np.subtract
        array = call(difference, *_neighbours(array, axis))
    return array


def _diff_names(named: Call) -> DimNames:
    return unified(along_axis(named), named["prepend"], named["append"])


def _slope(f: TracedArray, axis: int, dx: Number | TracedArray, edge_order: int) -> TracedArray:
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


def _gradient_shape(f: Operand, spacing: Operand, /, *, axis: int, edge_order: int) -> Shape:
    return dims(f)


def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1
) -> TracedArray | tuple[TracedArray, ...]:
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


def _gradient_names(named: Call) -> DimNames:
    axes = named.axes(names := named.names())
    for axis, coordinates in zip(axes, named.args[1:], strict=False):
        unified(names.moved([axis]), coordinates)
    return names


def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: Number | TracedArray = 1.0, axis: Axis = -1
) -> TracedArray:
    heights = as_array(y)
    place = axis_of(axis, heights.ndim)
    if x is not None and as_array(x).ndim == 1:
        dx = as_array(diff(x))[
            tuple(slice(None) if i == place else None for i in range(heights.ndim))
        ]
    elif x is not None:
        dx = as_array(diff(x, axis=axis))
    return total(dx * call(np.add, *_neighbours(heights, place)) / 2.0, axis)


def polyval(p: ArrayLike, x: ArrayLike) -> TracedArray:
    points = as_array(x)
    result = full_like(points, 0)
    for coefficient in as_array(p):
        result = result * points + coefficient
    return result


RECORDS = (
    Function(np.diff, lower=diff, names=_diff_names),
    Function(np.ediff1d, lower=lambda ary: call(np.subtract, *_neighbours(ravel(ary), 0))),
    Function(np.gradient, lower=gradient, names=_gradient_names),
    Function(np.trapezoid, lower=trapezoid, names=reduced_names),
    Function(np.polyval, lower=polyval, names=names_of_second),
)
