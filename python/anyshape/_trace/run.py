"""One trace, from the arguments of a call to what the dispatcher needs for calls like it."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import anyshape._grad.tracing
import anyshape._numpy
import anyshape._python  # noqa: F401
from anyshape import _core
from anyshape._errors import ShapeError
from anyshape._trace.array import Storage, TracedArray
from anyshape._trace.context import (
    CURRENT,
    Abandoned,
    Failure,
    Location,
    SandboxGlobals,
    Trace,
    abandon,
    build,
)
from anyshape._trace.gate import Gate, Read, Reader, Step
from anyshape._trace.numbers import TracedFloat
from anyshape._trace.results import Part, Recipe
from anyshape._trace.rules import stand_in_for

_ADVICE: dict[type, str] = {
    _core.DependsOnData: "keep the full size, and blank out what is not wanted with `np.where`",
    _core.TooLong: "put `@jit` on the body of the longest loop, and leave the loop outside",
}


@dataclass(frozen=True)
class Recording:
    """All that is left of a trace. It refers to no argument."""

    ir: _core.Ir
    steps: list[Step]
    readers: list[Reader]
    """One for each step."""
    parts: list[Part] | None
    """`None` if the trace was abandoned."""
    failure: Failure | None
    namespaces: dict[str, dict[str, Any]]


def _parameter_names(function: Callable[..., Any], count: int) -> list[tuple[str, str]]:
    """For each of `count` positional arguments, its parameter and a label for it."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    named = [(p.name, p.name) for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "args")
    return [*named, *((rest, f"{rest}[{i}]") for i in range(count - len(named)))][:count]


def _declared(gate: Gate, read: Read) -> Any:
    """The stand-in of an argument of `trace`, where `float` may take the place of a value."""
    if read.value is float:
        gate.check("float", read)
        return TracedFloat(build().float_input(read.label, None))
    if type(read.value) is tuple:
        gate.check("has_type", read, tuple)
        gate.check("length", read, number=len(read.value))
        fetched = (
            gate.fetch("item", read, item, f"{read.label}[{i}]", number=i)
            for i, item in enumerate(read.value)
        )
        return tuple(_declared(gate, item) for item in fetched)
    return gate.admit(read)


def _typed(gate: Gate, read: Read) -> Any:
    """The gate's rule for other objects, where a `TensorType` in an argument is an array."""
    if not (read.is_argument and type(read.value) is _core.TensorType):
        return stand_in_for(gate, read)
    dtype, shape = read.value.scalar_type(), read.value.symbolic_sizes().sizes()
    if not isinstance(dtype, np.dtype) or shape is None:
        abandon(f"`{read.label}` needs a NumPy dtype and a rank, and is {read.value}")
    gate.check("array", read, dtype, len(shape))
    node = build().declared_input(read.label, dtype, [_core.SymInt(size) for size in shape])
    array = TracedArray(node, dtype, storage=Storage(node, argument=node))
    gate.slots[id(array)] = (array, read.slot)
    return array


def _call_copy(
    gate: Gate,
    function: Callable[..., Any],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    static: Collection[str],
    admit: Callable[[Gate, Read], Any],
) -> object:
    args, kwargs = call

    def argument(read: Read, parameter: str) -> Any:
        read.is_static, read.is_argument = parameter in static, True
        return admit(gate, read)

    gate.check("signature", Read(None, 0, "the call"), tuple(kwargs), len(args))
    positional = [
        argument(gate.fetch("argument", None, args[i], label, number=i), parameter)
        for i, (parameter, label) in enumerate(_parameter_names(function, len(args)))
    ]
    keywords = {
        name: argument(gate.fetch("keyword", None, value, name, name), name)
        for name, value in kwargs.items()
    }
    copy = gate.admit(
        gate.fetch("function", None, function, getattr(function, "__name__", "the function"))
    )
    return copy(*positional, **keywords)


def _failure_of(error: Exception) -> Failure:
    frames = [
        pair
        for pair in traceback.walk_tb(error.__traceback__)
        if isinstance(pair[0].f_globals, SandboxGlobals)
    ]
    location = None
    if frames:
        code = frames[-1][0].f_code
        location = Location(code.co_filename, frames[-1][1], code.co_name)
    if isinstance(error, _core.Untraceable | RecursionError):
        return Failure(str(error), location, _ADVICE.get(type(error), ""))
    if isinstance(error, _core.Rejected):
        return Failure(str(error), location, raises=_core.Rejected)
    if isinstance(error, ShapeError):
        return Failure(str(error), location, raises=type(error))
    # The arguments of an exception may be stand-ins, which refuse to be text.
    words = ", ".join(arg for arg in error.args if type(arg) is str) or (
        str(error) if type(error).__module__.startswith("numpy") else ""
    )
    return Failure(
        f"it raises {type(error).__name__}{': ' * bool(words)}{words}", location, raises=type(error)
    )


def record(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    static: Collection[str] = (),
    is_declared: bool = False,
    must_pay: bool = False,
    fixes_sizes: bool = False,
    trace: Trace | None = None,
) -> Recording:
    """Traces `function(*args, **kwargs)`. If `is_declared`, types may stand for arguments.

    If `must_pay`, a trace whose plan would be slower than plain Python is abandoned. If
    `fixes_sizes`, the plan serves only the sizes and ints of this call.
    """
    can_fix_sizes = not (fixes_sizes or is_declared or trace)
    trace, gate = trace or Trace(), Gate(_typed if is_declared else stand_in_for, fixes_sizes)
    token = CURRENT.set(trace)
    parts = None
    try:
        admit = _declared if is_declared else Gate.admit
        # Constant scalars are real, so a warning from their arithmetic would come only this once.
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            result = _call_copy(gate, function, (args, kwargs), static, admit)
        parts = Recipe(gate, result).parts
        trace.store_inputs()
        for check in trace.checks_at_end:
            check()
        if must_pay and trace.ledger.is_a_loss:
            reason = (
                "it loops over single elements that NumPy must look up, which no plan speeds up"
            )
            advice = "use whole arrays: `a[indices]`, `np.add.at`, and `np.exp` for `math.exp`"
            abandon(reason, advice, trace.ledger.location)
    except Abandoned:
        pass
    except Exception as error:
        if can_fix_sizes and isinstance(error, _core.TooComplex) and not trace.failure:
            return record(
                function, args, kwargs, static=static, must_pay=must_pay, fixes_sizes=True
            )
        trace.failure = trace.failure or _failure_of(error)
    finally:
        CURRENT.reset(token)
        gate.close()
    if trace.failure:
        return Recording(trace.builder.abandon(), gate.steps, gate.readers, None, trace.failure, {})
    return Recording(trace.builder.finish(), gate.steps, gate.readers, parts, None, gate.namespaces)
