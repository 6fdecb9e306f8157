"""Host calls: steps of a plan that NumPy itself runs, between the fused ones.

The function must be pure. Its caller states the dtype and sizes of each result, and the plan
checks them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from anyshape._numpy.operands import DType, as_operand, can_broadcast, is_sequence
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, build, current
from anyshape._trace.numbers import Size, TracedNumber, raw, wrapped
from anyshape._trace.outside import Outside
from anyshape._trace.stand_in import StandIn, describe, real_class

FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}
"""The floating-point flags, by their names in `np.errstate`."""

Arrays = Sequence[np.ndarray[Any, Any]]
Rebuild = Callable[[Arrays], Any]


class Result(NamedTuple):
    """The type of one result of a host call."""

    dtype: DType
    shape: Sequence[Size]
    is_scalar: bool = False


def found_size() -> Size:
    """A size that depends on the data. The first host call that has it as a size defines it."""
    return wrapped(build().data_dependent_size())


def count_of(mask: TracedArray) -> Size:
    """How many elements of `mask` are not zero: one size for each value, however often asked."""
    memo, key = current().memo, ("count", mask.node)
    if key not in memo:
        memo[key] = found_size()
    return memo[key]  # type: ignore[no-any-return]


def broadcast_on_host(*shapes: Sequence[Size]) -> list[Size]:
    """The sizes that `shapes` broadcast to. One that only the host can tell is a found size."""
    sizes: list[Size] = []
    for axis in range(-max(map(len, shapes)), 0):
        given = [[shape[axis]] for shape in shapes if len(shape) >= -axis]
        if can_broadcast(given):
            sizes += map(wrapped, build().broadcast_shapes([[raw(size)] for (size,) in given]))
        else:
            sizes.append(found_size())
    return sizes


def error_modes(ignore: int, warn: int) -> dict[str, Any]:
    """The arguments of `np.errstate` that set these flags."""
    return {
        name: "warn" if warn & bit else "ignore"
        for name, bit in FLAGS.items()
        if (ignore | warn) & bit
    }


def _template(value: Any, nodes: list[int]) -> Rebuild:
    """How to make the real `value` from the arrays of `nodes`, to which its own are added."""
    kind = type(value)
    if kind is TracedArray or issubclass(kind, TracedNumber):
        position = len(nodes)
        nodes.append(as_operand(value).node)
        if kind is not TracedArray:
            return lambda arrays: arrays[position].item()
        return (
            (lambda arrays: arrays[position][()])
            if value.is_scalar
            else (lambda arrays: arrays[position])
        )
    if kind is slice:
        ends = _template((value.start, value.stop, value.step), nodes)
        return lambda arrays: slice(*ends(arrays))
    if is_sequence(value):
        items, sequence = (
            [_template(item, nodes) for item in value],
            tuple if issubclass(kind, tuple) else list,
        )
        return lambda arrays: sequence([item(arrays) for item in items])
    real = real_class(value)
    if issubclass(kind, Outside):
        Outside._refuse(value)
    if (
        issubclass(type(real), StandIn)
        or kind in (dict, set)
        or (callable(real) and not isinstance(real, type))
    ):
        abandon(f"{describe(value)} is given to a NumPy function")
    return lambda arrays: real


def _emit(
    function: Callable[..., Any],
    nodes: list[int],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    results: Sequence[Result] | None,
) -> list[int]:
    args = _template(list(call[0]), nodes)
    kwargs = {name: _template(value, nodes) for name, value in call[1].items()}
    modes, count = error_modes(*current().error_state), len(results or ())

    def run(*arrays: np.ndarray[Any, Any]) -> tuple[np.ndarray[Any, Any], ...]:
        with np.errstate(**modes) if modes else contextlib.nullcontext():
            returned = function(
                *args(arrays), **{name: make(arrays) for name, make in kwargs.items()}
            )
        if count == 1 and not isinstance(returned, tuple | list):
            return (np.asarray(returned),)
        return tuple(map(np.asarray, returned)) if count else ()

    builder = build()
    # If it raises, the caller's arrays must show every earlier write.
    current().store_inputs()
    types = (
        None
        if results is None
        else [(dtype, [raw(size) for size in shape]) for dtype, shape, _ in results]
    )
    return builder.call(getattr(function, "__name__", "function"), run, nodes, types)


def host_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    results: Sequence[Result],
) -> list[TracedArray]:
    """The results of `function(*args, **kwargs)`, none of which may be a view of an argument."""
    nodes = _emit(function, [], (args, kwargs), results)
    return [
        TracedArray(node, result.dtype, is_scalar=result.is_scalar)
        for node, result in zip(nodes, results, strict=True)
    ]


def host_write(
    function: Callable[..., Any], target: TracedArray, *args: Any, **kwargs: Any
) -> None:
    """Runs `function(target, *args, **kwargs)`, which changes `target` and nothing else."""
    target.check_writable()
    (version,) = _emit(function, [target.storage.version], ((target, *args), kwargs), None)
    target.supersede(version)
