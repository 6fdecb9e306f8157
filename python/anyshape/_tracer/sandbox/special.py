"""The special methods of the user's classes, which Python looks up on a proxy's own class."""

from __future__ import annotations

from typing import Any

from anyshape._tracer.trace import abandon, is_looked_at
from anyshape._tracer.values.numbers import ARITHMETIC, pinned
from anyshape._tracer.values.proxy import Proxy, describe, real_type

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

    def _as_text(self, *names: str) -> str:
        """What the first of these special methods gives, of those that the class has written."""
        if is_looked_at():
            return Proxy.__format__(self, "")
        written = (name for base in real_type(self).__mro__[:-1] for name in vars(base))
        if (name := min(set(written).intersection(names), key=names.index, default=None)) is None:
            abandon(f"{describe(self)} is turned into text")
        text: str = pinned(type(self)._special(self, name))
        return text

    def __repr__(self) -> str:
        return UserObject._as_text(self, "__repr__")

    def __str__(self) -> str:
        return UserObject._as_text(self, "__str__", "__repr__")

    def __format__(self, spec: str) -> str:
        has_own = any("__format__" in vars(base) for base in real_type(self).__mro__[:-1])
        return Proxy.__format__(self, spec) if spec or has_own else str(self)

    def __enter__(self, *exception: object) -> None:
        # Its `__exit__` could swallow an error that only the plan will meet.
        abandon(f"{describe(self)} is used in a `with` statement", "move the `with` to the caller")

    __exit__ = __enter__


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


for _name in ("call", "getitem", "setitem", "delitem", "len", "iter", "reversed", "contains"):
    _forward(f"__{_name}__")
for _name in OPERATORS:
    _forward(_name)
