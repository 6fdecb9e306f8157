"""Reading and writing by index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anyshape._numpy.host import host_write
from anyshape._numpy.operands import WEAK, as_operand, from_sequence, is_sequence, value_as
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, build
from anyshape._trace.numbers import TracedInt, raw
from anyshape._trace.vocabulary import implements

_WHOLE = (None, None, None)


def _is_integer(item: object) -> bool:
    return type(item) in (int, TracedInt) or issubclass(type(item), np.integer)


def _subscripts(key: tuple[Any, ...], rank: int) -> list[Any]:
    """A basic index as the builder takes it."""
    if sum(item is Ellipsis for item in key) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    subscripts: list[Any] = []
    for item in key:
        if item is Ellipsis:
            subscripts += [_WHOLE] * (rank - sum(other is not None for other in key) + 1)
        elif type(item) is slice:
            subscripts.append(
                tuple(
                    None if end is None else raw(end) for end in (item.start, item.stop, item.step)
                )
            )
        elif item is None or _is_integer(item):
            subscripts.append(None if item is None else raw(item))
        else:
            abandon("indexing with an array, a list or a mask is not supported")
    return subscripts


def _picked(array: TracedArray, key: Any) -> tuple[int, bool]:
    """The view that a basic index picks, and whether it is one element as opposed to an array."""
    key = key if issubclass(type(key), tuple) else (key,)
    is_element = len(key) == array.ndim and all(map(_is_integer, key))
    return build().index(array.node, _subscripts(key, array.ndim)), is_element


@implements(method="__getitem__")
def getitem(array: TracedArray, key: Any) -> TracedArray:
    view, is_element = _picked(array, key)
    if is_element:
        # A scalar is a copy: it keeps its value when the array is written.
        return TracedArray(build().cast(view, array.dtype, "K"), array.dtype, is_scalar=True)
    return array.viewed(view)


@implements(method="__setitem__")
def setitem(array: TracedArray, key: Any, value: Any) -> None:
    array.check_writable()
    view, is_element = _picked(array, key)
    window = array.viewed(view)
    if is_sequence(value):
        value = from_sequence(value, array.dtype)
        if value.ndim > window.ndim:
            raise ValueError("setting an array element with a sequence")
    if type(value) not in WEAK:
        value = as_operand(value)
        narrows = array.dtype.kind in "iu" and not np.can_cast(value.dtype, array.dtype)
        if (is_element and value.ndim) or (narrows and (value.is_scalar or is_element)):
            # NumPy converts these one at a time, and raises or warns by value or by version.
            return host_write(operator.setitem, array, key, value)
    return window.assign(value_as(value, array.dtype))


@implements(method="fill")
def fill(array: TracedArray, value: Any) -> None:
    if type(value) not in WEAK and (
        as_operand(value).ndim or not np.can_cast(as_operand(value).dtype, array.dtype, "same_kind")
    ):
        abandon("this form of `fill` is not supported")
    setitem(array, Ellipsis, value)
