"""Jacobians: either mode, batched over all the unit vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.operands import constant, converted
from anyshape._ops.lowering.views import copied, iota, narrowed, reshaped
from anyshape._tracer.scope import Node
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import is_certain, to_sym
from anyshape._transforms.replaying.batching import mapped, stretched
from anyshape._transforms.replaying.replay import type_of


def over_unit_vectors(
    models: Sequence[TracedArray], linear: Callable[..., Sequence[Node]]
) -> list[list[TracedArray]]:
    """For each of `models` and each result of `linear`, an array with the sizes of both.

    `linear` takes a value like each of `models`. One element among them all is 1, and the rest 0.
    """
    sizes: list[Size] = [math.prod(model.shape) for model in models]
    starts, total = [sum(sizes[:i]) for i in range(len(sizes))], sum(sizes)
    if not any(model.ndim for model in models) and is_certain(total, "eq", 1):
        one = constant(np.ones((), models[0].dtype))
        return [[TracedArray(node, type_of(node)[0]) for node in linear(one.node)]]
    units = []
    for model, start, size in zip(models, starts, sizes, strict=True):
        places = reshaped(iota(size) + start, model.shape) if model.ndim else start
        rows = iota(total)[(slice(None), *[None] * model.ndim)]
        units.append((converted(rows == places, model.dtype), True))
    results = [
        TracedArray(node if is_batched else stretched(node, to_sym(total)), type_of(node)[0])
        for node, is_batched in mapped(linear, units, to_sym(total))
    ]
    return [
        [reshaped(narrowed(x, 0, start, size), (*model.shape, *x.shape[1:])) for x in results]
        for model, start, size in zip(models, starts, sizes, strict=True)
    ]


def block_of(array: TracedArray, moved: int = 0) -> Any:
    """A block of a Jacobian in memory of its own, with its first `moved` axes last."""
    order = [*range(moved, array.ndim), *range(moved)]
    block = copied(array.transpose(order) if 0 < moved < array.ndim else array)
    return TracedArray.result(block.node, block.dtype)
