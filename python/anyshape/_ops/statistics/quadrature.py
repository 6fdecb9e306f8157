"""The functions of `scipy.integrate` that integrate samples."""

from __future__ import annotations

from typing import Any

from anyshape._ops.indexing.subscripts import along
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, folded_shape, require_plain
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_operand, as_type, axis_of
from anyshape._ops.lowering.views import narrowed, spliced
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.statistics.calculus import trapezoid
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned


def _samples(y: ArrayLike, x: ArrayLike | None, dx: ArrayLike, axis: Axis) -> TracedArray:
    """`y`, if the call is one in which SciPy neither broadcasts nor promotes."""
    require_plain(heights := as_array(y))
    spacing = as_operand(dx if x is None else x)
    along_axis = (heights.shape[axis_of(axis, heights.ndim)],)
    shapes = [()] if x is None else [along_axis if spacing.ndim == 1 else heights.shape]
    if spacing.dtype.kind not in "if" or spacing.shape not in shapes:
        abandon("the points of an integral are not real, or do not match its samples")
    return heights


def _widths(y: TracedArray, x: ArrayLike, axis: int) -> Any:
    """The distances between the points, lined up with `y`."""
    points = as_array(x)
    if points.ndim == 1:
        points = points[(slice(None), *[None] * (y.ndim - axis - 1))]
    return xp.diff(points, axis=axis - y.ndim)


def _trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Any = 1.0, axis: Axis = -1) -> object:
    return trapezoid(_samples(y, x, dx, axis), x, dx, axis)


def _cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: Axis = -1,
    initial: float | None = None,
) -> object:
    heights = _samples(y, x, dx, axis)
    place = axis_of(axis, heights.ndim)
    sums = along(heights, place, slice(1, None)) + along(heights, place, slice(-1))
    areas = xp.cumsum((dx if x is None else _widths(heights, x, place)) * sums / 2.0, place)
    if initial is None:
        return areas
    if type(initial := pinned(initial)) not in (int, float) or initial != 0:
        abandon("the `initial` of `cumulative_trapezoid` is not 0")
    first = xp.full(spliced(areas.shape, place, 1), initial, FLOAT64)
    return xp.concatenate([first, areas], place)


def _simpson(y: Operand, x: Operand = None, *, dx: Operand = 1.0, axis: int = -1) -> Shape:
    heights = _samples(as_array(y), x, as_operand(dx), axis)
    if x is not None and heights.ndim > 1 and heights.size == 1:
        abandon("the shape of SciPy's integral over a table of one sample depends on its version")
    return folded_shape(heights, axis, False)


def _parabolas(y: Any, h: Any) -> Any:
    """Simpson's rule along the last axis, with the widths `h`."""
    count = y.shape[-1]
    if count <= 2:
        return (h * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)
    pairs = (count - 1) // 2
    left, right = (narrowed(h, h.ndim - 1, start, pairs, 2) for start in (0, 1))
    first, middle, last = (narrowed(y, y.ndim - 1, start, pairs, 2) for start in (0, 1, 2))
    both = left + right
    mix = (2 - right / left) * first + both**2 / (left * right) * middle + (2 - left / right) * last
    area = (both / 6 * mix).sum(-1)
    # An even count leaves one interval over, under the parabola through the last three points.
    over = 1 - count % 2
    left, right = (narrowed(h, h.ndim - 1, count - back, over) for back in (3, 2))
    first, middle, last = (narrowed(y, y.ndim - 1, count - back, over) for back in (3, 2, 1))
    slope, before = (last - middle) / right, (middle - first) / left
    bend = right**3 * (slope - before) / (6 * (left + right))
    return area + (right * (last + middle) / 2 - bend).sum(-1)


def _simpson_vjp(
    back: Pullback, y: TracedArray, x: Operand = None, *, dx: Operand = 1.0, axis: int = -1
) -> None:
    def area(y: TracedArray, spacing: ArrayLike) -> object:
        heights, spacing = xp.moveaxis(y, axis, -1), as_type(as_array(spacing), FLOAT64)
        if x is None:
            return _parabolas(heights, xp.broadcast_to(spacing, (heights.shape[-1] - 1,)))
        return _parabolas(heights, xp.diff(xp.moveaxis(spacing, axis % spacing.ndim, -1)))

    back.ignores(None if x is None else dx)
    back.through(area, y, dx if x is None else x)


RECORDS = (
    Function("scipy.integrate.trapezoid", lower=_trapezoid),
    Function("scipy.integrate.cumulative_trapezoid", lower=_cumulative_trapezoid),
    HostFunction("scipy.integrate.simpson", result=_simpson, vjp=_simpson_vjp, demands=any_sizes),
)
