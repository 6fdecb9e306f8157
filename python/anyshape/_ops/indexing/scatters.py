"""Writing by arrays of integers: the primitive `scatter`, and `bincount`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import broadcast_to
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.host_functions import Operand, on_host, refuse_empty
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import (
    BOOL,
    FLOAT64,
    INT64,
    as_operand,
    can_broadcast,
    converted,
    value_as,
)
from anyshape._ops.lowering.views import allocated
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes, require, sizes_of
from anyshape._ops.rules.names import unnamed
from anyshape._ops.rules.vjp import Pullback
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_data, is_int
from anyshape._tracer.values.symbolic import can_guard, expect, new_size, prefer, to_sym

_UINT64 = np.dtype(np.uint64)


def picked_shape(table: TracedArray, indices: Mapping[int, TracedArray], place: int) -> list[Size]:
    """The sizes of what `gather` gives for the same arguments."""
    kept = [size for axis, size in enumerate(table.shape) if axis not in indices]
    leading = broadcast_on_host(*(index.shape for index in indices.values()))
    return [*kept[:place], *leading, *kept[place:]]


def scatter(
    table: TracedArray,
    indices: Mapping[int, TracedArray],
    place: int,
    value: TracedArray,
    combine: str | None,
) -> int:
    """The next version of the storage of `table`, with `value` written where `gather` would read.

    The caller makes it the contents, and notes the call.
    """
    node = converted(value, table.dtype)
    if value.ndim:
        shape = picked_shape(table, indices, place)
        end = place + len(shape) - table.ndim + len(indices)
        order = [*range(place, end), *range(place), *range(end, len(shape))]
        node = build().transpose(broadcast_to(TracedArray(node, table.dtype), shape).node, order)
    nodes = [converted(index, INT64) for index in indices.values()]
    current().before_raising_step()
    current().costs.note_fused(is_scalar=False)
    target = (table.storage.version, table.node)
    return build().scatter(target, list(indices), nodes, node, combine)


def _bincount(x: Operand, /, weights: Operand = None, minlength: Size = 0) -> Shape:
    if weights is not None:
        refuse_empty(x)
    return (new_size(),)


def _bins(highest: np.uint64, minlength: int) -> np.ndarray[Any, Any]:
    """An empty array whose last size is the number of bins. A negative value has become huge."""
    count = int(highest) + 1
    if count > 1 << 63 or minlength < 0:
        np.bincount([-1], minlength=minlength)
    return np.empty((0, max(count, minlength)), bool)


def _count_of_bins(x: TracedArray, minlength: Size) -> Size:
    """One size for each `x` and `minlength`, so that counts and totals agree."""
    known, least = current().scope.bin_counts, to_sym(minlength)
    for node, other, size in known:
        if other == least and build().is_same(x.node, node):
            return size
    highest = TracedArray.result(build().reduce("maximum", converted(x, _UINT64), [0]), _UINT64)
    host_call(_bins, [highest, minlength], {}, [Result(BOOL, (0, size := new_size()))])
    known.append((x.node, least, size))
    return size


def _is_plain(x: TracedArray, weights: TracedArray | None, minlength: object) -> bool:
    """Whether NumPy neither raises for these arguments, unless by value, nor has a special case."""
    if not (x.ndim == 1 and np.can_cast(x.dtype, INT64) and is_int(minlength)):
        return False
    if is_data(minlength) or not (can_guard(x.shape[0]) and prefer(x.shape[0], "gt", 0)):
        return False
    return weights is None or (
        weights.ndim == 1
        and np.can_cast(weights.dtype, FLOAT64)
        and can_broadcast([x.shape, weights.shape])
        and expect(x.shape[0], "eq", weights.shape[0])
    )


def bincount(x: ArrayLike, /, weights: Operand = None, minlength: Size = 0) -> object:
    bins, terms = as_operand(x), None if weights is None else as_operand(weights)
    if not _is_plain(bins, terms, minlength):
        host: Callable[..., object] = on_host(np.bincount, _bincount)
        return host(x, weights, minlength)
    totals = allocated([_count_of_bins(bins, minlength)], INT64 if terms is None else FLOAT64)
    totals.assign(value_as(0, totals.dtype))
    with ErrorState(all="ignore"):
        version = scatter(totals, {0: bins}, 0, as_operand(1) if terms is None else terms, "add")
    return note_call(np.bincount, [bins, terms, minlength], {}, TracedArray(version, totals.dtype))


def _countable(x: Operand, weights: Operand = None, minlength: Size = 0) -> None:
    require(minlength, "ge", 0, "`minlength` is {}")
    if weights is not None:
        require(sizes_of(x)[0], "eq", sizes_of(weights)[0], "there are {} values, and {} weights")


def _bincount_vjp(back: Pullback, x: TracedArray, weights: Operand, minlength: Size = 0) -> None:
    back.add(weights, back.g[x.astype(INT64)])


RECORDS = (
    Function(
        np.bincount,
        lower=bincount,
        demands=_countable,
        vjp=_bincount_vjp,
        names=unnamed,
        parameters=lambda *arrays: None,
    ),
    Function(_bins, demands=any_sizes),
)
