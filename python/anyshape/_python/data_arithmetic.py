"""Python's operators, `min` and `max` on numbers that come from arrays.

What cannot raise is fused. The rest is a host call, so that Python itself raises.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

from anyshape._named import NamedArray
from anyshape._numpy.errstate import ErrorState
from anyshape._numpy.operands import FLOAT64, INT64, WEAK
from anyshape._numpy.scalars import complex_on_host, float_on_host
from anyshape._numpy.selection import where
from anyshape._numpy.ufuncs import call
from anyshape._originals import np
from anyshape._python import either
from anyshape._trace.array import TracedArray
from anyshape._trace.computed import NEEDS_NUMBER, is_data, number_of
from anyshape._trace.data_numbers import (
    ComplexOfData,
    Either,
    EitherFloat,
    EitherInt,
    FloatOfData,
    IntOfData,
    NumberOfData,
    held,
    python_number,
    refuse_extremum,
)
from anyshape._trace.numbers import (
    ARITHMETIC,
    COMPARISONS,
    COMPLEX_ARITHMETIC,
    TracedInt,
    is_int,
    is_nonzero,
    is_real_number,
)
from anyshape._trace.vocabulary import METHODS

_FUSED = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_ON_INTS: dict[str, tuple[np.ufunc, Callable[[int, int], int]]] = {
    "add": (np.add, lambda a, b: max(a, b) + 1),
    "sub": (np.subtract, lambda a, b: max(a, b) + 1),
    "mul": (np.multiply, operator.add),
    "floordiv": (np.floor_divide, lambda a, b: a),
    "mod": (np.remainder, lambda a, b: b),
}
"""The ufunc of each operator on ints, and the bits of its result given those of its operands."""
_USUAL_BITS = 31
"""What a size or an int argument is held to, where it meets an int from an array."""


def is_real_scalar(value: Any) -> bool:
    """Whether `float(value)` is sure to succeed, for a number that may depend on data."""
    if type(value) is TracedArray:
        return not value.ndim and value.dtype.kind in "biuf"
    return is_real_number(value) or type(value) in (FloatOfData, IntOfData, EitherFloat, np.float64)


def _refuse(*numbers: Any) -> NoReturn:
    """Abandons. A `min` or a `max` among the numbers is the likelier cause, and is named."""
    for number in numbers:
        if isinstance(number, Either):
            number._real_type()
    NEEDS_NUMBER(numbers[0])


def _by_value(op: str, *numbers: Any) -> Any:
    """The last resort, which pins the numbers that are known and refuses any other."""
    if any(map(is_data, numbers)):
        _refuse(*numbers)
    function = getattr(operator, f"__{op}__", None) or getattr(builtins, op)
    return function(*map(number_of, numbers))


def _bits(number: Any) -> int:
    if type(number) is IntOfData:
        return number.bits
    if type(number) is TracedInt:
        return _USUAL_BITS if -(2**_USUAL_BITS) <= number <= 2**_USUAL_BITS else 64
    return int(number.bit_length())


def _on_ints(op: str, a: Any, b: Any) -> Any:
    """Python's ints never wrap, so these are fused only where `int64` is sure not to."""
    if op not in _ON_INTS or (op in ("floordiv", "mod") and (is_data(b) or b <= 0)):
        NEEDS_NUMBER(a)
    ufunc, bound = _ON_INTS[op]
    if (bits := bound(_bits(a), _bits(b))) > 62:
        NEEDS_NUMBER(a)
    return IntOfData(call(ufunc, held(a), held(b), dtype=INT64), bits)


def _arithmetic(op: str, a: Any, b: Any) -> Any:
    has_float = any(
        WEAK.get(type(x)) is float or (type(x) is EitherFloat and not x.may_be_int) for x in (a, b)
    )
    if EitherFloat in (type(a), type(b)):
        return either.arithmetic(_FUSED[op], a, b) if has_float and op in _FUSED else _refuse(a, b)
    if has_float and op in _FUSED and (op != "truediv" or is_nonzero(b)):
        with ErrorState(all="ignore"):
            return FloatOfData(call(_FUSED[op], held(a), held(b), dtype=FLOAT64))
    if not (has_float or op == "truediv"):
        return _on_ints(op, a, b)
    # A negative number to a fractional power is complex.
    if op in ("truediv", "floordiv", "mod") or (op == "pow" and is_int(b)):
        return float_on_host(getattr(operator, op), a, b)
    return _by_value(op, a, b)


def _comparison(op: str, a: Any, b: Any) -> Any:
    # Python compares an int with a float exactly.
    is_exact = len({WEAK.get(type(x)) for x in (a, b)}) == 1 or (type(b) is int and abs(b) < 2**53)
    if EitherFloat in (type(a), type(b)) or not is_exact or not (is_data(a) or is_data(b)):
        return _by_value(op, a, b)
    return python_number(METHODS[f"__{op}__"](held(a), held(b)))


def _define(name: str, op: str, rule: Callable[[str, Any, Any], Any], swap: bool) -> None:
    def method(self: NumberOfData, other: Any) -> Any:
        sides = (other, self) if swap else (self, other)
        if type(self) is NumberOfData:
            NEEDS_NUMBER(self)
        if type(other) is TracedArray or issubclass(type(other), np.generic):
            return METHODS[name](self, other)
        if type(other) is NamedArray:
            return NotImplemented
        kinds = {WEAK.get(type(side)) for side in sides}
        if complex in kinds and None not in kinds and op in COMPLEX_ARITHMETIC:
            return complex_on_host(getattr(operator, op), *sides)
        return rule(op, *sides) if all(map(is_real_scalar, sides)) else _by_value(op, *sides)

    setattr(NumberOfData, name, method)


def _unary(self: NumberOfData, op: str) -> Any:
    kind, apply = type(self), METHODS[f"__{op}__"]
    if type(self) is IntOfData and self.bits < 63:
        return IntOfData(apply(self.scalar), self.bits)
    if kind is ComplexOfData and op == "abs":
        return float_on_host(abs, self)
    return kind(apply(self.scalar)) if kind in (FloatOfData, ComplexOfData) else _refuse(self)


def _round(self: NumberOfData, *digits: Any) -> Any:
    if type(self) is FloatOfData and digits and is_int(digits[0]):
        return float_on_host(round, self, *digits)
    return _by_value("round", self, *digits)


for _op in ARITHMETIC:
    _define(f"__{_op}__", _op, _arithmetic, swap=False)
    _define(f"__r{_op}__", _op, _arithmetic, swap=True)
for _op in COMPARISONS:
    _define(f"__{_op}__", _op, _comparison, swap=False)
for _op in ("neg", "pos", "abs"):
    setattr(NumberOfData, f"__{_op}__", partialmethod(_unary, _op))
NumberOfData.__round__ = _round  # type: ignore[attr-defined]


def extremum(name: str, a: Any, b: Any) -> Any:
    """Python's `min(a, b)` or `max(a, b)` with no branch."""
    kinds = {
        x.dtype if type(x) is TracedArray and x.is_scalar else WEAK.get(type(x), type(x))
        for x in (a, b)
    }
    if TracedArray in kinds or not all(
        is_real_scalar(x) or type(x) in (EitherInt, np.int64) for x in (a, b)
    ):
        refuse_extremum()
    beats = np.greater if name == "max" else np.less
    if len(kinds) > 1 or isinstance(a, Either):
        return either.extremum(beats, a, b)
    picked = where(call(beats, held(b), held(a)), held(b), held(a))[()]
    if kinds == {int}:
        return IntOfData(picked, max(_bits(a), _bits(b)))
    return picked if type(a) is TracedArray else python_number(picked)
