"""The proxy of every Python number, and what it shares with that of arrays.

A `TracedNumber` is a Python type, and the place where a plan works its value out:

    n = len(x) - 1       int     a size expression, known from the arguments' shapes
    dt = 1.0 / n         float   a statement of the prologue, which runs before any array is read
    t = float(x.sum())   float   a scalar in the graph
    max(x[0], 0.0)       either  the same, with a flag in the graph for which type it has

The first two are *symbolic*. Comparing them gives a real `bool` and a guard. Whatever needs the
value itself, such as a loop or `hash`, *pins* it: the plan then holds for that value alone.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias, TypeGuard, cast, final

from anyshape._base.originals import np
from anyshape._core import DependsOnData, SymInt
from anyshape._tracer.callbacks import is_at_for
from anyshape._tracer.trace import (
    Failure,
    Location,
    abandon_for,
    build,
    current,
    here,
    need_values,
    user_frame,
)
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.unknowns import Symbolic, require_value, unknowns

if TYPE_CHECKING:
    from anyshape._tracer.values.array import TracedArray

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
BITWISE = ("and", "or", "xor", "lshift", "rshift")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", *BITWISE)
"""Python's operators, as their special methods are named."""
COMPLEX_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow")

SHORT, LONG = 8, 64
"""A loop of known length is unrolled up to the first, or if it has no branch up to the second."""

# Why a number is pinned, in the words of `explain()`.
A_KEY = "it is a key of a dict, or in a set"
AS_TEXT = "it is turned into text"
LOOPED_OVER = "a loop over it is unrolled"
UNROLLED = "a loop would be unrolled"
_NEEDED = "Python needs its value"

_A_SIZE = "a size or a count"
_ADVICE = {
    "a Python number": "keep it a NumPy scalar until it is returned",
    _A_SIZE: "compute it outside the function, and pass it in",
    "a branch": "choose with `np.where`, or put `@jit` on the code around the branch instead",
}


def refuse_data(use: str = "a Python number") -> NoReturn:
    """Abandons the trace, because Python needs a value that only the plan will have."""
    need_values(f"{use} depends on the contents of an array", _ADVICE[use])


def refuse_either(location: Location | None = None) -> NoReturn:
    reason = "the type of a `min` or a `max` depends on the contents of an array"
    advice = "use `np.minimum` or `np.maximum`"
    abandon_for(Failure(reason, location or here(), advice, needs_values=True))


def before_unrolling(turns: Size) -> None:
    """Starts the trace over with regions, if a `for` is about to go round this many times."""
    trace, frame = current(), user_frame()
    if not (trace.may_roll and frame and is_at_for(frame)):
        return
    size = turns if isinstance(turns, int) else cast(SymInt, turns.value)
    count = trace.builder.example(size)
    is_steady = isinstance(size, int) or trace.settings.issuperset(size.symbols())
    if count is None or count > LONG or not is_steady:
        need_values(UNROLLED)


class Known:
    """The value of a scalar in the graph that depends on no array, such as `np.ceil(span / dt)`.

    It is worked out a second time, as a Python number, only if a branch or a size needs it.
    """

    def __init__(self, work_out: Callable[[], Any], pins: bool = False) -> None:
        self.work_out = work_out
        self._number: object = None
        self.pins = pins
        """Whether working it out holds the plan to the numbers that it comes from."""

    @property
    def number(self) -> Any:
        """A Python number, which may be symbolic."""
        if current().scope.parent:
            # What holds only in this body may shape it.
            return self.work_out() if self._number is None else self._number
        self._number = self.work_out() if self._number is None else self._number
        return self._number


class Computed(Proxy):
    """An array or a number that a plan computes. Python can have it only if no array decides it."""

    __slots__ = ("known",)
    known: Known | None

    def _number(self) -> Any:
        return self.known.number if self.known else refuse_data()

    def _as_size(self) -> Size:
        if self.known:
            return as_size(self.known.number)
        trace = current()
        if not (trace.rolls or (trace.speculation and trace.speculation.follows_data)):
            refuse_data(_A_SIZE)
        return trace.vocabulary.size_of(self)

    def __index__(self) -> int:
        return int(self._as_size())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __bool__(self) -> bool:
        if is_symbolic(self):
            return bool(self != 0)
        if self.known:
            return bool(self.known.number)
        return current().vocabulary.branch(self, sys._getframe(1))


class Either(NamedTuple):
    """When a number such as `max(x[i], 0.0)` is a NumPy scalar, and not a Python number."""

    is_numpy: TracedArray
    dtype: np.dtype[Any]
    """Its dtype if so. The graph holds it in 64 bits."""
    may_be_int: bool
    """Whether it may otherwise be an int, although the graph holds a float."""
    location: Location | None


def _forward(op: str) -> Callable[..., Any]:
    return lambda *numbers: current().vocabulary.operate(op, *numbers)


def _binary(op: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(op), lambda right, left: current().vocabulary.operate(op, left, right)


@final
class TracedNumber(Computed):
    """A Python bool, int, float or complex number."""

    __slots__ = ("bits", "either", "kind", "value", "weak")

    def __init__(self, kind: type, value: SymInt | int | TracedArray) -> None:
        self.kind = kind
        self.value = value
        """A size expression, the position of a statement in the prologue, or a scalar."""
        self.weak: type | None = kind
        """What NumPy takes it for (see `weak_type`), if a plan can do arithmetic on it."""
        self.known = self.either = None
        self.bits = 64
        """For an int in the graph: its magnitude is at most 2 to this power."""

    either: Either | None

    @classmethod
    def of_float(cls, statement: int) -> TracedNumber:
        return cls(float, statement)

    @classmethod
    def of_scalar(
        cls, scalar: TracedArray, *, bits: int = 64, either: Either | None = None
    ) -> TracedNumber:
        """`scalar.item()`, with no step in the graph."""
        number = cls(type(scalar.dtype.type().item()), scalar)
        number.bits, number.either, number.known = bits, either, None if either else scalar.known
        if either or scalar.dtype not in (np.int64, np.float64, np.complex128):
            number.weak = None
        return number

    def _real_type(self) -> type:
        return refuse_either(self.either.location) if self.either else self.kind

    def _describe(self) -> str:
        of_data = "a Python number that depends on the contents of an array"
        return super()._describe() if is_symbolic(self) else of_data

    def _pin(self, why: str = _NEEDED) -> Any:
        if isinstance(self.value, SymInt):
            if current().scope.parent and build().depends_on_data(self.value):
                raise DependsOnData(f"an int depends on the turn or on data, but {why}")
            require_value(self.value, why)
            return build().pin(self.value, why)
        if isinstance(self.value, int):
            require_value(self.value, why)
            return build().float_pin(self.value)
        return pinned(super()._number(), why)

    _number = _pin

    def _as_size(self) -> Size:
        if self.kind in (float, complex):
            raise TypeError("'float' object cannot be interpreted as an integer")
        return self if is_symbolic(self) else super()._as_size()

    def __hash__(self) -> int:
        return hash(self._pin(A_KEY))

    def _text(self, spec: str) -> str:
        return format(self._pin(AS_TEXT), spec)

    def __getattr__(self, name: str) -> Any:
        if is_symbolic(self):
            getattr(self.kind, name)
        elif self.weak is complex and name in ("real", "imag", "conjugate"):
            part = getattr(self.value, name)
            return (lambda: self.of_scalar(part())) if callable(part) else self.of_scalar(part)
        return getattr(self._pin(), name)

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __divmod__, __rdivmod__ = _binary("divmod")
    __pow__, __rpow__ = _binary("pow")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    __lshift__, __rlshift__ = _binary("lshift")
    __rshift__, __rrshift__ = _binary("rshift")
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_forward, COMPARISONS)
    __neg__, __pos__, __abs__ = map(_forward, ("neg", "pos", "abs"))
    __invert__, __round__ = map(_forward, ("invert", "round"))


Size: TypeAlias = int | TracedNumber
"""An int that may be symbolic."""
Number: TypeAlias = complex | TracedNumber

_WEAK: dict[type, type] = {int: int, float: float, complex: complex}


def weak_type(value: object) -> type | None:
    """`int`, `float` or `complex`, if `value` takes the dtype of the arrays it meets (NEP 50)."""
    return value.weak if type(value) is TracedNumber else _WEAK.get(type(value))


def is_weak(value: object) -> TypeGuard[Number]:
    return weak_type(value) is not None


def is_symbolic(value: object) -> TypeGuard[TracedNumber]:
    """Whether `value` is a traced number that needs no step of the graph."""
    return type(value) is TracedNumber and type(value.value) in (SymInt, int)


def is_symbolic_int(value: object) -> TypeGuard[TracedNumber]:
    return type(value) is TracedNumber and type(value.value) is SymInt


def is_symbolic_float(value: object) -> TypeGuard[TracedNumber]:
    return type(value) is TracedNumber and type(value.value) is int


def lacks_example(value: object) -> bool:
    """Whether `value` is a symbolic number that comes from the type of an argument."""
    return is_symbolic(value) and bool(unknowns(cast(Symbolic, value.value)))


def is_in_graph(value: object) -> TypeGuard[TracedNumber]:
    """Whether `value` is a Python number that the graph holds as a scalar."""
    return type(value) is TracedNumber and type(value.value) not in (SymInt, int)


def is_int(value: object) -> TypeGuard[Size]:
    """Whether `value` is a Python int or bool, real or symbolic."""
    return type(value) in (int, bool) or is_symbolic_int(value)


def is_real_number(value: object) -> TypeGuard[float | TracedNumber]:
    """Whether `value` is a Python int, bool or float, real or symbolic."""
    return type(value) in (int, bool, float) or is_symbolic(value)


def is_data(value: object) -> bool:
    """Whether `value` is an array, or a number that depends on one."""
    return issubclass(type(value), Computed) and not (known_of(value) or is_symbolic(value))


def either_of(value: object) -> Either | None:
    return value.either if type(value) is TracedNumber else None


def scalar_of(value: object) -> Any:
    """The scalar that holds a Python number in the graph, or else `value`."""
    return value.value if is_in_graph(value) else value


def known_of(value: object) -> Known | None:
    """How to work `value` out, if the graph computes it from no array."""
    return cast(Computed, value).known if issubclass(type(value), Computed) else None


def would_pin(value: object) -> bool:
    """Whether `number_of(value)` would hold the plan to some number."""
    known = known_of(value)
    return known is not None and known.pins


def number_of(value: Any) -> Any:
    """The Python number that a known scalar equals, or else `value`."""
    if known := known_of(value):
        return known.number
    return value.item() if issubclass(type(value), np.generic) else value


def as_size(value: Any) -> Size:
    """`operator.index(value)`, which stays symbolic if it can."""
    if type(value) is int:
        return value
    size: Size = getattr(type(value), "_as_size", operator.index)(value)
    return size


def pinned(value: Any, why: str = _NEEDED) -> Any:
    """The real number or range that `value` stands for, if it stands for one."""
    return value._pin(why) if hasattr(type(value), "_pin") else value


def is_traced_bool(value: object) -> bool:
    return type(value) is TracedNumber and value.kind is bool
