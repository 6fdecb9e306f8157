"""What the stand-ins of a plan's values share: Python can have one only if no array decides it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

from anyshape._originals import np
from anyshape._trace.context import abandon
from anyshape._trace.numbers import Size, as_size
from anyshape._trace.stand_in import StandIn


class Known:
    """The value of a scalar that depends on no array, worked out when first needed."""

    def __init__(self, work_out: Callable[[], Any], pins: bool = False) -> None:
        self.work_out = work_out
        self.pins = pins
        """Whether working it out holds the plan to the numbers that it comes from."""

    @cached_property
    def number(self) -> Any:
        """A Python number, or the stand-in of one."""
        return self.work_out()


def _needs_data(use: str, advice: str = "") -> Callable[..., NoReturn]:
    def refuse(self: StandIn, *args: object, **kwargs: object) -> NoReturn:
        abandon(f"{use} depends on the contents of an array", advice)

    return refuse


NEEDS_NUMBER = _needs_data("a Python number", "keep it a NumPy scalar until it is returned")
NEEDS_INDEX = _needs_data("a size or a count", "compute it outside the function, and pass it in")
NEEDS_BRANCH = _needs_data(
    "a branch",
    "choose with `np.where`, or put `@jit` on the code around the branch instead",
)


def if_known(convert: Callable[..., Any], refuse: Callable[..., NoReturn]) -> Callable[..., Any]:
    """A method that converts the known value, and refuses if there is none."""
    return lambda self, *args: convert(self.known.number, *args) if self.known else refuse(self)


class Computed(StandIn):
    """An array or a number that the plan computes."""

    __slots__ = ("known",)
    known: Known | None

    def _as_size(self) -> Size:
        return as_size(self.known.number) if self.known else NEEDS_INDEX(self)

    def __index__(self) -> int:
        return int(self._as_size())

    # `_python.raising` defines `__bool__`.
    __int__ = if_known(int, NEEDS_NUMBER)
    __float__ = if_known(float, NEEDS_NUMBER)
    __complex__ = if_known(complex, NEEDS_NUMBER)


def known_of(value: Any) -> Known | None:
    """How to work `value` out, if the plan computes it from no array."""
    return value.known if issubclass(type(value), Computed) else None


def is_data(value: Any) -> bool:
    """Whether `value` is an array, or a number that depends on one."""
    return issubclass(type(value), Computed) and value.known is None


def would_pin(value: Any) -> bool:
    """Whether `number_of(value)` would hold the plan to some number."""
    known = known_of(value)
    return known is not None and known.pins


def number_of(value: Any) -> Any:
    """The Python number that a known scalar equals, or else `value`."""
    if known := known_of(value):
        return known.number
    return value.item() if issubclass(type(value), np.generic) else value
