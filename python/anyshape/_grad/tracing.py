"""The transforms as a trace runs them: on stand-ins, adding to the graph that it is building."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from anyshape._core import Dispatcher
from anyshape._errors import ShapeError
from anyshape._grad.host.broadcasting import stretched_to
from anyshape._grad.request import COTANGENT, Request
from anyshape._grad.taping import TapedCall, as_value, check_cotangent_names, kind_of
from anyshape._grad.trees import copy_of, map_leaves
from anyshape._numpy.operands import constant, require_shape
from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, build
from anyshape._trace.gate import Gate, Read
from anyshape._trace.numbers import raw
from anyshape._trace.outside import Outside, state
from anyshape._trace.rules import BY_TYPE
from anyshape._trace.vocabulary import TracedFunction, implements
from anyshape._transforms import TRANSFORMS


def _split(result: Any, has_aux: bool) -> tuple[Any, Any]:
    """What is differentiated of a result, and the rest."""
    if not has_aux:
        return result, None
    if not issubclass(type(result), tuple | list) or len(result) != 2:
        abandon(f"it returns {kind_of(result)}, and `has_aux` promises a pair")
    return result[0], result[1]


def _loss(call: TapedCall, result: Any) -> TracedArray:
    value = as_value(result)
    if value is None or value.ndim or value.dtype.kind != "f":
        advice = "pass `has_aux=True`" if type(result) is tuple and len(result) == 2 else ""
        abandon(
            f"it returns {kind_of(result)}, and a gradient needs a real scalar",
            "sum it, or use `vjp`" if value is not None and value.ndim else advice,
            None if value is None else call.line_of(value.node),
        )
    return value


def _label(real: Any, position: int) -> str:
    """The name of the positional argument of a function, which may be unknown."""
    with contextlib.suppress(TypeError, ValueError, IndexError):
        parameter = list(inspect.signature(real).parameters.values())[position]
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            return parameter.name
    return f"args[{position}]"


def _gradient(
    request: Request, fn: Callable[..., Any], real: Any, /, *args: Any, **kwargs: Any
) -> Any:
    is_single = isinstance(request.argnums, int)
    positions: Any = (request.argnums,) if is_single else request.argnums
    if not all(-len(args) <= position < len(args) for position in positions):
        count = f"{len(args)} positional argument{'s' * (len(args) != 1)}"
        abandon(
            f"`argnums` is {request.argnums}, and the call has {count}",
            "pass the parameters by position",
        )
    labels = {position % len(args): _label(real, position % len(args)) for position in positions}
    if len(labels) < len(positions):
        abandon(f"`argnums` is {request.argnums}, which names one argument twice")
    call = TapedCall(fn, args, kwargs, labels)
    value, aux = _split(call.result, request.has_aux)
    loss = _loss(call, value)
    seed = (loss.node, constant(np.float64(1)).node)
    call.close()
    gradients = call.pull_back([seed])
    gradient = gradients[0] if is_single else gradients
    if request.kind == "value_and_grad":
        return (value, aux) if request.has_aux else value, gradient
    return (gradient, aux) if request.has_aux else gradient


def _vjp(has_aux: bool, fn: Callable[..., Any], real: Any, /, *primals: Any) -> tuple[Any, ...]:
    call = TapedCall(fn, primals, {}, {at: _label(real, at) for at in range(len(primals))})
    value, aux = _split(call.result, has_aux)

    def output(label: str, leaf: Any) -> TracedArray:
        if (array := as_value(leaf)) is None:
            abandon(f"`{label}` is {kind_of(leaf)}, and only arrays and numbers have cotangents")
        # As it is now, since the caller may go on to write to it.
        return TracedArray(array.node, array.dtype)

    outputs, results = map_leaves(output, "result", value), copy_of(value)
    call.close()

    def pull_back(cotangent: Any) -> tuple[Any, ...]:
        seeds = []

        def seed(label: str, output: TracedArray, result: Any, given: Any) -> None:
            check_cotangent_names(label, result, given)
            if output.dtype.kind not in "fc":
                return
            if (array := as_value(given)) is None or array.dtype.kind == "c":
                raise TypeError(f"`{label}` must be real")
            if any(build().depends_on_data(raw(size)) for size in output.shape):
                array = stretched_to(array, output.shape)
            require_shape(array, output.shape, ShapeError(f"`{label}` has the wrong shape"))
            seeds.append((output.node, array.node))

        map_leaves(seed, COTANGENT, outputs, results, cotangent)
        return call.pull_back(seeds)

    return (value, pull_back, aux) if has_aux else (value, pull_back)


def _expand(request: Request, fn: Any, real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The derivative of `fn` that is requested. `real` lends the names of its parameters."""
    if request.kind == "vjp":
        return _vjp(request.has_aux, fn, real, *args)[::2]
    if request.kind == "pullback":
        return _vjp(request.has_aux, fn, real, *args)[1](kwargs[COTANGENT])
    return _gradient(request, fn, real, *args, **kwargs)


def _expanded(request: Request, fn: Callable[..., Any], real: Any = None) -> TracedFunction:
    return TracedFunction(Dispatcher, request.kind, partial(_expand, request, fn, real))


def _admit(gate: Gate, read: Read) -> TracedFunction:
    """The gate's rule for a `Derivative`."""
    request, fn = read.value.request, read.value.fn
    gate.check("has_type", read, type(read.value))
    gate.check("equals", gate.fetch("attribute", read, request, read.label, "request"), request)
    return _expanded(request, gate.admit(gate.fetch("attribute", read, fn, read.label, "fn")), fn)


def _real(fn: Any) -> Any:
    if issubclass(type(fn), Outside):
        return state(fn)[1].value
    return fn if type(fn) is FunctionType else None


@implements(TRANSFORMS["vjp"])
def _traced_vjp(fn: Any, /, *primals: Any, has_aux: Any = False) -> tuple[Any, ...]:
    return _vjp(bool(has_aux), fn, _real(fn), *primals)


@implements(TRANSFORMS["jit"])
def _traced_jit(fn: Any, *, static: Any = (), strict: Any = False) -> Any:
    """A function that is compiled inside a trace, as in `grad(jit(f))`, is just a part of it."""
    return fn


def _define(transform: Callable[..., Any]) -> None:
    @implements(transform)
    def traced(fn: Any, argnums: Any = 0, *, has_aux: Any = False) -> TracedFunction:
        return _expanded(Request.checked(transform.__name__, fn, argnums, has_aux), fn, _real(fn))


BY_TYPE[TRANSFORMS["Derivative"]] = _admit
_define(TRANSFORMS["grad"])
_define(TRANSFORMS["value_and_grad"])
