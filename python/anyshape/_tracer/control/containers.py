"""Keeping the identity of the lists and dicts that a trace makes, across its regions.

A region passes such a container item by item, and a new one is made of the results. That is right
only if nothing else holds the old one. A run-time list is a real object, and is passed as itself.
A packed list is passed as its fields are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, TypeVar

from anyshape._tracer.control.forms import Union
from anyshape._tracer.control.state import State
from anyshape._tracer.sandbox.instances import Instance, fields_of
from anyshape._tracer.trace import current, need_values
from anyshape._tracer.values.packed import Packed, is_packed
from anyshape._tracer.values.proxy import describe, real_type

T = TypeVar("T")


class Escapes(BaseException):
    """A body has handed out, for the first time, a container that was made before it.

    The plan must make the real one before the region, or else each turn would make its own.
    """

    def __init__(self, container: object) -> None:
        self.container = container
        self.key = _key(container)


def _key(container: Any) -> int:
    """How a `State` knows `container`."""
    return id(fields_of(container) if type(container) is Instance else container)


def _within(value: Any) -> Iterator[object]:
    """`value`, and all that a region would pass with it."""
    yield (value := value._fields if is_packed(value) and real_type(value) is list else value)
    kind = type(value)
    if kind in (Union, dict, list) or issubclass(kind, tuple):
        held = value.values if kind is Union else value
        for item in held.values() if type(held) is dict else held:
            yield from _within(item)


def has_containers(value: object) -> bool:
    return any(type(each) in (list, dict) for each in _within(value))


def copied(value: Any) -> object:
    """`value` as it is now, which going back to an earlier state will not change."""
    kind = type(value)
    if not has_containers(value):
        return value
    if kind is Union:
        return Union(value.tag, {tag: copied(each) for tag, each in value.values.items()})
    if is_packed(value):
        return kind(*value._fields)
    if kind is dict:
        return {key: copied(item) for key, item in value.items()}
    return [*map(copied, value)] if kind is list else tuple.__new__(kind, map(copied, value))


def replace(old: list[object], make: Callable[[], T]) -> T:
    """Puts a new proxy wherever the list `old` is held, or else undoes all that `make` has done."""
    flow = current().flow
    before = flow.state()
    before.replace(old, new := make())
    if id(old) in flow.state().containers:
        before.restore()
        need_values("a list that grows in a loop or a branch is in use in another way")
    return new


def pack(items: list[object], added: Sequence[object]) -> Packed | None:
    """Puts a packed list wherever `items` is held, if that can hold its items and `added`."""
    trace = current()
    trace.journal.commit()
    if not trace.vocabulary.can_pack(items, added):
        return None
    if items and ((now := trace.flow.state()).has_iterator or now.hidden is not None):
        return None
    return replace(items, lambda: trace.vocabulary.packed_list(items, added))


def require_unshared(value: object, shared: Set[int]) -> None:
    for each in _within(value):
        if type(each) in (list, dict) and id(each) in shared:
            need_values(f"{describe(each)} that has two names is assigned in a loop or a branch")


def require_made_before(value: object, lists: Set[int]) -> None:
    """A plan has one place for each run-time list, which the next turn would use again."""
    known = current().journal.recipe.lasting
    if any(id(each) in known and id(each) not in lists for each in _within(value)):
        need_values("a list is made and grown in one turn of a loop, and is needed after that turn")


def check_escapes(before: State, after: State) -> None:
    """Raises `Escapes` for a container from `before` that is handed out and is still in use."""
    for container in current().journal.recipe.containers():
        key = _key(container)
        if key in before.containers and key in after.shared and not before.has_made(container):
            raise Escapes(container)
