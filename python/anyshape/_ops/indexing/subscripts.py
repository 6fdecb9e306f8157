"""Reading and writing by index.

A basic index is a view, reading by integers is a gather, and writing through a mask is a `where`
if `sweeps` allows. The host runs every other index.
"""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.arrays.sliding import sliced_windows
from anyshape._ops.elementwise.masked import Picked, pick, picked_of
from anyshape._ops.elementwise.selection import where
from anyshape._ops.indexing.gathers import can_gather, gather
from anyshape._ops.indexing.shortcuts import shortcut_for
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering import known
from anyshape._ops.lowering.emulated import EmulatedView
from anyshape._ops.lowering.host import (
    Result,
    broadcast_on_host,
    count_of,
    data_dependent_size,
    host_call,
    host_write,
)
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
from anyshape._ops.lowering.sweeps import may_sweep, note_no_pass, passes_of
from anyshape._ops.lowering.views import narrowed, spliced, with_axes_at
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import either_of, is_data, is_symbolic_int, is_weak, weak_type
from anyshape._tracer.values.symbolic import is_data_dependent, to_sym

Key: TypeAlias = tuple[Any, ...]

_MOST_SLICES_BY_DATA = 16
"""Each costs a host call, so that a loop of them is quicker as plain Python."""
_MOST_ROWS_BY_DATA = 4
"""Each puts a new size in the schedule. A loop of them has short rows, which are quick to copy."""


def _is_integer(item: object) -> bool:
    """Whether `item` is an integer that is known before any array is read."""
    return type(item) is int or is_symbolic_int(item) or issubclass(type(item), np.integer)


def is_mask(item: Any) -> bool:
    return type(item) is TracedArray and item.dtype.kind == "b"


def _typed(item: Any) -> Any:
    """`item` with a type, since an int and an `np.int64` index alike."""
    return item.value if either_of(item) and item.kind is int else item


def _item(item: Any) -> Any:
    if item is None or item is Ellipsis or type(item) is slice or _is_integer(item):
        return item
    if type(item) is TracedArray and item.known and item.dtype.kind in "iu":
        return item.known.number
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


def slice_bounds(size: int, *ends: Any) -> np.ndarray[Any, Any]:
    """An empty array whose sizes are the first index and the length of a slice."""
    picked = range(size)[slice(*ends)]
    return np.empty((0, max(picked.start, 0), len(picked)), bool)


def _sliced_by_data(array: TracedArray, axis: int, item: slice) -> TracedArray:
    """A slice whose ends come from arrays. The host works out where it lies."""
    scope = current().scope
    scope.slices_by_data += 1
    if scope.slices_by_data > _MOST_SLICES_BY_DATA:
        abandon(
            f"more than {_MOST_SLICES_BY_DATA} slices depend on the contents of arrays",
            "work on all the pieces at once, as `np.add.reduceat` and `np.bincount` do",
        )
    start, length, step = (
        data_dependent_size(),
        data_dependent_size(),
        operator.index(item.step or 1),
    )
    arguments = [array.shape[axis], _typed(item.start), _typed(item.stop), item.step]
    host_call(slice_bounds, arguments, {}, [Result(BOOL, (0, start, length))])
    return narrowed(array, axis, start, length, step)


def _place(index: Any, size: int, axis: int) -> np.ndarray[Any, Any]:
    """An empty array whose last size is `index`, counted from the start of its axis."""
    if not -size <= (place := int(index)) < size:
        raise IndexError(f"index {place} is out of bounds for axis {axis} with size {size}")
    return np.empty((0, place % size), bool)


def _row_by_data(table: TracedArray, picks: dict[int, Any]) -> TracedArray | None:
    """`table` at integers that come from arrays, as a true view."""
    trace = current()
    trace.scope.rows_by_data += 1
    if trace.scope.rows_by_data > _MOST_ROWS_BY_DATA or trace.follows_host_calls:
        return None
    starts = {axis: data_dependent_size() for axis in picks}
    for axis, start in starts.items():
        host_call(_place, [picks[axis], table.shape[axis], axis], {}, [Result(BOOL, (0, start))])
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
        elif is_data(item.start) or is_data(item.stop):
            array = _sliced_by_data(array, len(subscripts) - subscripts.count(None), item)
            subscripts.append(WHOLE)
        else:
            ends = (item.start, item.stop, item.step)
            subscripts.append(tuple([None if end is None else to_sym(end) for end in ends]))
    return build().index(array.node, subscripts)


def _is_element(array: TracedArray, key: Key) -> bool:
    return len(key) == array.ndim and all(map(_is_integer, key))


def _separated(array: TracedArray, key: Key) -> tuple[TracedArray, dict[int, Any], int]:
    """The view that the slices of `key` pick, the rest of `key` by its axes of that view, and how
    many of the other axes stay in front of what that rest gathers."""
    basic: list[Any] = []
    picks: dict[int, Any] = {}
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


def _check_integer(table: TracedArray, axis: int, item: Any) -> None:
    """NumPy checks an integer even where the arrays beside it pick nothing."""
    if _is_integer(item) and not is_data_dependent(table.shape[axis]):
        along(table, axis, item)
    else:
        blank = with_axes_at(
            as_array(False), [], spliced([1] * table.ndim, axis, table.shape[axis])
        )
        gather(blank, {axis: as_operand(item)}, 0)


def _gather(array: TracedArray, key: Key) -> TracedArray:
    """`array[key]`, where `key` holds arrays."""
    table, picks, place = _separated(array, key)
    indices = {axis: as_operand(item) for axis, item in picks.items()}
    kept = [size for axis, size in enumerate(table.shape) if axis not in picks]
    is_copy = any(not index.is_scalar for index in indices.values())
    is_scalar = not (kept or any(x.ndim for x in indices.values()) or any(x is ... for x in key))
    if (is_copy or is_scalar) and can_gather(table, indices):
        if any(index.ndim for index in indices.values()):
            for axis in (axis for axis, index in indices.items() if not index.ndim):
                _check_integer(table, axis, picks[axis])
        elements = gather(table, indices, place)
        return TracedArray(elements.node, array.dtype, is_scalar=True) if is_scalar else elements

    is_row = not (is_copy or is_scalar) and table.ndim == array.ndim
    if is_row and (row := _row_by_data(table, picks)) is not None:
        return row
    shapes = [[count_of(index)] if is_mask(index) else index.shape for index in indices.values()]
    shape = [*kept[:place], *broadcast_on_host(*shapes), *kept[place:]]
    results = [Result(array.dtype, shape, is_scalar)]

    def fetch() -> TracedArray:
        shortcut = shortcut_for(key, array.ndim)
        return host_call(operator.getitem, [array, key], {}, results, shortcut)[0]

    if is_copy or is_scalar:
        return fetch()
    # The strides of a host call's result are unknown, so nothing takes them for the real view's.
    return EmulatedView(
        array, fetch, lambda new: host_write(operator.setitem, array, key, new)
    ).whole()


@implements(method="__getitem__")
def getitem(array: TracedArray, key: Any) -> TracedArray:
    key = _parsed(key)
    if len(key) == 1 and _lone_mask(array, key) is not None:
        return pick(array, key[0], lambda source, mask: _gather(source, (mask,)))
    if not _is_basic(key):
        return _gather(array, key)
    if (windows := sliced_windows(array, key)) is not None:
        return windows
    if (
        current().has_data_dependent_sizes
        and _is_element(array, key)
        and any(map(is_data_dependent, array.shape))
    ):
        # Only the run can tell whether the index is in bounds.
        return _gather(array, tuple(map(as_operand, key)))
    view = _view(array, key)
    if _is_element(array, key):
        # A scalar is a copy: it keeps its value when the array is written.
        node = build().cast(view, array.dtype, "K")
        value = known.of_element(array, key[0]) if len(key) == 1 else None
        return TracedArray(node, array.dtype, is_scalar=True, known=value)
    return array.viewed(view)


def assign_where(array: TracedArray, mask: TracedArray, value: int) -> None:
    """Does `array[...] = np.where(mask, value, array)`."""
    array.assign(build().map("where", [mask.node, value, array.node], array.dtype))


def _lone_mask(array: TracedArray, key: Key) -> TracedArray | None:
    """The mask, if it is all in `key` that picks anything, and picks single elements."""
    picking = [
        position
        for position, item in enumerate(key)
        if item is not Ellipsis
        and not (type(item) is slice and item.start is item.stop is item.step is None)
    ]
    if len(picking) != 1 or not is_mask(mask := key[picking[0]]):
        return None
    # No sweep is cheap beside skipping whole rows.
    is_of_elements = mask.ndim == array.ndim == sum(widths_of(key, array.ndim))
    if not (is_of_elements and can_broadcast([mask.shape, array.shape])):
        return None
    error = IndexError("a mask has another shape than the axes it indexes")
    require_shape(mask, array.shape, error)
    return mask  # type: ignore[no-any-return]


def _fits_back(picked: Picked, array: TracedArray, key: Key) -> bool:
    """Whether `array[key] = picked` puts each element where it was picked."""
    return (
        len(key) == 1
        and picked.is_under(key[0].node)
        and np.can_cast(picked.whole.dtype, array.dtype, "same_kind")
        and _lone_mask(array, key) is not None
    )


def _scatter(array: TracedArray, key: Key, value: Any) -> None:
    is_one_number = (
        array.dtype.kind == "c" or weak_type(value) is not complex
        if is_weak(value)
        else not value.ndim and np.can_cast(value.dtype, array.dtype)
    )
    picked, mask = picked_of(value), _lone_mask(array, key)
    if picked and _fits_back(picked, array, key) and may_sweep(picked.passes + passes_of(array)):
        # What is not picked must not overflow in the cast.
        is_safe = np.can_cast(picked.whole.dtype, array.dtype)
        whole = picked.whole if is_safe else where(picked.mask, picked.whole, 0)
        assign_where(array, picked.mask, value_as(whole, array.dtype))
    elif is_one_number and mask is not None and may_sweep(passes_of(mask, array)):
        assign_where(array, mask, value_as(value, array.dtype))
    elif len(key) == 1 and is_mask(key[0]):
        if is_one_number:
            value = TracedArray(value_as(value, array.dtype), array.dtype)
        host_write(operator.setitem, array, key, value, shortcut=_core.write_masked)
        note_no_pass(array)
    else:
        host_write(operator.setitem, array, key, value)


@implements(method="__setitem__")
def setitem(array: TracedArray, key: Any, value: Any) -> None:
    array.check_writable()
    key = _parsed(key)
    if either_of(value) and array.dtype == value.value.dtype:
        value = value.value
    if not _is_basic(key):
        if is_sequence(value) or is_range(value):
            return host_write(operator.setitem, array, key, value)
        return _scatter(array, key, value if is_weak(value) else as_operand(value))
    target, is_element = array.viewed(_view(array, key)), _is_element(array, key)
    if is_sequence(value) or is_range(value):
        value = from_sequence(value, array.dtype)
        if value.ndim > target.ndim:
            raise ValueError("setting an array element with a sequence")
    if not is_weak(value):
        value = as_operand(value)
        narrows = array.dtype.kind in "iu" and not np.can_cast(value.dtype, array.dtype)
        # NumPy converts these one at a time, and raises or warns by value or by version.
        is_checked = (is_element and value.ndim) or (narrows and (value.is_scalar or is_element))
        if is_checked or not can_broadcast([value.shape, target.shape]):
            return host_write(operator.setitem, array, key, value)
    return target.assign(value_as(value, array.dtype))


def along(array: TracedArray, axis: int, item: Any) -> TracedArray:
    """`array` with one axis indexed by `item`, which is basic. The result is never a scalar."""
    return array.viewed(_view(array, (*[slice(None)] * axis, item)))


@implements(method="fill")
def fill(array: TracedArray, value: Any) -> None:
    if not is_weak(value):
        value = as_operand(value)
        if value.ndim or not np.can_cast(value.dtype, array.dtype, "same_kind"):
            abandon("this form of `fill` is not supported")
    setitem(array, Ellipsis, value)


RECORDS = ()
