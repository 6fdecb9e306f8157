"""What the functions that a plan leaves to NumPy demand of their arguments' sizes.

A plan lets NumPy check, but a proof has to know. The table denies by default: a function that is
not in it leaves the proof undecided. A rule that asks too much does no harm, since a fault is only
reported once NumPy has confirmed it.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.indexing.subscripts import is_mask, slice_bounds, widths_of
from anyshape._ops.legacy.tables import legacy_demands
from anyshape._ops.lowering.host import count_of, raise_if
from anyshape._ops.lowering.operands import axes_of, axis_of
from anyshape._ops.python.conversions import sum_of
from anyshape._ops.rules.demands import (
    REGULAR,
    any_sizes,
    not_empty,
    require,
    require_index,
    require_indices,
    sizes_of,
)
from anyshape._tracer.trace import build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int
from anyshape._tracer.values.symbolic import expect, is_certain, to_sym

_PLAIN_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")


@legacy_demands(raise_if)
def _checked(*args: Any) -> str:
    return "that the data passes the check"


@legacy_demands(np.ufunc)
def _broadcastable(*operands: Any, **options: Any) -> None:
    build().broadcast_shapes([list(map(to_sym, sizes_of(operand))) for operand in operands])


@legacy_demands(np.percentile, np.quantile, np.nanpercentile, np.nanquantile)
def _quantile(a: Any, *args: Any, weights: Any = None, **kwargs: Any) -> object:
    not_empty(a)
    return None if weights is None else NotImplemented


@legacy_demands(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> object:
    if mode != "constant":
        not_empty(array)
    return NotImplemented if "stat_length" in options else None


@legacy_demands(np.linalg.norm)
def _norm(x: Any, ord: Any = None, *args: Any, **kwargs: Any) -> None:
    if ord is not None:
        not_empty(x)


@legacy_demands(
    np.fft.fft, "scipy.fft.fft", np.fft.ifft, "scipy.fft.ifft", np.fft.rfft, "scipy.fft.rfft"
)
def _transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> None:
    not_empty(a)
    if n is not None:
        require(n, "gt", 0, "a transform cannot have {} points")


@legacy_demands(np.fft.irfft, "scipy.fft.irfft")
def _doubling(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> None:
    _transform(a, 2 * (sizes_of(a)[axis] - 1) if n is None else n)


@legacy_demands(np.fft.fft2, "scipy.fft.fft2", np.fft.ifft2, "scipy.fft.ifft2", np.fft.rfft2)
@legacy_demands("scipy.fft.rfft2", np.fft.fftn, "scipy.fft.fftn", np.fft.ifftn, "scipy.fft.ifftn")
@legacy_demands(np.fft.rfftn, "scipy.fft.rfftn")
def _transforms(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> None:
    for n in s or [None]:
        _transform(a, n)


@legacy_demands(np.partition, np.argpartition)
def _partition(a: Any, kth: Any, axis: Any = -1) -> object:
    if not is_int(kth) or axis is None:
        return NotImplemented
    require_index(kth, sizes_of(a)[axis])
    return None


@legacy_demands(np.cov, np.corrcoef)
def _observations(m: Any, y: Any = None, *args: Any, **kwargs: Any) -> object:
    return None if y is None else NotImplemented


@legacy_demands(np.convolve, np.correlate)
def _vectors(a: Any, v: Any, mode: Any = None) -> None:
    not_empty(a)
    not_empty(v)


@legacy_demands("scipy.ndimage.convolve", "scipy.ndimage.correlate")
def _filter(input: Any, weights: Any, **options: Any) -> object:
    not_empty(weights)
    return None if len(sizes_of(input)) == len(sizes_of(weights)) else NotImplemented


@legacy_demands("scipy.signal.convolve", "scipy.signal.correlate")
def _signals(in1: Any, in2: Any, mode: Any = "full") -> None:
    _vectors(in1, in2)
    gaps = [m - n for m, n in zip(sizes_of(in1), sizes_of(in2), strict=True)]
    if mode == "valid" and len(gaps) > 1:
        for first, second in itertools.permutations(gaps, 2):
            if first > 0:
                require(second, "ge", 0, "neither input is the larger along every axis")


@legacy_demands(
    np.linalg.det, np.linalg.slogdet, np.linalg.eigh, np.linalg.eigvalsh, np.linalg.matrix_power
)
@legacy_demands("scipy.linalg.expm")
def _square(a: Any, *args: Any, **kwargs: Any) -> None:
    require(sizes_of(a)[-2], "eq", sizes_of(a)[-1], "the matrix is {} by {}, and must be square")


@legacy_demands(np.linalg.inv, "scipy.linalg.inv", np.linalg.cholesky, "scipy.linalg.cholesky")
@legacy_demands("scipy.linalg.cho_factor")
def _invertible(a: Any, *args: Any, **kwargs: Any) -> str:
    _square(a)
    return REGULAR


@legacy_demands(np.linalg.solve, "scipy.linalg.solve", "scipy.linalg.solve_triangular")
def _solve(a: Any, b: Any, *args: Any, **kwargs: Any) -> str:
    _square(a)
    rows = sizes_of(b)[-min(2, len(sizes_of(b)))]
    require(sizes_of(a)[-1], "eq", rows, "the matrix has {} rows, and the right-hand side {}")
    return REGULAR


@legacy_demands("scipy.linalg.cho_solve")
def _cho_solve(c: Any, lower: Any, b: Any, check_finite: Any) -> str:
    return _solve(c, b)


@legacy_demands("scipy.spatial.distance.cdist")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> object:
    if not (len(sizes_of(XA)) == len(sizes_of(XB)) == 2 and metric in _PLAIN_METRICS):
        return NotImplemented
    require(sizes_of(XA)[1], "eq", sizes_of(XB)[1], "the points have {} and {} coordinates")
    return None


@legacy_demands(np.linalg.svd, np.linalg.pinv)
def _any_matrix(a: Any, *args: Any, hermitian: Any = False, **kwargs: Any) -> object:
    return NotImplemented if hermitian or len(args) > 1 else None


@legacy_demands(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> None:
    require(
        sizes_of(a)[0], "eq", sizes_of(b)[0], "the matrix has {} rows, and the right-hand side {}"
    )


@legacy_demands(np.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> str:
    size = math.prod(sizes_of(a)[position] for position in axes_of(axis, len(sizes_of(a))))
    return require_indices(indices if mode == "raise" else 0, size)


@legacy_demands(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> str:
    if axis is not None:
        others = list(sizes_of(arr))
        others[axis_of(axis, len(others))] = 1
        build().broadcast_shapes([list(map(to_sym, each)) for each in (others, sizes_of(indices))])
    return _take(arr, indices, axis)


@legacy_demands(np.searchsorted, np.digitize)
def _lookup(a: Any, v: Any, side: Any = None, sorter: Any = None, right: Any = None) -> object:
    return None if sorter is None else NotImplemented


@legacy_demands(np.interp)
def _interp(x: Any, xp: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
    require(sizes_of(xp)[0], "eq", sizes_of(fp)[0], "there are {} points, and {} values")
    not_empty(xp)


@legacy_demands(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, w: Any = None) -> str:
    _interp(None, x, y)
    _interp(None, x, y if w is None else w)
    return REGULAR


@legacy_demands(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> object:
    if not is_int(bins) or weights is not None:
        return NotImplemented
    require(bins, "gt", 0, "a histogram cannot have {} bins")
    return None


@legacy_demands(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> None:
    require(minlength, "ge", 0, "`minlength` is {}")
    if weights is not None:
        require(sizes_of(x)[0], "eq", sizes_of(weights)[0], "there are {} values, and {} weights")


@legacy_demands(operator.getitem)
def _getitem(array: TracedArray, key: tuple[Any, ...]) -> str:
    axis, picks, note = 0, [], ""
    for item, width in zip(key, widths_of(key, array.ndim), strict=True):
        if is_mask(item):
            for size, covered in zip(item.shape, array.shape[axis:], strict=False):
                require(size, "eq", covered, "a mask of size {} indexes an axis of size {}")
            picks.append([to_sym(count_of(item))])
        elif type(item) is TracedArray:
            note = require_indices(item, array.shape[axis]) or note
            picks.append(list(map(to_sym, item.shape)))
        elif item is not None and item is not Ellipsis and type(item) is not slice:
            require_index(item, array.shape[axis])
        axis += width
    build().broadcast_shapes(picks)
    return note


@legacy_demands(operator.setitem, np.ufunc.at)
def _setitem(array: TracedArray, key: Any, value: Any = None) -> object:
    window, given = array[key].shape, sizes_of(value)
    if len(given) > len(window):
        return NotImplemented
    for size, wanted in zip(given[::-1], window[::-1], strict=False):
        if not is_certain(size, "eq", 1) and not expect(size, "eq", wanted):
            require(size, "eq", 1, "an axis of size {} cannot be assigned to one of another size")
    return None


@legacy_demands(
    np.sort, np.ndarray.sort, np.argsort, np.cumsum, np.cumprod, np.nancumsum, np.nancumprod
)
@legacy_demands(np.ufunc.accumulate, np.nonzero, np.flatnonzero, np.argwhere)
@legacy_demands(np.sum, np.prod, np.any, np.all, np.mean, np.var, np.std, np.nansum, np.nanprod)
@legacy_demands(np.nanmean, np.nanvar, np.nanstd, np.count_nonzero)
@legacy_demands(
    np.unique, np.isin, np.intersect1d, np.union1d, np.setdiff1d, np.round, round, np.kron
)
@legacy_demands(np.unwrap, np.linalg.svdvals, np.linalg.qr)
@legacy_demands(np.fix, sum_of, np.kaiser)
@legacy_demands(np.hanning, np.hamming, np.blackman, np.bartlett, np.triu_indices, np.tril_indices)
@legacy_demands(np.roll, slice_bounds)
# The tracer has already broadcast these, or leaves them to NumPy only for a scalar.
@legacy_demands(np.einsum, np.dot, np.inner, np.vdot, np.vecdot)
def _nothing_rule(*args: Any, **kwargs: Any) -> None:
    any_sizes(*args, **kwargs)


@legacy_demands(
    np.ufunc.reduce, np.max, np.min, np.argmax, np.argmin, np.nanmax, np.nanmin, np.nanargmax
)
@legacy_demands(np.nanargmin, np.ptp, np.median, np.nanmedian)
def _not_empty_rule(*args: Any, **kwargs: Any) -> None:
    not_empty(*args, **kwargs)
