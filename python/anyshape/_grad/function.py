"""What `grad` returns, and the derivative inside it that a trace expands."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar

from anyshape._errors import TraceError
from anyshape._grad.request import Request
from anyshape._jit import CompiledFunction
from anyshape._transforms import transform

if TYPE_CHECKING:
    from anyshape._case import Case
    from anyshape._trace.context import Failure

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


@transform
class Derivative:
    """A derivative of a function, which a trace expands.

    Calling it is the nearest thing to an eager mode: it traces that one call, and runs the graph op
    by op through NumPy.
    """

    def __init__(self, fn: Callable[..., Any], request: Request) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn, self.request = fn, request

    def __repr__(self) -> str:
        fn = getattr(self.fn, "_function", self.fn)
        name = repr(fn) if type(fn) is Derivative else getattr(fn, "__qualname__", "the function")
        return f"{self.request.kind}({name})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        from anyshape._case import Case
        from anyshape._executor import snapshot
        from anyshape._trace.run import record

        case = Case.of(record(self, args, kwargs))
        if case.recording.failure:
            self.fail(case.recording.failure, args, kwargs)
        fallback = snapshot(self, [case]).fallback
        assert fallback, "the snapshot of a case has one"
        return fallback(*args, **kwargs)

    def fail(self, failure: Failure, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        """Raises the exception for a call whose trace was abandoned."""
        from anyshape._case import located
        from anyshape._trace.context import Location

        if failure.raises and self.request.kind != "pullback":
            # Bad arguments get NumPy's own exception.
            self.fn(*args, **kwargs)
        location, code = failure.location, getattr(inspect.unwrap(self.fn), "__code__", None)
        if location is None and code:
            location = Location(code.co_filename, code.co_firstlineno, code.co_name)
        # Splitting a function around the obstacle helps `jit`, but would cut a gradient in two.
        advice = re.sub("(, or )?put `@jit`.*", "", failure.advice)
        why = located(failure.reason, location, advice)
        raise TraceError(f"{self!r} cannot be computed because {why}")


class GradientFunction(CompiledFunction[P, R]):
    """A compiled derivative."""

    _function: Derivative

    def __new__(cls, fn: Callable[P, Any], request: Request) -> Self:
        return super().__new__(cls, Derivative(fn, request), frozenset(), True)

    def __repr__(self) -> str:
        return f"<{self._function!r}>"

    def _taken_apart(self) -> tuple[Any, tuple[Any, ...]]:
        return self._function.fn, tuple(self._function.request)

    @classmethod
    def _around(cls, function: Any, options: tuple[Any, ...]) -> Self:
        return cls(function, Request(*options))

    def _refuse(
        self,
        case: Case | None,
        refusal: tuple[str, bool] | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        """Raises if the call has no gradient. One that only has no plan goes to the fallback."""
        if case and case.recording.failure:
            self._function.fail(case.recording.failure, args, kwargs)
        if refusal:
            self._refusals[refusal[0]] += 1
