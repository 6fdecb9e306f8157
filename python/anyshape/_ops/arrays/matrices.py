"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.creation import zeros
from anyshape._ops.arrays.grids import arange
from anyshape._ops.arrays.shapes import ravel
from anyshape._ops.elementwise.selection import where
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.operands import (
    FLOAT64,
    as_array,
    axes_of,
    converted,
    dtype_of,
    is_sequence,
)
from anyshape._ops.statistics.reductions import total
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import as_size
from anyshape._tracer.values.symbolic import expect, int_apply, to_sym


def _diagonal(a: TracedArray, offset: Any = 0, axes: Any = (0, 1)) -> TracedArray:
    """The view that `np.diagonal` gives, but one that may be written."""
    rows, columns = axes_of(axes, a.ndim)
    offset = as_size(offset)
    starts = {rows: int_apply("max", -offset, 0), columns: int_apply("max", offset, 0)}
    room = [a.shape[axis] - start for axis, start in starts.items()]
    others = [axis for axis in range(a.ndim) if axis not in starts]
    indices = [
        (to_sym(starts[axis]), 1, len(others)) if axis in starts else (0, 1, others.index(axis))
        for axis in range(a.ndim)
    ]
    shape = [*(a.shape[axis] for axis in others), int_apply("max", int_apply("min", *room), 0)]
    return a.viewed(build().view(a.node, indices, [to_sym(size) for size in shape]))


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> TracedArray:
    view = _diagonal(as_array(a), offset, (axis1, axis2))
    return view.viewed(view.node, is_writable=False)


@implements(np.trace, method="trace")
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None
) -> TracedArray:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> TracedArray:
    array = as_array(v)
    if array.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if array.ndim == 2:
        return diagonal(array, k)
    size, k = array.shape[0], as_size(k)
    result = zeros([size + abs(k)] * 2, array.dtype)
    starts = [(to_sym(int_apply("max", offset, 0)), 1, 0) for offset in (-k, k)]
    result.viewed(build().view(result.node, starts, [to_sym(size)])).assign(array.node)
    return result


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> TracedArray:
    return diag(ravel(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if type(a) is not TracedArray or a.ndim != 2:
        abandon("`fill_diagonal` is given something other than a matrix")
    window = _diagonal(a)
    if is_sequence(val) or (type(val) is TracedArray and val.ndim):
        val = as_array(val)
        if val.ndim != 1 or not expect(val.shape[0], "eq", window.shape[0]):
            abandon("`fill_diagonal` is given other than one value for each element")
    window[...] = val


def _offsets(rows: Any, columns: Any) -> TracedArray:
    """For each element of a matrix, the number of its diagonal."""
    return arange(as_size(columns)) - arange(as_size(rows))[:, None]


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = FLOAT64, order: Any = "C") -> TracedArray:
    result = zeros((N, N if M is None else M), dtype, order)
    _diagonal(result, k)[...] = True
    return result


implements(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = FLOAT64) -> TracedArray:
    dtype = dtype_of(dtype)
    return TracedArray(converted(_offsets(N, N if M is None else M) <= as_size(k), dtype), dtype)


def _lower_mask(m: TracedArray, k: Any) -> TracedArray:
    return tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> TracedArray:
    array = as_array(m)
    return where(_lower_mask(array, k), array, array.dtype.type())


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> TracedArray:
    array = as_array(m)
    return where(_lower_mask(array, k - 1), array.dtype.type(), array)


RECORDS = ()
