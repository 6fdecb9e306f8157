"""New arrays: filled, copied and converted."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import unified
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.kinds.structured import or_records
from anyshape._ops.lowering.arguments import ArrayLike, Casting, DType, DTypeLike, Order, ShapeLike
from anyshape._ops.lowering.host import size_on_host
from anyshape._ops.lowering.operands import (
    as_array,
    as_list,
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
from anyshape._ops.lowering.probing import FLOAT64_UNWRAPS
from anyshape._ops.lowering.views import allocated, copied
from anyshape._ops.records import Function, Value
from anyshape._ops.rules.names import NO_NAMES, elementwise_names
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray, guard_if_shared
from anyshape._tracer.values.numbers import is_int, is_traced_bool, is_weak, scalar_of
from anyshape._tracer.values.overrides import dispatching_on_names
from anyshape._tracer.values.proxy import Proxy, TypeProxy


def _order(order: Order, default: str, allowed: str = "CFAK") -> str:
    letter = default if order is None else str(order).upper()
    if len(letter) != 1 or letter not in allowed:
        raise ValueError(f"order must be one of {', '.join(allowed)}")
    return letter


def _filled(array: TracedArray, value: ArrayLike) -> TracedArray:
    if is_weak(value) and array.dtype.kind in "iu" and not is_int(value):
        value = as_operand(value)
    array.assign(value_as(value, array.dtype))
    return array


def empty(shape: ShapeLike, dtype: DTypeLike = None, order: Order = "C") -> TracedArray:
    sizes, dtype = [size_on_host(size) for size in as_list(shape)], dtype_of(dtype)
    return allocated(shape_of(sizes), dtype, _order(order, "C", "CF"))


def full(
    shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike = None, order: Order = "C"
) -> TracedArray:
    dtype = as_operand(fill_value).dtype if dtype is None else dtype
    return _filled(empty(shape, dtype, order), fill_value)


def empty_like(
    a: ArrayLike, dtype: DTypeLike = None, order: Order = "K", *, shape: ShapeLike | None = None
) -> TracedArray:
    a = as_operand(a)
    dtype = a.dtype if dtype is None else dtype_of(dtype)
    return allocated(a.shape if shape is None else shape_of(shape), dtype, _order(order, "K"), [a])


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: Order = "K",
    *,
    shape: ShapeLike | None = None,
) -> TracedArray:
    return _filled(empty_like(a, dtype, order, shape=shape), fill_value)


def _filling(allocate: Callable[..., TracedArray], value: int) -> Callable[..., TracedArray]:
    """The function that takes the arguments of `allocate`, and fills its result with `value`."""
    return wraps(allocate)(lambda *args, **kwargs: _filled(allocate(*args, **kwargs), value))


zeros = _filling(empty, 0)


def _like_names(call: Call) -> DimNames:
    has_own_shape = call["shape"] is not None
    return unified(NO_NAMES, call["fill_value"]) if has_own_shape else elementwise_names(call)


def _copied(a: TracedArray, dtype: DType, order: str) -> TracedArray:
    result = TracedArray(converted(a, dtype), dtype)
    is_copied_already = order == "K" and a.dtype != dtype
    return result if is_copied_already else copied(result, order)


def _in_order(a: TracedArray, dtype: DType, order: str) -> TracedArray:
    """`a` itself if it has this dtype and order, and else a copy."""
    if a.dtype != dtype:
        return _copied(a, dtype, order)
    if order in "AK" or not a.ndim:
        return a
    answer = a.ask(order)
    # If `a` is returned as it is, the result's order depends on its strides, so they are guarded.
    if answer.example:
        answer.guard()
        return a
    copy = _copied(a, dtype, order)
    guard_if_shared(a, copy, answer)
    return copy


def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: Order = "K",
    ndmin: int = 0,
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


def asarray(
    a: ArrayLike, dtype: DTypeLike = None, order: Order = None, *, copy: bool | None = None
) -> TracedArray:
    return array(a, dtype, copy=copy, order=order)


def _contiguous(order: str, /, a: ArrayLike, dtype: DTypeLike = None) -> TracedArray:
    return array(a, dtype, copy=None, order=order, ndmin=1)


def _copy_method(a: TracedArray, order: Order = "C") -> TracedArray:
    return a if a.is_scalar else _copied(a, a.dtype, _order(order, "C"))


def _astype_method(
    a: TracedArray,
    dtype: DTypeLike,
    order: Order = "K",
    casting: Casting = "unsafe",
    *,
    copy: bool = True,
) -> TracedArray:
    dtype, order = dtype_of(dtype), _order(order, "K")
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(f"cannot cast from {a.dtype} to {dtype} by the rule {casting!r}")
    if a.is_scalar:
        return as_type(a, dtype)
    return (_copied if copy or order == "A" else _in_order)(a, dtype, order)


def _astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> TracedArray:
    if type(x) is not TracedArray or x.is_scalar:
        abandon("`np.astype` is given something other than an array")
    return _astype_method(x, dtype, copy=copy)


def _astype_names(call: Call) -> DimNames:
    # A dtype such as `(float, 2)` adds dimensions after the array's.
    is_shaped = isinstance(call["dtype"], tuple | str | np.dtype)
    return call.names().outer(DimNames.unnamed(np.dtype(call["dtype"]).ndim if is_shaped else 0))


def _construct(real: type, /, *args: object) -> object:
    """A call of a scalar type, such as `np.float32(x)`."""
    value, dtype = args[0] if len(args) == 1 else None, np.dtype(real)
    value = scalar_of(value) if is_traced_bool(value) else value
    if issubclass(type(value), Proxy) and is_weak(value):
        return number_as_scalar(value, dtype)
    if type(value) is TracedArray and value.is_scalar:
        return as_type(value, dtype)
    if type(value) is TracedArray or is_sequence(value):
        result = asarray(value, dtype)
        unwraps = FLOAT64_UNWRAPS and real is np.float64 and result.ndim
        if unwraps and all(size == 1 for size in result.shape):
            abandon("`np.float64` is given an array of one element", "take it with `.item()`")
        return result if result.ndim else result[()]
    with np.errstate(all="raise"):
        return real(*args)


RECORDS = (
    Function(np.empty, lower=or_records(empty)),
    Function(np.zeros, lower=or_records(zeros)),
    Function(np.ones, lower=or_records(_filling(empty, 1))),
    Function(np.full, lower=full),
    Function(
        np.empty_like,
        lower=empty_like,
        names=_like_names,
        parameters=lambda prototype, dtype=None, order="K", subok=True, shape=None: None,
    ),
    Function(np.zeros_like, lower=_filling(empty_like, 0), names=_like_names),
    Function(np.ones_like, lower=_filling(empty_like, 1), names=_like_names),
    Function(np.full_like, lower=full_like, names=_like_names),
    Function(np.array, lower=array),
    Function(np.asarray, np.asanyarray, lower=asarray),
    Function(np.ascontiguousarray, lower=partial(_contiguous, "C")),
    Function(np.asfortranarray, lower=partial(_contiguous, "F")),
    Function(np.copy, lower=lambda a, order="K": array(a, order=order), names=elementwise_names),
    Function(method="copy", lower=_copy_method),
    Function(np.astype, lower=_astype, names=_astype_names, parameters=lambda x, dtype: None),
    Function(method="astype", lower=_astype_method),
    Value(np.ndarray, proxy=lambda t: TypeProxy(t, lambda shape, dtype=None: empty(shape, dtype))),
    Value(
        *(np.dtype(code).type for code in "?bBhHiIlLefdFD"),
        proxy=lambda real: TypeProxy(real, dispatching_on_names(real, partial(_construct, real))),
    ),
)
