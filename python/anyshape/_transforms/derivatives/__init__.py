"""Gradients of plain NumPy code.

A gradient function is a compiled function whose trace calls the user's function on a tape, and then
adds the backward pass to the same graph. Guards, plans and fusion are therefore those of `jit`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from anyshape._transforms.derivatives.function import GradientFunction, Request

P = ParamSpec("P")


def grad(
    fn: Callable[P, Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> GradientFunction[P, Any]:
    """Returns the compiled gradient of a function of NumPy arrays, with one plan for all sizes.

    A parameter is an array of floats, a float, or a tuple, list, dict or dataclass of parameters.
    Its gradient has the same structure, shapes and dtypes. What cannot be differentiated raises
    `TraceError`.

    Args:
        fn: The function. It returns a real scalar, and writes to none of its arguments.
        argnums: The position of the argument that is the parameter. For several positions, the
            result is a tuple of gradients.
        has_aux: `fn` returns a pair of the scalar and anything else. The result is then a pair of
            the gradient and that.
    """
    return GradientFunction(fn, Request.checked("grad", fn, argnums, has_aux))


def value_and_grad(
    fn: Callable[P, Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> GradientFunction[P, tuple[Any, Any]]:
    """As `grad`, but the result is a pair of what `fn` returns and the gradient, from one pass."""
    return GradientFunction(fn, Request.checked("value_and_grad", fn, argnums, has_aux))


def vjp(fn: Callable[..., Any], /, *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `fn(*primals)`, and a function that multiplies a vector by the Jacobian there.

    That function takes a cotangent with the structure and the shapes of the result, and returns a
    tuple with one gradient for each of `primals`. It may be called many times, and later changes to
    any array do not affect it.

    Args:
        fn: The function. It returns arrays and numbers, perhaps in tuples, lists and dicts.
        primals: Its arguments, all of which are parameters as for `grad`.
        has_aux: `fn` returns a pair of that and anything else, which then comes third.
    """
    from anyshape._transforms.derivatives.pullback import linearize

    return linearize(fn, Request.checked("vjp", fn, 0, has_aux), primals)
