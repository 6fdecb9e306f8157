"""Read-only views of the objects outside a trace, whose every read passes the gate."""

from __future__ import annotations

import enum
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NoReturn

from anyshape._core import Checked, Dispatcher
from anyshape._originals import np
from anyshape._trace.advice import advice_on
from anyshape._trace.context import abandon
from anyshape._trace.gate import MISSING, Gate, Read, attribute
from anyshape._trace.numbers import ARITHMETIC, is_int
from anyshape._trace.special import OPERATORS, UserObject
from anyshape._trace.stand_in import StandIn

_KEEP_PURE = "return what has changed, and store it outside the function"


class Outside(StandIn):
    """An object from outside. Unless a subclass says otherwise, any use of it abandons."""

    __slots__ = ("__gate", "__read", "__seen")

    def __init__(self, gate: Gate, read: Read) -> None:
        for name, value in (("gate", gate), ("read", read), ("seen", {})):
            object.__setattr__(self, f"_Outside__{name}", value)

    def _real_type(self) -> type:
        return type(state(self)[1].value)

    def _describe(self) -> str:
        return f"`{state(self)[1].label}`"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        read = state(self)[1]
        if type(read.value) is np.ndarray:
            dtype = read.value.dtype
            fault = (
                "has elements that are not aligned with each other"
                if dtype.isnative and dtype.char in "bBhHiIlLqQefdFD"
                else f"has the dtype {dtype}"
            )
            abandon(f"the array `{read.label}` {fault}", "convert it with `astype` before the call")
        if callable(read.value):
            abandon(f"`{read.label}` is not a function that can be compiled", advice_on(read.value))
        kind = type(read.value).__name__
        abandon(f"`{read.label}` is a `{kind}`, which cannot be used so", advice_on(read.value))

    def _write(self, *args: object) -> NoReturn:
        abandon(f"it changes `{state(self)[1].label}`, which belongs to the caller", _KEEP_PURE)

    def _attribute(self, name: str) -> Any:
        Outside._refuse(self)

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
    setattr(Outside, _name, Outside._refuse)
for _name in (*ARITHMETIC, "matmul"):
    setattr(Outside, f"__i{_name}__", Outside._write)


def state(view: Outside) -> tuple[Gate, Read]:
    """The gate, and the read that gave `view`. Its own attributes are the real object's."""
    get = object.__getattribute__
    return get(view, "_Outside__gate"), get(view, "_Outside__read")


def remembered(view: Outside, key: object, read: Callable[[], Any]) -> Any:
    """What `read` gives, which is called only once for each `key`. `MISSING` is no attribute."""
    seen = object.__getattribute__(view, "_Outside__seen")
    if key not in seen:
        seen[key] = read()
    if seen[key] is MISSING and isinstance(key, str):
        raise AttributeError(key)
    return seen[key]


def is_shared(view: Outside, value: object) -> bool:
    """Whether `value` is the one stand-in of an object from outside.

    Storing it where it already is, as `self.u += du` does after the write, changes nothing.
    """
    return id(value) in state(view)[0].slots


def opaque(gate: Gate, read: Read) -> Outside:
    """The stand-in of what a trace may hold and pass on, but not use."""
    if type(read.value) is np.ndarray:
        gate.check("foreign", read)
    elif isinstance(read.value, np.ufunc) or (
        getattr(type(read.value), "__module__", "") == "numpy" and callable(read.value)
    ):
        gate.check("is", read, read.value)
    else:
        gate.check("has_type", read, type(read.value))
    return Outside(gate, read)


class Singleton(Outside):
    """An object that later calls must find again itself, and so can be compared."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if issubclass(type(other), Outside) and not issubclass(type(other), Singleton):
            Outside._refuse(other)  # type: ignore[arg-type]
        return self is other or state(self)[1].value is other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(state(self)[1].value)


class OutsideModule(Singleton):
    __slots__ = ()

    def _attribute(self, name: str) -> Any:
        gate, read = state(self)
        module = read.value
        is_library = module.__name__.partition(".")[0] in ("numpy", "scipy", "math")
        if is_library:
            # These load some submodules on first use.
            getattr(module, name, None)
        value = vars(module).get(name, MISSING)
        if value is MISSING and "__getattr__" in vars(module) and not is_library:
            abandon(f"`{read.label}.{name}` is computed by the module's `__getattr__`")
        found = gate.fetch("attribute", read, value, f"{read.label}.{name}", name)
        if is_library and type(value) is float:
            gate.check("is", found, value)
            return value
        return gate.admit(found)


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


class OutsideClass(Singleton):
    __slots__ = ()

    def _attribute(self, name: str) -> Any:
        gate, read = state(self)
        member = inspect.getattr_static(read.value, name, MISSING)
        if not (_is_inert(member) or isinstance(member, property)):
            abandon(f"`{read.label}.{name}` is computed by a descriptor")
        return attribute(gate, read, name)


class OutsideObject(UserObject, Outside):
    """An instance whose attributes are found in the usual way."""

    __slots__ = ()

    def _of_class(self, name: str) -> Read:
        gate, read = state(self)
        kind = type(read.value)
        owner = gate.fetch("type_of", read, kind, kind.__name__)
        return gate.fetch("attribute", owner, getattr(kind, name), f"{kind.__name__}.{name}", name)

    def _own(self, name: str) -> Any:
        """What the instance itself holds under `name`, whatever its class has."""
        gate, read = state(self)
        own = gate.fetch("attribute", read, vars(read.value), read.label, "__dict__")
        value, label = own.value.get(name, MISSING), f"{read.label}.{name}"
        return gate.admit(gate.fetch("entry", own, value, label, name))

    def _settable(self, name: str) -> Any:
        """What an assignment to `name` would replace, or `MISSING` if it could do more."""
        gate, read = state(self)
        kind: Any = type(read.value)
        if kind.__setattr__ is not object.__setattr__ and kind is not types.SimpleNamespace:
            return MISSING
        gate.check("is", OutsideObject._of_class(self, "__setattr__"), kind.__setattr__)
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, types.MemberDescriptorType):
            return getattr(self, name, MISSING)
        is_plain = kind.__dictoffset__ and not hasattr(type(member), "__set__")
        return OutsideObject._own(self, name) if is_plain else MISSING

    def __setattr__(self, name: str, value: object) -> None:  # type: ignore[override]
        present = functools.partial(OutsideObject._settable, self, name)
        if not (is_shared(self, value) and remembered(self, ("set", name), present) is value):
            label = f"{state(self)[1].label}.{name}"
            abandon(f"it changes `{label}`, which belongs to the caller", _KEEP_PURE)

    def _attribute(self, name: str) -> Any:
        gate, read = state(self)
        member = inspect.getattr_static(read.value, name, MISSING)
        if type(member) is functools.cached_property and type(read.value).__dictoffset__:
            # This holds the failure to calls that find it missing, so the next one compiles.
            OutsideObject._own(self, name)
            abandon(f"`{read.label}.{name}` is not cached yet")
        if member is MISSING and hasattr(type(read.value), "__getattr__"):
            abandon(f"`{read.label}.{name}` is computed by `__getattr__`")
        if type(member) is property:
            return _Computed(attribute(gate, OutsideObject._of_class(self, name), "fget"))
        is_own = getattr(read.value, "__dict__", {}).get(name, MISSING) is member
        if not (is_own or _is_inert(member)):
            abandon(f"`{read.label}.{name}` cannot be compiled")
        return attribute(gate, read, name)

    def __getattribute__(self, name: str) -> Any:
        found = Outside.__getattribute__(self, name)
        try:
            return found.getter(self) if type(found) is _Computed else found
        except AttributeError:
            if hasattr(Outside._real_type(self), "__getattr__"):
                abandon(f"`{state(self)[1].label}.{name}` is computed by `__getattr__`")
            raise

    def _special(self, name: str, /, *args: object, **kwargs: object) -> Any:
        gate, read = state(self)
        if (
            not _is_inert(member := inspect.getattr_static(type(read.value), name, None))
            or not member
        ):
            Outside._refuse(self)
        method = remembered(self, (name,), lambda: gate.admit(OutsideObject._of_class(self, name)))
        return method(self, *args, **kwargs)


class _Computed:
    """A property, whose getter runs on each read."""

    def __init__(self, getter: Callable[[object], object]) -> None:
        self.getter = getter


class EnumMember(Singleton):
    __slots__ = ()

    def _compared(self) -> object:
        """What `==` sees: the member, or the int or the string that it also is."""
        value = state(self)[1].value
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
            Outside._refuse(self)
        return own == other

    __hash__ = Singleton.__hash__

    def _attribute(self, name: str) -> Any:
        gate, read = state(self)
        if name not in ("name", "value"):
            abandon(f"`{read.label}.{name}` cannot be compiled")
        return attribute(gate, read, f"_{name}_")
