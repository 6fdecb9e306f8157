"""What a trace has written to the caller's objects, as its own later reads see it.

Edits are kept for the real dict that they change, so `self.n = 1` shows in `vars(self)` as well.
That holds a plan to which of the objects that it reads are the same one, and so that is guarded.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source
from anyshape._tracer.trace import need_values
from anyshape._tracer.values.proxy import Proxy

UNREAD = object()
"""In a copy of a container: an item that is as it was, and that has no guard yet."""


class Grows(BaseException):
    """A list from outside the present body has changed its length in it."""

    def __init__(self, items: object, example: object) -> None:
        self.items, self.example = items, example


class Unsettled(Proxy):
    """A value that depends on the path that a call has taken, and so cannot just be read."""

    __slots__ = ()

    def _real_type(self) -> type:
        need_values("it reads what a loop or a branch has stored, whose type depends on the path")


UNKNOWN = Unsettled()
_EVERYTHING = object()
"""The key under which a dict is marked whose keys a loop or a branch has changed."""

Saved: TypeAlias = dict[int, "Edits"]
Access: TypeAlias = tuple[Hashable, Callable[[], object], Callable[[object], None]]
"""A key for one entry, and how to read and to write it."""


class Write(NamedTuple):
    """A change to an object from outside: `how(*arguments)`."""

    how: Callable[..., object] | Literal["set_attribute", "set_item"]
    arguments: Sequence[object]


class Edits:
    """The changes to one dict, to the slots of one object, or to one class."""

    def __init__(self) -> None:
        self.entries: dict[object, object] = {}
        """The new value under each key, which is `MISSING` if it has been deleted."""
        self.unpinned: list[tuple[object, object]] = []
        """Later stores under symbolic keys. These are pinned only if the dict is read again."""
        self.copy: dict[object, object] | None = None
        """The whole dict, once its keys are guarded. Its iterators and views are the real thing."""
        self._backlog: list[Callable[[Any], object]] = []

    def clone(self) -> Edits:
        clone = copy.copy(self)
        vars(clone).update({name: copy.copy(value) for name, value in vars(self).items()})
        return clone

    def read(self, key: object) -> object:
        """What has been stored under `key`, or else `UNREAD`."""
        found = self.entries.get(_EVERYTHING, self.entries.get(key, UNREAD))
        if issubclass(type(found), Unsettled):
            Unsettled._real_type(UNKNOWN)
        return found

    def read_all(self) -> None:
        for key in self.entries:
            self.read(key)

    def change(self, edit: Callable[[Any], object]) -> None:
        """Applies `edit` to the copy, now or when there is one."""
        if self.copy is None:
            self._backlog.append(edit)
        else:
            edit(self.copy)

    def start_copy(self, copy: dict[object, object]) -> None:
        self.copy = copy
        for edit in self._backlog:
            edit(copy)

    def set(self, key: object, value: object) -> None:
        self.entries[key] = value
        if value is MISSING:
            self.change(lambda copy: copy.pop(key, None))
        else:
            self.change(lambda copy: operator.setitem(copy, key, value))


class Overlay:
    """The edits of one trace, by the identity of what they change."""

    def __init__(self, guards: GuardBuilder) -> None:
        self.is_written = False
        self.has_written_lists = False
        self.written_names: set[object] = set()
        self.places: list[Callable[[], Source]] = []
        """For each mutable thing that has been read, what fetches it."""
        self.globals: dict[int, dict[str, object]] = {}
        """The sandbox's copy of each module's globals."""
        self._guards, self._edits = guards, dict[int, Edits]()
        self._originals: dict[tuple[int, object], Callable[[], object]] = {}

    def peek(self, real: object) -> Edits | None:
        return self._edits.get(id(real))

    def of(self, real: object) -> Edits:
        return self._edits.setdefault(id(real), Edits())

    def set(
        self, real: object, key: object, value: object, original: Callable[[], object] | None = None
    ) -> None:
        """Has later reads of `key` in `real` find `value`, or nothing if that is `MISSING`.

        `original` reads what was there when the call began.
        """
        self.is_written = True
        self.written_names.add(key)
        if original:
            self._originals.setdefault((id(real), key), original)
        self._set(id(real), key, value)

    def _set(self, real: int, key: object, value: object) -> None:
        edits = self._edits.setdefault(real, Edits())
        if value is UNKNOWN and edits.copy is not None:
            need_values("a dict whose keys are read is changed in a loop or a branch")
        edits.set(key, value)
        if type(key) is str:
            self.globals.get(real, {}).pop(key, None)

    def spoil(self, real: object) -> None:
        """Has every later read of the dict `real` refused."""
        self.set(real, _EVERYTHING, UNKNOWN)

    # What regions need: going back, and the entries as places.

    def saved(self) -> Saved:
        return {real: edits.clone() for real, edits in self._edits.items()}

    def restore(self, saved: Saved) -> None:
        for real, edits in self._edits.items():
            old = saved.get(real) or Edits()
            for key in filter(lambda key: type(key) is str, (*edits.entries, *old.entries)):
                self.globals.get(real, {}).pop(key, None)  # type: ignore[call-overload]
            kept, changed = edits.copy, [*edits.entries]
            vars(edits).update(vars(old.clone()))
            # A loop may be going over the copy, so that stays the same object if it can.
            if kept is not None and edits.copy is not None and [*kept] == [*edits.copy]:
                kept.update({key: edits.copy[key] for key in changed if key in kept})
                edits.copy = kept

    def held(self) -> Iterator[object]:
        return (value for edits in self._edits.values() for value in edits.entries.values())

    def _entries(self) -> list[tuple[int, object, object]]:
        return [(real, *pair) for real, x in self._edits.items() for pair in x.entries.items()]

    def _access(self, real: int, key: object) -> Access:
        def get() -> object:
            found = self._edits[real].entries.get(key, UNREAD)
            return self._originals.get((real, key), lambda: UNKNOWN)() if found is UNREAD else found

        return (real, key), get, partial(self._set, real, key)

    def changes(self, saved: Saved) -> Iterator[Access]:
        for real, key, value in self._entries():
            if real not in saved or saved[real].entries.get(key, UNREAD) is not value:
                yield self._access(real, key)

    def unsettled(self, names: Collection[object]) -> Iterator[Access]:
        """The entries under these names whose types depend on the path."""
        for real, key, value in self._entries():
            if (
                issubclass(type(value), Unsettled)
                and value is not UNKNOWN
                and (key in names or type(key) is not str)
            ):
                yield self._access(real, key)

    def replace(self, old: object, new: object) -> None:
        for real, key, value in self._entries():
            if value is old:
                self._set(real, key, new)

    def guard_aliases(self) -> None:
        """Holds later calls to which places are the same one, if anything has been written."""
        if not self.is_written:
            return
        distinct: dict[int, Source] = {}
        for fetch in self.places:
            source = fetch()
            if (first := distinct.setdefault(id(source.value), source)) is not source:
                self._guards.check("same_as", source, first.label, first.slot)
        sources = list(distinct.values())
        if len(sources) > 1:
            self._guards.check("distinct", sources[0], tuple(each.slot for each in sources))
