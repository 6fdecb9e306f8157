"""One trace as the dispatcher holds it, and the words in which it is explained."""

from __future__ import annotations

import enum
import linecache
import os
import reprlib
import sys
import warnings
from collections.abc import Callable
from types import TracebackType
from typing import Any, NamedTuple, NoReturn, Self

from anyshape import _core
from anyshape._base.errors import TraceError
from anyshape._base.originals import np
from anyshape._tracer.recording import Recording
from anyshape._tracer.sandbox.guards import GuardStep
from anyshape._tracer.trace import Failure, Location

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
"""A function, and its positional and keyword arguments."""


def located(text: str, location: Location | None, advice: str = "") -> str:
    """`text`, followed by the user's line and by any advice."""
    lines = [text]
    if location:
        lines.append(f"  {os.path.basename(location.file)}:{location.line} in {location.function}")
        if source := linecache.getline(location.file, location.line).strip():
            lines.append(f"    {source}")
    return "\n".join([*lines, f"help: {advice}"] if advice else lines)


def failure_text(failure: Failure) -> str:
    return located(failure.reason, failure.location, failure.advice)


def _array_text(dtype: object, rank: int) -> str:
    return f"a {rank}-d {dtype} array"


def _value_text(value: Any) -> str:
    """`value` in a few words, with none of the user's code run."""
    if type(value) is np.ndarray:
        return _array_text(value.dtype, value.ndim)
    if type(value) is _core.DimNames:
        return f"named {value}"
    if type(value) in (tuple, list, dict):
        return f"a {type(value).__name__} of {len(value)}"
    if type(value) in (type(None), bool, int, float, str) or isinstance(value, np.dtype | np.ufunc):
        return reprlib.repr(value)
    kind = type(value)
    if issubclass(kind, enum.Enum):
        return f"`{kind.__name__}.{value._name_}`"
    if kind in (type, type(len), type(np.sum), type(np)):
        return f"`{value.__name__}`"
    return f"a `{kind.__name__}`"


_EXPECTATIONS: dict[str, Callable[[Any, int], str]] = {
    "is": lambda value, _: _value_text(value),
    "equals": lambda value, _: _value_text(value),
    "has_type": lambda kind, _: f"a `{kind.__name__}`",
    "scalar": lambda kind, _: f"a `{kind.__name__}`",
    "length": lambda _, length: f"of length {length}",
    "keys": lambda keys, _: f"a dict with the keys {reprlib.repr(list(keys))}",
    "code": lambda code, _: f"the function `{code.co_name}` of line {code.co_firstlineno}",
    "same_as": lambda label, _: f"the same object as `{label}`",
    "distinct": lambda *_: "another object than the others that are read",
    "missing": lambda *_: "not defined",
    "foreign": lambda *_: "an array that cannot be compiled",
    "array": _array_text,
    "int": lambda *_: "an int",
    "float": lambda *_: "a float",
}


def expectation_text(step: GuardStep, label: str) -> str | None:
    """What a step demands, if it is a check."""
    if step.action == "signature":
        keywords = "".join(f", {name}=" for name in step.object)
        return f"the call has {step.number} positional arguments{keywords}"
    describe = _EXPECTATIONS.get(step.action)
    return describe and f"`{label}` is {describe(step.object, step.number)}"


def failed_check_text(step: GuardStep, label: str, found: object) -> str:
    is_plain = step.action not in ("signature", "same_as", "distinct", "code")
    now = f", and it is {_value_text(found)}" if is_plain else ""
    return f"it was assumed that {expectation_text(step, label)}{now}"


def without_source(place: tuple[str, int, str]) -> tuple[str, int, str]:
    """`place` in a form for which Python shows no line. A file of that name may be any other."""
    return f"<{place[0].strip('<>')}>", *place[1:]


def stopped_at(place: tuple[str, int, str]) -> TraceError:
    """The error for a side exit of a graph that has no Python to go on with."""
    text = (
        "the graph has come to something that only the function can do: an error of its own, an "
        "index out of range, a division by zero, or a number that 64 bits cannot hold"
    )
    advice = "call the function on the same arguments to see which"
    return TraceError(located(text, Location(*without_source(place)) if place[0] else None, advice))


_ARGUMENTS = ("argument", "keyword")
_BY_VALUE = frozenset(("equals", "length", "keys"))
"""The checks that any number of other calls may fail, each in its own way."""
_PINNED_ADVICE = (
    "this line needs the value itself, as a loop does, so each value has its own plan;"
    " if there are many, put `@jit` on the body of the loop instead"
)


class Mismatch(NamedTuple):
    """The first guard of a specialization that a call fails."""

    text: str
    location: Location | None
    progress: int
    """How many steps the call has passed. The more, the closer it has come."""
    is_about_sizes: bool
    is_about_a_value: bool
    """Whether the guard allows just one value of something, such as a length or a count."""

    @property
    def advice(self) -> str:
        """How to make such calls share a plan."""
        if self.is_about_sizes and self.is_about_a_value:
            return _PINNED_ADVICE
        if self.is_about_sizes:
            return "each outcome of this test has its own plan, which is traced only once"
        if self.is_about_a_value:
            return "each value has its own plan; if there are many, pass an array in its place"
        return "each kind of call has its own plan; convert arguments to share one"


class Specialization(_core.Specialization):
    """A plan with its guards, or the guards under which tracing fails."""

    recording: Recording
    cause: Mismatch | None = None
    """Why the specializations before this one did not serve."""
    _earlier_calls = 0

    @property
    def calls(self) -> int:
        return super().calls - self._earlier_calls

    def restart_count(self) -> None:
        """Leaves the calls so far out of `calls`, for a new owner."""
        self._earlier_calls = super().calls

    @classmethod
    def compiled(cls, recording: Recording) -> Self:
        """The specialization of `recording`. It is a `ValueError` if its graph can have no plan."""
        specialization = cls(
            recording.ir,
            recording.steps,
            recording.parts,
            recording.bill.by_operations,
            recording.writes,
            recording.made,
        )
        specialization.recording = recording
        return specialization

    @classmethod
    def of(cls, recording: Recording) -> Self:
        """The specialization of `recording`, which is a failure if its graph can have no plan."""
        try:
            return cls.compiled(recording)
        except ValueError as error:
            return cls.compiled(recording._replace(parts=None, failure=Failure(str(error), None)))

    def _shown(self, place: tuple[str, int, str]) -> tuple[str, int, str]:
        return place if self.recording.has_source else without_source(place)

    def as_traced(self, call: Call) -> Call:
        """`call` with each argument passed as the traced one was, if it has the same arguments."""
        function, args, kwargs = call
        steps = zip(self.recording.steps, self.recording.origins, strict=True)
        roots = {origin.label: step for step, origin in steps if step.action in _ARGUMENTS}
        given = dict(zip(roots, args, strict=False), **kwargs)
        if given.keys() != roots.keys() or len(args) + len(kwargs) != len(roots):
            return call
        positional = (name for name, step in roots.items() if step.action == "argument")
        keywords = {name: given[name] for name, step in roots.items() if step.action == "keyword"}
        is_clear = len(args) <= len(roots) - len(keywords)
        return (function, tuple(map(given.get, positional)), keywords) if is_clear else call

    def check(self, call: Call) -> Mismatch | None:
        """Why this specialization does not serve `call`, if it does not."""
        steps, origins = self.recording.steps, self.recording.origins
        match self.mismatch(*call):
            case (int(position), found):
                step, (label, location) = steps[position], origins[position]
                text = failed_check_text(step, label, found)
                return Mismatch(text, location, position, False, step.action in _BY_VALUE)
            case (str(text), line):
                where = Location(*self._shown(line)) if line and line[0] else None
                # A guard with no line is on a size that is static, or on strides.
                is_pinned = where is None or any(
                    pin.location == where for pin in self.recording.pins
                )
                return Mismatch(text, where, len(steps), True, is_pinned)
        return None

    def join(self, dispatcher: _core.Dispatcher, call: Call, limit: int) -> None:
        """Adds this to `dispatcher`, unless that has `limit` others or one that serves `call`."""
        # Threads trace side by side, with no lock for a fork to lose, and the first to finish wins.
        while len(known := dispatcher._specializations[::-1]) < limit:
            mismatches = [mismatch for other in known if (mismatch := other.check(call))]
            if len(mismatches) < len(known):
                return
            # The one that came closest, and the newest of those, says why this one is needed.
            self.cause = max(mismatches, key=lambda m: (m.is_about_sizes, m.progress), default=None)
            if dispatcher._add_specialization(self, len(known)):
                return

    def raised_at(self, error: Exception, location: tuple[str, int, str]) -> Exception:
        """An error of the plan's, with the user's line in its traceback."""
        file, line, function = self._shown(location)
        code = (lambda: sys._getframe()).__code__
        frame = eval(code.replace(co_filename=file, co_firstlineno=line, co_name=function))
        return error.with_traceback(TracebackType(None, frame, -1, line))

    def stop(self, place: tuple[str, int, str]) -> NoReturn:
        raise stopped_at(place)

    def warn(self, message: str, file: str, line: int) -> None:
        """Gives a warning of the plan's, from the line at which NumPy would."""
        namespace = self.recording.namespaces.get(file, {})
        file, *_ = self._shown((file, line, ""))
        registry = namespace.setdefault("__warningregistry__", {})
        module = namespace.get("__name__", "<string>")
        # A node with no line of the user's, as under `jit(operator.mul)`, has only its op's name.
        message = message.replace(" in scalar_", " in scalar ")
        warnings.warn_explicit(message, RuntimeWarning, file, line, module, registry)
