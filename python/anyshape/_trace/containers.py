"""Views of the lists, dicts and sets outside a trace."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from anyshape._core import holds_only
from anyshape._originals import np
from anyshape._trace.context import abandon, paced, user_frame
from anyshape._trace.gate import MISSING
from anyshape._trace.numbers import A_KEY, Size, expect, pinned
from anyshape._trace.outside import EnumMember, Outside, is_shared, remembered, state
from anyshape._trace.scan import instructions_from

_NUMBERS = (bool, int, float, complex, np.int64, np.float64)
_LONGEST_SHAPE = 8


def _array_of_numbers(items: list[Any]) -> np.ndarray[Any, Any] | None:
    return np.array(items) if holds_only(items, _NUMBERS) else None


def _held_length(view: Outside) -> int:
    """The length of a container, to which later calls are held."""
    gate, read = state(view)
    remembered(view, ("length",), lambda: gate.check("length", read, number=len(read.value)))
    return len(read.value)


class OutsideList(Outside):
    __slots__ = ()

    def _holds(self, kind: type) -> bool:
        """A look past the gate, which adds no guard: each item that is then used gets its own."""
        return any(type(item) is kind for item in state(self)[1].value)

    def _as_array(self) -> Any:
        """The array that each call makes of an argument, so that one plan serves every length."""
        gate, read = state(self)
        array = _array_of_numbers(read.value)
        found = partial(gate.fetch, "converted", read, array, read.label, _array_of_numbers)
        return remembered(self, ("array",), lambda: gate.admit(found()))

    def _is_data(self) -> bool:
        """Whether it is an argument that holds numbers, and so is likely to change in length."""
        read = state(self)[1]
        is_data = read.is_argument and not read.is_static and bool(read.value)
        return is_data and type(read.value[0]) in _NUMBERS

    def _length(self) -> Size:
        """`len(self)`, which is symbolic for a list of numbers."""
        if not OutsideList._is_data(self):
            return len(self)
        gate, read = state(self)
        found = partial(gate.fetch, "length_of", read, len(read.value), f"len({read.label})")
        length: Size = remembered(self, ("length_of",), lambda: gate.admit(found()))
        expect(length, "ge", 0)
        return length

    def __len__(self) -> int:
        return _held_length(self)

    def _item(self, index: int) -> Any:
        """An item that exists. A call whose list is too short for it finds nothing, and misses."""
        gate, read = state(self)
        action, label = "item" if index >= 0 else "item_from_end", f"{read.label}[{index}]"
        found = partial(gate.fetch, action, read, read.value[index], label, number=abs(index))
        return remembered(self, index, lambda: gate.admit(found()))

    def _part(self, cut: slice) -> Any:
        """A slice that each call takes for itself, as in `tokens[-8:]`, whatever the length."""
        gate, read = state(self)
        ends = [pinned(end, "it slices a list") for end in (cut.start, cut.stop, cut.step)]
        take = operator.itemgetter(slice(*ends))
        text = ":".join("" if end is None else str(end) for end in ends).removesuffix(":")
        label = f"{read.label}[{text}]"
        return gate.admit(gate.fetch("converted", read, take(read.value), label, take))

    def __getitem__(self, index: Any) -> Any:
        length = len(state(self)[1].value)
        # A short list is more likely a shape, and a whole copy is made in order to be changed.
        is_long = OutsideList._is_data(self) and length > _LONGEST_SHAPE
        if is_long and type(index) is slice and not (index.start is index.stop is None):
            return OutsideList._part(self, index)
        if type(index) is not slice:
            index = operator.index(pinned(index, "it picks an item of a list"))
            if OutsideList._is_data(self) and -length <= index < length:
                return OutsideList._item(self, index)
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [OutsideList._item(self, i) for i in chosen]
        return OutsideList._item(self, chosen)

    def __setitem__(self, index: Any, value: object) -> None:  # type: ignore[override]
        if not (is_shared(self, value) and self[index] is value):
            Outside._write(self)

    def __iter__(self) -> Iterator[Any]:
        return map(partial(OutsideList._item, self), paced(range(len(self))))

    def __bool__(self) -> bool:
        return OutsideList._length(self) != 0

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
            return NotImplemented if type(other) is list else Outside._refuse(self)
        return _own_list(self, other) + self[:]

    def _attribute(self, name: str) -> Any:
        if name in ("copy", "count", "index"):
            return getattr(self[:], name)
        return Outside._write(self) if hasattr(list, name) else MISSING


def _own_list(view: OutsideList, other: Any) -> Any:
    """The other operand of an operator on `view`, as a list that the trace owns."""
    if type(other) not in (list, OutsideList):
        Outside._refuse(view)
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


class OutsideDict(Outside):
    """A dict, or one of the kinds in `collections`."""

    __slots__ = ()

    def _get(self, key: Any, default: object = None) -> Any:
        gate, read = state(self)
        key = _pinned_key(key)
        if type(key) is EnumMember:
            key = state(key)[1].value
        elif not _is_plain_key(key):
            abandon(f"`{read.label}` is looked up with a key that is no string, int, enum or tuple")
        label, value = f"{read.label}[{key!r}]", read.value.get(key, MISSING)
        found = remembered(
            self, ("entry", key), lambda: gate.admit(gate.fetch("entry", read, value, label, key))
        )
        return default if found is MISSING else found

    def _keys(self) -> tuple[Any, ...]:
        read = state(self)[1]
        keys = tuple(read.value)
        if not _is_plain_key(keys):
            abandon(f"`{read.label}` has a key that is no string, int or tuple")
        remembered(self, ("keys",), lambda: OutsideDict._hold_keys(self, keys))
        return keys

    def _hold_keys(self, keys: tuple[Any, ...]) -> None:
        gate, read = state(self)
        # This sees neither into a tuple nor the order that an `OrderedDict` keeps for itself.
        gate.check("keys", read, tuple(dict.keys(read.value)))
        has_tuples = tuple in map(type, keys)
        if has_tuples or type(read.value) is OrderedDict:
            form = _typed if has_tuples else tuple
            found = gate.fetch("converted", read, form(keys), read.label, form)
            gate.check("equals", found, found.value)

    def __getitem__(self, key: Any) -> Any:
        if (found := OutsideDict._get(self, key, MISSING)) is MISSING:
            if hasattr(Outside._real_type(self), "__missing__"):
                abandon(f"{Outside._describe(self)} makes up a missing entry", "use `get`")
            raise KeyError(key)
        return found

    def __setitem__(self, key: Any, value: object) -> None:  # type: ignore[override]
        if not (is_shared(self, value) and OutsideDict._get(self, key) is value):
            Outside._write(self)

    def __contains__(self, key: object) -> bool:
        return OutsideDict._get(self, key, MISSING) is not MISSING

    def __iter__(self) -> Iterator[Any]:
        return iter(OutsideDict._keys(self))

    def __reversed__(self) -> Iterator[Any]:
        return iter(OutsideDict._keys(self)[::-1])

    def __len__(self) -> int:
        return _held_length(self)

    def __bool__(self) -> bool:
        return len(self) != 0

    def _copy(self) -> Any:
        if (kind := Outside._real_type(self)) not in (dict, OrderedDict):
            Outside._refuse(self)
        return kind(self)

    def __or__(self, other: Any) -> Any:
        return OutsideDict._copy(self) | other

    def __ror__(self, other: Any) -> Any:
        return other | OutsideDict._copy(self)

    def _attribute(self, name: str) -> Any:
        if name == "copy":
            return partial(OutsideDict._copy, self)
        if name == "get":
            return lambda key, default=None, /: OutsideDict._get(self, key, default)
        if name in ("keys", "values", "items"):
            return getattr({key: self[key] for key in self}, name)
        if Outside._real_type(self) is dict and not hasattr(dict, name):
            return MISSING
        if hasattr(OrderedDict, name):
            Outside._write(self)
        abandon(f"`{state(self)[1].label}.{name}` is not supported", "read it before the call")


class OutsideSet(Outside):
    """A set or a frozen set, which may be asked for its members but has no order to rely on."""

    __slots__ = ()

    def __contains__(self, key: object) -> bool:
        gate, read = state(self)
        if not remembered(self, ("plain",), lambda: _is_plain_key(tuple(read.value))):
            abandon(f"`{read.label}` has a member that is no string, int or tuple")
        key = _pinned_key(key)
        if not _is_plain_key(key):
            remembered(self, ("members",), lambda: gate.check("equals", read, read.value.copy()))
            return key in read.value
        test, label = operator.methodcaller("__contains__", key), f"{key!r} in {read.label}"
        found = partial(gate.fetch, "converted", read, test(read.value), label, test)
        return bool(remembered(self, ("member", key), lambda: gate.admit(found())))
