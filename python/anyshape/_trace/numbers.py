"""Stand-ins for Python's ints and floats.

Arithmetic on them is symbolic. A comparison gives a real `bool` and a guard, and whatever needs
the value itself, such as a loop or `hash`, pins it: the plan then holds for that value alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from anyshape._core import SymInt
from anyshape._trace.context import abandon, build, current
from anyshape._trace.stand_in import StandIn

Size: TypeAlias = "int | TracedInt"

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
BITWISE = ("and", "or", "xor", "lshift", "rshift")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", *BITWISE)
"""Python's operators, as their special methods are named."""
COMPLEX_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow")

A_KEY = "it is a key of a dict, or in a set"
LOOPED_OVER = "a loop over it is unrolled"
_NEEDED = "Python needs its value"
"""Why a number is pinned, in the words of `explain()`."""


class TracedNumber(StandIn):
    __slots__ = ()

    def _pin(self, why: str = _NEEDED) -> int | float:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self._pin(A_KEY))

    def __float__(self) -> float:
        return float(self._pin())

    def __int__(self) -> int:
        return int(self._pin())

    def _text(self, spec: str) -> str:
        return format(self._pin("it is turned into text"), spec)

    def __pos__(self) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        getattr(self._real_type(), name)
        return getattr(self._pin(), name)

    # These say for type checkers what `_python.arithmetic` defines.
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

    def _pin(self, why: str = _NEEDED) -> int:
        return build().pin(self.expression, why)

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

    def _pin(self, why: str = _NEEDED) -> float:
        return build().float_pin(self.statement)

    def __neg__(self) -> TracedFloat:
        return float_apply("neg", self)

    def __abs__(self) -> TracedFloat:
        return float_apply("fabs", self)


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


def pinned(value: Any, why: str = _NEEDED) -> Any:
    """The real number that `value` stands for, if it stands for one."""
    return value._pin(why) if hasattr(type(value), "_pin") else value


def int_apply(op: str, a: Size, b: Size) -> Size:
    return wrapped(build().int_apply(op, raw(a), raw(b)))


def is_certain(a: Size, comparison: str, b: Size) -> bool:
    """Whether the comparison holds at all sizes that the plan will serve. It adds no guard."""
    return build().prove(raw(a), comparison, raw(b)) is True


def expect(a: Size, comparison: str, b: Size) -> bool:
    """The outcome of a comparison without which NumPy raises. With no example, it is assumed."""
    return build().expect(raw(a), comparison, raw(b))


def is_found(value: Any) -> bool:
    """Whether `value` is a size that depends on the contents of an array, as `len(x[mask])` is."""
    return type(value) is TracedInt and current().builder.depends_on_data(value.expression)


def is_nonzero(value: Any) -> bool:
    """Whether `value` is a Python number that is not 0, as can be told before any array is read."""
    return is_real_number(value) and not is_found(value) and value != 0


def statement_of(number: Any) -> int:
    """The statement of the prologue whose value is `float(number)`."""
    if type(number) is TracedFloat:
        return number.statement
    if is_found(number):
        advice = "count with `mask.sum()`, and keep the count a NumPy scalar"
        abandon("a length that depends on the contents of an array is needed as a float", advice)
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


def truncated(number: TracedFloat) -> Size:
    return wrapped(build().float_truncate(number.statement))
