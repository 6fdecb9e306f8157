"""Stand-ins for Python numbers that come from the contents of arrays, as `float(x.sum())` does.

They can be returned, and used as operands. `_numpy.scalars` gives them their arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from anyshape._trace.array import NEEDS_BRANCH, NEEDS_INDEX, NEEDS_NUMBER, TracedArray
from anyshape._trace.context import abandon, build, current, here
from anyshape._trace.numbers import ARITHMETIC, COMPARISONS
from anyshape._trace.stand_in import StandIn
from anyshape._trace.vocabulary import implements


class NumberOfData(StandIn):
    """A Python number, held as a NumPy scalar."""

    __slots__ = ("scalar",)

    def __init__(self, scalar: TracedArray) -> None:
        self.scalar = scalar

    def _real_type(self) -> type:
        return type(self.scalar.dtype.type().item())

    def _describe(self) -> str:
        return "a Python number that depends on the contents of an array"

    def __getattr__(self, name: str) -> NoReturn:
        NEEDS_NUMBER(self)

    __bool__ = NEEDS_BRANCH
    __index__ = NEEDS_INDEX


_UNARY = ("neg", "pos", "abs", "round", "int", "float")
for _op in (*ARITHMETIC, *(f"r{op}" for op in ARITHMETIC), *COMPARISONS, *_UNARY):
    setattr(NumberOfData, f"__{_op}__", NEEDS_NUMBER)


class FloatOfData(NumberOfData):
    __slots__ = ()


class IntOfData(NumberOfData):
    __slots__ = ()


class ComplexOfData(NumberOfData):
    """Also any complex number made from a float that the plan reads, since the host makes it."""

    __slots__ = ("_pin",)

    def __init__(self, scalar: TracedArray, pin: Callable[[], complex] | None = None) -> None:
        self.scalar, self._pin = scalar, pin

    def pinned(self) -> complex:
        """The real number, to which the plan is then held, if it depends on no array."""
        return self._pin() if self._pin else NEEDS_NUMBER(self)

    @property
    def real(self) -> FloatOfData:
        return FloatOfData(self.scalar.real)

    @property
    def imag(self) -> FloatOfData:
        return FloatOfData(self.scalar.imag)

    def __neg__(self) -> ComplexOfData:
        return ComplexOfData(-self.scalar)


class EitherFloat(NumberOfData):
    """What `max(x[i], 0.0)` gives: a `float64` or a Python number, as the data has it.

    It may be used only where both would give the same answer.
    """

    __slots__ = ("_location", "may_be_int")

    def __init__(self, scalar: TracedArray, *, may_be_int: bool) -> None:
        self.scalar, self.may_be_int, self._location = scalar, may_be_int, here()

    def _real_type(self) -> NoReturn:
        abandon(
            "the type of a `min` or a `max` depends on the contents of an array",
            "use `np.minimum` or `np.maximum`",
            self._location,
        )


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
    kinds = {np.float64: FloatOfData, np.int64: IntOfData, np.complex128: ComplexOfData}
    current().has_bools_of_data |= dtype.kind == "b"
    kind = kinds.get(dtype.type, NumberOfData)
    return kind(TracedArray(build().cast(element.node, dtype, "K"), dtype, is_scalar=True))


@implements(method="item")
def item(a: TracedArray) -> Any:
    if a.known:
        return a.known.number
    if any(size != 1 for size in a.shape):
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return python_number(a[(0,) * a.ndim])
