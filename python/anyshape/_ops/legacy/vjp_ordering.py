"""Rules for sorting and for order statistics, among whose ties a cotangent splits evenly."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.legacy.tables import rule
from anyshape._ops.lowering.operands import INT64, as_operand, axes_of
from anyshape._ops.lowering.views import reshaped
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray


def _unsorted(g: Any, a: Any, axis: Any) -> Any:
    """The cotangent of `a`, given that of `np.sort(a, axis)`."""
    ranks = xp.argsort(xp.argsort(a, axis, stable=True), axis)
    return reshaped(xp.take_along_axis(g, ranks, -1 if axis is None else axis), a.shape)


@rule(np.sort)
def _sort(back: Pullback, a: Any, axis: Any = -1, kind: Any = None, stable: Any = None) -> None:
    back.add(a, _unsorted(back.g, a, axis))


@rule(np.ndarray.sort)
def _sort_in_place(back: Pullback, a: Any, axis: Any = -1, kind: Any = None) -> None:
    back.g[...] = _unsorted(back.g, a, axis)


@rule(np.partition)
def _partition(back: Pullback, a: Any, kth: Any, axis: Any = -1) -> None:
    along = -1 if axis is None else axis
    back.add(a, _unsorted(xp.take_along_axis(back.g, xp.argsort(back.y, along), along), a, axis))


def _kept(folded: TracedArray, a: TracedArray, axis: Any) -> Any:
    """The result of a reduction of `a`, with an axis of size 1 for each that was folded."""
    return folded if folded.ndim == a.ndim else xp.expand_dims(folded, axes_of(axis, a.ndim))


@rule(np.maximum.reduce, np.minimum.reduce, np.fmax.reduce, np.fmin.reduce, np.nanmax, np.nanmin)
def _extremum(
    back: Pullback, a: Any, axis: Any = None, initial: Any = None, where: Any = True, **_: Any
) -> None:
    best = _kept(back.y, a, axis)
    wins = ((a == best) | (best != best)) & where
    ties = wins.sum(axis, keepdims=True) + (initial is not None and initial == best)
    share = _kept(back.g, a, axis) / ties
    back.discards()
    back.add(a, xp.where(wins, share, 0))
    if back.wants(initial):
        back.add(initial, xp.where(initial == best, share, 0))


@rule(np.logaddexp.reduce)
def _soft_maximum(back: Pullback, a: Any, axis: Any, keepdims: Any, dtype: Any) -> None:
    total = _kept(back.y, a, axis)
    back.add(a, _kept(back.g, a, axis) * xp.exp(xp.where(a == total, 0, a - total)))


def _quantiles(a: Any, q: Any, axis: Any) -> Any:
    """The linear quantiles of the elements that are no NaN, with the axes of `q` flattened."""
    axes = axes_of(axis, a.ndim)
    moved = xp.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    kept = moved.shape[: a.ndim - len(axes)]
    rows = reshaped(moved, (1, math.prod(kept), math.prod(moved.shape[len(kept) :])))
    last, ordered = (rows == rows).sum(-1, keepdims=True) - 1, xp.sort(rows)
    place = reshaped(q, (q.size, 1, 1)) * last
    below = xp.floor(place).astype(INT64)

    def statistic(rank: Any) -> Any:
        is_it = rows == xp.take_along_axis(ordered, rank, -1)
        return xp.where(is_it, rows, 0).sum(-1, keepdims=True) / is_it.sum(-1, keepdims=True)

    low, high = statistic(below), statistic(xp.minimum(below + 1, last))
    return low + (place - below) * (high - low)


@rule(np.median, np.nanmedian)
def _median(back: Pullback, a: Any, axis: Any = None, keepdims: Any = False) -> None:
    back.discards()
    back.through(lambda a: _quantiles(a, as_operand(0.5), axis), a)


@rule(np.quantile, np.nanquantile, np.percentile, np.nanpercentile)
def _quantile(
    back: Pullback, a: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: Any = False
) -> None:
    whole = 100 if back.function in (np.percentile, np.nanpercentile) else 1
    if method == "linear":
        back.discards()
        back.through(lambda a, q: _quantiles(a, as_operand(q) / whole, axis), a, q)
