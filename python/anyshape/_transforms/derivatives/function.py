"""What `grad` returns.

`grad(f)` is a `GradientFunction`: in effect `jit(Derivative(f, Request("grad", 0, False)))`. The
`Derivative` is only a description, which `tracing` expands when the trace meets it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar

from anyshape._base.contracts.signatures import signature_of, source_function
from anyshape._base.errors import ShapeError, TraceError
from anyshape._transforms.derivatives.requests import Request
from anyshape._transforms.graphs.executor import ExecutionPlan
from anyshape._transforms.jit import TRACE_LIMIT, CompiledFunction, Stats
from anyshape._transforms.loading import load_tracer

if TYPE_CHECKING:
    from anyshape._tracer.trace import Failure
    from anyshape._transforms.specialization import Call, Specialization

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


KEPT = 64
"""How many derivatives keep plans for later."""


@functools.lru_cache(maxsize=KEPT)
def _kept(code: object, request: Request) -> deque[Specialization]:
    return deque(maxlen=TRACE_LIMIT)


class Derivative:
    """A derivative of a function, which a trace expands.

    Calling it is the nearest thing to an eager mode: it traces that one call, and runs the graph op
    by op through NumPy. For `vmap` it is a Python loop.
    """

    # `jit` shows what is in a function's `__dict__` as attributes of its own.
    __slots__ = ("__dict__", "_code", "fn", "request", "speculated_calls", "traces")

    def __init__(self, fn: Callable[..., Any], request: Request) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn, self.request = fn, request
        self._code = getattr(source_function(fn), "__code__", None)
        self.speculated_calls = self.traces = 0
        """The calls that a plan for one path has served, and the traces of such plans."""

    @property
    def __signature__(self) -> inspect.Signature:
        """The function's signature, without the annotation of its result."""
        if self.request.kind == "jvp":
            return inspect.signature(lambda primals, tangents: None)
        return signature_of(self.fn).replace(return_annotation=inspect.Signature.empty)

    def __repr__(self) -> str:
        fn = getattr(self.fn, "_function", self.fn)
        name = repr(fn) if type(fn) is Derivative else getattr(fn, "__qualname__", "the function")
        return f"{self.request.kind}({name})"

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if self.request.mapping:
            from anyshape._transforms.derivatives.mapping import looped

            return looped(self.request.mapping, self.fn, self.fn, args, kwargs)
        tracer = load_tracer()
        search = tracer.speculating.Search(self, args, kwargs)
        if path := search.kept():
            return search.result(path)
        specialization = tracer.Specialization.of(tracer.record(self, args, kwargs))
        if not (failure := specialization.recording.failure):
            return ExecutionPlan._over(self, specialization)._interpret((self, args, kwargs))[0]
        if not tracer.speculating.may_help(failure):
            self.fail(failure, args, kwargs)
        return search.result(search.first(failure))

    def after_exit(self, /, *args: object, **kwargs: object) -> Any:
        """Starts a call over, whose plan has come to something that only Python can do."""
        if self.request.mapping:
            return self(*args, **kwargs)
        tracer = load_tracer()
        tracer.speculating.leave_plan(self)
        recording = tracer.record(self, args, kwargs, may_roll=False)
        if failure := recording.failure:
            self._call_plainly(args, kwargs)
            self.fail(failure._replace(raises=None), args, kwargs)
        plan = ExecutionPlan._over(self, tracer.Specialization.of(recording))
        try:
            return plan._interpret((self, args, kwargs))[0]
        except Exception as error:
            raised = error
        if not recording.writes:
            self._call_plainly(args, kwargs)
        raise raised

    def _call_plainly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Calls the function itself, so that bad arguments get its own exception."""
        if self.request.kind != "jvp":
            self.fn(*args, **kwargs)
        elif isinstance(args[0], tuple | list):
            self.fn(*args[0])

    def kept(self) -> deque[Specialization]:
        """The spare specializations of this derivative, shared by functions with the same code."""
        return _kept(self._code, self.request)

    def fail(self, failure: Failure, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        """Raises the exception for a call whose trace was abandoned."""
        from anyshape._tracer.advice import for_gradient
        from anyshape._tracer.trace import Location
        from anyshape._transforms.specialization import located

        if failure.raises:
            self._call_plainly(args, kwargs)
        location, code = failure.location, self._code
        if location is None and code:
            location = Location(code.co_filename, code.co_firstlineno, code.co_name)
        why = located(failure.reason, location, for_gradient(failure.advice))
        is_misshapen = failure.raises is ShapeError and self.request.kind == "jvp"
        error = ShapeError if is_misshapen else TraceError
        raise error(f"{self!r} cannot be computed because {why}")


class GradientFunction(CompiledFunction[P, R]):
    """A compiled derivative.

    It leaves its plans to the next one of the same code, so `grad(f)(x)` in a loop traces once.
    A plan has one owner at a time, which keeps the `stats()` of each its own.
    """

    _function: Derivative
    _kept: deque[Specialization]

    def __new__(cls, fn: Callable[P, Any], request: Request) -> Self:
        derivative = Derivative(fn, request)
        # Whatever may raise comes first, since `__del__` runs on an object that is half made.
        kept = derivative.kept()
        self = super().__new__(cls, derivative, frozenset(), True)
        self._kept = kept
        return self

    def __del__(self) -> None:
        self._kept.extendleft(each for each in self._specializations if not each.recording.failure)

    def __repr__(self) -> str:
        return f"<{self._function!r}>"

    def stats(self) -> Stats:
        """As for `jit`. A call that a plan for its own path has served counts as compiled."""
        usual, served = super().stats(), self._function.speculated_calls
        eager = max(usual.eager_calls - served, 0)
        return Stats(usual.compiled_calls + served, eager, usual.traces + self._function.traces)

    def _taken_apart(self) -> tuple[Any, tuple[Any, ...]]:
        return self._with_sources(self._function.fn, *self._function.request.stored())

    @classmethod
    def _around(cls, function: Callable[P, Any], options: tuple[Any, ...]) -> Self:
        return cls(function, Request(*cls._without_sources(options)))

    def _specialize(self, call: Call) -> Specialization:
        for specialization in tuple(self._kept):
            if specialization.mismatch(*call) is None:
                # Another thread may take it first.
                with contextlib.suppress(ValueError):
                    self._kept.remove(specialization)
                    specialization.restart_count()
                    return specialization
        return super()._specialize(call)

    def _refuse(
        self,
        specialization: Specialization | None,
        refusal: tuple[str, bool] | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        """Raises if the call has no gradient. Otherwise it goes to the fallback, or is a loop."""
        failure = specialization and specialization.recording.failure
        if failure and not (
            self._function.request.mapping or load_tracer().speculating.may_help(failure)
        ):
            self._function.fail(failure, args, kwargs)
        if refusal:
            self._refusals[refusal[0]] += 1
