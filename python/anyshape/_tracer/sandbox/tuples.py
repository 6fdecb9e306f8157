"""Named tuples. One with no code of the user's is its own proxy.

For one with methods the trace gets another named tuple of the same fields, whose other members are
guarded when they are used.
"""

from __future__ import annotations

import collections
import inspect
from typing import Any

from anyshape._tracer.sandbox.guards import GuardBuilder, Source, items
from anyshape._tracer.sandbox.instances import TracedClass, bound_member
from anyshape._tracer.trace import abandon

_GENERATED = frozenset(vars(collections.namedtuple("_", ())))
_INERT = ("__doc__", "__module__", "__slots__", "__match_args__", "__dict__")
_STRUCTURAL = frozenset(
    ("__init__", "__del__", "__getattr__", "__getattribute__", "__setattr__")
) | {"__getitem__", "__iter__", "__len__", "_make"}
"""The members by which a class could behave as no tuple does."""


def _own_members(kind: type) -> set[str] | None:
    """The names of what the user has added to a named tuple. `None` if `kind` is no usable one."""
    generated = [base for base in kind.__mro__ if "_field_defaults" in vars(base)]
    if not issubclass(kind, tuple) or len(generated) != 1 or type(kind) is not type:
        return None
    members = vars(generated[0])
    if any(
        type(x) not in (int, float, bool, str, type(None))
        for x in members["_field_defaults"].values()
    ):
        return None
    own = {
        name
        for base in kind.__mro__
        if base not in (tuple, object) and base.__module__ != "typing"
        for name, member in vars(base).items()
        if base is not generated[0] or name not in _GENERATED | set(members["_fields"])
        if name not in _INERT and (callable(member) or not name.startswith("__"))
    }
    return None if own & _STRUCTURAL else own


def is_named_tuple(kind: type) -> bool:
    return _own_members(kind) is not None


class _Member:
    def __init__(self, owner: TracedClass, name: str, real: object) -> None:
        self.owner, self.name, self.real = owner, name, real

    def __get__(self, instance: object, kind: type) -> Any:
        if instance is None:
            return getattr(self.owner, self.name)
        return bound_member(self.owner, self.name, self.real, instance)


def _refuse_attribute(self: object, name: str) -> None:
    abandon(f"`{name}` is no field of the named tuple `{type(self).__name__}`")


def tuple_class(guards: GuardBuilder, source: Source) -> Any:
    """The proxy of the class of a named tuple."""

    def make(guards: GuardBuilder, source: Source) -> Any:
        kind, own = source.value, _own_members(source.value)
        guards.check("is", source, kind)
        if not (own or kind.__dictoffset__):
            return kind
        view, defaults = TracedClass(guards, source), kind._field_defaults.values()
        members: dict[str, Any] = {
            name: _Member(view, name, inspect.getattr_static(kind, name)) for name in own or ()
        }
        if "__new__" in members:
            members["__new__"] = lambda *args, **kwargs: view.__new__(*args, **kwargs)
        if kind.__dictoffset__:
            members["__getattr__"] = _refuse_attribute
        base = collections.namedtuple(kind.__name__, kind._fields, rename=True, defaults=defaults)  # type: ignore[misc]
        members["__qualname__"] = kind.__qualname__
        return type(kind.__name__, (base,), {**members, "__slots__": (), "_stands_for": kind})

    return guards.shared(source, make)


def named_tuple(guards: GuardBuilder, source: Source) -> Any:
    """The proxy of a named tuple."""
    kind, fields = type(source.value), items(guards, source)
    if _own_members(kind) or kind.__dictoffset__:
        kind = tuple_class(guards, guards.fetch("type_of", source, kind, kind.__name__))
    return tuple.__new__(kind, fields)
