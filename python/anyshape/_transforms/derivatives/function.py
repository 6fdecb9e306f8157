"""What `grad` returns.

`grad(f)` is a `GradientFunction`: in effect `jit(Derivative(f, Request("grad", 0, False)))`. The
`Derivative` is only a description, which `tracing` expands when the trace meets it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, ParamSpec, Self, TypeVar

from anyshape._base.contracts.signatures import signature_of, source_function
from anyshape._base.errors import TraceError
from anyshape._transforms.graphs.executor import ExecutionPlan
from anyshape._transforms.jit import TRACE_LIMIT, CompiledFunction
from anyshape._transforms.loading import load_tracer

if TYPE_CHECKING:
    from anyshape._tracer.trace import Failure
    from anyshape._transforms.specialization import Call, Specialization

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


COTANGENT = "cotangent"
"""The keyword argument that carries the cotangent to a derivative of the kind `pullback`."""


class Request(NamedTuple):
    """Which derivative is wanted."""

    kind: str
    """The name of the transform, or `pullback` for the function that `vjp` returns."""
    argnums: int | tuple[int, ...]
    has_aux: bool

    @classmethod
    def checked(cls, kind: str, fn: object, argnums: Any, has_aux: object) -> Self:
        """The request that these arguments of a transform make."""
        if not callable(fn):
            raise TypeError(f"{kind} takes a function, not a `{type(fn).__name__}`")
        is_single = not isinstance(argnums, Iterable)
        given = [argnums] if is_single else list(argnums)
        if not all(hasattr(item, "__index__") and type(item) is not bool for item in given):
            raise TypeError(f"`argnums` takes the positions of arguments, not {argnums!r}")
        positions = tuple(map(operator.index, given))
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(
                f"`argnums` must name at least one argument and none twice: {argnums!r}"
            )
        return cls(kind, positions[0] if is_single else positions, bool(has_aux))


KEPT = 64
"""How many derivatives keep plans for later. `vjp` has two: its result and its pullback."""


@functools.lru_cache(maxsize=KEPT)
def _kept(code: object, request: Request) -> deque[Specialization]:
    return deque(maxlen=TRACE_LIMIT)


class Derivative:
    """A derivative of a function, which a trace expands.

    Calling it is the nearest thing to an eager mode: it traces that one call, and runs the graph op
    by op through NumPy.
    """

    # `jit` shows what is in a function's `__dict__` as attributes of its own.
    __slots__ = ("__dict__", "_code", "fn", "request")

    def __init__(self, fn: Callable[..., Any], request: Request) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn, self.request = fn, request
        self._code = getattr(source_function(fn), "__code__", None)

    @property
    def __signature__(self) -> inspect.Signature:
        """The function's signature, without the annotation of its result."""
        return signature_of(self.fn).replace(return_annotation=inspect.Signature.empty)

    def __repr__(self) -> str:
        fn = getattr(self.fn, "_function", self.fn)
        name = repr(fn) if type(fn) is Derivative else getattr(fn, "__qualname__", "the function")
        return f"{self.request.kind}({name})"

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        plan = ExecutionPlan._over(self, self.traced(args, kwargs))
        return plan._interpret((self, args, kwargs))[0]

    def traced(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Specialization:
        """A new specialization for a call. Raises if the call has no derivative."""
        tracer = load_tracer()
        specialization = tracer.Specialization.of(tracer.record(self, args, kwargs))
        if failure := specialization.recording.failure:
            self.fail(failure, args, kwargs)
        return specialization

    def kept(self) -> deque[Specialization]:
        """The spare specializations of this derivative, shared by functions with the same code."""
        return _kept(self._code, self.request)

    def fail(self, failure: Failure, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        """Raises the exception for a call whose trace was abandoned."""
        from anyshape._tracer.advice import for_gradient
        from anyshape._tracer.trace import Location
        from anyshape._transforms.specialization import located

        if failure.raises and self.request.kind != "pullback":
            # Bad arguments get NumPy's own exception.
            self.fn(*args, **kwargs)
        location, code = failure.location, self._code
        if location is None and code:
            location = Location(code.co_filename, code.co_firstlineno, code.co_name)
        why = located(failure.reason, location, for_gradient(failure.advice))
        raise TraceError(f"{self!r} cannot be computed because {why}")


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

    def _taken_apart(self) -> tuple[Any, tuple[Any, ...]]:
        return self._function.fn, tuple(self._function.request)

    @classmethod
    def _around(cls, function: Callable[P, Any], options: tuple[Any, ...]) -> Self:
        return cls(function, Request(*options))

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
        """Raises if the call has no gradient. One that only has no plan goes to the fallback."""
        if specialization and specialization.recording.failure:
            self._function.fail(specialization.recording.failure, args, kwargs)
        if refusal:
            self._refusals[refusal[0]] += 1
