"""Reductions, scans and sums of products.

onnxruntime's own reductions skip NaNs, add integers as floats, and add `float32` one by one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.originals import math
from anyshape._transforms.exporting import complexes, ufuncs
from anyshape._transforms.exporting.control import branch, loop
from anyshape._transforms.exporting.net import (
    BOOL,
    FLOAT16,
    FLOAT64,
    INT64,
    UINT8,
    DType,
    Int,
    Tensor,
    constant,
    op,
    refuse,
)
from anyshape._transforms.exporting.tensors import (
    Pair,
    Value,
    all_of,
    any_of,
    cast,
    concat,
    converted,
    expand,
    iota,
    is_nan,
    leading,
    maximum,
    minimum,
    narrow,
    partwise,
    reduced,
    reshape,
    size,
    sizes,
    sortable,
    take,
    transpose,
    unsortable,
    untranspose,
    volume,
    where,
    widened,
)


def merged(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`x` with these axes as one, which is the last."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    dims, moved = sizes(x), transpose(x, [*kept, *axes])
    if len(axes) == 1:
        return moved
    return reshape(moved, [*(dims[at] for at in kept), volume([dims[at] for at in axes])])


def _padded(x: Tensor, axis: int, value: int) -> Tensor:
    """`x` and then one more element along `axis`, so that a loop over it has a turn."""
    dims = sizes(x)
    dims[axis] = 1
    return concat([x, expand(constant(value, x.dtype), dims)], axis)


def _sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype.kind == "f" or x.dtype.itemsize < 4:
        return reduced("ReduceSum", cast(x, FLOAT64 if x.dtype.kind == "f" else INT64), axes)
    rows = _padded(merged(cast(x, INT64), axes), x.rank - len(axes), 0)
    return take(op("CumSum", rows, constant(-1)), -1, rows.rank - 1)


def _product(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype.kind == "f":
        return reduced("ReduceProd", widened(x), axes)
    last = x.rank - len(axes)
    return take(_by_doubling("multiply", _padded(merged(x, axes), last, 1), last), -1, last)


def _extreme(kind: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    found = unsortable(reduced(kind, sortable(x), axes), x.dtype)
    return where(any_of(is_nan(x), axes), math.nan, found) if x.dtype.kind == "f" else found


def _position(kind: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    rows, axis = (x, axes[0]) if len(axes) == 1 else (merged(x, axes), x.rank - len(axes))
    search = functools.partial(op, dtype=INT64, rank=rows.rank - 1, axis=axis, keepdims=0)
    found = search(kind, sortable(rows))
    if x.dtype.kind != "f":
        return found
    return where(any_of(is_nan(rows), [axis]), search("ArgMax", cast(is_nan(rows), UINT8)), found)


REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "add": _sum,
    "multiply": _product,
    "maximum": functools.partial(_extreme, "ReduceMax"),
    "minimum": functools.partial(_extreme, "ReduceMin"),
    "logical_and": all_of,
    "logical_or": any_of,
    "argmax": functools.partial(_position, "ArgMax"),
    "argmin": functools.partial(_position, "ArgMin"),
}


def _require_real(x: Value, name: str, method: str) -> None:
    if isinstance(x, Pair) and name != "add":
        refuse(f"ONNX has no `{name}{method}` for `{x.dtype}`")


def reduce(name: str, x: Value, axes: Sequence[int], dtype: DType) -> Value:
    is_count = name == "add" and x.dtype.kind in "biu" and dtype.kind in "iu"
    if not (is_count or name.startswith("arg")):
        x = converted(x, dtype)
    _require_real(x, name, "" if name.startswith("arg") else ".reduce")
    return converted(partwise(REDUCTIONS[name], x, axes), dtype)


def _combine(name: str, a: Tensor, b: Tensor) -> Any:
    return ufuncs.apply(name, a.dtype, a, b)


def _by_doubling(name: str, x: Tensor, axis: int) -> Tensor:
    """A scan in logarithmically many turns, for a function that does not round."""

    def turn(_: Tensor, done: Tensor, reach: Tensor) -> list[Tensor]:
        later = _combine(name, narrow(done, axis, 0, -reach), narrow(done, axis, reach))
        joined = concat([narrow(done, axis, 0, reach), later], axis)
        return [2 * reach < size(x, axis), joined, 2 * reach]

    return loop(None, [x, constant(1)], turn)[0]


def _in_order(name: str, x: Tensor, axis: int) -> Tensor:
    order = leading([axis], x.rank)
    rows = _padded(_padded(transpose(x, order), 0, 0), 0, 0)

    def turn(index: Tensor, total: Tensor) -> list[Tensor | bool]:
        return [True, _combine(name, total, take(rows, index + 1, 0)), total]

    _, totals = loop(size(x, axis) + 1, [take(rows, 0, 0)], turn)
    return untranspose(narrow(totals, 0, 0, -1), order)


def _scan(name: str, x: Tensor, axis: int) -> Tensor:
    if name == "add" and x.dtype != FLOAT16:
        terms = x if x.dtype.kind == "f" else cast(x, INT64)
        return cast(op("CumSum", terms, constant(axis)), x.dtype)
    rounds = x.dtype.kind == "f" and name in ("add", "multiply")
    return (_in_order if rounds else _by_doubling)(name, x, axis)


def scan(name: str, x: Value, axis: int, dtype: DType) -> Value:
    x = converted(x, dtype)
    _require_real(x, name, ".accumulate")
    return partwise(_scan, name, x, axis)


def _summable(x: Tensor) -> Tensor:
    """`x` in a dtype that onnxruntime has sums of products for."""
    return widened(x) if x.dtype.kind == "f" else cast(x, INT64)


def _bilinear(function: Callable[[Tensor, Tensor], Tensor], a: Any, b: Any) -> Value:
    if isinstance(a, Pair):
        return complexes.product(a, b, function)
    return cast(function(_summable(a), _summable(b)), a.dtype)


def matmul(a: Value, b: Value) -> Value:
    return _bilinear(functools.partial(op, "MatMul"), a, b)


def einsum(equation: str, factors: Sequence[Tensor]) -> Tensor:
    """The factors have one dtype, and `equation` names each axis of the result."""
    inputs, output = equation.split("->")
    terms, lengths = [*map(_summable, factors)], dict[str, Tensor]()
    for labels, term in zip(inputs.split(","), terms, strict=True):
        for axis, label in enumerate(labels):
            length = size(term, axis)
            lengths[label] = where(length.equals(1), lengths.get(label, length), length)
    # onnxruntime's `Einsum` ends the process if it is given an empty tensor.
    (result,) = branch(
        functools.reduce(minimum, lengths.values(), constant(1)) > 0,
        lambda: [op("Einsum", *terms, rank=len(output), equation=equation)],
        lambda: [expand(constant(0, terms[0].dtype), [lengths[label] for label in output])],
    )
    return cast(result, factors[0].dtype)


def correlate(signal: Value, taps: Value, start: Int, count: Int) -> Value:
    """One turn for each tap. onnxruntime has `Conv` only for `float32`."""

    def of_parts(signal: Tensor, taps: Tensor) -> Tensor:
        def turn(tap: Tensor, total: Tensor) -> list[Tensor | bool]:
            wanted = iota(count) + (tap + start)
            nearest = minimum(maximum(wanted, 0), size(signal, 0) - 1)
            terms = take(signal, nearest, 0) * take(taps, tap, 0)
            return [True, total + where(wanted.equals(nearest), terms, 0)]

        turns = size(taps, 0) * cast(cast(size(signal, 0), BOOL), INT64)
        return loop(turns, [expand(constant(0, signal.dtype), [count])], turn)[0]

    return _bilinear(of_parts, signal, taps)
