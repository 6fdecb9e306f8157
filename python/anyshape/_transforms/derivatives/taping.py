"""One call of a function on a tape, and the backward passes over it.

The function is traced as usual, on an alias of each parameter. The tape only marks which nodes that
adds, so a backward pass can follow at any later point of the same trace.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from anyshape import _core
from anyshape._base.errors import ShapeError
from anyshape._base.names.operands import with_names
from anyshape._base.originals import np
from anyshape._named import NamedArray
from anyshape._ops.lowering.operands import FLOAT64, as_operand
from anyshape._ops.rules.vjp import sweep
from anyshape._tracer.effects.sites import FLAGS
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.trace import Location, abandon, build, current, need_values
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_in_graph, is_symbolic_float, is_weak
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import statement_of
from anyshape._transforms.derivatives.trees import copy_of, map_leaves


@contextlib.contextmanager
def _obstacles_abandon() -> Iterator[None]:
    """Abandons the trace at a line that the core cannot differentiate."""
    try:
        yield
    except _core.NoGradient as error:
        reason, advice, line = error.args
        abandon(reason, advice, Location(*line))


def as_value(leaf: object) -> TracedArray | None:
    """`leaf` as an array or a NumPy scalar, if it is a number or an array."""
    if type(leaf) is NamedArray:
        return as_value(leaf._array)
    if is_in_graph(leaf):
        return as_value(leaf.value)
    if issubclass(type(leaf), GuardedProxy):
        return None
    is_data = issubclass(real_type(leaf), np.ndarray | np.generic | int | float | complex)
    return as_operand(leaf) if is_data else None


def check_cotangent_names(label: str, result: object, cotangent: object) -> None:
    """Raises `ShapeError` if both have names, and those differ."""
    if (
        type(result) is NamedArray
        and type(cotangent) is NamedArray
        and result.names != cotangent.names
    ):
        raise ShapeError(f"`{label}` must have the names {result.names}, not {cotangent.names}")


def kind_of(leaf: object) -> str:
    """`leaf` as a message names it."""
    if type(leaf) is NamedArray:
        return kind_of(leaf._array)
    if type(leaf) is TracedArray and not leaf.is_scalar:
        return f"a {leaf.ndim}-d {leaf.dtype} array"
    name = real_type(leaf).__name__
    return "None" if leaf is None else f"{'an' if name[0].lower() in 'aeio' else 'a'} `{name}`"


class TapedCall:
    """One call of a function, some of whose arguments are parameters."""

    def __init__(
        self,
        fn: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        labels: Mapping[int, str],
    ) -> None:
        """Makes the call. `labels` has a name for each position that holds parameters."""
        if current().rolls:
            need_values("it takes a derivative, for which every loop is unrolled")
        self._tape = _core.Tape(build())
        args = list(args)
        for position, label in labels.items():
            args[position] = map_leaves(self._watch, label, args[position])
        # A copy, since the function may change the lists and the dicts that it is given.
        self._parameters = copy_of(tuple(args[at] for at in labels))
        # A pullback computes the forward pass again, and so would repeat an effect.
        current().may_roll = False
        with current().journal.refusing_effects():
            self.result = fn(*args, **kwargs)

    def _watch(self, label: str, leaf: Any) -> object:
        if type(leaf) is NamedArray:
            return with_names(NamedArray, self._watch(label, leaf._array), leaf._names)
        if type(leaf) is float or is_symbolic_float(leaf):
            current().varying.add(statement := self._tape.watch_float(statement_of(leaf)))
            return TracedNumber.of_float(statement)
        if real_type(leaf) is np.ndarray and issubclass(type(leaf), GuardedProxy):
            GuardedProxy._refuse(leaf)
        value = as_value(leaf)
        if value is None or value.dtype.kind != "f":
            abandon(
                f"the parameter `{label}` is {kind_of(leaf)}, and only real floats have gradients",
                "pass arrays and floats, in tuples, lists, plain or ordered dicts, or dataclasses"
                if value is None
                else "convert it to floats, or keep it apart from the parameters",
            )
        alias = self._tape.watch(value.node)
        if is_weak(leaf):
            return _like(leaf, alias)
        return TracedArray.result(alias, value.dtype) if value.is_scalar else value.viewed(alias)

    def close(self) -> None:
        """Ends the tape. Read the node of each result first, since that may add nodes."""
        with _obstacles_abandon():
            self._tape.close()

    def pull_back(self, seeds: Sequence[tuple[int, int]]) -> tuple[object, ...]:
        """The gradient of each argument that holds parameters, given some values' cotangents."""
        trace = current()
        # Slopes are also computed where they are not used, so none may warn.
        error_state, trace.error_state = trace.error_state, (sum(FLAGS.values()), 0)
        with _obstacles_abandon():
            nodes = iter(sweep(self._tape, [(*seed, 0) for seed in seeds]))
        trace.error_state = error_state
        return tuple(map_leaves(lambda _, leaf: _like(leaf, next(nodes)), "", self._parameters))


def _like(parameter: Any, value: int) -> Any:
    """`value` in the form of `parameter`."""
    if type(parameter) is NamedArray:
        return with_names(NamedArray, _like(parameter._array, value), parameter._names)
    if type(parameter) is TracedNumber:
        return TracedNumber.of_scalar(TracedArray.result(value, FLOAT64))
    return TracedArray(value, parameter.dtype, is_scalar=parameter.is_scalar)
