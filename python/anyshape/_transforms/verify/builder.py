"""The graph builder as a proof needs it.

It takes captured arrays and ints as constants, ignores guards that are only for speed, and keeps
the least and the greatest element of each array of indices that comes from no data.
"""

from __future__ import annotations

import dis
import operator
from collections.abc import Sequence
from types import FrameType
from typing import Any

from numpy.typing import DTypeLike

from anyshape._base.originals import np
from anyshape._core import SymInt
from anyshape._tracer.trace import Location, current, user_frame
from anyshape._transforms.verify.floats import FloatBuilder


def _is_about_to_raise(frame: FrameType | None) -> bool:
    """Whether `frame` is making the message of a `raise` or an `assert`."""
    for step in dis.get_instructions(frame.f_code) if frame else ():
        is_ahead = frame is not None and step.offset >= frame.f_lasti
        if is_ahead and (step.opcode in dis.hasjrel or step.opname.startswith(("RET", "RAISE"))):
            return step.opname == "RAISE_VARARGS"
    return False


class ProofBuilder(FloatBuilder):
    """A builder in which every choice that depends on a symbol is a premise."""

    def __init__(self) -> None:
        super().__init__()
        self.captured: set[int] = set()
        """The inputs that are no arguments of the case."""

    def revisit(self, node: int) -> None:
        """Credits the premises and assumptions that follow to the line that made `node`."""
        line = Location(*self.line(node))
        self.revisited = node, line
        self.set_origin(self.origin(line, (0, 0), None))

    # A proof is about the captured arrays and ints as they are now.

    def array_input(self, name: str, example: np.ndarray[Any, Any], fixed: bool) -> int:
        node = super().array_input(name, example, True)
        self.captured.add(node)
        return node

    def int_input(self, name: str, example: int) -> int:
        return example

    def pin(self, size: int | SymInt, why: str) -> int:
        # A size that is only shown in an error message must not split the path.
        example = self.example(size) if _is_about_to_raise(user_frame()) else None
        return super().pin(size, why) if example is None else example

    def prefer(self, a: int | SymInt, how: str, b: int | SymInt) -> bool:
        # Both outcomes give the same shapes and faults, so the path need not split.
        gap = self.example(self.int_apply("sub", a, b))
        return gap is None or bool(getattr(operator, how)(gap, 0))

    def guard_layout(self, x: int, question: str | Sequence[int | SymInt]) -> bool:
        if self.example_answer(x, question) is not None:
            return super().guard_layout(x, question)
        self.assume("that the array is contiguous")
        return True

    # Indices such as `np.arange(n)` depend only on sizes, so a proof checks their bounds.

    def constant(self, array: np.ndarray[Any, Any]) -> int:
        is_index = array.size and array.dtype.kind in "iu"
        ends = (int(array.min()), int(array.max())) if is_index else ()
        return self._noted(super().constant(array), ends)

    def iota(self, length: int | SymInt) -> int:
        return self._noted(super().iota(length), (0, length - 1))

    def cast(self, x: int, dtype: DTypeLike, layout: str) -> int:
        return self._noted(super().cast(x, dtype, layout), current().scope.extremes.get(x, ()))

    def index(self, x: int, key: Sequence[object]) -> int:
        is_whole = all(item in (None, (None, None, None)) for item in key)
        return self._noted(
            super().index(x, key), current().scope.extremes.get(x, ()) if is_whole else ()
        )

    def _noted(self, node: int, ends: tuple[int | SymInt, ...]) -> int:
        if ends:
            current().scope.extremes[node] = ends
        return node
