"""The functions of `scipy.special` that elementary ones give to the accuracy of `float64`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from anyshape._base.originals import math, np
from anyshape._transforms.exporting.floats import (
    copysign,
    exp,
    expm1,
    floor,
    is_inf,
    log,
    log1p,
    power,
    rint,
    sin,
    tan,
)
from anyshape._transforms.exporting.net import Tensor, constant
from anyshape._transforms.exporting.tensors import is_nan, minimum, reduced, unsqueeze, where

_SQUARES = ((np.arange(14) + 0.5) / 2) ** 2
"""The squared points of the midpoint rule with a step of 1/2, whose error is `exp(-4*pi**2)`."""
_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(13)
]
_ROOT_OF_HALF = math.sqrt(0.5)


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """The constant term comes first."""
    terms = map(constant, reversed(coefficients))
    return functools.reduce(lambda total, term: total * x + term, terms)


def _gaussian(x: Tensor, factor: float = -1.0) -> Tensor:
    """`exp(factor * x**2)`. The square of the high part is exact, so no rounding is magnified."""
    x = minimum(abs(x), 64)
    high = floor(x * 2**16) / 2**16
    return exp(factor * high * high) * exp(factor * (x - high) * (x + high))


def _scaled_tail(x: Tensor) -> Tensor:
    """`erfcx(abs(x))`, which is the integral of `exp(-t**2) * x / (x**2 + t**2) / pi`."""
    x = abs(x)
    terms = constant(np.exp(-_SQUARES)) / (unsqueeze(x * x, [x.rank]) + constant(_SQUARES))
    integral = reduced("ReduceSum", terms, [x.rank]) * x / math.pi
    pole = where(x < 2 * math.pi, 2 * exp(x * x) / (1 + exp(4 * math.pi * x)), 0)
    return where(x > 1e9, 1 / math.sqrt(math.pi) / x, integral + pole)


def erfc(x: Tensor) -> Tensor:
    tail = _gaussian(x) * _scaled_tail(x)
    return where(x < 0, 2 - tail, tail)


def erf(x: Tensor) -> Tensor:
    series = _polynomial(_ERF_SERIES, x * x)
    return copysign(where(abs(x) < 0.5, series * x, 1 - erfc(abs(x))), x)


def erfcx(x: Tensor) -> Tensor:
    return where(x < 0, 2 * _gaussian(x, 1.0) - _scaled_tail(x), _scaled_tail(x))


def ndtr(x: Tensor) -> Tensor:
    tail = 0.5 * _gaussian(x, -0.5) * _scaled_tail(x * _ROOT_OF_HALF)
    return where(x > 0, 1 - tail, tail)


def log_ndtr(x: Tensor) -> Tensor:
    return where(x > 0, log1p(-ndtr(-x)), log(0.5 * _scaled_tail(x * _ROOT_OF_HALF)) - 0.5 * x * x)


def logit(p: Tensor) -> Tensor:
    centred = 2 * p - 1
    return where(abs(centred) < 0.5, log1p(centred) - log1p(-centred), log(p / (1 - p)))


def _times(logarithm: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    return where(x.equals(0) & ~is_nan(y), 0, x * logarithm(y))


def _divergence(x: Tensor, y: Tensor, usual: Tensor, at_zero: Tensor | float) -> Tensor:
    edge = where(x.equals(0) & (y >= 0), at_zero, constant(math.inf))
    return where(((x > 0) & (y > 0)) | is_nan(x) | is_nan(y), usual, edge)


def rel_entr(x: Tensor, y: Tensor) -> Tensor:
    ratio = x / y
    far = where((ratio > 1e-300) & (ratio < math.inf), log(ratio), log(x) - log(y))
    return _divergence(x, y, x * where((ratio > 0.5) & (ratio < 2), log1p((x - y) / y), far), 0)


def huber(delta: Tensor, r: Tensor) -> Tensor:
    loss = where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return where(delta < 0, math.inf, loss)


def _boxcox(logarithm: Tensor, exponent: Tensor) -> Tensor:
    scaled = exponent * logarithm
    huge = copysign(exp(scaled - log(abs(exponent))), exponent)
    usual = where(scaled > 709, huge, expm1(scaled) / exponent)
    return where(abs(exponent) < 1e-19, logarithm, usual)


_STEPS = np.arange(12.0)
"""From 12 on, the series for the gamma function are exact to rounding."""
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _stepped(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whether `x` is too small for the series, what to give that, and the steps to it from `x`."""
    is_small = x < len(_STEPS)
    return is_small, where(is_small, x + len(_STEPS), x), unsqueeze(x, [x.rank]) + constant(_STEPS)


def gammaln(x: Tensor) -> Tensor:
    is_small, z, steps = _stepped(abs(x))
    series = _polynomial([b / (k * (k - 1)) for k, b in _BERNOULLI.items()], 1 / (z * z)) / z
    stirling = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    right = stirling - where(is_small, log(reduced("ReduceProd", steps, [x.rank])), 0)
    left = math.log(math.pi) - log(abs(sin(math.pi * (x - rint(x))))) - log(-x) - right
    found = where(x < 0, where(x.equals(rint(x)), math.inf, left), right)
    return where(is_inf(x), x, where(x.equals(1) | x.equals(2), 0, found))


def psi(x: Tensor) -> Tensor:
    is_small, z, steps = _stepped(where(x < 0, 1 - x, x))
    series = _polynomial([b / k for k, b in _BERNOULLI.items()], 1 / (z * z)) / (z * z)
    right = (
        log(z) - 0.5 / z - series - where(is_small, reduced("ReduceSum", 1 / steps, [x.rank]), 0)
    )
    left = where(x.equals(rint(x)), math.nan, right - math.pi / tan(math.pi * (x - rint(x))))
    return where(x.equals(0), -1 / x, where(x < 0, left, right))


SPECIAL: dict[str, Callable[..., Tensor]] = {
    "erf": erf,
    "erfc": erfc,
    "erfcx": erfcx,
    "ndtr": ndtr,
    "log_ndtr": log_ndtr,
    "gammaln": gammaln,
    "loggamma": lambda x: where(x < 0, math.nan, gammaln(x)),
    "psi": psi,
    "expit": lambda x: 1 / (1 + exp(-x)),
    "logit": logit,
    "log_expit": lambda x: minimum(x, 0) - log1p(exp(-abs(x))),
    "exp10": lambda x: power(10, x),
    "exprel": lambda x: where(x.equals(0), 1, where(x > 717, math.inf, expm1(x) / x)),
    "entr": lambda x: where(x < 0, -math.inf, where(x.equals(0), 0, -x * log(x))),
    "xlogy": functools.partial(_times, log),
    "xlog1py": functools.partial(_times, log1p),
    "rel_entr": rel_entr,
    "kl_div": lambda x, y: _divergence(x, y, x * log(x / y) - x + y, y),
    "huber": huber,
    "boxcox": lambda x, exponent: _boxcox(log(x), exponent),
    "boxcox1p": lambda x, exponent: _boxcox(log1p(x), exponent),
}
