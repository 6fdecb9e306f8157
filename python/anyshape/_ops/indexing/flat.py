"""`a.flat`, which indexes an array as if it were one row, whatever its strides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import size_of
from anyshape._ops.indexing.subscripts import is_mask
from anyshape._ops.lowering.emulated import memory_of
from anyshape._ops.lowering.host import Result, count_of, host_call, host_write
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import copied, iota, narrowed, reshaped
from anyshape._ops.records import Function
from anyshape._ops.rules.vjp import Pullback, moving
from anyshape._tracer.trace import abandon, build, paced
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import LOOPED_OVER, Size, is_int, pinned
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.symbolic import expect, int_apply, is_data_dependent, to_sym


def get_flat(array: np.ndarray[Any, Any], key: Any) -> object:
    return array.flat[key]


def set_flat(array: np.ndarray[Any, Any], key: Any, value: Any) -> None:
    array.flat[key] = value


def _flattens_freely(array: TracedArray) -> bool:
    """Whether `array` is known to flatten with no copy."""
    if array.ndim < 2:
        return True
    answer = array.ask([to_sym(size_of(array))])
    return bool(answer.example) and answer.guard()


def _element(array: TracedArray, index: Size) -> TracedArray:
    size = size_of(array)
    if not (expect(index, "lt", size) and expect(index, "ge", -size)):
        examples = (build().example(to_sym(n)) for n in (index, size))
        raise IndexError("index {} is out of bounds for size {}".format(*examples))
    # No size is 0, so these divisions need no guard.
    index = int_apply("mod", index, size)
    for axis in reversed(range(array.ndim)):
        length = array.shape[axis]
        array = narrowed(array, axis, int_apply("mod", index, length), 1)
        index = int_apply("floordiv", index, length)
    return array[(0,) * array.ndim]


def _of_reshape(array: TracedArray, key: object) -> TracedArray:
    picked = reshaped(array, [size_of(array)])[key]
    return picked if picked.is_scalar else copied(picked)


def _get_vjp(back: Pullback, array: TracedArray, key: object) -> None:
    if is_mask(key):
        moving(0)(back, array, key)
    else:
        back.through(_of_reshape, array, key)


def _get_demands(array: TracedArray, key: object) -> None:
    _of_reshape(array, key)


class Flat(Proxy):
    __slots__ = ("_array", "_elements")

    def __init__(self, array: TracedArray) -> None:
        self._array = array
        self._elements: Iterator[TracedArray] | None = None

    def _real_type(self) -> type:
        return np.flatiter

    def __getitem__(self, key: Any) -> TracedArray:
        self._refuse_if_begun()
        array, size = self._array, size_of(self._array)
        is_usual = is_int(key) or type(key) in (slice, TracedArray)
        if not is_usual or (is_mask(key) and key.ndim != 1):
            abandon("this index of `flat` is not supported")
        is_known = not (is_data_dependent(key) or is_data_dependent(size))
        if is_int(key) and type(key) is not bool and is_known:
            return _element(array, key)
        # NumPy reads through any strides, where a reshape would copy the whole array.
        if _flattens_freely(array):
            return _of_reshape(array, key)
        index = iota(size)[key] if type(key) is slice else as_operand(key)
        shape = [count_of(index)] if is_mask(key) else index.shape
        return host_call(get_flat, [array, key], {}, [Result(array.dtype, shape, not shape)])[0]

    def __setitem__(self, key: object, value: object) -> None:
        self._refuse_if_begun()
        host_write(set_flat, self._array, key, value)

    def __iter__(self) -> Iterator[TracedArray]:
        if self._elements is None:
            shape = [pinned(size, LOOPED_OVER) for size in self._array.shape]
            places = (np.unravel_index(i, shape) for i in paced(range(math.prod(shape))))
            self._elements = map(self._array[...].__getitem__, places)
        return self._elements

    def __next__(self) -> TracedArray:
        return next(iter(self))

    def _refuse_if_begun(self) -> None:
        # Indexing rewinds NumPy's iterator.
        if self._elements is not None:
            abandon("one `flat` is both iterated and indexed", "take `.flat` again")


def _assign_flat(array: TracedArray, value: object) -> None:
    # Unlike `a.flat[:] = b`, the attribute's setter reads all of `b` before it writes.
    if type(value) is TracedArray and memory_of(value) is memory_of(array):
        value = copied(value)
    host_write(set_flat, array, slice(None), value)


RECORDS = (
    Function(attribute="flat", lower=Flat, setter=_assign_flat),
    Function(get_flat, vjp=_get_vjp, is_holomorphic=True, demands=_get_demands),
    Function(set_flat, vjp=moving(0, 2, writes=True), is_holomorphic=True),
)
