"""Views and new arrays, for lowerings to work with.

Unlike a user's index, these clamp nothing and check nothing, so they cost no guard. The caller must
keep each view inside its source.
"""

from __future__ import annotations

from collections.abc import Sequence

from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import INT64
from anyshape._tracer.trace import build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import to_sym


def spliced(shape: Sequence[Size], axis: int, *sizes: Size) -> tuple[Size, ...]:
    """`shape` with `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def narrowed(a: TracedArray, axis: int, start: Size, length: Size, step: int = 1) -> TracedArray:
    """`length` elements along `axis`, from `start` on. A `step` of 0 repeats one."""
    indices = [(to_sym(start), step, i) if i == axis else (0, 1, i) for i in range(a.ndim)]
    shape = [to_sym(size) for size in spliced(a.shape, axis, length)]
    return a.viewed(build().view(a.node, indices, shape))


def with_axes_at(a: TracedArray, places: Sequence[int], shape: Sequence[Size]) -> TracedArray:
    """The view of sizes `shape` in which axis `i` of `a` runs along axis `places[i]`.

    Axes that share a place give their diagonal, and `a` is repeated along those that none has.
    """
    indices = [(0, 1, place) for place in places]
    return a.viewed(build().view(a.node, indices, [to_sym(size) for size in shape]))


def reshaped(a: TracedArray, shape: Sequence[Size]) -> TracedArray:
    """`a` under another shape. It may be written or returned only if `a` is new and row-major."""
    return a.viewed(build().reshape(a.node, [to_sym(size) for size in shape]))


def allocated(
    shape: Sequence[Size], dtype: DType, order: str = "C", models: Sequence[TracedArray] = ()
) -> TracedArray:
    """A new array with no contents, whose `order` may refer to `models`."""
    sizes, nodes = [to_sym(size) for size in shape], [model.node for model in models]
    return TracedArray(build().empty(dtype, sizes, order, nodes), dtype)


def iota(size: Size) -> TracedArray:
    """The indices of an axis of that size."""
    return TracedArray(build().iota(to_sym(size)), INT64)


def copied(a: TracedArray, order: str = "C") -> TracedArray:
    """A copy, which fusion drops unless it is returned or written."""
    return TracedArray(build().cast(a.node, a.dtype, order), a.dtype)
