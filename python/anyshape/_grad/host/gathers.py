"""Rules for the calls that only move elements: indexing by arrays and masks, and its relatives."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._grad.host.rule import Pullback, rule, xp
from anyshape._numpy.flat import set_flat
from anyshape._numpy.host import Result, host_call, host_write
from anyshape._numpy.operands import BOOL, INT64, as_operand
from anyshape._numpy.windows import regrouped, window
from anyshape._originals import math, np
from anyshape._trace.array import TracedArray

_FEW = 256
"""Up to this many elements, preparing for NumPy's fast `add.at` costs more than it saves."""


def _may_repeat(key: tuple[Any, ...]) -> bool:
    """Whether `key`, which is real or traced, can pick an element twice."""
    indices = [item for item in key if type(item) in (np.ndarray, TracedArray) and item.ndim]
    return any(index.dtype.kind != "b" for index in indices)


def _scatter_add(array: Any, key: tuple[Any, ...], values: Any) -> None:
    """`np.add.at`, which is slow unless it is given one vector of indices into another."""
    if not _may_repeat(key):
        array[key] += values
        return
    is_plain = all(type(item) is np.ndarray and item.dtype.kind == "i" for item in key)
    if is_plain and array.ndim > 1 and array.flags.c_contiguous and values.size > _FEW:
        width = math.prod(array.shape[len(key) :])
        # The forward pass has checked the bounds.
        rows: Any = np.ravel_multi_index(key, array.shape[: len(key)], "wrap")
        key = ((rows.reshape(-1, 1) * width + np.arange(width)).ravel(),)
        array, values = array.reshape(-1), values.ravel()
    np.add.at(array, key, values)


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
    back.add_in_place(array, lambda total: host_write(_scatter_add, total, _as_tuple(key), back.g))


@rule(operator.setitem)
def _setitem(back: Pullback, array: TracedArray, key: Any, value: Any) -> None:
    back.discards()
    if back.wants(value):
        term = _picked(back.g, key)
        if _may_repeat(_as_tuple(key)):
            (wins,) = host_call(_last_writes, [array.shape, key], {}, [Result(BOOL, term.shape)])
            term = xp.where(wins, term, 0)
        back.add(value, term)
    back.g[key] = 0


@rule(np.add.at, np.subtract.at, _scatter_add)
def _add_at(back: Pullback, array: TracedArray, key: Any, values: Any) -> None:
    if back.wants(values):
        term = _picked(back.g, key)
        back.add(values, -term if back.function == np.subtract.at else term)


def _moving(*positions: int, writes: bool = False) -> Any:
    """The rule of a function whose result consists of elements of the arguments at `positions`.

    The function is run on the elements' numbers, and so says itself where each came from.
    """

    def implementation(back: Pullback, *args: Any, **kwargs: Any) -> None:
        numbered, spans, count = list(args), [], 0
        for position in positions:
            array = as_operand(args[position])
            numbered[position] = xp.arange(count, count + array.size).reshape(array.shape)
            spans.append((args[position], array.shape, count, array.size))
            count += array.size
        if writes:
            host_write(back.function, sources := numbered[0].copy(), *numbered[1:], **kwargs)
        else:
            (sources,) = host_call(back.function, numbered, kwargs, [Result(INT64, back.y.shape)])
        totals = xp.zeros(count, back.g.dtype)
        host_write(_scatter_add, totals, (sources.flatten(),), back.g.flatten())
        back.discards()
        for position, (argument, shape, start, size) in zip(positions, spans, strict=True):
            term = regrouped(window(totals, 0, start, size), shape)
            if writes and position == 0:
                back.g[...] = term
            else:
                back.add(argument, term)

    return implementation


rule(np.take, np.take_along_axis, np.delete, np.repeat, np.roll)(_moving(0))
rule(np.compress, np.extract)(_moving(1))
rule(np.insert)(_moving(0, 2))
rule(np.put, np.put_along_axis, np.putmask, np.place, set_flat)(_moving(0, 2, writes=True))


@rule(np.bincount)
def _bincount(back: Pullback, x: TracedArray, weights: Any, minlength: Any = 0) -> None:
    back.add(weights, back.g[x.astype(INT64)])


@rule(np.pad)
def _pad(
    back: Pullback, array: TracedArray, width: Any, mode: Any = "constant", **rest: Any
) -> None:
    if mode in ("edge", "reflect", "symmetric", "wrap") and not rest:
        _moving(0)(back, array, width, mode)
