"""The graph builder as a proof needs it.

It takes captured arrays and ints as constants, and ignores guards that are only for speed. It keeps
the least and the greatest element of each array of indices that comes from no data. It also keeps
the range of each Python float, since `math.log(n - 1)` fails at one size as a bad index does.
"""

from __future__ import annotations

import bisect
import dis
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from anyshape import _core
from anyshape._base.originals import math, np
from anyshape._core import SymInt
from anyshape._ops.lowering.arguments import OPERATORS
from anyshape._tracer.trace import Location, current, here, user_frame

_LARGEST = sys.float_info.max
_UFUNCS = OPERATORS | {"min": np.minimum, "max": np.maximum, "round": np.rint}
"""The ufunc of each op whose name NumPy does not share."""
_NOT_MONOTONE = {"sin": 1.0, "cos": 1.0, "atan2": np.pi} | dict.fromkeys(
    ("tan", "mod", "copysign"), _LARGEST
)
"""The ops whose extremes may lie anywhere in a range, with the greatest magnitude of each."""
_MAY_OVERFLOW = ("pow", "exp", "expm1", "sinh", "cosh")
"""The ops that raise where the others give infinity."""


class Range(NamedTuple):
    low: float
    high: float

    def samples(self) -> list[float]:
        """Where an op has its extremes, and where it raises if it does anywhere."""
        return [*self, 0.0] if self.low < 0 < self.high else [*self]


ANY = Range(-_LARGEST, _LARGEST)


def _image(op: str, a: Range, b: Range) -> Range | None:
    """The range of `op(a, b)` or `op(a)`, or `None` if Python may have no real answer."""
    if op == "pow" and a.low < 0 and b.low != b.high:
        return None
    ufunc = _UFUNCS.get(op) or getattr(np, op)
    try:
        with np.errstate(all="ignore", divide="raise", invalid="raise"):
            values = ufunc(*np.meshgrid(*(a.samples(), b.samples())[: ufunc.nin]))
    except FloatingPointError:
        return None
    if op in _NOT_MONOTONE and (a.low, b.low) != (a.high, b.high):
        return Range(-_NOT_MONOTONE[op], _NOT_MONOTONE[op])
    return Range(*np.clip([values.min(), values.max()], *ANY).tolist())


def _is_about_to_raise(frame: FrameType | None) -> bool:
    """Whether `frame` is making the message of a `raise` or an `assert`."""
    for step in dis.get_instructions(frame.f_code) if frame else ():
        is_ahead = frame is not None and step.offset >= frame.f_lasti
        if is_ahead and (step.opcode in dis.hasjrel or step.opname.startswith(("RET", "RAISE"))):
            return step.opname == "RAISE_VARARGS"
    return False


class ProofBuilder(_core.Builder):
    """A builder in which every choice that depends on a symbol is a premise."""

    def __init__(self) -> None:
        self.captured: set[int] = set()
        """The inputs that are no arguments of the case."""
        self.notes: list[tuple[int, str]] = []
        """What has been assumed of the data and of floats, each with its place among the nodes."""
        self.revisited: tuple[int, Location] | None = None
        """The node and the line of the call whose demands are being applied, if one is."""
        self._rules: dict[int, Callable[[], Range]] = {}
        self._ranges: dict[int, Range] = {}
        self._sources: dict[int, dict[Any, None]] = {}
        """The sizes on which each float depends, and `None` for what has no example."""
        self.rounded: set[str] = set()
        """The symbols of the ints that are made from floats."""

    def assume(self, note: str, location: Location | None = None) -> None:
        place, location = self.revisited or (self.node_count(), location or here())
        if location:
            self.notes.append((place, f"{note}, at line {location.line} in {location.function}"))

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

    def int_input(self, name: str, example: int | None) -> int:
        assert example is not None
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

    # A path is split until each float op raises at all of its sizes, or at none.

    def _entered(self, statement: int, rule: Callable[[], Range], sources: Iterable[Any]) -> int:
        self._rules[statement], self._ranges[statement] = rule, rule()
        self._sources[statement] = dict.fromkeys(sources)
        return statement

    def _given(self, statement: int, value: float | None) -> int:
        if value is None or not math.isfinite(value):
            return self._entered(statement, lambda: ANY, [None])
        return self._entered(statement, lambda: Range(value, value), [])

    def float_input(self, name: str, example: float | None) -> int:
        return self._given(super().float_input(name, example), example)

    def float_constant(self, constant: float) -> int:
        return self._given(super().float_constant(constant), constant)

    def float_from_int(self, size: int | SymInt) -> int:
        # With an example, a branch on the float would be taken and leave no premise.
        statement = super().float_input(str(size), None)
        source = None if self.example(size) is None else size
        return self._entered(statement, lambda: self._range_of(size), [source])

    def _range_of(self, size: int | SymInt) -> Range:
        """The bounds that can be proved, or else those of a 64-bit int."""
        trials = range(-(2**48), 2**48)

        def bound(comparison: str, sign: int) -> float:
            def holds(trial: int) -> bool:
                return self.prove(size, comparison, sign * trial) is True

            found = bisect.bisect_left(trials, True, key=holds)
            return sign * (float(trials[found]) if found < len(trials) else 2.0**63)

        return Range(bound("ge", -1), bound("le", 1))

    def float_apply(self, op: str, a: int, b: int) -> int:
        def image() -> Range | None:
            return _image(op, self._ranges[a], self._ranges[b])

        statement, sources = super().float_apply(op, a, b), self._sources[a] | self._sources[b]
        if None not in sources:
            self._narrow(sources, image)
        elif not image():
            self.assume("that Python's arithmetic on floats has an answer")
        self._entered(statement, lambda: image() or ANY, sources)
        if op in _MAY_OVERFLOW and _LARGEST in map(abs, self._ranges[statement]):
            self.assume("that no Python float overflows")
        return statement

    def float_truncate(self, a: int) -> int | SymInt:
        """A new symbol, in a form which shows that it is not negative, or not 0, if that is so."""
        symbol, low = super().float_truncate(a), self._ranges[a].low
        self.rounded.add(str(symbol))
        return symbol if low < 0 else self.int_apply("max", symbol, int(low >= 1))

    def _narrow(self, sizes: Iterable[Any], image: Callable[[], Range | None]) -> None:
        """Bounds `sizes` by their example values, one by one, until the op has a range."""
        for comparison, size in itertools.product(("ge", "le"), sizes):
            if image():
                return
            self.decide(size, comparison, self.example(size) or 0)
            for statement, rule in self._rules.items():
                self._ranges[statement] = rule()
        if not image():
            raise ValueError("Python's arithmetic on floats has no real answer")
