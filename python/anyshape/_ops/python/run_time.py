"""Python's arithmetic on numbers that only a run can tell, in a trace that has side exits.

An int is a size expression, whose symbols the graph defines, and any other number is a scalar of
the graph. Each operation is guarded to give what 64 bits can hold. Where Python would raise, or go
on with a big int or a complex number, the plan exits and Python does.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import OPERATORS, DType
from anyshape._ops.lowering.operands import BOOL, FLOAT64, INT64, as_operand, converted
from anyshape._ops.python.lists import RunTimeList
from anyshape._tracer.control.forms import Union, tagged
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    COMPARISONS,
    Computed,
    Size,
    TracedNumber,
    as_size,
    either_of,
    is_data,
    is_in_graph,
    is_symbolic,
    scalar_of,
)
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import expect, int_apply, is_data_dependent, item, to_sym

_COMPLEX = np.dtype(complex)
_KINDS = (bool, int, float, complex)
_EXACT = 2**53
_LONGEST_EXPRESSION = 80
"""Past this many characters an int gets a symbol of its own, so that proofs stay quick."""
_TOTAL = ("neg", "fabs", "floor", "ceil", "round", "copysign", "min", "max", "floordiv", "mod")
"""The functions of floats whose result needs no check."""
_SHIFTS = {"lshift": "left_shift", "rshift": "right_shift"}
_BITWISE = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}


def is_late(number: object) -> bool:
    """Whether `number` is a Python number that the plan cannot work out before it starts."""
    return (is_in_graph(number) and not either_of(number)) or is_data_dependent(number)


def _kind(number: object) -> type | None:
    kind = None if either_of(number) else real_type(number)
    is_too_big = type(number) is int and not -(2**63) <= number < 2**63
    return kind if kind in _KINDS and not is_too_big else None


def _map(name: str, dtype: DType, *nodes: Node) -> Node:
    """A ufunc that gives no warning, as Python's numbers do not."""
    trace = current()
    error_state, trace.error_state = trace.error_state, (15, 0)
    node = build().map(name, list(nodes), dtype)
    trace.error_state = error_state
    return node


def _number(node: Node, dtype: DType) -> TracedNumber:
    current().has_bools_of_data |= dtype == BOOL
    return TracedNumber.of_scalar(TracedArray(node, dtype, is_scalar=True))


def _float(number: Any) -> Node:
    return converted(as_operand(scalar_of(number)), FLOAT64)


def _int(number: Any) -> Node:
    return build().int_value(to_sym(number))


def _guard(test: Node) -> None:
    current().flow.regions.guard(test)


def _checked(result: Size) -> Size:
    if isinstance(result, int):
        return result
    current().flow.regions.guard_fits(to_sym(result))
    if len(str(result.value)) > _LONGEST_EXPRESSION:
        return item(build().cast(_int(result), INT64, "K"))
    return result


def _require(a: Size, comparison: Any, b: Size) -> None:
    if not expect(a, comparison, b):
        raise ArithmeticError("the result is no int of 64 bits")


def _require_exact(*numbers: Any) -> None:
    """Python compares and divides ints exactly, which floats do up to 53 bits."""
    for number in (as_size(x) for x in numbers if _kind(x) is int):
        _require(number, "le", _EXACT)
        _require(number, "ge", -_EXACT)


def _power(base: Size, exponent: Size) -> Size:
    _require(exponent, "ge", 0)
    if type(exponent) is int and exponent <= 4:
        return functools.reduce(lambda a, b: _ints("mul", a, b), [base] * exponent, 1)
    estimate = _map("fabs", FLOAT64, _float(math_function("pow", base, exponent)))
    _guard(_map("less", BOOL, estimate, _float(2.0**62)))
    return item(_map("power", INT64, _int(base), _int(exponent)))


def _ints(op: str, a: Size, b: Size) -> Any:
    if op == "pow":
        return _power(a, b)
    if op in _SHIFTS:
        _require(b, "ge", 0)
        if op == "lshift":
            _require(b, "lt", 63)
            return _ints("mul", a, 1 << b if type(b) is int else _shifted(op, 1, b))
        return _shifted(op, a, b)
    if op in _BITWISE:
        return item(_map(_BITWISE[op], INT64, _int(a), _int(b)))
    if op in ("floordiv", "mod") and not expect(b, "ne", 0):
        raise ZeroDivisionError("division by zero")
    result = int_apply(op, a, b)
    return result if op == "mod" else _checked(result)


def _shifted(op: str, a: Size, b: Size) -> Size:
    return item(_map(_SHIFTS[op], INT64, _int(a), _int(b)))


def math_function(name: str, *numbers: Any) -> TracedNumber:
    """An operator or a function of `math` on floats, with the C library's bits."""
    nodes = [*map(_float, numbers)]
    result = current().flow.regions.math(name, nodes)
    if name not in _TOTAL:
        tests = [_map("isfinite", BOOL, result), *(_map("isnan", BOOL, x) for x in nodes)]
        _guard(functools.reduce(functools.partial(_map, "logical_or", BOOL), tests))
    return _number(result, FLOAT64)


def _floats(op: str, a: Any, b: Any) -> TracedNumber:
    if op in ("truediv", "floordiv", "mod"):
        if _kind(b) in (bool, int) and not expect(as_size(b), "ne", 0):
            raise ZeroDivisionError("division by zero")
        if _kind(b) is float and not (type(b) is float and b):
            _guard(_map("not_equal", BOOL, _float(b), _float(0.0)))
    if op in ("floordiv", "mod", "pow"):
        return math_function(op, a, b)
    return _number(_map(OPERATORS[op].__name__, FLOAT64, _float(a), _float(b)), FLOAT64)


def complex_of(real: Any, imag: Any = 0.0) -> TracedNumber:
    return _number(current().flow.regions.complex(_float(real), _float(imag)), _COMPLEX)


def _parts(number: Any) -> tuple[Any, Any]:
    return (number.real, number.imag) if _kind(number) is complex else (number, 0.0)


def _complex(op: str, a: Any, b: Any) -> object:
    if op == "pow" and type(b) is int and 0 < b <= 4:
        # CPython's order of products, which begins with 1.
        result, square = 1 + 0j, a
        for bit in reversed(f"{b:b}"):
            result = _complex("mul", result, square) if bit == "1" else result  # type: ignore[assignment]
            square = _complex("mul", square, square) if b > 1 else square
            b //= 2
        return _finite(result)
    (p, q), (r, s), on = _parts(a), _parts(b), _floats
    # From 3.14, a real operand is not first made complex.
    is_mixed = sys.version_info >= (3, 14) and not _kind(a) is _kind(b) is complex
    if op in ("add", "sub") and not is_mixed:
        return complex_of(on(op, p, r), on(op, q, s))
    if op == "mul" and not is_mixed:
        real, imag = on("sub", on(op, p, r), on(op, q, s)), on("add", on(op, p, s), on(op, q, r))
        return (_finite if sys.version_info >= (3, 14) else lambda z: z)(complex_of(real, imag))
    return NotImplemented


def _finite(number: Any) -> object:
    _guard(_map("isfinite", BOOL, number.value.node))
    return number


def _compare(op: Any, a: Any, b: Any) -> object:
    if float in (_kind(a), _kind(b)):
        _require_exact(a, b)
        return _number(_map(OPERATORS[op].__name__, BOOL, _float(a), _float(b)), BOOL)
    condition = to_sym(a), op, to_sym(b)
    if (proof := build().prove(*condition)) is not None:
        return proof
    test = _map(OPERATORS[op].__name__, BOOL, _int(a), _int(b))
    current().scope.conditions[test] = condition
    return _number(test, BOOL)


def _binary(op: str, a: Any, b: Any) -> object:
    kinds = {_kind(a), _kind(b)}
    if complex in kinds:
        return _complex(op, a, b)
    if op in COMPARISONS:
        return _compare(op, a, b)
    if op == "divmod":
        return _binary("floordiv", a, b), _binary("mod", a, b)
    if kinds == {bool} and op in _BITWISE:
        nodes = (as_operand(scalar_of(x)).node for x in (a, b))
        return _number(_map(_BITWISE[op], BOOL, *nodes), BOOL)
    if float in kinds:
        return NotImplemented if op in (*_BITWISE, *_SHIFTS) else _floats(op, a, b)
    if op == "truediv" or (op == "pow" and type(b) is int and b < 0):
        _require_exact(a, b)
        return _floats(op, a, b)
    return _ints(op, as_size(a), as_size(b))


def size_of(value: Computed) -> Size:
    scalar, items = scalar_of(value), current().scope.items
    if not scalar.is_scalar and scalar.node in items:
        del items[scalar.node]
    if scalar.node not in items:
        items[scalar.node] = size = item(converted(scalar, INT64))
        if scalar.dtype == np.uint64:
            _require(size, "ge", 0)
    return items[scalar.node]


def to_int(number: Any, rounding: str = "trunc") -> Size:
    """`int(number)`, or its like for another way of rounding."""
    if real_type(number) in (bool, int) or scalar_of(number).dtype.kind in "biu":
        return as_size(TracedNumber.of_scalar(number) if type(number) is TracedArray else number)
    node = _float(number)
    _guard(_map("less", BOOL, _map("fabs", FLOAT64, node), _float(2.0**63)))
    whole = node if rounding == "trunc" else _map(rounding.replace("round", "rint"), FLOAT64, node)
    trace = current()
    error_state, trace.error_state = trace.error_state, (15, 0)
    cast = build().cast(whole, INT64, "K")
    trace.error_state = error_state
    return item(cast)


def _unary(op: str, x: Any, *digits: object) -> object:
    kind = _kind(x)
    if kind is complex and op == "abs":
        return _finite(_number(_map("hypot", FLOAT64, *map(_float, _parts(x))), FLOAT64))
    if kind is complex or any(each is not None for each in digits):
        return NotImplemented
    if op == "round":
        return to_int(x, op)
    if kind is float:
        return NotImplemented
    size = as_size(x)
    if op == "pos":
        return size
    negated = _ints("sub", -(op == "invert"), size)
    return int_apply("max", size, negated) if op == "abs" else negated


def operate(op: str, *numbers: Any) -> object:
    """`op(*numbers)`, or `NotImplemented` if that is no work for this module."""
    if not all(_kind(x) or x is None for x in numbers) or numbers[0] is None:
        return NotImplemented
    if op in ("neg", "pos", "abs", "invert", "round"):
        return _unary(op, *numbers) if is_late(numbers[0]) else NotImplemented
    if numbers[1] is None:
        return NotImplemented
    # What may raise is not left to the prologue, since a body may never run.
    is_of_floats = op == "truediv" or float in map(_kind, numbers)
    may_raise = op == "pow" or (op in ("truediv", "floordiv", "mod") and is_symbolic(numbers[1]))
    is_early = not (is_of_floats and may_raise and current().flow.is_in_body)
    has_complex = complex in map(_kind, numbers)
    if is_early and not has_complex and not any(map(is_late, numbers)):
        return NotImplemented
    return _binary(op, *numbers)


def truth(value: Any) -> bool | Node:
    """`bool(value)`, or the node of that if only a run can tell."""
    value = value._array if is_named(value) else value
    value = RunTimeList._length(value) if type(value) is RunTimeList else value
    if is_data_dependent(value):
        return truth(_compare("ne", value, 0))
    if not (issubclass(type(value), Computed) and is_data(value)):
        return bool(value)
    scalar = scalar_of(value)
    if not all(expect(size, "eq", 1) for size in scalar.shape):
        raise ValueError("the truth value of an array of several elements is ambiguous")
    return converted(scalar[(0,) * scalar.ndim] if scalar.ndim else scalar, BOOL)


def picked(beats: Callable[[Any, Any], object], a: object, b: object) -> object:
    """`b if beats(b, a) else a`, for numbers of different types."""
    if type(test := truth(beats(b, a))) is bool:
        return b if test else a
    values = tagged(a) | tagged(b)
    first, second = (build().int_value(tag) for tag in values)
    return Union(build().map("where", [test, second, first], INT64), values)


BEATS = {"min": operator.lt, "max": operator.gt}
