"""The rules of indexing by arrays, and the routines for it that the host runs.

First come the rules for `a[key]`, `a[key] = v` and `ufunc.at` with arrays in the key, and then
NumPy's routines, such as `nonzero`, `delete` and `put`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyshape import _core
from anyshape._base.names.calls import Call
from anyshape._base.names.operands import is_single, resolved, unified
from anyshape._base.originals import np
from anyshape._core import DimNames, WithNames
from anyshape._ops.elementwise.ufuncs import as_input
from anyshape._ops.indexing.gathers import along_axis_names
from anyshape._ops.indexing.subscripts import is_mask, scattered, widths_of
from anyshape._ops.lowering.arguments import ArrayLike, Axis, DType, Key, Shape, ShapeLike
from anyshape._ops.lowering.host import Result, broadcast_on_host, count_of, host_call
from anyshape._ops.lowering.host_functions import Operand, dims, length, resized, writing_on_host
from anyshape._ops.lowering.operands import INT64, as_operand, shape_of, value_as
from anyshape._ops.lowering.views import reshaped
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import (
    any_sizes,
    require,
    require_broadcast,
    require_index,
    require_indices,
    sizes_of,
)
from anyshape._ops.rules.names import (
    NO_NAMES,
    along_axis_or_flat,
    flat_axis,
    names_checked,
    picked_names,
    unnamed,
)
from anyshape._ops.rules.vjp import Pullback, moving, xp
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_int, weak_type
from anyshape._tracer.values.symbolic import expect, int_apply, is_certain, new_size
from anyshape._tracer.vocabulary import Lowering


def _as_tuple(key: object) -> Key:
    return key if type(key) is tuple else (key,)


def _may_repeat(key: Key) -> bool:
    """Whether `key` can pick an element twice."""
    return any(type(item) is TracedArray and item.ndim and not is_mask(item) for item in key)


def _getitem_vjp(back: Pullback, array: TracedArray, key: object) -> None:
    back.discards()
    items = _as_tuple(key)
    if len(items) == 1 and is_mask(items[0]) and items[0].ndim == array.ndim:
        # The mask is as large as the array anyway, and writing is quicker than adding.
        term = xp.zeros_like(array)
        term[items] = back.g.copy()
        back.add(array, term)
    elif _may_repeat(items):
        back.add_in_place(array, lambda total: xp.add.at(total, items, back.g))
    else:
        back.add_in_place(array, lambda total: total.__setitem__(items, total[items] + back.g))


def _setitem_vjp(back: Pullback, array: TracedArray, key: object, value: ArrayLike | None) -> None:
    back.discards()
    if back.wants(value):
        term = back.g[key].copy()
        if _may_repeat(_as_tuple(key)):
            # Of several writes to one element, the one whose number is left there has won.
            owners = xp.empty(array.shape, INT64)
            owners[key] = numbers = reshaped(xp.arange(term.size), term.shape)
            term = xp.where(owners[key] == numbers, term, 0)
        back.add(value, term)
    back.g[key] = 0


def _add_at_vjp(back: Pullback, array: TracedArray, key: object, values: ArrayLike) -> None:
    if back.wants(values):
        term = back.g[key].copy()
        back.add(values, -term if back.function == np.subtract.at else term)


def _getitem_demands(array: TracedArray, key: Key) -> str:
    axis, picks, note = 0, [], ""
    for item, width in zip(key, widths_of(key, array.ndim), strict=True):
        if is_mask(item):
            for size, covered in zip(item.shape, array.shape[axis:], strict=False):
                require(size, "eq", covered, "a mask of size {} indexes an axis of size {}")
            picks.append([count_of(item)])
        elif type(item) is TracedArray:
            note = require_indices(item, array.shape[axis]) or note
            picks.append(list(item.shape))
        elif item is not None and item is not Ellipsis and type(item) is not slice:
            require_index(item, array.shape[axis])
        axis += width
    require_broadcast(*picks)
    return note


def _setitem_demands(array: TracedArray, key: object, value: ArrayLike | None = None) -> object:
    window, given = array[key].shape, sizes_of(value)
    if len(given) > len(window):
        return NotImplemented
    for size, wanted in zip(given[::-1], window[::-1], strict=False):
        if not is_certain(size, "eq", 1) and not expect(size, "eq", wanted):
            require(size, "eq", 1, "an axis of size {} cannot be assigned to one of another size")
    return None


def _at(a: Operand, indices: ArrayLike, b: Operand = None, /) -> None: ...


def _suits(b: object, dtype: DType) -> bool:
    """Whether `ufunc.at` gives the same with `b` as with `b` cast to the array's `dtype`."""
    if type(b) is TracedArray:
        return bool(np.can_cast(b.dtype, dtype))
    if type(b) is int and 0 <= b < 128 and dtype.char != "L":
        return dtype.kind != "b"
    if type(b) is int and not -(1 << 63) <= b < 1 << 63:
        return False
    return bool(np.can_cast(weak_type(b) or object, dtype))


def _combined(real: Any, a: TracedArray, indices: ArrayLike, b: Any) -> bool:
    """Does `real(a, indices, b)` by the primitive, if that can, and says whether it has."""
    subtracts = real.__self__ is np.subtract
    name = "add" if subtracts else real.__self__.__name__
    if not _core.can_scan(name, a.dtype) or (subtracts and a.dtype.kind == "b"):
        return False
    if not _suits(b := as_input(b), a.dtype):
        return False
    terms = TracedArray(value_as(b, a.dtype), a.dtype)
    return scattered(real, a, indices, b, (name, -terms if subtracts else terms))


def _applying_at(real: Any) -> Lowering:
    host = writing_on_host(real, _at)

    def at(a: Operand, indices: ArrayLike, b: Operand = None, /) -> None:
        if b is None:
            host(a, indices)
        elif not (type(a) is TracedArray and _combined(real, a, indices, b)):
            host(a, indices, b)

    return at


def _at_names(call: Call) -> None:
    if isinstance(target := call[0], WithNames):
        call[1], names = resolved(target, call[1])
        unified(names, call[2])


# NumPy's routines.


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
    return picked_names(call, array=1, index=0, is_mask=True)


def _delete(arr: Operand, obj: Operand, axis: Axis | None = None) -> Shape:
    if is_int(obj):
        return resized(arr, axis, int_apply("max", length(arr, axis) - 1, 0))
    return resized(arr, axis, new_size())


def _insert(arr: Operand, obj: Operand, values: ArrayLike, axis: Axis | None = None) -> Shape:
    is_one = is_int(obj) and not as_operand(values).ndim
    return resized(arr, axis, length(arr, axis) + 1 if is_one else new_size())


def _at_start(real: Callable[..., object]) -> Callable[..., object]:
    """`real` for dummies, which are too short for most positions."""

    def model(arr: object, obj: object, *args: object, **kwargs: object) -> object:
        return real(arr, 0 if type(obj) is int else obj, *args, **kwargs)

    return model


def _insert_names(call: Call) -> DimNames:
    names, axis = flat_axis(call)
    others = list(range(len(names)))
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
    return [(new_size(),)] * 2


def _triangle_indices(n: Size, k: Size = 0, m: Size | None = None) -> list[Shape]:
    return [(new_size(),)] * 2


def _put(a: Operand, ind: Operand, v: ArrayLike, /, mode: str = "raise") -> None: ...


def _put_along_axis(
    arr: Operand, indices: Operand, values: ArrayLike, axis: Axis | None
) -> None: ...


def _putmask(a: Operand, /, mask: Operand, values: ArrayLike) -> None: ...


def _place(arr: Operand, mask: Operand, vals: ArrayLike) -> None: ...


_writing = partial(HostFunction, writes=True, vjp=moving(0, 2, writes=True), is_holomorphic=True)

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
    HostFunction(
        np.nonzero,
        result=_nonzero,
        shortcut_for=lambda a: _core.find_picked if is_mask(a) and len(dims(a)) == 1 else None,
        method="nonzero",
        demands=any_sizes,
        names=unnamed,
    ),
    Function(_core.find_picked, _core.find_picked_flat),
    HostFunction(
        np.flatnonzero,
        result=_flatnonzero,
        shortcut_for=lambda a: _core.find_picked_flat if is_mask(a) else None,
        demands=any_sizes,
        names=unnamed,
    ),
    HostFunction(np.argwhere, result=_argwhere, demands=any_sizes, names=unnamed),
    HostFunction(np.triu_indices, np.tril_indices, result=_triangle_indices, demands=any_sizes),
    HostFunction(np.triu_indices_from, np.tril_indices_from, result=_triangle_indices_from),
    HostFunction(
        np.compress, result=_compress, vjp=moving(1), is_holomorphic=True, names=_compress_names
    ),
    HostFunction(np.extract, result=_extract, vjp=moving(1), is_holomorphic=True, names=unnamed),
    HostFunction(
        np.delete,
        result=_delete,
        extent=2,
        model_of=_at_start(np.delete),
        vjp=moving(0),
        is_holomorphic=True,
        names=along_axis_or_flat,
    ),
    HostFunction(
        np.insert,
        result=_insert,
        extent=2,
        model_of=_at_start(np.insert),
        vjp=moving(0, 2),
        is_holomorphic=True,
        names=_insert_names,
    ),
    _writing(np.put, result=_put, method="put"),
    _writing(np.put_along_axis, result=_put_along_axis, names=along_axis_names),
    _writing(np.putmask, result=_putmask, names=names_checked, parameters=lambda *arrays: None),
    _writing(np.place, result=_place),
    Function(
        operator.getitem,
        lower_for=lambda real: real,
        vjp=_getitem_vjp,
        is_holomorphic=True,
        demands=_getitem_demands,
    ),
    Function(operator.setitem, vjp=_setitem_vjp, is_holomorphic=True, demands=_setitem_demands),
    Function(
        np.ufunc.at,
        lower_for=_applying_at,
        demands=_setitem_demands,
        names=_at_names,
        parameters=lambda a, indices, b=None, /: None,
    ),
    Function(np.add.at, np.subtract.at, vjp=_add_at_vjp, is_holomorphic=True),
)
