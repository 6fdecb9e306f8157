"""Stand-ins for Python's ints and floats.

Arithmetic on them is symbolic. A comparison gives a real `bool` and a guard, and whatever needs
the value itself, such as `range` or `hash`, pins it: the plan then holds for that value alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from anyshape._core import SymInt
from anyshape._trace.context import abandon, build, current
from anyshape._trace.stand_in import StandIn
from anyshape._trace.vocabulary import METHODS

Size: TypeAlias = "int | TracedInt"

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
BITWISE = ("and", "or", "xor", "lshift", "rshift")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", *BITWISE)
"""Python's operators, as their special methods are named."""
COMPLEX_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow")
_LARGEST_SYMBOLIC_POWER = 8


class TracedNumber(StandIn):
    __slots__ = ()

    def _pin(self) -> int | float:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self._pin())

    def __float__(self) -> float:
        return float(self._pin())

    def __int__(self) -> int:
        return int(self._pin())

    def __repr__(self) -> str:
        return repr(self._pin())

    def __format__(self, spec: str) -> str:
        return format(self._pin(), spec)

    __str__ = __repr__

    def __pos__(self) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        getattr(self._real_type(), name)
        return getattr(self._pin(), name)

    # These say for type checkers what the loop below defines.
    __add__: Callable[..., Any]
    __radd__: Callable[..., Any]
    __sub__: Callable[..., Any]
    __rsub__: Callable[..., Any]
    __mul__: Callable[..., Any]
    __rmul__: Callable[..., Any]
    __truediv__: Callable[..., Any]
    __rtruediv__: Callable[..., Any]
    __floordiv__: Callable[..., Any]
    __rfloordiv__: Callable[..., Any]
    __mod__: Callable[..., Any]
    __rmod__: Callable[..., Any]
    __lt__: Callable[..., bool]
    __le__: Callable[..., bool]
    __gt__: Callable[..., bool]
    __ge__: Callable[..., bool]


class TracedInt(TracedNumber):
    """A size, an int argument, or an expression of those."""

    __slots__ = ("expression",)

    def __init__(self, expression: SymInt) -> None:
        self.expression = expression

    def _real_type(self) -> type:
        return int

    def _pin(self) -> int:
        return build().pin(self.expression)

    __index__ = _pin

    def __neg__(self) -> Size:
        return int_apply("sub", 0, self)

    def __invert__(self) -> Size:
        return int_apply("sub", -1, self)

    def __abs__(self) -> Size:
        return int_apply("max", self, -self)

    def __round__(self, digits: int | None = None) -> Size:
        return self if digits is None else round(self._pin(), digits)


class TracedFloat(TracedNumber):
    """A float that the plan reads or computes on each call."""

    __slots__ = ("statement",)

    def __init__(self, statement: int) -> None:
        self.statement = statement

    def _real_type(self) -> type:
        return float

    def _pin(self) -> float:
        return build().float_pin(self.statement)

    def __neg__(self) -> TracedFloat:
        return float_apply("neg", self)

    def __abs__(self) -> TracedFloat:
        return float_apply("fabs", self)

    def __round__(self, digits: int | None = None) -> object:
        if digits is None:
            return truncated(float_apply("round", self))
        return round(self._pin(), digits)


def is_int(value: object) -> bool:
    """Whether `value` is, or stands for, a Python int or bool."""
    return type(value) in (int, bool, TracedInt)


def is_real_number(value: object) -> bool:
    """Whether `value` is, or stands for, a Python int, bool or float."""
    return type(value) in (int, bool, float, TracedInt, TracedFloat)


def as_size(value: Any) -> Size:
    """`operator.index(value)`, which stays symbolic if it can."""
    kind = type(value)
    size: Size = (
        value if kind in (int, TracedInt) else getattr(kind, "_as_size", operator.index)(value)
    )
    return size


def raw(size: Any) -> int | SymInt:
    """An index or a size as the builder takes it."""
    size = size if type(size) is int else as_size(size)
    return size.expression if type(size) is TracedInt else size


def wrapped(size: int | SymInt) -> Size:
    """A size from the builder as traced code sees it."""
    return size if isinstance(size, int) else TracedInt(size)


def pinned(value: Any) -> Any:
    """The real number that `value` stands for, if it stands for one."""
    return value._pin() if isinstance(value, TracedNumber) else value


def int_apply(op: str, a: Size, b: Size) -> Size:
    return wrapped(build().int_apply(op, raw(a), raw(b)))


def is_certain(a: Size, comparison: str, b: Size) -> bool:
    """Whether the comparison holds at all sizes that the plan will serve. It adds no guard."""
    return build().prove(raw(a), comparison, raw(b)) is True


def expect(a: Size, comparison: str, b: Size) -> bool:
    """The outcome of a comparison without which NumPy raises. With no example, it is assumed."""
    return build().expect(raw(a), comparison, raw(b))


def statement_of(number: Any) -> int:
    """The statement of the prologue whose value is `float(number)`."""
    if type(number) is TracedFloat:
        return number.statement
    if type(number) is TracedInt:
        return build().float_from_int(number.expression)
    if type(number) is int and float(number) != number:
        abandon(f"{number} is too large to be a float exactly")
    return build().float_constant(float(number))


def float_apply(op: str, *numbers: object) -> TracedFloat:
    statements = [statement_of(number) for number in numbers]
    result = build().float_apply(op, statements[0], statements[-1])
    if any(map(varies, numbers)):
        current().varying.add(result)
    return TracedFloat(result)


def varies(value: Any) -> bool:
    """Whether `value` is a Python float that depends on the parameter of a gradient."""
    return type(value) is TracedFloat and value.statement in current().varying


def complex_of(function: Callable[..., complex], *numbers: object) -> Any:
    """`function(*numbers)`, which the host works out on each call, so that nothing is pinned."""
    from anyshape._numpy.scalars import complex_on_host

    return complex_on_host(function, *numbers)


def truncated(number: TracedFloat) -> Size:
    return wrapped(build().float_truncate(number.statement))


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


def _arithmetic(op: str, a: object, b: object) -> object:
    if op == "divmod":
        return a // b, a % b  # type: ignore[operator]
    if is_int(a) and is_int(b):
        return _int_arithmetic(op, a, b)
    if op in BITWISE:
        return NotImplemented
    return float_apply(op, a, b)


def _compare(op: str, a: object, b: object) -> bool:
    if is_int(a) and is_int(b):
        return build().decide(raw(a), op, raw(b))
    if op == "eq" and type(b) is float and b != b and a != a:
        abandon("a NaN is compared with a NaN, which `in` does by identity", "use `math.isnan`")
    statements = statement_of(a), statement_of(b)
    return build().float_decide(statements[0], op, statements[1])


def _define(name: str, op: str, rule: Callable[[str, Any, Any], object], swap: bool) -> None:
    def method(self: TracedNumber, other: object) -> object:
        sides = (other, self) if swap else (self, other)
        if is_real_number(other):
            return rule(op, *sides)
        if isinstance(other, np.generic | np.ndarray):
            return METHODS[name](self, other)
        if type(other) is complex and op in COMPLEX_ARITHMETIC:
            return complex_of(getattr(operator, op), *sides)
        if type(other) is complex:
            return getattr(operator, f"__{op}__")(*map(pinned, sides))
        return NotImplemented

    setattr(TracedNumber, name, method)


for _op in ARITHMETIC:
    _define(f"__{_op}__", _op, _arithmetic, swap=False)
    _define(f"__r{_op}__", _op, _arithmetic, swap=True)
for _op in COMPARISONS:
    _define(f"__{_op}__", _op, _compare, swap=False)
