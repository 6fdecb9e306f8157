"""`vjp` outside a trace.

It has two plans: one for the result, and one that fuses both passes. The second runs later, on
copies of all that the function has read, so it is compiled to take those as plain arguments.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anyshape._base.errors import ShapeError
from anyshape._tracer.sandbox.guards import GuardOrigin, GuardStep
from anyshape._transforms.derivatives.function import KEPT, Derivative
from anyshape._transforms.derivatives.request import COTANGENT, Request
from anyshape._transforms.derivatives.taping import check_cotangent_names
from anyshape._transforms.derivatives.trees import copy_of, map_leaves
from anyshape._transforms.graphs.executor import ExecutionPlan
from anyshape._transforms.specialization import Specialization
from anyshape._transforms.vocabulary import record


def _specialization_of(
    derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Specialization, list[Any]]:
    """The specialization that serves a call, and the inputs of its graph."""
    specializations = derivative.kept()
    for specialization in tuple(specializations):
        if (inputs := specialization.inputs(derivative, args, kwargs)) is not None:
            return specialization, inputs
    specialization = Specialization.of(record(derivative, args, kwargs))
    if specialization.recording.failure:
        derivative.fail(specialization.recording.failure, args, kwargs)
    specializations.appendleft(specialization)
    return specialization, specialization.inputs(derivative, args, kwargs) or []


@functools.lru_cache(maxsize=KEPT)
def _plan_of_inputs(specialization: Specialization, kinds: tuple[Any, ...]) -> ExecutionPlan:
    """The plan of `case`, called with the inputs of its graph. `kinds` has the check of each."""
    steps = [GuardStep("argument", 0, None, position) for position in range(len(kinds))]
    steps += [GuardStep(action, slot, *rest) for slot, (action, *rest) in enumerate(kinds)]
    origins = [GuardOrigin("an input", None)] * len(steps)
    flat = Specialization.compiled(specialization.recording._replace(steps=steps, origins=origins))
    return ExecutionPlan._of(_function=None, _specialization=flat, _is_fallback=False)


def _kind(value: Any) -> tuple[str, object, int]:
    is_array = type(value) is np.ndarray
    return ("array", value.dtype, value.ndim) if is_array else (type(value).__name__, None, 0)


def _twin(value: Any) -> Any:
    """A copy with the same strides, on which a plan may depend."""
    if type(value) is not np.ndarray:
        return value
    if value.flags.forc:
        return value.copy("A")
    reach = [(size - 1) * stride for size, stride in zip(value.shape, value.strides, strict=True)]
    memory = np.empty(sum(map(abs, reach)) + value.itemsize, np.uint8)
    start = -sum(min(distance, 0) for distance in reach)
    twin: Any = np.ndarray(value.shape, value.dtype, memory, start, value.strides)
    twin[...] = value
    return twin


def linearize(
    fn: Callable[..., Any], request: Request, primals: tuple[Any, ...]
) -> tuple[Any, ...]:
    """What `vjp` returns."""
    forward = Derivative(fn, request)
    specialization, _ = _specialization_of(forward, primals, {})
    value, *aux = ExecutionPlan._of(
        _function=forward, _specialization=specialization, _is_fallback=False
    )(*primals)

    blanks = map_leaves(lambda _, leaf: np.empty(np.shape(leaf), np.asarray(leaf).dtype), "", value)
    results = copy_of(value)
    backward = Derivative(fn, request._replace(kind="pullback"))
    specialization, inputs = _specialization_of(backward, primals, {COTANGENT: blanks})
    plan = _plan_of_inputs(specialization, tuple(map(_kind, inputs)))
    is_blank: set[int] = set()
    map_leaves(lambda _, blank: is_blank.add(id(blank)), "", blanks)
    inputs = [item if id(item) in is_blank else _twin(item) for item in inputs]

    def pullback(cotangent: Any, /) -> tuple[Any, ...]:
        """Returns the gradient of each primal, given the cotangent of the result."""
        filled = {}

        def fill(label: str, blank: Any, result: Any, given: Any) -> None:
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
