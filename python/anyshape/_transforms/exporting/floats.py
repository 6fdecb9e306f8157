"""NumPy's functions of floats, written with the operators that onnxruntime has for `float64`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from anyshape._base.originals import math
from anyshape._transforms.exporting.net import BOOL, FLOAT64, Tensor, op, tensor
from anyshape._transforms.exporting.tensors import cast, is_nan, maximum, minimum, where

Function = Callable[[Tensor], Tensor]

exp, log, sqrt, sin, cos, floor, ceil, rint = (
    functools.partial(op, kind)
    for kind in ("Exp", "Log", "Sqrt", "Sin", "Cos", "Floor", "Ceil", "Round")
)

_HALF_PI = (
    float.fromhex("0x1.921fb544p0"),
    float.fromhex("0x1.0b4611a6p-34"),
    2.0222662487959506e-21,
)
"""Three parts of pi/2. The first two have so few bits that their multiples are exact."""


def is_inf(x: Tensor) -> Tensor:
    return op("IsInf", x, dtype=BOOL)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


def signbit(x: Tensor) -> Tensor:
    """The sign of a NaN cannot be read."""
    return (x < 0) | (1 / x < 0)


def copysign(x: Tensor, sign: Tensor) -> Tensor:
    return abs(x) * (1 - 2 * cast(signbit(sign), x.dtype))


def trunc(x: Tensor) -> Tensor:
    return copysign(floor(abs(x)), x)


def power(base: Tensor | float, exponent: Tensor) -> Tensor:
    return op("Pow", tensor(base, exponent.dtype), exponent)


def fmod(a: Tensor, b: Tensor) -> Tensor:
    return op("Mod", a, b, fmod=1)


def _borrows(rest: Tensor, divisor: Tensor) -> Tensor:
    """Whether rounding a quotient towards zero has rounded it up."""
    return ((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0))


def remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = fmod(a, b)
    return copysign(rest + where(_borrows(rest, b), b, 0), b)


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    rest = fmod(a, b)
    nearly = (a - rest) / b - cast(_borrows(rest, b), a.dtype)
    whole = floor(nearly) + cast(nearly - floor(nearly) > 0.5, a.dtype)
    return where(b.equals(0), a / b, copysign(whole, a / b))


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    # No one power of two reaches from the least float to the greatest.
    count = minimum(maximum(cast(exponent, FLOAT64), -2200), 2200)
    third = trunc(count / 3)
    return x * power(2, third) * power(2, third) * power(2, count - 2 * third)


def expm1(x: Tensor) -> Tensor:
    """The rounding errors of `u - 1` and of `log(u)` cancel, here and in `log1p`."""
    u = exp(x)
    return where(u.equals(1), x, (u - 1) * where(abs(x) > 1, 1, x / log(u)))


def log1p(x: Tensor) -> Tensor:
    u = 1 + x
    return where(u.equals(1), x, log(u) * where(x > 1, 1, x / (u - 1)))


def logarithm(base: int, x: Tensor) -> Tensor:
    """It is exact at the powers of `base`, where a `floor` or a `ceil` would show the last bit."""
    nearly = log(x) / math.log(base)
    return where(power(base, rint(nearly)).equals(x) & (x > 1e-300), rint(nearly), nearly)


def logaddexp(a: Tensor, b: Tensor, unit: float = 1.0) -> Tensor:
    """`unit` is the natural logarithm of the base."""
    gap = where(a.equals(b), 0, abs(a - b))
    return maximum(a, b) + log1p(exp(-gap * unit)) / unit


def hypot(a: Tensor, b: Tensor) -> Tensor:
    larger = maximum(abs(a), abs(b))
    scale = where(larger > 1e150, 2.0**-600, where(larger < 1e-150, 2.0**600, tensor(1, a.dtype)))
    x, y = a * scale, b * scale
    return where(is_inf(a) | is_inf(b), math.inf, sqrt(x * x + y * y) / scale)


def _odd(function: Function) -> Function:
    """The odd function that is `function` from zero on."""
    return lambda x: copysign(function(abs(x)), x)


@_odd
def cbrt(x: Tensor) -> Tensor:
    root = power(x, tensor(1 / 3, x.dtype))
    better = root - (root - x / (root * root)) / 3
    return where(is_nan(better), root, better)


def _half_exp(x: Tensor) -> Tensor:
    """`exp(x) / 2`, where `exp(x)` may overflow."""
    root = exp(0.5 * x)
    return 0.5 * root * root


@_odd
def sinh(x: Tensor) -> Tensor:
    t = expm1(x)
    return where(x > 700, _half_exp(x), 0.5 * (t + t / (t + 1)))


def cosh(x: Tensor) -> Tensor:
    return where(abs(x) > 700, _half_exp(abs(x)), 0.5 * (exp(x) + exp(-x)))


@_odd
def arcsinh(x: Tensor) -> Tensor:
    return where(x > 1e9, log(x) + math.log(2), log1p(x + x * x / (1 + sqrt(1 + x * x))))


def arccosh(x: Tensor) -> Tensor:
    t = x - 1
    return where(x > 1e9, log(x) + math.log(2), log1p(t + sqrt(t) * sqrt(t + 2)))


@_odd
def arctanh(x: Tensor) -> Tensor:
    return 0.5 * log1p(2 * x / (1 - x))


def tan(x: Tensor) -> Tensor:
    """onnxruntime's `Sin` and `Cos` lose digits at their zeros, so `x` is first brought near 0."""
    quarters = where(abs(x) < 1e6, rint(abs(x) * (2 / math.pi)), 0)
    rest = abs(x)
    for part in _HALF_PI:
        rest -= quarters * part
    ratio = sin(rest) / cos(rest)
    is_odd = quarters > 2 * floor(0.5 * quarters)
    return where(is_odd, -1 / ratio, ratio) * copysign(tensor(1, x.dtype), x)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    a, b = abs(x), abs(y)
    t = where(a.equals(b), cast(a > 0, a.dtype), minimum(a, b) / maximum(a, b))
    # This is within 0.005 of `arctan(t)`. Each step adds the tangent of the error, which cubes it.
    angle = t / (1 + 0.28 * t * t)
    for _ in range(2):
        slope = sin(angle) / cos(angle)
        angle += (t - slope) / (1 + t * slope)
    angle = where(t.equals(1), math.pi / 4, angle)
    angle = where(b > a, math.pi / 2 - angle, angle)
    return copysign(where(signbit(x), math.pi - angle, angle), y)


def arctan(x: Tensor) -> Tensor:
    return arctan2(x, tensor(1, x.dtype))


def arcsin(x: Tensor) -> Tensor:
    return arctan2(x, sqrt((1 - x) * (1 + x)))


def arccos(x: Tensor) -> Tensor:
    return arctan2(sqrt((1 - x) * (1 + x)), x)
