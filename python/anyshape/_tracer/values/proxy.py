"""What all proxies have in common: they do nothing that they were not taught."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._tracer.trace import SandboxGlobals, abandon, is_looked_at, proxy_of


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(self: Proxy, *args: object) -> NoReturn:
        abandon(f"{type(self)._describe(self)} {what}")

    return refuse


class Proxy:
    """Takes the place of a real object in a trace.

    Each default of `object` that could give another answer than the real thing abandons.
    """

    __slots__ = ()
    # Makes NumPy's own scalars defer to our reflected operators.
    __array_ufunc__ = None

    def _real_type(self) -> type:
        raise NotImplementedError

    def _describe(self) -> str:
        return f"a `{type(self)._real_type(self).__name__}`"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return class_attribute(self)

    __bool__: Any = _refusal("is tested for truth")
    __eq__: Any = _refusal("is compared")
    __ne__: Any = __eq__
    __hash__: Any = _refusal("is hashed")
    _text: Any = _refusal("is turned into text")

    def __format__(self, spec: str) -> str:
        kind = type(self)
        return f"<{kind._describe(self)}, traced>" if is_looked_at() else kind._text(self, spec)

    def __repr__(self) -> str:
        return Proxy.__format__(self, "")

    __str__ = __repr__


def real_type(value: object) -> type:
    """The type that `value` has when the function really runs."""
    kind = type(value)
    return kind._real_type(value) if issubclass(kind, Proxy) else real_class(kind)  # type: ignore[arg-type]


def class_attribute(proxy: Proxy) -> Any:
    """`proxy.__class__`: the real class where traced code reads it, and else the proxy's own.

    `isinstance` asks for it too, in the tracer's code and in C.
    """
    frame = sys._getframe(2)
    while frame.f_code.co_name == "__getattribute__" and frame.f_back:
        frame = frame.f_back
    if not issubclass(type(frame.f_globals), SandboxGlobals):
        return type(proxy)
    # While Python runs a getter in line, the frame is at the caches that follow the instruction.
    operation = next(filter(None, frame.f_code.co_code[frame.f_lasti :: -2]))
    if dis.opname[operation] not in ("LOAD_ATTR", "LOAD_METHOD"):
        return type(proxy)
    if any("__class__" in vars(base) for base in real_type(proxy).__mro__[:-1]):
        abandon(f"{describe(proxy)} has a `__class__` of its own")
    return proxy_of(type)(proxy)


def describe(value: object) -> str:
    """`value` as a message to the user names it."""
    kind = type(value)
    if issubclass(kind, Proxy):
        return kind._describe(value)  # type: ignore[arg-type]
    return f"a `{kind.__name__}`"


class FunctionProxy(Proxy):
    """A function, which equals nothing but itself."""

    __slots__ = ()

    def _mark(self) -> object:
        """What later calls are held to, or `None`. Functions with different marks differ."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: Any) -> bool:
        if self is other or type(other) in (str, type(None)):
            return self is other
        mine = type(self)._mark(self)
        theirs = type(other)._mark(other) if issubclass(type(other), FunctionProxy) else None
        if mine is None or theirs is None or mine is theirs:
            abandon(f"{describe(self)} is compared")
        return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        if (mark := type(self)._mark(self)) is None:
            abandon(f"{describe(self)} is hashed")
        return id(mark)


class TypeProxy(Proxy):
    """A number type, such as `float` or `np.float32`, that can be called on proxies."""

    __slots__ = ("_convert", "_real")

    def __init__(self, real: type, convert: Callable[..., object]) -> None:
        self._real, self._convert = real, convert

    def _real_type(self) -> type:
        return type

    def _text(self, spec: str) -> str:
        return format(self._real, spec)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._convert(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self._real == real_class(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._real)

    def __bool__(self) -> bool:
        return True

    def __or__(self, other: object) -> object:
        return self._real | real_class(other)

    __ror__ = __or__

    @property
    def __name__(self) -> str:
        return self._real.__name__

    @property
    def dtype(self) -> object:
        """How NumPy takes this for the real type, as in `x.dtype == float`."""
        return np.dtype(self._real)


def real_class(value: Any) -> Any:
    """The class that `value` stands for, or else `value`."""
    if type(value) is type:
        return vars(value).get("_stands_for", value)
    return value._real if type(value) is TypeProxy else value


class TracedFunction(FunctionProxy):
    """A library function. Arguments that its implementation does not take abandon the trace."""

    __slots__ = ("_implementation", "_kind", "_name", "_real")

    def __init__(
        self, kind: type, name: str, implementation: Callable[..., Any], real: object = None
    ) -> None:
        self._kind, self._name, self._implementation = kind, name, implementation
        self._real = real

    def _real_type(self) -> type:
        return self._kind

    def _describe(self) -> str:
        return f"`{self._name}`"

    def _mark(self) -> object:
        return self._real

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        try:
            return self._implementation(*args, **kwargs)
        except TypeError:
            try:
                inspect.signature(self._implementation).bind(*args, **kwargs)
            except TypeError as error:
                abandon(f"this form of `{self._name}` is not supported ({error})")
            raise
