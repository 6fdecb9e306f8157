"""Rules for the calls that only move elements: indexing by arrays and masks, and its relatives."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.indexing.flat import set_flat
from anyshape._ops.legacy.tables import rule
from anyshape._ops.lowering.host import Result, host_call, host_write
from anyshape._ops.lowering.operands import BOOL, INT64
from anyshape._ops.rules.moving import may_repeat, moving, scatter_add
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray


def _last_writes(shape: tuple[int, ...], key: tuple[Any, ...]) -> Any:
    """For each element that `key` picks, whether an assignment through it would leave that one."""
    owners = np.empty(shape, np.intp)
    picked = owners[key]
    owners[key] = tickets = np.arange(picked.size).reshape(picked.shape)
    return owners[key] == tickets


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _picked(array: TracedArray, key: Any) -> TracedArray:
    """A copy of `array[key]`, which later writes to `array` leave alone."""
    return array[key].copy()  # type: ignore[no-any-return]


@rule(operator.getitem)
def _getitem(back: Pullback, array: TracedArray, key: Any) -> None:
    back.discards()
    back.add_in_place(array, lambda total: host_write(scatter_add, total, _as_tuple(key), back.g))


@rule(operator.setitem)
def _setitem(back: Pullback, array: TracedArray, key: Any, value: Any) -> None:
    back.discards()
    if back.wants(value):
        term = _picked(back.g, key)
        if may_repeat(_as_tuple(key)):
            (wins,) = host_call(_last_writes, [array.shape, key], {}, [Result(BOOL, term.shape)])
            term = xp.where(wins, term, 0)
        back.add(value, term)
    back.g[key] = 0


@rule(np.add.at, np.subtract.at, scatter_add)
def _add_at(back: Pullback, array: TracedArray, key: Any, values: Any) -> None:
    if back.wants(values):
        term = _picked(back.g, key)
        back.add(values, -term if back.function == np.subtract.at else term)


rule(np.take, np.take_along_axis, np.delete, np.repeat, np.roll)(moving(0))
rule(np.compress, np.extract)(moving(1))
rule(np.insert)(moving(0, 2))
rule(np.put, np.put_along_axis, np.putmask, np.place, set_flat)(moving(0, 2, writes=True))


@rule(np.bincount)
def _bincount(back: Pullback, x: TracedArray, weights: Any, minlength: Any = 0) -> None:
    back.add(weights, back.g[x.astype(INT64)])


@rule(np.pad)
def _pad(
    back: Pullback, array: TracedArray, width: Any, mode: Any = "constant", **rest: Any
) -> None:
    if mode in ("edge", "reflect", "symmetric", "wrap") and not rest:
        moving(0)(back, array, width, mode)
