"""`jit`, and the function that it returns. Only a call of a new kind comes through here."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, overload

from anyshape import _core
from anyshape._base.budget import Budget
from anyshape._base.errors import TraceError
from anyshape._transforms.decorated import Decorated
from anyshape._transforms.graphs.executor import GraphExecutorState
from anyshape._transforms.loading import load_tracer

if TYPE_CHECKING:
    from anyshape._tracer.trace import Failure
    from anyshape._transforms.specialization import Call, Specialization

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

TRACE_LIMIT = 64
"""The most traces of one function. Past it, calls of a new kind run as plain Python."""
_LIMIT_REACHED = f"the limit of {TRACE_LIMIT} traces has been reached"
_OVER_BUDGET = "because tracing, or finding a plan, would have cost more than the calls had earned"


@dataclass(frozen=True)
class Stats:
    """How the calls of a compiled function have gone."""

    compiled_calls: int
    """Calls that ran a plan, those that traced first included."""
    eager_calls: int
    """Calls that ran the Python function."""
    traces: int
    """Traces so far, abandoned ones included."""


class CompiledFunction(_core.Dispatcher, Decorated, Generic[P, R]):
    """A function under `jit`."""

    __wrapped__: Callable[P, R]

    def __new__(cls, function: Callable[P, R], static: frozenset[str], strict: bool) -> Self:
        is_disabled = _is_disabled()
        self = super().__new__(cls, function, strict and not is_disabled, Budget())
        self._use_vectorcall()
        self._pose_as(function)
        self._static, self._is_disabled = static, is_disabled
        self._refusals = Counter()
        self._given_up = Counter()
        if is_disabled:
            self._stop_tracing()
        elif not sys.is_finalizing():
            load_tracer()
        return self

    _static: frozenset[str]
    _is_disabled: bool
    _refusals: Counter[str]
    _given_up: Counter[Failure]
    """The traces that left no specialization, because another try may succeed."""

    if TYPE_CHECKING:
        _budget: Budget

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {self._function!r}>"

    def _taken_apart(self) -> tuple[Any, tuple[Any, ...]]:
        return self._function, (sorted(self._static), self._strict)

    @classmethod
    def _around(cls, function: Any, options: tuple[Any, ...]) -> Self:
        static, strict = options
        return cls(function, frozenset(static), strict)

    @property
    def _name(self) -> str:
        return str(getattr(self, "__qualname__", None) or getattr(self, "__name__", "the function"))

    def stats(self) -> Stats:
        """How many calls ran compiled, how many as plain Python, and how many traces were made."""
        compiled = sum(
            specialization.calls
            for specialization in self._specializations
            if not specialization.recording.failure
        )
        return Stats(
            compiled, self._eager_calls, len(self._specializations) + self._given_up.total()
        )

    def state(self) -> GraphExecutorState:
        """A snapshot: the newest graph, its fallback, and the plan for each kind of call."""
        from anyshape._transforms.graphs.executor import snapshot

        return snapshot(
            self._function,
            [
                specialization
                for specialization in self._specializations
                if not specialization.recording.failure
            ],
        )

    def explain(self) -> str:
        """Each plan's guards and steps, and why any call retraced or ran as plain Python."""
        from anyshape._transforms.explain import counted, explanation
        from anyshape._transforms.specialization import failure_text

        stats = self.stats()
        counts = (
            counted(stats.compiled_calls, "compiled call"),
            counted(stats.eager_calls, "eager call"),
            counted(stats.traces, "trace"),
        )
        notes = ["ANYSHAPE_DISABLE is set, so every call runs as plain Python"] * self._is_disabled
        notes += [
            f"{counted(count, 'trace')} given up for now, because {failure_text(failure)}"
            for failure, count in self._given_up.items()
        ]
        failed = sum(
            specialization.calls
            for specialization in self._specializations
            if specialization.recording.failure
        )
        unserved = stats.eager_calls - failed - self._refusals.total()
        if len(self._specializations) >= TRACE_LIMIT:
            notes.append(f"{_LIMIT_REACHED}, so calls of a new kind run as plain Python")
        elif unserved > 0 and not self._is_disabled:
            notes.append(f"{counted(unserved, 'call')} ran as plain Python {_OVER_BUDGET}")
        return explanation(
            f"{self._name}: {', '.join(counts)}", self._specializations, self._refusals, notes
        )

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Adds a specialization for a call that none serves, unless the trace is given up."""
        call = (self._function, args, kwargs)
        specialization = self._specialize(call)
        failure = specialization.recording.failure
        if failure and failure.is_passing:
            self._given_up[failure] += 1
            if self._strict:
                self._refuse(specialization, None, args, kwargs)
        else:
            self._keep(specialization, call)
        specializations = self._specializations
        self._budget.settle(
            specialization.recording.bill,
            is_for_another_value=bool(
                specialization.cause and specialization.cause.is_about_a_value
            ),
            unused_plans=len(specializations)
            if sum(other.calls for other in specializations) < 2 * len(specializations)
            else 0,
        )

    def _keep(self, specialization: Specialization, call: Call) -> None:
        # Threads trace side by side, with no lock for a fork to lose, and the first to finish wins.
        while len(known := self._specializations[::-1]) < TRACE_LIMIT:
            mismatches = [mismatch for other in known if (mismatch := other.check(call))]
            if len(mismatches) < len(known):
                return
            # Of those that came closest, the newest says why this one is needed.
            specialization.cause = max(
                mismatches, key=lambda m: (m.is_about_sizes, m.progress), default=None
            )
            if self._add_specialization(specialization, len(known)):
                break
        if len(self._specializations) >= TRACE_LIMIT:
            self._stop_tracing()

    def _specialize(self, call: Call) -> Specialization:
        tracer = load_tracer()
        budget = None if self._strict else self._budget.available
        specialization = tracer.Specialization.of(
            tracer.record(*call, static=self._static, budget=budget)
        )
        # A program that has not imported `logging` has not asked for these.
        if logging := sys.modules.get("logging"):
            log = logging.getLogger("anyshape")
            if failure := specialization.recording.failure:
                why = tracer.failure_text(failure)
                log.info("%s runs as plain Python because %s", self._name, why)
            elif log.isEnabledFor(logging.DEBUG):
                inputs = ", ".join(specialization.recording.ir.inputs())
                log.debug("%s is compiled for %s", self._name, inputs)
        return specialization

    def _refuse(
        self,
        specialization: Specialization | None,
        refusal: tuple[str, bool] | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        """Notes why a call is about to run as plain Python, or under `strict` raises instead."""
        if refusal and not self._strict:
            self._refusals[refusal[0]] += 1
            return
        if failure := specialization and specialization.recording.failure:
            refusal = load_tracer().failure_text(failure), bool(failure.raises)
        reason, raises = refusal or (_LIMIT_REACHED, False)
        if raises:
            # Bad arguments get NumPy's own exception, even here.
            self._function(*args, **kwargs)
        raise TraceError(f"{self._name} cannot be compiled because {reason}")


def _is_disabled() -> bool:
    setting = os.environ.get("ANYSHAPE_DISABLE", "").strip().lower()
    return setting not in ("", "0", "false", "no", "off")


def _static_names(function: Callable[..., Any], static: str | Iterable[str]) -> frozenset[str]:
    given = static.replace(",", " ").split() if isinstance(static, str) else static
    names = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"`static` takes the names of parameters, not {static!r}")
    if names:
        parameters = inspect.signature(function).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        if not takes_any and (unknown := set(names) - set(parameters)):
            raise ValueError(
                f"`static` names {min(unknown)!r}, but the parameters are: {', '.join(parameters)}"
            )
    return frozenset(names)


@overload
def jit(
    fn: Callable[P, R], *, static: str | Iterable[str] = (), strict: bool = False
) -> CompiledFunction[P, R]: ...
@overload
def jit(
    *, static: str | Iterable[str] = (), strict: bool = False
) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]: ...
def jit(fn: Any = None, *, static: str | Iterable[str] = (), strict: bool = False) -> Any:
    """Compiles a function of NumPy arrays on its first call, into one plan for all sizes.

    The function's answers do not change. What cannot be compiled runs as plain Python, and
    `explain()` on the result says why.

    Args:
        fn: The function. Leave it out to get a decorator, as in `@jit(strict=True)`.
        static: The parameters whose values, or for an array its sizes, are fixed for each plan.
        strict: Raise `TraceError` instead of running the function as plain Python.
    """
    if fn is None:
        return functools.partial(jit, static=static, strict=strict)
    if not callable(fn):
        raise TypeError(f"jit takes a function, not a `{type(fn).__name__}`")
    return CompiledFunction(fn, _static_names(fn, static), bool(strict))
