"""The same elements in other places: flips, repeats, padding and triangles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import size_of, swapaxes
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import data_dependent_size
from anyshape._ops.lowering.host_functions import Count, Operand, dims, on_host
from anyshape._ops.lowering.operands import (
    as_array,
    as_operand,
    axes_of,
    axis_of,
    is_sequence,
    shape_of,
    value_as,
)
from anyshape._ops.lowering.views import (
    allocated,
    copied,
    narrowed,
    reshaped,
    spliced,
    with_axes_at,
)
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_data, is_weak
from anyshape._tracer.values.symbolic import expect, int_apply


def _reversed(a: TracedArray, axis: int) -> TracedArray:
    return narrowed(a, axis, a.shape[axis] - 1, a.shape[axis], -1)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> TracedArray:
    result = as_array(m)
    for flipped in axes_of(axis, result.ndim):
        result = _reversed(result, flipped)
    return result if result.ndim else result[()]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> TracedArray:
    array = as_array(m)
    first, second = axes_of(axes, array.ndim)
    turns = operator.index(k % 4)
    if not turns:
        return array[:]
    flipped = flip(array, [second, (first, second), first][turns - 1])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _counts(counts: Any) -> list[Size]:
    sizes = shape_of(counts)
    if not all(expect(size, "ge", 0) for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    return sizes


@implements(np.tile)
def tile(A: Any, reps: Any) -> TracedArray:
    source, counts = as_array(A), _counts(reps)
    array = source[(*[None] * (len(counts) - source.ndim), ...)]
    if source.ndim > 1 and all(count == 1 for count in counts):
        return copied(array, "K")
    pairs = list(zip([1] * (array.ndim - len(counts)) + counts, array.shape, strict=True))
    stretched = with_axes_at(
        array, range(1, 2 * array.ndim, 2), [size for pair in pairs for size in pair]
    )
    return reshaped(copied(stretched), [count * size for count, size in pairs])


def _repeat_shape(a: Operand, repeats: Operand, axis: Any = None) -> Shape:
    return spliced(dims(a), axis_of(axis, len(dims(a))), data_dependent_size())


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> TracedArray:
    array = as_array(a)
    if axis is None or not array.ndim:
        array, axis = reshaped(array, [size_of(array)]), axis or 0
    if is_sequence(repeats) or is_data(repeats):
        return on_host(np.repeat, _repeat_shape)(array, repeats, axis)  # type: ignore[no-any-return]
    axis, (count,), shape = axis_of(axis, array.ndim), _counts(repeats), array.shape
    places = [i + (i > axis) for i in range(array.ndim)]
    stretched = with_axes_at(array, places, spliced(shape, axis, shape[axis], count))
    return reshaped(copied(stretched), spliced(shape, axis, shape[axis] * count))


def _pairs(value: Any, rank: int) -> list[list[Any]]:
    """`value` as one item for each end of each axis."""
    if not is_sequence(value):
        return [[value] * 2] * rank
    is_nested = all(map(is_sequence, value))
    rows = [list(row) for row in value] if is_nested else [list(value)]
    if len(rows) not in (1, rank) or {len(row) for row in rows} not in ({1}, {2}):
        raise ValueError("the values for `pad` are not one pair for each axis")
    return [row * (2 // len(row)) for row in rows] * (rank // len(rows))


_MARGINS: dict[str, Callable[..., tuple[Size, Size, int, Size]]] = {
    "edge": lambda size, before, after: (0, size - 1, 0, 1),
    "wrap": lambda size, before, after: (size - before, 0, 1, int_apply("max", before, after)),
    "symmetric": lambda size, before, after: (
        before - 1,
        size - 1,
        -1,
        int_apply("max", before, after),
    ),
    "reflect": lambda size, before, after: (
        before,
        size - 2,
        -1,
        int_apply("max", before, after) + 1,
    ),
}
"""Where each margin's source starts, its step, and how long the axis must be for that."""


def _pad_shape(
    array: Operand,
    pad_width: Count,
    mode: Any = "constant",
    *,
    stat_length: Any = None,
    constant_values: Count = 0,
    end_values: Count = 0,
    reflect_type: Any = "even",
) -> Shape:
    widths = _pairs(pad_width, len(dims(array)))
    return tuple(size + sum(_counts(pair)) for size, pair in zip(dims(array), widths, strict=True))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> TracedArray:
    source = as_array(array)
    if not source.ndim:
        abandon("an array of no dimensions is padded")
    widths = [_counts(pair) for pair in _pairs(pad_width, source.ndim)]
    values = _pairs(options.get("constant_values", 0), source.ndim)
    if mode == "constant":
        # NumPy makes an array of the values first, and checks by value that each fits.
        is_fused = options.keys() <= {"constant_values"} and all(
            type(value) in (int, bool) if source.dtype.kind in "iu" else _is_number(value)
            for pair in values
            for value in pair
        )
    else:
        is_fused = (type(mode) is str and mode in _MARGINS and not options) and all(
            expect(size, "ge", _MARGINS[mode](size, *pair)[3])
            for size, pair in zip(source.shape, widths, strict=True)
        )
    if not is_fused:
        return on_host(np.pad, _pad_shape)(source, pad_width, mode, **options)  # type: ignore[no-any-return]

    result = allocated(_pad_shape(source, widths), source.dtype, "A", [source])
    # Each axis is padded across the margins of those before it.
    slabs = [result]
    for axis in reversed(range(source.ndim)):
        slabs.insert(0, narrowed(slabs[0], axis, widths[axis][0], source.shape[axis]))
    slabs[0].assign(source.node)
    for axis, (slab, (before, after)) in enumerate(zip(slabs[1:], widths, strict=True)):
        size = source.shape[axis]
        for side, (start, width) in enumerate([(0, before), (before + size, after)]):
            if mode == "constant":
                contents = value_as(values[axis][side], source.dtype)
            else:
                *starts, step, _ = _MARGINS[mode](size, before, after)
                contents = narrowed(slab, axis, before + starts[side], width, step).node
            narrowed(slab, axis, start, width).assign(contents)
    return result


def _is_number(value: Any) -> bool:
    return is_weak(value) or not as_operand(value).ndim


RECORDS = ()
