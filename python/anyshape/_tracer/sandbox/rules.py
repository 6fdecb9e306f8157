"""Which proxy an object gets if it is neither data nor in the vocabulary."""

from __future__ import annotations

import functools
import threading
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._core import Checked, Dispatcher
from anyshape._tracer.advice import SOLVER, advice_of
from anyshape._tracer.sandbox import mappings, objects, sequences
from anyshape._tracer.sandbox.contracts import checked_function
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import Admission, GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.identity import is_plain_enum, is_sentinel
from anyshape._tracer.sandbox.instances import TracedClass, is_plain_class
from anyshape._tracer.sandbox.tuples import is_named_tuple, named_tuple, tuple_class
from anyshape._tracer.trace import current
from anyshape._tracer.values.proxy import TracedFunction

_LIBRARIES = ("numpy", "scipy", "logging", "random")
"""The packages whose functions are never traced into. Only their records are used."""


def viewed(view: type[objects.GuardedProxy], check: str = "has_type") -> Admission:
    def make(guards: GuardBuilder, source: Source) -> objects.GuardedProxy:
        expected = {"has_type": type(source.value), "is": source.value}[check]
        guards.check(check, source, expected)
        return view(guards, source)

    return lambda guards, source: guards.shared(source, make)


def _function(guards: GuardBuilder, source: Source) -> Any:
    def make(guards: GuardBuilder, source: Source) -> Any:
        # By code and not identity, so that a lambda made anew for each call has one plan.
        guards.check("code", source, source.value.__code__)
        if rule := current().vocabulary.admission(source.value.__code__):
            return rule(guards, source)
        module = str(source.value.__globals__.get("__name__"))
        is_library = module.partition(".")[0] in _LIBRARIES or bool(advice_of(module))
        if current().speculation and advice_of(module) == SOLVER:
            # These solvers are plain Python, and a derivative has no other way through them.
            is_library = False
        return (objects.GuardedProxy if is_library else SandboxedFunction)(guards, source)

    return guards.shared(source, make)


def _calling(source: Source, call: Callable[..., Any]) -> TracedFunction:
    return TracedFunction(type(source.value), source.label, call)


def _method(guards: GuardBuilder, source: Source) -> Any:
    guards.check("has_type", source, types.MethodType)
    function = guards.admit(
        guards.fetch("attribute", source, source.value.__func__, source.label, "__func__")
    )
    receiver = guards.admit(
        guards.fetch(
            "attribute",
            source,
            source.value.__self__,
            source.label.rpartition(".")[0] or "self",
            "__self__",
        )
    )
    return _calling(source, functools.partial(function, receiver))


def _partial(guards: GuardBuilder, source: Source) -> Any:
    guards.check("has_type", source, functools.partial)
    function, leading, keywords = (
        attribute(guards, source, name) for name in ("func", "args", "keywords")
    )
    return _calling(source, functools.partial(function, *leading, **keywords))


def _compiled(guards: GuardBuilder, source: Source) -> Any:
    guards.check("has_type", source, type(source.value))
    function = guards.admit(
        guards.fetch("attribute", source, source.value._function, source.label, "_function")
    )
    return _calling(source, functools.partial(function))


def _class(guards: GuardBuilder, source: Source) -> Any:
    if is_named_tuple(source.value):
        return tuple_class(guards, source)
    if source.value.__module__ == "builtins" and issubclass(source.value, Exception):
        guards.check("is", source, source.value)
        guards.slots[id(source.value)] = (source.value, source.slot)
        return source.value
    return viewed(TracedClass, "is")(guards, source)


def _builtin(guards: GuardBuilder, source: Source) -> Any:
    receiver = source.value.__self__
    is_data = type(receiver).__module__ == "builtins" or issubclass(type(receiver), np.ndarray)
    if current().vocabulary.admission(type(receiver)) and not is_data:
        guards.check("has_type", source, types.BuiltinMethodType)
        member = objects.member_of(type(receiver), attribute(guards, source, "__name__"))
        return objects.bound_to(attribute(guards, source, "__self__"), member, source.label)
    if not isinstance(receiver, types.ModuleType):
        return objects.opaque(guards, source)
    return viewed(objects.GuardedProxy, "is")(guards, source)


_BY_TYPE: dict[type, Admission] = {
    **dict.fromkeys((list, deque), viewed(sequences.ListProxy)),
    **dict.fromkeys((dict, OrderedDict, defaultdict, Counter), viewed(mappings.DictProxy)),
    **dict.fromkeys((set, frozenset), viewed(mappings.SetProxy)),
    threading.local: viewed(mappings.LocalProxy),
    types.ModuleType: viewed(objects.ModuleProxy, "is"),
    types.FunctionType: _function,
    types.MethodType: _method,
    types.BuiltinFunctionType: _builtin,
    functools.partial: _partial,
}


def admit_other(guards: GuardBuilder, source: Source) -> Any:
    """The rule that a `GuardBuilder` takes for other objects."""
    value, kind = source.value, type(source.value)
    if rule := _BY_TYPE.get(kind) or current().vocabulary.admission(kind):
        return rule(guards, source)
    if issubclass(kind, type):
        return _class(guards, source)
    if issubclass(kind, Dispatcher):
        return _compiled(guards, source)
    if issubclass(kind, Checked):
        return checked_function(guards, source)
    if is_named_tuple(kind):
        return named_tuple(guards, source)
    if is_sentinel(value):
        return viewed(objects.Singleton, "is")(guards, source)
    if is_plain_enum(value):
        return viewed(objects.EnumMember, "is")(guards, source)
    if is_plain_class(kind):
        return viewed(objects.ObjectProxy)(guards, source)
    return guards.shared(source, objects.opaque)
