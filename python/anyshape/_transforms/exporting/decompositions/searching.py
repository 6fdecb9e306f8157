"""Searching in sorted arrays, and what is built on that."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions.common import Array, inexact, named_in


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
    x, points = inexact(np.asarray(x)), inexact(np.stack([xp, fp]))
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


def argwhere(a: Array) -> Array:
    return np.stack(np.nonzero(a), 1)


def flatnonzero(a: Array) -> Array:
    return np.nonzero(np.ravel(a))


FUNCTIONS = {
    **named_in("numpy", digitize, interp, isin, repeat, searchsorted, unique),
    **named_in("numpy", argwhere, flatnonzero, tril_indices, triu_indices),
}
