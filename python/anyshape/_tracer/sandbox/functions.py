"""Sandboxed copies of Python functions, which a trace runs in place of the real ones."""

from __future__ import annotations

import builtins
import contextlib
import functools
import types
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from anyshape._core import check_stack
from anyshape._tracer.effects.overlay import UNREAD, Write
from anyshape._tracer.effects.text import TEXT, TextMaker, with_lazy_text
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute, items
from anyshape._tracer.sandbox.identity import names_a_singleton
from anyshape._tracer.sandbox.imports import guarded_import
from anyshape._tracer.sandbox.objects import GuardedProxy, edited, remembered, source_of, state
from anyshape._tracer.sandbox.reflection import REFLECT, Reflection, reflecting_code
from anyshape._tracer.sandbox.scan import CATCHES, REFLECTIVE, scan
from anyshape._tracer.trace import (
    Failure,
    Location,
    SandboxGlobals,
    abandon,
    abandon_for,
    current,
    need_values,
)
from anyshape._tracer.values.numbers import UNROLLED
from anyshape._tracer.values.proxy import FunctionProxy


class GuardedGlobals(SandboxGlobals):
    """A module's globals, and the builtins behind them, each guarded when it is first read."""

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        # The interpreter reads these two directly. All other builtins come through `__missing__`.
        importing = {"__import__": guarded_import(guards, source.value.get("__package__"))}
        super().__init__(__builtins__=importing, __name__=source.value.get("__name__"))
        source.is_static = source.is_argument = False
        self.real, self._guards, self._source = source.value, guards, source
        self._read: dict[str, object] = {}
        self._assigned: dict[str, Location | None] = {}
        overlay = current().journal.overlay
        overlay.globals[id(source.value)] = self
        overlay.places.append(lambda: source)

    def _original(self, name: str, namespace: Source | None = None) -> object:
        namespace = namespace or self._source
        value = namespace.value.get(name, MISSING)
        return self._guards.admit(self._guards.fetch("entry", namespace, value, name, name))

    def __missing__(self, name: str) -> Any:
        guards = self._guards
        if name == TEXT:
            return TextMaker
        if name == REFLECT:
            return Reflection
        if (found := edited(self.real, name)) is UNREAD:
            found = self._original(name)
        if found is MISSING:
            found = self._original(
                name, guards.fetch("constant", None, vars(builtins), "builtins", vars(builtins))
            )
        if found is MISSING:
            raise NameError(f"name {name!r} is not defined")
        self[name] = self._read[name] = found
        return found

    def watch(self, assigned: Mapping[str, Location]) -> None:
        """Has assignments to these names journaled. CPython makes them with no call of ours."""
        if assigned and not self._assigned:
            current().journal.variables.append(self._look)
        self._assigned |= assigned

    def _look(self) -> None:
        journal = current().journal
        for name, value in [pair for pair in self.items() if pair[0] in self._assigned]:
            before = journal.overlay.of(self.real).entries.get(name, self._read.get(name, MISSING))
            if value is not before:
                write = Write("set_item", (self, name, value))
                journal.write(name, write, (id(self.real), name), self._assigned[name])
                journal.overlay.set(self.real, name, value, partial(self._original, name))
                self[name] = value


class _Cell:
    """A variable of an enclosing function, and its copy in the sandbox, which closures share."""

    def __init__(self, guards: GuardBuilder, function: Source, position: int) -> None:
        self._guards, self._real = guards, function.value.__closure__[position]
        self._name = function.value.__code__.co_freevars[position]
        value = _contents(self._real)
        self._known = guards.admit(
            guards.fetch("cell", function, value, self._name, number=position)
        )
        self.copy = types.CellType() if self._known is MISSING else types.CellType(self._known)
        self._source = functools.cache(partial(self._fetch, function, position))
        self._location: Location | None = None
        current().journal.overlay.places.append(self._source)
        if current().rolls:
            current().flow.adopt(self.copy)

    def _fetch(self, function: Source, position: int) -> Source:
        """The cell itself, which is fetched only if it matters which one it is."""
        return self._guards.fetch("cell_object", function, self._real, self._name, number=position)

    def share_with(self, function: Source, position: int) -> None:
        self._guards.check(
            "same_as", self._fetch(function, position), self._name, self._source().slot
        )

    def watch(self, location: Location) -> None:
        if self._location is None:
            self._location = location
            current().journal.variables.append(self._look)

    def slot(self) -> int:
        return self._source().slot

    def _look(self) -> None:
        if (value := _contents(self.copy)) is not self._known:
            self._known, journal = value, current().journal
            self._guards.slots[id(self)] = (self, self.slot())
            write = Write("set_attribute", (self, "cell_contents", value))
            journal.write(self._name, write, (id(self), None), self._location)
            journal.overlay.set(self._real, self._name, value)


def _contents(cell: types.CellType) -> object:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return MISSING


def _refuse_if_assigned(path: Sequence[str], test: Failure) -> None:
    """An `is` was allowed because of what `path` named when the call began."""
    if not current().journal.overlay.written_names.isdisjoint(path):
        abandon(test.reason, test.advice, test.location)


def _refuse_if_blind(test: Failure) -> None:
    if current().has_bools_of_data:
        abandon(test.reason, test.advice, test.location)


def _obstacles(function: types.FunctionType, code: types.CodeType) -> Iterator[Failure]:
    findings = scan(code)
    doubts = (why for path, why in findings.identities if not names_a_singleton(function, path))
    return chain(findings.failures, doubts)


class SandboxedFunction(FunctionProxy, GuardedProxy):
    """A Python function. Nothing but its code is read until it is called."""

    __slots__ = ()

    def _copy(self) -> types.FunctionType:
        guards, source = state(self)
        function = source.value
        code = function.__code__
        defers_text = scan(code).formats and current().may_defer_text
        speculation, rewritten = current().speculation, None
        if speculation and any(x.reason in REFLECTIVE for x in _obstacles(function, code)):
            rewritten = reflecting_code(function, defers_text=defers_text)
            speculation.catches |= scan(code).catches
        if rewritten or defers_text:
            code = rewritten or with_lazy_text(function)
            current().originals[id(code)] = function.__code__
        findings = scan(code)
        for failure in _obstacles(function, code):
            if not (rewritten and failure.reason == CATCHES[0]):
                abandon_for(failure)
        if type(function.__globals__) is not dict or function.__builtins__ is not vars(builtins):
            abandon(f"`{source.label}` has globals or builtins of its own making")
        if findings.has_while and current().may_roll:
            need_values(UNROLLED)
        current().protected.update(findings.protected)
        current().checks_at_end += (partial(_refuse_if_blind, why) for why in findings.truth_tests)
        current().checks_at_end += (
            partial(_refuse_if_assigned, *each) for each in findings.identities
        )
        guards.namespaces[code.co_filename] = function.__globals__
        namespace = guards.shared(
            guards.fetch("globals", source, function.__globals__, f"the globals of {source.label}"),
            GuardedGlobals,
            role=GuardedGlobals,
        )
        namespace.watch(findings.assigned_globals)
        cells = []
        for position, real in enumerate(function.__closure__ or ()):
            if cell := guards.cells.get(id(real)):
                cell.share_with(source, position)
            else:
                cell = guards.cells[id(real)] = _Cell(guards, source, position)
            if location := findings.assigned_cells.get(code.co_freevars[position]):
                cell.watch(location)
            cells.append(cell.copy)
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
        return SandboxedFunction._ready(self, len(args))(*args, **kwargs)

    def _ready(self, positional: int) -> types.FunctionType:
        """The copy, fit to be called with so many positional arguments."""
        copy: types.FunctionType = remembered(
            self, ("copy",), lambda: SandboxedFunction._copy(self)
        )
        # Defaults cost a guard on every call, so they are read only where one may be used.
        if positional < copy.__code__.co_argcount and copy.__defaults__ is None:
            copy.__defaults__ = SandboxedFunction._defaults(self, "__defaults__")
        if copy.__code__.co_kwonlyargcount and copy.__kwdefaults__ is None:
            copy.__kwdefaults__ = dict(SandboxedFunction._defaults(self, "__kwdefaults__") or {})
        return copy

    def _attribute(self, name: str) -> Any:
        return attribute(*state(self), name)

    def _mark(self) -> object:
        return source_of(self).value.__code__
