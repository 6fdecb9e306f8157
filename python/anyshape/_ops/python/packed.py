"""Lists of numbers that a loop builds or changes, as ordinary operations on arrays.

`items.append(x)` is `if n == len(buffer): buffer = longer(buffer)`, a store, and `n += 1`. The real
list is made only for a snapshot, or when it is returned or stored, and may not change after that.

Whatever such a list cannot do exactly abandons the trace, which is then made again with no packing.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import BOOL, FLOAT64, INT64, as_operand, constant, converted
from anyshape._ops.lowering.views import allocated, copied, iota, narrowed
from anyshape._ops.python import lists
from anyshape._ops.python.buffers import (
    TAG,
    Format,
    format_of,
    names_of,
    to_buffer,
    to_list,
    type_of,
)
from anyshape._ops.records import Function
from anyshape._tracer.control import regions
from anyshape._tracer.control.forms import Union, kind_of, node_of, tag_of
from anyshape._tracer.effects.overlay import Grows
from anyshape._tracer.sandbox.scan import instructions_from
from anyshape._tracer.sandbox.special import OPERATORS
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import build, current, need_values, user_frame
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, as_size
from anyshape._tracer.values.packed import Packed, PackedMethod
from anyshape._tracer.values.proxy import Proxy, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import (
    expect,
    int_apply,
    is_certain,
    to_sym,
)
from anyshape._tracer.values.wrappers import Call, Derivation

ROOM = 128
"""The spare capacity of a new buffer, so that a short list never has to move."""
_GROWTH = 4
"""Pages that are never touched cost nothing, and Python itself takes 32 bytes or more an item."""
_LADDER = tuple(map(np.dtype, (bool, int, float, complex)))
"""NumPy makes an array of any mixture of these in the last that is there."""
_METHODS = ("append", "clear", "copy", "extend", "pop", "reverse")


def _refuse(*args: object) -> NoReturn:
    need_values("a list of numbers is used in a way that needs the real list")


def _ask_for_item_steps() -> None:
    """Starts the trace over with each `items[i]` as a step, whose result may be a union."""
    trace, frame = current(), user_frame()
    if not trace.has_item_steps and frame and trace.flow.is_step(frame):
        trace.needs_item_steps = True
        need_values("the type of an item of a list depends on the index")


def _zero(dtype: DType) -> Node:
    return constant(dtype.type(0)).node


def _nodes(form: Format, item: object) -> list[Node]:
    """What each buffer holds for `item`."""
    kind = type_of(item)
    own = form.buffer_of(kind)
    nodes = [node_of(item, x) if i == own else _zero(x) for i, x in enumerate(form.dtypes)]
    return [*nodes, constant(TAG.type(form.types.index(kind))).node] if form.is_mixed else nodes


def _element(buffer: TracedArray, position: Size) -> TracedArray:
    """A view of one element or row, with no guard."""
    sizes = [*map(to_sym, buffer.shape[1:])]
    others = [(0, 1, axis) for axis in range(len(sizes))]
    return buffer.viewed(build().view(buffer.node, [(to_sym(position), 0, None), *others], sizes))


def _moved(buffer: TracedArray, length: Size, capacity: Size) -> TracedArray:
    longer = allocated([capacity, *buffer.shape[1:]], buffer.dtype)
    narrowed(longer, 0, 0, length).assign(narrowed(buffer, 0, 0, length).node)
    return longer


def _is_equal(tags: TracedArray, tag: int) -> Node:
    return build().map("equal", [tags.node, constant(TAG.type(tag)).node], BOOL)


def checked_on_list(name: str, model: Any, args: Any, names: str, *parts: Any) -> Any:
    """`checked_fold` or `checked_join` of a packed list."""
    items = to_list(names, *parts)
    if name in ("sum", "min", "max"):
        return lists.checked_fold(name, items, args[0], model)
    return lists.checked_join(name, model, items, *args)


def _converts_all(call: Call) -> bool:
    """Whether `call` begins by making an array of each list of numbers that it is given."""
    real, (first, *others) = call.real, call.args or [None]
    if type(real) is str:
        # A NumPy scalar times a list may repeat the list.
        is_operator = real in OPERATORS or real.replace("__i", "__", 1) in OPERATORS
        return is_operator and not first.is_scalar
    if type(real) is np.ufunc or real is np.dot:
        return len(call.args) == getattr(real, "nin", 2) and not call.kwargs
    is_join = any(real is each for each in (*lists.JOINS, np.array, np.asarray))
    is_flat = type(first) in (list, tuple) and all(type(x) not in (list, tuple) for x in first)
    return is_join and is_flat and not others and call.kwargs.keys() <= {"axis"}


def _is_at(operator: str) -> bool:
    """Whether the present step itself is at this operator. `a += b` would ask as `a + b` does."""
    if not ((frame := user_frame()) and current().flow.is_step(frame)):
        return False
    return next(instructions_from(frame, frame.f_lasti)).argrepr == operator


class PackedList(Packed):
    __slots__ = ()

    @property
    def _format(self) -> Format:
        return format_of(self._fields[0])

    @property
    def _buffers(self) -> list[TracedArray]:
        return self._fields[2:]

    def _length(self) -> Size:
        trace, length = current(), self._fields[1]
        trace.packed_uses += 1
        if type(length) is not int:
            trace.flow.regions.given(to_sym(length), "ge", 0)
        return length  # type: ignore[no-any-return]

    def _views(self) -> list[TracedArray]:
        """The parts of the buffers that are in use."""
        return [narrowed(buffer, 0, 0, self._length()) for buffer in self._buffers]

    def _derivation(self) -> Derivation:
        trace = current()
        trace.packed_uses += 1
        # Each turn or arm would make a real list of its own.
        if trace.flow.is_from_before(self._fields) and not trace.journal.recipe.makes_functions:
            _refuse()
        return to_list, self._fields

    # Reading

    def __bool__(self) -> bool:
        return bool(self._length() != 0)

    def _elements(self, index: object) -> list[TracedArray]:
        """A view of each buffer at `index`, which is guarded to be in range."""
        subscript = [to_sym(index)]
        return [view.viewed(build().index(view.node, subscript)) for view in self._views()]

    def _item(self, index: object, *, may_be_union: bool) -> object:
        if type(index) is slice:
            return _of_arrays(self._fields[0], [view[index] for view in self._views()])
        return self._read(self._elements(index), may_be_union=may_be_union)

    def _item_of_turn(self, position: Size) -> object:
        return self._read([_element(each, position) for each in self._buffers], may_be_union=True)

    def _read(self, elements: Sequence[TracedArray], *, may_be_union: bool) -> object:
        """The item that `elements` hold. Unless it may be a union, the newest type is expected."""
        form, found = self._format, [copied(each, "K") for each in elements]

        def as_type(kind: type) -> object:
            value = found[form.buffer_of(kind)]
            scalar = TracedArray(value.node, value.dtype, is_scalar=True)
            current().has_bools_of_data |= kind is bool
            return scalar if issubclass(kind, np.generic) else TracedNumber.of_scalar(scalar)

        if not (form.is_mixed and may_be_union):
            if form.is_mixed:
                _ask_for_item_steps()
                current().flow.regions.guard(_is_equal(found[-1], len(form.types) - 1))
            return as_type(form.types[-1])
        tags = [tag_of(kind_of(kind(0)).key) for kind in form.types]
        tag = build().int_value(tags[0])
        for own, other in [*enumerate(tags)][1:]:
            choice = [_is_equal(found[-1], own), build().int_value(other), tag]
            tag = build().map("where", choice, INT64)
        return Union(tag, dict(zip(tags, map(as_type, form.types), strict=True)))

    def __getitem__(self, index: object) -> object:
        return self._item(index, may_be_union=False)

    def __iter__(self) -> Iterator[object]:
        for position in itertools.count():
            if type(length := self._length()) is not int:
                _refuse()
            if position >= length:
                return
            yield self[position]

    def _copy(self) -> PackedList:
        return _of_arrays(self._fields[0], self._views())

    def _on_host(self, name: str, args: Sequence[object], model: Any) -> Any:
        given = [name, np.asarray(model), args, self._fields[0], self._length(), *self._buffers]
        return lists.read(checked_on_list, given, {}, model)

    def _folded(self, fold: Callable[..., object]) -> Any:
        """`sum(self)`, `min(self)` or `max(self)`."""
        types = self._format.types
        model = fold([kind(0) for kind in (types if fold is sum else types[-1:])])
        if fold is sum and current().flow.has_exit and type(model) in (float, np.float64):
            # A derivative cannot pass through the host's list.
            return self._array(FLOAT64).sum()
        return self._on_host(fold.__name__, [type(model)], model)

    def _array(self, *asked: DType) -> TracedArray:
        """`np.array(self, *asked)`."""
        form, views = self._format, self._views()
        model = np.array([kind(0) for kind in form.types], *asked)
        dtype = model.dtype
        is_plain = form.dtypes == (dtype,) or (
            all(each in _LADDER for each in (dtype, *form.dtypes))
            and all(np.can_cast(each, dtype) for each in form.dtypes)
        )
        if not is_plain:
            return as_operand(self._on_host("array", asked, model))
        # With no items, or none of the widest type, NumPy would choose another dtype.
        widest = [tag for tag, kind in enumerate(form.types) if np.dtype(kind) == dtype]
        if not asked and len(form.dtypes) > 1:
            tests = (TracedArray(_is_equal(views[-1], tag), BOOL).any() for tag in widest)
            current().flow.regions.guard(functools.reduce(lambda a, b: a | b, tests).node)
        elif not asked and dtype != FLOAT64 and not expect(self._length(), "gt", 0):
            _refuse()
        node = converted(views[0], dtype)
        for tag, kind in enumerate(form.types):
            if position := form.buffer_of(kind):
                choice = [_is_equal(views[-1], tag), converted(views[position], dtype), node]
                node = build().map("where", choice, dtype)
        return copied(TracedArray(node, dtype))

    def _takes(self, call: Call) -> bool:
        return call.real is not hasattr

    def _make(self, call: Call) -> Any:
        if call.real is len:
            return self._length()
        if call.real is copy.copy:
            return self._copy()
        if call.real == "__getitem__" and call.args[1] is self and self._format.dtypes == (INT64,):
            return call._replace(args=[call.args[0], self._array(INT64)]).lower()
        if _converts_all(call):
            return call.mapped(lambda x: x._array() if type(x) is PackedList else x).lower()
        if not (lists.converts_first(call) and call.args and call.args[0] is self):
            _refuse()
        return call._replace(args=[self._array(*lists.asked_dtype(call)), *call.args[1:]]).lower()

    # Changing

    def _prepare(self, *items: object) -> None:
        """Makes the list ready to change, and to take `items`."""
        trace = current()
        trace.packed_uses += 1
        if trace.journal.recipe.has_made(self):
            _refuse()
        for item in items:
            if type_of(item) not in self._format.types:
                if trace.flow.is_from_before(self._fields):
                    raise Grows(self, item)
                self._widen(type_of(item))

    def _widen(self, kind: type) -> None:
        old, capacity = self._format, self._buffers[0].shape[0]
        if not (names := names_of([*old.types, kind])) or current().journal.recipe.has_made(self):
            _refuse()

        def zeros(dtype: DType) -> TracedArray:
            (buffer := allocated([capacity], dtype)).assign(_zero(dtype))
            return buffer

        values, tags = self._buffers[: len(old.dtypes)], self._buffers[len(old.dtypes) :]
        values += map(zeros, format_of(names).dtypes[len(values) :])
        self._fields[:] = [names, self._fields[1], *values, *(tags or [zeros(TAG)])]

    def __setitem__(self, index: object, item: object) -> None:
        if type(index) is slice:
            _refuse()
        self._prepare(item)
        for node, element in zip(_nodes(self._format, item), self._elements(index), strict=True):
            element.assign(node)

    def _lengthen(self, count: Size) -> Size:
        """Makes room for `count` more items, and returns the position of the first."""
        start, capacity = self._length(), self._buffers[0].shape[0]
        end = int_apply("add", start, count)

        def moved() -> list[TracedArray]:
            larger = int_apply("max", int_apply("mul", end, _GROWTH), ROOM)
            return [_moved(buffer, start, larger) for buffer in self._buffers]

        if is_certain(end, "gt", capacity) or is_certain(start, "eq", capacity):
            self._fields[2:] = moved()
        elif not is_certain(end, "le", capacity):
            sizes = [build().int_value(to_sym(size)) for size in (end, capacity)]
            is_full = build().map("greater", sizes, BOOL)
            self._fields[2:] = regions.replaced_if(is_full, moved, self._buffers)
        self._fields[1] = end
        return start

    def _append(self, item: object, /) -> None:
        self._extend([item])

    def _extend(self, items: Any, /) -> None:
        if type(items) is TracedArray and items.ndim == 1:
            items = PackedList(names_of([items.dtype.type]) or _refuse(), items.shape[0], items)
        if issubclass(type(items), PackedList):
            return self._extend_packed(items)
        if real_type(items) not in (list, tuple, range):
            # A generator may look at the list as it grows.
            for item in items:
                self._append(item)
            return None
        items = [*items]
        self._prepare(*items)
        # Any guard must come before the list changes.
        rows = [_nodes(self._format, item) for item in items]
        start = self._lengthen(len(rows))
        for offset, nodes in enumerate(rows):
            for buffer, node in zip(self._buffers, nodes, strict=True):
                _element(buffer, int_apply("add", start, offset)).assign(node)
        return None

    def _extend_packed(self, other: PackedList) -> None:
        if other is self or other._format.is_mixed:
            _refuse()
        (kind,), (values,), count = other._format.types, other._views(), other._length()
        self._prepare(kind(0))
        nodes = _nodes(self._format, kind(0))
        nodes[self._format.buffer_of(kind)] = values.node
        start = self._lengthen(count)
        for buffer, node in zip(self._buffers, nodes, strict=True):
            narrowed(buffer, 0, start, count).assign(node)

    def __iadd__(self, items: object) -> PackedList:
        # NumPy would take `items += array` for a sum.
        if real_type(items) not in (list, tuple):
            _refuse()
        self._extend(items)
        return self

    def __add__(self, items: object) -> object:
        return self._copy().__iadd__(items) if real_type(items) is list else self._operate(items)

    def __radd__(self, items: Any) -> PackedList:
        if not (type(items) is list and _is_at("+")):
            _refuse()
        names = names_of([*map(type_of, items), *self._format.types]) or _refuse()
        return of_items(names, items, 0).__iadd__(self)

    def _clear(self) -> None:
        self._prepare()
        self._fields[1] = 0

    def _reverse(self) -> None:
        self._prepare()
        for view in self._views():
            view.assign(copied(view[::-1]).node)

    def _call(self, method: str, /, *args: object, may_be_union: bool = False) -> object:
        if method != "pop":
            return getattr(self, f"_{method}")(*args)
        if args and not (len(args) == 1 and type(args[0]) is int and args[0] == -1):
            _refuse()
        self._prepare()
        item = self._item(-1, may_be_union=may_be_union)
        self._fields[1] = int_apply("sub", self._length(), 1)
        return item

    def __getattr__(self, name: str) -> PackedMethod:
        current().packed_uses += 1
        return PackedMethod(self, name) if name in _METHODS else _refuse()

    def _operate(self, other: object = None) -> object:
        """Leaves an operator to an array, as a real list does."""
        return NotImplemented if type(other) is TracedArray and other.ndim else self._refuse()

    def _refuse(self, *args: object) -> NoReturn:
        current().packed_uses += 1
        _refuse()

    __imul__ = __delitem__ = __len__ = __reversed__ = _refuse


for _name in {*OPERATORS} - {*vars(PackedList)}:
    setattr(PackedList, _name, PackedList._operate)


def _of_arrays(names: str, arrays: Sequence[TracedArray]) -> PackedList:
    return PackedList(names, arrays[0].shape[0], *map(copied, arrays))


def are_real(items: Iterable[object]) -> bool:
    return not any(issubclass(type(item), Proxy) for item in items)


def constant_buffers(names: str, items: Sequence[object]) -> list[TracedArray]:
    dtypes = format_of(names).buffers
    arrays: list[Any] = [to_buffer(names, position, items) for position in range(len(dtypes))]
    return [TracedArray(build().constant(array), array.dtype) for array in arrays]


def of_items(names: str, items: Sequence[object], room: int) -> PackedList:
    dtypes = format_of(names).buffers
    if len(items) > 1 and are_real(items):
        moved = (_moved(x, len(items), len(items) + room) for x in constant_buffers(names, items))
        return PackedList(names, len(items), *moved)
    new = PackedList(names, 0, *(allocated([len(items) + room], dtype) for dtype in dtypes))
    new._extend(items)
    return new


def has_late_length(value: object) -> bool:
    """Whether `value` is a sequence whose items Python cannot go over in a trace."""
    return issubclass(type(value), PackedList | lists.RunTimeList)


def listed(items: Any) -> Packed | None:
    """`list(items)`, if they are numbers and their count is not constant."""
    trace = current()
    if type(items) is PackedList:
        return items._copy()
    if not trace.may_pack:
        return None
    if type(items) is TracedRange and type(count := items._length()) is not int:
        names, vector = "int", iota(count) * items.step + items.start
    elif type(items) is TracedArray and items.ndim == 1 and type(items.shape[0]) is not int:
        names, vector = names_of([items.dtype.type]), items
    else:
        return None
    trace.packed_uses += 1
    return _of_arrays(names, [vector]) if names else None


def repeated(items: list[object], count: Any) -> object:
    """`items * count` for a list of one number, or else `NotImplemented`."""
    is_packable = current().may_pack and names_of(map(type_of, items))
    if not (len(items) == 1 and is_packable and real_type(count) is int and _is_at("*")):
        return NotImplemented
    current().packed_uses += 1
    length, dtype = int_apply("max", as_size(count), 0), np.dtype(kind := type_of(items[0]))
    (buffer := allocated([length], dtype)).assign(node_of(items[0], dtype))
    return PackedList(names_of([kind]), length, buffer)


RECORDS = (Function(checked_on_list),)
