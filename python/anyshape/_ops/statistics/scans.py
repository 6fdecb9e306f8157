"""Running sums, products and extremes, and sums of segments.

Most are the primitive `scan`, which takes elements in order as NumPy does. The host runs other
ufuncs and dtypes, and a call whose `out` needs a cast.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import size_of
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.arguments import ArrayLike, Axis, DTypeLike, Out, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import Operand, dims, length, on_host, resized
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import INT64, as_operand, as_type, axis_of, dtype_of
from anyshape._ops.lowering.out import can_hold, write_out
from anyshape._ops.lowering.probing import probe
from anyshape._ops.lowering.views import iota, reshaped, with_axes_at
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.names import along_axis_or_flat
from anyshape._ops.rules.vjp import Pullback, differentiated_as, xp
from anyshape._ops.statistics.summaries import without_nan
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.vocabulary import Lowering, Rules

_Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.floating[Any]]]"

_UFUNCS = {np.cumsum: np.add, np.cumprod: np.multiply}
_SKIPPING = {np.fmax: (np.maximum, -np.inf), np.fmin: (np.minimum, np.inf)}
"""For each ufunc that skips NaN, one that does not, and a value which never wins."""


def _scan_by(ufunc: np.ufunc, terms: TracedArray, axis: int) -> TracedArray:
    if ufunc in _SKIPPING:
        plain, worst = _SKIPPING[ufunc]
        if terms.dtype.kind != "f":
            return _scan_by(plain, terms, axis)
        is_nan = terms != terms
        best = _scan_by(plain, where(is_nan, worst, terms), axis)
        return where(_scan_by(np.logical_and, is_nan, axis), terms, best)
    current().costs.note_fused(is_scalar=False)
    result = TracedArray(build().scan(ufunc.__name__, terms.node, axis), terms.dtype)
    return note_call(ufunc.accumulate, [terms, axis], {}, result)


def _scanned(
    real: Callable[..., Any],
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axis | None,
    dtype: DTypeLike,
    out: Out,
) -> TracedArray | None:
    """`real(a, axis, dtype, out)`, which is a scan by `ufunc`, if that has a kernel."""
    array, axis = as_operand(a), pinned(axis)
    wanted = dtype_of(probe(real, array, axis, dtype).dtype)
    is_usual = wanted.kind == "b" or np.can_cast(array.dtype, wanted, "same_kind")
    name = (_SKIPPING[ufunc][0] if ufunc in _SKIPPING else ufunc).__name__
    shape = [size_of(array)] if axis is None else array.shape
    if not (
        array.ndim and is_usual and _core.can_scan(name, wanted) and can_hold(out, wanted, shape)
    ):
        return None
    terms = as_type(array, wanted)
    if axis is None:
        terms = reshaped(terms, shape)
    return write_out(_scan_by(ufunc, terms, axis_of(0 if axis is None else axis, terms.ndim)), out)


def _running(real: Callable[..., Any]) -> Lowering:
    def running(
        a: ArrayLike, axis: Axis | None = None, dtype: DTypeLike = None, out: Out = None
    ) -> object:
        result = _scanned(real, _UFUNCS[real], a, axis, dtype, out)
        return on_host(real, _scan)(a, axis, dtype, out=out) if result is None else result

    return running


def _skipping_nan(real: Callable[..., Any]) -> Lowering:
    plain = np.cumsum if real is np.nancumsum else np.cumprod

    def running(
        a: ArrayLike, axis: Axis | None = None, dtype: DTypeLike = None, out: Out = None
    ) -> object:
        terms = without_nan(as_operand(a), _UFUNCS[plain].identity)
        return _running(plain)(terms, axis, dtype, out)

    return running


def _accumulating(real: Any) -> Lowering:
    def accumulate(
        array: ArrayLike, axis: Axis = 0, dtype: DTypeLike = None, out: Out = None
    ) -> object:
        is_plain = type(pinned(axis)) is int
        result = _scanned(real, real.__self__, array, axis, dtype, out) if is_plain else None
        return on_host(real, _accumulate)(array, axis, dtype, out=out) if result is None else result

    return accumulate


def _scan(a: Operand, axis: Axis | None = None, dtype: DTypeLike = None, out: Out = None) -> Shape:
    return resized(a, axis, length(a, axis))


def _accumulate(array: Operand, axis: Axis = 0, dtype: DTypeLike = None, out: Out = None) -> Shape:
    return dims(array)


def _sums_from_the_end(terms: TracedArray, axis: int) -> TracedArray:
    sums: TracedArray = xp.flip(xp.cumsum(xp.flip(terms, axis), axis), axis)
    return sums


def _of_products(x: TracedArray, g: TracedArray, axis: int) -> TracedArray:
    """The cotangent of `x`, given that of its running products.

    Each factor is divided out of the products that hold it. Zeros cannot be, so they are set apart.
    Products that underflow are computed again at a larger scale, since their slopes may not.
    """
    is_zero, tiny = x == 0, float(np.finfo(x.dtype).tiny)
    factors, zeros, boost = where(is_zero, 1, x), xp.cumsum(is_zero, axis), tiny**-0.5
    products = xp.cumprod(factors, axis)
    is_tiny = abs(products) < tiny
    is_first = is_tiny & (xp.cumsum(is_tiny, axis) == 1)
    boosted = xp.cumprod(where(is_first, factors * boost * boost, factors), axis)

    def after(is_counted: TracedArray, products: TracedArray) -> TracedArray:
        return _sums_from_the_end(where(is_counted, g * products, 0), axis)

    usual = after((zeros == 0) & ~is_tiny, products) / factors
    small = after((zeros == 0) & is_tiny, boosted) / (factors * boost) / boost
    return where(is_zero, after(zeros == 1, products), usual + small)


def _carried(x: _Floats, terms: _Floats, axis: int) -> object:
    """The sums `terms[i] + x[i + 1] * sums[i + 1]`, by doubling the reach of each."""
    sums, factors = np.moveaxis(terms, axis, 0).copy(), np.moveaxis(x, axis, 0)[1:]
    reach = 1
    with np.errstate(all="ignore"):
        while reach < len(sums):
            sums[:-reach] += factors * sums[reach:]
            factors, reach = factors[:-reach] * factors[reach:], 2 * reach
    return np.moveaxis(sums, 0, axis)


def _carry(x: TracedArray, terms: TracedArray, axis: int) -> TracedArray:
    return host_call(_carried, [x, terms, axis], {}, [Result(terms.dtype, terms.shape)])[0]


def _delayed(x: TracedArray, first: int, axis: int) -> TracedArray:
    """`x` one place later along `axis`, after a new `first` element."""
    return where(
        with_axes_at(iota(x.shape[axis]), [axis], x.shape) == 0, first, xp.roll(x, 1, axis)
    )


def _carried_vjp(back: Pullback, x: TracedArray, terms: TracedArray, axis: int) -> None:
    backwards = _delayed(xp.flip(x, axis), 0, axis)
    of_terms = xp.flip(_carry(backwards, xp.flip(back.g, axis), axis), axis)
    back.add(terms, of_terms)
    back.add(x, _delayed(of_terms, 0, axis) * back.y)


def _undivided(x: TracedArray, g: TracedArray, axis: int) -> TracedArray:
    """As `_of_products`, with no division: that would cancel in a second derivative."""
    return _delayed(xp.cumprod(x, axis), 1, axis) * _carry(x, g, axis)


def _scan_vjp(
    back: Pullback, a: TracedArray, axis: Axis | None = None, *args: object, **kwargs: object
) -> None:
    x = reshaped(a, back.y.shape) if axis is None or not a.ndim else a
    axis = axis_of(axis or 0, x.ndim)
    if back.function in (np.cumsum, np.add.accumulate):
        term = _sums_from_the_end(back.g, axis)
    else:
        x, g = as_type(x, back.y.dtype), back.g
        term = differentiated_as(_of_products(x, g, axis), partial(_undivided, axis=axis), x, g)
    back.add(a, reshaped(term, a.shape))


def _running_best_vjp(
    back: Pullback, a: TracedArray, axis: Axis = 0, *args: object, **kwargs: object
) -> None:
    axis = axis_of(axis, a.ndim)
    places = with_axes_at(xp.arange(a.shape[axis]), [axis], a.shape)
    latest = xp.maximum.accumulate(where(a == back.y, places, 0), axis)
    back.discards()
    back.through(lambda a: xp.take_along_axis(a, latest, axis), a)


def _reduceat(array: Operand, indices: Operand, axis: Axis = 0, dtype: DTypeLike = None) -> Shape:
    return resized(array, axis, *dims(indices))


def _sums_at_vjp(
    back: Pullback, a: TracedArray, starts: TracedArray, axis: Axis = 0, dtype: DTypeLike = None
) -> None:
    """Segments may overlap, so each cotangent is added to every element of its own segment."""
    g, size, starts = xp.moveaxis(back.g, axis, 0), a.shape[axis], starts.astype(INT64)
    counts = xp.maximum(xp.append(starts, size)[1:] - starts, 1)
    owners = xp.repeat(xp.arange(g.shape[0]), counts)
    places = xp.arange(owners.size) + (starts + counts - xp.cumsum(counts))[owners]
    totals = xp.zeros((size, *g.shape[1:]), g.dtype)
    xp.add.at(totals, places, g[owners])
    back.discards()
    back.add(a, xp.moveaxis(totals, 0, axis))


_SCAN = Rules(demands=any_sizes, vjp=_scan_vjp, is_holomorphic=True, names=along_axis_or_flat)


RECORDS = (
    Function(np.cumsum, lower_for=_running, method="cumsum", **_SCAN),
    Function(np.cumprod, lower_for=_running, method="cumprod", **_SCAN),
    Function(np.nancumsum, np.nancumprod, lower_for=_skipping_nan, names=along_axis_or_flat),
    Function("numpy.cumulative_sum", "numpy.cumulative_prod", names=along_axis_or_flat),
    Function(
        np.ufunc.accumulate,
        lower_for=_accumulating,
        demands=any_sizes,
        names=along_axis_or_flat,
        parameters=lambda array, axis=0, dtype=None, out=None: None,
    ),
    Function(np.add.accumulate, np.multiply.accumulate, vjp=_scan_vjp, is_holomorphic=True),
    Function(_carried, vjp=_carried_vjp, is_holomorphic=True),
    Function(
        np.maximum.accumulate, np.minimum.accumulate, vjp=_running_best_vjp, is_holomorphic=True
    ),
    HostFunction(
        np.ufunc.reduceat,
        result=_reduceat,
        extent=2,
        names=along_axis_or_flat,
        parameters=lambda array, indices, axis=0, dtype=None, out=None: None,
    ),
    Function(np.add.reduceat, vjp=_sums_at_vjp, is_holomorphic=True),
)
