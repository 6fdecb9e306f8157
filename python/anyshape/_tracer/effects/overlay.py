"""What a trace has written to the caller's objects, as its own later reads see it.

Edits are kept for the real dict that they change, so `self.n = 1` shows in `vars(self)` as well.
That holds a plan to which of the objects that it reads are the same one, and so that is guarded.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source

UNREAD = object()
"""In a copy of a container: an item that is as it was, and that has no guard yet."""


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

    def peek(self, real: object) -> Edits | None:
        return self._edits.get(id(real))

    def of(self, real: object) -> Edits:
        return self._edits.setdefault(id(real), Edits())

    def set(self, real: object, key: object, value: object) -> None:
        """Has later reads of `key` in `real` find `value`, or nothing if that is `MISSING`."""
        self.is_written = True
        self.written_names.add(key)
        self.of(real).set(key, value)
        if type(key) is str:
            self.globals.get(id(real), {}).pop(key, None)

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
