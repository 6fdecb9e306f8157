"""Linear algebra."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.hosted import hosted
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import broadcast_on_host, data_dependent_size
from anyshape._ops.lowering.host_functions import Count, Operand, dims
from anyshape._ops.lowering.host_shapes import refuse_empty
from anyshape._ops.lowering.operands import as_operand, is_sequence
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import int_apply


def _matrices(a: Operand) -> tuple[Shape, Size, Size]:
    """The sizes of the stack, and the rows and the columns of each matrix."""
    if len(dims(a)) < 2:
        raise np.linalg.LinAlgError("an array of matrices needs two dimensions")
    return dims(a)[:-2], dims(a)[-2], dims(a)[-1]


@hosted(np.linalg.solve)
def _solve(a: Operand, b: Operand) -> Shape:
    stack = _matrices(a)[0]
    if len(dims(b)) == 1:
        return (*stack, *dims(b))
    return (*broadcast_on_host(stack, _matrices(b)[0]), *dims(b)[-2:])


@hosted(np.linalg.inv)
def _inv(a: Operand) -> Shape:
    return dims(a)


@hosted(np.linalg.pinv)
def _pinv(a: Operand, rcond: Count = None, hermitian: Any = False, *, rtol: Count = None) -> Shape:
    refuse_empty(a)
    stack, rows, columns = _matrices(a)
    return (*stack, columns, rows)


@hosted(np.linalg.cholesky)
def _cholesky(a: Operand, /, *, upper: Any = False) -> Shape:
    return dims(a)


@hosted(np.linalg.det)
def _det(a: Operand) -> Shape:
    return _matrices(a)[0]


@hosted(np.linalg.slogdet)
def _slogdet(a: Operand) -> list[Shape]:
    return [_matrices(a)[0]] * 2


@hosted(np.linalg.cond)
def _cond(x: Operand, p: Any = None) -> Shape:
    return _matrices(x)[0]


@hosted(np.linalg.matrix_rank)
def _matrix_rank(A: Operand, tol: Count = None, hermitian: Any = False) -> Shape:
    return _matrices(A)[0]


@hosted(np.linalg.matrix_power)
def _matrix_power(a: Operand, n: Any) -> Shape:
    if n == 1:
        abandon("the first power of a matrix is the matrix itself")
    return dims(a)


@hosted(np.linalg.eigvalsh)
def _eigvalsh(a: Operand, UPLO: Any = "L") -> Shape:
    return dims(a)[:-1]


@hosted(np.linalg.eigh)
def _eigh(a: Operand, UPLO: Any = "L") -> list[Shape]:
    return [dims(a)[:-1], dims(a)]


@hosted(np.linalg.svdvals)
def _svdvals(x: Operand, /) -> Shape:
    stack, rows, columns = _matrices(x)
    return (*stack, int_apply("min", rows, columns))


@hosted(np.linalg.svd)
def _svd(
    a: Operand, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> Shape | list[Shape]:
    (stack, rows, columns), values = _matrices(a), _svdvals(a)
    left, right = (rows, columns) if full_matrices else (values[-1],) * 2
    return [(*stack, rows, left), values, (*stack, right, columns)] if compute_uv else values


@hosted(np.linalg.qr)
def _qr(a: Operand, mode: Any = "reduced") -> Shape | list[Shape]:
    if mode not in ("reduced", "complete", "r"):
        abandon(f"`qr` in mode {mode!r} is not supported")
    stack, rows, columns = _matrices(a)
    inner = rows if mode == "complete" else int_apply("min", rows, columns)
    triangle = (*stack, inner, columns)
    return triangle if mode == "r" else [(*stack, rows, inner), triangle]


@hosted(np.linalg.lstsq)
def _lstsq(a: Operand, b: Operand, rcond: Count = None) -> list[Shape]:
    return [(_matrices(a)[2], *dims(b)[1:]), (data_dependent_size(),), (), _svdvals(a)]


@hosted(np.linalg.multi_dot)
def _multi_dot(arrays: Count) -> Shape:
    if not is_sequence(arrays):
        abandon("`multi_dot` is given one array", "give it a list of matrices")
    first, last = as_operand(arrays[0]), as_operand(arrays[-1])
    if not all(as_operand(a).ndim in (1, 2) for a in (first, last)):
        abandon("`multi_dot` is given something other than matrices and vectors")
    return (*first.shape[:-1], *last.shape[1:])


@hosted(np.kron)
def _kron(a: Operand, b: Operand) -> Shape:
    rank = max(len(dims(a)), len(dims(b)))
    left, right = ((1,) * (rank - len(dims(x))) + dims(x) for x in (a, b))
    return tuple(m * n for m, n in zip(left, right, strict=True))


@hosted(np.vander)
def _vander(x: Operand, N: Count = None, increasing: Any = False) -> Shape:
    return (dims(x)[0], dims(x)[0] if N is None else N)


RECORDS = ()
