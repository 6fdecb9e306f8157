"""Order statistics, histograms, covariances and fits."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.hosted import hosted
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import data_dependent_size
from anyshape._ops.lowering.host_functions import Count, Operand, dims
from anyshape._ops.lowering.host_shapes import folded_shape, length, refuse_empty, resized
from anyshape._ops.lowering.operands import as_operand, is_sequence
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size, is_int


@hosted(np.cumsum, np.nancumsum, method="cumsum")
@hosted(np.cumprod, np.nancumprod, method="cumprod")
def _cumulative(a: Operand, axis: Any = None, dtype: Any = None, out: Any = None) -> Shape:
    return resized(a, axis, length(a, axis))


@hosted(np.nanmax, np.nanmin, np.nanargmax, np.nanargmin)
def _skipping_nan(a: Operand, axis: Any = None, *, keepdims: Any = False) -> Shape:
    return folded_shape(a, axis, keepdims)


@hosted(np.median, np.nanmedian)
def _median(a: Operand, axis: Any = None, *, keepdims: Any = False) -> Shape:
    return folded_shape(a, axis, keepdims)


@hosted(np.quantile, np.percentile)
def _quantile(
    a: Operand, q: Operand, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
) -> Shape:
    if as_operand(a).dtype.char in "ef":
        abandon("the dtype of a quantile of narrow floats depends on whether there is a NaN")
    return (*dims(q), *folded_shape(a, axis, keepdims))


@hosted(np.nanquantile, np.nanpercentile)
def _quantile_skipping_nan(
    a: Operand, q: Operand, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
) -> Shape:
    if dims(q) or as_operand(a).dtype != np.float64:
        refuse_empty(a)
    return _quantile(a, q, axis, keepdims=keepdims)


def _bin_count(bins: Any) -> Size:
    if type(bins) is str:
        return data_dependent_size()
    edges = as_operand(bins)
    if not (is_int(bins) or edges.ndim == 1):
        abandon("the number of bins depends on the contents of an array")
    refuse_empty(edges)
    return bins if is_int(bins) else edges.shape[0] - 1


@hosted(np.histogram)
def _histogram(
    a: Operand, bins: Count = 10, range: Count = None, density: Any = None, weights: Operand = None
) -> list[Shape]:
    if weights is not None or as_operand(a).dtype.kind not in "iuf":
        refuse_empty(a)
    count = _bin_count(bins)
    return [(count,), (count + 1,)]


@hosted(np.histogram2d)
def _histogram2d(
    x: Operand,
    y: Operand,
    bins: Count = 10,
    range: Count = None,
    density: Any = None,
    weights: Operand = None,
) -> list[Shape]:
    refuse_empty(x)
    is_pair = is_sequence(bins) and len(bins) == 2
    if not (is_pair or is_int(bins)):
        abandon("the bins of `histogram2d` are neither a number nor a pair")
    rows, columns = map(_bin_count, bins if is_pair else [bins] * 2)
    return [(rows, columns), (rows + 1,), (columns + 1,)]


def _variables(m: Operand, rowvar: Any) -> Size:
    if len(dims(m)) < 2:
        return int(m is not None)
    if not rowvar and dims(m)[0] == 1:
        abandon("how NumPy reads a single row depends on its version")
    return dims(m)[0 if rowvar else 1]


@hosted(np.corrcoef, extent=2)
def _corrcoef(x: Operand, y: Operand = None, rowvar: Any = True) -> Shape:
    if len(dims(x)) > 1:
        refuse_empty(x)
    count = _variables(x, rowvar) + _variables(y, rowvar)
    if count == 1 and len(dims(x)) > 1:
        abandon("the rank of the result is a special case for one variable")
    return () if count == 1 else (count, count)


@hosted(np.cov, extent=2)
def _cov(
    m: Operand, y: Operand = None, rowvar: Any = True, bias: Any = False, ddof: Count = None
) -> Shape:
    return _corrcoef(m, y, rowvar)


@hosted(np.polyfit, model_of=lambda x, y, deg, w=None: np.polyfit(x, y, 0, w=w))
def _polyfit(x: Operand, y: Operand, deg: Any, *, w: Operand = None) -> Shape:
    return (deg + 1, *dims(y)[1:])


RECORDS = ()
