"""Elementwise functions of complex values, as functions of their parts."""

from __future__ import annotations

import operator
from collections.abc import Callable

from anyshape._base.originals import math
from anyshape._transforms.exporting import floats
from anyshape._transforms.exporting.net import FLOAT64, Tensor, tensor
from anyshape._transforms.exporting.tensors import Pair, Value, cast, is_nan, partwise, where


def product(z: Pair, w: Pair, times: Callable[[Tensor, Tensor], Tensor] = operator.mul) -> Pair:
    (a, b), (c, d) = z, w
    return Pair(times(a, c) - times(b, d), times(a, d) + times(b, c))


def _quotient(z: Pair, w: Pair) -> Pair:
    """Divides through by the larger part of `w`, so that no square overflows."""
    (a, b), (c, d) = z, w
    is_wide, is_zero = abs(c) >= abs(d), c.equals(0) & d.equals(0)
    large, small = where(is_wide, c, d), where(is_wide, d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real = where(is_wide, a + b * ratio, a * ratio + b) * scale
    imag = where(is_wide, b - a * ratio, b * ratio - a) * scale
    return Pair(where(is_zero, a / abs(c), real), where(is_zero, b / abs(c), imag))


def _exp(z: Pair) -> Pair:
    a, b = (cast(part, FLOAT64) for part in z)
    # The modulus may overflow where neither part does.
    root, is_lost = floats.exp(0.5 * a), floats.is_inf(a) & ~floats.is_finite(b)
    real = where(is_lost, root, floats.cos(b) * root * root)
    imag = where(is_lost & (a < 0), 0, where(b.equals(0), b, floats.sin(b) * root * root))
    return Pair(real, imag)


def _reciprocal(z: Pair) -> Value:
    one, zero = (tensor(x, z.real.dtype) for x in (1, 0))
    return partwise(where, _equal(z, Pair(zero, zero)), math.nan, _quotient(Pair(one, zero), z))


def _equal(z: Pair, w: Pair) -> Tensor:
    return z.real.equals(w.real) & z.imag.equals(w.imag)


COMPLEX: dict[str, Callable[..., Value]] = {
    "add": lambda z, w: partwise(operator.add, z, w),
    "subtract": lambda z, w: partwise(operator.sub, z, w),
    "multiply": product,
    "divide": _quotient,
    "reciprocal": _reciprocal,
    "square": lambda z: product(z, z),
    "negative": lambda z: partwise(operator.neg, z),
    "positive": lambda z: z,
    "conjugate": lambda z: Pair(z.real, -z.imag),
    "absolute": lambda z: floats.hypot(*(cast(part, FLOAT64) for part in z)),
    "imag": lambda z: z.imag,
    "exp": _exp,
    "equal": _equal,
    "not_equal": lambda z, w: ~_equal(z, w),
    "isnan": lambda z: is_nan(z.real) | is_nan(z.imag),
    "isinf": lambda z: floats.is_inf(z.real) | floats.is_inf(z.imag),
    "isfinite": lambda z: floats.is_finite(z.real) & floats.is_finite(z.imag),
}
