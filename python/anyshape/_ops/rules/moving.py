"""Derivatives of functions that only move elements, such as `take`, `repeat` and `put`."""

from __future__ import annotations

from collections.abc import Callable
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


def scatter_add(
    array: np.ndarray[Any, Any], key: tuple[Any, ...], values: np.ndarray[Any, Any]
) -> None:
    """`np.add.at`, on flat indices if possible, since only that form of it is fast."""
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


def moving(*positions: int, writes: bool = False) -> Callable[..., None]:
    """The rule of a function whose result consists of elements of the arguments at `positions`.

    It calls the function again with the elements numbered 0, 1, 2 and so on. That result says
    where each element came from, and its cotangent is added there.
    """

    def vjp(back: Pullback, *args: object, **kwargs: Any) -> None:
        numbered: list[Any] = list(args)
        spans, count = [], 0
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

    return vjp
