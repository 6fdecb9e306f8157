"""`a[key]` and `a[key] = value`.

    a[1:, 0]      a view
    a[rows]       the primitive `gather`, and as a target `scatter`
    a[mask]       a deferred gather, and as a target a `where` (see `elementwise.masked`)

The host runs every other form. The module `routines` has the rules for those calls.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.arrays.sliding import sliced_windows
from anyshape._ops.elementwise.masked import (
    DeferredGather,
    defer_gather,
    deferred_of,
    may_sweep,
    note_no_pass,
    passes_of,
)
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import Input, as_input
from anyshape._ops.indexing.gathers import can_gather, gather
from anyshape._ops.indexing.scatters import picked_shape, scatter
from anyshape._ops.lowering import known
from anyshape._ops.lowering.arguments import ArrayLike, Key
from anyshape._ops.lowering.emulated import EmulatedView
from anyshape._ops.lowering.host import (
    Result,
    broadcast_on_host,
    count_of,
    empty_of_size,
    host_call,
    host_write,
)
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import (
    BOOL,
    INT64,
    WHOLE,
    as_array,
    as_operand,
    can_broadcast,
    from_sequence,
    is_range,
    is_sequence,
    require_shape,
    value_as,
)
from anyshape._ops.lowering.views import narrowed, spliced, with_axes_at
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes, require_indices
from anyshape._tracer.speculation import following_data
from anyshape._tracer.trace import abandon, build, current, proxy_of
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import (
    TracedNumber,
    as_size,
    either_of,
    is_data,
    is_symbolic_int,
    is_weak,
    scalar_of,
    weak_type,
)
from anyshape._tracer.values.symbolic import can_guard, new_size, to_sym

_MOST_ROWS_BY_DATA = 4
"""Rows at an index from an array that are views. Each adds a size, so later ones are copied."""


def _is_integer(item: object) -> bool:
    """Whether `item` is an integer that is known before any array is read."""
    return type(item) is int or is_symbolic_int(item) or issubclass(type(item), np.integer)


def is_mask(item: object) -> bool:
    return type(item) is TracedArray and item.dtype.kind == "b"


def _typed(item: object) -> object:
    """`item` as a NumPy scalar if it may be an int or an `np.int64`, since those index alike."""
    return item.value if type(item) is TracedNumber and item.either and item.kind is int else item


def _is_integer_of_a_run(item: object) -> bool:
    scalar = scalar_of(item)
    return type(scalar) is TracedArray and scalar.is_scalar and scalar.dtype.kind in "iu"


def _item(item: object) -> object:
    if item is None or item is Ellipsis or type(item) is slice or _is_integer(item):
        return item
    if type(item) is TracedArray and item.known and item.dtype.kind in "iu":
        return item.known.number
    if current().rolls and _is_integer_of_a_run(item):
        return as_size(item)
    is_empty_list = (is_sequence(item) or is_range(item)) and not item
    array = from_sequence([], INT64) if is_empty_list else as_operand(item)
    if array.dtype.kind not in "biu":
        raise IndexError("an array that is an index must hold integers or booleans")
    if is_mask(array) and not array.ndim:
        abandon("a single boolean is used as an index")
    return array


def _parsed(key: Any) -> Key:
    """`key` as a tuple, with an array in place of each list."""
    items = tuple(_item(_typed(x)) for x in (key if issubclass(type(key), tuple) else (key,)))
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    return items


def _is_basic(key: Key) -> bool:
    return not any(type(item) is TracedArray for item in key)


def widths_of(key: Key, rank: int) -> list[int]:
    """How many of the array's axes each item of `key` uses."""
    widths = [
        item.ndim if is_mask(item) else int(item is not None and item is not Ellipsis)
        for item in key
    ]
    if (spare := rank - sum(widths)) < 0:
        raise IndexError(f"too many indices for an array of rank {rank}")
    return [spare if item is Ellipsis else width for item, width in zip(key, widths, strict=True)]


def slice_bounds(size: int, *ends: int | None) -> np.ndarray[Any, Any]:
    """An empty array whose sizes are the first index and the length of a slice."""
    picked = range(size)[slice(*ends)]
    return np.empty((0, max(picked.start, 0), len(picked)), bool)


def _sliced_by_data(array: TracedArray, axis: int, item: slice) -> TracedArray:
    """A slice whose ends come from arrays. The host works out where it lies."""
    start, length = new_size(), new_size()
    step = operator.index(item.step or 1)
    arguments = [array.shape[axis], _typed(item.start), _typed(item.stop), item.step]
    host_call(slice_bounds, arguments, {}, [Result(BOOL, (0, start, length))])
    return narrowed(array, axis, start, length, step)


def _checked_index(index: np.integer[Any], size: int, axis: int) -> np.ndarray[Any, Any]:
    """An empty array whose last size is `index`, counted from the start of its axis."""
    if not -size <= (place := int(index)) < size:
        raise IndexError(f"index {place} is out of bounds for axis {axis} with size {size}")
    return np.empty((0, place % size), bool)


def _row_by_data(table: TracedArray, picks: dict[int, object]) -> TracedArray | None:
    """`table` at integers that come from arrays, as a true view."""
    scope = current().scope
    scope.rows_by_data += 1
    if scope.rows_by_data > _MOST_ROWS_BY_DATA:
        return None
    starts = {axis: new_size() for axis in picks}
    for axis, start in starts.items():
        host_call(
            _checked_index, [picks[axis], table.shape[axis], axis], {}, [Result(BOOL, (0, start))]
        )
    for axis in sorted(starts, reverse=True):
        table = along(narrowed(table, axis, starts[axis], 1), axis, 0)
    return table


def _view(array: TracedArray, key: Key) -> int:
    """The view that a basic index picks."""
    subscripts: list[Any] = []
    for item in key:
        if item is Ellipsis:
            subscripts += [WHOLE] * (array.ndim - sum(other is not None for other in key) + 1)
        elif type(item) is not slice:
            subscripts.append(None if item is None else to_sym(item))
        elif (is_data(item.start) or is_data(item.stop)) and not (
            current().rolls or following_data()
        ):
            array = _sliced_by_data(array, len(subscripts) - subscripts.count(None), item)
            subscripts.append(WHOLE)
        else:
            ends = (item.start, item.stop, item.step)
            subscripts.append(tuple([None if end is None else to_sym(end) for end in ends]))
    return build().index(array.node, subscripts)


def _is_element(array: TracedArray, key: Key) -> bool:
    return len(key) == array.ndim and all(map(_is_integer, key))


def _separated(array: TracedArray, key: Key) -> tuple[TracedArray, dict[int, object], int]:
    """Splits `key` into its basic and its advanced indices.

    Returns the view that the basic ones give, the advanced ones by axis of that view, and how many
    of the view's other axes come before the gathered axes in the result.
    """
    basic: list[Any] = []
    picks: dict[int, object] = {}
    places = []
    for position, (item, width) in enumerate(zip(key, widths_of(key, array.ndim), strict=True)):
        if item is None or type(item) is slice:
            basic.append(item)
            continue
        if item is not Ellipsis:
            places.append(position)
            picks |= dict.fromkeys(range(len(basic), len(basic) + width), item)
        basic += [slice(None)] * width
    # The gathered axes stay in place if nothing stands between their indices, and else go first.
    place = min(picks) if places[-1] - places[0] < len(places) else 0
    return array.viewed(_view(array, tuple(basic))), picks, place


def _check_integers(table: TracedArray, picks: dict[int, object]) -> None:
    """NumPy checks an integer even where the arrays beside it pick nothing."""
    integers = {axis: x for axis, x in picks.items() if type(x) is not TracedArray or not x.ndim}
    for axis, item in integers.items() if len(integers) < len(picks) else ():
        if _is_integer(item) and can_guard(table.shape[axis]):
            along(table, axis, item)
        else:
            shape = spliced([1] * table.ndim, axis, table.shape[axis])
            gather(with_axes_at(as_array(False), [], shape), {axis: as_operand(item)}, 0)


def _take_rows(array: np.ndarray[Any, Any], key: Key) -> object:
    (rows,) = key
    is_usual = array.flags.c_contiguous and rows.flags.c_contiguous and array.size
    return array.take(rows, 0) if is_usual else array[rows]


def _shortcut_for(key: Key, rank: int) -> Callable[..., object] | None:
    """A quicker way than `array[key]`, if there is one. `take` is for rows, but not elements."""
    index = key[0]
    if len(key) != 1 or not index.ndim:
        return None
    if index.dtype.kind == "b":
        return _core.read_masked
    return _take_rows if rank > 1 and np.can_cast(index.dtype, np.intp) else None


def _gather(array: TracedArray, key: Key) -> TracedArray:
    """`array[key]`, where `key` holds arrays."""
    table, picks, place = _separated(array, key)
    indices = {axis: as_operand(item) for axis, item in picks.items()}
    kept = [size for axis, size in enumerate(table.shape) if axis not in picks]
    is_copy = any(not index.is_scalar for index in indices.values())
    is_scalar = not (kept or any(x.ndim for x in indices.values()) or any(x is ... for x in key))
    if (is_copy or is_scalar) and can_gather(table, indices):
        _check_integers(table, picks)
        elements = gather(table, indices, place)
        elements.is_scalar = is_scalar
        return note_call(operator.getitem, [array, key], {}, elements)

    is_row = not (is_copy or is_scalar) and table.ndim == array.ndim
    if is_row and (row := _row_by_data(table, picks)) is not None:
        return row
    shapes = [[count_of(index)] if is_mask(index) else index.shape for index in indices.values()]
    shape = [*kept[:place], *broadcast_on_host(*shapes), *kept[place:]]
    results = [Result(array.dtype, shape, is_scalar)]

    def fetch() -> TracedArray:
        shortcut = _shortcut_for(key, array.ndim)
        return host_call(operator.getitem, [array, key], {}, results, shortcut)[0]

    if is_copy or is_scalar:
        return fetch()
    # NumPy gives a view here. The copy's strides are unknown, so nothing relies on them.
    return EmulatedView(array, fetch, partial(host_write, operator.setitem, array, key)).whole()


def getitem(array: TracedArray, key: object) -> TracedArray:
    key = _parsed(key)
    if len(key) == 1 and _lone_mask(array, key) is not None:
        return defer_gather(array, key[0], lambda source, mask: _gather(source, (mask,)))
    if not _is_basic(key):
        return _gather(array, key)
    if (windows := sliced_windows(array, key)) is not None:
        return windows
    is_element, has_any = _is_element(array, key), current().has_data_dependent_sizes
    if is_element and has_any and not all(map(can_guard, array.shape)):
        # Only the run can tell whether the index is in bounds.
        return _gather(array, tuple(map(as_operand, key)))
    view = _view(array, key)
    if is_element:
        # A scalar is a copy: it keeps its value when the array is written.
        node = build().cast(view, array.dtype, "K")
        value = known.of_element(array, key[0]) if len(key) == 1 else None
        return TracedArray(node, array.dtype, is_scalar=True, known=value)
    return array.viewed(view)


def _assign_where(array: TracedArray, mask: TracedArray, value: int) -> None:
    """Does `array[...] = np.where(mask, value, array)`."""
    array.assign(build().map("where", [mask.node, value, array.node], array.dtype))


def _lone_mask(array: TracedArray, key: Key) -> TracedArray | None:
    """The mask in `key`, if it covers every axis of `array` and the rest selects everything."""
    picking = [
        position
        for position, item in enumerate(key)
        if item is not Ellipsis
        and not (type(item) is slice and item.start is item.stop is item.step is None)
    ]
    if len(picking) != 1 or not is_mask(mask := key[picking[0]]):
        return None
    # Under a mask of rows NumPy skips whole rows, which no sweep can match.
    is_of_elements = mask.ndim == array.ndim == sum(widths_of(key, array.ndim))
    if not (is_of_elements and can_broadcast([mask.shape, array.shape])):
        return None
    error = IndexError("a mask has another shape than the axes it indexes")
    require_shape(mask, array.shape, error)
    return as_operand(mask)


def _fits_back(deferred: DeferredGather, array: TracedArray, key: Key) -> bool:
    """Whether `array[key] = deferred` puts each element back where it came from."""
    return (
        len(key) == 1
        and deferred.is_under(key[0].node)
        and np.can_cast(deferred.whole.dtype, array.dtype, "same_kind")
        and _lone_mask(array, key) is not None
    )


def _is_stored_plainly(value: Input, array: TracedArray) -> bool:
    """Whether NumPy casts `value` as it would an array, with no check and no warning of its own."""
    if type(value) is not TracedArray:
        return bool(np.can_cast(weak_type(value) or object, array.dtype, "same_kind"))
    return bool(np.can_cast(value.dtype, array.dtype, "same_kind" if value.ndim else "safe"))


def scattered(
    real: Callable[..., None],
    array: TracedArray,
    key: object,
    value: Input,
    combine: tuple[str, TracedArray] | None = None,
) -> bool:
    """Does `real(array, key, value)` by the primitive, if that can, and says whether it has.

    `combine` names the ufunc that joins an element with a value, and gives the values for it.
    """
    key = _parsed(key)
    if _is_basic(key) or any(map(is_mask, key)) or type(array.storage) is not Storage:
        return False
    table, picks, place = _separated(array, key)
    indices = {axis: as_operand(item) for axis, item in picks.items()}
    if not can_gather(table, indices):
        return False
    name, terms = combine or (None, TracedArray(value_as(value, array.dtype), array.dtype))
    shape = picked_shape(table, indices, place)
    rank = len(shape) - table.ndim + len(indices)
    if terms.ndim > len(shape) or not can_broadcast([terms.shape, shape]):
        return False
    # Over several axes of indices, NumPy assigns in the order of memory, and copies none of them.
    if rank > 1 and not combine:
        return False
    _check_integers(table, picks)
    array.check_writable()
    version = scatter(table, indices, place, terms, name)
    note_call(real, [array, key, value], {}, array, version=version)
    array.supersede(version)
    return True


def _scatter(array: TracedArray, key: Key, value: Input) -> None:
    """`array[key] = value`, where `key` holds arrays."""
    if type(value) is TracedArray:
        is_one_number = not value.ndim and np.can_cast(value.dtype, array.dtype)
    else:
        is_one_number = array.dtype.kind == "c" or weak_type(value) is not complex
    deferred, mask = deferred_of(value), _lone_mask(array, key)
    if (
        deferred
        and _fits_back(deferred, array, key)
        and may_sweep(deferred.passes + passes_of(array))
    ):
        # Elements outside the mask must not overflow in the cast.
        is_safe = np.can_cast(deferred.whole.dtype, array.dtype)
        whole = deferred.whole if is_safe else where(deferred.mask, deferred.whole, 0)
        _assign_where(array, deferred.mask, value_as(whole, array.dtype))
    elif is_one_number and mask is not None and may_sweep(passes_of(mask, array)):
        _assign_where(array, mask, value_as(value, array.dtype))
    elif len(key) == 1 and is_mask(key[0]):
        if is_one_number:
            value = TracedArray(value_as(value, array.dtype), array.dtype)
        host_write(operator.setitem, array, key, value, shortcut=_core.write_masked)
        note_no_pass(array)
    elif not (_is_stored_plainly(value, array) and scattered(operator.setitem, array, key, value)):
        host_write(operator.setitem, array, key, value)


def _is_converted_by_value(value: object, array: TracedArray) -> bool:
    """Whether storing `value` in an integer array is storing `int(value)`, or else a side exit."""
    scalar = scalar_of(value)
    if not (type(scalar) is TracedArray and scalar.is_scalar):
        return False
    # An unsigned array may wrap what it cannot hold, and only a side exit leaves that to NumPy.
    if array.dtype.kind == "u" and (scalar.known or either_of(value)):
        return False
    return scalar.dtype.kind in "iuf" and not np.can_cast(scalar.dtype, array.dtype)


def setitem(array: TracedArray, key: object, value: ArrayLike) -> None:
    array.check_writable()
    key = _parsed(key)
    if either_of(value) and array.dtype == scalar_of(value).dtype:
        value = scalar_of(value)
    if not _is_basic(key):
        if is_sequence(value) or is_range(value):
            return host_write(operator.setitem, array, key, value)
        return _scatter(array, key, as_input(value))
    target, is_element = array.viewed(_view(array, key)), _is_element(array, key)
    if is_sequence(value) or is_range(value):
        value = from_sequence(value, array.dtype)
        if value.ndim > target.ndim:
            raise ValueError("setting an array element with a sequence")
    if current().rolls and array.dtype.kind in "iu" and _is_converted_by_value(value, array):
        value = proxy_of(int)(value)
    if not is_weak(value):
        value = as_operand(value)
        narrows = array.dtype.kind in "iu" and not np.can_cast(value.dtype, array.dtype)
        # NumPy converts these one at a time, and raises or warns by value or by version.
        is_checked = (is_element and value.ndim) or (narrows and (value.is_scalar or is_element))
        if is_checked or not can_broadcast([value.shape, target.shape]):
            return host_write(operator.setitem, array, key, value)
    return target.assign(value_as(value, array.dtype))


def along(array: TracedArray, axis: int, item: object) -> TracedArray:
    """`array` with one axis indexed by `item`, which is basic. The result is never a scalar."""
    return array.viewed(_view(array, (*[slice(None)] * axis, item)))


def fill(array: TracedArray, value: ArrayLike) -> None:
    if not is_weak(value):
        value = as_operand(value)
        if value.ndim or not np.can_cast(value.dtype, array.dtype, "same_kind"):
            abandon("this form of `fill` is not supported")
    setitem(array, Ellipsis, value)


RECORDS = (
    Function(method="__getitem__", lower=getitem),
    Function(method="__setitem__", lower=setitem),
    Function(method="fill", lower=fill),
    Function(slice_bounds, demands=any_sizes),
    Function(_checked_index, demands=lambda index, size, axis: require_indices(index, size)),
    Function(empty_of_size, _take_rows, _core.read_masked, _core.write_masked),
)
