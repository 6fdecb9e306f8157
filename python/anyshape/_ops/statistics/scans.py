"""Running sums, products and extremes, and `ufunc.reduceat`."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.arguments import ArrayLike, Axis, DTypeLike, Out, Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.host_shapes import length, resized
from anyshape._ops.lowering.operands import INT64, axis_of
from anyshape._ops.lowering.views import reshaped, with_axes_at
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.names import along_axis_or_flat
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.vocabulary import Rules


def _scan(a: Operand, axis: Axis | None = None, dtype: DTypeLike = None, out: Out = None) -> Shape:
    return resized(a, axis, length(a, axis))


def _accumulate(array: Operand, axis: Axis = 0, dtype: DTypeLike = None, out: Out = None) -> Shape:
    return dims(array)


def _sums_from_the_end(terms: TracedArray, axis: int) -> TracedArray:
    sums: TracedArray = xp.flip(xp.cumsum(xp.flip(terms, axis), axis), axis)
    return sums


def _of_products(x: TracedArray, g: TracedArray, axis: int) -> TracedArray:
    """The cotangent of `x`, given that of its running products.

    Zeros cannot be divided out, so they are set apart. Up to a place with one zero before it, the
    product of the zeros is written as their sum, which has the right derivative.
    """
    is_zero = x == 0
    factors = where(is_zero, 1, x)
    zeros, small = xp.cumsum(is_zero, axis), xp.cumsum(where(is_zero, x, 0), axis)
    terms = g * xp.cumprod(factors, axis)

    def after(count: int, weight: ArrayLike = 1) -> TracedArray:
        return _sums_from_the_end(where(zeros == count, terms * weight, 0), axis)

    at_zeros = after(1) + after(2, small) - x * after(2)
    return where(is_zero, at_zeros, (after(0) + after(1, small)) / factors)


def _scan_vjp(
    back: Pullback, a: TracedArray, axis: Axis | None = None, *args: object, **kwargs: object
) -> None:
    x = reshaped(a, back.y.shape) if axis is None or not a.ndim else a
    axis, skips_nan = axis_of(axis or 0, x.ndim), back.function in (np.nancumsum, np.nancumprod)
    if back.function in (np.cumsum, np.nancumsum, np.add.accumulate):
        term = _sums_from_the_end(back.g, axis)
    else:
        term = _of_products(where(x != x, 1, x) if skips_nan else x, back.g, axis)
    if skips_nan:
        back.discards()
        term = where(x != x, 0, term)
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


_SCAN = Rules(demands=any_sizes, vjp=_scan_vjp, names=along_axis_or_flat)

RECORDS = (
    HostFunction(np.cumsum, np.nancumsum, result=_scan, method="cumsum", **_SCAN),
    HostFunction(np.cumprod, np.nancumprod, result=_scan, method="cumprod", **_SCAN),
    Function("numpy.cumulative_sum", "numpy.cumulative_prod", names=along_axis_or_flat),
    HostFunction(
        np.ufunc.accumulate,
        result=_accumulate,
        demands=any_sizes,
        names=along_axis_or_flat,
        parameters=lambda array, axis=0, dtype=None, out=None: None,
    ),
    Function(np.add.accumulate, np.multiply.accumulate, vjp=_scan_vjp),
    Function(np.maximum.accumulate, np.minimum.accumulate, vjp=_running_best_vjp),
    HostFunction(
        np.ufunc.reduceat,
        result=_reduceat,
        extent=2,
        names=along_axis_or_flat,
        parameters=lambda array, indices, axis=0, dtype=None, out=None: None,
    ),
    Function(np.add.reduceat, vjp=_sums_at_vjp),
)
