"""Rules for running sums, products and extremes."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import rule
from anyshape._ops.lowering.operands import INT64, axis_of
from anyshape._ops.lowering.views import reshaped, with_axes_at
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray


def _sums_from_the_end(terms: TracedArray, axis: int) -> Any:
    return xp.flip(xp.cumsum(xp.flip(terms, axis), axis), axis)


def _of_sums(x: Any, g: Any, axis: int) -> Any:
    return _sums_from_the_end(g, axis)


def _of_products(x: Any, g: Any, axis: int) -> Any:
    """Zeros cannot be divided out, so they are set apart.

    The product of one zero is written as their sum, which has the right derivative.
    """
    is_zero = x == 0
    factors = xp.where(is_zero, 1, x)
    zeros, small = xp.cumsum(is_zero, axis), xp.cumsum(xp.where(is_zero, x, 0), axis)
    terms = g * xp.cumprod(factors, axis)

    def after(count: int, weight: Any = 1) -> Any:
        return _sums_from_the_end(xp.where(zeros == count, terms * weight, 0), axis)

    at_zeros = after(1) + after(2, small) - x * after(2)
    return xp.where(is_zero, at_zeros, (after(0) + after(1, small)) / factors)


def _define(slope: Any, plain: Any, ufunc: np.ufunc, skipping_nan: Any) -> None:
    @rule(plain, skipping_nan)
    def scan(back: Pullback, a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> None:
        x = reshaped(a, back.y.shape) if axis is None or not a.ndim else a
        axis = axis_of(axis or 0, x.ndim)
        if back.function is skipping_nan:
            back.discards()
            term = slope(xp.where(x != x, ufunc.identity, x), back.g, axis)
            back.add(a, reshaped(xp.where(x != x, 0, term), a.shape))
        else:
            back.add(a, reshaped(slope(x, back.g, axis), a.shape))

    @rule(ufunc.accumulate)
    def accumulate(
        back: Pullback, a: Any, axis: Any = 0, dtype: Any = None, out: None = None
    ) -> None:
        scan(back, a, axis)


_define(_of_sums, np.cumsum, np.add, np.nancumsum)
_define(_of_products, np.cumprod, np.multiply, np.nancumprod)


@rule(np.maximum.accumulate, np.minimum.accumulate)
def _running_best(
    back: Pullback, a: Any, axis: Any = 0, dtype: Any = None, out: None = None
) -> None:
    axis = axis_of(axis, a.ndim)
    places = with_axes_at(xp.arange(a.shape[axis]), [axis], a.shape)
    latest = xp.maximum.accumulate(xp.where(a == back.y, places, 0), axis)
    back.discards()
    back.through(lambda a: xp.take_along_axis(a, latest, axis), a)


@rule(np.add.reduceat)
def _sums_at(back: Pullback, a: Any, starts: Any, axis: Any = 0, dtype: Any = None) -> None:
    """Stretches may overlap, so each cotangent is added to every element of its own."""
    g, length, starts = xp.moveaxis(back.g, axis, 0), a.shape[axis], starts.astype(INT64)
    counts = xp.maximum(xp.append(starts, length)[1:] - starts, 1)
    owners = xp.repeat(xp.arange(g.shape[0]), counts)
    places = xp.arange(owners.size) + (starts + counts - xp.cumsum(counts))[owners]
    totals = xp.zeros((length, *g.shape[1:]), g.dtype)
    xp.add.at(totals, places, g[owners])
    back.discards()
    back.add(a, xp.moveaxis(totals, 0, axis))


@rule(np.unwrap)
def _unwrap(
    back: Pullback, p: Any, discont: Any = None, axis: Any = -1, period: Any = None
) -> None:
    back.add(p, back.g)
