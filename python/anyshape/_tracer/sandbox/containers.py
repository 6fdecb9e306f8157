"""The proxies of the caller's lists, dicts and sets."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._core import holds_only
from anyshape._tracer.sandbox.guards import MISSING
from anyshape._tracer.sandbox.objects import (
    EnumMember,
    GuardedProxy,
    is_shared,
    remembered,
    source_of,
    state,
)
from anyshape._tracer.sandbox.scan import instructions_from
from anyshape._tracer.trace import abandon, paced, user_frame
from anyshape._tracer.values.numbers import A_KEY, Size, pinned
from anyshape._tracer.values.symbolic import expect

_NUMBERS = (bool, int, float, complex, np.int64, np.float64)
_LONGEST_SHAPE = 8


def _array_of_numbers(items: list[Any]) -> np.ndarray[Any, Any] | None:
    return np.array(items) if holds_only(items, _NUMBERS) else None


def _held_length(view: GuardedProxy) -> int:
    """The length of a container, to which later calls are held."""
    guards, source = state(view)
    remembered(view, ("length",), lambda: guards.check("length", source, number=len(source.value)))
    return len(source.value)


class ListProxy(GuardedProxy):
    __slots__ = ()

    def _holds(self, kind: type) -> bool:
        """Whether an item is a `kind`. This adds no guard: each item that is used gets its own."""
        return any(issubclass(type(item), kind) for item in source_of(self).value)

    def _as_array(self) -> Any:
        """The array that each call makes of an argument, so that one plan serves every length."""
        guards, source = state(self)
        array = _array_of_numbers(source.value)
        found = partial(guards.fetch, "converted", source, array, source.label, _array_of_numbers)
        return remembered(self, ("array",), lambda: guards.admit(found()))

    def _is_data(self) -> bool:
        """Whether it is an argument that holds numbers, and so is likely to change in length."""
        source = source_of(self)
        is_data = source.is_argument and not source.is_static and bool(source.value)
        return is_data and type(source.value[0]) in _NUMBERS

    def _length(self) -> Size:
        """`len(self)`, which is symbolic for a list of numbers."""
        if not ListProxy._is_data(self):
            return len(self)
        guards, source = state(self)
        found = partial(
            guards.fetch, "length_of", source, len(source.value), f"len({source.label})"
        )
        length: Size = remembered(self, ("length_of",), lambda: guards.admit(found()))
        expect(length, "ge", 0)
        return length

    def __len__(self) -> int:
        return _held_length(self)

    def _item(self, index: int) -> Any:
        """An item that exists. A call whose list is too short for it finds nothing, and misses."""
        guards, source = state(self)
        action, label = "item" if index >= 0 else "item_from_end", f"{source.label}[{index}]"
        found = partial(guards.fetch, action, source, source.value[index], label, number=abs(index))
        return remembered(self, index, lambda: guards.admit(found()))

    def _part(self, cut: slice) -> Any:
        """A slice that each call takes for itself, as in `tokens[-8:]`, whatever the length."""
        guards, source = state(self)
        ends = [pinned(end, "it slices a list") for end in (cut.start, cut.stop, cut.step)]
        take = operator.itemgetter(slice(*ends))
        text = ":".join("" if end is None else str(end) for end in ends).removesuffix(":")
        label = f"{source.label}[{text}]"
        return guards.admit(guards.fetch("converted", source, take(source.value), label, take))

    def __getitem__(self, index: Any) -> Any:
        length = len(source_of(self).value)
        # A short list is more likely a shape, and a whole copy is made in order to be changed.
        is_long = ListProxy._is_data(self) and length > _LONGEST_SHAPE
        if is_long and type(index) is slice and not (index.start is index.stop is None):
            return ListProxy._part(self, index)
        if type(index) is not slice:
            index = operator.index(pinned(index, "it picks an item of a list"))
            if ListProxy._is_data(self) and -length <= index < length:
                return ListProxy._item(self, index)
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [ListProxy._item(self, i) for i in chosen]
        return ListProxy._item(self, chosen)

    def __setitem__(self, index: Any, value: object) -> None:  # type: ignore[override]
        if not (is_shared(self, value) and self[index] is value):
            GuardedProxy._write(self)

    def __iter__(self) -> Iterator[Any]:
        return map(partial(ListProxy._item, self), paced(range(len(self))))

    def __bool__(self) -> bool:
        return ListProxy._length(self) != 0

    def __eq__(self, other: Any) -> bool:
        return bool(self[:] == _own_list(self, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Any:
        return self[:] + _own_list(self, other)

    def __radd__(self, other: Any) -> Any:
        # Python asks this for `other += self` too, which must extend `other` itself.
        frame = user_frame()
        if frame is None or next(instructions_from(frame, frame.f_lasti)).argrepr != "+":
            return NotImplemented if type(other) is list else GuardedProxy._refuse(self)
        return _own_list(self, other) + self[:]

    def _attribute(self, name: str) -> Any:
        if name in ("copy", "count", "index"):
            return getattr(self[:], name)
        return GuardedProxy._write(self) if hasattr(list, name) else MISSING


def _own_list(view: ListProxy, other: Any) -> Any:
    """The other operand of an operator on `view`, as a list that the trace owns."""
    if type(other) not in (list, ListProxy):
        GuardedProxy._refuse(view)
    return other[:]


def _is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return type(key) in (str, int, bool, bytes, type(None))


def _pinned_key(key: Any) -> Any:
    return tuple(map(_pinned_key, key)) if type(key) is tuple else pinned(key, A_KEY)


def _typed(keys: Iterable[Any]) -> tuple[Any, ...]:
    """`keys` in a form where `(1, 2)` does not equal `(1.0, 2)`."""
    return tuple((type(key), _typed(key) if type(key) is tuple else key) for key in keys)


class DictProxy(GuardedProxy):
    """A dict, or one of the kinds in `collections`."""

    __slots__ = ()

    def _get(self, key: Any, default: object = None) -> Any:
        guards, source = state(self)
        key = _pinned_key(key)
        if type(key) is EnumMember:
            key = source_of(key).value
        elif not _is_plain_key(key):
            abandon(
                f"`{source.label}` is looked up with a key that is no string, int, enum or tuple"
            )
        label, value = f"{source.label}[{key!r}]", source.value.get(key, MISSING)
        found = remembered(
            self,
            ("entry", key),
            lambda: guards.admit(guards.fetch("entry", source, value, label, key)),
        )
        return default if found is MISSING else found

    def _keys(self) -> tuple[Any, ...]:
        source = source_of(self)
        keys = tuple(source.value)
        if not _is_plain_key(keys):
            abandon(f"`{source.label}` has a key that is no string, int or tuple")
        remembered(self, ("keys",), lambda: DictProxy._hold_keys(self, keys))
        return keys

    def _hold_keys(self, keys: tuple[Any, ...]) -> None:
        guards, source = state(self)
        # This sees neither into a tuple nor the order that an `OrderedDict` keeps for itself.
        guards.check("keys", source, tuple(dict.keys(source.value)))
        has_tuples = tuple in map(type, keys)
        if has_tuples or type(source.value) is OrderedDict:
            form = _typed if has_tuples else tuple
            found = guards.fetch("converted", source, form(keys), source.label, form)
            guards.check("equals", found, found.value)

    def __getitem__(self, key: Any) -> Any:
        if (found := DictProxy._get(self, key, MISSING)) is MISSING:
            if hasattr(GuardedProxy._real_type(self), "__missing__"):
                abandon(f"{GuardedProxy._describe(self)} makes up a missing entry", "use `get`")
            raise KeyError(key)
        return found

    def __setitem__(self, key: Any, value: object) -> None:  # type: ignore[override]
        if not (is_shared(self, value) and DictProxy._get(self, key) is value):
            GuardedProxy._write(self)

    def __contains__(self, key: object) -> bool:
        return DictProxy._get(self, key, MISSING) is not MISSING

    def __iter__(self) -> Iterator[Any]:
        return iter(DictProxy._keys(self))

    def __reversed__(self) -> Iterator[Any]:
        return iter(DictProxy._keys(self)[::-1])

    def __len__(self) -> int:
        return _held_length(self)

    def __bool__(self) -> bool:
        return len(self) != 0

    def _copy(self) -> Any:
        if (kind := GuardedProxy._real_type(self)) not in (dict, OrderedDict):
            GuardedProxy._refuse(self)
        return kind(self)

    def __or__(self, other: Any) -> Any:
        return DictProxy._copy(self) | other

    def __ror__(self, other: Any) -> Any:
        return other | DictProxy._copy(self)

    def _attribute(self, name: str) -> Any:
        if name == "copy":
            return partial(DictProxy._copy, self)
        if name == "get":
            return lambda key, default=None, /: DictProxy._get(self, key, default)
        if name in ("keys", "values", "items"):
            return getattr({key: self[key] for key in self}, name)
        if GuardedProxy._real_type(self) is dict and not hasattr(dict, name):
            return MISSING
        if hasattr(OrderedDict, name):
            GuardedProxy._write(self)
        abandon(f"`{source_of(self).label}.{name}` is not supported", "read it before the call")


class SetProxy(GuardedProxy):
    """A set or a frozen set, which may be asked for its members but has no order to rely on."""

    __slots__ = ()

    def __contains__(self, key: object) -> bool:
        guards, source = state(self)
        if not remembered(self, ("plain",), lambda: _is_plain_key(tuple(source.value))):
            abandon(f"`{source.label}` has a member that is no string, int or tuple")
        key = _pinned_key(key)
        if not _is_plain_key(key):
            remembered(
                self, ("members",), lambda: guards.check("equals", source, source.value.copy())
            )
            return key in source.value
        test, label = operator.methodcaller("__contains__", key), f"{key!r} in {source.label}"
        found = partial(guards.fetch, "converted", source, test(source.value), label, test)
        return bool(remembered(self, ("member", key), lambda: guards.admit(found())))
