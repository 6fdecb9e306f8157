"""The same elements in other places: flips, rolls, repeats and padding.

Flips are views, repeats are copies of broadcast views, and padding is writes into a new array. All
of those fuse. Other forms, such as a shift that depends on data, are host calls.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import is_mapping, is_single, unified
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.arrays.shapes import size_of, swapaxes
from anyshape._ops.indexing.gathers import MOST_INDICES
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, Shape, ShapeLike
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.operands import (
    as_array,
    as_list,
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
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes, not_empty
from anyshape._ops.rules.names import (
    along_axes,
    along_axis,
    along_repeated_axes,
    flat_axis,
    names_of_first,
    swapped,
)
from anyshape._ops.rules.vjp import Pullback, moving
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, as_size, is_data, is_weak
from anyshape._tracer.values.symbolic import expect, int_apply, new_size, to_sym


def flip(m: ArrayLike, axis: Axes = None) -> TracedArray:
    result = as_array(m)
    for i in axes_of(axis, result.ndim):
        result = narrowed(result, i, result.shape[i] - 1, result.shape[i], -1)
    return result if result.ndim else result[()]


def rot90(m: ArrayLike, k: Size = 1, axes: Axes = (0, 1)) -> TracedArray:
    array = as_array(m)
    first, second = axes_of(axes, array.ndim)
    turns = operator.index(k % 4)
    if not turns:
        return array[:]
    flipped = flip(array, [[second], [first, second], [first]][turns - 1])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _rot90_names(call: Call) -> DimNames:
    axes = call.axes(names := call.names(), "axes")
    return swapped(names, *axes) if len(axes) == 2 and call["k"] % 2 else names


def _rolled(a: TracedArray, shifts: Mapping[int, Size]) -> TracedArray:
    # Reduced here, since a huge shift would overflow when it is added to an index.
    reduced = [(i, to_sym(by % int_apply("max", a.shape[i], 1))) for i, by in shifts.items()]
    moves = sorted((axis, by) for axis, by in reduced if by != 0)
    return TracedArray(build().roll(a.node, moves), a.dtype) if moves else copied(a, "K")


def _roll_shape(a: Operand, shift: ArrayLike, axis: Axes = None) -> Shape:
    return dims(a)


def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> TracedArray:
    array = as_array(a)
    shifts, axes = as_list(shift), as_list(axis)
    if any(map(is_data, shifts)) or len(axes) > MOST_INDICES:
        return on_host(np.roll, _roll_shape)(array, shift, axis)  # type: ignore[no-any-return]
    if axis is None:
        line = _rolled(reshaped(array, [size_of(array)]), {0: sum(map(as_size, shifts))})
        return reshaped(line, array.shape)
    count = max(len(shifts), len(axes))
    totals: dict[int, Size] = {}
    for by, given in zip(*(x * count if len(x) == 1 else x for x in (shifts, axes)), strict=True):
        along = axis_of(given, array.ndim)
        totals[along] = totals.get(along, 0) + as_size(by)
    return _rolled(array, totals)


def _half_roll(sign: int, /, x: ArrayLike, axes: Axes = None) -> TracedArray:
    array = as_array(x)
    chosen = axes_of(axes, array.ndim)
    return roll(array, [sign * (array.shape[axis] // 2) for axis in chosen], chosen)


def _counts(counts: object) -> list[Size]:
    sizes = shape_of(counts)
    if not all(expect(size, "ge", 0) for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    return sizes


def tile(A: ArrayLike, reps: ShapeLike) -> TracedArray:
    source, counts = as_array(A), _counts(reps)
    array = source[(*[None] * (len(counts) - source.ndim), ...)]
    if source.ndim > 1 and all(count == 1 for count in counts):
        return copied(array, "K")
    pairs = list(zip([1] * (array.ndim - len(counts)) + counts, array.shape, strict=True))
    sizes = [size for pair in pairs for size in pair]
    stretched = with_axes_at(array, range(1, len(sizes), 2), sizes)
    return reshaped(copied(stretched), [count * size for count, size in pairs])


def _repeat_shape(a: Operand, repeats: Operand, axis: Axis) -> Shape:
    return spliced(dims(a), axis_of(axis, len(dims(a))), new_size())


def repeat(a: ArrayLike, repeats: ArrayLike, axis: Axis | None = None) -> TracedArray:
    array = as_array(a)
    if axis is None or not array.ndim:
        array, axis = reshaped(array, [size_of(array)]), axis or 0
    if is_sequence(repeats) or is_data(repeats):
        return on_host(np.repeat, _repeat_shape)(array, repeats, axis)  # type: ignore[no-any-return]
    axis, (count,), shape = axis_of(axis, array.ndim), _counts(repeats), array.shape
    places = [i + (i > axis) for i in range(array.ndim)]
    stretched = with_axes_at(array, places, spliced(shape, axis, shape[axis], count))
    return reshaped(copied(stretched), spliced(shape, axis, shape[axis] * count))


def _repeat_names(call: Call) -> DimNames:
    names, axis = flat_axis(call)
    unified(names.moved([axis]), call["repeats"])
    return names


def _pairs(value: object, rank: int) -> list[list[Any]]:
    """`value` as one item for each end of each axis."""
    if not is_sequence(value):
        return [[value] * 2] * rank
    is_nested = all(map(is_sequence, value))
    rows = [list(row) for row in value] if is_nested else [list(value)]
    if len(rows) not in (1, rank) or {len(row) for row in rows} not in ({1}, {2}):
        raise ValueError("the values for `pad` are not one pair for each axis")
    return [row * (2 // len(row)) for row in rows] * (rank // len(rows))


_MARGINS: dict[str, Callable[..., tuple[Size, Size, int, Size]]] = {
    "edge": lambda n, before, after: (0, n - 1, 0, 1),
    "wrap": lambda n, before, after: (n - before, 0, 1, int_apply("max", before, after)),
    "symmetric": lambda n, before, after: (before - 1, n - 1, -1, int_apply("max", before, after)),
    "reflect": lambda n, before, after: (before, n - 2, -1, int_apply("max", before, after) + 1),
}
"""For an axis of size `n`: where each margin is read from, the step, and the least `n` for that."""


def _pad_shape(
    array: Operand,
    pad_width: ArrayLike,
    mode: str = "constant",
    *,
    stat_length: object = None,
    constant_values: ArrayLike = 0,
    end_values: ArrayLike = 0,
    reflect_type: str = "even",
) -> Shape:
    widths = _pairs(pad_width, len(dims(array)))
    return tuple(size + sum(_counts(pair)) for size, pair in zip(dims(array), widths, strict=True))


def pad(
    array: ArrayLike, pad_width: ArrayLike, mode: str = "constant", **options: object
) -> TracedArray:
    source = as_array(array)
    if not source.ndim:
        abandon("an array of no dimensions is padded")
    widths = [_counts(pair) for pair in _pairs(pad_width, source.ndim)]
    values = _pairs(options.get("constant_values", 0), source.ndim)
    if mode == "constant":
        # NumPy makes an array of the values first, and checks by value that each fits.
        is_integer = source.dtype.kind in "iu"
        is_fused = options.keys() <= {"constant_values"} and all(
            type(x) in (int, bool) if is_integer else is_weak(x) or not as_operand(x).ndim
            for x in itertools.chain(*values)
        )
    else:
        is_fused = (type(mode) is str and mode in _MARGINS and not options) and all(
            expect(size, "ge", _MARGINS[mode](size, *pair)[3])
            for size, pair in zip(source.shape, widths, strict=True)
        )
    if not is_fused:
        return on_host(np.pad, _pad_shape)(source, pad_width, mode, **options)  # type: ignore[no-any-return]

    result = allocated(_pad_shape(source, widths), source.dtype, "A", [source])
    # Each axis is padded in a slab that includes the margins of the axes before it: the corners.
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


def _pad_vjp(
    back: Pullback, array: TracedArray, width: ArrayLike, mode: str = "constant", **options: object
) -> None:
    if mode in _MARGINS and not options:
        moving(0)(back, array, width, mode)


def _pad_demands(array: ArrayLike, width: object, mode: str = "constant", **rest: object) -> object:
    if mode != "constant":
        not_empty(array)
    return NotImplemented if "stat_length" in rest else None


def _pad_names(call: Call) -> DimNames:
    names = call.names()
    if is_mapping(widths := call["pad_width"]):
        given = dict(zip(names.axes(list(widths)), widths.values(), strict=True))
        pairs = (given.get(axis, 0) for axis in range(len(names)))
        call["pad_width"] = [(pair, pair) if is_single(pair) else pair for pair in pairs]
    return names


RECORDS = (
    Function(np.flip, lower=flip, names=along_axis),
    Function(np.flipud, lower=lambda m: flip(m, 0), names=names_of_first),
    Function(np.fliplr, lower=lambda m: flip(m, 1), names=names_of_first),
    Function(np.rot90, lower=rot90, names=_rot90_names),
    Function(
        np.roll,
        lower=roll,
        vjp=moving(0),
        is_holomorphic=True,
        demands=any_sizes,
        names=along_repeated_axes,
    ),
    Function(np.fft.fftshift, lower=partial(_half_roll, 1), names=along_axes),
    Function(np.fft.ifftshift, lower=partial(_half_roll, -1), names=along_axes),
    Function(np.tile, lower=tile, names=names_of_first),
    Function(
        np.repeat,
        lower=repeat,
        method="repeat",
        vjp=moving(0),
        is_holomorphic=True,
        names=_repeat_names,
    ),
    Function(
        np.pad, lower=pad, vjp=_pad_vjp, is_holomorphic=True, demands=_pad_demands, names=_pad_names
    ),
)
