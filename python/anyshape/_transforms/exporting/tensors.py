"""ONNX's operators for shapes, casts and selection, as functions that work for every dtype."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from anyshape._base.originals import np
from anyshape._transforms.exporting.net import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    GREATEST,
    INT32,
    INT64,
    UINT8,
    UINT64,
    DType,
    Int,
    Tensor,
    constant,
    op,
    refuse,
    tensor,
)

LONGEST_AXIS = 2**31
"""The bound on an axis or on a count of turns, in choosing where to check for overflow."""


class Pair(NamedTuple):
    """A complex value. onnxruntime has no complex tensors."""

    real: Tensor
    imag: Tensor

    @property
    def dtype(self) -> DType:
        return np.result_type(self.real.dtype, np.complex64)

    @property
    def rank(self) -> int:
        return self.real.rank


Value: TypeAlias = Tensor | Pair


def parts_of(value: Value) -> Sequence[Tensor]:
    return value if isinstance(value, Pair) else [value]


def partwise(function: Callable[..., Tensor], *arguments: Any) -> Value:
    """`function(*arguments)`, once for each part if any argument is complex."""
    if not any(isinstance(x, Pair) for x in arguments):
        return function(*arguments)
    halves = ([x[half] if isinstance(x, Pair) else x for x in arguments] for half in (0, 1))
    return Pair(*itertools.starmap(function, halves))


def literal(value: object) -> Value:
    array = np.asarray(value)
    is_complex = array.dtype.kind == "c"
    return Pair(constant(array.real), constant(array.imag)) if is_complex else constant(array)


def holds_tensors(given: Any) -> bool:
    is_sequence = type(given) in (tuple, list)
    return any(map(holds_tensors, given)) if is_sequence else isinstance(given, Tensor | Pair)


def as_value(given: Any) -> Value:
    """An argument of a host call that NumPy would make an array of."""
    if isinstance(given, Tensor | Pair):
        return given
    if holds_tensors(given):
        items = [*map(as_value, given)]
        dtype = np.result_type(*(item.dtype for item in items))
        rows = (partwise(unsqueeze, converted(item, dtype), [0]) for item in items)
        return partwise(lambda *parts: concat(parts, 0), *rows)
    if (array := np.asarray(given)).dtype.kind not in "biufc":
        refuse(f"a `{type(given).__name__}` is given to NumPy, and is no array of numbers")
    return literal(array)


def as_real(given: Any) -> Tensor:
    if isinstance(value := as_value(given), Pair):
        refuse("a function that ONNX has for real numbers is given complex ones")
    return value


# Dtypes


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    if x.value is not None and not x.rank:
        with np.errstate(all="ignore"):
            return constant(x.value.astype(dtype))
    # onnxruntime's optimiser would join these with an earlier cast, and lose the rounding of that.
    if x.dtype == FLOAT16 and dtype != FLOAT32:
        return cast(cast(x, FLOAT32), dtype)
    if x.dtype == FLOAT32 and dtype.kind in "iu" and dtype.itemsize < 4:
        return cast(cast(x, INT32), dtype)
    return _halved(x) if (x.dtype, dtype) == (FLOAT64, FLOAT16) else _cast(x, dtype)


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return op("Cast", x, dtype=dtype, to=dtype)


def _halved(x: Tensor) -> Tensor:
    """onnxruntime rounds to `float32` first, which can make a tie of what was none."""

    def rounded(y: Tensor, dtype: DType) -> Tensor:
        return _cast(_cast(y, dtype), FLOAT64)

    near = rounded(x, FLOAT16)
    other = 2 * rounded(x, FLOAT32) - near
    is_better = rounded(other, FLOAT16).equals(other) & (abs(other - x) < abs(near - x))
    # The tie between the largest number and infinity has no mirror image.
    near = where((abs(x) > 65504) & (abs(x) < 65520), op("Sign", x) * 65504, near)
    return _cast(where(is_better, other, near), FLOAT16)


def converted(x: Value, dtype: DType) -> Value:
    """`x.astype(dtype)`."""
    if dtype.kind == "c":
        pair = x if isinstance(x, Pair) else Pair(x, full_like(x, 0))
        return partwise(cast, pair, np.finfo(dtype).dtype)
    if isinstance(x, Pair) and dtype == BOOL:
        return cast(x.real, BOOL) | cast(x.imag, BOOL)
    return cast(parts_of(x)[0], dtype)


def widened(x: Tensor) -> Tensor:
    """The same numbers in a dtype that onnxruntime has arithmetic for."""
    if x.dtype.itemsize < 4:
        return cast(x, FLOAT32 if x.dtype.kind == "f" else INT32)
    return cast(x, INT64) if x.dtype == np.uint32 else x


def sortable(x: Tensor) -> Tensor:
    """Numbers in the same order, which onnxruntime can search. `unsortable` undoes it."""
    return cast(x + 2**63, INT64) if x.dtype == UINT64 else widened(x)


def unsortable(x: Tensor, dtype: DType) -> Tensor:
    return cast(x, dtype) + 2**63 if dtype == UINT64 else cast(x, dtype)


# Selection


def _may_be_minus_zero(x: Tensor) -> bool:
    if x.dtype.kind != "f" or x.value is None:
        return x.dtype.kind == "f"
    return bool(np.signbit(x.value[x.value == 0]).any())


def where(test: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    dtype = next((x.dtype for x in (a, b) if isinstance(x, Tensor)), INT64)
    a, b = tensor(a, dtype), tensor(b, dtype)
    if dtype == BOOL:
        return (test & a) | (~test & b)
    if dtype not in (INT32, INT64, FLOAT32, FLOAT64):
        wide = FLOAT32 if dtype == FLOAT16 else INT64
        return cast(where(test, cast(a, wide), cast(b, wide)), dtype)
    # onnxruntime keeps the sign of a zero only in the second choice, and would undo a `Not`.
    if not _may_be_minus_zero(a):
        return op("Where", test, a, b, dtype=dtype)
    if not _may_be_minus_zero(b):
        return where(test ^ True, b, a)
    return where(test, 1, b) * where(test, a, 1)


def maximum(a: Tensor, b: Tensor | float) -> Tensor:
    return op("Max", a, tensor(b, a.dtype))


def minimum(a: Tensor, b: Tensor | float) -> Tensor:
    return op("Min", a, tensor(b, a.dtype))


def is_nan(x: Tensor) -> Tensor:
    return op("IsNaN", x, dtype=BOOL) if x.dtype.kind == "f" else full_like(x, False, BOOL)


def reduced(kind: str, x: Tensor, axes: Iterable[int]) -> Tensor:
    if not (axes := list(axes)):
        return x
    return op(kind, x, vector(axes), rank=x.rank - len(axes), keepdims=0)


def any_of(x: Tensor, axes: Iterable[int] | None = None) -> Tensor:
    axes = range(x.rank) if axes is None else list(axes)
    return cast(reduced("ReduceMax", cast(x, UINT8), axes), BOOL) if axes else x


def all_of(x: Tensor, axes: Iterable[int] | None = None) -> Tensor:
    return ~any_of(~x, axes)


# Shapes


def vector(items: Iterable[Int]) -> Tensor:
    runs: list[Tensor] = []
    for is_known, group in itertools.groupby(items, lambda item: isinstance(item, int)):
        run = [*group]
        runs += [constant(run)] if is_known else [unsqueeze(tensor(x), [0]) for x in run]
    return concat(runs, 0) if runs else constant([], INT64)


def shape(x: Tensor) -> Tensor:
    return op("Shape", x, dtype=INT64, rank=1)


def size(x: Tensor, axis: int) -> Tensor:
    return take(shape(x), axis, 0).within(0, LONGEST_AXIS)


def sizes(x: Tensor) -> list[Int]:
    return [size(x, axis) for axis in range(x.rank)]


def volume(dims: Sequence[Int]) -> Int:
    return functools.reduce(operator.mul, dims) if dims else 1


def reshape(x: Tensor, dims: Sequence[Int]) -> Tensor:
    return op("Reshape", x, vector(dims), rank=len(dims), allowzero=1)


def reshape_like(x: Tensor, model: Tensor) -> Tensor:
    return op("Reshape", x, shape(model), rank=model.rank, allowzero=1)


def flattened(x: Tensor) -> Tensor:
    return x if x.rank == 1 else reshape(x, [op("Size", x, dtype=INT64, rank=0)])


def expand(x: Tensor, dims: Sequence[Int]) -> Tensor:
    if 0 in dims:
        # onnxruntime's optimiser drops an `Expand` from 1 to a constant 0.
        return reshape(constant([], x.dtype), dims)
    return op("Expand", x, vector(dims), rank=len(dims)) if dims else x


def expand_like(x: Tensor, model: Tensor) -> Tensor:
    """`x` and `model` broadcast together."""
    return op("Expand", x, shape(model), rank=max(x.rank, model.rank)) if model.rank else x


def full_like(model: Tensor, value: float, dtype: DType | None = None) -> Tensor:
    return expand_like(constant(value, model.dtype if dtype is None else dtype), model)


def iota(count: Int) -> Tensor:
    return op("Range", constant(0), tensor(count), constant(1), rank=1)


def unsqueeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    axes = list(axes)
    return op("Unsqueeze", x, vector(axes), rank=x.rank + len(axes)) if axes else x


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    axes = list(axes)
    return op("Squeeze", x, vector(axes), rank=x.rank - len(axes)) if axes else x


def transpose(x: Tensor, order: Iterable[int]) -> Tensor:
    order = tuple(order)
    return x if order == tuple(range(x.rank)) else op("Transpose", x, perm=order)


def untranspose(x: Tensor, order: Sequence[int]) -> Tensor:
    return transpose(x, map(order.index, range(x.rank)))


def leading(axes: Sequence[int], rank: int) -> list[int]:
    """The order of axes that has these first."""
    return [*axes, *(axis for axis in range(rank) if axis not in axes)]


def concat(pieces: Sequence[Tensor], axis: int) -> Tensor:
    return op("Concat", *pieces, axis=axis) if len(pieces) > 1 else pieces[0]


def narrow(x: Tensor, axis: int, start: Int, stop: Int = GREATEST, step: int = 1) -> Tensor:
    bounds = [start, stop, axis, step] if step != 1 else [start, stop, axis]
    return op("Slice", x, *(vector([bound]) for bound in bounds))


def resized(x: Tensor, axis: int, length: Int) -> Tensor:
    """`x` cut to `length` along `axis`, or filled up with zeros."""
    dims = sizes(x)
    dims[axis] = maximum(tensor(length) - dims[axis], 0)
    return concat([narrow(x, axis, 0, length), expand(constant(0, x.dtype), dims)], axis)


def take(x: Tensor, index: Int, axis: int) -> Tensor:
    index = tensor(index)
    return op("Gather", x, index, rank=x.rank - 1 + index.rank, axis=axis)
