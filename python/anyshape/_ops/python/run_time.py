"""Python's arithmetic on numbers that only a run can tell, in a trace that has side exits.

An int is a size expression, whose symbols the graph defines, and any other number is a scalar of
the graph. Each operation is guarded to give what 64 bits can hold. Where Python would raise, or go
on with a big int or a complex number, the plan exits and Python does.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import OPERATORS, DType
from anyshape._ops.lowering.operands import BOOL, FLOAT64, INT64, as_operand, converted
from anyshape._ops.lowering.questions import answer_of
from anyshape._ops.python.packed import has_late_length, repeated
from anyshape._tracer.control.forms import Union, tagged, union_of
from anyshape._tracer.scope import Node
from anyshape._tracer.speculation import following_data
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
    lacks_example,
    scalar_of,
)
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import expect, int_apply, is_data_dependent, item, to_sym

_COMPLEX = np.dtype(complex)
_KINDS = (bool, int, float, complex)
_EXACT = 2**53
_LONGEST_EXPRESSION = 80
"""Past this many characters an int gets a symbol of its own, so that proofs stay quick."""
_TOTAL = ("neg", "fabs", "floor", "ceil", "round", "copysign", "min", "max")
"""The functions of floats whose result needs no check."""
_LARGEST_COMPLEX_POWER = 16
_SHIFTS = {"lshift": "left_shift", "rshift": "right_shift"}
_BITWISE = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}


def is_late(number: object) -> bool:
    """Whether `number` is a Python number that the plan cannot work out before it starts."""
    return (is_in_graph(number) and not either_of(number)) or is_data_dependent(number)


def is_late_int(number: object) -> bool:
    return current().rolls and is_late(number) and real_type(number) is int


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


def require(test: Any) -> None:
    """Exits unless a Python bool is true."""
    if (found := truth(test)) is False:
        raise ArithmeticError("only Python can work this out")
    if found is not True:
        _guard(found)


def in_graph(number: Any) -> Any:
    """`float(number)` as a scalar of the graph, so that no arithmetic on it is done earlier."""
    return _number(_float(number), FLOAT64)


def chosen(test: Any, a: Any, b: Any) -> Any:
    """`a if test else b`, for floats."""
    return _number(_map("where", FLOAT64, test.value.node, _float(a), _float(b)), FLOAT64)


def real_ufunc(name: str, *numbers: Any) -> Any:
    return _number(_map(name, FLOAT64, *map(_float, numbers)), FLOAT64)


def int_ufunc(name: str, a: Size, b: Size) -> Size:
    return item(_map(name, INT64, _int(a), _int(b)))


def finite(number: Any) -> Any:
    """`number`, which is in the graph. The plan exits unless it is finite."""
    _guard(_map("isfinite", BOOL, number.value.node))
    return number


_SMALL_DIVISOR = 1 << 10
"""A size expression holds `(x - y) % m` as `(x + (m - 1) * y) % m`, which a larger `m` would soon
overflow. Its dividend is then a symbol of its own."""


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
            return _ints("mul", a, 1 << b if type(b) is int else int_ufunc(_SHIFTS[op], 1, b))
        return int_ufunc(_SHIFTS[op], a, b)
    if op in _BITWISE:
        return int_ufunc(_BITWISE[op], a, b)
    if op in ("floordiv", "mod") and not expect(b, "ne", 0):
        raise ZeroDivisionError("division by zero")
    if op in ("floordiv", "mod") and type(b) is int and abs(b) > _SMALL_DIVISOR:
        a = item(build().cast(_int(a), INT64, "K")) if is_data_dependent(a) else a
    return _checked(int_apply(op, a, b))


def int_extremum(name: str, a: Size, b: Size) -> Size:
    """`min(a, b)` or `max(a, b)`. A size expression holds that by way of `a - b`, which may wrap.

    So it is checked, and is used only where its bounds may prove an index. Ints from the data that
    are far apart, as a running maximum and its start are, then need no side exit.
    """
    items = current().flow.item_symbols
    sides = [to_sym(a), to_sym(b)]
    has_data = any(not isinstance(x, int) and items.intersection(x.symbols()) for x in sides)
    if has_data and not any(isinstance(x, int) and abs(x) < 2**32 for x in sides):
        return int_ufunc(f"{name}imum", a, b)
    return _checked(int_apply(name, a, b))


def math_function(name: str, *numbers: Any) -> Any:
    """An operator or a function of `math` on floats, with the C library's bits."""
    nodes = [*map(_float, numbers)]
    result = current().flow.regions.math(name, nodes)
    if name not in _TOTAL:
        tests = [_map("isfinite", BOOL, result), *(_map("isnan", BOOL, x) for x in nodes)]
        _guard(functools.reduce(functools.partial(_map, "logical_or", BOOL), tests))
    return _number(result, FLOAT64)


def _floats(op: str, a: Any, b: Any) -> Any:
    if op in ("truediv", "floordiv", "mod"):
        if _kind(b) in (bool, int) and not expect(as_size(b), "ne", 0):
            raise ZeroDivisionError("division by zero")
        if _kind(b) is float and not (type(b) is float and b):
            _guard(_map("not_equal", BOOL, _float(b), _float(0.0)))
    if op in ("floordiv", "mod", "pow"):
        return math_function(op, a, b)
    return real_ufunc(OPERATORS[op].__name__, a, b)


def complex_of(real: Any, imag: Any = 0.0) -> TracedNumber:
    return _number(current().flow.regions.complex(_float(real), _float(imag)), _COMPLEX)


def parts_of(number: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of any number, as floats in the graph."""
    if not issubclass(real_type(number), complex | np.complexfloating):
        return in_graph(number), in_graph(0.0)
    return in_graph(number.real), in_graph(number.imag)


def _finite_complex(real: Any, imag: Any) -> TracedNumber:
    return complex_of(finite(real), finite(imag))


def _complex_power(base: Any, exponent: int) -> Any:
    """CPython's order of products, which begins with 1."""
    result, square = complex_of(1.0), base
    for position, bit in enumerate(reversed(f"{abs(exponent):b}")):
        square = square * square if position else square
        result = result * square if bit == "1" else result
    result = _finite_complex(*parts_of(result))
    return result if exponent > 0 else (1 + 0j) / result


def _complex_quotient(p: Any, q: Any, r: Any, s: Any) -> TracedNumber:
    """Smith's method, which divides through by the larger part of the divisor."""
    is_wide = abs(r) >= abs(s)
    larger, smaller = chosen(is_wide, r, s), chosen(is_wide, s, r)
    ratio = smaller / larger
    scale = larger + smaller * ratio
    real = chosen(is_wide, p + q * ratio, p * ratio + q)
    imag = chosen(is_wide, q - p * ratio, q * ratio - p)
    return _finite_complex(real / scale, imag / scale)


def _complex(op: str, a: Any, b: Any) -> object:
    if op == "pow":
        is_short = type(b) is int and abs(b) <= _LARGEST_COMPLEX_POWER
        return _complex_power(a, b) if is_short else NotImplemented
    (p, q), (r, s) = parts_of(a), parts_of(b)
    if op in ("eq", "ne"):
        _require_exact(a, b)
        return (p == r) & (q == s) if op == "eq" else (p != r) | (q != s)
    # From 3.14, a real operand is not first made complex, and a product recovers infinities.
    is_new = sys.version_info >= (3, 14)
    if is_new and not _kind(a) is _kind(b) is complex:
        return NotImplemented
    if op in ("add", "sub"):
        return complex_of(_floats(op, p, r), _floats(op, q, s))
    if op == "mul":
        return (_finite_complex if is_new else complex_of)(p * r - q * s, p * s + q * r)
    return _complex_quotient(p, q, r, s) if op == "truediv" else NotImplemented


def compare(op: Any, a: Any, b: Any) -> object:
    """A comparison of real numbers as a bool of the graph, unless it is proved."""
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
        return compare(op, a, b)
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
    if speculation := following_data():
        if scalar.node not in items or not scalar.is_scalar:
            items[scalar.node] = int(answer_of(speculation, scalar))
        return items[scalar.node]
    if not scalar.is_scalar and scalar.node in items:
        del items[scalar.node]
    if scalar.node not in items:
        items[scalar.node] = size = item(converted(scalar, INT64))
        if scalar.dtype == np.uint64:
            _require(size, "ge", 0)
    return items[scalar.node]


def to_int(number: Any, rounding: str = "int") -> Size:
    """`int(number)`, or its like for another way of rounding."""
    kind = real_type(number)
    # `math` takes a NumPy scalar that has no method for this as a float.
    has_method = hasattr(kind, f"__{rounding}__")
    if rounding == "trunc" and not has_method:
        raise TypeError(f"type {kind.__name__} doesn't define __trunc__ method")
    if has_method and issubclass(kind, int | np.integer | np.bool_):
        return as_size(TracedNumber.of_scalar(number) if type(number) is TracedArray else number)
    node = _float(number)
    _guard(_map("less", BOOL, _map("fabs", FLOAT64, node), _float(2.0**63)))
    is_cut = rounding in ("int", "trunc")
    whole = node if is_cut else _map(rounding.replace("round", "rint"), FLOAT64, node)
    trace = current()
    error_state, trace.error_state = trace.error_state, (15, 0)
    cast = build().cast(whole, INT64, "K")
    trace.error_state = error_state
    return item(cast)


def _unary(op: str, x: Any, *digits: object) -> object:
    kind = _kind(x)
    if kind is complex and op == "abs":
        return finite(real_ufunc("hypot", *parts_of(x)))
    if kind is int and op == "round" and digits and type(digits[0]) is int and digits[0] >= 0:
        return as_size(x)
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
    return _checked(int_apply("max", size, negated)) if op == "abs" else negated


def operate(op: str, *numbers: Any) -> object:
    """`op(*numbers)`, or `NotImplemented` if that is no work for this module."""
    if op == "mul" and list in map(type, numbers):
        return repeated(*(numbers if type(numbers[0]) is list else numbers[::-1]))
    if not all(_kind(x) or x is None for x in numbers) or numbers[0] is None:
        return NotImplemented
    if op in ("neg", "pos", "abs", "invert", "round"):
        return _unary(op, *numbers) if is_late(numbers[0]) else NotImplemented
    if numbers[1] is None or len(numbers) > 2:
        return NotImplemented
    # What may raise is not left to the prologue, since a body may never run.
    is_of_floats = op == "truediv" or float in map(_kind, numbers)
    may_raise = op == "pow" or (op in ("truediv", "floordiv", "mod") and is_symbolic(numbers[1]))
    is_early = not (is_of_floats and may_raise and current().flow.is_in_body)
    has_complex = complex in map(_kind, numbers)
    # Size expressions have these operators only for some constants, which would have to be pinned.
    would_pin = op in ("pow", *_SHIFTS) and not is_of_floats and lacks_example(numbers[1])
    would_pin |= op in _BITWISE and any(map(lacks_example, numbers))
    if is_early and not (has_complex or would_pin or any(map(is_late, numbers))):
        return NotImplemented
    return _binary(op, *numbers)


def truth(value: Any) -> bool | Node:
    """`bool(value)`, or the node of that if only a run can tell."""
    value = value._array if is_named(value) else value
    value = type(value)._length(value) if has_late_length(value) else value
    if is_data_dependent(value):
        return truth(compare("ne", value, 0))
    if lacks_example(value):
        return truth(value != 0)
    if not (issubclass(type(value), Computed) and is_data(value)):
        return bool(value)
    scalar = scalar_of(value)
    if not all(expect(size, "eq", 1) for size in scalar.shape):
        raise ValueError("the truth value of an array of several elements is ambiguous")
    return converted(scalar[(0,) * scalar.ndim] if scalar.ndim else scalar, BOOL)


def _selected(test: Node, a: Any, b: Any) -> object:
    """`a if test else b`, for two numbers of one type."""
    if real_type(a) is int:
        return item(_map("where", INT64, test, _int(a), _int(b)))
    x, y = (as_operand(scalar_of(number)) for number in (a, b))
    scalar = TracedArray(_map("where", x.dtype, test, x.node, y.node), x.dtype, is_scalar=True)
    return scalar if issubclass(real_type(a), np.generic) else _number(scalar.node, x.dtype)


def _require_no_overflow(numbers: Sequence[Any]) -> None:
    """Comparing these cannot warn, as a narrow float does that meets a large Python number."""
    narrow = [kind for kind in (np.float16, np.float32) if kind in map(real_type, numbers)]
    for number in (x for x in numbers if narrow and _kind(x) in (int, float)):
        size = abs(in_graph(number))
        require((size <= float(np.finfo(narrow[0]).max)) | (size == np.inf) | (size != size))


def picked(beats: Callable[[Any, Any], object], a: object, b: object) -> object:
    """`b if beats(b, a) else a`, where `b` is a number, and `a` is one or a union of several."""
    values, ((tag, _),) = tagged(a), tagged(b).items()
    if type(a) is Union:
        _require_no_overflow([*values.values(), b])
    tests = {each: truth(beats(b, value)) for each, value in values.items()}
    if all(test is True for test in tests.values()):
        return b
    if all(test is False for test in tests.values()):
        return a
    nodes = {each: as_operand(x).node if type(x) is bool else x for each, x in tests.items()}
    first, wins = nodes.popitem()
    if type(a) is Union:
        for each, test in nodes.items():
            wins = _map("where", BOOL, a.has(each), test, wins)
    old = a.tag if type(a) is Union else build().int_value(first)
    values = values | {tag: _selected(wins, b, values[tag]) if tag in values else b}
    return union_of(_map("where", INT64, wins, build().int_value(tag), old), values)


BEATS = {"min": operator.lt, "max": operator.gt}
