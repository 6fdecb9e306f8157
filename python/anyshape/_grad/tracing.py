"""The transforms as a trace runs them: on stand-ins, adding to the graph that it is building."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from anyshape import _core, _grad
from anyshape._grad.function import Derivative, GradientFunction, Request
from anyshape._grad.trees import map_leaves
from anyshape._numpy.host import FLAGS
from anyshape._numpy.operands import FLOAT64, as_operand, constant
from anyshape._trace.array import TracedArray
from anyshape._trace.context import Location, abandon, build, current
from anyshape._trace.data_numbers import NumberOfData
from anyshape._trace.gate import Gate, Read
from anyshape._trace.numbers import TracedFloat, is_int, statement_of
from anyshape._trace.outside import Outside
from anyshape._trace.rules import BY_TYPE
from anyshape._trace.stand_in import real_type
from anyshape._trace.vocabulary import TracedFunction, implements


@contextlib.contextmanager
def _obstacles_abandon() -> Iterator[None]:
    try:
        yield
    except _core.NoGradient as error:
        reason, advice, line = error.args
        abandon(reason, advice, Location(*line))


def _as_value(leaf: Any) -> TracedArray | None:
    """`leaf` as an array or a NumPy scalar, if it is a number or an array."""
    if issubclass(type(leaf), NumberOfData):
        return leaf.scalar  # type: ignore[no-any-return]
    if issubclass(type(leaf), Outside):
        return None
    is_data = issubclass(real_type(leaf), np.ndarray | np.generic | int | float | complex)
    return as_operand(leaf) if is_data else None


def _kind_of(leaf: Any) -> str:
    """`leaf` as a message names it."""
    if type(leaf) is TracedArray and not leaf.is_scalar:
        return f"a {leaf.ndim}-d {leaf.dtype} array"
    name = real_type(leaf).__name__
    return "None" if leaf is None else f"{'an' if name[0] in 'aeio' else 'a'} `{name}`"


class TapedCall:
    """One call of a function, some of whose arguments are parameters."""

    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        labels: Mapping[int, str],
    ) -> None:
        """Makes the call. `labels` has a name for each position that holds parameters."""
        self._tape = _core.Tape(build())
        self._likes: list[tuple[np.dtype[Any], bool]] = []
        args = list(args)
        for position, label in labels.items():
            args[position] = map_leaves(self._watch, label, args[position])
        # A copy, since the function may change the lists and the dicts that it is given.
        self._structure = map_leaves(lambda *_: 0, "", tuple(args[at] for at in labels))
        self.result = fn(*args, **kwargs)

    def _watch(self, label: str, leaf: Any) -> TracedArray | TracedFloat:
        if type(leaf) in (float, TracedFloat):
            self._likes.append((FLOAT64, True))
            return TracedFloat(self._tape.watch_float(statement_of(leaf)))
        if real_type(leaf) is np.ndarray and issubclass(type(leaf), Outside):
            Outside._refuse(leaf)
        value = _as_value(leaf)
        if value is None or value.dtype.kind != "f":
            fix = "pass a float" if is_int(leaf) else "convert it with `astype(float)`"
            abandon(
                f"the parameter `{label}` is {_kind_of(leaf)}, and only real floats have gradients",
                f"{fix}, or leave it out of `argnums`" if value is not None else "",
            )
        self._likes.append((value.dtype, value.is_scalar))
        alias = self._tape.watch(value.node)
        return TracedArray.result(alias, value.dtype) if value.is_scalar else value.viewed(alias)

    def close(self) -> None:
        """Ends the tape, once each result has its value on it."""
        with _obstacles_abandon():
            self._tape.close()

    def line_of(self, value: int) -> Location | None:
        """The line that has computed `value`."""
        location = Location(*self._tape.line(value))
        return location if location.file else None

    def pull_back(self, seeds: Sequence[tuple[int, int]]) -> tuple[Any, ...]:
        """The gradient of each argument that holds parameters, given some values' cotangents."""
        trace, _ = current(), build()
        backward = self._tape.backward()
        error_state, trace.error_state = trace.error_state, (sum(FLAGS.values()), 0)
        with _obstacles_abandon():
            for value, cotangent in seeds:
                backward.add(value, cotangent, 0)
            while (call := backward.advance()) is not None:
                abandon("it has no derivative", "", self.line_of(call))
            nodes = backward.finish()
        trace.error_state = error_state
        gradients = (
            TracedArray(node, dtype, is_scalar=is_scalar)
            for node, (dtype, is_scalar) in zip(nodes, self._likes, strict=True)
        )
        return tuple(map_leaves(lambda *_: next(gradients), "", self._structure))


def _split(result: Any, has_aux: bool) -> tuple[Any, Any]:
    """What is differentiated of a result, and the rest."""
    if not has_aux:
        return result, None
    if not issubclass(type(result), tuple | list) or len(result) != 2:
        abandon(f"it returns {_kind_of(result)}, and `has_aux` promises a pair")
    return result[0], result[1]


def _loss(call: TapedCall, result: Any) -> TracedArray:
    value = _as_value(result)
    if value is None or value.ndim or value.dtype.kind != "f":
        advice = "pass `has_aux=True`" if type(result) is tuple and len(result) == 2 else ""
        abandon(
            f"it returns {_kind_of(result)}, and a gradient needs a real scalar",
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
        abandon(
            f"`argnums` is {request.argnums}, and the call has {len(args)} positional arguments",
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


def _expanded(request: Request, fn: Callable[..., Any], real: Any = None) -> TracedFunction:
    """The stand-in of a derivative of `fn`. `real` lends the names of its parameters."""
    return TracedFunction(GradientFunction, request.kind, partial(_gradient, request, fn, real))


def _admit(gate: Gate, read: Read) -> TracedFunction:
    """The gate's rule for a `Derivative`."""
    request, fn = read.value.request, read.value.fn
    gate.check("has_type", read, Derivative)
    gate.check("equals", gate.fetch("attribute", read, request, read.label, "request"), request)
    return _expanded(request, gate.admit(gate.fetch("attribute", read, fn, read.label, "fn")), fn)


def _define(transform: Callable[..., Any]) -> None:
    @implements(transform)
    def traced(fn: Any, argnums: Any = 0, *, has_aux: Any = False) -> TracedFunction:
        real = fn if inspect.isfunction(fn) else None
        return _expanded(Request.checked(transform.__name__, fn, argnums, has_aux), fn, real)


BY_TYPE[Derivative] = _admit
_define(_grad.grad)
_define(_grad.value_and_grad)
