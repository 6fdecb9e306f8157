"""`custom_vjp`, as plain Python sees it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar

from anyshape._base.contracts.signatures import signature_of
from anyshape._base.originals import np

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class custom_vjp(Generic[P, R]):
    """A function with a derivative of the user's own, which `defvjp` gives it.

    Outside a derivative it is the function itself.

    Args:
        fun: The function.
        nondiff_argnums: The positions of arguments that have no derivative, and may be anything.
    """

    __module__ = "anyshape"

    def __init__(self, fun: Callable[P, R], nondiff_argnums: Iterable[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"custom_vjp takes a function, not a `{type(fun).__name__}`")
        functools.update_wrapper(self, fun, updated=())
        self.fun = fun
        self.nondiff_argnums = tuple(sorted(map(operator.index, nondiff_argnums)))
        self.fwd: Callable[..., Any] | None = None
        self.bwd: Callable[..., Any] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Defines the derivative. Neither function needs to be one that can be compiled.

        Args:
            fwd: Takes the function's arguments. It returns its result, and any residuals.
            bwd: Takes the arguments that have no derivative, the residuals, and the cotangent of
                the result. It returns a tuple of the cotangents of the other arguments, with `None`
                for one that is zero.
        """
        if not (callable(fwd) and callable(bwd)):
            raise TypeError("`defvjp` takes two functions")
        self.fwd, self.bwd = fwd, bwd

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.fun(*args, **kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, if it has taken that of its function."""
        from anyshape._transforms.decorated import lookup

        name = getattr(self, "__qualname__", "")
        if self.__module__ != "__main__" and lookup(self.__module__, name) is self:
            return name
        return custom_vjp, (self.fun, self.nondiff_argnums), {"fwd": self.fwd, "bwd": self.bwd}


def positional(
    fun: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Any]:
    """All the arguments of a call by position, with the defaults filled in."""
    if isinstance(fun, np.ufunc) and not kwargs:
        return [*args]
    try:
        signature = signature_of(fun)
    except (TypeError, ValueError):
        if kwargs:
            raise TypeError("this `custom_vjp` function takes its arguments by position") from None
        return [*args]
    bound = signature.bind(*args, **kwargs)
    keywords = {*bound.kwargs}
    bound.apply_defaults()
    if keywords & bound.kwargs.keys():
        raise TypeError("a `custom_vjp` function takes only arguments that have a position")
    return [*bound.args]
