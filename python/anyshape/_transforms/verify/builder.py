"""The graph builder as a proof needs it."""

from __future__ import annotations

import dis
from types import FrameType
from typing import Any

from anyshape._tracer.trace import current, user_frame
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

    # What the function captures is taken as it is now.

    def array_input(self, name: str, example: Any, fixed: bool) -> int:
        node = super().array_input(name, example, True)
        self.captured.add(node)
        return node

    def int_input(self, name: str, example: int) -> int:
        return example

    def pin(self, size: Any, why: str) -> int:
        # The sizes in a message do not split the path that raises it.
        example = self.example(size) if _is_about_to_raise(user_frame()) else None
        return super().pin(size, why) if example is None else example

    def guard_layout(self, x: int, question: Any) -> bool:
        if self.example_answer(x, question) is not None:
            return super().guard_layout(x, question)
        self.assume("that the array is contiguous")
        return True

    # Indices that come from no data are as much a matter of shape as a plain int is.

    def constant(self, array: Any) -> int:
        is_index = array.size and array.dtype.kind in "iu"
        ends = (int(array.min()), int(array.max())) if is_index else ()
        return self._noted(super().constant(array), ends)

    def iota(self, length: Any) -> int:
        return self._noted(super().iota(length), (0, length - 1))

    def cast(self, x: int, dtype: Any, layout: Any) -> int:
        return self._noted(super().cast(x, dtype, layout), current().scope.extremes.get(x, ()))

    def index(self, x: int, key: Any) -> int:
        is_whole = all(item in (None, (None, None, None)) for item in key)
        return self._noted(
            super().index(x, key), current().scope.extremes.get(x, ()) if is_whole else ()
        )

    def _noted(self, node: int, ends: tuple[Any, ...]) -> int:
        if ends:
            current().scope.extremes[node] = ends
        return node
