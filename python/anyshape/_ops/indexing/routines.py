"""NumPy's indexing routines that the host runs, such as `nonzero`, `delete` and `put`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import is_single, unified
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.indexing.gathers import along_axis_names
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Shape, ShapeLike
from anyshape._ops.lowering.host import (
    Result,
    broadcast_on_host,
    count_of,
    data_dependent_size,
    host_call,
)
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.host_shapes import length, resized
from anyshape._ops.lowering.operands import INT64, as_operand, shape_of
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.moving import moving
from anyshape._ops.rules.names import (
    NO_NAMES,
    along_axis_or_flat,
    axis_or_last,
    names_checked,
    unnamed,
)
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_int
from anyshape._tracer.values.symbolic import int_apply


def _choose(a: Operand, choices: Sequence[ArrayLike], *, mode: str = "raise") -> Shape:
    return tuple(broadcast_on_host(dims(a), *(as_operand(choice).shape for choice in choices)))


def _ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Sequence[Size], mode: str = "raise"
) -> Shape:
    return tuple(broadcast_on_host(*(as_operand(index).shape for index in multi_index)))


def _nonzero(a: Operand) -> list[Shape]:
    return [(count_of(as_operand(a)),)] * len(dims(a))


def _flatnonzero(a: Operand) -> Shape:
    return (count_of(as_operand(a)),)


def _argwhere(a: Operand) -> Shape:
    return (count_of(as_operand(a)), len(dims(a)))


def _compress(condition: Operand, a: Operand, axis: Axis | None = None) -> Shape:
    return resized(a, axis, count_of(as_operand(condition)))


def _extract(condition: Operand, arr: Operand) -> Shape:
    return _flatnonzero(condition)


def _compress_names(call: Call) -> DimNames:
    names = along_axis_or_flat(call, 1)
    return names.indexed([*[slice(None)] * names.axis(axis_or_last(call)), (call.names(0), True)])


def _delete(arr: Operand, obj: Operand, axis: Axis | None = None) -> Shape:
    if is_int(obj):
        return resized(arr, axis, int_apply("max", length(arr, axis) - 1, 0))
    return resized(arr, axis, data_dependent_size())


def _insert(arr: Operand, obj: Operand, values: ArrayLike, axis: Axis | None = None) -> Shape:
    is_one = is_int(obj) and not as_operand(values).ndim
    return resized(arr, axis, length(arr, axis) + 1 if is_one else data_dependent_size())


def _insert_names(call: Call) -> DimNames:
    names = along_axis_or_flat(call)
    axis, others = names.axis(axis_or_last(call)), list(range(len(names)))
    if is_single(call["obj"]):
        # At one position, NumPy takes the values as a stack of slices.
        others.insert(0, others.pop(axis))
    unified(names.moved(others), call["values"])
    return names


def _unravel_index(indices: ArrayLike, shape: ShapeLike) -> tuple[TracedArray, ...]:
    flat, sizes = as_operand(indices), tuple(shape_of(shape))
    if len(sizes) < 2:
        abandon("`unravel_index` is given fewer than two sizes")
    if flat.ndim:
        abandon("`unravel_index` of an array gives views of one array")
    results = [Result(INT64, (), True)] * len(sizes)
    return tuple(host_call(np.unravel_index, [flat, sizes], {}, results))


def _triangle_indices_from(arr: Operand, k: Size = 0) -> list[Shape]:
    return [(data_dependent_size(),)] * 2


def _triangle_indices(n: Size, k: Size = 0, m: Size | None = None) -> list[Shape]:
    return [(data_dependent_size(),)] * 2


def _put(a: Operand, ind: Operand, v: ArrayLike, /, mode: str = "raise") -> None: ...


def _put_along_axis(
    arr: Operand, indices: Operand, values: ArrayLike, axis: Axis | None
) -> None: ...


def _putmask(a: Operand, /, mask: Operand, values: ArrayLike) -> None: ...


def _place(arr: Operand, mask: Operand, vals: ArrayLike) -> None: ...


_writing = partial(HostFunction, writes=True, vjp=moving(0, 2, writes=True))

RECORDS = (
    # The indices in dummies may be out of range, so these two are probed in the mode "clip".
    HostFunction(
        np.choose,
        result=_choose,
        model_of=lambda a, choices, mode="raise": np.choose(a, choices, mode="clip"),
        names=lambda call: unified(NO_NAMES, call[0], *call[1]),
    ),
    HostFunction(
        np.ravel_multi_index,
        result=_ravel_multi_index,
        model_of=lambda multi_index, dims, mode="": np.ravel_multi_index(multi_index, dims, "clip"),
    ),
    Function(np.unravel_index, lower=_unravel_index),
    HostFunction(np.nonzero, result=_nonzero, method="nonzero", demands=any_sizes, names=unnamed),
    HostFunction(np.flatnonzero, result=_flatnonzero, demands=any_sizes, names=unnamed),
    HostFunction(np.argwhere, result=_argwhere, demands=any_sizes, names=unnamed),
    HostFunction(np.triu_indices, np.tril_indices, result=_triangle_indices, demands=any_sizes),
    HostFunction(np.triu_indices_from, np.tril_indices_from, result=_triangle_indices_from),
    HostFunction(np.compress, result=_compress, vjp=moving(1), names=_compress_names),
    HostFunction(np.extract, result=_extract, vjp=moving(1), names=unnamed),
    HostFunction(np.delete, result=_delete, extent=2, vjp=moving(0), names=along_axis_or_flat),
    HostFunction(np.insert, result=_insert, extent=2, vjp=moving(0, 2), names=_insert_names),
    _writing(np.put, result=_put, method="put"),
    _writing(np.put_along_axis, result=_put_along_axis, names=along_axis_names),
    _writing(np.putmask, result=_putmask, names=names_checked, parameters=lambda *arrays: None),
    _writing(np.place, result=_place),
)
