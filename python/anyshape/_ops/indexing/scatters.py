"""Gathering and scattering by arrays of indices, and the methods of ufuncs that do."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.hosted import hosted, hosted_write
from anyshape._ops.legacy.tables import UFUNC_METHODS, implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import (
    Result,
    broadcast_on_host,
    count_of,
    data_dependent_size,
    host_call,
)
from anyshape._ops.lowering.host_functions import Count, Operand, dims, on_host, writing_on_host
from anyshape._ops.lowering.host_shapes import length, resized
from anyshape._ops.lowering.operands import INT64, as_operand, shape_of
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int
from anyshape._tracer.values.symbolic import int_apply


@hosted(np.choose, model_of=lambda a, choices, mode="raise": np.choose(a, choices, mode="clip"))
def _choose(a: Operand, choices: Count, *, mode: Any = "raise") -> Shape:
    return tuple(broadcast_on_host(dims(a), *(as_operand(choice).shape for choice in choices)))


@hosted(
    np.ravel_multi_index,
    model_of=lambda multi_index, dims, mode="raise": np.ravel_multi_index(
        multi_index, dims, "clip"
    ),
)
def _ravel_multi_index(multi_index: Count, dims: Count, mode: Any = "raise") -> Shape:
    return tuple(broadcast_on_host(*(as_operand(index).shape for index in multi_index)))


@hosted(np.nonzero, method="nonzero")
def _nonzero(a: Operand) -> list[Shape]:
    return [(count_of(as_operand(a)),)] * len(dims(a))


@hosted(np.flatnonzero)
def _flatnonzero(a: Operand) -> Shape:
    return (count_of(as_operand(a)),)


@hosted(np.argwhere)
def _argwhere(a: Operand) -> Shape:
    return (count_of(as_operand(a)), len(dims(a)))


@hosted(np.compress)
def _compress(condition: Operand, a: Operand, axis: Any = None) -> Shape:
    return resized(a, axis, count_of(as_operand(condition)))


@hosted(np.extract)
def _extract(condition: Operand, arr: Operand) -> Shape:
    return (count_of(as_operand(condition)),)


@hosted(np.delete, extent=2)
def _delete(arr: Operand, obj: Operand, axis: Any = None) -> Shape:
    if is_int(obj):
        return resized(arr, axis, int_apply("max", length(arr, axis) - 1, 0))
    return resized(arr, axis, data_dependent_size())


@hosted(np.insert, extent=2)
def _insert(arr: Operand, obj: Operand, values: Count, axis: Any = None) -> Shape:
    is_one = is_int(obj) and not as_operand(values).ndim
    return resized(arr, axis, length(arr, axis) + 1 if is_one else data_dependent_size())


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple[TracedArray, ...]:
    flat, sizes = as_operand(indices), tuple(shape_of(shape))
    if len(sizes) < 2:
        abandon("`unravel_index` is given fewer than two sizes")
    if flat.ndim:
        abandon("`unravel_index` of an array gives views of one array")
    results = [Result(INT64, (), True)] * len(sizes)
    return tuple(host_call(np.unravel_index, [flat, sizes], {}, results))


@hosted(np.triu_indices_from, np.tril_indices_from)
def _triangle_indices_from(arr: Operand, k: Count = 0) -> list[Shape]:
    return [(data_dependent_size(),)] * 2


@hosted(np.triu_indices, np.tril_indices)
def _triangle_indices(n: Count, k: Count = 0, m: Count = None) -> list[Shape]:
    return [(data_dependent_size(),)] * 2


@hosted_write(np.put, method="put")
def _put(a: Operand, ind: Operand, v: Count, /, mode: Any = "raise") -> None: ...


@hosted_write(np.put_along_axis)
def _put_along_axis(arr: Operand, indices: Operand, values: Count, axis: Any) -> None: ...


@hosted_write(np.putmask)
def _putmask(a: Operand, /, mask: Operand, values: Count) -> None: ...


@hosted_write(np.place)
def _place(arr: Operand, mask: Operand, vals: Count) -> None: ...


def _at(a: Operand, indices: Count, b: Operand = None, /) -> None: ...


def _accumulate(array: Operand, axis: Any = 0, dtype: Any = None, out: Any = None) -> Shape:
    return dims(array)


def _reduceat(array: Operand, indices: Operand, axis: Any = 0, dtype: Any = None) -> Shape:
    return resized(array, axis, *dims(indices))


UFUNC_METHODS["at"] = lambda ufunc: writing_on_host(ufunc.at, _at)
UFUNC_METHODS["accumulate"] = lambda ufunc: on_host(ufunc.accumulate, _accumulate)
UFUNC_METHODS["reduceat"] = lambda ufunc: on_host(ufunc.reduceat, _reduceat, extent=2)


RECORDS = ()
