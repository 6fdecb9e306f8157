"""Reductions that are made of others: norms, weighted means, and those that skip NaN."""

from __future__ import annotations

from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import broadcast_to, ravel, size_of, transpose
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.functions import imag, real
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.linalg.products import dot, suits_blas
from anyshape._ops.lowering.arguments import ArrayLike, Axes, DTypeLike, Shape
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
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes, not_empty
from anyshape._ops.rules.names import reduced_names
from anyshape._ops.rules.vjp import Pullback, differentiated_as, xp
from anyshape._ops.statistics.reductions import (
    any_true,
    largest,
    length,
    mean,
    reduce,
    smallest,
    total,
    var,
)
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number, pinned
from anyshape._tracer.values.symbolic import expect, is_data_dependent


def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> TracedArray:
    ends = (fold(a, axis, keepdims=keepdims) for fold in (largest, smallest))
    return call(np.subtract, *ends)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> object:
    count = total(as_type(as_operand(a), BOOL), axis, keepdims=keepdims)
    # Older versions of NumPy give the whole count as a Python int.
    is_python = axis is None and not keepdims and not isinstance(np.count_nonzero([1]), np.generic)
    return python_number(count) if is_python else count


def _norm_shape(x: Operand, ord: float | str | None, axis: Axes, keepdims: bool) -> Shape:
    return folded_shape(x, axis, keepdims)


def _as_vector(array: TracedArray) -> TracedArray | None:
    """The elements in memory order, if that takes no copy. Other layouts get other plans."""
    if array.ndim == 1:
        return array
    for order in "CF":
        answer = array.ask(order)
        if answer.example is not None and answer.guard():
            return reshaped(array if order == "C" else transpose(array), [size_of(array)])
    return None


def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> TracedArray:
    array, ord = as_array(x), pinned(ord)
    axes = axes_of(axis, array.ndim)
    probe(np.linalg.norm, array, ord, None if axis is None else axes)
    array = array if array.dtype.kind in "fc" else as_type(array, FLOAT64)
    is_euclidean = ord in (None, "fro") or (ord == 2 and len(axes) == 1)
    # The largest of no elements depends on NumPy's version, so the host takes a size from data.
    orders = (1,) if any(is_data_dependent(array.shape[i]) for i in axes) else (1, np.inf)
    # BLAS reads the parts of complex numbers faster than a fused loop does.
    is_numpys = array.dtype.char == "e" or (array.dtype.kind == "c" and axis is None)
    if is_numpys or not (is_euclidean or (len(axes) == 1 and ord in orders)):
        return on_host(np.linalg.norm, _norm_shape)(array, ord, axis, keepdims)  # type: ignore[no-any-return]
    if not is_euclidean:
        return (total if ord == 1 else largest)(call(np.absolute, array), axes, keepdims=keepdims)
    is_whole = array.ndim and axis is None and not keepdims and suits_blas(array)
    if is_whole and (vector := _as_vector(array)) is not None:
        return length(differentiated_as(dot(vector, vector), lambda a: total(a**2), array))
    squares = call(np.square, real(array))
    if array.dtype.kind == "c":
        squares = squares + call(np.square, imag(array))
    return length(total(squares, axes, keepdims=keepdims))


def _norm_vjp(back: Pullback, x: TracedArray, ord: Any, axis: Axes, keepdims: bool) -> None:
    def of_vectors(x: TracedArray, order: float, axis: Axes) -> object:
        if abs(order) == np.inf:
            return (xp.max if order > 0 else xp.min)(abs(x), axis)
        return length((abs(x) ** order).sum(axis), order)

    def equivalent(x: TracedArray) -> object:
        axes = axes_of(axis, x.ndim)
        if len(axes) == 1 or ord in (None, "fro"):
            return of_vectors(x, ord if len(axes) == 1 and ord else 2, axes)
        matrices = xp.moveaxis(x, axes, (-2, -1))
        if ord == "nuc":
            return xp.linalg.svdvals(matrices).sum(-1)
        is_spectral = abs(ord) == 2
        sizes = (
            xp.linalg.svdvals(matrices) if is_spectral else abs(matrices).sum(-1 - (abs(ord) == 1))
        )
        return of_vectors(sizes, ord * np.inf, -1)

    if ord == 0:
        back.ignores(x)
    else:
        back.through(equivalent, x)


def _norm_demands(x: ArrayLike, ord: object = None, *args: object, **kwargs: object) -> None:
    if ord is not None:
        not_empty(x)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float | str | None = 2
) -> TracedArray:
    if is_sequence(axis) or (axis is None and keepdims):
        abandon("`vector_norm` over several axes is not supported", "use `np.linalg.norm`")
    return norm(ravel(x), ord, 0) if axis is None else norm(x, ord, axis, keepdims)


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> object:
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


def _skipping_nan(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
) -> TracedArray:
    return reduce(ufunc, _without_nan(as_operand(a), ufunc.identity), axis, dtype, None, keepdims)


def _quotient(sums: TracedArray, counts: TracedArray) -> TracedArray:
    with ErrorState(invalid="ignore", divide="ignore"):
        return as_type(sums / counts, sums.dtype)


def _count_numbers(a: TracedArray, axis: Axes, keepdims: bool) -> TracedArray:
    return total(~call(np.isnan, a), axis, keepdims=keepdims)


def nanmean(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> TracedArray:
    array = as_operand(a)
    if array.dtype.kind not in "fc":
        return mean(array, axis, keepdims=keepdims)
    counts = _count_numbers(array, axis, keepdims)
    result = _quotient(total(_without_nan(array, 0), axis, keepdims=keepdims), counts)
    host_check(warn_if, any_true(counts == 0), "Mean of empty slice")
    return result


def nanvar(
    a: ArrayLike, axis: Axes = None, *, ddof: Number = 0, keepdims: bool = False
) -> TracedArray:
    array = as_operand(a)
    if array.dtype.kind not in "fc":
        return var(array, axis, ddof=ddof, keepdims=keepdims)
    filled = _without_nan(array, 0)
    centre = _quotient(total(filled, axis, keepdims=True), _count_numbers(array, axis, True))
    deviations = where(call(np.isnan, array), 0, filled - centre)
    squares = real(deviations * deviations.conj())
    freedom = _count_numbers(array, axis, keepdims) - ddof
    variance = _quotient(total(squares, axis, keepdims=keepdims), freedom)
    result = where(freedom <= 0, np.nan, variance)
    host_check(warn_if, any_true(freedom <= 0), "Degrees of freedom <= 0 for slice.")
    return result if result.ndim else result[()]


def nanstd(
    a: ArrayLike, axis: Axes = None, *, ddof: Number = 0, keepdims: bool = False
) -> TracedArray:
    return length(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


_reduction = partial(Function, demands=any_sizes, names=reduced_names)

RECORDS = (
    _reduction(np.ptp, lower=ptp, demands=not_empty),
    _reduction(np.count_nonzero, lower=count_nonzero),
    _reduction(np.linalg.norm, lower=norm, vjp=_norm_vjp, demands=_norm_demands),
    Function(np.linalg.vector_norm, lower=vector_norm, names=reduced_names),
    Function(np.average, lower=average, names=reduced_names),
    _reduction(np.nansum, lower=partial(_skipping_nan, np.add)),
    _reduction(np.nanprod, lower=partial(_skipping_nan, np.multiply)),
    _reduction(np.nanmean, lower=nanmean),
    _reduction(np.nanvar, lower=nanvar),
    _reduction(np.nanstd, lower=nanstd),
)
