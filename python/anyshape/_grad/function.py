"""What `grad` returns, and the description of a derivative that its trace reads."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, ParamSpec, Self, TypeVar

from anyshape._errors import TraceError
from anyshape._jit import CompiledFunction

if TYPE_CHECKING:
    from anyshape._case import Case
    from anyshape._trace.context import Failure

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


COTANGENT = "cotangent"
"""The keyword by which the derivative of the kind `pullback` is given one."""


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
