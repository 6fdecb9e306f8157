"""The proxies of objects that belong to the caller. A read adds a guard, and a write is journaled.

Their attributes are the real object's, so their own methods are called through the class, as in
`GuardedProxy._refuse(proxy)`.
"""

from __future__ import annotations

import abc
import contextlib
import enum
import functools
import inspect
import types
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._core import Checked, Dispatcher
from anyshape._tracer.advice import advice_on
from anyshape._tracer.effects.overlay import UNREAD, Write
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.special import OPERATORS, UserObject
from anyshape._tracer.trace import CURRENT, abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import ARITHMETIC, Size, TracedNumber, is_int
from anyshape._tracer.values.proxy import Proxy, TracedFunction, class_attribute
from anyshape._tracer.values.symbolic import expect


class GuardedProxy(Proxy):
    """An object from outside. Unless a subclass says otherwise, any use of it abandons."""

    __slots__ = ("__guards", "__seen", "__source")

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        for name, value in (("guards", guards), ("source", source), ("seen", {})):
            object.__setattr__(self, f"_GuardedProxy__{name}", value)

    def _real_type(self) -> type:
        return type(source_of(self).value)

    def _describe(self) -> str:
        return f"`{source_of(self).label}`"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        source = source_of(self)
        if type(source.value) is np.ndarray:
            fault = f"has the dtype {source.value.dtype}"
            abandon(
                f"the array `{source.label}` {fault}", "convert it with `astype` before the call"
            )
        if callable(source.value):
            abandon(
                f"`{source.label}` is not a function that can be compiled", advice_on(source.value)
            )
        kind = type(source.value).__name__
        abandon(f"`{source.label}` is a `{kind}`, which cannot be used so", advice_on(source.value))

    def _write(self, *args: object) -> NoReturn:
        abandon(f"it changes `{source_of(self).label}` in a way that cannot be compiled")

    def _attribute(self, name: str) -> Any:
        GuardedProxy._refuse(self)

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return class_attribute(self)
        edited = type(self)._edited(self, name) if _is_written() else UNREAD
        if edited is MISSING:
            raise AttributeError(name)
        if edited is not UNREAD:
            return edited
        return remembered(self, name, lambda: type(self)._attribute(self, name))

    def _edited(self, name: str) -> object:
        """What the trace has stored as the attribute `name`, or else `UNREAD`."""
        return UNREAD

    __setattr__ = __delattr__ = __setitem__ = __delitem__ = _write
    __call__: Any = _refuse
    __getitem__: Any = _refuse
    __iter__: Any = _refuse
    __len__: Any = _refuse


for _name in (*OPERATORS, "__enter__", "__exit__", "__index__", "__float__", "__next__"):
    setattr(GuardedProxy, _name, GuardedProxy._refuse)
for _name in (*ARITHMETIC, "matmul"):
    setattr(GuardedProxy, f"__i{_name}__", GuardedProxy._write)


def _is_written() -> bool:
    """Whether any read may have to see a write. A debugger may keep a proxy past its trace."""
    trace = CURRENT.get(None)
    return trace is not None and (trace.journal.overlay.is_written or bool(trace.journal.variables))


def edited(real: object, key: object) -> object:
    """What the trace has stored under `key` in `real`, or else `UNREAD`."""
    journal = current().journal
    journal.poll()
    if (edits := journal.overlay.peek(real)) is None:
        return UNREAD
    if edits.unpinned:
        abandon("a namespace is stored to under a key that is no string")
    return edits.read(key)


def store(view: GuardedProxy, place: object, name: str, value: object, write: Write) -> None:
    """Notes `write`, which makes the attribute `name` of `view` be `value`, kept in `place`."""
    journal = current().journal
    journal.poll()
    if value is MISSING:
        journal.keep_order()
    label = f"{source_of(view).label}.{name}"
    journal.write(label, write, None if value is MISSING else (id(place), name))

    def original() -> object:
        with contextlib.suppress(AttributeError):
            return remembered(view, name, lambda: type(view)._attribute(view, name))
        return MISSING

    journal.overlay.set(place, name, value, original)


def _refuse_if_class_is_edited(kind: type, name: str) -> None:
    if any(edited(base, name) is not UNREAD for base in kind.__mro__):
        abandon(f"`{name}` is stored on a class, and then read through an instance or a subclass")


def state(view: GuardedProxy) -> tuple[GuardBuilder, Source]:
    """The guard builder of `view`, and its source."""
    get = object.__getattribute__
    return get(view, "_GuardedProxy__guards"), get(view, "_GuardedProxy__source")


def seen_by(view: GuardedProxy) -> dict[object, Any]:
    return object.__getattribute__(view, "_GuardedProxy__seen")  # type: ignore[no-any-return]


def member_of(kind: type, name: str) -> object:
    """What a class or one of its bases holds under `name`, or else `MISSING`."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def remembered(view: GuardedProxy, key: object, read: Callable[[], Any]) -> Any:
    """What `read` gives, which is called only once for each `key`. `MISSING` is no attribute."""
    seen = seen_by(view)
    if key not in seen:
        seen[key] = read()
    if seen[key] is MISSING and isinstance(key, str):
        raise AttributeError(key)
    return seen[key]


def is_shared(view: GuardedProxy, value: object) -> bool:
    """Whether `value` is the one proxy of an object from outside.

    Storing it where it already is, as `self.u += du` does after the write, changes nothing.
    """
    return id(value) in state(view)[0].slots


def opaque(guards: GuardBuilder, source: Source) -> GuardedProxy:
    """The proxy of what a trace may hold and pass on, but not use."""
    if type(source.value) is np.ndarray:
        guards.check("foreign", source)
    elif isinstance(source.value, np.ufunc) or (
        getattr(type(source.value), "__module__", "") == "numpy" and callable(source.value)
    ):
        guards.check("is", source, source.value)
    else:
        guards.check("has_type", source, type(source.value))
    return GuardedProxy(guards, source)


class Singleton(GuardedProxy):
    """An object that later calls must find again itself, and so can be compared."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if issubclass(type(other), GuardedProxy) and not issubclass(type(other), Singleton):
            GuardedProxy._refuse(other)  # type: ignore[arg-type]
        return self is other or source_of(self).value is other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(source_of(self).value)


def _is_library(module: types.ModuleType) -> bool:
    return module.__name__.partition(".")[0] in ("numpy", "scipy", "math")


class ModuleProxy(Singleton):
    __slots__ = ()

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        Singleton.__init__(self, guards, source)
        if not _is_library(source.value):
            namespace = vars(source.value)
            fetch = partial(guards.fetch, "constant", None, namespace, source.label, namespace)
            current().journal.overlay.places.append(fetch)

    def _edited(self, name: str) -> object:
        return edited(vars(source_of(self).value), name)

    def __setattr__(self, name: str, value: object) -> None:  # type: ignore[override]
        module = source_of(self).value
        if _is_library(module) or name.startswith("__"):
            GuardedProxy._write(self)
        store(self, vars(module), name, value, Write("set_attribute", (self, name, value)))

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        module = source.value
        is_library = _is_library(module)
        if is_library:
            # These load some submodules on first use.
            getattr(module, name, None)
        value = vars(module).get(name, MISSING)
        if value is MISSING and "__getattr__" in vars(module) and not is_library:
            abandon(f"`{source.label}.{name}` is computed by the module's `__getattr__`")
        found = guards.fetch("attribute", source, value, f"{source.label}.{name}", name)
        if is_library and type(value) is float:
            guards.check("is", found, value)
            return value
        return guards.admit(found)


def _is_inert(member: object) -> bool:
    """Whether fetching this member of a class runs none of the user's code."""
    kinds = (
        types.FunctionType,
        types.MemberDescriptorType,
        staticmethod,
        classmethod,
        enum.property,
    )
    return isinstance(member, (*kinds, Checked, Dispatcher)) or not hasattr(type(member), "__get__")


class ClassProxy(Singleton):
    __slots__ = ()

    def _edited(self, name: str) -> object:
        kind = source_of(self).value
        found = edited(kind, name)
        if found is UNREAD:
            _refuse_if_class_is_edited(kind, name)
        return found

    def __setattr__(self, name: str, value: object) -> None:  # type: ignore[override]
        kind = source_of(self).value
        is_data = type(value) in (TracedArray, TracedNumber, int, float, bool, str, type(None))
        is_usual = type(kind) in (type, abc.ABCMeta) and "__module__" in vars(kind)
        # Only data that replaces data, so that no method or descriptor comes or goes.
        old = vars(kind).get(name, MISSING)
        if (
            not (is_data and is_usual)
            or old is MISSING
            or hasattr(type(old), "__get__")
            or name.startswith("__")
        ):
            GuardedProxy._write(self)
        store(self, kind, name, value, Write(setattr, (self, name, value)))

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        member = inspect.getattr_static(source.value, name, MISSING)
        if not (_is_inert(member) or isinstance(member, property)):
            abandon(f"`{source.label}.{name}` is computed by a descriptor")
        return attribute(guards, source, name)


class ObjectProxy(UserObject, GuardedProxy):
    """An instance whose attributes are found in the usual way."""

    __slots__ = ()

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        GuardedProxy.__init__(self, guards, source)
        places = current().journal.overlay.places
        if type(source.value).__dictoffset__:
            own = vars(source.value)
            places.append(partial(guards.fetch, "attribute", source, own, source.label, "__dict__"))
        if not type(source.value).__dictoffset__ or hasattr(type(source.value), "__slots__"):
            places.append(lambda: source)

    def _of_class(self, name: str, member: object = None) -> Source:
        guards, source = state(self)
        kind = type(source.value)
        owner = remembered(
            self, ("type",), lambda: guards.fetch("type_of", source, kind, kind.__name__)
        )
        member = getattr(kind, name) if member is None else member
        return guards.fetch("attribute", owner, member, f"{kind.__name__}.{name}", name)

    def _own(self, name: str) -> Any:
        """What the instance itself holds under `name`, whatever its class has."""
        guards, source = state(self)
        own = guards.fetch("attribute", source, vars(source.value), source.label, "__dict__")
        value, label = own.value.get(name, MISSING), f"{source.label}.{name}"
        return guards.admit(guards.fetch("entry", own, value, label, name))

    def _hold_member(self, name: str) -> object:
        """What the class has under `name`. Later calls are held to whether it takes a store."""
        guards, source = state(self)
        member = member_of(type(source.value), name)

        def hold() -> None:
            found = ObjectProxy._of_class(self, name, member)
            if member is MISSING:
                guards.check("missing", found)
            elif hasattr(type(member), "__get__"):
                # Reading a `staticmethod` or its like from the class gives another object.
                is_itself = type(member) not in (staticmethod, classmethod)
                guards.check("is", found, member) if is_itself else GuardedProxy._write(self)

        remembered(self, ("member", name), hold)
        return member

    def _place_of(self, name: str) -> object:
        """The real dict in which the attribute `name` is kept, or for a slot the object itself."""
        real = source_of(self).value
        member = member_of(type(real), name)
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__":
            return real
        is_in_dict = type(real).__dictoffset__ and not hasattr(type(member), "__set__")
        return vars(real) if is_in_dict else None

    def _edited(self, name: str) -> object:
        kind, place = GuardedProxy._real_type(self), ObjectProxy._place_of(self, name)
        found = UNREAD if place is None else edited(place, name)
        if found is UNREAD:
            _refuse_if_class_is_edited(kind, name)
        is_hidden = found is MISSING and place is not source_of(self).value
        if is_hidden and (member_of(kind, name) is not MISSING or hasattr(kind, "__getattr__")):
            abandon(f"`{name}` is deleted, and then read from the class")
        return found

    def __setattr__(self, name: str, value: object) -> None:  # type: ignore[override]
        setter = ObjectProxy._hold_member(self, "__setattr__")
        if type(setter) is types.FunctionType:
            ObjectProxy._special(self, "__setattr__", name, value)
        else:
            ObjectProxy._set(self, name, value)

    def _set(self, name: str, value: object) -> None:
        """Does `object.__setattr__(self, name, value)`."""
        guards, source = state(self)
        member = ObjectProxy._hold_member(self, name)
        if type(member) is property and member.fset:
            fetch = lambda: attribute(guards, ObjectProxy._of_class(self, name), "fset")  # noqa: E731
            remembered(self, ("fset", name), fetch)(self, value)
        elif (place := ObjectProxy._place_of(self, name)) is None or name == "__weakref__":
            abandon(f"`{source.label}.{name}` is no plain attribute")
        elif not (is_shared(self, value) and ObjectProxy._held(self, name) is value):
            store(self, place, name, value, Write("set_attribute", (self, name, value)))

    def _held(self, name: str) -> object:
        """What the instance is known to hold under `name`. This adds no guard."""
        found = ObjectProxy._edited(self, name)
        is_own = member_of(GuardedProxy._real_type(self), name) is MISSING
        is_own |= ObjectProxy._place_of(self, name) is source_of(self).value
        return seen_by(self).get(name) if found is UNREAD and is_own else found

    def __delattr__(self, name: str) -> None:  # type: ignore[override]
        is_plain = type(ObjectProxy._hold_member(self, "__delattr__")) is not types.FunctionType
        if not is_plain or ObjectProxy._hold_member(self, name) is not MISSING:
            GuardedProxy._write(self)
        getattr(self, name)
        write = Write(object.__delattr__, (self, name))
        store(self, ObjectProxy._place_of(self, name), name, MISSING, write)

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        if name == "__dict__":
            return attribute(guards, source, name)
        member = inspect.getattr_static(source.value, name, MISSING)
        if type(member) is functools.cached_property and type(source.value).__dictoffset__:
            # This holds the failure to calls that find it missing, so the next one compiles.
            ObjectProxy._own(self, name)
            abandon(f"`{source.label}.{name}` is not cached yet")
        if member is MISSING and hasattr(type(source.value), "__getattr__"):
            if name.startswith("__") or not type(source.value).__dictoffset__:
                abandon(f"`{source.label}.{name}` is computed by `__getattr__`")
            # These hold later calls to an instance and a class that still lack it.
            ObjectProxy._own(self, name)
            ObjectProxy._hold_member(self, name)
            return _Computed(lambda self: ObjectProxy._special(self, "__getattr__", name))
        if type(member) is property:
            return _Computed(attribute(guards, ObjectProxy._of_class(self, name), "fget"))
        is_own = getattr(source.value, "__dict__", {}).get(name, MISSING) is member
        if not (is_own or _is_inert(member)):
            abandon(f"`{source.label}.{name}` cannot be compiled")
        return attribute(guards, source, name)

    def __getattribute__(self, name: str) -> Any:
        found = GuardedProxy.__getattribute__(self, name)
        try:
            return found.getter(self) if type(found) is _Computed else found
        except AttributeError:
            if hasattr(GuardedProxy._real_type(self), "__getattr__"):
                abandon(f"`{source_of(self).label}.{name}` is computed by `__getattr__`")
            raise

    def _special(self, name: str, /, *args: object, **kwargs: object) -> Any:
        guards, source = state(self)
        if (
            not _is_inert(member := inspect.getattr_static(type(source.value), name, None))
            or not member
        ):
            GuardedProxy._refuse(self)
        method = remembered(self, (name,), lambda: guards.admit(ObjectProxy._of_class(self, name)))
        return method(self, *args, **kwargs)


class _Computed:
    """A property, or what `__getattr__` gives. Its getter runs on each read."""

    def __init__(self, getter: Callable[[Any], object]) -> None:
        self.getter = getter


class EnumMember(Singleton):
    __slots__ = ()

    def _compared(self) -> object:
        """What `==` sees: the member, or the int or the string that it also is."""
        value = source_of(self).value
        if isinstance(value, str):
            return str.__str__(value)
        return int.__int__(value) if isinstance(value, int) else value

    def __eq__(self, other: object) -> bool:
        own = EnumMember._compared(self)
        if type(other) is EnumMember:
            return own == EnumMember._compared(other)
        if isinstance(own, enum.Enum):
            return Singleton.__eq__(self, other)
        if not (is_int(other) or type(other) in (str, type(None))):
            GuardedProxy._refuse(self)
        return own == other

    __hash__ = Singleton.__hash__

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        if name not in ("name", "value"):
            abandon(f"`{source.label}.{name}` cannot be compiled")
        return attribute(guards, source, f"_{name}_")


def source_of(view: GuardedProxy) -> Source:
    """Where `view` was fetched from. Its `value` is the real object."""
    return state(view)[1]


def symbolic_length(view: GuardedProxy) -> Size:
    """The length that a real list or dict has when the call begins."""
    guards, source = state(view)
    found = partial(guards.fetch, "length_of", source, len(source.value), f"len({source.label})")
    length: Size = remembered(view, ("length_of",), lambda: guards.admit(found()))
    expect(length, "ge", 0)
    return length


class LibraryObject(GuardedProxy):
    """An object, such as a random generator, of which only methods with records may be used."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return True

    def _attribute(self, name: str) -> Any:
        (guards, source), kind = state(self), GuardedProxy._real_type(self)
        if (member := member_of(kind, name)) is MISSING and not kind.__dictoffset__:
            return MISSING
        if kind.__dictoffset__:
            # Either the class or the instance may be given a mock.
            return attribute(guards, source, name)
        return bound_to(self, member, f"{source.label}.{name}")


def bound_to(receiver: Proxy, member: object, label: str) -> TracedFunction:
    """The traced form of a method that is written in C."""
    if (method := proxy_of(member)) is None:
        abandon(f"`{label}` is not a function that can be compiled", advice_on(member))
    # Not a `partial`, whose signature `inspect` would look for in the proxy.
    return TracedFunction(
        types.MethodType, label, lambda *args, **kwargs: method(receiver, *args, **kwargs)
    )
