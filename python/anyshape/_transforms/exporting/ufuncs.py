"""The tables of elementwise functions, for each kind of dtype.

A rule is given `widened` operands, and its result is cast back. That wraps a small integer and
rounds a `float16` as NumPy does, and makes a sum of bools their `or`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from anyshape._base.originals import math
from anyshape._transforms.exporting import floats, integers
from anyshape._transforms.exporting.complexes import COMPLEX
from anyshape._transforms.exporting.net import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT64,
    DType,
    Tensor,
    op,
    refuse,
)
from anyshape._transforms.exporting.sizes import COMPARISONS
from anyshape._transforms.exporting.special import SPECIAL
from anyshape._transforms.exporting.tensors import (
    Pair,
    Value,
    cast,
    converted,
    full_like,
    is_nan,
    maximum,
    minimum,
    partwise,
    where,
    widened,
)

Rule: TypeAlias = Callable[..., Tensor]


def _same(x: Tensor) -> Tensor:
    return x


def _named(kind: str) -> Rule:
    return functools.partial(op, kind)


def _in_double(rule: Rule) -> Rule:
    """A formula of several steps keeps all the digits of a `float32` only in `float64`."""
    return lambda *operands: rule(*(cast(x, FLOAT64) for x in operands))


def _comparison(name: str) -> Rule:
    def compare(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype == b.dtype:
            return COMPARISONS[name](a, b)
        # NumPy compares an `int64` with a `uint64` exactly.
        signed, example = (a, (-1, 0)) if b.dtype == UINT64 else (b, (0, -1))
        unsigned = COMPARISONS[name](cast(a, UINT64), cast(b, UINT64))
        return where(signed < 0, getattr(operator, name)(*example), unsigned)

    return compare


def _scaled(numerator: float, denominator: float) -> Rule:
    return lambda x: x * (x.dtype.type(numerator) / x.dtype.type(denominator))


def _ignoring_nan(rule: Rule) -> Rule:
    return lambda a, b: where(is_nan(a), b, where(is_nan(b), a, rule(a, b)))


def _heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return where(x.equals(0), at_zero, where(is_nan(x), math.nan, cast(x > 0, x.dtype)))


LOGICAL: dict[str, Rule] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
_OF_BOOLS = {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}

_SHARED: dict[str, Rule] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "positive": _same,
    "conjugate": _same,
    "square": lambda x: x * x,
    "sign": _named("Sign"),
    "maximum": maximum,
    "minimum": minimum,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "isnan": is_nan,
    "equal": _comparison("eq"),
    "not_equal": _comparison("ne"),
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "greater": _comparison("gt"),
    "greater_equal": _comparison("ge"),
}

INTEGER: dict[str, Rule] = {
    **_SHARED,
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
    "isinf": lambda x: full_like(x, False, BOOL),
    "isfinite": lambda x: full_like(x, True, BOOL),
    "fmax": maximum,
    "fmin": minimum,
    "invert": _named("BitwiseNot"),
    "bitwise_and": _named("BitwiseAnd"),
    "bitwise_or": _named("BitwiseOr"),
    "bitwise_xor": _named("BitwiseXor"),
    "bitwise_count": integers.bitwise_count,
    "left_shift": integers.left_shift,
    "right_shift": integers.right_shift,
    "floor_divide": integers.floor_divide,
    "remainder": integers.remainder,
    "fmod": integers.fmod,
    "power": integers.power,
    "gcd": integers.gcd,
    "lcm": integers.lcm,
}

FORMULAS: dict[str, Rule] = {
    **{
        name: getattr(floats, name)
        for name in (
            *("expm1", "log1p", "cbrt", "hypot", "logaddexp", "ldexp", "tan", "sinh", "cosh"),
            *("arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh"),
        )
    },
    "log2": functools.partial(floats.logarithm, 2),
    "log10": functools.partial(floats.logarithm, 10),
    "logaddexp2": functools.partial(floats.logaddexp, unit=math.log(2)),
    **SPECIAL,
}

FLOAT: dict[str, Rule] = {
    **_SHARED,
    **{name: _in_double(rule) for name, rule in FORMULAS.items()},
    **{name: _named(name.title()) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")},
    "divide": operator.truediv,
    "reciprocal": _named("Reciprocal"),
    "fabs": abs,
    "floor": floats.floor,
    "ceil": floats.ceil,
    "rint": floats.rint,
    "trunc": floats.trunc,
    "isinf": floats.is_inf,
    "isfinite": floats.is_finite,
    "signbit": floats.signbit,
    "copysign": floats.copysign,
    "heaviside": _heaviside,
    "fmax": _ignoring_nan(maximum),
    "fmin": _ignoring_nan(minimum),
    "floor_divide": floats.floor_divide,
    "remainder": floats.remainder,
    "fmod": floats.fmod,
    "exp2": lambda x: floats.power(2, x),
    **dict.fromkeys(("power", "float_power"), floats.power),
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180, math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi, 180)),
}

SINGLE: dict[str, Rule] = {
    name: _named(name.replace("arc", "a").title())
    for name in (
        *("tan", "sinh", "cosh", "erf"),
        *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
    )
}
"""The operators that onnxruntime has only for `float32`."""

_TABLES: dict[str, Mapping[str, Callable[..., Value]]] = {"f": FLOAT, "c": COMPLEX}


def _widened(x: Any) -> Value:
    return x if isinstance(x, Pair) else widened(x)


def apply(name: str, dtype: DType, *operands: Any) -> Value:
    """The ufunc `name` of operands that broadcast, and that have the dtypes of one of its loops."""
    name, first = name.removeprefix("scalar_"), operands[0].dtype
    if name == "where":
        return partwise(where, *operands)
    if rule := LOGICAL.get(_OF_BOOLS.get(name, name) if first == BOOL else name):
        return rule(*(converted(x, BOOL) for x in operands))
    is_single = name in SINGLE and first in (FLOAT16, FLOAT32)
    table = SINGLE if is_single else _TABLES.get(first.kind, INTEGER)
    if name not in table:
        refuse(f"ONNX has no `{name}` for `{first}`")
    return converted(table[name](*map(_widened, operands)), dtype)
