"""Views of the lists, dicts and sets outside a trace."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from anyshape._trace.context import abandon
from anyshape._trace.gate import MISSING
from anyshape._trace.numbers import pinned
from anyshape._trace.outside import EnumMember, Outside, is_shared, remembered, state


class OutsideList(Outside):
    __slots__ = ()

    def _holds(self, kind: type) -> bool:
        """A look past the gate, which adds no guard: each item that is then used gets its own."""
        return any(type(item) is kind for item in state(self)[1].value)

    def __len__(self) -> int:
        gate, read = state(self)
        remembered(self, ("length",), lambda: gate.check("length", read, number=len(read.value)))
        return len(read.value)

    def __getitem__(self, index: Any) -> Any:
        gate, read = state(self)
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[i] for i in chosen]
        label, value = f"{read.label}[{chosen}]", read.value[chosen]
        return remembered(
            self, chosen, lambda: gate.admit(gate.fetch("item", read, value, label, number=chosen))
        )

    def __setitem__(self, index: Any, value: object) -> None:  # type: ignore[override]
        if not (is_shared(self, value) and self[index] is value):
            Outside._write(self)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return len(self) != 0

    def _attribute(self, name: str) -> Any:
        if name in ("copy", "count", "index"):
            return getattr(self[:], name)
        return Outside._write(self) if hasattr(list, name) else MISSING


def _is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return type(key) in (str, int, bool, bytes, type(None))


class OutsideDict(Outside):
    __slots__ = ()

    def _get(self, key: Any, default: object = None) -> Any:
        gate, read = state(self)
        key = tuple(map(pinned, key)) if type(key) is tuple else pinned(key)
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
        remembered(self, ("keys",), lambda: type(self)._hold_keys(self, keys))
        return keys

    def _hold_keys(self, keys: tuple[Any, ...]) -> None:
        gate, read = state(self)
        gate.check("keys", read, keys)

    def __getitem__(self, key: Any) -> Any:
        if (found := OutsideDict._get(self, key, MISSING)) is MISSING:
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
        return len(OutsideDict._keys(self))

    def __bool__(self) -> bool:
        return len(self) != 0

    def _attribute(self, name: str) -> Any:
        if name == "get":
            return lambda key, default=None, /: OutsideDict._get(self, key, default)
        if name in ("keys", "values", "items", "copy"):
            return getattr({key: self[key] for key in self}, name)
        return Outside._write(self) if hasattr(dict, name) else MISSING


class OutsideOrderedDict(OutsideDict):
    """An `OrderedDict`, whose order need not be that of the dict beneath it."""

    __slots__ = ()

    def _hold_keys(self, keys: tuple[Any, ...]) -> None:
        gate, read = state(self)
        gate.check("equals", gate.fetch("converted", read, keys, read.label, tuple), keys)

    def _attribute(self, name: str) -> Any:
        if name == "copy":
            return OrderedDict((key, self[key]) for key in self).copy
        return Outside._write(self) if name == "move_to_end" else OutsideDict._attribute(self, name)


class OutsideSet(Outside):
    """A set or a frozen set, which may be asked for its members but has no order to rely on."""

    __slots__ = ()

    def __contains__(self, key: object) -> bool:
        gate, read = state(self)
        if not _is_plain_key(tuple(read.value)):
            abandon(f"`{read.label}` has a member that is no string, int or tuple")
        remembered(self, ("members",), lambda: gate.check("equals", read, read.value.copy()))
        return key in read.value
