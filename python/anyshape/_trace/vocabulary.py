"""The tables of what a trace may call. The modules that implement the entries fill them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from anyshape._trace.context import abandon
from anyshape._trace.overrides import heeding_names
from anyshape._trace.stand_in import FunctionStandIn

F = TypeVar("F", bound=Callable[..., Any])

STAND_INS: dict[int, tuple[object, Any]] = {}
"""Each real function or class that may be used, by its id, and what a trace gets for it."""
METHODS: dict[str, Callable[..., Any]] = {}
"""The methods of arrays, special ones included."""
ATTRIBUTES: dict[str, Callable[[Any], Any]] = {}
"""The attributes of arrays."""
SETTERS: dict[str, Callable[[Any, Any], None]] = {}
"""The attributes of arrays that may be assigned."""
FAMILIES: dict[type, Callable[[Any], Any]] = {object: lambda real: None}
"""For types with many instances, such as ufuncs: gives the stand-in of one, or `None`.

That of `object` is asked of every other type.
"""


class TracedFunction(FunctionStandIn):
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

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        try:
            return self._implementation(*args, **kwargs)
        except TypeError:
            try:
                inspect.signature(self._implementation).bind(*args, **kwargs)
            except TypeError as error:
                abandon(f"this form of `{self._name}` is not supported ({error})")
            raise


def allow(real: object, stand_in: object) -> None:
    """Has the gate give `stand_in` for `real`."""
    STAND_INS[id(real)] = (real, stand_in)


def traced(real: object) -> Any:
    """What a trace gets for `real`, or `None` if it is not in the vocabulary."""
    if entry := STAND_INS.get(id(real)):
        return entry[1]
    return FAMILIES.get(type(real), FAMILIES[object])(real)


def implements(*reals: Any, method: str = "", attribute: str = "") -> Callable[[F], F]:
    """Registers the traced form of some functions, and perhaps of an array method or attribute."""

    def register(implementation: F) -> F:
        for real in reals:
            function = heeding_names(real, implementation)
            allow(real, TracedFunction(type(real), real.__name__, function, real))
        for name in method.split():
            METHODS[name] = implementation
        if attribute:
            ATTRIBUTES[attribute] = implementation
        return implementation

    return register
