"""Reads and writes at arrays of indices."""

from __future__ import annotations

from collections.abc import Sequence

from anyshape._base.originals import math
from anyshape._transforms.exporting import integers
from anyshape._transforms.exporting.net import (
    FLOAT16,
    INT32,
    Int,
    Tensor,
    check,
    checked,
    constant,
    op,
    refuse,
    tensor,
)
from anyshape._transforms.exporting.tensors import (
    all_of,
    cast,
    concat,
    expand,
    expand_like,
    iota,
    is_nan,
    leading,
    narrow,
    reshape,
    reshape_like,
    size,
    sizes,
    sortable,
    take,
    transpose,
    unsortable,
    unsqueeze,
    untranspose,
    volume,
    where,
    widened,
)

_COMBINATIONS = {
    None: "none",
    "add": "add",
    "multiply": "mul",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "min",
    "logical_or": "max",
}


def in_bounds(index: Tensor, length: Int, axis: int) -> Tensor:
    """`index`, checked. onnxruntime's own check is not made if nothing is read."""
    is_inside = (index >= -length) & (index < length)
    check(all_of(is_inside), f"each index is in bounds for axis {axis}")
    return checked(index)


def from_the_start(index: Tensor, length: Int) -> Tensor:
    return where(index < 0, index + length, index)


def _rows(table: Tensor, axes: Sequence[int], indices: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """`table` with `axes` as one, which is the first, and the indices along that."""
    dims, row = sizes(table), None
    for axis, index in zip(axes, indices, strict=True):
        index = from_the_start(in_bounds(index, dims[axis], axis), dims[axis])
        row = index if row is None else row * dims[axis] + index
    moved = transpose(table, order := leading(axes, table.rank))
    if len(axes) != 1:
        dims = [dims[axis] for axis in order]
        moved = reshape(moved, [volume(dims[: len(axes)]), *dims[len(axes) :]])
    return moved, constant(0) if row is None else row


def gather(table: Tensor, axes: Sequence[int], indices: Sequence[Tensor]) -> Tensor:
    """The axes of the indices, which have one shape, and then the table's others."""
    if len(axes) != 1:
        return take(*_rows(table, axes, indices), 0)
    (axis,), (index,) = axes, indices
    found = take(table, in_bounds(index, size(table, axis), axis), axis)
    return transpose(found, leading(range(axis, axis + index.rank), found.rank))


def _scattered(table: Tensor, rows: Tensor, values: Tensor, reduction: str) -> Tensor:
    # onnxruntime's `ScatterND` shares repeated indices among threads.
    indices = expand_like(unsqueeze(rows, range(1, table.rank)), values)
    return op("ScatterElements", table, indices, values, reduction=reduction)


def _combined(table: Tensor, rows: Tensor, values: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        # ONNX does not say which of several writes wins, so all are given the value of the last.
        unwritten = expand(constant(0), [size(table, 0)])
        last = take(_scattered(unwritten, rows, iota(size(rows, 0)), "max"), rows, 0)
        return _scattered(table, rows, take(values, last, 0), reduction)
    if reduction in ("add", "mul"):
        if table.dtype == FLOAT16:
            refuse("onnxruntime cannot add or multiply `float16` at indices", "use `float32`")
        return cast(_scattered(widened(table), rows, widened(values), reduction), table.dtype)
    found = unsortable(_scattered(sortable(table), rows, sortable(values), reduction), table.dtype)
    if table.dtype.kind != "f":
        return found
    nans = _scattered(cast(is_nan(table), INT32), rows, cast(is_nan(values), INT32), "max")
    return where(nans > 0, math.nan, found)


def scatter(
    table: Tensor,
    axes: Sequence[int],
    indices: Sequence[Tensor],
    values: Tensor,
    combine: str | None = None,
) -> Tensor:
    """`table` after a write at vectors of indices. `values` has a whole row for each."""
    order = leading(axes, table.rank)
    written = _combined(*_rows(table, axes, indices), values, _COMBINATIONS[combine])
    if len(axes) != 1:
        written = reshape_like(written, transpose(table, order))
    return untranspose(written, order)


def roll(x: Tensor, axis: int, shift: Int) -> Tensor:
    split = size(x, axis) - integers.remainder(tensor(shift), size(x, axis))
    return concat([narrow(x, axis, split), narrow(x, axis, 0, split)], axis)
