"""Diagonals, which are views, triangles, which a mask chooses, and other special matrices."""

from __future__ import annotations

from anyshape._base.names.calls import Call
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.arrays.creation import zeros
from anyshape._ops.arrays.grids import arange
from anyshape._ops.arrays.shapes import ravel
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, DTypeLike, Order, Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import (
    FLOAT64,
    as_array,
    axes_of,
    converted,
    dtype_of,
    is_sequence,
)
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.names import NO_NAMES, UNNAMED_VECTOR, elementwise_names, unnamed
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.statistics.reductions import total
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, as_size
from anyshape._tracer.values.symbolic import expect, int_apply, to_sym


def _diagonal(a: TracedArray, offset: Size = 0, axes: Axes = (0, 1)) -> TracedArray:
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


def diagonal(a: ArrayLike, offset: Size = 0, axis1: Axis = 0, axis2: Axis = 1) -> TracedArray:
    view = _diagonal(as_array(a), offset, (axis1, axis2))
    return view.viewed(view.node, is_writable=False)


def trace(
    a: ArrayLike, offset: Size = 0, axis1: Axis = 0, axis2: Axis = 1, dtype: DTypeLike = None
) -> TracedArray:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


def _trace_names(call: Call) -> DimNames:
    names = call.names()
    return names.without([call.axis(names, "axis1"), call.axis(names, "axis2")])


def _diagonal_names(call: Call) -> DimNames:
    return _trace_names(call).outer(UNNAMED_VECTOR)


def diag(v: ArrayLike, k: Size = 0) -> TracedArray:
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


def fill_diagonal(a: ArrayLike, val: ArrayLike) -> None:
    if type(a) is not TracedArray or a.ndim != 2:
        abandon("`fill_diagonal` is given something other than a matrix")
    window = _diagonal(a)
    if is_sequence(val) or (type(val) is TracedArray and val.ndim):
        val = as_array(val)
        if val.ndim != 1 or not expect(val.shape[0], "eq", window.shape[0]):
            abandon("`fill_diagonal` is given other than one value for each element")
    window[...] = val


def eye(
    N: Size, M: Size | None = None, k: Size = 0, dtype: DTypeLike = FLOAT64, order: Order = "C"
) -> TracedArray:
    result = zeros((N, N if M is None else M), dtype, order)
    _diagonal(result, k)[...] = True
    return result


def tri(N: Size, M: Size | None = None, k: Size = 0, dtype: DTypeLike = FLOAT64) -> TracedArray:
    dtype = dtype_of(dtype)
    diagonals = arange(as_size(N if M is None else M)) - arange(as_size(N))[:, None]
    return TracedArray(converted(diagonals <= as_size(k), dtype), dtype)


def _lower_mask(m: TracedArray, k: Size) -> TracedArray:
    return tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


def tril(m: ArrayLike, k: Size = 0) -> TracedArray:
    array = as_array(m)
    return where(_lower_mask(array, k), array, array.dtype.type())


def triu(m: ArrayLike, k: Size = 0) -> TracedArray:
    array = as_array(m)
    return where(_lower_mask(array, k - 1), array.dtype.type(), array)


def _vander(x: Operand, N: Size | None = None, increasing: bool = False) -> Shape:
    return (dims(x)[0], dims(x)[0] if N is None else N)


def _vander_vjp(back: Pullback, x: TracedArray, N: object = None, increasing: bool = False) -> None:
    powers = xp.arange(count := back.y.shape[1])
    back.through(lambda x: x[:, None] ** (powers if increasing else count - 1 - powers), x)


RECORDS = (
    Function(np.diagonal, lower=diagonal, method="diagonal", names=_diagonal_names),
    Function(np.trace, lower=trace, method="trace", names=_trace_names),
    Function(np.diag, lower=diag, names=lambda call: NO_NAMES),
    Function(np.diagflat, lower=lambda v, k=0: diag(ravel(v), k)),
    Function(np.fill_diagonal, lower=fill_diagonal, names=unnamed),
    Function(np.eye, lower=eye),
    Function(np.identity, lower=lambda n, dtype=None: eye(n, dtype=dtype)),
    Function(np.tri, lower=tri),
    Function(np.tril, lower=tril, names=elementwise_names),
    Function(np.triu, lower=triu, names=elementwise_names),
    HostFunction(np.vander, result=_vander, vjp=_vander_vjp, is_holomorphic=True),
)
