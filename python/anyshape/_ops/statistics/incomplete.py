"""The derivatives of `gammainc`, `betainc` and `stdtr` in their shape parameters.

These have no closed form. Each function is a tail of a distribution, and a derivative of a tail is
its mass times a conditional mean: of the score, or for a second derivative of the product of two
scores plus the curvature of the log density. The host finds that mean by quadrature, over the
smaller tail and in a variable in which the density is log-concave.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from anyshape._base.originals import math, np
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.operands import FLOAT64
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.scipy_tools import add_slope, real_module, special
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray

_Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"

_STEP, _FIRST_NODE = 0.09, -3.5
_REACH, _MOST_REACH = 50.0, 1e30
"""How many decay lengths the nodes span, and the most widths that this may come to."""
_SMALLEST = {1: 1e-10, 2: 1e-5}
"""By the order of a derivative, the shape below which it would be noise, and is made NaN."""
_MANY, _T_SERIES = 30, (691 / 88, -31 / 36, 17 / 112, -1 / 20, 1 / 24, -1 / 4)
"""For many degrees of freedom, the log of Student's density at 0 less the normal one. The powers of
`1 / df` are the odd ones from 11 down."""
_BATCH = 256
"""How many elements are integrated at once, so that their nodes stay in the cache."""


class _Tail(NamedTuple):
    """The smaller tail at each point. Each field is a column."""

    mass: _Floats
    """Negative for an upper tail, whose derivatives are the opposite of the function's."""
    width: _Floats
    """The distance over which the density changes, at the point."""
    decay: _Floats
    """The distance over which it falls by a factor of e, far from the point."""
    at: Callable[[_Floats], tuple[_Floats, Sequence[_Floats]]]
    """Takes distances from the point. Gives the change of the log density, and each score."""
    curvature: Callable[[int, int, _Floats], _Floats]
    """A second derivative of the log density, at those distances."""


def _trigamma(x: _Floats) -> _Floats:
    return real_module("special").zeta(2, x)  # type: ignore[no-any-return]


def _gamma_tail(a: _Floats, x: _Floats) -> _Tail:
    """The variable is `log(x)`."""
    real = real_module("special")
    is_lower = x < np.maximum(a, 1)
    side, score = np.where(is_lower, -1, 1), np.log(x) - real.psi(a)
    mass = np.where(is_lower, real.gammainc(a, x), -real.gammaincc(a, x))
    width = 1 / (abs(a - x) + np.sqrt(x) + 1)

    def at(distance: _Floats) -> tuple[_Floats, Sequence[_Floats]]:
        step = side * distance
        return a * step - x * np.expm1(step), [score + step]

    return _Tail(mass, width, np.where(is_lower, 1 / a, 0), at, lambda *_: -_trigamma(a))


def _beta_tail(a: _Floats, b: _Floats, x: _Floats) -> _Tail:
    """The variable is `logit(x)`. An upper tail is the lower one of the mirror image."""
    real = real_module("special")
    is_lower, both = x < (a + 1) / (a + b + 2), a + b
    mass = np.where(is_lower, real.betainc(a, b, x), -real.betaincc(a, b, x))
    near, share = np.where(is_lower, a, b), np.where(is_lower, x, 1 - x)
    width = 1 / (abs(a - both * x) + np.sqrt(both * x * (1 - x)) + 1)
    of_a, of_b = np.log(x) - real.psi(a), np.log1p(-x) - real.psi(b)
    of_a, of_b = of_a + real.psi(both), of_b + real.psi(both)

    def at(distance: _Floats) -> tuple[_Floats, Sequence[_Floats]]:
        rise = -np.log1p(share * np.expm1(-distance))
        scores = [of_a + rise - distance * is_lower, of_b + rise - distance * ~is_lower]
        return both * rise - near * distance, scores

    def curvature(i: int, j: int, distance: _Floats) -> _Floats:
        return _trigamma(both) - (_trigamma((a, b)[i]) if i == j else 0)

    return _Tail(mass, width, 1 / near, at, curvature)


def _t_tail(df: _Floats, t: _Floats) -> _Tail:
    """The variable is `u = arcsinh(t / sqrt(df))`, in which the density is `cosh(u) ** -df`."""
    real = real_module("special")
    start = np.arcsinh(abs(t) / np.sqrt(df))
    mass = -np.copysign(real.stdtr(df, -abs(t)), t)
    width = 1 / (df * np.tanh(start) + np.sqrt(df) + 1)
    series, powers = np.array(_T_SERIES), np.arange(11, 0, -2)

    def of_peak(direct: _Floats, order: int) -> _Floats:
        factors = -powers if order == 1 else powers * (powers + 1)
        terms = series * factors * df ** -(powers + order)
        return np.where(df > _MANY, terms.sum(1, keepdims=True), direct)

    def log_cosh(u: _Floats) -> _Floats:
        return np.where(u < 30, np.log1p(2 * np.sinh(u / 2) ** 2), u - math.log(2))

    def at(distance: _Floats) -> tuple[_Floats, Sequence[_Floats]]:
        log = log_cosh(u := start + distance)
        peak = of_peak((real.psi((df + 1) / 2) - real.psi(df / 2) - 1 / df) / 2, 1)
        score = peak + ((1 + 1 / df) * np.tanh(u) ** 2 / 2 - log)
        return df * (log_cosh(start) - log), [score]

    def curvature(i: int, j: int, distance: _Floats) -> _Floats:
        ratio = np.tanh(start + distance) ** 2
        peak = of_peak((_trigamma((df + 1) / 2) - _trigamma(df / 2)) / 4 + 0.5 / df**2, 2)
        return np.asarray(peak + ratio * ((df + 1) * ratio - 2) / (2 * df**2))

    return _Tail(mass, width, 1 / df, at, curvature)


_TAILS: dict[str, Callable[..., _Tail]] = {"gamma": _gamma_tail, "beta": _beta_tail, "t": _t_tail}


def _integrated(tail: _Tail, positions: Sequence[int]) -> _Floats:
    """The trapezoid rule, on nodes that crowd towards the point and spread out geometrically."""
    ratios = tail.decay / tail.width
    reach = min(_REACH * ratios[np.isfinite(ratios)].max(initial=2), _MOST_REACH)
    steps = np.arange(_FIRST_NODE, math.log(reach), _STEP)
    nodes = np.exp(steps - np.exp(-steps))
    change, scores = tail.at(distances := tail.width * nodes)
    weights = np.exp(change) * (nodes * (1 + np.exp(-steps)))
    terms = scores[positions[0]]
    if len(positions) == 2:
        terms = terms * scores[positions[1]] + tail.curvature(*positions, distances)  # type: ignore[call-arg, arg-type]
    mean = (weights * terms).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    return np.where(tail.mass == 0, 0, tail.mass * mean)[:, 0]


def tail_slope(family: str, positions: tuple[int, ...], *operands: _Floats) -> _Floats:
    """The derivative of a distribution function in the shape parameters at `positions`."""
    arrays = np.broadcast_arrays(*operands)
    columns = [np.asarray(array, np.float64).reshape(-1, 1) for array in arrays]
    slopes = np.empty(arrays[0].size)
    with np.errstate(all="ignore"):
        for start in range(0, slopes.size, _BATCH):
            part = slice(start, start + _BATCH)
            slopes[part] = _integrated(_TAILS[family](*(c[part] for c in columns)), positions)
    is_noise = np.minimum.reduce(arrays[:-1]) < _SMALLEST[len(positions)]
    return np.where(is_noise, np.nan, slopes.reshape(arrays[0].shape))


# The traced side.


def shape_slope(family: str, positions: tuple[int, ...], *operands: TracedArray) -> TracedArray:
    shape = broadcast_on_host((), *(x.shape for x in operands))
    return host_call(tail_slope, [family, positions, *operands], {}, [Result(FLOAT64, shape)])[0]


def log_gamma_density(a: TracedArray, x: TracedArray) -> Any:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


def log_beta_density(a: TracedArray, b: TracedArray, x: TracedArray) -> Any:
    return special.xlog1py(b - 1, -x) + special.xlogy(a - 1, x) - special.betaln(a, b)


def log_t_density(df: TracedArray, t: TracedArray) -> Any:
    """The two `gammaln` cancel for many degrees of freedom, where a series takes their place."""
    is_many, is_normal = df > _MANY, df == np.inf
    half, inverse = xp.where(is_many, 1, df / 2), 1 / xp.where(is_many, df, _MANY)
    series: Any = 0
    for coefficient in _T_SERIES:
        series = series * inverse * inverse + coefficient
    direct = special.gammaln(half + 0.5) - special.gammaln(half) - xp.log(half) / 2
    peak = xp.where(is_many, series * inverse, direct) - math.log(2 * math.pi) / 2
    finite = xp.where(is_normal, 1, df)
    return peak - xp.where(is_normal, t * t / 2, (finite + 1) / 2 * xp.log1p(t * t / finite))


def _t_score(df: TracedArray, t: TracedArray) -> Any:
    constant = special.psi((df + 1) / 2) - special.psi(df / 2) - 1 / df
    return (constant - xp.log1p(t * t / df) + (1 + 1 / df) * t * t / (df + t * t)) / 2


_LOG_DENSITIES: dict[str, Callable[..., Any]] = {
    "gamma": log_gamma_density,
    "beta": log_beta_density,
    "t": log_t_density,
}
_SCORES: dict[tuple[str, int], Callable[..., Any]] = {
    ("gamma", 0): lambda a, x: xp.log(x) - special.psi(a),
    ("beta", 0): lambda a, b, x: xp.log(x) - special.psi(a) + special.psi(a + b),
    ("beta", 1): lambda a, b, x: xp.log1p(-x) - special.psi(b) + special.psi(a + b),
    ("t", 0): _t_score,
}


def density(family: str, *operands: TracedArray) -> TracedArray:
    return xp.exp(_LOG_DENSITIES[family](*operands))  # type: ignore[no-any-return]


def _tail_slope_vjp(
    back: Pullback, family: str, positions: tuple[int, ...], *operands: TracedArray
) -> None:
    if len(positions) > 1:
        return
    *shapes, x = operands
    for position, shape in enumerate(shapes):
        if back.wants(shape):
            add_slope(back, shape, shape_slope(family, (*positions, position), *operands))
    if back.wants(x):
        height, score = density(family, *operands), _SCORES[family, positions[0]](*operands)
        add_slope(back, x, height * xp.where((height == 0) & ~xp.isfinite(score), 0, score))


RECORDS = (Function(tail_slope, vjp=_tail_slope_vjp, demands=any_sizes),)
