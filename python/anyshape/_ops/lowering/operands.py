"""Turning what users pass to NumPy (arrays, numbers, nested lists, shapes, dtypes) into values."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeGuard

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.lowering import known
from anyshape._ops.lowering.arguments import DType
from anyshape._tracer.effects.sites import FLAGS
from anyshape._tracer.sandbox.objects import GuardedProxy, source_of
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.trace import abandon, build, current, need_values, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Known,
    Size,
    TracedNumber,
    as_size,
    is_in_graph,
    is_symbolic,
    is_symbolic_float,
    is_symbolic_int,
    is_weak,
    pinned,
    scalar_of,
)
from anyshape._tracer.values.proxy import Proxy, describe, real_class, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import (
    can_guard,
    expect,
    is_certain,
    statement_of,
    to_sym,
    truncated,
)
from anyshape._tracer.values.wrappers import is_wrapper

BOOL, INT64, FLOAT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float64)
WHOLE = (None, None, None)
"""The slice `:` as the builder takes it."""
_LONGEST_READ_BY_ITEM = 32


def dtype_of(spec: Any) -> DType:
    """The dtype that `spec` names, which must be one that plans can hold."""
    dtype: DType = np.dtype(real_class(spec))
    if not _core.is_readable(np.empty(0, dtype)):
        abandon(f"the dtype {dtype} is not supported")
    return dtype


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    return type(value) is ListProxy or issubclass(type(value), tuple | list)


def as_list(value: object) -> list[Any]:
    """The items of an argument that may be a sequence, or a single item."""
    return list(value) if is_sequence(value) else [value]


def is_range(value: object) -> bool:
    return type(value) in (range, TracedRange)


def shape_of(spec: Any) -> list[Size]:
    """The sizes that a `shape` argument gives."""
    sizes = as_list(spec)
    if any(type(size) is bool for size in sizes):
        raise TypeError("a size must be an integer")
    return [as_size(size) for size in sizes]


def axis_of(axis: Any, rank: int) -> int:
    """`axis` counted from 0."""
    if type(axis) is bool:
        raise TypeError("an axis must be an integer")
    return int(np.lib.array_utils.normalize_axis_index(operator.index(axis), rank))


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """One axis or several, counted from 0. `None` stands for all."""
    if axes is None:
        return tuple(range(rank))
    listed = [axis_of(axis, rank) for axis in as_list(axes)]
    return tuple(np.lib.array_utils.normalize_axis_tuple(listed, rank))


def _can_compare(a: Size, b: Size) -> bool:
    if can_guard(a) and can_guard(b):
        return True
    return is_certain(a, "eq", b) or is_certain(a, "eq", 1) or is_certain(b, "eq", 1)


def can_broadcast(shapes: Iterable[Sequence[Size]]) -> bool:
    """Whether it is known how these shapes broadcast before any array is read."""
    return not current().has_data_dependent_sizes or all(
        all(map(_can_compare, a[::-1], b[::-1])) for a, b in itertools.combinations(shapes, 2)
    )


def require_shape(array: TracedArray, shape: Sequence[Size], error: Exception) -> None:
    """Raises `error` unless `array` has these sizes. Later calls are held to the answer."""
    if array.ndim != len(shape) or not all(
        expect(m, "eq", n) for m, n in zip(array.shape, shape, strict=True)
    ):
        raise error


def constant(real: Any) -> TracedArray:
    """A real array or NumPy scalar as a value."""
    array = np.asarray(real)
    dtype = dtype_of(array.dtype)
    if array.ndim:
        # A copy, since the array may be written or returned.
        copy = TracedArray(build().cast(build().constant(array), dtype, "C"), dtype)
        if array.ndim == 1 and dtype.kind in "iu":
            known.remember_elements(copy, array.tolist().__getitem__)
        current().scope.literals[copy.node] = array
        return copy
    nodes, key = current().scope.constants, (dtype, array.tobytes())
    if key not in nodes:
        nodes[key] = build().constant(array)
        current().scope.literals[nodes[key]] = array
    value = None if dtype.kind == "c" else Known(array.item)
    return TracedArray(nodes[key], dtype, is_scalar=True, known=value)


def converted(array: TracedArray, dtype: DType) -> int:
    """The value of `array` in `dtype`."""
    if array.dtype == dtype:
        return array.node
    if array.dtype.kind == "c" and dtype.kind not in "cb":
        abandon("complex numbers are cast to real ones, which NumPy warns of", "take `.real` first")
    return build().cast(array.node, dtype, "K")


def as_type(array: TracedArray, dtype: DType) -> TracedArray:
    """`array` itself if it has `dtype`, and else a copy that does."""
    if array.dtype == dtype:
        return array
    value = known.of_cast(array, dtype)
    return TracedArray(converted(array, dtype), dtype, is_scalar=array.is_scalar, known=value)


def number_as_scalar(number: Any, dtype: DType) -> TracedArray:
    """`dtype.type(number)` for a Python number."""
    value = known.of_cast(number, dtype)
    return TracedArray(number_as(number, dtype), dtype, is_scalar=True, known=value)


def fits(value: Size, dtype: DType) -> bool:
    """Whether an integer dtype holds `value`. Later calls are held to the answer."""
    info = np.iinfo(dtype)
    if not is_symbolic_int(value):
        return bool(info.min <= value <= info.max)
    return (info.min == -(2**63) or expect(value, "ge", info.min)) and (
        info.max >= 2**63 - 1 or expect(value, "le", info.max)
    )


def _number_converted(wide: TracedArray, dtype: DType) -> int:
    """NumPy tells of an overflow when it narrows a Python number, but not of an underflow."""
    trace, under = current(), FLAGS["under"]
    ignore, warn = outer = trace.error_state
    trace.error_state = ignore | under, warn & ~under
    try:
        return converted(wide, dtype)
    finally:
        trace.error_state = outer


def number_as(number: Any, dtype: DType) -> int:
    """The value of a Python number in `dtype`, converted as NumPy converts one."""
    is_real = is_in_graph(number) and number.kind in (int, float)
    if current().rolls and is_real and dtype.kind in "iu":
        number = as_size(number if number.kind is int else proxy_of(int)(number))
    if is_in_graph(number):
        if dtype.kind in "iu" and dtype != scalar_of(number).dtype:
            need_values(f"whether a number fits in {dtype} depends on the contents of an array")
        return _number_converted(scalar_of(number), dtype)
    if is_symbolic_float(number) and dtype.kind in "iu":
        number = truncated(number)
    if is_symbolic_int(number):
        if dtype.kind in "iu" and not fits(number, dtype):
            raise OverflowError(f"a Python int is out of bounds for {dtype}")
        wide = TracedArray(build().int_value(to_sym(number)), INT64)
    elif is_symbolic_float(number):
        wide = TracedArray(build().float_value(statement_of(number)), FLOAT64)
    elif dtype.kind in "fc":
        # The cast is left to the graph, where an overflow gives its warning on every call.
        wide = constant(np.array(number, np.result_type(dtype, FLOAT64)))
    else:
        wide = constant(np.array(number, dtype))
    return _number_converted(wide, dtype)


def value_as(value: Any, dtype: DType) -> int:
    """The value of an operand in `dtype`."""
    if is_range(value):
        return _from_range(value, dtype).node
    return number_as(value, dtype) if is_weak(value) else converted(as_operand(value), dtype)


def _leaves(value: Any) -> Iterator[Any]:
    if is_sequence(value):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _nested(value: Any, leaf: Callable[[Any], Any]) -> Any:
    return [_nested(item, leaf) for item in value] if is_sequence(value) else leaf(value)


def _assembled(value: Any, dtype: DType) -> TracedArray:
    """Nested sequences as one array of `dtype`."""
    if not is_sequence(value):
        return TracedArray(value_as(value, dtype), dtype)
    items = [_assembled(item, dtype) for item in value]
    shape = items[0].shape if items else ()
    for item in items:
        require_shape(item, shape, ValueError("the items of a sequence have different shapes"))
    whole = TracedArray(build().empty(dtype, [len(items), *map(to_sym, shape)], "C", []), dtype)
    for position, item in enumerate(items):
        whole.viewed(build().index(whole.node, [position])).assign(item.node)
    return whole


def _converted_whole(numbers: ListProxy, dtype: DType | None) -> TracedArray:
    if (found := ListProxy._as_array(numbers)) is None:
        GuardedProxy._refuse(numbers)
    whole = as_operand(found)
    if tail := ListProxy._tail(numbers):
        whole = proxy_of(np.concatenate)([whole, from_sequence(tail)])
    dtype = dtype or whole.dtype
    if dtype.kind not in "fc" and dtype != whole.dtype:
        abandon(f"{describe(numbers)} is converted to {dtype}, which NumPy checks by value")
    return TracedArray(build().cast(converted(whole, dtype), dtype, "C"), dtype)


def _is_converted_whole(numbers: ListProxy, dtype: DType | None) -> bool:
    """Whether each call has NumPy convert a list, as opposed to reading it item by item."""
    source = source_of(numbers)
    are_numbers = all(
        is_weak(x) or getattr(x, "is_scalar", False) for x in ListProxy._tail(numbers)
    )
    if not (are_numbers and ListProxy._is_convertible(numbers)):
        return False
    if source.is_argument:
        return np.ndarray not in map(type, source.value)
    is_long = len(source.value) > _LONGEST_READ_BY_ITEM and (dtype is None or dtype.kind in "fc")
    return is_long and ListProxy._as_array(numbers) is not None


def from_sequence(value: Any, dtype: DType | None = None) -> TracedArray:
    """`np.array(value, dtype)` for a list, a tuple or a range."""
    if is_range(value):
        return _from_range(value, dtype)
    if type(value) is ListProxy and _is_converted_whole(value, dtype):
        return _converted_whole(value, dtype)
    leaves = list(_leaves(value))
    if not any(issubclass(type(leaf), Proxy) for leaf in leaves):
        return constant(np.array(_nested(value, lambda leaf: leaf), dtype))
    operands = [as_operand(leaf) for leaf in leaves]
    dtype = dtype or np.result_type(*{operand.dtype for operand in operands})
    if dtype.kind in "iu" and any(
        type(leaf) is TracedArray and leaf.is_scalar and not np.can_cast(leaf.dtype, dtype)
        for leaf in leaves
    ):
        abandon("a NumPy scalar in a list is narrowed to an integer, which NumPy checks by value")
    return _assembled(value, dtype)


def _from_range(numbers: Any, dtype: DType | None = None) -> TracedArray:
    # NumPy makes floats of an empty range.
    if not (type(numbers) is TracedRange and numbers._is_symbolic and numbers):
        return constant(np.array(pinned(numbers), dtype))
    last = numbers.start + (numbers._length() - 1) * numbers.step
    dtype = INT64 if dtype is None else dtype
    if dtype.kind in "iu" and not (fits(numbers.start, dtype) and fits(last, dtype)):
        raise OverflowError(f"a Python int is out of bounds for {dtype}")
    return as_type(proxy_of(np.arange)(numbers.start, numbers.stop, numbers.step), dtype)


def as_operand(value: Any) -> TracedArray:
    """`value` as an array or a NumPy scalar. A Python number takes its default dtype."""
    kind = type(value)
    if kind is TracedArray:
        return value  # type: ignore[no-any-return]
    if is_symbolic(value):
        return number_as_scalar(value, INT64 if value.kind is int else FLOAT64)
    if kind is TracedNumber and (value.weak or value.kind is bool):
        return value.value  # type: ignore[no-any-return]
    if kind in (bool, int, float, complex, range, np.ndarray) or issubclass(kind, np.generic):
        return constant(value)
    if kind is TracedRange:
        return _from_range(value)
    if is_sequence(value):
        return from_sequence(value)
    if issubclass(kind, GuardedProxy):
        GuardedProxy._refuse(value)
    if is_wrapper(value):
        abandon(f"{describe(value)} cannot be used so")
    abandon(f"a `{real_type(value).__name__}` is used as an array")


def as_array(value: Any) -> TracedArray:
    """`np.asarray(value)`."""
    operand = as_operand(value)
    return operand.viewed(operand.node) if operand.is_scalar else operand
