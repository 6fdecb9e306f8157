"""The special methods of the user's classes, which Python looks up on a proxy's own class."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

from anyshape._tracer.trace import abandon, is_looked_at
from anyshape._tracer.values.numbers import ARITHMETIC, pinned
from anyshape._tracer.values.proxy import Proxy, describe, real_class, real_type

OPERATORS = [f"__{form}{op}__" for op in (*ARITHMETIC, "matmul") for form in ("", "r")]
OPERATORS += [f"__{op}__" for op in ("lt", "le", "gt", "ge", "neg", "pos", "abs", "invert")]


def defines(kind: type, name: str) -> bool:
    """Whether `kind` gives its instances `name`. `hasattr` would also ask the metaclass."""
    return any(name in vars(base) for base in kind.__mro__)


class UserObject(Proxy):
    """An instance of a class that is written in Python, made inside the trace or outside."""

    __slots__ = ()

    def _special(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """Calls a special method, or abandons if the class has written none in Python."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        name = next((n for n in ("__bool__", "__len__") if defines(real_type(self), n)), None)
        return name is None or bool(type(self)._special(self, name))

    def _as_text(self, *, is_repr: bool) -> str:
        if is_looked_at():
            return Proxy.__format__(self, "")
        text: str = pinned(shown(self, is_repr=is_repr))
        return text

    def __repr__(self) -> str:
        return UserObject._as_text(self, is_repr=True)

    def __str__(self) -> str:
        return UserObject._as_text(self, is_repr=False)

    def __format__(self, spec: str) -> str:
        return Proxy.__format__(self, spec) if spec or has_format(self) else str(self)

    def __enter__(self, *exception: object) -> None:
        # Its `__exit__` could swallow an error that only the plan will meet.
        abandon(f"{describe(self)} is used in a `with` statement", "move the `with` to the caller")

    __exit__ = __enter__


def has_format(value: object) -> bool:
    """Whether `value` is an object of the user's whose class has written a `__format__`."""
    return issubclass(type(value), UserObject) and any(
        "__format__" in vars(base) for base in real_type(value).__mro__[:-1]
    )


def shown(value: Any, *, is_repr: bool) -> object:
    """The `repr` or `str` of a class or an object of the user's. Anything else is left as it is."""
    if not issubclass(type(value), UserObject):
        return repr(kind) if type(kind := real_class(value)) is type else value
    written = {name for base in real_type(value).__mro__[:-1] for name in vars(base)}
    name = "__str__" if "__str__" in written and not is_repr else "__repr__"
    if name not in written:
        abandon(f"{describe(value)} is turned into text")
    if real_type(text := type(value)._special(value, name)) is not str:
        raise TypeError(f"{name} returned non-string")
    return text


def holds_user_object(value: object) -> bool:
    """Whether the text of `value` would run a method of the user's, which the trace must see."""
    if issubclass(type(value), dict):
        value = [*cast(dict[object, object], value).items()]
    if issubclass(type(value), tuple | list):
        return any(map(holds_user_object, cast(Iterable[object], value)))
    return issubclass(type(value), UserObject)


def _refuse_subclass(left: UserObject, right: object = None) -> None:
    """Python would ask an operand of a subclass first, but cannot tell that from proxies."""
    if issubclass(type(right), UserObject) and real_type(left) in real_type(right).__mro__[1:]:
        abandon(f"an operator joins {describe(left)} with an instance of a subclass")


def _forward(name: str) -> None:
    def method(self: UserObject, /, *args: object, **kwargs: object) -> Any:
        if name in OPERATORS:
            _refuse_subclass(self, *args[:1])
        return type(self)._special(self, name, *args, **kwargs)

    setattr(UserObject, name, method)


def _forward_in_place(name: str) -> None:
    def method(self: UserObject, other: object) -> Any:
        has_own = defines(real_type(self), name)
        return type(self)._special(self, name, other) if has_own else NotImplemented

    setattr(UserObject, name, method)


for _name in (*ARITHMETIC, "matmul"):
    _forward_in_place(f"__i{_name}__")
for _name in ("call", "getitem", "setitem", "delitem", "len", "iter", "reversed", "contains"):
    _forward(f"__{_name}__")
for _name in OPERATORS:
    _forward(_name)
