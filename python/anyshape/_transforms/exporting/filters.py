"""SciPy's recursive filters, as a `Loop` with one turn for each sample."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._transforms.exporting.control import loop
from anyshape._transforms.exporting.net import FLOAT32, FLOAT64, Tensor, check, constant
from anyshape._transforms.exporting.subscripts import broadcast_to
from anyshape._transforms.exporting.tensors import (
    all_of,
    as_real,
    cast,
    expand,
    flattened,
    maximum,
    narrow,
    reshape_like,
    resized,
    shape,
    size,
    sizes,
    take,
    transpose,
    unsqueeze,
    untranspose,
    vector,
    where,
)


def _operands(*given: Any) -> list[Tensor]:
    """In the dtype that SciPy computes in. One that is `None` is a zero."""
    tensors = [constant(0, FLOAT32) if x is None else as_real(x) for x in given]
    dtype = np.result_type(*(x.dtype for x in tensors))
    return [cast(x, FLOAT32 if dtype == FLOAT32 else FLOAT64) for x in tensors]


def _filtered(b: Tensor, a: Tensor, x: Tensor, state: Tensor, axis: int) -> list[Tensor]:
    """The output and the last state, in direct form II transposed."""
    others = [at for at in range(x.rank) if at != axis]
    rows, last = transpose(x, [axis, *others]), len(others)
    count, is_recursive = maximum(size(a, 0), size(b, 0)), size(a, 0) > 1
    b, a = (resized(each, 0, count) / take(a, 0, 0) for each in (b, a))

    def turn(index: Tensor, delayed: Tensor) -> list[Tensor | bool]:
        sums = resized(delayed, last, count) + b * unsqueeze(take(rows, index, 0), [last])
        y = narrow(sums, last, 0, 1)
        # With no feedback, a NaN must pass out of the state again.
        return [True, narrow(sums, last, 1) - narrow(a, 0, 1) * where(is_recursive, y, 0), y]

    dims = sizes(x)
    dims[axis] = count - 1
    if state.rank:
        fits = state.rank == x.rank and size(state, axis).equals(count - 1)
        check(fits, "`zi` has one element for each delay of a filter")
    start = transpose(broadcast_to(state, expand(constant(False), dims)), [*others, axis])
    end, y = loop(size(rows, 0), [start], turn)
    return [untranspose(reshape_like(y, rows), [axis, *others]), untranspose(end, [*others, axis])]


def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> list[Tensor]:
    b, a, x, state = _operands(b, a, x, zi)
    b, a = flattened(b), flattened(a)
    check(~take(a, 0, 0).equals(0), "the first coefficient of a filter's denominator is not zero")
    return _filtered(b, a, x, state, axis % x.rank)[: 1 if zi is None else 2]


def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> list[Tensor]:
    sos, x, states = _operands(sos, x, zi)
    sos = sos if sos.rank == 2 else unsqueeze(sos, [0])
    check(all_of(take(sos, 3, 1).equals(1)), "the denominator of each section starts with 1")
    if zi is not None:
        dims = [size(sos, 0), *sizes(x)]
        dims[axis % x.rank + 1] = 2
        fits = states.rank == len(dims) and all_of(shape(states).equals(vector(dims)))
        check(fits, "`zi` has two elements for each section and each signal")

    def turn(index: Tensor, signal: Tensor) -> list[Tensor | bool]:
        section, state = take(sos, index, 0), states if zi is None else take(states, index, 0)
        b, a = narrow(section, 0, 0, 3), narrow(section, 0, 3)
        return [True, *_filtered(b, a, signal, state, axis % x.rank)]

    return loop(size(sos, 0), [x], turn)[: 1 if zi is None else 2]
