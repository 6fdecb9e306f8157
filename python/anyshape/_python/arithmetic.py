"""Python's operators on sizes, and on the ints and floats that a plan reads on each call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from anyshape._numpy.scalars import complex_on_host, float_on_host
from anyshape._originals import np
from anyshape._trace.context import abandon, build
from anyshape._trace.numbers import (
    ARITHMETIC,
    BITWISE,
    COMPARISONS,
    COMPLEX_ARITHMETIC,
    TracedFloat,
    TracedNumber,
    expect,
    float_apply,
    int_apply,
    is_certain,
    is_found,
    is_int,
    is_real_number,
    pinned,
    raw,
    statement_of,
    truncated,
)
from anyshape._trace.vocabulary import METHODS

_LARGEST_SYMBOLIC_POWER = 8


def _int_arithmetic(op: str, a: Any, b: Any) -> object:
    if op in ("floordiv", "mod", "truediv") and not expect(b, "ne", 0):
        raise ZeroDivisionError("division by zero")
    if op in ("add", "sub", "mul", "floordiv", "mod"):
        return int_apply(op, a, b)
    if op == "truediv":
        return float_apply(op, a, b)
    b = pinned(b)
    if op == "pow" and 0 <= b <= _LARGEST_SYMBOLIC_POWER:
        return 1 if b == 0 else a * _int_arithmetic(op, a, b - 1)
    if op in ("lshift", "rshift") and 0 <= b < 63:
        return a * 2**b if op == "lshift" else a // 2**b
    return a % 2 if (op, b) == ("and", 1) else getattr(operator, f"__{op}__")(pinned(a), b)


def _arithmetic(op: str, a: Any, b: Any) -> object:
    if op == "divmod":
        return a // b, a % b
    has_found = is_found(a) or is_found(b)
    if is_int(a) and is_int(b) and not (has_found and op == "truediv"):
        return _int_arithmetic(op, a, b)
    if op in BITWISE:
        return NotImplemented
    # The prologue runs before any size is found. A power of a negative number may be complex.
    if has_found and (op != "pow" or is_int(b) or is_certain(a, "ge", 0)):
        return float_on_host(getattr(operator, op), a, b)
    return float_apply(op, a, b)


def _compare(op: str, a: object, b: object) -> bool:
    if is_int(a) and is_int(b):
        return build().decide(raw(a), op, raw(b))
    if op == "eq" and type(b) is float and b != b and a != a:
        abandon("a NaN is compared with a NaN, which `in` does by identity", "use `math.isnan`")
    statements = statement_of(a), statement_of(b)
    return build().float_decide(statements[0], op, statements[1])


def _round(number: TracedFloat, digits: Any = None) -> object:
    if digits is None:
        return truncated(float_apply("round", number))
    return float_on_host(round, number, digits)


def _define(name: str, op: str, rule: Callable[[str, Any, Any], object], swap: bool) -> None:
    def method(self: TracedNumber, other: object) -> object:
        sides = (other, self) if swap else (self, other)
        if is_real_number(other):
            return rule(op, *sides)
        if isinstance(other, np.generic | np.ndarray):
            return METHODS[name](self, other)
        if type(other) is complex and op in COMPLEX_ARITHMETIC:
            return complex_on_host(getattr(operator, op), *sides)
        if type(other) is complex:
            return getattr(operator, f"__{op}__")(*map(pinned, sides))
        return NotImplemented

    setattr(TracedNumber, name, method)


for _op in ARITHMETIC:
    _define(f"__{_op}__", _op, _arithmetic, swap=False)
    _define(f"__r{_op}__", _op, _arithmetic, swap=True)
for _op in COMPARISONS:
    _define(f"__{_op}__", _op, _compare, swap=False)
TracedFloat.__round__ = _round  # type: ignore[attr-defined]
