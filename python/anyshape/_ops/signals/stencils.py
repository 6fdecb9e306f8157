"""Correlation with a boundary, and its transposes. The rules of SciPy's filters are made of these.

Three host functions do the work. The derivatives of each are calls of the same three, so there are
derivatives of every order. None uses an FFT, which would blur small and zero cotangents.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import narrowed, spliced, with_axes_at
from anyshape._ops.records import Function
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import int_apply, is_certain

Array: TypeAlias = "np.ndarray[Any, Any]"
Margins: TypeAlias = "Sequence[Sequence[Size]]"
"""For each axis, how many elements lie before an array and how many after it."""


def traced_scipy(module: str) -> Any:
    """One of SciPy's modules, as traced code sees it."""
    return type(xp)(importlib.import_module(f"scipy.{module}"))


def signal_shape(x: Operand, *others: Operand) -> Shape:
    """The sizes of `x`. Refuses the operands for which SciPy's dtypes and shapes are special."""
    operands = [x, *(other for other in others if other is not None)]
    if not dims(x):
        abandon("a filter of SciPy is given a single number")
    dtypes = [as_operand(operand).dtype for operand in operands]
    inexact = [dtype.char in "fdFD" for dtype in dtypes]
    if not any(inexact) or any(d != np.int64 and d.char not in "fdFD" for d in dtypes):
        reason = "a filter of SciPy is given only integers, or a short dtype"
        abandon(reason, "convert its operands with `astype(np.float64)`")
    if any(size == 0 for operand in operands for size in dims(operand)):
        abandon("the type of SciPy's result for an empty array is a special case")
    return dims(x)


# What the host runs.


def _part(array: Array, starts: Sequence[int], shape: Sequence[int]) -> Array:
    return array[tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))]


def _along_lines(a: Array, b: Array, shape: Sequence[int]) -> Array:
    """The products that fit in `a`, with one pass of SciPy for each line of `b`."""
    correlate1d = importlib.import_module("scipy.ndimage").correlate1d
    axis = int(np.argmax(b.shape))
    lines, total = np.moveaxis(b, axis, -1), None
    middle = [b.shape[axis] // 2 * (i == axis) for i in range(a.ndim)]
    slab = [*shape[:axis], a.shape[axis], *shape[axis + 1 :]]
    for index in np.ndindex(lines.shape[:-1]):
        # SciPy takes a line for symmetric if it is so within 2e-16, however small it is.
        scale = 2.0 ** np.clip(np.frexp(np.abs(lines[index]).max())[1] - 1, -1000, 1000).item()
        part = _part(a, [*index[:axis], 0, *index[axis:]], slab)
        weights = lines[index].astype(np.result_type(b, np.float64)).conj() / scale
        term = _part(correlate1d(part, weights, axis, mode="constant"), middle, shape) * scale
        total = term if total is None else np.add(total, term, out=total)
    return np.asarray(total)


def sliding_products(a: Array, b: Array, befores: Sequence[int], shape: Sequence[int]) -> Array:
    """`result[i]` is the sum over `j` of `a[i + j - before] * b[j]`, with zeros all around `a`."""
    dtype = np.result_type(a, b)
    if 0 in (*shape, b.size):
        return np.zeros(shape, dtype)
    reach = [n + m - 1 for n, m in zip(shape, b.shape, strict=True)]
    a = a.astype(dtype, copy=False)
    margins = [
        (max(s, 0), max(r - s - n, 0)) for s, r, n in zip(befores, reach, a.shape, strict=True)
    ]
    a = _part(np.pad(a, margins) if np.any(margins) else a, [max(-s, 0) for s in befores], reach)
    if a.ndim == 1:
        return np.convolve(a, b[::-1], "valid")
    if np.prod(shape) > b.size:
        return _along_lines(a, b, shape)
    result, axes = np.empty(shape, dtype), list(range(a.ndim))
    for index in np.ndindex(*shape):
        result[index] = np.einsum(_part(a, index, b.shape), axes, b, axes, [])
    return result


def with_margins(a: Array, margins: Any, mode: Any) -> Array:
    padded: Array = np.pad(a, margins, mode)
    return padded


def fold_margins(a: Array, margins: Sequence[tuple[int, int]], mode: Any) -> Array:
    """The transpose of `np.pad`: each element of a margin is added to the one that it copies."""
    result = a
    for axis, (before, after) in enumerate(margins):
        if before or after:
            size = a.shape[axis] - before - after
            sources = np.pad(np.arange(size), (before, after), mode)
            whole, outside = (
                np.moveaxis(result, axis, 0),
                np.r_[:before, before + size : len(sources)],
            )
            inner = whole[before : before + size].copy("K")
            np.add.at(inner, sources[outside], whole[outside])
            result = np.moveaxis(inner, 0, axis)
    return a.copy() if result is a else result


# The same, traced.


def slide(a: Any, b: Any, befores: Sequence[Size], shape: Sequence[Size]) -> Any:
    result = Result(np.result_type(a.dtype, b.dtype), shape)
    return host_call(sliding_products, [a, b, tuple(befores), tuple(shape)], {}, [result])[0]


def _resized(function: Any, sign: int, a: Any, margins: Margins, mode: str) -> Any:
    shape = [
        n + sign * (before + after) for n, (before, after) in zip(a.shape, margins, strict=True)
    ]
    return host_call(function, [a, margins, mode], {}, [Result(a.dtype, shape)])[0]


def padded(a: Any, margins: Margins, mode: str) -> Any:
    return _resized(with_margins, 1, a, margins, mode)


def folded(a: Any, margins: Margins, mode: str) -> Any:
    return _resized(fold_margins, -1, a, margins, mode)


def surrounded(a: Any, befores: Sequence[Size], shape: Sequence[Size], fill: Any = 0) -> Any:
    """An array of `shape` that holds `a` from `befores` on, and `fill` elsewhere."""
    inner = whole = xp.full(shape, fill, a.dtype)
    for axis, before in enumerate(befores):
        inner = narrowed(inner, axis, before, a.shape[axis])
    inner[...] = a
    return whole


def with_length(a: Any, axis: int, length: Size) -> Any:
    """`a`, cut short or filled up with zeros along one axis."""
    if is_certain(a.shape[axis], "eq", length):
        return a
    kept = narrowed(a, axis, 0, int_apply("min", a.shape[axis], length))
    return surrounded(kept, [0] * a.ndim, spliced(a.shape, axis, length))


@dataclass(frozen=True)
class Stencil:
    """`y[i]` is the sum over `j` of `x[i + j - before] * weights[j]`."""

    weights: Any
    befores: Sequence[Size]
    x_shape: Shape
    y_shape: Shape
    mode: str = "constant"
    """How `x` goes on past its ends, in the words of `np.pad`."""
    fill: Any = 0

    @staticmethod
    def along(axis: int, weights: Any, before: Size, shape: Shape, mode: str, fill: Any) -> Stencil:
        """The stencil of a vector of weights, which keeps the sizes."""
        rank = len(shape)
        line = with_axes_at(weights, [axis], spliced([1] * rank, axis, *dims(weights)))
        return Stencil(line, spliced([0] * rank, axis, before), shape, shape, mode, fill)

    @property
    def _reach(self) -> list[Size]:
        return [n + m - 1 for n, m in zip(self.y_shape, self.weights.shape, strict=True)]

    @property
    def _margins(self) -> Margins:
        sizes = zip(self.befores, self._reach, self.x_shape, strict=True)
        return [(before, reach - before - n) for before, reach, n in sizes]

    def _slid_over(self, x: Any, other: Any, shape: Shape) -> Any:
        if self.mode != "constant":
            x = padded(x, self._margins, self.mode)
        elif type(self.fill) is TracedArray or self.fill != 0:
            x = surrounded(
                x.astype(xp.result_type(x, self.fill)), self.befores, self._reach, self.fill
            )
        else:
            return slide(x, other, self.befores, shape)
        return slide(x, other, [0] * x.ndim, shape)

    def __call__(self, x: Any) -> Any:
        return self._slid_over(x, self.weights, self.y_shape)

    def to_weights(self, x: Any, g: Any) -> Any:
        return self._slid_over(x, g, self.weights.shape)

    def to_input(self, g: Any) -> Any:
        flipped, lasts = xp.flip(self.weights), [m - 1 for m in self.weights.shape]
        if self.mode != "constant":
            return folded(slide(g, flipped, lasts, self._reach), self._margins, self.mode)
        befores = [last - before for last, before in zip(lasts, self.befores, strict=True)]
        return slide(g, flipped, befores, self.x_shape)

    def to_fill(self, g: Any) -> Any:
        if self.mode != "constant":
            return xp.zeros((), g.dtype)
        outside = surrounded(xp.zeros(self.x_shape, g.dtype), self.befores, self._reach, 1)
        return (slide(outside, self.weights, [0] * g.ndim, self.y_shape) * g).sum()

    def pull(self, back: Pullback, x: Any, weights: Any, *, is_flipped: bool) -> None:
        """Serves a call whose `weights` are ours, reversed if `is_flipped` and else conjugated."""
        if back.wants(x):
            back.add(x, self.to_input(back.g))
        if back.wants(self.fill):
            back.add(self.fill, self.to_fill(back.g))
        if back.wants(weights):
            term = self.to_weights(x, back.g)
            back.add(weights, (xp.flip(term) if is_flipped else term.conj()).reshape(weights.shape))


def _sliding_vjp(back: Pullback, a: Any, b: Any, befores: Shape, shape: Shape) -> None:
    stencil = Stencil(b, befores, a.shape, shape)
    if back.wants(a):
        back.add(a, stencil.to_input(back.g))
    if back.wants(b):
        back.add(b, stencil.to_weights(a, back.g))


RECORDS = (
    Function(sliding_products, is_holomorphic=True, vjp=_sliding_vjp),
    Function(
        with_margins,
        is_holomorphic=True,
        vjp=lambda back, a, *rest: back.add(a, folded(back.g, *rest)),
    ),
    Function(
        fold_margins,
        is_holomorphic=True,
        vjp=lambda back, a, *rest: back.add(a, padded(back.g, *rest)),
    ),
)
