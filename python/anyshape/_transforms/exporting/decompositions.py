"""Host calls written in NumPy that compiles. Each is traced, and translated in place of the call.

A function has the parameters of NumPy's, as far as it supports them. Its result is cast to the
dtype of NumPy's, and squeezed if that is a scalar.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np

Array = Any
"""An array or a number. It is a proxy, which has no use for NumPy's overloads."""


def _inexact(a: Array) -> Array:
    return a.astype(np.result_type(a.dtype, np.float64))


# Linear algebra, on stacks of matrices


def _eliminated(a: Array, b: Array) -> tuple[Array, Array]:
    """`a` beside `b` in upper triangular form, with partial pivoting, and the sign of the swaps."""
    rows = _inexact(np.concatenate([a, b], -1))
    index, sign = np.arange(a.shape[-1]), np.ones((*a.shape[:-2], 1))
    for k in range(a.shape[-1]):
        best = np.argmax(np.where(index >= k, np.abs(rows[..., k]), -1.0), -1, keepdims=True)
        is_best = (index == best)[..., None]
        pivot = np.where(is_best, rows, 0.0).sum(-2, keepdims=True)
        rows = np.where(is_best, rows[..., k, None, :], rows)
        sign = np.where(best == k, sign, -sign)
        factors = rows[..., k, None] / np.where(pivot[..., k, None] == 0, 1.0, pivot[..., k, None])
        rows = np.where(index[:, None] > k, rows - factors * pivot, rows)
        rows = np.where(index[:, None] == k, pivot, rows)
    return rows, sign[..., 0]


def _diagonal(rows: Array) -> Array:
    index = np.arange(rows.shape[-2])
    return rows[..., index, index]


def solve(a: Array, b: Array) -> Array:
    sides = b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], sides.shape[:-2])
    a, sides = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, sides))
    rows, _ = _eliminated(a, sides)
    count = a.shape[-1]
    if np.any(_diagonal(rows) == 0):
        raise ValueError("Singular matrix")
    x, index = rows[..., count:].copy(), np.arange(count)[:, None]
    for k in range(count - 1, -1, -1):
        row = x[..., k, None, :] / rows[..., k, None, k, None]
        x = np.where(index < k, x - rows[..., k, None] * row, np.where(index == k, row, x))
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Array) -> Array:
    return solve(a, np.eye(a.shape[-1]))


def det(a: Array) -> Array:
    rows, sign = _eliminated(a, a[..., :0])
    return sign * _diagonal(rows).prod(-1) + 0.0


def slogdet(a: Array) -> tuple[Array, Array]:
    rows, sign = _eliminated(a, a[..., :0])
    return sign * np.sign(_diagonal(rows)).prod(-1) + 0.0, np.log(np.abs(_diagonal(rows))).sum(-1)


def cholesky(a: Array) -> Array:
    rest, index = _inexact(a), np.arange(a.shape[-1])
    lower = np.zeros_like(rest)
    for k in range(a.shape[-1]):
        if np.any(rest[..., k, k] <= 0):
            raise ValueError("Matrix is not positive definite")
        column = np.where(index >= k, rest[..., k] / np.sqrt(rest[..., k, k, None]), 0.0)
        lower[..., k] = column
        rest = rest - column[..., :, None] * column[..., None, :]
    return lower


def kron(a: Array, b: Array) -> Array:
    a, b = a[(None,) * (b.ndim - a.ndim)], b[(None,) * (a.ndim - b.ndim)]
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * a.ndim]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


# Searching


def _precedes(a: Array, b: Array) -> Array:
    """In the order of a sort, which has NaNs last."""
    return (a < b) | ((b != b) & (a == a))


def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    shape, v = np.shape(v), np.ravel(v)
    low, high = np.zeros(v.shape, np.intp), np.full(v.shape, a.shape[0])
    while np.any(low < high):
        middle = (low + high) >> 1
        probe = a[np.minimum(middle, a.shape[0] - 1)]
        is_after = _precedes(probe, v) if side == "left" else ~_precedes(v, probe)
        low = np.where(is_after & (low < high), middle + 1, low)
        high = np.where(is_after, high, middle)
    return low.reshape(shape)


def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    side, rises = "left" if right else "right", np.all(bins[:-1] <= bins[1:])
    if ~(rises | np.all(bins[:-1] >= bins[1:])):
        raise ValueError("bins must be monotonically increasing or decreasing")
    found = np.searchsorted(np.where(rises, bins, bins[::-1]), x, side)  # type: ignore[call-overload]
    return np.where(rises, found, bins.shape[0] - found)


def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, points = _inexact(np.asarray(x)), _inexact(np.stack([xp, fp]))
    xp, fp = points[0].real, points[1]
    before = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    after = np.minimum(before + 1, xp.shape[0] - 1)
    slope = (fp[after] - fp[before]) / (xp[after] - xp[before])
    y = slope * (x - xp[before]) + fp[before]
    y = np.where(np.isnan(y), slope * (x - xp[after]) + fp[after], y)
    y = np.where(np.isnan(y) & (fp[before] == fp[after]), fp[before], y)
    y = np.where(x == xp[before], fp[before], y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    y = np.where(x > xp[-1], fp[-1] if right is None else right, y)
    return np.where(np.isnan(x) & (np.asarray(xp.shape[0]) > 1), x, y)


def isin(
    element: Array, test_elements: Array, assume_unique: bool = False, invert: bool = False
) -> Array:
    found = np.asarray(element)[..., None] == np.ravel(test_elements)
    return ~found.any(-1) if invert else found.any(-1)


def unique(
    ar: Array, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> list[Array]:
    order = np.argsort(ar, None, "stable")
    rising, index = np.ravel(ar)[order], np.arange(ar.size)
    is_first = _precedes(np.roll(rising, 1), rising) | (index == 0)
    starts = np.nonzero(is_first)[0]
    results = [rising[starts], order[starts]] if return_index else [rising[starts]]
    if return_inverse:
        inverse = np.empty_like(order)
        inverse[order] = np.cumsum(is_first) - 1
        results.append(inverse.reshape(ar.shape))
    if return_counts:
        following = np.roll(starts, -1)
        results.append(np.where(following > starts, following, ar.size) - starts)
    return results


def repeat(a: Array, repeats: Array, axis: int | None = None) -> Array:
    a, axis = (np.ravel(a), 0) if axis is None else (a, axis)
    counts = np.broadcast_to(repeats, (a.shape[axis],)).astype(np.intp)
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    return np.take(a, np.searchsorted(np.cumsum(counts), np.arange(counts.sum()), "right"), axis)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> Array:
    return np.nonzero(np.arange(n)[:, None] + k <= np.arange(n if m is None else m))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> Array:
    return np.nonzero(np.arange(n)[:, None] + k >= np.arange(n if m is None else m))


# Statistics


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


def quantile(a: Array, q: Array, axis: Any = None) -> Array:
    rows, q = _sorted_rows(a, axis)[0], _inexact(np.asarray(q))
    if ~np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    place = q * (rows.shape[0] - 1)
    before = np.floor(place).astype(np.intp)
    low, high = rows[before], rows[np.minimum(before + 1, rows.shape[0] - 1)]
    share = np.asarray(place - before)[(..., *[None] * (rows.ndim - 1))]
    between = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return np.where(np.isnan(rows[-1]), np.nan, between)


def percentile(a: Array, q: Array, axis: Any = None) -> Array:
    return quantile(a, np.asarray(q) / 100, axis)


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
    rows = _inexact(np.concatenate([np.atleast_2d(x if rowvar else x.T) for x in given]))
    centred = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return centred @ np.conj(centred.T) * (1 / np.maximum(freedom, 0.0))


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    matrix = cov(x, y, rowvar)
    spread = np.sqrt(np.diagonal(matrix))
    return np.clip(matrix / spread[:, None] / spread, -1, 1)


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    sizes = np.abs(x) if x.dtype.kind in "fc" else np.abs(_inexact(x))
    if ord is None or ord == "fro":
        return np.sqrt(np.sum(sizes * sizes, axes, keepdims=keepdims))
    if len(axes) == 1 and ord != 0 and abs(ord) != np.inf:
        return np.sum(sizes**ord, axes, keepdims=keepdims) ** (1 / ord)
    if len(axes) == 1 and ord == 0:
        return np.sum(sizes != 0, axes, keepdims=keepdims)
    if len(axes) == 2:
        # Those that need singular values raise here, and so have no translation.
        sizes = sizes.sum(axes[(1, np.inf).index(abs(ord))], keepdims=True)
    if ord > 0:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    return np.min(sizes, axes, keepdims=keepdims)


# Derivatives


def carried(x: Array, terms: Array, axis: int) -> Array:
    """The sums `terms[i] + x[i + 1] * sums[i + 1]`, which derivatives of `cumprod` need."""
    sums, factors = np.moveaxis(terms, axis, -1), np.roll(np.moveaxis(x, axis, -1), -1, -1)
    reach, count = 1, sums.shape[-1]
    while reach < count:
        further = sums + factors * np.roll(sums, -reach, -1)
        sums = np.where(np.arange(count) + reach < count, further, sums)
        factors, reach = factors * np.roll(factors, -reach, -1), 2 * reach
    return np.moveaxis(sums, -1, axis)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "anyshape.carried": carried,
    **{
        f"numpy.linalg.{each.__name__}": each for each in (cholesky, det, inv, norm, slogdet, solve)
    },
    **{
        f"numpy.{each.__name__}": each
        for each in (
            *(digitize, interp, isin, kron, repeat, searchsorted, unique),
            *(
                corrcoef,
                cov,
                median,
                nanmax,
                nanmin,
                percentile,
                quantile,
                tril_indices,
                triu_indices,
            ),
        )
    },
    "numpy.argwhere": lambda a: np.stack(np.nonzero(a), 1),
    "numpy.fix": lambda x: np.trunc(x),
    "numpy.flatnonzero": lambda a: np.nonzero(np.ravel(a)),
}
