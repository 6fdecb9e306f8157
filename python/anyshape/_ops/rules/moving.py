"""Derivatives of functions that only move elements, such as `take`, `repeat` and `put`."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.lowering.host import Result, host_call, host_write
from anyshape._ops.lowering.operands import INT64, as_operand
from anyshape._ops.lowering.views import narrowed, reshaped
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray

_FEW = 256
"""Up to this many elements, preparing for NumPy's fast `add.at` costs more than it saves."""


def may_repeat(key: tuple[Any, ...]) -> bool:
    """Whether `key`, which is real or traced, can pick an element twice."""
    indices = [item for item in key if type(item) in (np.ndarray, TracedArray) and item.ndim]
    return any(index.dtype.kind != "b" for index in indices)


def scatter_add(array: Any, key: tuple[Any, ...], values: Any) -> None:
    """`np.add.at`, which is slow unless it is given one vector of indices into another."""
    if not may_repeat(key):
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


def moving(*positions: int, writes: bool = False) -> Any:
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
        host_write(scatter_add, totals, (sources.flatten(),), back.g.flatten())
        back.discards()
        for position, (argument, shape, start, size) in zip(positions, spans, strict=True):
            term = reshaped(narrowed(totals, 0, start, size), shape)
            if writes and position == 0:
                back.g[...] = term
            else:
                back.add(argument, term)

    return implementation
