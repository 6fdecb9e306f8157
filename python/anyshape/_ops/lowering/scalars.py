"""Python numbers that the graph holds: elements of arrays, and what the host works out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeGuard

from anyshape._base.originals import np
from anyshape._ops.lowering import known
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import FLOAT64, INT64
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, either_of, is_traced_bool, scalar_of

_COUNT_BITS = 50
"""A count of elements fits in this many bits, since visiting any more would take days."""


def python_number(element: TracedArray, dtype: type | None = None) -> TracedNumber:
    """`element.astype(dtype).item()`."""
    kind, size = element.dtype.kind, element.dtype.itemsize
    widest = {"f": FLOAT64, "i": INT64, "u": element.dtype if size == 8 else INT64}
    wide = np.dtype(dtype or (complex if kind == "c" else widest.get(kind, element.dtype)))
    scalar = TracedArray(build().cast(element.node, wide, "K"), wide, is_scalar=True)
    scalar.known = element.known if kind == "f" else None
    current().has_bools_of_data |= wide.kind == "b"
    is_count = element.node in current().scope.counts
    return TracedNumber.of_scalar(scalar, bits=_COUNT_BITS if is_count else 8 * size)


def note_count(count: TracedArray) -> TracedArray:
    """Notes that `count` is a number of elements, or the position of one, and so is not huge."""
    current().scope.counts.add(count.node)
    return count


def numbers_on_host(
    function: Callable[..., object], numbers: Sequence[object], *kinds: type
) -> list[TracedNumber]:
    """`function(*numbers)` on each call, whose results are of these types unless it raises."""
    # These functions give one answer for a NumPy float and a Python one, and for a bool and an int.
    given = [TracedNumber.of_scalar(scalar_of(x)) if is_either_float(x) else x for x in numbers]
    given = [python_number(scalar_of(x), np.int64) if is_traced_bool(x) else x for x in given]
    scalars = host_call(function, given, {}, [Result(np.dtype(kind), (), True) for kind in kinds])
    current().has_bools_of_data |= bool in kinds
    if len(kinds) == 1:
        scalars[0].known = known.of_call(function, given)
    return [*map(TracedNumber.of_scalar, scalars)]


def is_either_float(value: object) -> TypeGuard[TracedNumber]:
    """Whether the data decides if `value` is a NumPy float or a Python number."""
    either = either_of(value)
    return either is not None and either.dtype.kind == "f"


def float_on_host(function: Callable[..., object], *numbers: object) -> TracedNumber:
    """`function(*numbers)` on each call, with nothing pinned. It is a float unless it raises."""
    return numbers_on_host(function, numbers, float)[0]


def complex_on_host(function: Callable[..., object], *numbers: object) -> TracedNumber:
    """The same for a complex result."""
    return numbers_on_host(function, numbers, complex)[0]
