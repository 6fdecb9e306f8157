"""The matrices that `scipy.linalg` builds from vectors and blocks."""

from __future__ import annotations

from functools import partial

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, require_plain
from anyshape._ops.lowering.operands import as_array
from anyshape._ops.lowering.views import narrowed
from anyshape._ops.python.pure import constants_first
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.scipy_tools import scipy_function
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size


def _block_diag(*arrs: ArrayLike) -> TracedArray:
    blocks = [xp.atleast_2d(as_array(block)) for block in arrs]
    if any(block.ndim > 2 for block in blocks):
        abandon("`block_diag` is given a stack of matrices")
    shape = [sum(block.shape[axis] for block in blocks) for axis in (0, 1)]
    whole: TracedArray = xp.zeros(shape, np.result_type(*(block.dtype for block in blocks)))
    row: Size = 0
    column: Size = 0
    for block in blocks:
        rows, columns = block.shape
        narrowed(narrowed(whole, 0, row, rows), 1, column, columns)[...] = block
        row, column = row + rows, column + columns
    return whole


def _from_edges(c: Operand, r: Operand = None) -> Shape:
    edges = (c, c if r is None else r)
    require_plain(*edges)
    if any(len(dims(edge)) != 1 for edge in edges):
        abandon("a matrix is built from other than vectors")
    return (*dims(edges[0]), *dims(edges[1]))


def _circulant(c: Operand) -> Shape:
    return _from_edges(c)


def _toeplitz_vjp(back: Pullback, c: TracedArray, r: TracedArray | None = None) -> None:
    rows, columns = back.y.shape
    places = xp.arange(rows)[:, None] + xp.arange(columns)[::-1]
    back.through(lambda c, r: xp.concatenate([r[:0:-1], c])[places], c, c if r is None else r)


def _hankel_vjp(back: Pullback, c: TracedArray, r: TracedArray | None = None) -> None:
    rows, columns = back.y.shape
    places, last = xp.arange(rows)[:, None] + xp.arange(columns), xp.zeros(rows) if r is None else r
    back.through(lambda c, r: xp.concatenate([c, r[1:]])[places], c, last)


def _circulant_vjp(back: Pullback, c: TracedArray) -> None:
    steps = xp.arange(c.shape[0])
    back.through(lambda c: c[steps[:, None] - steps], c)


_on_host = partial(scipy_function, "linalg", demands=any_sizes)

RECORDS = (
    Function("scipy.linalg.block_diag", lower_for=constants_first(lambda real: _block_diag)),
    _on_host("toeplitz", _from_edges, _toeplitz_vjp),
    _on_host("hankel", _from_edges, _hankel_vjp),
    _on_host("circulant", _circulant, _circulant_vjp),
)
