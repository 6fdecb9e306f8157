"""All that a body could change: variables, the containers that they hold, and the caller's objects.

A `State` is a copy of those at one moment. It tells what has changed since, and can be gone back
to, as it is before the second arm of a branch.
"""

from __future__ import annotations

import copy
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._tracer.control.forms import ABSENT, Status, Union
from anyshape._tracer.control.iteration import Iteration, Rest
from anyshape._tracer.control.resuming import UNBOUND
from anyshape._tracer.effects.overlay import Grows
from anyshape._tracer.sandbox.instances import Instance, fields_of
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import SandboxGlobals, current, need_values
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import TracedNumber
from anyshape._tracer.values.packed import PackedMethod, is_packed
from anyshape._tracer.values.proxy import Proxy, describe

_HELD_METHODS = ("append", "extend", "pop")
_CONTAINERS = (list, dict, set, deque, OrderedDict)
_IMMUTABLE = (type(None), int, float, complex, str, bytes, range, slice, frozenset, type, Status)
_INERT = (*_IMMUTABLE, type(UNBOUND), Proxy, np.generic, np.dtype, type(len), type(Ellipsis))
_PLAIN = frozenset((*_IMMUTABLE, bool, TracedNumber, type(ABSENT), type(UNBOUND)))
"""The commonest of those, which need no search of their bases."""


class Place(NamedTuple):
    """Something that holds a value: a variable, an item, or an attribute of the caller's."""

    key: Hashable
    get: Callable[[], object]
    set: Callable[[object], None]
    takes_unions: bool = False
    """Whether it may hold a `Union`, which needs the interpreter to see each read of it."""
    is_outside: bool = False
    """Whether it belongs to the caller, and so is kept in the journal's overlay."""


def contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def fill(cell: CellType, value: object) -> None:
    cell.cell_contents = value
    if value is UNBOUND:
        del cell.cell_contents


def cell_place(cell: CellType, *, takes_unions: bool = False) -> Place:
    return Place(id(cell), partial(contents, cell), partial(fill, cell), takes_unions)


def item_place(container: Any, key: object) -> Place:
    get, put = partial(container.__getitem__, key), partial(container.__setitem__, key)
    return Place((id(container), key), get, put)


def _refill(container: Any, saved: Any) -> None:
    """Gives `container` the contents of `saved`. A loop may be going over a dict, so keys stay."""
    if isinstance(container, dict) and [*container] == [*saved]:
        container.update(saved)
    elif len(container) != len(saved) or any(map(operator.is_not, container, saved)):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(saved)


class State:
    """A copy of all that can be reached from some variables, and of the journal."""

    def __init__(self, cells: Iterable[tuple[CellType, bool]]) -> None:
        """Each of `cells` comes with whether it is a local, which no closure can read."""
        trace = current()
        self.cells: dict[int, tuple[CellType, object]] = {}
        self.containers: dict[int, tuple[Any, Any]] = {}
        self.versions: dict[Storage, Node] = {}
        self.shared: set[int] = set()
        """The containers that are held in more than one place."""
        self.hidden: object = None
        """An object whose changes cannot be seen or undone, such as a generator, if any."""
        self.has_iterator = False
        """Whether a loop is going over an iterator, which may hold any list."""
        self._locals: set[int] = set()
        self._journal, self._error_state = trace.journal.saved(), trace.error_state
        self._made = {*map(id, trace.journal.recipe.containers())}
        for cell, is_local in cells:
            if not is_local:
                self._add(cell)
                continue
            self._locals.add(id(cell))
            self.cells[id(cell)] = (cell, held := contents(cell))
            if type(held) not in _PLAIN:
                self._add(held)
        self._add(tuple(trace.journal.held()))

    def _add(self, value: Any) -> None:
        kind = type(value)
        inner: Iterable[object] = ()
        if id(value) in self.cells or id(value) in self.containers:
            self.shared.add(id(value))
        elif kind is TracedArray:
            if type(storage := value.storage) is Storage:
                self.versions[storage] = storage.version
        elif kind is CellType:
            self.cells[id(value)] = (value, held := contents(value))
            inner = [held]
        elif issubclass(kind, _CONTAINERS):
            self.containers[id(value)] = (value, copy.copy(value))
            inner = value.values() if issubclass(kind, dict) else value
        elif kind is Instance:
            inner = [fields_of(value)]
        elif is_packed(value):
            inner = [value._fields]
        elif kind is PackedMethod:
            inner = [value._owner]
        elif issubclass(kind, tuple):
            inner = value
        elif kind in (Union, Iteration):
            inner = value._derivation()[1]
        elif kind is Rest:
            inner = value.parts()
            self.has_iterator |= not inner
        elif is_named(value):
            inner = [value._array]
        elif kind is FunctionType and isinstance(value.__globals__, SandboxGlobals):
            inner = [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
        elif kind is partial:
            inner = [value.func, value.args, value.keywords]
        elif kind in (MethodType, type(len)):
            inner = [value.__self__] * issubclass(type(value.__self__), _CONTAINERS)
        elif not (issubclass(kind, _INERT) or current().journal.is_from_outside(value)):
            self.hidden = value
        for each in inner:
            if type(each) not in _PLAIN:
                self._add(each)

    def restore(self) -> None:
        trace = current()
        for cell, value in self.cells.values():
            fill(cell, value)
        for container, saved in self.containers.values():
            _refill(container, saved)
        for storage, version in self.versions.items():
            storage.version = version
        trace.journal.restore(self._journal)
        trace.error_state = self._error_state

    def renewed(self) -> State:
        """The present state of the same things."""
        now, trace = copy.copy(self), current()
        now.cells = {key: (cell, contents(cell)) for key, (cell, _) in self.cells.items()}
        now.containers = {key: (x, copy.copy(x)) for key, (x, _) in self.containers.items()}
        now.versions = {storage: storage.version for storage in self.versions}
        now._journal, now._error_state = trace.journal.saved(), trace.error_state
        return now

    def changes(self) -> Iterator[Place]:
        """The places that hold another value now."""
        for key, (cell, value) in self.cells.items():
            if contents(cell) is not value:
                yield cell_place(cell, takes_unions=key in self._locals)
        for container, saved in self.containers.values():
            yield from (item_place(container, item) for item in _changed_keys(container, saved))
        for access in current().journal.overlay.changes(self._journal.overlay):
            yield Place(*access, takes_unions=True, is_outside=True)

    def changed_containers(self) -> set[int]:
        return {key for key, pair in self.containers.items() if _changed_keys(*pair)}

    def has_made(self, container: object) -> bool:
        """Whether the plan had made the real counterpart of `container` by then."""
        return id(container) in self._made

    def replace(self, old: object, new: object) -> None:
        """Puts `new` wherever `old` is held."""
        for cell, value in self.cells.values():
            fill(cell, _replaced(value, old, new))
        for container, saved in self.containers.values():
            pairs = saved.items() if isinstance(saved, dict) else enumerate(saved)
            for key, value in () if isinstance(saved, set) else pairs:
                container[key] = _replaced(value, old, new)
        current().journal.overlay.replace(old, new)


def _replaced(value: Any, old: object, new: object) -> object:
    """`value`, with `new` for `old` in it if it is a tuple or a method, as `add = out.append`."""
    kind = type(value)
    if kind is type(len) and value.__self__ is old and value.__name__ in _HELD_METHODS:
        return getattr(new, value.__name__)
    if issubclass(kind, tuple):
        items = [_replaced(item, old, new) for item in value]
        return tuple.__new__(kind, items) if any(map(operator.is_not, items, value)) else value
    return new if value is old else value


def _changed_keys(container: Any, saved: Any) -> Sequence[object]:
    if isinstance(container, dict) and [*container] == [*saved]:
        return [key for key, value in saved.items() if container[key] is not value]
    if type(container) is list and len(container) != len(saved):
        raise Grows(container, (container or saved or [ABSENT])[-1])
    if type(container) is list:
        return [index for index, value in enumerate(saved) if container[index] is not value]
    if len(container) != len(saved) or any(map(operator.is_not, container, saved)):
        need_values(f"{describe(container)} gains or loses members in a loop or a branch")
    return ()
