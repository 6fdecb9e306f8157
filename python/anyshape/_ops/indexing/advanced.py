"""The rules for advanced indexing that the host runs: `a[key]`, `a[key] = v` and `ufunc.at`."""

from __future__ import annotations

import operator

from anyshape._base.names.calls import Call
from anyshape._base.names.keys import resolved
from anyshape._base.names.operands import unified
from anyshape._base.originals import np
from anyshape._core import WithNames
from anyshape._ops.indexing.subscripts import Key, is_mask, widths_of
from anyshape._ops.lowering.arguments import ArrayLike
from anyshape._ops.lowering.host import Result, count_of, host_call, host_write
from anyshape._ops.lowering.host_functions import Operand
from anyshape._ops.lowering.operands import BOOL
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import (
    require,
    require_broadcast,
    require_index,
    require_indices,
    sizes_of,
)
from anyshape._ops.rules.moving import may_repeat, scatter_add
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import expect, is_certain


def _last_writes(shape: tuple[int, ...], key: Key) -> object:
    """Which of the writes in `a[key] = values` are not overwritten by a later one."""
    owners = np.empty(shape, np.intp)
    picked = owners[key]
    owners[key] = numbers = np.arange(picked.size).reshape(picked.shape)
    return owners[key] == numbers


def _as_tuple(key: object) -> Key:
    return key if type(key) is tuple else (key,)


def _getitem_vjp(back: Pullback, array: TracedArray, key: object) -> None:
    back.discards()
    items = _as_tuple(key)
    if len(items) == 1 and is_mask(items[0]) and items[0].ndim == array.ndim:
        # The mask is as large as the array anyway, and writing is quicker than adding.
        term = xp.zeros_like(array)
        term[items] = back.g.copy()
        back.add(array, term)
    else:
        back.add_in_place(array, lambda total: host_write(scatter_add, total, items, back.g))


def _setitem_vjp(back: Pullback, array: TracedArray, key: object, value: ArrayLike | None) -> None:
    back.discards()
    if back.wants(value):
        term = back.g[key].copy()
        if may_repeat(_as_tuple(key)):
            (wins,) = host_call(_last_writes, [array.shape, key], {}, [Result(BOOL, term.shape)])
            term = xp.where(wins, term, 0)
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


def _at_names(call: Call) -> None:
    if isinstance(target := call[0], WithNames):
        call[1], names = resolved(target, call[1])
        unified(names, call[2])


RECORDS = (
    Function(
        operator.getitem, lower_for=lambda real: real, vjp=_getitem_vjp, demands=_getitem_demands
    ),
    Function(operator.setitem, vjp=_setitem_vjp, demands=_setitem_demands),
    HostFunction(
        np.ufunc.at,
        result=_at,
        writes=True,
        demands=_setitem_demands,
        names=_at_names,
        parameters=lambda a, indices, b=None, /: None,
    ),
    Function(np.add.at, np.subtract.at, scatter_add, vjp=_add_at_vjp),
    Function(_last_writes),
)
