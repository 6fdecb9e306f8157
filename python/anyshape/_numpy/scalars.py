"""Python's own arithmetic, `math`, `min` and `max` on numbers that come from arrays.

What cannot raise is fused. The rest is a host call, so that Python itself raises.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anyshape._named import NamedArray
from anyshape._numpy.errstate import ErrorState
from anyshape._numpy.host import Result, host_call
from anyshape._numpy.operands import FLOAT64, WEAK, is_data
from anyshape._numpy.selection import where
from anyshape._numpy.ufuncs import call
from anyshape._trace.array import NEEDS_BRANCH, NEEDS_NUMBER, TracedArray
from anyshape._trace.data_numbers import (
    ComplexOfData,
    EitherFloat,
    FloatOfData,
    IntOfData,
    NumberOfData,
    held,
    python_number,
)
from anyshape._trace.numbers import COMPARISONS, COMPLEX_ARITHMETIC, is_int, is_real_number, pinned
from anyshape._trace.stand_in import StandIn
from anyshape._trace.vocabulary import METHODS

_COMPLEX128 = np.dtype(np.complex128)
_FUSED = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}


def is_real_scalar(value: Any) -> bool:
    """Whether `float(value)` is sure to succeed, for a number that may depend on data."""
    if type(value) is TracedArray:
        return not value.ndim and value.dtype.kind in "biuf"
    return is_real_number(value) or type(value) in (FloatOfData, IntOfData, EitherFloat, np.float64)


def float_on_host(function: Callable[..., float], *numbers: Any) -> FloatOfData:
    """`function(*numbers)`, which is a float unless it raises."""
    given = [FloatOfData(x.scalar) if type(x) is EitherFloat else x for x in numbers]
    return FloatOfData(host_call(function, given, {}, [Result(FLOAT64, (), True)])[0])


def complex_on_host(function: Callable[..., complex], *numbers: Any) -> ComplexOfData:
    """`function(*numbers)`, which is complex unless it raises."""
    (scalar,) = host_call(function, numbers, {}, [Result(_COMPLEX128, (), True)])

    def pin() -> complex:
        return function(*(x.pinned() if type(x) is ComplexOfData else pinned(x) for x in numbers))

    is_known = all(is_real_number(x) or type(x) in (complex, ComplexOfData) for x in numbers)
    return ComplexOfData(scalar, pin if is_known else None)


def _total(start: Any, *terms: Any) -> Any:
    return sum(terms, start)


def compensated_sum(values: Any, /, start: Any = 0) -> Any:
    """`sum` from Python 3.12, which corrects the rounding of its own floats as `+` does not."""
    run, rest = [start], iter(values)
    for term in rest:
        if not all(type(x) is bool or type(x) in WEAK for x in (start, term)):
            rest = itertools.chain([term], rest)
            break
        run.append(term)
    kinds = {WEAK.get(type(x), int) for x in run}
    roundings = len(run) - 1 - (type(start) is int and start == 0)
    if roundings < 2 or kinds == {int} or not any(issubclass(type(x), StandIn) for x in run):
        return sum(rest, _total(*run))
    return sum(rest, (complex_on_host if complex in kinds else float_on_host)(_total, *run))


def _arithmetic(op: str, a: Any, b: Any) -> Any:
    kinds = {type(a), type(b)}
    has_float = any(WEAK.get(kind) is float for kind in kinds) or any(
        type(x) is EitherFloat and not x.may_be_int for x in (a, b)
    )
    is_safe = op != "truediv" or (not is_data(b) and b != 0)
    if op in _FUSED and has_float and is_safe:
        with ErrorState(all="ignore"):
            result = call(_FUSED[op], held(a), held(b), dtype=FLOAT64)
        return (
            EitherFloat(result, may_be_int=False) if EitherFloat in kinds else FloatOfData(result)
        )
    # A negative number to a fractional power is complex.
    is_float = op == "truediv" or (has_float and (op != "pow" or is_int(b)))
    if EitherFloat in kinds or not is_float:
        NEEDS_NUMBER(a)
    return float_on_host(getattr(operator, op), a, b)


def _comparison(op: str, a: Any, b: Any) -> Any:
    # Python compares an int with a float exactly.
    is_exact = len({WEAK.get(type(x)) for x in (a, b)}) == 1 or (type(b) is int and abs(b) < 2**53)
    if EitherFloat in (type(a), type(b)) or not is_exact:
        NEEDS_NUMBER(a)
    return python_number(METHODS[f"__{op}__"](held(a), held(b)))


def _define(name: str, op: str, rule: Callable[[str, Any, Any], Any], swap: bool) -> None:
    def method(self: NumberOfData, other: Any) -> Any:
        if type(other) is TracedArray or issubclass(type(other), np.generic):
            return METHODS[name](self, other)
        if type(other) is NamedArray:
            return NotImplemented
        sides = (other, self) if swap else (self, other)
        kinds = {WEAK.get(type(side)) for side in sides}
        if complex in kinds and None not in kinds and op in COMPLEX_ARITHMETIC:
            return complex_on_host(getattr(operator, op), *sides)
        if not all(map(is_real_scalar, sides)):
            NEEDS_NUMBER(self)
        return rule(op, *sides)

    for kind in (FloatOfData, IntOfData, ComplexOfData, EitherFloat):
        setattr(kind, name, method)


for _op in (*_FUSED, "floordiv", "mod", "pow"):
    _define(f"__{_op}__", _op, _arithmetic, swap=False)
    _define(f"__r{_op}__", _op, _arithmetic, swap=True)
for _op in COMPARISONS:
    _define(f"__{_op}__", _op, _comparison, swap=False)
for _op in ("__neg__", "__pos__", "__abs__"):
    setattr(FloatOfData, _op, lambda self, op=_op: FloatOfData(METHODS[op](self.scalar)))


def extremum(name: str, a: Any, b: Any) -> Any:
    """Python's `min(a, b)` or `max(a, b)` with no branch."""
    kinds = {
        x.dtype if type(x) is TracedArray and x.is_scalar else WEAK.get(type(x), type(x))
        for x in (a, b)
    }
    is_uniform = len(kinds) == 1 and kinds != {EitherFloat}
    is_small = all(type(x) is not IntOfData and (not is_int(x) or abs(x) < 2**53) for x in (a, b))
    if not all(map(is_real_scalar, (a, b))) or TracedArray in kinds:
        NEEDS_BRANCH(a)
    if not (is_uniform or (is_small and kinds <= {FLOAT64, np.float64, float, int, EitherFloat})):
        NEEDS_BRANCH(a)
    is_second = call(np.greater if name == "max" else np.less, held(b), held(a))
    picked = where(is_second, held(b), held(a))[()]
    if is_uniform:
        return picked if type(a) is TracedArray else python_number(picked)
    return EitherFloat(
        picked,
        may_be_int=any(is_int(x) or (type(x) is EitherFloat and x.may_be_int) for x in (a, b)),
    )
