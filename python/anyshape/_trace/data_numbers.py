"""Stand-ins for Python numbers that come from the contents of arrays, as `float(x.sum())` does.

They can be returned, and used as operands. `_python.data_arithmetic` gives them their operators.
What only the host can work out, such as `math.erf(dt)`, is held in the same way, but is known.
"""

from __future__ import annotations

from typing import Any, NoReturn

from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.computed import NEEDS_NUMBER, Computed, if_known, would_pin
from anyshape._trace.context import Location, abandon, build, current, here
from anyshape._trace.numbers import pinned
from anyshape._trace.vocabulary import implements

_COUNT_BITS = 50
"""A step over more elements than this would take days."""


class NumberOfData(Computed):
    """A Python number, held as a NumPy scalar."""

    __slots__ = ("scalar",)

    def __init__(self, scalar: TracedArray) -> None:
        self.scalar, self.known = scalar, scalar.known

    def _real_type(self) -> type:
        return type(self.scalar.dtype.type().item())

    def _describe(self) -> str:
        return "a Python number that depends on the contents of an array"

    _pin = if_known(pinned, NEEDS_NUMBER)
    __getattr__ = if_known(getattr, NEEDS_NUMBER)
    __hash__ = if_known(hash, NEEDS_NUMBER)
    _text = if_known(format, NEEDS_NUMBER)


class FloatOfData(NumberOfData):
    __slots__ = ()


class IntOfData(NumberOfData):
    __slots__ = ("bits",)

    def __init__(self, scalar: TracedArray, bits: int) -> None:
        super().__init__(scalar)
        self.bits = bits
        """Its magnitude is at most 2 to this power."""


class ComplexOfData(NumberOfData):
    __slots__ = ()

    @property
    def real(self) -> FloatOfData:
        return FloatOfData(self.scalar.real)

    @property
    def imag(self) -> FloatOfData:
        return FloatOfData(self.scalar.imag)

    def conjugate(self) -> ComplexOfData:
        return ComplexOfData(self.scalar.conjugate())


def refuse_extremum(location: Location | None = None) -> NoReturn:
    reason = "the type of a `min` or a `max` depends on the contents of an array"
    abandon(reason, "use `np.minimum` or `np.maximum`", location)


class Either(NumberOfData):
    """What `max(x[i], 0.0)` gives: a NumPy scalar or a Python number, as the data has it.

    `scalar` is wide enough for either. It is an operand only where both give one answer.
    """

    __slots__ = ("_location", "is_numpy", "numpy_dtype")

    def __init__(self, scalar: TracedArray, is_numpy: TracedArray, dtype: np.dtype[Any]) -> None:
        self.scalar, self.known, self._location = scalar, None, here()
        self.is_numpy, self.numpy_dtype = is_numpy, dtype

    def _real_type(self) -> NoReturn:
        refuse_extremum(self._location)


class EitherInt(Either):
    """An `np.int64` or an int."""

    __slots__ = ()


class EitherFloat(Either):
    """A NumPy float or a Python float, or if `may_be_int` an int, held as a `float64`."""

    __slots__ = ("may_be_int",)

    def __init__(
        self, scalar: TracedArray, is_numpy: TracedArray, dtype: np.dtype[Any], *, may_be_int: bool
    ) -> None:
        super().__init__(scalar, is_numpy, dtype)
        self.may_be_int = may_be_int


def held(value: Any) -> Any:
    """The NumPy scalar behind a Python number that comes from an array, or else `value`."""
    return value.scalar if isinstance(value, NumberOfData) else value


def python_number(element: TracedArray, dtype: Any = None) -> Any:
    """`element.astype(dtype).item()`."""
    if dtype is None:
        widest = {
            "f": np.float64,
            "i": np.int64,
            "u": element.dtype if element.dtype.itemsize == 8 else np.int64,
        }
        dtype = widest.get(element.dtype.kind, element.dtype)
    dtype = np.dtype(dtype)
    scalar = TracedArray(build().cast(element.node, dtype, "K"), dtype, is_scalar=True)
    if dtype == np.int64:
        is_count = element.node in current().scope.counts
        return IntOfData(scalar, _COUNT_BITS if is_count else 8 * element.dtype.itemsize)
    if element.dtype.kind == "f":
        scalar.known = element.known
    current().has_bools_of_data |= dtype.kind == "b"
    return {"d": FloatOfData, "D": ComplexOfData}.get(dtype.char, NumberOfData)(scalar)


def note_count(count: TracedArray) -> TracedArray:
    """Notes that `count` is a number of elements, or the position of one, and so is not huge."""
    current().scope.counts.add(count.node)
    return count


@implements(method="item")
def item(a: TracedArray) -> Any:
    if a.known and not (a.dtype.kind == "f" and would_pin(a)):
        return a.known.number
    if any(size != 1 for size in a.shape):
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return python_number(a[(0,) * a.ndim])
