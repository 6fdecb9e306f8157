"""Banded systems, matrix equations, and the root and the log of a matrix, from `scipy.linalg`.

The derivative of a solution solves the transposed equation, with the cotangent on its right side.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import Operand, dims, one_matrix, require_plain
from anyshape._ops.lowering.operands import FLOAT64, as_array
from anyshape._ops.python.pure import constants_first
from anyshape._ops.records import Function, in_scipy
from anyshape._ops.rules.demands import REGULAR, require, sizes_of, square
from anyshape._ops.rules.scipy_tools import is_differentiating, linalg, real_module, scipy_function
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.vocabulary import Lowering


def _banded(l_and_u: Sequence[int], ab: Operand, b: Operand, *, check_finite: bool = True) -> Shape:
    require_plain(b)
    one_matrix(ab)
    return dims(b) if len(dims(b)) == 1 else one_matrix(b)


def _banded_vjp(
    back: Pullback, l_and_u: Sequence[int], ab: TracedArray, b: TracedArray, **_: object
) -> None:
    """The row `above + d` of `ab` holds `a[j + d, j]` in its column `j`."""
    (below, above), size = l_and_u, ab.shape[1]
    offsets = range(-above, below + 1)
    transposed = xp.stack([xp.roll(ab[above + d], d) for d in reversed(offsets)])
    of_b = linalg.solve_banded((above, below), transposed, back.g, check_finite=False)
    back.add(b, of_b)
    products = xp.stack([xp.roll(of_b, -d, 0) * back.y for d in offsets])
    rows = xp.arange(size) + xp.arange(-above, below + 1)[:, None]
    back.discards()
    back.add(ab, xp.where((rows >= 0) & (rows < size), -products.sum((2,) * (b.ndim - 1)), 0))


def _has_bands(l_and_u: Sequence[int], ab: Operand, b: Operand, **_: object) -> str:
    require(sizes_of(ab)[0], "eq", sum(l_and_u) + 1, "there are {} bands, and must be {}")
    require(sizes_of(ab)[1], "eq", sizes_of(b)[0], "the matrix has {} rows, and the other side {}")
    return REGULAR


def _sylvester(a: Operand, b: Operand, q: Operand) -> Shape:
    one_matrix(q)
    return one_matrix(a)[0], one_matrix(b)[0]


def _sylvester_vjp(back: Pullback, a: TracedArray, b: TracedArray, q: TracedArray) -> None:
    of_q = linalg.solve_sylvester(a.T, b.T, back.g)
    back.add(q, of_q)
    back.add(a, -of_q @ back.y.T)
    back.add(b, -back.y.T @ of_q)


def _sylvester_demands(a: Operand, b: Operand, q: Operand) -> str:
    for side, size in zip((a, b), sizes_of(q), strict=True):
        square(side)
        require(sizes_of(side)[0], "eq", size, "a matrix has {} rows, and must have {}")
    return REGULAR


def _lyapunov(a: Operand, q: Operand) -> Shape:
    one_matrix(q)
    return one_matrix(a)


def _discrete_lyapunov(a: Operand, q: Operand, method: str | None = None) -> Shape:
    return _lyapunov(a, q)


def _lyapunov_vjp(back: Pullback, a: TracedArray, q: TracedArray) -> None:
    back.through(lambda a, q: linalg.solve_sylvester(a, a.T, q), a, q)


def _discrete_lyapunov_vjp(
    back: Pullback, a: TracedArray, q: TracedArray, method: str | None = None
) -> None:
    of_q = linalg.solve_discrete_lyapunov(a.T, back.g, method)
    back.add(q, of_q)
    back.add(a, of_q @ a @ back.y.T + of_q.T @ a @ back.y)


def _lyapunov_demands(a: Operand, q: Operand, method: str | None = None) -> str:
    return _sylvester_demands(a, a, q)


def _riccati(a: Operand, b: Operand, q: Operand, r: Operand) -> Shape:
    for matrix in b, q, r:
        one_matrix(matrix)
    return one_matrix(a)


def _riccati_vjp(is_discrete: bool, back: Pullback, *matrices: TracedArray) -> None:
    """The solution is the cost of the best gain, so its derivative is that with the gain held.

    SciPy takes only a symmetric `q` and `r`, whose gradients are symmetric too.
    """
    (a, b, _, r), x = matrices, back.y
    r = (r + r.T) / 2
    gain = xp.linalg.solve(*((r + b.T @ x @ b, b.T @ x @ a) if is_discrete else (r, b.T @ x)))

    def cost(a: TracedArray, b: TracedArray, q: TracedArray, r: TracedArray) -> object:
        loop, each = (a - b @ gain).T, q + gain.T @ r @ gain
        if is_discrete:
            return linalg.solve_discrete_lyapunov(loop, (each + each.T) / 2)
        return linalg.solve_continuous_lyapunov(loop, -(each + each.T) / 2)

    back.through(cost, *matrices)


def real_matrix_function(name: str, a: np.ndarray[Any, Any]) -> object:
    module = real_module("linalg")
    result = {"logm": module.logm, "sqrtm": module.sqrtm}[name](a)
    if np.iscomplexobj(result):
        raise np.linalg.LinAlgError(f"`{name}` of this matrix is complex, and has no derivative")
    return result


def _real_function(name: str, a: TracedArray) -> TracedArray:
    return host_call(real_matrix_function, [name, a], {}, [Result(FLOAT64, one_matrix(a))])[0]


def _matrix_function(real: Callable[..., object]) -> Lowering:
    """Whether the result is complex depends on the data, so a plan cannot stand in for Python.

    A derivative has no Python to fall back on, and so is better served by the real case alone.
    """

    def function(A: ArrayLike) -> TracedArray:
        if not is_differentiating():
            abandon(f"whether `{real.__name__}` is complex depends on the contents of an array")
        return _real_function(real.__name__, as_array(A))

    return function


def _matrix_function_vjp(back: Pullback, name: str, a: TracedArray) -> None:
    if name == "sqrtm":
        back.add(a, linalg.solve_sylvester(back.y.T, back.y.T, back.g))
        return
    # The derivative is a corner of the function of a matrix twice the size.
    blocks = xp.vstack([xp.hstack([a.T, back.g]), xp.hstack([xp.zeros_like(a), a.T])])
    back.add(a, _real_function(name, blocks)[: a.shape[0], a.shape[0] :])


def _like_last(*args: object, **_: object) -> object:
    """Dummies make an equation that has no solution."""
    return [arg for arg in args if type(arg) is np.ndarray][-1].copy()


_on_host = partial(scipy_function, "linalg", model_of=_like_last)

ONLY_REAL = Function(*in_scipy("linalg", "logm sqrtm"), lower_for=constants_first(_matrix_function))

RECORDS = (
    ONLY_REAL,
    Function(real_matrix_function, vjp=_matrix_function_vjp),
    _on_host("solve_banded", _banded, _banded_vjp, _has_bands),
    _on_host("solve_sylvester", _sylvester, _sylvester_vjp, _sylvester_demands),
    _on_host("solve_continuous_lyapunov", _lyapunov, _lyapunov_vjp, _lyapunov_demands),
    _on_host(
        "solve_discrete_lyapunov", _discrete_lyapunov, _discrete_lyapunov_vjp, _lyapunov_demands
    ),
    _on_host("solve_continuous_are", _riccati, partial(_riccati_vjp, False)),
    _on_host("solve_discrete_are", _riccati, partial(_riccati_vjp, True)),
)
