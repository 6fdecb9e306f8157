"""`vjp` outside a trace.

There are two plans. The first computes the result at once. The second, which fuses both passes,
runs when the pullback is called, and by then the caller may have changed any array. So all that the
function reads is copied now, and the second plan takes those copies as plain arguments.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anyshape._base.errors import ShapeError
from anyshape._tracer.sandbox.guards import GuardOrigin, GuardStep
from anyshape._transforms.derivatives.function import COTANGENT, KEPT, Derivative, Request
from anyshape._transforms.derivatives.taping import check_cotangent_names
from anyshape._transforms.derivatives.trees import copy_of, map_leaves
from anyshape._transforms.graphs.executor import ExecutionPlan
from anyshape._transforms.specialization import Specialization

Kind = tuple[str, object, int]
"""The guard on an input: its action, and for an array the dtype and the rank."""


def _specialization_of(
    derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Specialization, list[Any]]:
    """The specialization that serves a call, and the inputs of its graph."""
    specializations = derivative.kept()
    for specialization in tuple(specializations):
        if (inputs := specialization.inputs(derivative, args, kwargs)) is not None:
            return specialization, inputs
    specializations.appendleft(specialization := derivative.traced(args, kwargs))
    return specialization, specialization.inputs(derivative, args, kwargs) or []


@functools.lru_cache(maxsize=KEPT)
def _plan_of_inputs(specialization: Specialization, kinds: tuple[Kind, ...]) -> ExecutionPlan:
    """The same plan, taking the inputs of its graph as arguments, with a guard on each kind."""
    steps = [GuardStep("argument", 0, None, position) for position in range(len(kinds))]
    steps += [GuardStep(kind[0], slot, *kind[1:]) for slot, kind in enumerate(kinds)]
    origins = [GuardOrigin("an input", None)] * len(steps)
    flat = Specialization.compiled(specialization.recording._replace(steps=steps, origins=origins))
    return ExecutionPlan._of(_function=None, _specialization=flat)


def _kind(value: object) -> Kind:
    if type(value) is np.ndarray:
        return "array", value.dtype, value.ndim
    return type(value).__name__, None, 0


def _strided_copy(value: object) -> object:
    """A copy with the same strides, on which a plan may depend."""
    if type(value) is not np.ndarray:
        return value
    if value.flags.forc:
        return value.copy("A")
    reach = [(size - 1) * stride for size, stride in zip(value.shape, value.strides, strict=True)]
    memory = np.empty(sum(map(abs, reach)) + value.itemsize, np.uint8)
    start = -sum(min(distance, 0) for distance in reach)
    copy = np.ndarray(value.shape, value.dtype, memory, start, value.strides)
    copy[...] = value
    return copy


def linearize(
    fn: Callable[..., Any], request: Request, primals: tuple[Any, ...]
) -> tuple[Any, ...]:
    """What `vjp` returns."""
    forward = Derivative(fn, request)
    specialization, _ = _specialization_of(forward, primals, {})
    value, *aux = ExecutionPlan._over(forward, specialization)(*primals)

    # Empty arrays mark the inputs that the cotangent will fill.
    blanks = map_leaves(lambda _, leaf: np.empty(np.shape(leaf), np.asarray(leaf).dtype), "", value)
    results = copy_of(value)
    backward = Derivative(fn, request._replace(kind="pullback"))
    specialization, inputs = _specialization_of(backward, primals, {COTANGENT: blanks})
    plan = _plan_of_inputs(specialization, tuple(map(_kind, inputs)))
    is_blank: set[int] = set()
    map_leaves(lambda _, blank: is_blank.add(id(blank)), "", blanks)
    inputs = [item if id(item) in is_blank else _strided_copy(item) for item in inputs]

    def pullback(cotangent: object, /) -> tuple[Any, ...]:
        """Returns the gradient of each primal, given the cotangent of the result."""
        filled = {}

        def fill(label: str, blank: np.ndarray[Any, Any], result: object, given: object) -> None:
            check_cotangent_names(label, result, given)
            if blank.dtype.kind != "f":
                return
            array = np.asarray(given)
            if array.dtype.kind not in "biuf":
                raise TypeError(f"`{label}` must hold real numbers, not {array.dtype}")
            if array.shape != blank.shape:
                raise ShapeError(f"`{label}` must have the shape {blank.shape}, not {array.shape}")
            filled[id(blank)] = np.require(array, blank.dtype, ["C", "ALIGNED"])

        map_leaves(fill, COTANGENT, blanks, results, cotangent)
        return plan(*(filled.get(id(item), item) for item in inputs))  # type: ignore[no-any-return]

    return value, pullback, *aux
