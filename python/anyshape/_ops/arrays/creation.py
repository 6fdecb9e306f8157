"""New arrays: filled, counted, copied and converted."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import allow, implements
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.host import size_on_host
from anyshape._ops.lowering.operands import (
    as_array,
    as_operand,
    as_type,
    converted,
    dtype_of,
    from_sequence,
    is_range,
    is_sequence,
    number_as,
    number_as_scalar,
    shape_of,
    value_as,
)
from anyshape._ops.lowering.releases import FLOAT64_UNWRAPS
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray, guard_if_shared
from anyshape._tracer.values.numbers import is_int, is_weak
from anyshape._tracer.values.overrides import dispatching_on_names
from anyshape._tracer.values.proxy import Proxy, TypeProxy
from anyshape._tracer.values.symbolic import to_sym


def _order(order: Any, default: str, allowed: str = "CFAK") -> str:
    letter = default if order is None else str(order).upper()
    if len(letter) != 1 or letter not in allowed:
        raise ValueError(f"order must be one of {', '.join(allowed)}")
    return letter


def _filled(array: TracedArray, value: Any) -> TracedArray:
    if is_weak(value) and array.dtype.kind in "iu" and not is_int(value):
        value = as_operand(value)
    array.assign(value_as(value, array.dtype))
    return array


@implements(np.empty)
def empty(shape: Any, dtype: Any = None, order: Any = "C") -> TracedArray:
    sizes = [size_on_host(size) for size in (shape if is_sequence(shape) else [shape])]
    dtype, dims = dtype_of(dtype), [to_sym(size) for size in shape_of(sizes)]
    return TracedArray(build().empty(dtype, dims, _order(order, "C", "CF"), []), dtype)


allow(np.ndarray, TypeProxy(np.ndarray, lambda shape, dtype=None: empty(shape, dtype)))


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> TracedArray:
    return _filled(empty(shape, dtype, order), 0)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> TracedArray:
    return _filled(empty(shape, dtype, order), 1)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> TracedArray:
    return _filled(
        empty(shape, as_operand(fill_value).dtype if dtype is None else dtype, order), fill_value
    )


@implements(np.empty_like)
def empty_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> TracedArray:
    a = as_operand(a)
    dtype = a.dtype if dtype is None else dtype_of(dtype)
    dims = [to_sym(size) for size in (a.shape if shape is None else shape_of(shape))]
    return TracedArray(build().empty(dtype, dims, _order(order, "K"), [a.node]), dtype)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> TracedArray:
    return _filled(empty_like(a, dtype, order, shape=shape), 0)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> TracedArray:
    return _filled(empty_like(a, dtype, order, shape=shape), 1)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> TracedArray:
    return _filled(empty_like(a, dtype, order, shape=shape), fill_value)


def _copied(a: TracedArray, dtype: DType, order: str) -> TracedArray:
    is_copied_already = order == "K" and a.dtype != dtype
    node = converted(a, dtype)
    return TracedArray(node if is_copied_already else build().cast(node, dtype, order), dtype)


def _in_order(a: TracedArray, dtype: DType, order: str) -> TracedArray:
    """`a` itself if it has this dtype and order, and else a copy."""
    if a.dtype != dtype:
        return _copied(a, dtype, order)
    if order in "AK" or not a.ndim:
        return a
    answer = a.ask(order)
    # Without a copy the result has the argument's order, so that answer always shows.
    if answer.example:
        answer.guard()
        return a
    copy = _copied(a, dtype, order)
    guard_if_shared(a, copy, answer)
    return copy


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0
) -> TracedArray:
    dtype, order = None if dtype is None else dtype_of(dtype), _order(order, "K")
    if copy is not True and copy is not None:
        is_usual = copy is False and order in "AK"
        if not is_usual or array(object, dtype, copy=None) is not object:
            abandon("this form of `copy=` is not supported", "use `np.asarray`")
    if is_sequence(object) or is_range(object):
        result = from_sequence(object, dtype)
        result = _copied(result, result.dtype, order) if order == "F" else result
    elif is_weak(object) and dtype is not None:
        result = as_array(TracedArray(number_as(object, dtype), dtype, is_scalar=True))
    else:
        source = as_array(object)
        result = (_copied if copy else _in_order)(source, dtype or source.dtype, order)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> TracedArray:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> TracedArray:
    return array(a, order=order)


@implements(method="copy")
def _copy_method(a: TracedArray, order: Any = "C") -> TracedArray:
    return a if a.is_scalar else _copied(a, a.dtype, _order(order, "C"))


@implements(method="astype")
def astype(
    a: TracedArray, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: Any = True
) -> TracedArray:
    dtype, order = dtype_of(dtype), _order(order, "K")
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(f"cannot cast from {a.dtype} to {dtype} by the rule {casting!r}")
    if a.is_scalar:
        return as_type(a, dtype)
    return (_copied if copy or order == "A" else _in_order)(a, dtype, order)


@implements(np.astype)
def _astype_function(x: Any, dtype: Any, /, *, copy: Any = True) -> TracedArray:
    if type(x) is not TracedArray or x.is_scalar:
        abandon("`np.astype` is given something other than an array")
    return astype(x, dtype, copy=copy)


def _define_scalar_type(real: type) -> None:
    dtype = np.dtype(real)

    def convert(*args: Any) -> Any:
        if len(args) == 1 and issubclass(type(args[0]), Proxy) and is_weak(args[0]):
            return number_as_scalar(args[0], dtype)
        if len(args) == 1 and type(args[0]) is TracedArray and args[0].is_scalar:
            return as_type(args[0], dtype)
        if len(args) == 1 and (type(args[0]) is TracedArray or is_sequence(args[0])):
            result = asarray(args[0], dtype)
            unwraps = FLOAT64_UNWRAPS and real is np.float64 and result.ndim
            if unwraps and all(size == 1 for size in result.shape):
                abandon("`np.float64` is given an array of one element", "take it with `.item()`")
            return result if result.ndim else result[()]
        with np.errstate(all="raise"):
            return real(*args)

    allow(real, TypeProxy(real, dispatching_on_names(real, convert)))


for _code in "?bBhHiIlLefdFD":
    _define_scalar_type(np.dtype(_code).type)


RECORDS = ()
