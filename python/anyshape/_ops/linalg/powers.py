"""Powers and exponentials of matrices, and the products that are left to NumPy."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import as_operand, is_sequence
from anyshape._ops.records import HostFunction
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.matrices import one_matrix, square
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size


def _matrix_power(a: Operand, n: int) -> Shape:
    if n == 1:
        abandon("the first power of a matrix is the matrix itself")
    return dims(a)


def _matrix_power_vjp(back: Pullback, a: TracedArray, n: int) -> None:
    def power(a: TracedArray, n: int) -> TracedArray:
        half = a if n < 4 else power(a, n // 2)
        return a if n == 1 else half @ half @ a if n % 2 else half @ half

    if n == 0:
        back.ignores(a)
    else:
        back.through(lambda a: power(a if n > 0 else xp.linalg.inv(a), abs(n)), a)


def _expm(A: Operand) -> Shape:
    return one_matrix(A)


def _expm_vjp(back: Pullback, a: TracedArray) -> None:
    """The derivative is a corner of the exponential of a matrix twice the size."""
    size = a.shape[0]
    blocks = xp.vstack([xp.hstack([a.T, back.g]), xp.hstack([xp.zeros_like(a), a.T])])
    back.add(a, proxy_of(back.function)(blocks)[:size, size:])


def _vander(x: Operand, N: Size | None = None, increasing: bool = False) -> Shape:
    return (dims(x)[0], dims(x)[0] if N is None else N)


def _vander_vjp(back: Pullback, x: TracedArray, N: object = None, increasing: bool = False) -> None:
    powers = xp.arange(count := back.y.shape[1])
    back.through(lambda x: x[:, None] ** (powers if increasing else count - 1 - powers), x)


def _multi_dot(arrays: Sequence[ArrayLike]) -> Shape:
    if not is_sequence(arrays):
        abandon("`multi_dot` is given one array", "give it a list of matrices")
    first, last = as_operand(arrays[0]), as_operand(arrays[-1])
    if not all(a.ndim in (1, 2) for a in (first, last)):
        abandon("`multi_dot` is given something other than matrices and vectors")
    return (*first.shape[:-1], *last.shape[1:])


def _multi_dot_vjp(back: Pullback, arrays: Sequence[ArrayLike]) -> None:
    back.through(lambda *factors: functools.reduce(operator.matmul, factors), *arrays)


def _kron(a: Operand, b: Operand) -> Shape:
    rank = max(len(dims(a)), len(dims(b)))
    left, right = ((1,) * (rank - len(dims(x))) + dims(x) for x in (a, b))
    return tuple(m * n for m, n in zip(left, right, strict=True))


def _kron_vjp(back: Pullback, a: Operand, b: Operand) -> None:
    def kron(a: Operand, b: Operand) -> object:
        rank = back.y.ndim
        left, right = (xp.array(x, ndmin=rank) for x in (a, b))
        return left[(slice(None), None) * rank] * right[(None, slice(None)) * rank]

    back.through(kron, a, b)


RECORDS = (
    HostFunction(
        np.linalg.matrix_power, result=_matrix_power, demands=square, vjp=_matrix_power_vjp
    ),
    HostFunction("scipy.linalg.expm", result=_expm, demands=square, vjp=_expm_vjp),
    HostFunction(np.vander, result=_vander, vjp=_vander_vjp),
    HostFunction(np.linalg.multi_dot, result=_multi_dot, vjp=_multi_dot_vjp),
    HostFunction(np.kron, result=_kron, demands=any_sizes, vjp=_kron_vjp),
)
