"""`inspect.signature` of the user's functions, as decorators that check arguments use it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, MappingProxyType
from typing import Any

from anyshape._ops.records import Function
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import MISSING, attribute
from anyshape._tracer.sandbox.objects import state
from anyshape._tracer.trace import abandon, current, need_values
from anyshape._tracer.values.proxy import Proxy, TracedFunction, describe

_KINDS = "POSITIONAL_ONLY POSITIONAL_OR_KEYWORD VAR_POSITIONAL KEYWORD_ONLY VAR_KEYWORD".split()  # noqa: SIM905


class _Part(Proxy):
    """An object of `inspect`'s, which has only the attributes that `getters` give."""

    __slots__ = ("_getters", "_kind", "_scope")

    def __init__(self, kind: type, /, **getters: Callable[[], object]) -> None:
        for name, value in zip(self.__slots__, (getters, kind, current().scope), strict=True):
            object.__setattr__(self, name, value)

    def _real_type(self) -> type:
        return self._kind  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        if name not in self._getters:
            abandon(f"`{name}` of {describe(self)} is not supported")
        if self._kind is inspect.BoundArguments and current().scope is not self._scope:
            need_values("bound arguments are in use across a loop or a branch")
        return self._getters[name]()

    def __setattr__(self, name: str, value: object) -> None:
        abandon(f"it assigns to the `{name}` of {describe(self)}")


def _admitted(value: object) -> object:
    """The proxy that traced code would get from `inspect` itself, so that `is` holds."""
    guards = current().journal.guards
    return guards.admit(guards.fetch("constant", None, value, "a constant of `inspect`", value))


def _method(function: Callable[..., object]) -> Callable[[], object]:
    return lambda: TracedFunction(FunctionType, "a method", function)


def _parameter(real: inspect.Parameter) -> _Part:
    constants = {name: getattr(real, name) for name in ("kind", "empty", *_KINDS)}
    getters: dict[str, Any] = {name: partial(_admitted, x) for name, x in constants.items()}
    default = getters["empty"] if real.default is real.empty else lambda: real.default
    return _Part(inspect.Parameter, name=lambda: real.name, default=default, **getters)


def _bound(
    bind: Callable[..., inspect.BoundArguments], /, *args: object, **kwargs: object
) -> _Part:
    real = bind(*args, **kwargs)
    getters = {name: partial(getattr, real, name) for name in ("arguments", "args", "kwargs")}
    return _Part(inspect.BoundArguments, apply_defaults=_method(real.apply_defaults), **getters)


def _signature(function: Any, /) -> _Part:
    if type(function) is not SandboxedFunction:
        abandon(f"`inspect.signature` is given {describe(function)}")
    guards, source = state(function)
    if attribute(guards, source, "__signature__") is not MISSING:
        abandon(f"{describe(function)} has a `__signature__` of its own")
    if (wrapped := attribute(guards, source, "__wrapped__")) is not MISSING:
        return _signature(wrapped)
    # The code is guarded already, and this has no annotations, which are not.
    bare = FunctionType(source.value.__code__, {}, closure=source.value.__closure__)
    bare.__defaults__ = SandboxedFunction._defaults(function, "__defaults__")
    bare.__kwdefaults__ = dict(SandboxedFunction._defaults(function, "__kwdefaults__") or {})
    real = inspect.signature(bare)
    parameters = MappingProxyType({name: _parameter(x) for name, x in real.parameters.items()})
    return _Part(
        inspect.Signature,
        parameters=lambda: parameters,
        bind=_method(partial(_bound, real.bind)),
        bind_partial=_method(partial(_bound, real.bind_partial)),
    )


RECORDS = (Function(inspect.signature, lower=_signature),)
