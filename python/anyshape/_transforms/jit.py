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
from anyshape._base.budget import SMALL_TRACE, Budget
from anyshape._base.errors import TraceError
from anyshape._transforms.decorated import Decorated
from anyshape._transforms.graphs.executor import GraphExecutorState
from anyshape._transforms.loading import load_tracer

if TYPE_CHECKING:
    from anyshape._tracer.trace import Failure
    from anyshape._transforms.specialization import Call, Specialization
    from anyshape._transforms.splitting.splitter import Splitter

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

TRACE_LIMIT = 64
"""The most traces of one function. Past it, calls of a new kind run as plain Python."""
_LIMIT_REACHED = f"the limit of {TRACE_LIMIT} traces has been reached"
_OVER_BUDGET = "because tracing, or finding a plan, would have cost more than the calls had earned"


@dataclass(frozen=True, repr=False)
class Stats:
    """How the calls of a compiled function have gone."""

    compiled_calls: int
    """Calls that ran whole as a plan, those that traced first included."""
    eager_calls: int
    """Calls that ran no plan."""
    traces: int
    """Traces of the whole function so far, abandoned ones included."""
    split_calls: int = 0
    """Calls in which both a plan and the function's own Python ran."""

    def __repr__(self) -> str:
        counts = f"compiled_calls={self.compiled_calls}, eager_calls={self.eager_calls}"
        split = f", split_calls={self.split_calls}" if self.split_calls else ""
        return f"Stats({counts}, traces={self.traces}{split})"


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
    _raised: Failure
    """The last trace that ended in an exception."""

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
        return self._with_sources(self._function, sorted(self._static), self._strict)

    def _with_sources(self, function: object, *options: object) -> tuple[Any, tuple[Any, ...]]:
        """Loops and splits need source, which a worker may lack. It goes as a last option."""
        excerpts = load_tracer().pack_sources(function, self._splitter)
        return function, (*options, excerpts) if excerpts else options

    @staticmethod
    def _without_sources(options: tuple[Any, ...]) -> tuple[Any, ...]:
        if type(options[-1]) is not list:
            return options
        load_tracer().unpack_sources(options[-1])
        return options[:-1]

    @classmethod
    def _around(cls, function: Any, options: tuple[Any, ...]) -> Self:
        static, strict = cls._without_sources(options)
        return cls(function, frozenset(static), strict)

    @property
    def _name(self) -> str:
        return str(getattr(self, "__qualname__", None) or getattr(self, "__name__", "the function"))

    @property
    def _plans(self) -> list[Specialization]:
        return [known for known in self._specializations if not known.recording.failure]

    @property
    def _splitter(self) -> Splitter | None:
        return None if self._site is None else self._site._splitter

    def stats(self) -> Stats:
        """How many calls ran whole, split or as plain Python, and how many traces were made."""
        compiled = sum(plan.calls for plan in self._plans)
        traces = len(self._specializations) + self._given_up.total()
        return Stats(compiled, self._eager_calls, traces, self._split_calls)

    def state(self) -> GraphExecutorState:
        """A snapshot: the newest graph, its fallback, and the plan for each kind of call."""
        from anyshape._transforms.graphs.executor import snapshot

        return snapshot(self._function, self._plans)

    def explain(self) -> str:
        """Each plan's guards and steps, each obstacle and split, and why any call retraced."""
        from anyshape._transforms.explain import counted, explanation
        from anyshape._transforms.specialization import failure_text
        from anyshape._transforms.splitting.report import report

        stats, known = self.stats(), self._specializations
        counts = (
            counted(stats.compiled_calls, "compiled call"),
            *[counted(stats.split_calls, "split call")] * (stats.split_calls > 0),
            counted(stats.eager_calls, "eager call"),
            counted(stats.traces, "trace"),
        )
        outcome = "ran split" if stats.split_calls else "ran as plain Python"
        notes = ["ANYSHAPE_DISABLE is set, so every call runs as plain Python"] * self._is_disabled
        notes += [
            f"{counted(count, 'trace')} given up for now, because {failure_text(failure)}"
            for failure, count in self._given_up.items()
        ]
        failed = sum(other.calls for other in known if other.recording.failure)
        failed += self._unguarded_calls + sum(plan.exits for plan in known)
        unserved = stats.eager_calls + stats.split_calls - failed - self._refusals.total()
        if len(known) >= TRACE_LIMIT:
            notes.append(f"{_LIMIT_REACHED}, so calls of a new kind run as plain Python")
        elif unserved > 0 and not self._is_disabled:
            notes.append(f"{counted(unserved, 'call')} {outcome} {_OVER_BUDGET}")
        notes += report(self._splitter) if self._splitter else ()
        heading = f"{self._name}: {', '.join(counts)}"
        return explanation(heading, known, self._refusals, notes, is_split=stats.split_calls > 0)

    def _trace(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        """Adds a specialization for a call that none serves, unless the trace is given up."""
        call = (function, args, kwargs)
        new = self._specialize(call)
        failure = new.recording.failure
        if failure and failure.is_passing:
            self._given_up[failure._replace(stack=())] += 1
            if self._strict:
                self._refuse(new, None, args, kwargs)
        else:
            new.join(self, call, TRACE_LIMIT)
        known = self._specializations
        if len(known) >= TRACE_LIMIT:
            self._stop_tracing()
        are_unused = sum(other.calls for other in known) < 2 * len(known)
        self._budget.settle(
            new.recording.bill,
            is_for_another_value=bool(new.cause and new.cause.is_about_a_value),
            unused_plans=len(known) if are_unused else 0,
        )
        if failure is None or self._strict:
            return
        if failure.raises:
            self._raised = failure
            self._expect_error()
        elif failure.is_too_long or not failure.is_passing:
            self._split(failure)

    def _did_not_raise(self) -> None:
        """The function has returned where its trace raised. So the tracer met an obstacle."""
        self._split(self._raised)

    def _split(self, failure: Failure) -> None:
        if self._splitter is None:
            self._split_at(load_tracer().new_splitter(self._budget).entrance)
        assert self._splitter
        self._splitter.begin_again(failure)
        # The split serves every kind of call, so there is little point in paying for this again.
        where = failure.reason, failure.location
        failed = [known.recording for known in self._specializations if known.recording.failure]
        same = [x.bill.cost for x in failed if x.failure and x.failure[:2] == where]
        if sum(same[1:]) > SMALL_TRACE and self._splitter.has_plans:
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
                log.info("%s is not compiled whole because %s", self._name, why)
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

    The function's answers do not change. What cannot be compiled runs as plain Python, the rest
    around it still compiles, and `explain()` on the result says why.

    Args:
        fn: The function. Leave it out to get a decorator, as in `@jit(strict=True)`.
        static: The parameters whose values, or for an array its sizes, are fixed for each plan.
        strict: Raise `TraceError` instead of running any of the function as plain Python.
    """
    if fn is None:
        return functools.partial(jit, static=static, strict=strict)
    if not callable(fn):
        raise TypeError(f"jit takes a function, not a `{type(fn).__name__}`")
    return CompiledFunction(fn, _static_names(fn, static), bool(strict))
