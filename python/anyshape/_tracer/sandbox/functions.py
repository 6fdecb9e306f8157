"""Sandboxed copies of Python functions, which a trace runs in place of the real ones."""

from __future__ import annotations

import builtins
import contextlib
import types
from functools import partial
from itertools import chain
from typing import Any

from anyshape._core import check_stack
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute, items
from anyshape._tracer.sandbox.identity import names_a_singleton
from anyshape._tracer.sandbox.imports import guarded_import
from anyshape._tracer.sandbox.objects import GuardedProxy, remembered, source_of, state
from anyshape._tracer.sandbox.scan import scan
from anyshape._tracer.trace import Failure, SandboxGlobals, abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.proxy import FunctionProxy


class GuardedGlobals(SandboxGlobals):
    """A module's globals, and the builtins behind them, each guarded when it is first read."""

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        # The interpreter reads these two directly. All other builtins come through `__missing__`.
        importing = {"__import__": guarded_import(guards, source.value.get("__package__"))}
        super().__init__(__builtins__=importing, __name__=source.value.get("__name__"))
        source.is_static = source.is_argument = False
        self._guards, self._source = guards, source

    def __missing__(self, name: str) -> Any:
        guards = self._guards

        def entry(namespace: Source) -> Any:
            return guards.admit(
                guards.fetch("entry", namespace, namespace.value.get(name, MISSING), name, name)
            )

        found = entry(self._source)
        if found is MISSING:
            found = entry(
                guards.fetch("constant", None, vars(builtins), "builtins", vars(builtins))
            )
        if found is MISSING:
            raise NameError(f"name {name!r} is not defined")
        self[name] = found
        return found


def _refuse_if_blind(test: Failure) -> None:
    if current().has_bools_of_data:
        abandon(test.reason, test.advice, test.location)


class SandboxedFunction(FunctionProxy, GuardedProxy):
    """A Python function. Nothing but its code is read until it is called."""

    __slots__ = ()

    def _copy(self) -> types.FunctionType:
        guards, source = state(self)
        function = source.value
        code = function.__code__
        findings = scan(code)
        doubts = (why for path, why in findings.identities if not names_a_singleton(function, path))
        for failure in chain(findings.failures, doubts):
            abandon(failure.reason, failure.advice, failure.location)
        if type(function.__globals__) is not dict or function.__builtins__ is not vars(builtins):
            abandon(f"`{source.label}` has globals or builtins of its own making")
        current().protected.update(findings.protected)
        current().checks_at_end += (partial(_refuse_if_blind, why) for why in findings.truth_tests)
        guards.namespaces[code.co_filename] = function.__globals__
        namespace = guards.shared(
            guards.fetch("globals", source, function.__globals__, f"the globals of {source.label}"),
            GuardedGlobals,
        )
        for name, why in findings.updates:
            if type(array := namespace[name]) is not TracedArray or array.is_scalar:
                abandon(why.reason, why.advice, why.location)
        cells = []
        for position, name in enumerate(code.co_freevars):
            value = MISSING
            with contextlib.suppress(ValueError):
                value = function.__closure__[position].cell_contents
            found = guards.admit(guards.fetch("cell", source, value, name, number=position))
            cells.append(types.CellType() if found is MISSING else types.CellType(found))
        return types.FunctionType(code, namespace, closure=tuple(cells))

    def _defaults(self, name: str) -> Any:
        guards, source = state(self)
        code, defaults = source.value.__code__, getattr(source.value, name)
        found = guards.fetch("attribute", source, defaults, f"{source.label}.defaults", name)
        if type(defaults) is not tuple or len(defaults) > code.co_argcount:
            return guards.admit(found)
        return tuple(items(guards, found, code.co_varnames[: code.co_argcount][-len(defaults) :]))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        # Each call of a copy goes through C, which the real function's calls do not.
        check_stack()
        copy = remembered(self, ("copy",), lambda: SandboxedFunction._copy(self))
        # Defaults cost a guard on every call, so they are read only where one may be used.
        if len(args) < copy.__code__.co_argcount and copy.__defaults__ is None:
            copy.__defaults__ = SandboxedFunction._defaults(self, "__defaults__")
        if copy.__code__.co_kwonlyargcount and copy.__kwdefaults__ is None:
            copy.__kwdefaults__ = dict(SandboxedFunction._defaults(self, "__kwdefaults__") or {})
        return copy(*args, **kwargs)

    def _attribute(self, name: str) -> Any:
        return attribute(*state(self), name)

    def _mark(self) -> object:
        return source_of(self).value.__code__
