"""The proxies of the caller's lists and deques.

A history grows with every call, so the length is guarded only where it must be. `len(xs)`, `xs[0]`,
`xs[-1]` and `xs.append(x)` need no such guard, and anything else works on a copy.
"""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from anyshape._base.originals import np
from anyshape._core import holds_only
from anyshape._tracer.effects.overlay import Grows, Write
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.objects import (
    GuardedProxy,
    is_shared,
    remembered,
    source_of,
    state,
    symbolic_length,
)
from anyshape._tracer.sandbox.scan import instructions_from
from anyshape._tracer.trace import current, need_values, paced, user_frame
from anyshape._tracer.values.numbers import LONG, Size, before_unrolling, pinned
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import int_apply

_NUMBERS = (bool, int, float, complex, np.int64, np.float64)
_LONGEST_SHAPE = 8
_REPLAYED = ("insert", "pop", "reverse", "appendleft", "popleft", "rotate")
"""The methods that move items without looking at them."""


def array_of_numbers(items: Sequence[object]) -> np.ndarray[Any, Any] | None:
    items = items if type(items) is list else list(items)
    return np.array(items) if holds_only(items, _NUMBERS) else None


class _Unread(NamedTuple):
    """An item in the copy that has no guard yet, by its position in the real list."""

    position: int


class _Edits:
    def __init__(self) -> None:
        self.tail: list[object] = []
        """What has been appended, until there is a copy."""
        self.copy: MutableSequence[object] | None = None
        self.is_changed = False


def _edits(view: ListProxy) -> _Edits:
    return remembered(view, ("edits",), _Edits)  # type: ignore[no-any-return]


class ListProxy(GuardedProxy):
    """A list or a deque."""

    __slots__ = ()

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        GuardedProxy.__init__(self, guards, source)
        current().journal.overlay.places.append(lambda: source)

    # Reading

    def _holds(self, kind: type) -> bool:
        """Whether an item is a `kind`. This adds no guard: each item that is used gets its own."""
        edits = _edits(self)
        items = (*source_of(self).value, *edits.tail, *(edits.copy or ()))
        return any(issubclass(type(item), kind) for item in items)

    def _is_convertible(self) -> bool:
        """Whether `_as_array`, followed by `_tail`, has the present items."""
        real, edits = source_of(self).value, _edits(self)
        if current().declaration and array_of_numbers(real) is None:
            # It may hold types, which only a reading of each item can tell.
            return False
        is_nested = bool(real) and type(real[0]) not in _NUMBERS
        if edits.is_changed or (is_nested and current().journal.overlay.has_written_lists):
            is_bounded = getattr(real, "maxlen", None) is not None
            return bool(real and edits.copy is None and not (is_nested or is_bounded))
        return True

    def _is_changed(self) -> bool:
        return _edits(self).is_changed

    def _tail(self) -> list[object]:
        return _edits(self).tail

    def _as_array(self) -> object:
        """The array that each call makes of the real list, so that one plan serves every length."""
        guards, source = state(self)
        array = array_of_numbers(source.value)
        found = partial(guards.fetch, "converted", source, array, source.label, array_of_numbers)
        return remembered(self, ("array",), lambda: guards.admit(found()))

    def _maxlen(self) -> int | None:
        guards, source = state(self)
        if type(source.value) is list:
            return None
        read = partial(attribute, guards, source, "maxlen")
        return remembered(self, ("maxlen",), lambda: pinned(read(), "it bounds a deque"))  # type: ignore[no-any-return]

    def _copy(self) -> Any:
        """The items, as a list or a deque that the trace owns. It guards the length."""
        (guards, source), edits = state(self), _edits(self)
        if edits.copy is None:
            guards.check("length", source, number=len(source.value))
            items = [*map(_Unread, range(len(source.value))), *edits.tail]
            is_list = type(source.value) is list
            edits.copy = items if is_list else deque(items, ListProxy._maxlen(self))
        return edits.copy

    def _length(self) -> Size:
        edits = _edits(self)
        if edits.copy is not None or source_of(self).is_static:
            return len(self)
        length = symbolic_length(self) + len(edits.tail)
        bound = ListProxy._maxlen(self) if edits.tail else None
        return length if bound is None else int_apply("min", length, bound)

    def __len__(self) -> int:
        return len(ListProxy._copy(self))

    def __bool__(self) -> bool:
        return ListProxy._length(self) != 0

    def _original(self, index: int) -> object:
        """An item of the real list. A call whose list is too short for it misses."""
        guards, source = state(self)
        action, label = "item" if index >= 0 else "item_from_end", f"{source.label}[{index}]"
        found = partial(guards.fetch, action, source, source.value[index], label, number=abs(index))
        return remembered(self, index, lambda: guards.admit(found()))

    def _read(self, item: object) -> object:
        return ListProxy._original(self, item.position) if type(item) is _Unread else item

    def _items(self) -> list[object]:
        return [ListProxy._read(self, item) for item in ListProxy._copy(self)]

    def _slice(self, cut: slice) -> object:
        """A slice of a long list, as `tokens[-8:]`, is taken by each call, whatever the length."""
        (guards, source), edits = state(self), _edits(self)
        cut = _pinned_slice(cut)
        start, stop, step = ends = cut.start, cut.stop, cut.step
        # A short list is more likely a shape, and a whole copy is made in order to be changed.
        is_long = len(source.value) > _LONGEST_SHAPE and not (start is stop is None)
        is_end = stop is step is None and type(start) is int and start < 0
        if not is_long or source.is_static or edits.copy is not None or (edits.tail and not is_end):
            return [ListProxy._read(self, item) for item in ListProxy._copy(self)[cut]]
        take = operator.itemgetter(cut)
        text = ":".join("" if end is None else str(end) for end in ends).removesuffix(":")
        label = f"{source.label}[{text}]"
        part = guards.admit(guards.fetch("converted", source, take(source.value), label, take))
        return take([*part, *edits.tail]) if edits.tail else part

    def __getitem__(self, index: Any) -> Any:
        source, edits = source_of(self), _edits(self)
        if type(index) is slice and type(source.value) is list:
            return ListProxy._slice(self, index)
        index, length = _position(index), len(source.value)
        if edits.copy is None and not source.is_static:
            bound = ListProxy._maxlen(self) if edits.tail else None
            if 0 <= index < length and bound is None:
                return ListProxy._original(self, index)
            if -length - len(edits.tail) <= index < 0 and (bound is None or -index <= bound):
                before = index + len(edits.tail)
                return ListProxy._original(self, before) if before < 0 else edits.tail[index]
        return ListProxy._read(self, ListProxy._copy(self)[index])

    def __iter__(self) -> Iterator[Any]:
        real = source_of(self).value
        if type(real) is list and len(real) > LONG and type(real[0]) in _NUMBERS:
            before_unrolling(len(real))
        # The copy's own iterator, which sees what is appended on the way as the real one would.
        copy = ListProxy._copy(self)
        turns = itertools.chain(paced(range(len(copy))), itertools.count())
        return ListProxy._reading(self, (item for item, _ in zip(copy, turns, strict=False)))

    def _reading(self, items: Iterator[object]) -> Iterator[Any]:
        for item in items:
            yield ListProxy._read(self, item)
            if type(self) is not ListProxy:
                # It has become a run-time list, which the copy does not follow.
                need_values(f"`{source_of(self).label}` grows while a loop goes over it")

    def __eq__(self, other: object) -> bool:
        if type(other) in (str, bytes, type(None)):
            return False
        return ListProxy._items(self) == _own_list(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: object) -> Any:
        return ListProxy._items(self) + _own_list(self, other)

    def __radd__(self, other: object) -> Any:
        # Python asks this for `other += self` too, which must extend `other` itself.
        frame = user_frame()
        if frame is None or next(instructions_from(frame, frame.f_lasti)).argrepr != "+":
            return NotImplemented if type(other) is list else GuardedProxy._refuse(self)
        return _own_list(self, other) + ListProxy._items(self)

    # Writing

    def _note(self, how: Callable[..., object], *arguments: object) -> None:
        journal = current().journal
        if current().scope.parent:
            raise Grows(self, arguments[-1] if arguments else None)
        journal.write(source_of(self).label, Write(how, (self, *arguments)))
        journal.overlay.is_written = journal.overlay.has_written_lists = True
        _edits(self).is_changed = True

    def _append(self, item: object, /) -> None:
        ListProxy._note(self, GuardedProxy._real_type(self).append, item)  # type: ignore[attr-defined]
        edits = _edits(self)
        (edits.tail if edits.copy is None else edits.copy).append(item)

    def _extend(self, items: Iterable[object], /) -> None:
        for item in ListProxy._items(self) if items is self else items:
            ListProxy._append(self, item)

    def __iadd__(self, other: object) -> Any:
        ListProxy._extend(self, cast(Iterable[object], other))
        return self

    def _clear(self) -> None:
        kind, edits = GuardedProxy._real_type(self), _edits(self)
        if edits.copy is None:
            edits.copy = [] if kind is list else deque(maxlen=ListProxy._maxlen(self))
        edits.copy.clear()
        ListProxy._note(self, kind.clear)  # type: ignore[attr-defined]

    def _replay(self, name: str, /, *args: object) -> object:
        """Calls a method on the copy now, and on the real list when the plan runs."""
        if args and name != "appendleft":
            args = (_position(args[0]), *args[1:])
        if name not in ("appendleft", "reverse"):
            _refuse_in_region(self)
        result = getattr(ListProxy._copy(self), name)(*args)
        ListProxy._note(self, getattr(GuardedProxy._real_type(self), name), *args)
        return ListProxy._read(self, result)

    def __setitem__(self, index: object, value: Any) -> None:  # type: ignore[override]
        if type(index) is slice:
            # A tuple, since the list that is assigned may change before the write is committed.
            index, value = _pinned_slice(index), tuple(value)
        elif is_shared(self, value) and self[index] is value:
            return
        else:
            index = _position(index)
        _refuse_in_region(self)
        ListProxy._copy(self)[index] = value
        ListProxy._note(self, operator.setitem, index, value)

    def __delitem__(self, index: object) -> None:  # type: ignore[override]
        index = _pinned_slice(index) if type(index) is slice else _position(index)
        _refuse_in_region(self)
        del ListProxy._copy(self)[index]
        ListProxy._note(self, operator.delitem, index)

    def _attribute(self, name: str) -> Any:
        kind = GuardedProxy._real_type(self)
        if not hasattr(kind, name):
            return MISSING
        if name == "maxlen":
            return ListProxy._maxlen(self)
        if name in ("append", "extend", "clear"):
            return partial(getattr(ListProxy, f"_{name}"), self)
        if name in _REPLAYED:
            return partial(ListProxy._replay, self, name)
        if name in ("count", "index") or (name == "copy" and kind is list):
            return lambda *args: getattr(ListProxy._items(self), name)(*args)
        if name == "remove":
            return lambda item, /: ListProxy.__delitem__(self, ListProxy._items(self).index(item))
        return GuardedProxy._write(self)


def _refuse_in_region(view: ListProxy) -> None:
    """A run-time list could not do it either, so the list stays as it is for an unrolled loop."""
    if current().scope.parent:
        need_values(f"an item of `{source_of(view).label}` is replaced, inserted or removed")


def _position(index: object) -> int:
    return operator.index(pinned(index, "it picks an item of a list"))


def _pinned_slice(cut: slice) -> slice:
    return slice(*(pinned(end, "it slices a list") for end in (cut.start, cut.stop, cut.step)))


def _own_list(view: ListProxy, other: Any) -> list[object]:
    """The other operand of an operator on `view`, as a list that the trace owns."""
    if real_type(view) is not list or real_type(other) is not list:
        GuardedProxy._refuse(view)
    return list(other)
