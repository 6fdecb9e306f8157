"""Python's operators on arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.elementwise.ufuncs import apply, call
from anyshape._ops.legacy.tables import METHODS
from anyshape._ops.linalg.products import matmul
from anyshape._ops.lowering.dummies import probe
from anyshape._ops.lowering.operands import as_operand, as_type, is_sequence, number_as_scalar
from anyshape._ops.lowering.scalars import complex_on_host
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    COMPLEX_ARITHMETIC,
    either_of,
    is_weak,
    scalar_of,
    weak_type,
)

_UNARY: dict[str, np.ufunc] = {
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_BINARY: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_POWERS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
"""The exponents for which `**` on an array is another ufunc."""


def _is_array(value: object) -> bool:
    return type(value) is np.ndarray or (type(value) is TracedArray and not value.is_scalar)


def _is_scalar(value: object) -> bool:
    return not (_is_array(value) or is_sequence(value))


def _is_float64(value: Any) -> bool:
    kind = type(value)
    return kind is np.float64 or (kind is TracedArray and value.is_scalar and value.dtype == float)


def _has_own_arithmetic(a: Any, b: Any) -> bool:
    """Whether NumPy joins these with no ufunc: they are scalars, and one has the result's dtype."""
    if not (_is_scalar(a) and _is_scalar(b)):
        return False
    dtypes = [
        scalar_of(x).dtype
        for x in (a, b)
        if issubclass(type(x), TracedArray | np.generic) or either_of(x)
    ]
    numbers = [(weak_type(x) or bool)() for x in (a, b) if is_weak(x) or type(x) is bool]
    return len(dtypes + numbers) == 2 and np.result_type(*dtypes, *numbers) in dtypes


def _power(base: Any, exponent: Any, out: Any = None, scalar_op: str | None = None) -> Any:
    key = (type(exponent), exponent) if type(exponent) in (int, float) else None
    if type(base) is TracedArray and is_weak(exponent) and base.dtype.kind == "b":
        abandon("a bool array is raised to a power, whose dtype depends on the exponent")
    if type(base) is TracedArray and key == (int, 2):
        return apply(np.square, base, out=out, scalar_op=scalar_op)
    if _is_array(base) and key in _POWERS and base.dtype.kind in "fc":
        return apply(_POWERS[key], base, out=out)
    if _is_scalar(base) and _is_scalar(exponent):
        dtype = probe(np.power, base, exponent).dtype
        if dtype.kind == "f":
            # Scalars go to C's `pow`, which differs from the ufunc's short cuts at -0.0 and -inf.
            sides = [
                number_as_scalar(x, dtype) if is_weak(x) else as_type(as_operand(x), dtype)
                for x in (base, exponent)
            ]
            return as_type(call(np.float_power, *sides, scalar_op=scalar_op), dtype)
    return apply(np.power, base, exponent, out=out, scalar_op=scalar_op)


def _define(name: str, function: Callable[..., Any], scalar_op: str | None = None) -> None:
    def forward(a: Any, b: Any) -> Any:
        if name == "mul" and any(map(is_sequence, (a, b))) and not any(map(_is_array, (a, b))):
            abandon("a sequence is multiplied by a NumPy scalar")
        if weak_type(a) is complex and name in COMPLEX_ARITHMETIC and _is_float64(b):
            # A `float64` is a Python float, so a Python complex on its left keeps NumPy out of it.
            return complex_on_host(getattr(operator, name), a, b)
        if scalar_op and _has_own_arithmetic(a, b):
            return function(a, b, scalar_op=scalar_op)
        return function(a, b)

    METHODS[f"__{name}__"] = forward
    METHODS[f"__r{name}__"] = lambda a, b: forward(b, a)
    METHODS[f"__i{name}__"] = lambda a, b: forward(a, b) if a.is_scalar else function(a, b, out=a)


for _name, _ufunc in (_UNARY | _COMPARISONS).items():
    METHODS[f"__{_name}__"] = partial(apply, _ufunc)
for _name, _ufunc in _BINARY.items():
    _define(_name, partial(apply, _ufunc), _ufunc.__name__)
_define("pow", _power, "power")
_define("matmul", matmul)


def _negative(a: TracedArray) -> Any:
    is_checked = a.is_scalar and a.dtype.kind in "iu"
    return apply(np.subtract, 0, a, scalar_op="negative") if is_checked else apply(np.negative, a)


METHODS["__neg__"] = _negative


RECORDS = ()
