"""Lists of arrays that a loop builds, as the rows of one buffer.

`states.append(y)` must be an operation of the graph for a derivative to pass through it, or for the
graph to be saved. It copies `y`, which is right only if nothing writes to that later. Only the
transforms and `trace` check this (`Flow.frozen`), so `jit` keeps a real list.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import allocated, copied, narrowed, reshaped
from anyshape._ops.python import lists, packed
from anyshape._ops.python.buffers import names_of, type_of
from anyshape._tracer.effects.overlay import Grows
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.packed import Packed
from anyshape._tracer.values.symbolic import expect, is_data_dependent
from anyshape._tracer.values.wrappers import Call, Derivation


class _Rows(NamedTuple):
    dtype: DType
    rank: int
    is_exact: bool
    """Whether each item is an array of this dtype. Otherwise they can be stacked, but not read."""


def _is_declared() -> bool:
    declaration = current().declaration
    return bool(declaration and declaration.check_rows)


def _packs_rows() -> bool:
    return current().flow.has_exit or _is_declared()


def _shape(item: Any) -> tuple[Size, ...]:
    return item.shape if type(item) is TracedArray else (len(item),)


def _rows_of(items: Sequence[Any]) -> _Rows | None:
    """The format for these items, if each is an array or a flat sequence of numbers."""
    dtypes: list[Any] = []
    for item in items:
        if type(item) is TracedArray and item.ndim:
            dtypes.append(item.dtype)
        elif type(item) in (tuple, list) and item and names_of(map(type_of, item)):
            dtypes += map(np.dtype, map(type_of, item))
        else:
            return None
    if len(ranks := {len(_shape(item)) for item in items}) != 1:
        return None
    is_exact = len(set(dtypes)) == 1 and all(type(item) is TracedArray for item in items)
    return _Rows(np.result_type(*dtypes), ranks.pop(), is_exact)


def rows_as_list(length: int, buffer: np.ndarray[Any, Any]) -> list[object]:
    return [row.copy() for row in buffer[:length]]


def _joined(stack: TracedArray, axis: Any = 0) -> TracedArray:
    axis = range(stack.ndim - 1)[axis]
    moved = stack.transpose(*range(1, axis + 1), 0, *range(axis + 1, stack.ndim))
    sizes = moved.shape
    return copied(
        reshaped(moved, (*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :]))
    )


def _stacked(stack: TracedArray, axis: Any = 0) -> TracedArray:
    axis = range(stack.ndim)[axis]
    return copied(stack.transpose(*range(1, axis + 1), 0, *range(axis + 1, stack.ndim)))


_JOINS: dict[object, Callable[..., TracedArray]] = {
    np.stack: _stacked,
    np.concatenate: _joined,
    np.vstack: lambda stack: _joined(stack) if stack.ndim > 2 else _stacked(stack),
    np.hstack: lambda stack: _joined(stack, int(stack.ndim > 2)),
    np.column_stack: lambda stack: _joined(stack, 1) if stack.ndim > 2 else _stacked(stack, 1),
}


class PackedRows(packed.PackedList):
    __slots__ = ()

    def _view(self) -> TracedArray:
        return self._views()[0]

    def _derivation(self) -> Derivation:
        # The items of a real list may be arrays that are returned under other names too.
        is_result = _is_declared() and not current().journal.recipe.makes_functions
        if is_result or not self._fields[0].is_exact:
            self._refuse()
        return rows_as_list, super()._derivation()[1][1:]

    def _item(self, index: object, *, may_be_union: bool) -> object:
        if type(index) is slice:
            rows = self._view()[index]
            return PackedRows(self._fields[0], rows.shape[0], copied(rows))
        return super()._item(index, may_be_union=may_be_union)

    def _read(self, elements: Sequence[TracedArray], *, may_be_union: bool) -> object:
        if not self._fields[0].is_exact:
            self._refuse()
        return TracedArray(copied(elements[0]).node, elements[0].dtype, is_writable=False)

    def _copy(self) -> PackedRows:
        return PackedRows(self._fields[0], self._length(), copied(self._view()))

    def _stack(self) -> TracedArray:
        """NumPy treats a list with no items in another way."""
        return self._view() if expect(self._length(), "gt", 0) else self._refuse()

    def _folded(self, fold: Callable[..., object]) -> Any:
        is_plain = fold is sum and self._fields[0].is_exact and self._fields[0].dtype.kind in "fc"
        return self._stack().sum(0) if is_plain else self._refuse()

    def _make(self, call: Call) -> Any:
        if call.real is len:
            return self._length()
        if not (call.args and call.args[0] is self):
            self._refuse()
        if (
            call.real in _JOINS
            and call.kwargs.keys() <= {"axis"}
            and None not in call.kwargs.values()
        ):
            return _JOINS[call.real](self._stack(), *call.args[1:2], **call.kwargs)
        if not lists.converts_first(call):
            self._refuse()
        return call._replace(args=[copied(self._stack()), *call.args[1:]]).lower()

    def _prepare(self, *items: object) -> None:
        trace, old = current(), self._fields[0]
        trace.packed_uses += 1
        added = _rows_of(items) if items else old
        if trace.journal.recipe.has_made(self) or not _packs_rows():
            self._refuse()
        if added is None or added.rank != old.rank:
            self._refuse()
        is_exact = old.is_exact and added.is_exact and old.dtype == added.dtype
        if (new := _Rows(np.result_type(old.dtype, added.dtype), old.rank, is_exact)) != old:
            if trace.flow.is_from_before(self._fields):
                raise Grows(self, items[0])
            self._fields[::2] = new, self._buffers[0].astype(new.dtype)

    def _extend(self, items: Any, /) -> None:
        if type(items) not in (list, tuple):
            self._refuse()
        self._prepare(*items)
        rows, sizes = [*map(as_operand, items)], self._buffers[0].shape[1:]
        pairs = (pair for row in rows for pair in zip(row.shape, sizes, strict=True))
        if not all(expect(a, "eq", b) for a, b in pairs):
            self._refuse()
        start = self._lengthen(len(rows))
        for offset, row in enumerate(rows):
            current().flow.frozen.add(row.node)
            narrowed(self._buffers[0], 0, start + offset, 1).assign(row.node)

    def _refuse_change(self, *args: object) -> None:
        self._refuse()

    __setitem__ = __radd__ = _refuse_change  # type: ignore[assignment]


def can_pack(items: Any, added: Sequence[object]) -> bool:
    """Whether `items` is a list of the trace's own that can be packed, and then take `added`."""
    trace = current()
    if not (trace.may_pack and type(items) is list) or trace.journal.recipe.has_made(items):
        return False
    if names_of(map(type_of, both := [*items, *added])):
        return True
    is_wanted = _packs_rows() and _rows_of(both) is not None
    return is_wanted and not any(map(is_data_dependent, _shape(both[0])))


def packed_list(items: Any, added: Sequence[object]) -> Packed:
    """What takes the place of a list that `can_pack`. One that is packed already is widened."""
    current().packed_uses += 1
    if type(items) is not list:
        items._prepare(*added)
        return items  # type: ignore[no-any-return]
    both = [*items, *added]
    if (rows := _rows_of(both)) is None:
        return packed.of_items(names_of(map(type_of, both)), items, packed.ROOM)
    new = PackedRows(rows, 0, allocated([len(items), *_shape(both[0])], rows.dtype))
    new._extend(items)
    return new
