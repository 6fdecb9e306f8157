"""Derivatives of plain NumPy code, and `vmap`.

A gradient function is a compiled function whose trace calls the user's function on a tape, and then
adds the backward pass to the same graph. Guards, plans and fusion are therefore those of `jit`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from anyshape._transforms.derivatives.function import GradientFunction
from anyshape._transforms.derivatives.requests import Request

P = ParamSpec("P")
T = TypeVar("T")


def grad(
    fn: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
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
        holomorphic: `fn` is a holomorphic function, and may return a complex scalar.
    """
    return GradientFunction(fn, Request.checked("grad", fn, argnums, has_aux, holomorphic))


def value_and_grad(
    fn: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> GradientFunction[P, tuple[Any, Any]]:
    """As `grad`, but the result is a pair of what `fn` returns and the gradient, from one pass."""
    return GradientFunction(
        fn, Request.checked("value_and_grad", fn, argnums, has_aux, holomorphic)
    )


class _Pullback:
    """What `vjp` gives outside a trace. It holds a finished plan, which no trace can enter."""

    def __init__(self, run: Callable[[object], tuple[Any, ...]]) -> None:
        self._run = run

    def __call__(self, cotangent: object, /) -> tuple[Any, ...]:
        """Returns the gradient of each primal, given the cotangent of the result."""
        return self._run(cotangent)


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
    from anyshape._transforms.derivatives.pullback import with_pullback

    request = Request.checked("vjp", fn, 0, has_aux)
    value, pullback, *aux = with_pullback(primals, GradientFunction(fn, request))
    return value, _Pullback(pullback), *aux


def jvp(
    fn: Callable[..., Any],
    primals: Sequence[object],
    tangents: Sequence[object],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Returns `fn(*primals)`, and its derivative in the direction `tangents`, from one pass.

    Args:
        fn: The function. It returns arrays and numbers, perhaps in tuples, lists and dicts.
        primals: Its arguments, all of which are parameters as for `grad`.
        tangents: One for each of those, with the same structure and shapes.
        has_aux: `fn` returns a pair of that and anything else, which then comes third.
    """
    return GradientFunction(fn, Request.checked("jvp", fn, 0, has_aux))(primals, tangents)


def jacfwd(
    fn: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> GradientFunction[P, Any]:
    """Returns the compiled Jacobian of `fn`, by forward mode. That suits few parameters.

    The Jacobian has the structure of the result, and each leaf of that is the structure of the
    parameters. A block has the axes of the result, and then those of the parameter. The arguments
    are as for `grad`.
    """
    return GradientFunction(fn, Request.checked("jacfwd", fn, argnums, has_aux, holomorphic))


def jacrev(
    fn: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> GradientFunction[P, Any]:
    """As `jacfwd`, by reverse mode. That suits few results."""
    return GradientFunction(fn, Request.checked("jacrev", fn, argnums, has_aux, holomorphic))


def jacobian(
    fn: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> GradientFunction[P, Any]:
    """Another name for `jacrev`."""
    return GradientFunction(fn, Request.checked("jacobian", fn, argnums, has_aux, holomorphic))


def hessian(
    fn: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> GradientFunction[P, Any]:
    """Returns the compiled Hessian of `fn`, which is `jacfwd(jacrev(fn))`."""
    return GradientFunction(fn, Request.checked("hessian", fn, argnums, has_aux, holomorphic))


def vmap(
    fn: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: object = None,
    axis_size: int | None = None,
) -> GradientFunction[..., Any]:
    """Returns a compiled function that applies `fn` to each row of its arguments, and stacks that.

    Args:
        fn: The function. It is compiled only if it writes to nothing that it has not made.
        in_axes: The axis to map of every positional argument, or a tuple with an entry for each.
            `None` gives every row the whole argument. An entry may also follow the structure of its
            argument. Keyword arguments are mapped along their first axis.
        out_axes: Where the new axis goes in the result, in the same form.
        axis_name: Has no effect. It is accepted because JAX takes it.
        axis_size: The number of rows, if no argument is mapped.
    """
    return GradientFunction(fn, Request.for_vmap(fn, in_axes, out_axes, axis_name, axis_size))


def stop_gradient(x: T) -> T:
    """Returns `x`, which may be a tree, as a constant to every derivative.

    Its arrays of floats are copied, so a later write to either leaves the other as it is.
    """
    from anyshape._transforms.derivatives.trees import with_copied_floats

    return with_copied_floats(x)  # type: ignore[no-any-return]
