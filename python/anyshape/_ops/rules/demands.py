"""The tools for a record's `demands`: what a host call requires of its arguments' sizes.

A plan lets NumPy check, but `verify` has to know. A rule raises unless the sizes will do. It may
return a phrase that says what it assumes of the data, or `NotImplemented` for a form that it does
not know. Asking too much does no harm, since NumPy confirms each fault before it is reported.
"""

from __future__ import annotations

from collections.abc import Sequence

from anyshape._ops.lowering.arguments import Axes
from anyshape._ops.lowering.operands import as_operand, axes_of
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.numbers import Size, is_int
from anyshape._tracer.values.symbolic import Comparison, expect, from_sym, to_sym

REGULAR = "that the matrix is not singular"
CHECKED = "that the data passes the check"


def sizes_of(value: object) -> tuple[Size, ...]:
    return () if value is None else as_operand(value).shape


def require_index(index: Size, size: Size) -> None:
    require(index, "lt", size, "index {} is out of bounds for an axis of size {}")
    require(index, "ge", -size, "index {} is out of bounds, since the least is {}")


def require_indices(indices: object, size: Size) -> str:
    """Requires what can be known of an array of indices, and returns the rest as an assumption."""
    if is_int(indices):
        ends = [indices]
    else:
        extremes = current().scope.extremes
        ends = list(map(from_sym, extremes.get(as_operand(indices).node, ())))
    require(size, "gt", 0, "an axis that is indexed is empty")
    for end in ends:
        require_index(end, size)
    return "" if ends else "that the indices are in range"


def require(a: Size, comparison: Comparison, b: Size, why: str) -> None:
    if not expect(a, comparison, b):
        raise ValueError(why.format(*(build().example(to_sym(size)) for size in (a, b))))


def require_broadcast(*shapes: Sequence[Size]) -> None:
    build().broadcast_shapes([list(map(to_sym, shape)) for shape in shapes])


def require_points(x: object, y: object) -> None:
    """Requires some points `x`, and a value in `y` for each."""
    require(sizes_of(x)[0], "eq", sizes_of(y)[0], "there are {} points, and {} values")
    not_empty(x)


def any_sizes(*args: object, **kwargs: object) -> None: ...


def not_empty(a: object, axis: Axes = None, *args: object, **kwargs: object) -> None:
    for position in axes_of(axis, len(sizes_of(a))) if sizes_of(a) else ():
        require(sizes_of(a)[position], "gt", 0, "an axis is empty")


def square(a: object, *args: object, **kwargs: object) -> None:
    require(sizes_of(a)[-2], "eq", sizes_of(a)[-1], "the matrix is {} by {}, and must be square")


def invertible(a: object, *args: object, **kwargs: object) -> str:
    square(a)
    return REGULAR


def any_matrix(a: object, *args: object, hermitian: bool = False, **kwargs: object) -> object:
    return NotImplemented if hermitian or len(args) > 1 else None
