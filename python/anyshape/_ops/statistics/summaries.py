"""Averages, the reductions that skip NaN, order statistics, histograms, covariances and fits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import broadcast_to
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.functions import real
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import ArrayLike, Axes, DTypeLike, Out, Shape
from anyshape._ops.lowering.host import host_check, raise_if, warn_if
from anyshape._ops.lowering.host_functions import (
    Operand,
    dims,
    folded_shape,
    refuse_empty,
)
from anyshape._ops.lowering.operands import (
    BOOL,
    FLOAT64,
    INT64,
    as_array,
    as_operand,
    as_type,
    axes_of,
    is_sequence,
    require_shape,
)
from anyshape._ops.lowering.scalars import python_number
from anyshape._ops.lowering.views import copied, reshaped, with_axes_at
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import (
    REGULAR,
    any_sizes,
    not_empty,
    require,
    require_points,
)
from anyshape._ops.rules.names import reduced_names, unnamed
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.statistics.reductions import (
    any_true,
    extremum_vjp,
    largest,
    mean,
    reduce,
    root_of,
    smallest,
    total,
    var,
)
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number, Size, is_int
from anyshape._tracer.values.symbolic import expect, new_size
from anyshape._tracer.vocabulary import Rules


def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> TracedArray:
    ends = (fold(a, axis, keepdims=keepdims) for fold in (largest, smallest))
    return call(np.subtract, *ends)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> object:
    count = total(as_type(as_operand(a), BOOL), axis, keepdims=keepdims)
    # Older versions of NumPy give the whole count as a Python int.
    is_python = axis is None and not keepdims and not isinstance(np.count_nonzero([1]), np.generic)
    return python_number(count) if is_python else count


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


def without_nan(a: TracedArray, value: int) -> TracedArray:
    return where(call(np.isnan, a), value, a) if a.dtype.kind in "fc" else a


def _skipping_nan(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
) -> TracedArray:
    return reduce(ufunc, without_nan(as_operand(a), ufunc.identity), axis, dtype, None, keepdims)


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
    result = _quotient(total(without_nan(array, 0), axis, keepdims=keepdims), counts)
    host_check(warn_if, any_true(counts == 0), "Mean of empty slice")
    return result


def nanvar(
    a: ArrayLike, axis: Axes = None, *, ddof: Number = 0, keepdims: bool = False
) -> TracedArray:
    array = as_operand(a)
    if array.dtype.kind not in "fc":
        return var(array, axis, ddof=ddof, keepdims=keepdims)
    filled = without_nan(array, 0)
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
    return root_of(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


_reduction = partial(Function, demands=any_sizes, names=reduced_names)


def _reduced(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Shape:
    return folded_shape(a, axis, keepdims)


def _extreme(a: Operand, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Shape:
    return folded_shape(a, axis, keepdims)


def _quantile(
    a: Operand, q: Operand, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Shape:
    if as_operand(a).dtype.char in "ef":
        abandon("the dtype of a quantile of narrow floats depends on whether there is a NaN")
    return (*dims(q), *folded_shape(a, axis, keepdims))


def _nanquantile(
    a: Operand, q: Operand, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Shape:
    if dims(q) or as_operand(a).dtype != np.float64:
        refuse_empty(a)
    return _quantile(a, q, axis, keepdims=keepdims)


def _linear_quantiles(a: TracedArray, q: TracedArray, axis: Axes) -> object:
    """The quantiles of the elements that are not NaN, in a form in which ties share a cotangent."""
    axes = axes_of(axis, a.ndim)
    moved = xp.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    kept = moved.shape[: a.ndim - len(axes)]
    rows = reshaped(moved, (1, math.prod(kept), math.prod(moved.shape[len(kept) :])))
    last, ordered = (rows == rows).sum(-1, keepdims=True) - 1, xp.sort(rows)
    place = reshaped(q, (q.size, 1, 1)) * last
    below = xp.floor(place).astype(INT64)

    def statistic(rank: TracedArray) -> TracedArray:
        is_it: TracedArray = rows == xp.take_along_axis(ordered, rank, -1)
        return total(where(is_it, rows, 0), -1, keepdims=True) / total(is_it, -1, keepdims=True)

    low, high = statistic(below), statistic(xp.minimum(below + 1, last))
    return low + (place - below) * (high - low)


def _median_vjp(back: Pullback, a: TracedArray, axis: Axes = None, keepdims: bool = False) -> None:
    back.discards()
    back.through(lambda a: _linear_quantiles(a, as_operand(0.5), axis), a)


def _quantile_vjp(
    back: Pullback, a: Operand, q: Operand, axis: Axes = None, method: str = "linear", **_: object
) -> None:
    whole = 100 if back.function in (np.percentile, np.nanpercentile) else 1
    if method == "linear":
        back.discards()
        back.through(lambda a, q: _linear_quantiles(a, as_operand(q) / whole, axis), a, q)


_host_reduction = partial(HostFunction, result=_reduced, demands=not_empty, names=reduced_names)
_QUANTILE = Rules(
    demands=lambda a, *args, **kwargs: not_empty(a),
    vjp=_quantile_vjp,
    names=lambda call: call.names("q").outer(reduced_names(call)),
)


def _bin_count(bins: object) -> Size:
    if type(bins) is str:
        return new_size()
    edges = as_operand(bins)
    if not (is_int(bins) or edges.ndim == 1):
        abandon("the number of bins depends on the contents of an array")
    refuse_empty(edges)
    return bins if is_int(bins) else edges.shape[0] - 1


def _histogram(
    a: Operand,
    bins: ArrayLike | str = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: Operand = None,
) -> list[Shape]:
    if weights is not None or as_operand(a).dtype.kind not in "iuf":
        refuse_empty(a)
    count = _bin_count(bins)
    return [(count,), (count + 1,)]


def _has_bins(
    a: Operand,
    bins: object = 10,
    range: object = None,
    density: object = None,
    weights: Operand = None,
) -> object:
    if not is_int(bins) or weights is not None:
        return NotImplemented
    require(bins, "gt", 0, "a histogram cannot have {} bins")
    return None


def _histogram2d(
    x: Operand,
    y: Operand,
    bins: Size | Sequence[ArrayLike] = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: Operand = None,
) -> list[Shape]:
    refuse_empty(x)
    pair: Any = [bins] * 2 if is_int(bins) else bins
    if not (is_sequence(pair) and len(pair) == 2):
        abandon("the bins of `histogram2d` are neither a number nor a pair")
    rows, columns = map(_bin_count, pair)
    return [(rows, columns), (rows + 1,), (columns + 1,)]


def _variables(m: Operand, rowvar: bool) -> Size:
    if len(dims(m)) < 2:
        return int(m is not None)
    if not rowvar and dims(m)[0] == 1:
        abandon("how NumPy reads a single row depends on its version")
    return dims(m)[0 if rowvar else 1]


def _corrcoef(x: Operand, y: Operand = None, rowvar: bool = True) -> Shape:
    if len(dims(x)) > 1:
        refuse_empty(x)
    count = _variables(x, rowvar) + _variables(y, rowvar)
    if count == 1 and len(dims(x)) > 1:
        abandon("the rank of the result is a special case for one variable")
    return () if count == 1 else (count, count)


def _cov(
    m: Operand, y: Operand = None, rowvar: bool = True, bias: bool = False, ddof: Size | None = None
) -> Shape:
    return _corrcoef(m, y, rowvar)


def _one_sample(m: Operand, y: Operand = None, *args: object, **kwargs: object) -> object:
    return None if y is None else NotImplemented


def _cov_vjp(
    back: Pullback,
    m: Operand,
    y: Operand = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Size | None = None,
) -> None:
    def equivalent(*samples: TracedArray | None) -> object:
        given = [x for x in samples if x is not None]
        rows = xp.concatenate([x if x.ndim == 2 and rowvar else xp.atleast_2d(x.T) for x in given])
        deviations = rows - rows.mean(1, keepdims=True)
        scatter = deviations @ deviations.T.conj()
        if back.function is np.cov:
            return scatter / (rows.shape[1] - (int(not bias) if ddof is None else ddof))
        spreads = xp.sqrt(xp.diagonal(scatter).real)
        return scatter / spreads / spreads[:, None]

    back.through(equivalent, m, y)


def _polyfit(x: Operand, y: Operand, deg: int, *, w: Operand = None) -> Shape:
    return (deg + 1, *dims(y)[1:])


def _polyfit_vjp(back: Pullback, x: TracedArray, y: Operand, deg: int, w: Operand = None) -> None:
    def fit(x: TracedArray, y: TracedArray, w: TracedArray | None) -> object:
        powers = xp.vander(x + 0.0, deg + 1)
        if w is not None:
            powers, y = powers * w[:, None], (y.T * w).T
        scales = xp.sqrt((powers * powers).sum(0))
        cutoff = x.shape[0] * float(np.finfo(np.result_type(x.dtype, 0.0)).eps)
        return (xp.linalg.lstsq(powers / scales, y, cutoff)[0].T / scales).T

    back.through(fit, x, y, w)


def _can_fit(x: Operand, y: Operand, deg: int, w: Operand = None) -> str:
    require_points(x, y)
    require_points(x, y if w is None else w)
    return REGULAR


RECORDS = (
    _reduction(np.ptp, lower=ptp, demands=not_empty),
    _reduction(np.count_nonzero, lower=count_nonzero),
    Function(np.average, lower=average, names=reduced_names),
    _reduction(np.nansum, lower=partial(_skipping_nan, np.add)),
    _reduction(np.nanprod, lower=partial(_skipping_nan, np.multiply)),
    _reduction(np.nanmean, lower=nanmean),
    _reduction(np.nanvar, lower=nanvar),
    _reduction(np.nanstd, lower=nanstd),
    _host_reduction(np.nanmax, np.nanmin, result=_extreme, vjp=extremum_vjp, is_holomorphic=True),
    _host_reduction(np.nanargmax, np.nanargmin),
    _host_reduction(np.median, np.nanmedian, vjp=_median_vjp, is_holomorphic=True),
    HostFunction(np.quantile, np.percentile, result=_quantile, **_QUANTILE),
    HostFunction(np.nanquantile, np.nanpercentile, result=_nanquantile, **_QUANTILE),
    HostFunction(np.histogram, result=_histogram, demands=_has_bins, names=unnamed),
    HostFunction(np.histogram2d, result=_histogram2d, names=unnamed),
    HostFunction(
        np.cov, result=_cov, extent=2, demands=_one_sample, vjp=_cov_vjp, is_holomorphic=True
    ),
    HostFunction(
        np.corrcoef,
        result=_corrcoef,
        extent=2,
        demands=_one_sample,
        vjp=_cov_vjp,
        is_holomorphic=True,
    ),
    HostFunction(
        np.polyfit,
        result=_polyfit,
        model_of=lambda x, y, deg, w=None: np.polyfit(x, y, 0, w=w),
        demands=_can_fit,
        vjp=_polyfit_vjp,
    ),
)
