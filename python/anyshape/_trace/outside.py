"""Read-only views of the objects outside a trace, whose every read passes the gate."""

from __future__ import annotations

import enum
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from anyshape._core import Checked, Dispatcher
from anyshape._trace.advice import advice_on
from anyshape._trace.context import abandon
from anyshape._trace.gate import MISSING, Gate, Read, attribute
from anyshape._trace.numbers import ARITHMETIC, pinned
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


OPERATORS = [f"__{form}{op}__" for op in (*ARITHMETIC, "matmul") for form in ("", "r")]
OPERATORS += [f"__{op}__" for op in ("lt", "le", "gt", "ge", "neg", "pos", "abs", "invert")]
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


class OutsideList(Outside):
    __slots__ = ()
    _is_list = True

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
        if not _is_plain_key(key):
            abandon(f"`{read.label}` is looked up with a key that is no string, int or tuple")
        label, value = f"{read.label}[{key!r}]", read.value.get(key, MISSING)
        found = remembered(
            self, ("entry", key), lambda: gate.admit(gate.fetch("entry", read, value, label, key))
        )
        return default if found is MISSING else found

    def _keys(self) -> tuple[Any, ...]:
        gate, read = state(self)
        keys = tuple(read.value)
        if not _is_plain_key(keys):
            abandon(f"`{read.label}` has a key that is no string, int or tuple")
        remembered(self, ("keys",), lambda: gate.check("keys", read, keys))
        return keys

    def __getitem__(self, key: Any) -> Any:
        if (found := OutsideDict._get(self, key, MISSING)) is MISSING:
            raise KeyError(key)
        return found

    def __contains__(self, key: object) -> bool:
        return OutsideDict._get(self, key, MISSING) is not MISSING

    def __iter__(self) -> Iterator[Any]:
        return iter(OutsideDict._keys(self))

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


class OutsideObject(Outside):
    """An instance whose attributes are found in the usual way."""

    __slots__ = ()

    def _of_class(self, name: str) -> Read:
        gate, read = state(self)
        kind = type(read.value)
        owner = gate.fetch("type_of", read, kind, kind.__name__)
        return gate.fetch("attribute", owner, getattr(kind, name), f"{kind.__name__}.{name}", name)

    def _attribute(self, name: str) -> Any:
        gate, read = state(self)
        member = inspect.getattr_static(read.value, name, MISSING)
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
        return found.getter(self) if type(found) is _Computed else found

    def _special(self, name: str, *args: object, **kwargs: object) -> Any:
        """Calls a special method, if the class has written one in Python."""
        gate, read = state(self)
        if (
            not _is_inert(member := inspect.getattr_static(type(read.value), name, None))
            or not member
        ):
            Outside._refuse(self)
        method = remembered(self, (name,), lambda: gate.admit(OutsideObject._of_class(self, name)))
        return method(self, *args, **kwargs)

    def __bool__(self) -> bool:
        kind = Outside._real_type(self)
        if hasattr(kind, "__bool__"):
            return bool(OutsideObject._special(self, "__bool__"))
        return not hasattr(kind, "__len__") or bool(OutsideObject._special(self, "__len__"))


class _Computed:
    """A property, whose getter runs on each read."""

    def __init__(self, getter: Callable[[object], object]) -> None:
        self.getter = getter


def _forward(name: str) -> None:
    def method(self: OutsideObject, /, *args: object, **kwargs: object) -> Any:
        return OutsideObject._special(self, name, *args, **kwargs)

    setattr(OutsideObject, name, method)


for _name in (*OPERATORS, "__call__", "__getitem__", "__len__", "__iter__"):
    _forward(_name)


class EnumMember(Singleton):
    __slots__ = ()

    def _attribute(self, name: str) -> Any:
        gate, read = state(self)
        if name not in ("name", "value"):
            abandon(f"`{read.label}.{name}` cannot be compiled")
        return attribute(gate, read, f"_{name}_")
