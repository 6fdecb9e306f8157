"""Python's operators on its own numbers.

Each is worked out in the earliest place that has its operands: among the sizes, in the prologue, or
in the graph. There it is fused if it cannot raise, and is else a host call, so that Python raises.
"""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias, cast

from anyshape._base.names.operands import is_named
from anyshape._base.originals import math, np
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import OPERATORS, DType
from anyshape._ops.lowering.operands import FLOAT64, INT64, as_operand, as_type, fits
from anyshape._ops.lowering.scalars import (
    complex_on_host,
    float_on_host,
    is_either_float,
    numbers_on_host,
    python_number,
)
from anyshape._ops.python import formulas, run_time, undecided
from anyshape._ops.rules.vjp import differentiated_as
from anyshape._tracer.trace import abandon, build, current, here
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    ARITHMETIC,
    BITWISE,
    COMPARISONS,
    COMPLEX_ARITHMETIC,
    Either,
    Size,
    TracedNumber,
    as_size,
    either_of,
    is_data,
    is_in_graph,
    is_int,
    is_real_number,
    is_symbolic,
    is_traced_bool,
    is_weak,
    lacks_example,
    number_of,
    pinned,
    refuse_data,
    refuse_either,
    scalar_of,
    weak_type,
)
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import (
    expect,
    float_apply,
    int_apply,
    is_certain,
    is_data_dependent,
    is_nonzero,
    statement_of,
    to_sym,
    truncated,
)
from anyshape._tracer.values.wrappers import is_wrapper
from anyshape._tracer.vocabulary import Lowering

_LARGEST_SYMBOLIC_POWER = 8
_FUSED = {op: OPERATORS[op] for op in ("add", "sub", "mul", "truediv")}
_ON_INTS: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("add", "sub"), lambda a, b: max(a, b) + 1),
    "mul": operator.add,
    "floordiv": lambda a, b: a,
    "mod": lambda a, b: b,
}
"""For each operator on ints, the most bits of its result given those of its operands."""
_USUAL_BITS = 31
"""A size or an int argument is guarded to fit in these, where it meets an int from an array."""
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def operate(op: str, *numbers: Any) -> object:
    """`op(*numbers)`, where at least one is a `TracedNumber`."""
    if current().rolls and (result := run_time.operate(op, *numbers)) is not NotImplemented:
        return result
    if op == "pow" and len(numbers) == 3:
        return of_ints(pow, *numbers)
    if (
        op == "round"
        and numbers[-1] is not None
        and len(numbers) == 2
        and run_time.is_late_int(numbers[0])
    ):
        return of_ints(round, *numbers)
    if op not in (*ARITHMETIC, *COMPARISONS):
        return (_symbolic_unary if is_symbolic(numbers[0]) else _unary)(op, *numbers)
    a, b = numbers
    if is_real_number(a) and is_real_number(b):
        return _compare(op, a, b) if op in COMPARISONS else _symbolic(op, a, b)
    if any(is_in_graph(x) and not (x.weak or x.either or x.kind is bool) for x in numbers):
        refuse_data()
    if any(issubclass(type(x), TracedArray | np.generic | np.ndarray) for x in numbers):
        return array_operator(op)(*numbers)
    if any(map(is_traced_bool, numbers)):
        if current().rolls and op in COMPLEX_ARITHMETIC and complex in map(weak_type, numbers):
            return complex_on_host(getattr(operator, op), a, b)
        refuse_data()
    if is_wrapper(b):
        return NotImplemented
    kinds = {weak_type(a), weak_type(b)}
    if op in COMPLEX_ARITHMETIC and complex in kinds and None not in kinds:
        return complex_on_host(getattr(operator, op), a, b)
    if is_named(a) or is_named(b) or not (is_in_graph(a) or is_in_graph(b) or complex in kinds):
        return NotImplemented
    if not (is_real_scalar(a) and is_real_scalar(b)):
        return _by_value(op, a, b)
    if op not in COMPARISONS:
        return _in_graph(op, a, b)
    return _compare_in_graph(*((op, a, b) if is_in_graph(a) else (_MIRRORED.get(op, op), b, a)))


def array_operator(op: str) -> Lowering:
    return cast(Lowering, current().vocabulary.method(f"__{op}__"))


def is_real_scalar(value: object) -> bool:
    """Whether `float(value)` is sure to succeed, for a number that may depend on data."""
    if type(value) is TracedArray:
        return not value.ndim and value.dtype.kind in "biuf"
    is_python = weak_type(value) in (int, float) or is_either_float(value)
    return is_python or type(value) in (bool, np.float64) or is_traced_bool(value)


_NO_INT = -(2**63)


_OF_INTS: dict[str, Callable[..., int]] = {
    name: getattr(builtins if name in ("pow", "round") else math, name)
    for name in ("comb", "factorial", "gcd", "isqrt", "lcm", "perm", "pow", "round")
}


def int_result(name: str, *numbers: int) -> int:
    """The host call of `of_ints`, for a function of `math` or a builtin."""
    result = _OF_INTS[name](*numbers)
    return result if _NO_INT < result < 2**63 else _NO_INT


def of_ints(real: Callable[..., object], *numbers: Any) -> object:
    """A function from ints to an int. A result that 64 bits cannot hold is a side exit."""
    is_late = any(is_data(x) or is_data_dependent(x) or lacks_example(x) for x in numbers)
    if not (current().rolls and is_late):
        return real(*map(pinned, numbers))
    if not all(issubclass(real_type(x), int | np.integer) for x in numbers):
        raise TypeError(f"`{real.__name__}` takes integers")
    if formula := formulas.OF_INTS.get((real, len(numbers))):
        return formula(*map(as_size, numbers))
    (result,) = numbers_on_host(int_result, [real.__name__, *numbers], int)
    run_time.require(result != _NO_INT)
    return as_size(result)


def _refuse(*numbers: object) -> NoReturn:
    """Abandons. A `min` or a `max` among the numbers is the likelier cause, and is named."""
    for found in filter(None, map(either_of, numbers)):
        refuse_either(found.location)
    refuse_data()


def _by_value(op: str, *numbers: object) -> object:
    """The last resort, which pins the numbers that are known and refuses any other."""
    if any(map(is_data, numbers)):
        _refuse(*numbers)
    function = getattr(operator, f"__{op}__", None) or getattr(builtins, op)
    return function(*map(number_of if any(map(is_in_graph, numbers)) else pinned, numbers))


# Symbolic numbers


def _on_sizes(op: str, a: Size, b: Size) -> object:
    if op in ("floordiv", "mod", "truediv") and not expect(b, "ne", 0):
        raise ZeroDivisionError("division by zero")
    if op in ("add", "sub", "mul", "floordiv", "mod"):
        return int_apply(op, a, b)
    if op == "truediv":
        return float_apply(op, a, b)
    by = pinned(b)
    if op == "pow" and 0 <= by <= _LARGEST_SYMBOLIC_POWER:
        return functools.reduce(operator.mul, [a] * by, 1)
    if op in ("lshift", "rshift") and 0 <= by < 63:
        return a * 2**by if op == "lshift" else a // 2**by
    return a % 2 if (op, by) == ("and", 1) else getattr(operator, f"__{op}__")(pinned(a), by)


def _symbolic(op: str, a: float | TracedNumber, b: float | TracedNumber) -> object:
    if op == "divmod":
        return a // b, a % b
    is_late = is_data_dependent(a) or is_data_dependent(b)
    if is_int(a) and is_int(b) and not (is_late and op == "truediv"):
        return _on_sizes(op, a, b)
    if op in BITWISE:
        return NotImplemented
    # The prologue runs before any array is read. A power of a negative number may be complex.
    if is_late and (op != "pow" or is_int(b) or is_certain(as_size(a), "ge", 0)):
        return float_on_host(getattr(operator, op), a, b)
    return float_apply(op, a, b)


def _compare(op: Any, a: float | TracedNumber, b: float | TracedNumber) -> object:
    is_late = is_data_dependent(a) or is_data_dependent(b)
    if (lacks_example(a) or lacks_example(b)) and not is_late:
        return undecided.compare(op, a, b)
    if is_int(a) and is_int(b):
        return build().decide(to_sym(a), op, to_sym(b))
    if op == "eq" and type(b) is float and b != b and a != a:
        abandon("a NaN is compared with a NaN, which `in` does by identity", "use `math.isnan`")
    statements = statement_of(a), statement_of(b)
    return build().float_decide(statements[0], op, statements[1])


def _symbolic_unary(op: str, x: TracedNumber, digits: Size | None = None) -> object:
    if op == "pos" or (op == "round" and x.kind is int and digits is None):
        return x
    if x.kind is float and op == "round" and digits is None:
        return truncated(float_apply("round", x))
    if x.kind is float and op == "round":
        return float_on_host(round, x, digits)
    if x.kind is float and op != "invert":
        return float_apply("fabs" if op == "abs" else op, x)
    if x.kind is int and op != "round":
        return int_apply("max", x, -x) if op == "abs" else int_apply("sub", -(op == "invert"), x)
    return _by_value(op, x, *[digits] * (digits is not None))


# Numbers in the graph


def _bits(number: Size) -> int:
    if isinstance(number, int):
        return number.bit_length()
    if is_in_graph(number):
        return number.bits
    return _USUAL_BITS if -(2**_USUAL_BITS) <= number <= 2**_USUAL_BITS else 64


def _on_ints(op: str, a: Size, b: Size) -> TracedNumber:
    """Python's ints never wrap, so these are fused only where `int64` is sure not to."""
    if op not in _ON_INTS or (op in ("floordiv", "mod") and (is_data(b) or b <= 0)):
        refuse_data()
    if (bits := _ON_INTS[op](_bits(a), _bits(b))) > 62:
        refuse_data()
    result = call(OPERATORS[op], scalar_of(a), scalar_of(b), dtype=INT64)
    return TracedNumber.of_scalar(result, bits=bits)


def _is_sure_float(number: object) -> bool:
    found = either_of(number)
    return not found.may_be_int if found else weak_type(number) is float


def _in_graph(op: str, a: Any, b: Any) -> object:
    has_float = _is_sure_float(a) or _is_sure_float(b)
    if either_of(a) or either_of(b):
        return _either_arithmetic(_FUSED[op], a, b) if has_float and op in _FUSED else _refuse(a, b)
    if has_float and op in _FUSED and (op != "truediv" or is_nonzero(b)):
        with ErrorState(all="ignore"):
            result = call(_FUSED[op], scalar_of(a), scalar_of(b), dtype=FLOAT64)
        return TracedNumber.of_scalar(result)
    if not (has_float or op == "truediv"):
        return _on_ints(op, a, b)
    # A negative number to a fractional power is complex.
    if op in ("truediv", "floordiv", "mod") or (op == "pow" and is_int(b)):
        return float_on_host(getattr(operator, op), a, b)
    return _by_value(op, a, b)


def _compare_in_graph(op: str, a: TracedNumber, b: object) -> object:
    # Python compares an int with a float exactly.
    is_exact = weak_type(a) is weak_type(b) or (type(b) is int and abs(b) < 2**53)
    if either_of(a) or either_of(b) or not is_exact or not (is_data(a) or is_data(b)):
        return _by_value(op, a, b)
    return python_number(array_operator(op)(scalar_of(a), scalar_of(b)))


def _unary(op: str, x: TracedNumber, *digits: object) -> object:
    if op == "round":
        is_float = x.weak is float and digits and is_int(digits[0])
        return float_on_host(round, x, *digits) if is_float else _by_value(op, x, *digits)
    if x.weak is complex and op == "abs":
        # NumPy's has the derivative, but may differ in the last bit.
        exact = scalar_of(float_on_host(abs, x))
        size = differentiated_as(exact, abs, scalar_of(x))
        size.known = exact.known
        return TracedNumber.of_scalar(size)
    if not x.weak or op == "invert" or (x.weak is int and x.bits >= 63):
        _refuse(x)
    return TracedNumber.of_scalar(array_operator(op)(x.value), bits=x.bits)


def extremum(name: str, a: Any, b: Any) -> object:
    """Python's `min(a, b)` or `max(a, b)` with no branch."""
    kinds = {
        x.dtype if type(x) is TracedArray and x.is_scalar else weak_type(x) or type(x)
        for x in (a, b)
    }
    are_scalars = all(is_real_scalar(x) or either_of(x) or type(x) is np.int64 for x in (a, b))
    if TracedArray in kinds or not are_scalars:
        refuse_either()
    beats = np.greater if name == "max" else np.less
    if len(kinds) > 1 or either_of(a):
        return _pick(beats, a, b)
    picked = where(call(beats, scalar_of(b), scalar_of(a)), scalar_of(b), scalar_of(a))[()]
    if kinds == {int} and current().rolls:
        return as_size(picked)
    if kinds == {int}:
        return TracedNumber.of_scalar(picked, bits=max(_bits(a), _bits(b)))
    return picked if type(a) is TracedArray else python_number(picked)


# Numbers such as `max(x[i], 0.0)`, which is a NumPy scalar or a Python number as the data has it.
# Each operation on one is done both as NumPy and as Python would, and the data picks between them.

_Scalar: TypeAlias = TracedArray | TracedNumber | float | np.generic


def _is_numpy(number: _Scalar) -> Any:
    """Whether `number` is a NumPy scalar: a bool, or one that depends on data."""
    either = either_of(number)
    return either.is_numpy if either else not (is_weak(number) or type(number) is bool)


def _dtype(a: _Scalar, b: _Scalar) -> DType:
    """The one dtype that these have where they are NumPy's."""
    sides: list[Any] = [either_of(x) or x for x in (a, b) if _is_numpy(x) is not False]
    dtypes = {side.dtype for side in sides} or {FLOAT64}
    dtype: DType = dtypes.pop()
    if dtypes or dtype.char not in "fd":
        refuse_either()
    return dtype


def _wide(number: _Scalar) -> TracedArray:
    return as_type(as_operand(scalar_of(number)), FLOAT64)


def _both_ways(ufunc: np.ufunc, a: _Scalar, b: _Scalar, is_numpy: TracedArray) -> TracedArray:
    """NumPy's scalars round to their own dtype, and warn. Python's floats do neither."""
    narrow = (as_type(where(is_numpy, _wide(x), 1.0), _dtype(a, b)) for x in (a, b))
    numpys = call(ufunc, *narrow)
    with ErrorState(all="ignore"):
        pythons = call(ufunc, _wide(a), _wide(b))
    return where(is_numpy, numpys, pythons)[()]


def _either(
    value: TracedArray, is_numpy: TracedArray, dtype: DType, may_be_int: bool = False
) -> TracedNumber:
    return TracedNumber.of_scalar(value, either=Either(is_numpy, dtype, may_be_int, here()))


def _either_arithmetic(ufunc: np.ufunc, a: _Scalar, b: _Scalar) -> TracedNumber:
    """`a + b` and its like, where one is a float of either type and one is sure to be no int."""
    is_numpy = _is_numpy(a) | _is_numpy(b)
    if ufunc is np.divide and not is_nonzero(b):
        # Only for the error that Python raises.
        divisor = TracedNumber.of_scalar(where(is_numpy, 1.0, _wide(b))[()])
        float_on_host(operator.truediv, 0.0, divisor)
    return _either(_both_ways(ufunc, a, b, is_numpy), is_numpy, _dtype(a, b))


def _is_int64(number: _Scalar) -> bool:
    """Whether `number` is an `np.int64`, or an int that one can hold."""
    if is_symbolic(number) or type(number) is int:
        return is_int(number) and fits(number, INT64)
    return getattr(scalar_of(number), "dtype", None) == INT64


def _pick(beats: np.ufunc, a: _Scalar, b: _Scalar) -> TracedNumber:
    """`b if beats(b, a) else a`, for numbers of different types."""
    if _is_int64(a) and _is_int64(b):
        wins = call(beats, scalar_of(b), scalar_of(a))
        picked, is_numpy = (where(wins, part(b), part(a))[()] for part in (scalar_of, _is_numpy))
        return _either(picked, is_numpy, INT64)
    for x in (a, b):
        is_exact = abs(x) < 2**53 if is_int(x) else not (is_in_graph(x) and x.kind is int)
        if type(x) is bool or not is_exact:
            refuse_either()
    if (dtype := _dtype(a, b)) == FLOAT64:
        wins = call(beats, _wide(b), _wide(a))
    else:
        wins = _both_ways(beats, b, a, _is_numpy(a) | _is_numpy(b))
    picked, is_numpy = (where(wins, part(b), part(a))[()] for part in (_wide, _is_numpy))
    may_be_int = any(is_int(x) or ((e := either_of(x)) and e.may_be_int) for x in (a, b))
    return _either(picked, is_numpy, dtype, may_be_int)
