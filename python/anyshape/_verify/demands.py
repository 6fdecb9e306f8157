"""What the functions that a plan leaves to NumPy demand of their arguments' sizes.

A plan lets NumPy check, but a proof has to know. The table denies by default: a function that is
not in it leaves the proof undecided. A rule that asks too much does no harm, since a fault is only
reported once NumPy has confirmed it.
"""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeVar, cast

from anyshape._numpy.host import count_of, raise_if
from anyshape._numpy.indexing import is_mask, slice_bounds, widths_of
from anyshape._numpy.operands import as_operand, axes_of, axis_of
from anyshape._numpy.scipy.table import public_name
from anyshape._originals import math, np
from anyshape._python.builtin import sum_of
from anyshape._trace.array import TracedArray
from anyshape._trace.computed import is_data, number_of
from anyshape._trace.context import build
from anyshape._trace.numbers import (
    Size,
    expect,
    float_apply,
    is_certain,
    is_int,
    pinned,
    raw,
    wrapped,
)
from anyshape._verify.builder import ProofBuilder

Rule = TypeVar("Rule", bound=Callable[..., Any])

_RULES: dict[object, Callable[..., Any]] = {}
"""For each function: a rule that raises unless the sizes will do.

It returns what it takes for granted of the data, if anything, or else `NotImplemented`.
"""
_REGULAR = "that the matrix is not singular"
_PLAIN_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")


def _demands(*functions: object) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _rule_of(function: Any) -> Callable[..., Any] | None:
    """All ufuncs share a rule, and so does each of their methods. SciPy has `public_name`."""
    owner = getattr(function, "__self__", None)
    if type(owner) is not np.ufunc:
        is_elementwise = type(function) is np.ufunc and not function.signature
        return _RULES.get(np.ufunc if is_elementwise else public_name(function) or function)
    if function == owner.reduce and owner.identity is not None:
        return _nothing
    return _RULES.get(getattr(np.ufunc, function.__name__))


def demand(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """Requires what a host call demands. Returns what it needs of the data; `None` if unknown."""
    if isinstance(function, partial):
        function, kwargs = function.func, {**function.keywords, **kwargs}
    owner = getattr(function, "__self__", None)
    if owner is sys.modules["math"] and not any(map(is_data, args)):
        _has_answer(function, list(map(number_of, args)))
        return ""
    rule = _rule_of(function)
    if (
        not rule
        and all(type(each) is TracedArray and not each.ndim for each in args)
        and not kwargs
    ):
        return ""
    note = rule(*args, **kwargs) if rule else NotImplemented
    return None if note is NotImplemented else note or ""


def _has_answer(function: Callable[..., float], numbers: list[Any]) -> None:
    """Raises wherever a function of `math` does, on numbers that come from no data."""
    if function is math.log:
        reduce(partial(float_apply, "truediv"), [float_apply("log", x) for x in numbers])
    elif function not in (math.asinh, math.cbrt, math.erf, math.erfc, math.hypot):
        function(*map(pinned, numbers))


def _shape(value: Any) -> tuple[Size, ...]:
    return () if value is None else as_operand(value).shape


def _index(index: Size, size: Size) -> None:
    _require(index, "lt", size, "index {} is out of bounds for an axis of size {}")
    _require(index, "ge", -size, "index {} is out of bounds, since the least is {}")


def _indices(indices: Any, size: Size) -> str:
    """Requires what can be known of an array of indices, and returns the rest as an assumption."""
    if is_int(indices):
        ends = [indices]
    else:
        extremes = cast(ProofBuilder, build()).extremes
        ends = list(map(wrapped, extremes.get(as_operand(indices).node, ())))
    _require(size, "gt", 0, "an axis that is indexed is empty")
    for end in ends:
        _index(end, size)
    return "" if ends else "that the indices are in range"


def _require(a: Size, comparison: str, b: Size, why: str) -> None:
    if not expect(a, comparison, b):
        raise ValueError(why.format(*(build().example(raw(size)) for size in (a, b))))


@_demands(np.sort, np.ndarray.sort, np.argsort, np.cumsum, np.cumprod, np.nancumsum, np.nancumprod)
@_demands(np.ufunc.accumulate, np.nonzero, np.flatnonzero, np.argwhere)
@_demands(np.sum, np.prod, np.any, np.all, np.mean, np.var, np.std, np.nansum, np.nanprod)
@_demands(np.nanmean, np.nanvar, np.nanstd, np.count_nonzero)
@_demands(np.unique, np.isin, np.intersect1d, np.union1d, np.setdiff1d, np.round, round, np.kron)
@_demands(np.unwrap, np.linalg.svdvals, np.linalg.qr)
@_demands(np.fix, sum_of, np.kaiser)
@_demands(np.hanning, np.hamming, np.blackman, np.bartlett, np.triu_indices, np.tril_indices)
@_demands(np.roll, slice_bounds)
# The tracer has already broadcast these, or leaves them to NumPy only for a scalar.
@_demands(np.einsum, np.dot, np.inner, np.vdot, np.vecdot)
def _nothing(*args: Any, **kwargs: Any) -> None: ...


@_demands(raise_if)
def _checked(*args: Any) -> str:
    return "that the data passes the check"


@_demands(np.ufunc)
def _broadcastable(*operands: Any, **options: Any) -> None:
    build().broadcast_shapes([list(map(raw, _shape(operand))) for operand in operands])


@_demands(np.ufunc.reduce, np.max, np.min, np.argmax, np.argmin, np.nanmax, np.nanmin, np.nanargmax)
@_demands(np.nanargmin, np.ptp, np.median, np.nanmedian)
def _not_empty(a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> None:
    for position in axes_of(axis, len(_shape(a))) if _shape(a) else ():
        _require(_shape(a)[position], "gt", 0, "an axis is empty")


@_demands(np.percentile, np.quantile, np.nanpercentile, np.nanquantile)
def _quantile(a: Any, *args: Any, weights: Any = None, **kwargs: Any) -> object:
    _not_empty(a)
    return None if weights is None else NotImplemented


@_demands(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> object:
    if mode != "constant":
        _not_empty(array)
    return NotImplemented if "stat_length" in options else None


@_demands(np.linalg.norm)
def _norm(x: Any, ord: Any = None, *args: Any, **kwargs: Any) -> None:
    if ord is not None:
        _not_empty(x)


@_demands(np.fft.fft, "scipy.fft.fft", np.fft.ifft, "scipy.fft.ifft", np.fft.rfft, "scipy.fft.rfft")
def _transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> None:
    _not_empty(a)
    if n is not None:
        _require(n, "gt", 0, "a transform cannot have {} points")


@_demands(np.fft.irfft, "scipy.fft.irfft")
def _doubling(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> None:
    _transform(a, 2 * (_shape(a)[axis] - 1) if n is None else n)


@_demands(np.fft.fft2, "scipy.fft.fft2", np.fft.ifft2, "scipy.fft.ifft2", np.fft.rfft2)
@_demands("scipy.fft.rfft2", np.fft.fftn, "scipy.fft.fftn", np.fft.ifftn, "scipy.fft.ifftn")
@_demands(np.fft.rfftn, "scipy.fft.rfftn")
def _transforms(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> None:
    for n in s or [None]:
        _transform(a, n)


@_demands(np.partition, np.argpartition)
def _partition(a: Any, kth: Any, axis: Any = -1) -> object:
    if not is_int(kth) or axis is None:
        return NotImplemented
    _index(kth, _shape(a)[axis])
    return None


@_demands(np.cov, np.corrcoef)
def _observations(m: Any, y: Any = None, *args: Any, **kwargs: Any) -> object:
    return None if y is None else NotImplemented


@_demands(np.convolve, np.correlate)
def _vectors(a: Any, v: Any, mode: Any = None) -> None:
    _not_empty(a)
    _not_empty(v)


@_demands("scipy.ndimage.convolve", "scipy.ndimage.correlate")
def _filter(input: Any, weights: Any, **options: Any) -> object:
    _not_empty(weights)
    return None if len(_shape(input)) == len(_shape(weights)) else NotImplemented


@_demands("scipy.signal.convolve", "scipy.signal.correlate")
def _signals(in1: Any, in2: Any, mode: Any = "full") -> None:
    _vectors(in1, in2)
    gaps = [m - n for m, n in zip(_shape(in1), _shape(in2), strict=True)]
    if mode == "valid" and len(gaps) > 1:
        for first, second in itertools.permutations(gaps, 2):
            if first > 0:
                _require(second, "ge", 0, "neither input is the larger along every axis")


@_demands(
    np.linalg.det, np.linalg.slogdet, np.linalg.eigh, np.linalg.eigvalsh, np.linalg.matrix_power
)
@_demands("scipy.linalg.expm")
def _square(a: Any, *args: Any, **kwargs: Any) -> None:
    _require(_shape(a)[-2], "eq", _shape(a)[-1], "the matrix is {} by {}, and must be square")


@_demands(np.linalg.inv, "scipy.linalg.inv", np.linalg.cholesky, "scipy.linalg.cholesky")
@_demands("scipy.linalg.cho_factor")
def _invertible(a: Any, *args: Any, **kwargs: Any) -> str:
    _square(a)
    return _REGULAR


@_demands(np.linalg.solve, "scipy.linalg.solve", "scipy.linalg.solve_triangular")
def _solve(a: Any, b: Any, *args: Any, **kwargs: Any) -> str:
    _square(a)
    rows = _shape(b)[-min(2, len(_shape(b)))]
    _require(_shape(a)[-1], "eq", rows, "the matrix has {} rows, and the right-hand side {}")
    return _REGULAR


@_demands("scipy.linalg.cho_solve")
def _cho_solve(c: Any, lower: Any, b: Any, check_finite: Any) -> str:
    return _solve(c, b)


@_demands("scipy.spatial.distance.cdist")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> object:
    if not (len(_shape(XA)) == len(_shape(XB)) == 2 and metric in _PLAIN_METRICS):
        return NotImplemented
    _require(_shape(XA)[1], "eq", _shape(XB)[1], "the points have {} and {} coordinates")
    return None


@_demands(np.linalg.svd, np.linalg.pinv)
def _any_matrix(a: Any, *args: Any, hermitian: Any = False, **kwargs: Any) -> object:
    return NotImplemented if hermitian or len(args) > 1 else None


@_demands(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> None:
    _require(_shape(a)[0], "eq", _shape(b)[0], "the matrix has {} rows, and the right-hand side {}")


@_demands(np.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> str:
    size = math.prod(_shape(a)[position] for position in axes_of(axis, len(_shape(a))))
    return _indices(indices if mode == "raise" else 0, size)


@_demands(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> str:
    if axis is not None:
        others = list(_shape(arr))
        others[axis_of(axis, len(others))] = 1
        build().broadcast_shapes([list(map(raw, each)) for each in (others, _shape(indices))])
    return _take(arr, indices, axis)


@_demands(np.searchsorted, np.digitize)
def _lookup(a: Any, v: Any, side: Any = None, sorter: Any = None, right: Any = None) -> object:
    return None if sorter is None else NotImplemented


@_demands(np.interp)
def _interp(x: Any, xp: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
    _require(_shape(xp)[0], "eq", _shape(fp)[0], "there are {} points, and {} values")
    _not_empty(xp)


@_demands(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, w: Any = None) -> str:
    _interp(None, x, y)
    _interp(None, x, y if w is None else w)
    return _REGULAR


@_demands(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> object:
    if not is_int(bins) or weights is not None:
        return NotImplemented
    _require(bins, "gt", 0, "a histogram cannot have {} bins")
    return None


@_demands(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> None:
    _require(minlength, "ge", 0, "`minlength` is {}")
    if weights is not None:
        _require(_shape(x)[0], "eq", _shape(weights)[0], "there are {} values, and {} weights")


@_demands(operator.getitem)
def _getitem(array: TracedArray, key: tuple[Any, ...]) -> str:
    axis, picks, note = 0, [], ""
    for item, width in zip(key, widths_of(key, array.ndim), strict=True):
        if is_mask(item):
            for size, covered in zip(item.shape, array.shape[axis:], strict=False):
                _require(size, "eq", covered, "a mask of size {} indexes an axis of size {}")
            picks.append([raw(count_of(item))])
        elif type(item) is TracedArray:
            note = _indices(item, array.shape[axis]) or note
            picks.append(list(map(raw, item.shape)))
        elif item is not None and item is not Ellipsis and type(item) is not slice:
            _index(item, array.shape[axis])
        axis += width
    build().broadcast_shapes(picks)
    return note


@_demands(operator.setitem, np.ufunc.at)
def _setitem(array: TracedArray, key: Any, value: Any = None) -> object:
    window, given = array[key].shape, _shape(value)
    if len(given) > len(window):
        return NotImplemented
    for size, wanted in zip(given[::-1], window[::-1], strict=False):
        if not is_certain(size, "eq", 1) and not expect(size, "eq", wanted):
            _require(size, "eq", 1, "an axis of size {} cannot be assigned to one of another size")
    return None
