"""Instances of the user's classes that are made inside a trace, such as a dataclass it returns.

The real class is never called. Its methods are sandboxed and run on a proxy, and a real instance
is put together from the fields on each call that returns one.
"""

from __future__ import annotations

import abc
import inspect
import types
import typing
from functools import partial
from itertools import takewhile
from typing import Any

from anyshape._core import Checked, Dispatcher
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.objects import (
    ClassProxy,
    GuardedProxy,
    ObjectProxy,
    member_of,
    remembered,
    source_of,
    state,
)
from anyshape._tracer.sandbox.special import UserObject
from anyshape._tracer.trace import abandon, current, user_frame
from anyshape._tracer.values.proxy import Proxy, class_attribute, describe, real_class, real_type

_IMMUTABLE = 1 << 8
"""CPython's flag for a class that is written in C. Since 3.12 those may have a `__module__` too."""


def is_plain_class(kind: type) -> bool:
    """Whether instances keep all their state in attributes that are found in the usual way."""
    return kind is types.SimpleNamespace or all(
        "__module__" in vars(base)
        and "__getattribute__" not in vars(base)
        and (base is typing.Generic or not base.__flags__ & _IMMUTABLE)
        for base in kind.__mro__[:-1]
    )


def _hold(guards: GuardBuilder, kind: Source, name: str) -> None:
    """Holds later calls to a class whose `name` is what it is now, or still missing."""
    member = getattr(kind.value, name, MISSING)
    found = guards.fetch("attribute", kind, member, f"{kind.label}.{name}", name)
    guards.check("missing" if member is MISSING else "is", found, member)


class TracedClass(ClassProxy):
    """A class, which a trace may call if its instances are plain."""

    __slots__ = ()

    def _attribute(self, name: str) -> Any:
        if name == "__name__":
            return attribute(*state(self), name)
        # This is how a frozen dataclass sets its fields.
        if source_of(self).value is object and name == "__setattr__":
            return _set_field
        return ClassProxy._attribute(self, name)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        kind, instance = source_of(self).value, Instance(self)
        if construct := current().vocabulary.constructor(kind):
            return construct(*args, **kwargs)
        if kind is types.SimpleNamespace and not args:
            fields_of(instance).update(kwargs)
            return instance
        is_usual = type(kind) in (type, abc.ABCMeta) and kind.__new__ is object.__new__
        if (
            not (is_usual and is_plain_class(kind))
            or hasattr(kind, "__del__")
            or inspect.isabstract(kind)
        ):
            GuardedProxy._refuse(self)
        if kind.__init__ is object.__init__ and not (args or kwargs):
            remembered(self, ("no __init__",), lambda: _hold(*state(self), "__init__"))
            return instance
        initialise = self.__init__  # type: ignore[misc]
        if type(initialise) is GuardedProxy:
            GuardedProxy._refuse(self)
        if initialise(instance, *args, **kwargs) is not None:
            raise TypeError("__init__() should return None")
        return instance


def real_classes(spec: Any) -> Any:
    """The class that `spec` stands for, or the same of each item of a tuple."""
    if type(spec) is tuple:
        return tuple(map(real_classes, spec))
    return source_of(spec).value if type(spec) is TracedClass else real_class(spec)


class Instance(UserObject):
    __slots__ = ("_class", "_fields")

    def __init__(self, kind: TracedClass) -> None:
        object.__setattr__(self, "_class", kind)
        object.__setattr__(self, "_fields", {})

    def _real_type(self) -> type:
        return source_of(class_of(self)).value  # type: ignore[no-any-return]

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return class_attribute(self)
        if name == "__dict__" and not hasattr(real_type(self), "__slots__"):
            return fields_of(self)
        if name in fields_of(self) and type(_member(self, name)) is not property:
            return fields_of(self)[name]
        kind, member = class_of(self), _member(self, name)
        if isinstance(member, types.MemberDescriptorType) or hasattr(
            real_type(self), "__getattr__"
        ):
            abandon(f"`{name}` is no attribute of a `{real_type(self).__name__}` yet")
        return bound_member(kind, name, member, self)

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(_member(self, "__setattr__"), types.FunctionType):
            Instance._special(self, "__setattr__", name, value)
        else:
            _set_field(self, name, value)

    def _special(self, name: str, /, *args: object, **kwargs: object) -> Any:
        if not isinstance(_member(self, name), types.FunctionType | Checked | Dispatcher):
            abandon(f"a `{real_type(self).__name__}` has no `{name}` that can be compiled")
        return getattr(class_of(self), name)(self, *args, **kwargs)

    def __delattr__(self, name: str) -> None:
        Instance._special(self, "__delattr__", name)


def _accessor(kind: TracedClass, name: str, member: property, role: str) -> Any:
    """The getter or the setter of a property."""
    guards, source = state(kind)
    found = partial(guards.fetch, "attribute", source, member, f"{source.label}.{name}", name)
    return remembered(kind, (role, name), lambda: attribute(guards, found(), role))


def bound_member(kind: TracedClass, name: str, member: object, instance: object) -> Any:
    """What `instance.name` gives, where its class has the real `member` under that name."""
    if type(member) is property:
        return _accessor(kind, name, member, "fget")(instance)
    is_bound = hasattr(type(member), "__get__") and not isinstance(
        member, staticmethod | classmethod
    )
    if not is_bound:
        return getattr(kind, name)
    method = partial(getattr(kind, name), instance)
    # This tells it from a `partial` of the user's.
    vars(method)["__self__"] = instance
    return method


def class_of(instance: Instance) -> TracedClass:
    return object.__getattribute__(instance, "_class")  # type: ignore[no-any-return]


def fields_of(instance: Instance) -> dict[str, object]:
    return object.__getattribute__(instance, "_fields")  # type: ignore[no-any-return]


def _member(instance: Instance, name: str) -> object:
    return member_of(real_type(instance), name)


def _set_field(instance: Any, name: str, value: object) -> None:
    """Does `object.__setattr__(instance, name, value)`."""
    if type(instance) is ObjectProxy:
        return ObjectProxy._set(instance, name, value)
    if type(instance) is not Instance:
        abandon(f"`object.__setattr__` is given {describe(instance)}")
    member = _member(instance, name)
    is_slot = isinstance(member, types.MemberDescriptorType)
    if type(member) is property and member.fset:
        _accessor(class_of(instance), name, member, "fset")(instance, value)
    elif is_slot or (real_type(instance).__dictoffset__ and not hasattr(type(member), "__set__")):
        fields_of(instance)[name] = value
    else:
        abandon(f"`{name}` is no plain attribute of a `{real_type(instance).__name__}`")
    return None


def set_fields(instance: object, fields: dict[str, object]) -> None:
    assign = setattr if type(instance) is types.SimpleNamespace else object.__setattr__
    for name, value in fields.items():
        assign(instance, name, value)


def rebuild(kind: type, fields: dict[str, object]) -> object:
    """The real instance that has these fields."""
    set_fields(instance := kind.__new__(kind), fields)  # type: ignore[call-overload]
    return instance


def class_proxy(value: Any) -> Any:
    """What `type(value)` gives for an instance or an object from outside."""
    if type(value) is Instance:
        return class_of(value)
    guards, source = state(value)
    return guards.admit(
        guards.fetch("type_of", source, type(source.value), f"type({source.label})")
    )


def _inherited_new(stand_in: type, name: str) -> object:
    """`super().__new__` in the `__new__` of a named tuple."""
    makers = [base for base in real_class(stand_in).__mro__[1:] if "__new__" in vars(base)]
    if name != "__new__" or "_field_defaults" not in vars(makers[0]):
        abandon(f"`super().{name}` is not the `__new__` that `namedtuple` has made")
    return stand_in.__mro__[1].__new__


class Super(Proxy):
    """`super()` in a method of an instance."""

    __slots__ = ("_instance", "_owner")

    def __init__(self, owner: Any = None, instance: Any = None, /) -> None:
        if owner is None and (frame := user_frame()):
            owner, instance = (
                frame.f_locals[name] for name in ("__class__", frame.f_code.co_varnames[0])
            )
        is_of_tuple = owner is instance and type(owner) is type and "_stands_for" in vars(owner)
        is_of_object = type(owner) is TracedClass and type(instance) in (Instance, ObjectProxy)
        if not (is_of_tuple or is_of_object):
            abandon("`super()` is called outside a method of a plain object")
        self._owner, self._instance = owner, instance

    def _real_type(self) -> type:
        return super

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return class_attribute(self)
        owner, instance = (object.__getattribute__(self, slot) for slot in ("_owner", "_instance"))
        if owner is instance:
            return _inherited_new(owner, name)
        (guards, source), bases = state(owner), real_type(instance).__mro__
        later = bases[bases.index(source.value) + 1 :]
        base = next((base for base in later if name in vars(base)), None)
        for passed in takewhile(lambda other: other is not base, later):
            _hold(guards, guards.fetch("constant", None, passed, passed.__name__, passed), name)
        if base is object and name == "__init__":
            return lambda: None
        if base is object and name == "__setattr__":
            return partial(_set_field, instance)
        methods = (types.FunctionType, property, staticmethod, Checked, Dispatcher)
        if base is None or not isinstance(vars(base)[name], methods):
            abandon(f"`super().{name}` is no method or property")
        kind = guards.admit(guards.fetch("constant", None, base, base.__name__, base))
        return bound_member(kind, name, vars(base)[name], instance)
