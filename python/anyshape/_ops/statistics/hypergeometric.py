"""The derivatives of `hyp2f1` in its three parameters, for a real argument below 1.

These have no closed form, so the host sums the function's series on numbers that carry their own
derivatives. Pfaff's and Euler's transformations give two series with an argument in [0, 1), and the
second is used where the first cancels. Close to 1, where both are slow, Taylor steps along the
differential equation go the rest of the way. A slope that rounding has spoilt is NaN.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.operands import FLOAT64
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.scipy_tools import add_slope, special
from anyshape._ops.rules.vjp import Pullback
from anyshape._tracer.values.array import TracedArray

_Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"
_Jets: TypeAlias = _Floats
"""Four rows: a value, its slopes in two directions, and its mixed second derivative."""

_ONE = np.eye(4, 1)
_EPSILON, _GOOD, _TOLERATED = 1e-17, 1e-13, 1e-8
"""Relative errors: to end a sum at, to try no other series at, and to give any answer at."""
_NEAREST = 0.05
"""The least distance from 1 at which the series is summed."""
_MOST_TERMS, _MOST_STEPS, _STEP_TERMS = 20_000, 2000, 200


def _times(u: _Jets, v: _Jets) -> _Jets:
    product = u[0] * v
    product[1:] += u[1:] * v[0]
    product[3] += u[1] * v[2] + u[2] * v[1]
    return product  # type: ignore[no-any-return]


def _over(u: _Jets, v: _Jets) -> _Jets:
    ratio = u / v[0]
    ratio[1:] -= ratio[0] * v[1:] / v[0]
    ratio[3] -= (ratio[1] * v[2] + ratio[2] * v[1]) / v[0]
    return ratio  # type: ignore[no-any-return]


def _exp(u: _Jets) -> _Jets:
    return np.exp(u[0]) * np.array([np.ones_like(u[0]), u[1], u[2], u[3] + u[1] * u[2]])  # type: ignore[no-any-return]


def _series(a: _Jets, b: _Jets, c: _Jets, z: _Floats) -> tuple[_Jets, _Jets, _Floats]:
    """The sum, `z` times its slope in `z`, and the sum of the sizes of its terms."""
    term = _ONE * np.ones_like(z)
    total, moment, sizes = term.copy(), 0 * term, term.copy()
    for n in range(1, _MOST_TERMS):
        shift = (n - 1) * _ONE
        term = _over(_times(_times(term, a + shift), b + shift), c + shift) * (z / n)
        total, moment, sizes = total + term, moment + n * term, sizes + abs(term)
        # No later term is more than this multiple of the one before it.
        growth = np.maximum(abs(a[0] + n) / (n + 1), 1) * np.maximum(abs(b[0] + n) / (c[0] + n), 1)
        is_falling = (c[0] + n > 0) & (growth * z < 1)
        is_done = is_falling & (n * abs(term) <= _EPSILON * sizes).all(0)
        if (is_done | ~np.isfinite(total[0])).all():
            break
    return total, moment, np.where(is_done, sizes.max(0), np.inf)


def _towards_one(a: _Jets, b: _Jets, c: _Jets, start: tuple[_Jets, _Jets], goal: _Floats) -> _Jets:
    """The function at `1 - goal`, given its value and its slope at `1 - _NEAREST`."""
    (value, slope), gap = start, np.full_like(goal, _NEAREST)
    # Short enough that the equation's other solutions cannot grow much within one step.
    share = 1 / np.maximum.reduce([2 + 0 * gap, abs(c - a - b)[0] / 4, abs(c[0]) * _NEAREST / 4])
    for _ in range(_MOST_STEPS):
        if not (gap > goal).any():
            return value
        z, after = 1 - gap, np.maximum(gap - share * gap, goal)
        step, drift = gap - after, c - (a + b + _ONE) * z
        older, old = value, slope * step
        value, moment = older + old, old
        for n in range(_STEP_TERMS):
            new = _times(_times(older, a + n * _ONE), b + n * _ONE) * (step / (n + 1))
            new -= _times(old, drift + n * (gap - z) * _ONE)
            older, old = old, new * (step / gap / (z * (n + 2)))
            value, moment = value + old, moment + (n + 2) * old
            if not (abs(old) + abs(older) > _EPSILON * abs(value).max(0)).any():
                break
        slope, gap = np.where(step > 0, moment / step, slope), after
    return np.where(gap > goal, np.nan, value)


def _transformed(a: _Jets, b: _Jets, c: _Jets, x: _Floats, *, is_euler: bool) -> tuple[_Jets, Any]:
    """The function by one of the two series, and its relative error."""
    is_negative, power = x < 0, 0 * a
    if is_euler:
        a, b, power = c - a, c - b, c - a - b
    b, power = np.where(is_negative, c - b, b), np.where(is_negative, power - a, power)
    z, gap = np.where(is_negative, x / (x - 1), x), np.where(is_negative, 1 / (1 - x), 1 - x)
    total, moment, size = _series(a, b, c, np.minimum(z, 1 - _NEAREST))
    error = np.finfo(float).eps * size / abs(total).max(0)
    if (near := gap < _NEAREST).any():
        start = total[:, near], moment[:, near] / (1 - _NEAREST)
        total[:, near] = _towards_one(a[:, near], b[:, near], c[:, near], start, gap[near])
    total = _times(total, _exp(power * np.log1p(-x)))
    return total, np.where(np.isfinite(total).all(0), error, np.inf)


def hyp2f1_slope(positions: tuple[int, ...], *operands: _Floats) -> _Floats:
    """The derivative of `hyp2f1` in the one or two parameters at `positions`."""
    arrays = np.broadcast_arrays(*operands)
    is_defined = np.isfinite(arrays).all(0) & (arrays[3] < 1)
    *parameters, x = (array[is_defined] for array in arrays)
    jets = np.zeros((3, 4, x.size))
    jets[:, 0] = parameters
    for row, position in enumerate(positions, 1):
        jets[position, row] = 1
    a, b, c = jets
    with np.errstate(all="ignore"):
        found, error = _transformed(a, b, c, x, is_euler=False)
        if (again := np.flatnonzero(error > _GOOD)).size:
            other, its = _transformed(
                a[:, again], b[:, again], c[:, again], x[again], is_euler=True
            )
            is_better = its < error[again]
            better = again[is_better]
            found[:, better], error[better] = other[:, is_better], its[is_better]
    slopes = np.full(is_defined.shape, np.nan)
    slopes[is_defined] = np.where(error < _TOLERATED, found[2 * len(positions) - 1], np.nan)
    return slopes


# The traced side.


def parameter_slope(positions: tuple[int, ...], *operands: TracedArray) -> Any:
    shape = broadcast_on_host((), *(x.shape for x in operands))
    return host_call(hyp2f1_slope, [positions, *operands], {}, [Result(FLOAT64, shape)])[0]


def _slope_vjp(back: Pullback, positions: tuple[int, ...], *operands: Any) -> None:
    if len(positions) > 1:
        return
    a, b, c, x = operands
    for position, parameter in enumerate((a, b, c)):
        if back.wants(parameter):
            add_slope(back, parameter, parameter_slope((*positions, position), *operands))
    if back.wants(x):
        shifted, factor = (a + 1, b + 1, c + 1, x), (b / c, a / c, -a * b / c**2)[positions[0]]
        slope = factor * special.hyp2f1(*shifted) + a * b / c * parameter_slope(positions, *shifted)
        add_slope(back, x, slope)


RECORDS = (Function(hyp2f1_slope, vjp=_slope_vjp, demands=any_sizes),)
