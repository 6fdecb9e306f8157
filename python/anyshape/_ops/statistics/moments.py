"""Reductions that are made of others: norms, weighted means, and those that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import broadcast_to, ravel, size_of
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.parts import imag, real
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.legacy.tables import implements
from anyshape._ops.linalg.products import dot, suits_blas
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.dummies import probe
from anyshape._ops.lowering.host import host_check, raise_if, warn_if
from anyshape._ops.lowering.host_functions import Operand, on_host
from anyshape._ops.lowering.host_shapes import folded_shape
from anyshape._ops.lowering.operands import (
    BOOL,
    FLOAT64,
    as_array,
    as_operand,
    as_type,
    axes_of,
    is_sequence,
    require_shape,
)
from anyshape._ops.lowering.scalars import python_number
from anyshape._ops.lowering.views import copied, reshaped, with_axes_at
from anyshape._ops.statistics.reductions import (
    any_true,
    largest,
    length,
    mean,
    product,
    smallest,
    total,
    var,
)
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.symbolic import expect, is_data_dependent


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> TracedArray:
    ends = (fold(a, axis, keepdims=keepdims) for fold in (largest, smallest))
    return call(np.subtract, *ends)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    array = as_operand(a)
    count = total(as_type(array, BOOL), axis, keepdims=keepdims)
    return count if axis is not None or keepdims else like_dummy(count, np.count_nonzero([1]))


def _norm_shape(x: Operand, ord: Any, axis: Any, keepdims: Any) -> Shape:
    return folded_shape(x, axis, keepdims)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> TracedArray:
    array, ord = as_array(x), pinned(ord)
    axes = axes_of(axis, array.ndim)
    probe(np.linalg.norm, array, ord, None if axis is None else axes)
    array = array if array.dtype.kind in "fc" else as_type(array, FLOAT64)
    is_euclidean = ord in (None, "fro") or (ord == 2 and len(axes) == 1)
    # Whether no elements have a largest depends on NumPy's version, and no guard sees a data-dependent size.
    orders = (1,) if any(is_data_dependent(array.shape[i]) for i in axes) else (1, np.inf)
    # BLAS reads the parts of complex numbers faster than a fused loop does.
    is_numpys = array.dtype.char == "e" or (array.dtype.kind == "c" and axis is None)
    if is_numpys or not (is_euclidean or (len(axes) == 1 and ord in orders)):
        return on_host(np.linalg.norm, _norm_shape)(array, ord, axis, keepdims)  # type: ignore[no-any-return]
    if not is_euclidean:
        return (total if ord == 1 else largest)(call(np.absolute, array), axes, keepdims=keepdims)
    # Seeing a matrix as a vector is right at any strides, and free at those of the traced call.
    is_whole = array.ndim and axis is None and not keepdims and suits_blas(array)
    if is_whole and (array.ndim == 1 or array.ask("C").example):
        vector = reshaped(array, [size_of(array)])
        return length(dot(vector, vector))
    squares = call(np.square, real(array))
    if array.dtype.kind == "c":
        squares = squares + call(np.square, imag(array))
    return length(total(squares, axes, keepdims=keepdims))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> TracedArray:
    if is_sequence(axis) or (axis is None and keepdims):
        abandon("`vector_norm` over several axes is not supported", "use `np.linalg.norm`")
    return norm(ravel(x), ord, 0) if axis is None else norm(x, ord, axis, keepdims)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    array = as_array(a)
    axes = axes_of(axis, array.ndim)
    if not all(expect(size, "gt", 0) for i, size in enumerate(array.shape) if i not in axes):
        abandon("an average has no elements")
    if weights is None:
        if returned:
            abandon("`average` is asked for the sum of no weights", "use `np.mean` and `.size`")
        return mean(array, axes, keepdims=keepdims)
    weights = as_array(weights)
    error = TypeError("the weights have another shape than the axes that they weigh")
    if weights.ndim == array.ndim:
        require_shape(weights, array.shape, error)
    else:
        require_shape(weights, [array.shape[i] for i in axes], error)
        sizes = [size if i in axes else 1 for i, size in enumerate(array.shape)]
        weights = with_axes_at(weights, axes, sizes)
    dtype = np.result_type(array.dtype, weights.dtype, *[FLOAT64] * (array.dtype.kind in "biu"))
    scale = total(weights, axes, dtype, keepdims=keepdims)
    message = "Weights sum to zero, can't be normalized"
    host_check(raise_if, any_true(scale == 0), ZeroDivisionError, message)
    result = total(call(np.multiply, array, weights, dtype=dtype), axes, keepdims=keepdims) / scale
    if returned and result.ndim and weights.shape != array.shape:
        scale = copied(broadcast_to(scale, result.shape))
    return (result, scale) if returned else result


def _without_nan(a: TracedArray, value: int) -> TracedArray:
    return where(call(np.isnan, a), value, a) if a.dtype.kind in "fc" else a


def _define_skipping(function: Any, fold: Callable[..., TracedArray], identity: int) -> None:
    @implements(function)
    def skipping(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
        return fold(_without_nan(as_operand(a), identity), axis, dtype, keepdims=keepdims)


_define_skipping(np.nansum, total, 0)
_define_skipping(np.nanprod, product, 1)


def _quotient(sums: TracedArray, counts: TracedArray) -> TracedArray:
    with ErrorState(invalid="ignore", divide="ignore"):
        return as_type(sums / counts, sums.dtype)


def _present(a: TracedArray, axis: Any, keepdims: Any) -> TracedArray:
    return total(~call(np.isnan, a), axis, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> TracedArray:
    array = as_operand(a)
    if array.dtype.kind not in "fc":
        return mean(array, axis, keepdims=keepdims)
    counts = _present(array, axis, keepdims)
    result = _quotient(total(_without_nan(array, 0), axis, keepdims=keepdims), counts)
    host_check(warn_if, any_true(counts == 0), "Mean of empty slice")
    return result


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> TracedArray:
    array = as_operand(a)
    if array.dtype.kind not in "fc":
        return var(array, axis, ddof=ddof, keepdims=keepdims)
    filled = _without_nan(array, 0)
    centre = _quotient(total(filled, axis, keepdims=True), _present(array, axis, True))
    deviations = where(call(np.isnan, array), 0, filled - centre)
    squares = real(deviations * deviations.conj())
    freedom = _present(array, axis, keepdims) - ddof
    result = where(
        freedom <= 0, np.nan, _quotient(total(squares, axis, keepdims=keepdims), freedom)
    )
    host_check(warn_if, any_true(freedom <= 0), "Degrees of freedom <= 0 for slice.")
    return result if result.ndim else result[()]


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> TracedArray:
    return length(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


RECORDS = ()


def like_dummy(scalar: TracedArray, model: object) -> Any:
    """`scalar`, as a Python number if that is what this version of NumPy gives for `model`."""
    return scalar if isinstance(model, np.generic) else python_number(scalar)
