"""How a program asks for the names of parameters and attributes, as a `get_params` does."""

from __future__ import annotations

import functools
import inspect
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from anyshape._ops.records import Function, Instances
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute, held
from anyshape._tracer.sandbox.instances import Instance, TracedClass, class_proxy, fields_of
from anyshape._tracer.sandbox.objects import ObjectProxy, opaque, remembered, state
from anyshape._tracer.sandbox.special import defines
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.proxy import TracedFunction, describe, real_type


def _is_wrapper(function: FunctionType) -> bool:
    return not vars(function).keys().isdisjoint(("__wrapped__", "__signature__"))


def _function_of(value: Any) -> SandboxedFunction:
    """The user's function that `value` is, or has bound to an object."""
    inner = value._implementation if type(value) is TracedFunction else value
    is_bound = real_type(value) is MethodType or (
        type(value) is partial and "__self__" in vars(value)
    )
    function = inner.func if is_bound and type(inner) is partial else value
    if type(function) is not SandboxedFunction or held(*state(function), _is_wrapper):
        abandon(f"it inspects the parameters of {describe(value)}")
    return function


def _getfullargspec(value: object, /) -> object:
    guards, source = state(_function_of(value))
    defaults, kwonlydefaults, annotations = (
        attribute(guards, source, f"__{name}__")
        for name in ("defaults", "kwdefaults", "annotations")
    )
    return inspect.getfullargspec(source.value)._replace(
        defaults=defaults, kwonlydefaults=kwonlydefaults, annotations=dict(annotations)
    )


def _names_in_class(kind: type) -> frozenset[str]:
    return frozenset(name for base in kind.__mro__ for name in vars(base))


def _dir(value: Any, /) -> list[str]:
    kind = real_type(value)
    has_own_dir = any("__dir__" in vars(base) for base in kind.__mro__[:-1])
    if type(value) not in (Instance, ObjectProxy) or has_own_dir:
        abandon(f"`dir` is given {describe(value)}")
    owner: TracedClass = class_proxy(value)
    names = remembered(owner, ("dir",), lambda: held(*state(owner), _names_in_class))
    if type(value) is Instance:
        return sorted({*names, *fields_of(value)})
    return sorted({*names, *(proxy_of(vars)(value) if defines(kind, "__dict__") else ())})


def _cached(guards: GuardBuilder, source: Source) -> Any:
    """A cache makes no difference to a function that is pure, and whose result cannot change."""
    if source.value.__wrapped__ is not inspect.signature:
        return guards.shared(source, opaque)
    guards.check("is", source, source.value)
    return TracedFunction(type(source.value), source.label, proxy_of(inspect.signature))


RECORDS = (
    Function(inspect.getfullargspec, lower=_getfullargspec),
    Function(dir, lower=_dir),
    Instances(type(functools.cache(len)), admit=_cached),
)
