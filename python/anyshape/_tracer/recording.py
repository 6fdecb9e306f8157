"""One trace, from the arguments of a call to what the dispatcher needs for calls like it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from anyshape import _core
from anyshape._base.budget import Bill
from anyshape._base.errors import ShapeError
from anyshape._base.originals import np
from anyshape._tracer.callbacks import is_interruption
from anyshape._tracer.control import flow, interpreter
from anyshape._tracer.costs import CostEstimate
from anyshape._tracer.declaration import Declaration
from anyshape._tracer.effects.journal import Journal
from anyshape._tracer.effects.recipe import Part
from anyshape._tracer.effects.text import is_about_text
from anyshape._tracer.sandbox.aliases import Wholes, find_wholes
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import GuardBuilder, GuardOrigin, GuardStep, Source
from anyshape._tracer.sandbox.rules import admit_other
from anyshape._tracer.speculation import Speculation, Unanswered
from anyshape._tracer.trace import (
    CURRENT,
    Abandoned,
    Failure,
    Instruction,
    Location,
    Pin,
    SandboxGlobals,
    Trace,
    current,
    give_up,
    is_traced,
    run_traced,
)
from anyshape._tracer.values.numbers import UNROLLED
from anyshape._tracer.values.unknowns import UNSETTLED
from anyshape._tracer.vocabulary import Vocabulary

_ADVICE: dict[type, str] = {
    _core.DependsOnData: "keep the full size, and blank out what is not wanted with `np.where`",
    _core.TooLong: "put `@jit` on the body of the longest loop, and leave the loop outside",
}
_OF_DATA = "contents of an array"
"""Regions say this of a number that is given as a type too, which would mislead."""


class Recording(NamedTuple):
    """All that is left of a trace. It refers to no argument."""

    ir: _core.Ir
    steps: list[GuardStep]
    origins: list[GuardOrigin]
    """One for each step."""
    parts: list[Part] | None
    """`None` if the trace was abandoned."""
    failure: Failure | None
    namespaces: dict[str, dict[str, Any]]
    pins: list[Pin]
    fixed: Failure | None
    """Why every size and int is taken as a constant, if they are."""
    bill: Bill
    writes: bool = False
    """Whether the plan changes any of the caller's arrays or objects."""
    made: int = 0
    """How many objects its effects keep for later."""
    unrolled: Failure | None = None
    """Why its loops are not regions, if that was tried."""
    speculation: Speculation | None = None
    first_store: tuple[str, Location | None] | None = None
    """The first of the caller's objects that it changes, other than arrays, and the line."""
    has_source: bool = True
    """Whether its locations are in files of this process, as those of a loaded graph are not."""


def _parameter_names(function: Callable[..., Any], count: int) -> list[tuple[str, str]]:
    """For each of `count` positional arguments, its parameter and a label for it."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    named = [(p.name, p.name) for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "args")
    return [*named, *((rest, f"{rest}[{i}]") for i in range(count - len(named)))][:count]


def _call_copy(
    guards: GuardBuilder,
    function: Callable[..., Any],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    static: Collection[str],
) -> object:
    args, kwargs = call

    def argument(source: Source, parameter: str) -> Any:
        source.is_static, source.is_argument = parameter in static, True
        return guards.admit(source)

    # A derivative or a compiled function has no source of its own, and passes the call on.
    is_ours = isinstance(function, _core.Dispatcher) or current().vocabulary.admission(
        type(function)
    )
    current().may_roll &= bool(is_ours) or type(function) in (FunctionType, MethodType, partial)
    guards.check("signature", Source(None, 0, "the call"), tuple(kwargs), len(args))
    positional = [
        argument(guards.fetch("argument", None, args[i], label, number=i), parameter)
        for i, (parameter, label) in enumerate(_parameter_names(function, len(args)))
    ]
    keywords = {
        name: argument(guards.fetch("keyword", None, value, name, name), name)
        for name, value in kwargs.items()
    }
    if type(function) is MethodType and function.__self__ is current():
        return function(*positional, **keywords)
    name = getattr(function, "__name__", "the function")
    copy = guards.admit(guards.fetch("function", None, function, name))
    current().may_roll &= type(copy) is SandboxedFunction or type(function) is not FunctionType
    return call_root(copy, positional, keywords)


def call_root(copy: Callable[..., object], args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """Calls the function that is being traced, with regions if the trace has them."""
    trace = current()
    if not trace.rolls:
        return copy(*args, **kwargs)
    trace.flow = flow.Flow(trace)
    result = interpreter.call(copy, *args, **kwargs)
    trace.flow.finish()
    return result


def _failure_of(error: Exception) -> Failure:
    location, stack, entry = None, [], error.__traceback__
    while entry is not None:
        if isinstance(entry.tb_frame.f_globals, SandboxGlobals):
            code = entry.tb_frame.f_code
            location = Location(code.co_filename, entry.tb_lineno, code.co_name)
            stack.append(Instruction.at(code, entry.tb_lasti))
        entry = entry.tb_next
    is_too_long = isinstance(error, _core.TooLong)
    failure = _described(error, location)._replace(stack=tuple(stack), is_too_long=is_too_long)
    return failure._replace(is_too_complex=isinstance(error, _core.TooComplex))


def _described(error: Exception, location: Location | None) -> Failure:
    if isinstance(error, RecursionError | MemoryError):
        return Failure(str(error) or "memory ran out", location, is_passing=True)
    if isinstance(error, _core.Untraceable):
        advice, needs_values = _ADVICE.get(type(error), ""), type(error) is _core.DependsOnData
        return Failure(str(error), location, advice, needs_values=needs_values)
    if isinstance(error, _core.Rejected):
        return Failure(str(error), location, raises=_core.Rejected)
    if isinstance(error, ShapeError):
        return Failure(str(error), location, raises=type(error))
    # The arguments of an exception may be proxies, which refuse to be text.
    words = ", ".join(arg for arg in error.args if type(arg) is str) or (
        str(error) if type(error).__module__.startswith("numpy") else ""
    )
    return Failure(
        f"it raises {type(error).__name__}{': ' * bool(words)}{words}", location, raises=type(error)
    )


def _finish(trace: Trace, guards: GuardBuilder, call: Callable[[], object]) -> list[Part]:
    # Constant scalars are real, so a warning from their arithmetic would come only this once.
    with np.errstate(divide="raise", over="raise", invalid="raise"):
        try:
            result = call()
        except Unanswered:
            result = None
    parts = trace.journal.finish(result)
    trace.costs.numbers_returned = sum(part.kind == "number" for part in parts)
    trace.store_inputs()
    if speculation := trace.speculation:
        speculation.has_stored |= trace.has_written_inputs
        speculation.has_effects |= trace.writes
    for check in trace.checks_at_end:
        check()
    if trace.costs.limit is not None and not (trace.rolls and trace.has_data_dependent_sizes):
        _require_gain(trace.costs)
    return parts


def _require_gain(costs: CostEstimate) -> None:
    """Abandons a finished trace whose plan would be slower than plain Python."""
    if costs.is_mostly_overhead:
        reason = "it reads or returns many Python objects, and does too little with arrays to gain"
        give_up(reason, "keep long runs of numbers in arrays")
    if costs.is_mostly_host_calls:
        reason = "it mostly calls NumPy's own functions on small arrays, which no plan speeds up"
        give_up(reason, "give those functions whole arrays, and an `axis`")


class Way(NamedTuple):
    """How a call is traced. Some failures are a reason to try again in another way."""

    fixed: Failure | None = None
    """Why every size and int is to be taken as a constant, if they are."""
    defers_text: bool = True
    wholes: Wholes | None = None
    """The arrays that are traced as views of others."""
    rolls: Failure | None = None
    """Why loops and branches are to be regions, if they are."""
    unrolls: Failure | None = None
    """Why they are not, although that has been tried."""
    packs: bool = True
    """Whether a trace with regions may hold lists of numbers as arrays."""
    has_item_steps: bool = False
    """Whether each `items[i]` is a step of its own, so that its type may depend on the index."""
    opaque: frozenset[int] = frozenset()
    """The ids of the `custom_vjp` functions whose rules are host calls."""
    untraceable: frozenset[int] = frozenset()
    """Those whose rules have failed in a trace with regions. A plain one may never get to them."""
    buffers: Wholes | None = None
    """The arrays from outside that a differentiated function writes to."""


def _next_way(way: Way, trace: Trace, failure: Failure | None) -> Way | None:
    if failure is None:
        found = {} if way.wholes else find_wholes(trace.journal.guards.inputs)
        return way._replace(wholes=found) if found else None
    if trace.needs_buffers:
        return way._replace(buffers=trace.buffers | trace.needs_buffers)
    if trace.has_lazy_text and is_about_text(failure):
        return way._replace(defers_text=False)
    if trace.needs_item_steps:
        return way._replace(has_item_steps=True)
    if trace.may_pack and trace.packed_uses and not failure.is_passing:
        return way._replace(packs=False)
    if way.rolls and not way.unrolls:
        # What regions cannot do, a plain trace may, or it shows better where to split.
        is_of_regions = failure.needs_values or (
            trace.has_data_dependent_sizes and way.rolls.reason == UNROLLED
        )
        if is_of_regions:
            return way._replace(unrolls=failure, untraceable=frozenset(trace.untraceable))
    elif trace.may_roll and (failure.needs_values or failure.is_too_long):
        return way._replace(rolls=failure)
    if untraceable := (way.untraceable | trace.untraceable) - way.opaque:
        # Only a run can tell the sizes of their results, which needs side exits.
        return Way(way.fixed, rolls=failure, opaque=way.opaque | untraceable)
    if way.rolls and not way.unrolls:
        return None
    if failure.is_too_complex and not (way.fixed or trace.declaration):
        return way._replace(fixed=failure)
    return None


def record(
    vocabulary: Vocabulary,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    static: Collection[str] = (),
    declaration: Declaration | None = None,
    is_segment: bool = False,
    budget: int | None = None,
    trace: Trace | None = None,
    fixed: Failure | None = None,
    may_roll: bool = True,
    speculate: Callable[[], Speculation] | None = None,
) -> Recording:
    """Traces `function(*args, **kwargs)`. With a `declaration`, types may stand for arguments.

    With a `budget`, a trace that costs more is given up, and one whose plan would be slower than
    plain Python is abandoned. A caller that brings its own `trace` may pass a method of it, which
    runs with no sandbox, and only once. `fixed` is a reason to take sizes and ints as constants.
    `speculate` starts the questions of a trace that is for one path.
    """
    arrays = (np.asarray(x) for x in (*args, *kwargs.values()) if issubclass(type(x), np.ndarray))
    elements, way, spent = sum(x.size for x in arrays), Way(fixed), 0
    while True:
        now = trace or Trace(vocabulary)
        if declaration:
            now.declare(declaration)
        guards = GuardBuilder(admit_other, bool(way.fixed))
        guards.wholes, now.is_segment = way.wholes or {}, is_segment
        now.costs.limit, now.costs.argument_elements = budget and budget - spent, elements
        now.may_defer_text, now.opaque = way.defers_text, way.opaque
        now.buffers = dict(way.buffers or {})
        now.speculation = speculate() if speculate else None
        if not trace:
            now.may_roll, now.is_unrolled = may_roll and not way.rolls, not may_roll
            now.rolls = bool(way.rolls and not way.unrolls)
            now.may_pack, now.has_item_steps = now.rolls and way.packs, way.has_item_steps
        call = partial(_call_copy, guards, function, (args, kwargs), static)
        try:
            recording = _attempt(now, guards, call, way)._replace(speculation=now.speculation)
            next_way = _next_way(way, now, recording.failure)
        finally:
            guards.close()
            if now.speculation:
                now.speculation.raised.clear()
        spent += recording.bill.cost
        if trace or not next_way:
            return _with_reasons(recording._replace(bill=recording.bill._replace(cost=spent)), way)
        way = next_way


def _with_reasons(recording: Recording, way: Way) -> Recording:
    """`recording`, with why regions could not be used, where that is the better explanation."""
    failure, unrolls = recording.failure, way.unrolls
    if failure and unrolls and not failure.raises and (failure.needs_values or failure.is_too_long):
        is_open = UNSETTLED in failure.reason
        is_elsewhere = unrolls.location not in (None, failure.location)
        if unrolls.raises or not unrolls.needs_values:
            failure = failure if unrolls.raises or unrolls.is_passing else unrolls
        elif UNSETTLED in unrolls.reason or (is_open and is_elsewhere):
            # Regions have done without the first value that was missing, and stopped further on.
            failure = unrolls
        elif unrolls.reason != failure.reason and not (is_open and _OF_DATA in unrolls.reason):
            failure = failure._replace(reason=f"{failure.reason}, and {unrolls.reason}")
    return recording._replace(failure=failure, unrolled=None if failure else unrolls)


def _attempt(trace: Trace, guards: GuardBuilder, call: Callable[[], object], way: Way) -> Recording:
    parts, ir, pins = None, None, []
    token = CURRENT.set(trace)
    trace.journal = Journal(guards)
    try:
        parts = run_traced(partial(_finish, trace, guards, call))
        if not trace.failure:
            pins, bill = _pins(trace), trace.costs.bill(is_given_up=False)
            ir = trace.builder.finish()
    except Abandoned:
        pass
    except Exception as error:
        if is_interruption(error, is_traced):
            raise
        trace.failure = trace.failure or _failure_of(error)
    finally:
        CURRENT.reset(token)
    steps, origins = guards.steps, guards.origins
    if ir is not None:
        writes, made = trace.writes, trace.journal.recipe.made
        return Recording(
            ir, steps, origins, parts, None, guards.namespaces, pins, way.fixed, bill, writes, made
        )._replace(first_store=trace.journal.first_store)
    assert trace.failure
    stack = (
        at._replace(code=trace.originals.get(id(at.code), at.code)) for at in trace.failure.stack
    )
    failure = trace.failure._replace(
        stack=tuple(stack),
        needs_values=trace.failure.needs_values or (trace.rolls and parts is not None),
    )
    pins, bill = _pins(trace), trace.costs.bill(is_given_up=failure.is_passing)
    return Recording(
        trace.builder.abandon(), steps, origins, None, failure, {}, pins, way.fixed, bill
    )


def _pins(trace: Trace) -> list[Pin]:
    pins = trace.builder.pins()
    return [
        Pin(size, value, why, Location(*at) if at[0] else None) for size, value, why, at in pins
    ]
