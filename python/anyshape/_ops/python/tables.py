"""Lists and tuples of numbers that a loop only reads, as packed lists that never change.

One from outside is converted by the guards of each call, which check the type of every item. So a
plan serves any length.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from anyshape._base.originals import math
from anyshape._ops.python.buffers import format_of, names_of, to_buffer, type_of
from anyshape._ops.python.lists import converts_first
from anyshape._ops.python.packed import PackedList, are_real, constant_buffers, of_items
from anyshape._tracer.sandbox.guards import Source
from anyshape._tracer.sandbox.objects import source_of
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.trace import build, current, need_values
from anyshape._tracer.values.numbers import LONG, UNROLLED, Size
from anyshape._tracer.values.packed import Packed
from anyshape._tracer.values.symbolic import from_sym, prefer
from anyshape._tracer.values.wrappers import Call

# A list of the caller's is converted on each call. That must not dwarf a loop that reads few items.
_ITEMS_PER_CALL, _ITEMS_PER_TURN = 256, 16


class PackedTuple(PackedList):
    """A long tuple from outside."""

    __slots__ = ()

    def _real_type(self) -> type:
        return tuple

    def _item(self, index: object, *, may_be_union: bool) -> object:
        if type(index) is slice:
            self._refuse()
        return super()._item(index, may_be_union=may_be_union)

    def _make(self, call: Call) -> Any:
        if call.real is not len and not converts_first(call):
            self._refuse()
        return super()._make(call)

    __getattr__ = __setitem__ = __add__ = __radd__ = __iadd__ = PackedList._refuse


def _fetched(source: Source) -> PackedList | None:
    """The table that each call makes of a list or a tuple from outside, whatever its length."""
    guards = current().journal.guards
    if not (names := names_of(map(type, source.value))):
        return None
    ways = [partial(to_buffer, names, i) for i in range(len(format_of(names).buffers))]
    arrays = [way(source.value) for way in ways]
    if any(array is None for array in arrays):
        return None
    buffers = [
        guards.admit(guards.fetch("converted", source, array, source.label, way))
        for way, array in zip(ways, arrays, strict=True)
    ]
    return PackedList(names, buffers[0].shape[0], *buffers)


def _table_from_outside(source: Source) -> Packed | None:
    tables = current().tables
    if source.slot not in tables:
        tables[source.slot] = _fetched(source)
    return tables[source.slot]


def _is_worth_converting(length: Size) -> bool:
    counts = (body.count for body in current().flow.bodies if body.count is not None)
    steady = [from_sym(x) for x in counts if type(x) is int or not build().depends_on_data(x)]
    turns = math.prod(steady)
    return prefer(length, "le", _ITEMS_PER_CALL + _ITEMS_PER_TURN * turns)


def table_of(items: Any, *, is_indexed: bool) -> Packed | None:
    """A packed copy of a list or a tuple of numbers, which is only to be read."""
    trace = current()
    if type(items) is ListProxy:
        source = source_of(items)
        if type(source.value) is not list or ListProxy._is_changed(items):
            return None
        if not names_of(map(type, source.value[:1])):
            return None
        is_wasteful = is_indexed and not _is_worth_converting(ListProxy._length(items))
        return None if is_wasteful else _table_from_outside(source)
    if not (names := names_of(map(type_of, items))):
        return None
    if are_real(items):
        return PackedList(names, len(items), *constant_buffers(names, items))
    if found := trace.journal.guards.tuples.get(id(items)):
        return _table_from_outside(found[1])
    is_quick = len(items) <= LONG or not trace.flow.is_in_body
    return of_items(names, items, 0) if is_quick else None


def packed_tuple(source: Source) -> Packed | None:
    """The proxy of a long tuple of numbers, unless it is to be read item by item."""
    trace = current()
    if len(source.value) <= LONG or not names_of(map(type, source.value)):
        return None
    if trace.may_roll:
        need_values(UNROLLED)
    if not trace.may_pack:
        return None
    trace.packed_uses += 1
    trace.journal.guards.check("has_type", source, tuple)
    table = _table_from_outside(source)
    return None if table is None else PackedTuple(*table._fields)
