"""Python's operators on arrays."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, TypeGuard

from anyshape._base.originals import np
from anyshape._ops.elementwise.scalar_math import (
    complex_comparison,
    complex_product,
    half_division,
    quotient_and_remainder,
)
from anyshape._ops.elementwise.ufuncs import apply, call
from anyshape._ops.linalg.products import matmul
from anyshape._ops.lowering import known
from anyshape._ops.lowering.arguments import OPERATORS, DType, Out
from anyshape._ops.lowering.operands import as_operand, as_type, is_sequence, number_as_scalar
from anyshape._ops.lowering.probing import probe
from anyshape._ops.lowering.scalars import complex_on_host, python_number
from anyshape._ops.records import Function
from anyshape._ops.statistics.reductions import as_square_of
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    COMPARISONS,
    COMPLEX_ARITHMETIC,
    either_of,
    is_traced_bool,
    is_weak,
    scalar_of,
    weak_type,
)
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.vocabulary import Lowering

_UNARY = ("pos", "abs", "invert")
_PLAIN = (*_UNARY, *COMPARISONS)
"""The operators that have no reflected or in-place method."""
_BINARY = {name: ufunc for name, ufunc in OPERATORS.items() if name not in ("neg", *_PLAIN)}
_POWERS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
"""The exponents for which `**` on an array is another ufunc."""


def _is_array(value: object) -> TypeGuard[TracedArray | np.ndarray[Any, Any]]:
    return type(value) is np.ndarray or (type(value) is TracedArray and not value.is_scalar)


def _is_scalar(value: object) -> bool:
    return not (_is_array(value) or is_sequence(value))


def _is_float64(value: object) -> bool:
    is_traced = type(value) is TracedArray and value.is_scalar and value.dtype == float
    return is_traced or type(value) is np.float64


def _own_dtype(a: object, b: object) -> DType | None:
    """The result's dtype, if NumPy needs no ufunc for these: both are scalars, and one has it."""
    # NumPy's bools have no arithmetic of their own, and do not give way to the other side's.
    if not (_is_scalar(a) and _is_scalar(b)) or (not either_of(a) and real_type(a) is np.bool_):
        return None
    dtypes = [
        scalar_of(x).dtype
        for x in (a, b)
        if issubclass(type(x), TracedArray | np.generic) or either_of(x)
    ]
    numbers = [
        (weak_type(x) or bool)()
        for x in (a, b)
        if is_weak(x) or type(x) is bool or is_traced_bool(x)
    ]
    if len(dtypes + numbers) != 2:
        return None
    dtype: DType = np.result_type(*dtypes, *numbers)
    return dtype if dtype in dtypes else None


def _is_complex(value: Any) -> bool:
    return issubclass(real_type(value), complex | np.complexfloating)


def _power(base: object, exponent: object, out: Out = None, scalar_op: str | None = None) -> object:
    key: Any = (type(exponent), exponent) if type(exponent) in (int, float) else None
    if type(base) is TracedArray and is_weak(exponent) and base.dtype.kind == "b":
        abandon("a bool array is raised to a power, whose dtype depends on the exponent")
    if type(base) is TracedArray and key == (int, 2) and not (scalar_op and _is_complex(base)):
        square = apply(np.square, base, out=out, scalar_op=scalar_op)
        return square if out is not None or base.pending else as_square_of(base, square)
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
            wide = call(
                np.float_power, *sides, step=(step := "scalar power" if scalar_op else "power")
            )
            node = wide.node if dtype == wide.dtype else build(step).cast(wide.node, dtype, "K")
            return TracedArray(node, dtype, is_scalar=True, known=known.of_cast(wide, dtype))
    return apply(np.power, base, exponent, out=out, scalar_op=scalar_op)


def _binary(name: str, function: Lowering, scalar_op: str | None = None) -> list[Function]:
    """The records of an operator: `__add__`, `__radd__` and `__iadd__`."""

    def forward(a: object, b: object) -> object:
        if name == "mul" and any(map(is_sequence, (a, b))) and not any(map(_is_array, (a, b))):
            abandon("a sequence is multiplied by a NumPy scalar")
        if weak_type(a) is complex and name in COMPLEX_ARITHMETIC and _is_float64(b):
            # A `float64` is a Python float, so a Python complex on its left keeps NumPy out of it.
            if current().rolls:
                return current().vocabulary.operate(name, a, python_number(as_operand(b)))
            return complex_on_host(getattr(operator, name), a, b)
        is_settled = not (either_of(a) or either_of(b))
        if name == "divmod" and is_settled and _is_scalar(a) and _is_scalar(b):
            step = "divmod" if _own_dtype(a, b) is None else "scalar divmod"
            return quotient_and_remainder(a, b, probe(np.floor_divide, a, b).dtype, step)
        if not scalar_op or (dtype := _own_dtype(a, b)) is None:
            return function(a, b)
        if is_settled:
            if name in ("floordiv", "mod") and dtype == np.float16:
                return half_division(name, a, b, dtype)
            is_fused = all(map(_is_complex, (a, b)))
            if name == "mul" and dtype.kind == "c" and (is_fused or current().rolls):
                return complex_product(a, b, dtype)
        return function(a, b, scalar_op=scalar_op)

    def in_place(a: TracedArray, b: object) -> object:
        return forward(a, b) if a.is_scalar else function(a, b, out=a)

    methods: dict[str, Lowering] = {"": forward, "r": lambda a, b: forward(b, a), "i": in_place}
    return [Function(method=f"__{form}{name}__", lower=lower) for form, lower in methods.items()]


def _negative(a: TracedArray) -> object:
    is_checked = a.is_scalar and a.dtype.kind in "iu"
    return apply(np.subtract, 0, a, scalar_op="negative") if is_checked else apply(np.negative, a)


def _comparison(ufunc: np.ufunc, a: object, b: object) -> object:
    dtype = _own_dtype(a, b)
    if dtype is None or dtype.kind != "c" or either_of(a) or either_of(b):
        return apply(ufunc, a, b)
    return complex_comparison(ufunc, a, b, dtype)


RECORDS = (
    Function(method="__neg__", lower=_negative),
    *(Function(method=f"__{name}__", lower=partial(apply, OPERATORS[name])) for name in _UNARY),
    *(
        Function(method=f"__{op}__", lower=partial(_comparison, OPERATORS[op]))
        for op in COMPARISONS
    ),
    *(each for name, f in _BINARY.items() for each in _binary(name, partial(apply, f), f.__name__)),
    *_binary("pow", _power, "power"),
    *_binary("matmul", matmul),
)
