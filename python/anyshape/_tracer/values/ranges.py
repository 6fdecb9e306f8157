"""The proxy for a `range` that is long, or whose ends are not constant.

As an array, in `x[range(len(x)), y]`, it stays symbolic. A loop over it is unrolled, which pins it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from anyshape._tracer.trace import current, paced
from anyshape._tracer.values.numbers import (
    LOOPED_OVER,
    SHORT,
    Size,
    TracedNumber,
    as_size,
    before_unrolling,
    pinned,
)
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.symbolic import expect, int_apply, is_certain


class TracedRange(Proxy):
    __slots__ = ("start", "step", "stop")

    def __init__(self, start: Size, stop: Size, step: Size) -> None:
        self.start, self.stop, self.step = start, stop, step

    def _real_type(self) -> type:
        return range

    @property
    def _is_symbolic(self) -> bool:
        return TracedNumber in map(type, (self.start, self.stop, self.step))

    def _length(self) -> Size:
        is_forwards = not is_certain(self.step, "lt", 0) and expect(self.step, "gt", 0)
        span, stride = (
            (self.stop - self.start, self.step)
            if is_forwards
            else (self.start - self.stop, -self.step)
        )
        steps = span if type(stride) is int and stride == 1 else (span - 1) // stride + 1
        return max(steps, 0) if type(steps) is int else int_apply("max", steps, 0)

    def _pin(self, why: str = "the numbers of a `range` are needed") -> range:
        return range(pinned(self.start, why), pinned(self.stop, why), pinned(self.step, why))

    def __iter__(self) -> Iterator[int]:
        before_unrolling(self._length())
        return paced(self._pin(LOOPED_OVER))

    def __reversed__(self) -> Iterator[int]:
        before_unrolling(self._length())
        return paced(self._pin(LOOPED_OVER)[::-1])

    def __len__(self) -> int:
        return len(self._pin(LOOPED_OVER))

    def __bool__(self) -> bool:
        return self._length() > 0

    def __getitem__(self, index: Any) -> Any:
        return self._pin()[index]

    def __contains__(self, value: object) -> bool:
        return value in self._pin()

    def __eq__(self, other: object) -> bool:
        return self._pin() == (other._pin() if type(other) is TracedRange else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._pin())

    def _text(self, spec: str) -> str:
        return format(self._pin(), spec)

    def __getattr__(self, name: str) -> Any:
        getattr(range, name)
        return getattr(self._pin(), name)


def traced_range(*args: Any) -> range | TracedRange:
    """`range(*args)`."""
    if not 1 <= len(args) <= 3:
        return range(*args)
    sizes = [as_size(arg) for arg in args]
    start, stop, step = (0, sizes[0], 1) if len(sizes) == 1 else (*sizes, 1)[:3]
    if type(step) is not int and current().rolls and expect(step, "ne", 0):
        return TracedRange(start, stop, step)
    step = operator.index(pinned(step, "it is the step of a `range`"))
    if not step or (type(start) is type(stop) is int and not range(start, stop, step)[SHORT:]):
        return range(start, stop, step)
    return TracedRange(start, stop, step)
