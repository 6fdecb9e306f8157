"""Solving equations and inverting matrices, in NumPy and in SciPy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial

from anyshape import _core
from anyshape._base.names.calls import Call
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.elementwise.selection import where
from anyshape._ops.linalg.decompositions import for_stacks, in_triangle, singular_values
from anyshape._ops.linalg.degenerate import noise_of
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host import broadcast_on_host
from anyshape._ops.lowering.host_functions import (
    Operand,
    dims,
    matrix_sizes,
    on_host,
    one_matrix,
    refuse_empty,
    require_plain,
)
from anyshape._ops.lowering.operands import as_type
from anyshape._ops.lowering.views import iota
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.batching import as_a_stack, as_columns, as_systems
from anyshape._ops.rules.demands import REGULAR, any_matrix, invertible, require, sizes_of, square
from anyshape._ops.rules.names import flipped_names
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import new_size
from anyshape._tracer.vocabulary import Lowering

_ROWS = "the matrix has {} rows, and the right-hand side {}"
_GENERAL = (None, "gen", "general")
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", "pos", "positive definite")


def _solve(a: Operand, b: Operand) -> Shape:
    stack = matrix_sizes(a)[0]
    if len(dims(b)) == 1:
        return (*stack, *dims(b))
    return (*broadcast_on_host(stack, matrix_sizes(b)[0]), *dims(b)[-2:])


def _scipy_solve(
    a: Operand, b: Operand, *, assume_a: str | None = None, check_finite: bool = True
) -> Shape:
    require_plain(a, b)
    one_matrix(a)
    return dims(b) if len(dims(b)) == 1 else one_matrix(b)


def _solvable(a: Operand, b: Operand, *args: object, **kwargs: object) -> str:
    square(a)
    require(sizes_of(a)[-1], "eq", sizes_of(b)[-min(2, len(sizes_of(b)))], _ROWS)
    return REGULAR


def _columns(x: TracedArray) -> TracedArray:
    return x if x.ndim == 2 else x[:, None]


def _solve_vjp(
    back: Pullback, a: TracedArray, b: TracedArray, assume_a: str | None = None, **_: object
) -> None:
    if assume_a in _GENERAL:
        g, x = (back.g[..., None], back.y[..., None]) if b.ndim == 1 else (back.g, back.y)
        of_b = xp.linalg.solve(a.mT, g)
        back.add(b, of_b[..., 0] if b.ndim == 1 else of_b)
        back.add(a, -of_b @ x.mT)
    elif assume_a in _SYMMETRIC:
        of_b = proxy_of(back.function)(a, back.g, assume_a=assume_a, check_finite=False)
        back.add(b, of_b)
        back.discards()
        # SciPy reads only the upper triangle.
        back.add(a, in_triangle(-_columns(of_b) @ _columns(back.y).T, is_upper=True))


def _solve_names(call: Call) -> DimNames:
    return flipped_names(call).matmul(call.names(1))


def _triangular(
    a: Operand,
    b: Operand,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Shape:
    return _scipy_solve(a, b)


def _triangular_vjp(
    back: Pullback,
    a: TracedArray,
    b: TracedArray,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    check_finite: bool = True,
) -> None:
    is_plain, solve = trans in (0, "N"), proxy_of(back.function)
    of_b = solve(a, back.g, int(is_plain), lower, unit_diagonal, check_finite=False)
    back.add(b, of_b)
    left, right = _columns(of_b), _columns(back.y)
    whole, skipped = -(left @ right.T if is_plain else right @ left.T), int(bool(unit_diagonal))
    back.discards()
    back.add(a, xp.tril(whole, -skipped) if lower else xp.triu(whole, skipped))


def _factored(c: Operand, b: Operand, lower: ArrayLike, check_finite: bool) -> Shape:
    return _scipy_solve(c, b)


def _paired(
    c: object, b: object, lower: object, check_finite: bool
) -> tuple[tuple[object, ...], dict[str, object]]:
    """The arguments of `cho_solve`, whose rules take the factor and its flag separately."""
    return ((c, lower), b), {"check_finite": check_finite}


def _cho_solve(real: Callable[..., object]) -> Lowering:
    solve = on_host(real, _factored, regroup=_paired)

    def cho_solve(
        c_and_lower: tuple[ArrayLike, object], b: ArrayLike, *, check_finite: bool = True
    ) -> object:
        c, lower = c_and_lower
        if type(lower) is TracedArray:
            lower = current().scope.flags.get(lower.node, lower)
        return solve(c, b, lower, check_finite)

    return cho_solve


def _cho_solve_vjp(back: Pullback, c: TracedArray, b: TracedArray, lower: bool, _: bool) -> None:
    step = partial(proxy_of(sys.modules["scipy.linalg"].solve_triangular), check_finite=False)
    first, second = ("N", "T") if lower else ("T", "N")
    back.discards()
    back.through(lambda c, b: step(c, step(c, b, first, lower), second, lower), c, b)


def _lstsq(a: Operand, b: Operand, rcond: ArrayLike | None = None) -> list[Shape]:
    return [(matrix_sizes(a)[2], *dims(b)[1:]), (new_size(),), (), singular_values(a)]


def _same_rows(a: Operand, b: Operand, rcond: object = None) -> None:
    require(sizes_of(a)[0], "eq", sizes_of(b)[0], _ROWS)


def _residuals_vjp(back: Pullback, a: TracedArray, b: TracedArray) -> None:
    """They are least at the solution, so its own slope adds nothing. There may be none of them."""
    x, count = _columns(back.y), _columns(b).shape[1]
    weights = xp.concatenate([back.cotangents[1], xp.zeros(count, x.dtype)])[iota(count)]
    term = 2 * (_columns(b) - a @ x) * weights
    back.add(b, term if b.ndim == 2 else term[:, 0])
    back.add(a, -term @ x.T)


def _lstsq_vjp(back: Pullback, a: TracedArray, b: TracedArray, rcond: object = None) -> None:
    if back.cotangents[3] is not None:
        u, _, vt = xp.linalg.svd(a, False)
        back.add(a, (u * back.cotangents[3]) @ vt)
        back.ignores(b)
    back.ignores(rcond)
    if back.cotangents[1] is not None:
        _residuals_vjp(back, a, b)
    if back.g is None:
        return
    # `pinv` reads a cutoff in another way, so it is given one that is sure to keep the same rank.
    rank, values = back.results[2:]
    is_kept, ratios = iota(values.shape[0]) < rank, values / where(rank > 0, values[0], 1)
    cutoff = 0.5 * (where(is_kept, ratios, 1).min() + where(is_kept, 0, ratios).max())
    matrix, g = as_type(a, back.y.dtype), _columns(back.g)
    inverse = xp.linalg.pinv(matrix, cutoff)
    back.add(b, inverse.mT @ back.g)
    if back.wants(a):
        back.add(a, _of_inverted(matrix, inverse, g @ _columns(b).mT, is_cut=rcond is not None))


def _inv(a: Operand) -> Shape:
    return dims(a)


def _scipy_inv(a: Operand, *, check_finite: bool = True) -> Shape:
    return one_matrix(a)


def _inv_vjp(back: Pullback, a: TracedArray, check_finite: bool = True) -> None:
    back.add(a, -(back.y.mT @ back.g @ back.y.mT))


def _pinv(
    a: Operand,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Shape:
    refuse_empty(a)
    stack, rows, columns = matrix_sizes(a)
    return (*stack, columns, rows)


def _pinv_vjp(
    back: Pullback,
    a: TracedArray,
    rcond: object = None,
    hermitian: bool = False,
    *,
    rtol: object = None,
) -> None:
    if not hermitian:
        back.ignores(rcond, rtol)
        back.add(a, _of_inverted(a, back.y, back.g, is_cut=rcond is not None or rtol is not None))


def _of_inverted(a: TracedArray, p: TracedArray, g: TracedArray, *, is_cut: bool) -> TracedArray:
    """The cotangent of `a` as long as its rank stays, given that of its pseudoinverse `p`.

    If the caller has chosen a cutoff, the singular values below it may be more than noise.
    """
    left, right = g.mT @ p @ p.mT, p.mT @ p @ g.mT
    term: TracedArray = left - a @ (p @ left) + right - right @ p @ a - p.mT @ g @ p.mT
    return term + _of_dropped(a, p, g) if is_cut else term


def _of_dropped(a: TracedArray, p: TracedArray, g: TracedArray) -> TracedArray:
    """What it adds to that cotangent that the dropped singular values are not 0."""
    u, values, vt = xp.linalg.svd(a, False)
    row, inside = values[..., None, :], u.mT @ g.mT @ vt.mT
    is_kept = row * ((vt @ p).mT * u).sum(-2, keepdims=True) > 0.5
    is_pair = is_kept.mT & ~is_kept & (row > noise_of(row))
    kept, dropped = where(is_pair, row.mT, 1), where(is_pair, row, 0)
    even = where(is_pair, inside + inside.mT, 0) / (kept - dropped)
    odd = where(is_pair, inside - inside.mT, 0) / (kept + dropped)
    weight = 0.5 * dropped / kept / kept
    term: TracedArray = u @ (weight * (even - odd) + (weight * (even + odd)).mT) @ vt
    return term


RECORDS = (
    HostFunction(
        np.linalg.solve,
        result=_solve,
        shortcut_for=for_stacks(_core.solve_stack),
        demands=_solvable,
        vjp=_solve_vjp,
        is_holomorphic=True,
        batch=as_systems,
        names=_solve_names,
    ),
    HostFunction(
        "scipy.linalg.solve",
        result=_scipy_solve,
        demands=_solvable,
        vjp=_solve_vjp,
        batch=as_columns,
    ),
    HostFunction(
        "scipy.linalg.solve_triangular",
        result=_triangular,
        demands=_solvable,
        vjp=_triangular_vjp,
        batch=as_columns,
    ),
    Function("scipy.linalg.cho_solve", lower_for=_cho_solve, demands=_solvable, vjp=_cho_solve_vjp),
    HostFunction(np.linalg.lstsq, result=_lstsq, demands=_same_rows, vjp=_lstsq_vjp),
    HostFunction(
        np.linalg.inv,
        result=_inv,
        shortcut_for=for_stacks(_core.invert_stack),
        demands=invertible,
        vjp=_inv_vjp,
        batch=as_a_stack,
        is_holomorphic=True,
        names=flipped_names,
    ),
    Function(_core.solve_stack, _core.invert_stack),
    HostFunction("scipy.linalg.inv", result=_scipy_inv, demands=invertible, vjp=_inv_vjp),
    HostFunction(
        np.linalg.pinv,
        result=_pinv,
        demands=any_matrix,
        vjp=_pinv_vjp,
        batch=as_a_stack,
        names=flipped_names,
    ),
)
