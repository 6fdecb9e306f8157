"""`grad`, `value_and_grad` and `vjp` inside a trace.

Each calls the user's function on proxies, and then appends the backward pass to the graph that is
being built. Throughout, `fn` is the function's proxy, and `real` is the function itself if it is
known, which only lends the names of its parameters to messages.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from anyshape._base.errors import ShapeError
from anyshape._base.originals import np
from anyshape._core import Dispatcher
from anyshape._ops.lowering.operands import constant, require_shape
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.vjp import line_of, stretched_to
from anyshape._tracer.sandbox.guards import GuardBuilder, Source
from anyshape._tracer.sandbox.objects import GuardedProxy, source_of
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._tracer.values.symbolic import to_sym
from anyshape._transforms.derivatives import grad, value_and_grad, vjp
from anyshape._transforms.derivatives.function import COTANGENT, Derivative, Request
from anyshape._transforms.derivatives.taping import (
    TapedCall,
    as_value,
    check_cotangent_names,
    kind_of,
)
from anyshape._transforms.derivatives.trees import copy_of, map_leaves

Real = Callable[..., object] | None


def _split(result: Any, has_aux: bool) -> tuple[Any, Any]:
    """What is differentiated of a result, and the rest."""
    if not has_aux:
        return result, None
    if not issubclass(type(result), tuple | list) or len(result) != 2:
        abandon(f"it returns {kind_of(result)}, and `has_aux` promises a pair")
    return result[0], result[1]


def _loss(result: object) -> TracedArray:
    value = as_value(result)
    if value is None or value.ndim or value.dtype.kind != "f":
        advice = "pass `has_aux=True`" if type(result) is tuple and len(result) == 2 else ""
        abandon(
            f"it returns {kind_of(result)}, and a gradient needs a real scalar",
            "sum it, or use `vjp`" if value is not None and value.ndim else advice,
            None if value is None else line_of(value.node),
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
    request: Request, fn: Callable[..., Any], real: Real, /, *args: object, **kwargs: object
) -> Any:
    positions = (request.argnums,) if isinstance(request.argnums, int) else request.argnums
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
    loss = _loss(value)
    seed = (loss.node, constant(np.float64(1)).node)
    call.close()
    gradients = call.pull_back([seed])
    gradient = gradients[0] if isinstance(request.argnums, int) else gradients
    if request.kind == "value_and_grad":
        return (value, aux) if request.has_aux else value, gradient
    return (gradient, aux) if request.has_aux else gradient


def _vjp(has_aux: bool, fn: Callable[..., Any], real: Real, /, *primals: object) -> tuple[Any, ...]:
    call = TapedCall(fn, primals, {}, {at: _label(real, at) for at in range(len(primals))})
    value, aux = _split(call.result, has_aux)

    def output(label: str, leaf: object) -> TracedArray:
        if (array := as_value(leaf)) is None:
            abandon(f"`{label}` is {kind_of(leaf)}, and only arrays and numbers have cotangents")
        # A snapshot, since the caller may go on to write to the result.
        return TracedArray(array.node, array.dtype)

    outputs, results = map_leaves(output, "result", value), copy_of(value)
    call.close()

    def pull_back(cotangent: object) -> tuple[Any, ...]:
        seeds = []

        def seed(label: str, output: TracedArray, result: object, given: object) -> None:
            check_cotangent_names(label, result, given)
            if output.dtype.kind not in "fc":
                return
            if (array := as_value(given)) is None or array.dtype.kind == "c":
                raise TypeError(f"`{label}` must be real")
            if any(build().depends_on_data(to_sym(size)) for size in output.shape):
                array = stretched_to(array, output.shape)
            require_shape(array, output.shape, ShapeError(f"`{label}` has the wrong shape"))
            seeds.append((output.node, array.node))

        map_leaves(seed, COTANGENT, outputs, results, cotangent)
        return call.pull_back(seeds)

    return (value, pull_back, aux) if has_aux else (value, pull_back)


def _expanded(request: Request, fn: Callable[..., Any], real: Real) -> TracedFunction:
    """The proxy of the requested derivative of `fn`."""

    def derivative(*args: object, **kwargs: object) -> object:
        if request.kind not in ("vjp", "pullback"):
            return _gradient(request, fn, real, *args, **kwargs)
        value, pull_back, *aux = _vjp(request.has_aux, fn, real, *args)
        return (value, *aux) if request.kind == "vjp" else pull_back(kwargs[COTANGENT])

    return TracedFunction(Dispatcher, request.kind, derivative)


def _admit(guards: GuardBuilder, source: Source) -> TracedFunction:
    """Guards a `Derivative` that traced code reads, and gives its proxy."""
    request, fn = source.value.request, source.value.fn
    guards.check("has_type", source, type(source.value))
    of_request = guards.fetch("attribute", source, request, source.label, "request")
    guards.check("equals", of_request, request)
    proxy = guards.admit(guards.fetch("attribute", source, fn, source.label, "fn"))
    return _expanded(request, proxy, fn)


def _real(fn: Any) -> Any:
    if issubclass(type(fn), GuardedProxy):
        return source_of(fn).value
    return fn if type(fn) is FunctionType else None


def _traced_vjp(
    fn: Callable[..., Any], /, *primals: object, has_aux: object = False
) -> tuple[Any, ...]:
    return _vjp(bool(has_aux), fn, _real(fn), *primals)


def _traced_grad(
    kind: str, fn: Callable[..., object], argnums: object = 0, *, has_aux: object = False
) -> TracedFunction:
    return _expanded(Request.checked(kind, fn, argnums, has_aux), fn, _real(fn))


RECORDS = (
    Function(grad, value_and_grad, lower_for=lambda real: partial(_traced_grad, real.__name__)),
    Function(vjp, lower=_traced_vjp),
    Instances(Derivative, admit=_admit),
)
