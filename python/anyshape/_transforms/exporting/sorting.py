"""Sorting, which ONNX has as `TopK`. It is stable, and NaNs come last."""

from __future__ import annotations

from anyshape._base.originals import math
from anyshape._transforms.exporting.net import INT32, INT64, Tensor, emit, op
from anyshape._transforms.exporting.tensors import (
    as_real,
    cast,
    flattened,
    is_nan,
    size,
    sortable,
    vector,
    where,
)


def _ranked(keys: Tensor, axis: int) -> Tensor:
    types = [(keys.dtype, keys.rank), (INT64, keys.rank)]
    return emit("TopK", [keys, vector([size(keys, axis)])], types, {"axis": axis, "largest": 0})[1]


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return op("GatherElements", x, indices, axis=axis)


def _along(a: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (flattened(a), 0) if axis is None or not a.rank else (a, axis % a.rank)


def argsort(
    a: Tensor, axis: int | None = -1, kind: object = None, *, stable: object = None
) -> Tensor:
    keys, axis = _along(sortable(as_real(a)), axis)
    if keys.dtype.kind != "f":
        return _ranked(keys, axis)
    order = _ranked(where(is_nan(keys), math.inf, keys), axis)
    return take_along(
        order, _ranked(take_along(cast(is_nan(keys), INT32), order, axis), axis), axis
    )


def sort(a: Tensor, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Tensor:
    a, axis = _along(as_real(a), axis)
    return take_along(a, argsort(a, axis), axis)
