"""Order statistics and covariances."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions.common import Array, inexact, named_in


def _sorted_rows(a: Array, axis: Any) -> tuple[Array, tuple[int, ...]]:
    """`a` with the folded axes as one, which is the first and is sorted, and those axes."""
    axes = tuple(range(a.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    moved = np.moveaxis(a, axes, tuple(range(len(axes))))
    count = 1
    for length in moved.shape[: len(axes)]:
        count *= length
    return np.sort(moved.reshape((count, *moved.shape[len(axes) :])), 0), axes


def median(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    rows, axes = _sorted_rows(a, axis)
    middle = rows[(rows.shape[0] - 1) // 2 : rows.shape[0] // 2 + 1].mean(0)
    middle = np.where(np.isnan(rows[-1:]).any(0), np.nan, middle)
    return np.expand_dims(middle, axes) if keepdims else middle


def nanmedian(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    rows, axes = _sorted_rows(a, axis)
    count = (rows == rows).sum(0, keepdims=True)
    low, high = (inexact(np.take_along_axis(rows, k // 2, 0)[0]) for k in (count - 1, count))
    middle = (low + high) / 2
    return np.expand_dims(middle, axes) if keepdims else middle


def _quantiles(a: Array, q: Array, axis: Any, keepdims: bool, skips_nans: bool) -> Array:
    (rows, axes), q = _sorted_rows(a, axis), inexact(np.asarray(q))
    if ~np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    last = np.maximum((rows == rows).sum(0) - 1, 0)
    place = q.reshape((q.size, *[1] * (rows.ndim - 1))) * last
    before = np.floor(place).astype(np.intp)
    low, high = (np.take_along_axis(rows, k, 0) for k in (before, np.minimum(before + 1, last)))
    share = place - before
    found = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    found = found if skips_nans else np.where(np.isnan(rows[-1]), np.nan, found)
    found = np.expand_dims(found, [at % a.ndim + 1 for at in axes]) if keepdims else found
    return found.reshape(q.shape + found.shape[1:])


def quantile(a: Array, q: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _quantiles(a, q, axis, keepdims, skips_nans=False)


def nanquantile(a: Array, q: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _quantiles(a, q, axis, keepdims, skips_nans=True)


def percentile(a: Array, q: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return quantile(a, np.asarray(q) / 100, axis, keepdims=keepdims)


def nanpercentile(a: Array, q: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return nanquantile(a, np.asarray(q) / 100, axis, keepdims=keepdims)


def _past_nans(extreme: Any, worst: float, a: Array, axis: Any, keepdims: bool) -> Array:
    if a.dtype.kind != "f":
        return extreme(a, axis, keepdims=keepdims)
    found = extreme(np.where(np.isnan(a), worst, a), axis, keepdims=keepdims)
    return np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, found)


def nanmax(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _past_nans(np.max, -np.inf, a, axis, keepdims)


def nanmin(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _past_nans(np.min, np.inf, a, axis, keepdims)


def cov(
    m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: Array = None
) -> Array:
    given = [m] if y is None else [m, y]
    rows = inexact(np.concatenate([np.atleast_2d(x if rowvar else x.T) for x in given]))
    centred = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return centred @ np.conj(centred.T) * (1 / np.maximum(freedom, 0.0))


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    matrix = cov(x, y, rowvar)
    spread = np.sqrt(np.diagonal(matrix))
    return np.clip(matrix / spread[:, None] / spread, -1, 1)


FUNCTIONS = {
    **named_in("numpy", corrcoef, cov, median, percentile, quantile),
    **named_in("numpy", nanmax, nanmedian, nanmin, nanpercentile, nanquantile),
}
