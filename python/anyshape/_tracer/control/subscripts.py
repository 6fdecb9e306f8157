"""Items of lists and tuples, at an index that only a run can tell.

A real list would ask for the value of the index. So a step takes `a[i]` as `subscripted(a)[i]`,
which reads from a table of the numbers in `a`, or makes `a` a packed list.
"""

from __future__ import annotations

from typing import Any

from anyshape._tracer.control import containers
from anyshape._tracer.effects.overlay import Grows
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.trace import current
from anyshape._tracer.values.numbers import SHORT, is_data
from anyshape._tracer.values.packed import is_packed
from anyshape._tracer.values.proxy import Proxy, real_type
from anyshape._tracer.values.symbolic import is_data_dependent


def _is_late(index: object) -> bool:
    return is_data_dependent(index) or is_data(index)


class _Items:
    __slots__ = ("_is_whole_step", "_owner")

    def __init__(self, owner: Any, is_whole_step: bool) -> None:
        self._owner, self._is_whole_step = owner, is_whole_step

    def __getitem__(self, index: object) -> object:
        owner, trace = self._owner, current()
        if not is_packed(owner) and _is_late(index):
            # A copy for each turn would do, but is slow unless it is short or constant.
            is_costly = type(owner) is list and len(owner) > SHORT
            if is_costly and any(issubclass(type(item), Proxy) for item in owner):
                self._pack_before_region([])
            table = trace.vocabulary.table_of(owner, is_indexed=True)
            owner = owner if table is None else table
        if is_packed(owner):
            return owner._item(index, may_be_union=self._is_whole_step)
        return owner[index]

    def __setitem__(self, index: object, value: object) -> None:
        owner = self._owner
        if type(owner) is list and (_is_late(index) or self._changes_type(index, value)):
            self._pack_before_region([value])
            packed = containers.pack(owner, [value])
            owner = owner if packed is None else packed
        owner[index] = value

    def __delitem__(self, index: object) -> None:
        del self._owner[index]

    def _changes_type(self, index: Any, value: object) -> bool:
        """Whether an item would be a union, as after `sums[0] += x[i]`. No real list holds one."""
        owner, trace = self._owner, current()
        may_pack = trace.flow.is_from_before(owner) and trace.vocabulary.can_pack(owner, [value])
        return may_pack and real_type(owner[index]) is not real_type(value)

    def _pack_before_region(self, added: list[object]) -> None:
        owner, trace = self._owner, current()
        if trace.flow.is_from_before(owner) and trace.vocabulary.can_pack(owner, added):
            raise Grows(owner, (added or owner)[-1])


def subscripted(owner: object, is_whole_step: bool = False) -> object:
    """What a step subscripts in place of `owner`. The result of a whole step may be a union."""
    is_sequence = type(owner) in (list, tuple, ListProxy) or is_packed(owner)
    return _Items(owner, is_whole_step) if is_sequence else owner
