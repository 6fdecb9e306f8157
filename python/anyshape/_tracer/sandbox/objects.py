"""The proxies of objects that belong to the caller. Each read of one adds a guard.

Their attributes are the real object's, so their own methods are called through the class, as in
`GuardedProxy._refuse(proxy)`.
"""

from __future__ import annotations

import enum
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._core import Checked, Dispatcher
from anyshape._tracer.advice import advice_on
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.special import OPERATORS, UserObject
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import ARITHMETIC, is_int
from anyshape._tracer.values.proxy import Proxy

_KEEP_PURE = "return what has changed, and store it outside the function"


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
            dtype = source.value.dtype
            fault = (
                "has elements that are not aligned with each other"
                if dtype.isnative and dtype.char in "bBhHiIlLqQefdFD"
                else f"has the dtype {dtype}"
            )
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
        abandon(f"it changes `{source_of(self).label}`, which belongs to the caller", _KEEP_PURE)

    def _attribute(self, name: str) -> Any:
        GuardedProxy._refuse(self)

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            # `isinstance` asks this in the tracer's own code. The scan keeps it from the user's.
            return type(self)
        return remembered(self, name, lambda: type(self)._attribute(self, name))

    __setattr__ = __delattr__ = __setitem__ = __delitem__ = _write
    __call__: Any = _refuse
    __getitem__: Any = _refuse
    __iter__: Any = _refuse
    __len__: Any = _refuse


for _name in (*OPERATORS, "__enter__", "__exit__", "__index__", "__float__", "__next__"):
    setattr(GuardedProxy, _name, GuardedProxy._refuse)
for _name in (*ARITHMETIC, "matmul"):
    setattr(GuardedProxy, f"__i{_name}__", GuardedProxy._write)


def state(view: GuardedProxy) -> tuple[GuardBuilder, Source]:
    """The guard builder of `view`, and its source."""
    get = object.__getattribute__
    return get(view, "_GuardedProxy__guards"), get(view, "_GuardedProxy__source")


def remembered(view: GuardedProxy, key: object, source: Callable[[], Any]) -> Any:
    """What `read` gives, which is called only once for each `key`. `MISSING` is no attribute."""
    seen = object.__getattribute__(view, "_GuardedProxy__seen")
    if key not in seen:
        seen[key] = source()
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


class ModuleProxy(Singleton):
    __slots__ = ()

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        module = source.value
        is_library = module.__name__.partition(".")[0] in ("numpy", "scipy", "math")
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

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        member = inspect.getattr_static(source.value, name, MISSING)
        if not (_is_inert(member) or isinstance(member, property)):
            abandon(f"`{source.label}.{name}` is computed by a descriptor")
        return attribute(guards, source, name)


class ObjectProxy(UserObject, GuardedProxy):
    """An instance whose attributes are found in the usual way."""

    __slots__ = ()

    def _of_class(self, name: str) -> Source:
        guards, source = state(self)
        kind = type(source.value)
        owner = guards.fetch("type_of", source, kind, kind.__name__)
        return guards.fetch(
            "attribute", owner, getattr(kind, name), f"{kind.__name__}.{name}", name
        )

    def _own(self, name: str) -> Any:
        """What the instance itself holds under `name`, whatever its class has."""
        guards, source = state(self)
        own = guards.fetch("attribute", source, vars(source.value), source.label, "__dict__")
        value, label = own.value.get(name, MISSING), f"{source.label}.{name}"
        return guards.admit(guards.fetch("entry", own, value, label, name))

    def _settable(self, name: str) -> Any:
        """What an assignment to `name` would replace, or `MISSING` if it could do more."""
        guards, source = state(self)
        kind: Any = type(source.value)
        if kind.__setattr__ is not object.__setattr__ and kind is not types.SimpleNamespace:
            return MISSING
        guards.check("is", ObjectProxy._of_class(self, "__setattr__"), kind.__setattr__)
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, types.MemberDescriptorType):
            return getattr(self, name, MISSING)
        is_plain = kind.__dictoffset__ and not hasattr(type(member), "__set__")
        return ObjectProxy._own(self, name) if is_plain else MISSING

    def __setattr__(self, name: str, value: object) -> None:  # type: ignore[override]
        present = functools.partial(ObjectProxy._settable, self, name)
        if not (is_shared(self, value) and remembered(self, ("set", name), present) is value):
            label = f"{source_of(self).label}.{name}"
            abandon(f"it changes `{label}`, which belongs to the caller", _KEEP_PURE)

    def _attribute(self, name: str) -> Any:
        guards, source = state(self)
        member = inspect.getattr_static(source.value, name, MISSING)
        if type(member) is functools.cached_property and type(source.value).__dictoffset__:
            # This holds the failure to calls that find it missing, so the next one compiles.
            ObjectProxy._own(self, name)
            abandon(f"`{source.label}.{name}` is not cached yet")
        if member is MISSING and hasattr(type(source.value), "__getattr__"):
            abandon(f"`{source.label}.{name}` is computed by `__getattr__`")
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
    """A property, whose getter runs on each read."""

    def __init__(self, getter: Callable[[object], object]) -> None:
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
