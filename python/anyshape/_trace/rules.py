"""Which stand-in the gate gives for an object that is neither data nor in the vocabulary."""

from __future__ import annotations

import functools
import types
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from anyshape._core import Checked, Dispatcher
from anyshape._named import NamedArray
from anyshape._numpy import errstate
from anyshape._numpy.scalars import complex_on_host
from anyshape._trace import containers, outside
from anyshape._trace.advice import advice_of
from anyshape._trace.contracts import checked_function
from anyshape._trace.functions import SandboxedFunction
from anyshape._trace.gate import Gate, Read, Rule, attribute
from anyshape._trace.identity import is_plain_enum, is_sentinel
from anyshape._trace.instances import TracedClass, is_plain_class
from anyshape._trace.named import admit_named
from anyshape._trace.tuples import is_named_tuple, named_tuple, tuple_class
from anyshape._trace.vocabulary import TracedFunction


def _viewed(view: type[outside.Outside], check: str = "has_type") -> Rule:
    def make(gate: Gate, read: Read) -> outside.Outside:
        expected = {"has_type": type(read.value), "is": read.value}[check]
        gate.check(check, read, expected)
        return view(gate, read)

    return lambda gate, read: gate.shared(read, make)


def _function(gate: Gate, read: Read) -> Any:
    def make(gate: Gate, read: Read) -> Any:
        # By code and not identity, so that a lambda made anew for each call has one plan.
        gate.check("code", read, read.value.__code__)
        if read.value.__code__ is errstate.DECORATED:
            return _calling(read, errstate.decorated(gate, read))
        module = str(read.value.__globals__.get("__name__"))
        is_library = module.partition(".")[0] in ("numpy", "scipy") or advice_of(module)
        return (outside.Outside if is_library else SandboxedFunction)(gate, read)

    return gate.shared(read, make)


def _calling(read: Read, call: Callable[..., Any]) -> TracedFunction:
    return TracedFunction(type(read.value), read.label, call)


def _method(gate: Gate, read: Read) -> Any:
    gate.check("has_type", read, types.MethodType)
    function = gate.admit(
        gate.fetch("attribute", read, read.value.__func__, read.label, "__func__")
    )
    receiver = gate.admit(
        gate.fetch(
            "attribute",
            read,
            read.value.__self__,
            read.label.rpartition(".")[0] or "self",
            "__self__",
        )
    )
    return _calling(read, lambda *args, **kwargs: function(receiver, *args, **kwargs))


def _partial(gate: Gate, read: Read) -> Any:
    gate.check("has_type", read, functools.partial)
    function, leading, keywords = (
        attribute(gate, read, name) for name in ("func", "args", "keywords")
    )
    return _calling(
        read, lambda *args, **kwargs: function(*leading, *args, **{**keywords, **kwargs})
    )


def _compiled(gate: Gate, read: Read) -> Any:
    gate.check("has_type", read, type(read.value))
    function = gate.admit(
        gate.fetch("attribute", read, read.value._function, read.label, "_function")
    )
    return _calling(read, lambda *args, **kwargs: function(*args, **kwargs))


def _complex(gate: Gate, read: Read) -> Any:
    gate.check("has_type", read, complex)
    parts = [attribute(gate, read, part) for part in ("real", "imag")]
    return complex(*parts) if read.is_static else complex_on_host(complex, *parts)


def _class(gate: Gate, read: Read) -> Any:
    if is_named_tuple(read.value):
        return tuple_class(gate, read)
    if read.value.__module__ == "builtins" and issubclass(read.value, Exception):
        gate.check("is", read, read.value)
        return read.value
    return _viewed(TracedClass, "is")(gate, read)


def _builtin(gate: Gate, read: Read) -> Any:
    if not isinstance(read.value.__self__, types.ModuleType):
        return outside.opaque(gate, read)
    return _viewed(outside.Outside, "is")(gate, read)


BY_TYPE: dict[type, Rule] = {
    complex: _complex,
    list: _viewed(containers.OutsideList),
    **dict.fromkeys((dict, OrderedDict, defaultdict, Counter), _viewed(containers.OutsideDict)),
    **dict.fromkeys((set, frozenset), _viewed(containers.OutsideSet)),
    NamedArray: admit_named,
    types.ModuleType: _viewed(outside.OutsideModule, "is"),
    types.FunctionType: _function,
    types.MethodType: _method,
    types.BuiltinFunctionType: _builtin,
    functools.partial: _partial,
}


def stand_in_for(gate: Gate, read: Read) -> Any:
    """The rule that a `Gate` takes for other objects."""
    value, kind = read.value, type(read.value)
    if rule := BY_TYPE.get(kind):
        return rule(gate, read)
    if issubclass(kind, type):
        return _class(gate, read)
    if issubclass(kind, Dispatcher):
        return _compiled(gate, read)
    if issubclass(kind, Checked):
        return checked_function(gate, read)
    if is_named_tuple(kind):
        return named_tuple(gate, read)
    if is_sentinel(value):
        return _viewed(outside.Singleton, "is")(gate, read)
    if is_plain_enum(value):
        return _viewed(outside.EnumMember, "is")(gate, read)
    if is_plain_class(kind):
        return _viewed(outside.OutsideObject)(gate, read)
    return gate.shared(read, outside.opaque)
