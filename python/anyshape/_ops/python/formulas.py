"""Functions of `math` and `cmath` as arithmetic in the graph, for a trace that has side exits.

Each formula gives CPython's bits for ordinary numbers. It requires those, and so leaves infinities,
overflow and errors to Python. A function with no formula here is a host call.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from anyshape._base.originals import cmath, math
from anyshape._ops.python.run_time import (
    chosen,
    complex_of,
    finite,
    in_graph,
    int_ufunc,
    math_function,
    real_ufunc,
    require,
    to_int,
)
from anyshape._tracer.values.numbers import Size

_SPLITTER = 2.0**27 + 1
_LARGE, _SMALL = 2.0**400, 2.0**-400
"""Between these, a square and its rounding error are both normal floats."""


def _square(x: Any) -> tuple[Any, Any]:
    """`x * x` and its rounding error, by Dekker's method."""
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    low, square = x - high, x * x
    return square, high * high - square + 2.0 * high * low + low * low


def _hypot(*sides: Any) -> Any:
    """Correctly rounded, as Python's is and the C library's need not be."""
    (total, error), *others = map(_square, sides)
    for square, its_error in others:
        before, total = total, total + square
        added = total - before
        error = error + (before - (total - added) + (square - added) + its_error)
    size = functools.reduce(operator.add, map(abs, sides))
    require((size == 0.0) | ((size > _SMALL) & (size < _LARGE)))
    root = math_function("sqrt", total)
    square, its_error = _square(root)
    return root + (total - square - its_error + error) / chosen(size == 0.0, 1.0, 2.0 * root)


def _fmod(x: Any, y: Any) -> Any:
    return finite(real_ufunc("fmod", x, y))


def _modf(x: Any) -> tuple[Any, Any]:
    whole = real_ufunc("trunc", finite(x))
    return math_function("copysign", x - whole, x), whole


def _log(x: Any, base: Any) -> Any:
    return math_function("log", x) / math_function("log", base)


def _rect(r: Any, angle: Any) -> Any:
    r, angle = finite(r), finite(angle)
    return complex_of(r * math_function("cos", angle), r * math_function("sin", angle))


def is_close(a: Any, b: Any, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b, rel_tol, abs_tol = map(in_graph, (a, b, rel_tol, abs_tol))
    require((rel_tol >= 0.0) & (abs_tol >= 0.0))
    gap = abs(b - a)
    is_near = (gap <= abs(rel_tol * a)) | (gap <= abs(rel_tol * b)) | (gap <= abs_tol)
    return (a == b) | (is_near & (abs(a) < math.inf) & (abs(b) < math.inf))


OF_FLOATS: dict[tuple[object, int], Callable[..., object]] = {
    (math.hypot, 2): _hypot,
    (math.hypot, 3): _hypot,
    (math.fmod, 2): _fmod,
    (math.modf, 1): _modf,
    (math.log, 2): _log,
    (cmath.rect, 2): _rect,
}
"""By function and number of arguments. Each takes floats that are in the graph."""


def _exp(x: Any, y: Any) -> Any:
    # Nearer to overflow, CPython scales.
    require(x < 700.0)
    return _rect(math_function("exp", x), y)


def _phase(x: Any, y: Any) -> Any:
    angle = math_function("atan2", y, x)
    # CPython raises if that underflows.
    require((abs(angle) > _SMALL) | (y == 0.0))
    return angle


OF_COMPLEX: dict[object, Callable[[Any, Any], object]] = {
    cmath.exp: _exp,
    cmath.phase: _phase,
}
"""Each takes the two parts of a finite number."""


def _isqrt(n: Any) -> Size:
    # Up to here, no root is so near to the next integer that it rounds to it.
    require(n < 2**52)
    return to_int(math_function("sqrt", n))


def _gcd(a: Size, b: Size) -> Any:
    divisor: Any = int_ufunc("gcd", a, b)
    # That of -2**63 and 0 wraps.
    require(divisor >= 0)
    return divisor


OF_INTS: dict[tuple[object, int], Callable[..., object]] = {
    (math.isqrt, 1): _isqrt,
    (math.gcd, 2): _gcd,
}
