"""Rules for SciPy. Its functions are known by name, so it is never imported."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from anyshape._ops.legacy.tables import rule
from anyshape._ops.legacy.vjp_factors import cholesky, in_triangle
from anyshape._ops.legacy.vjp_linalg import inv, solve
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import proxy_of

_GENERAL = (None, "gen", "general")
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", "pos", "positive definite")


@rule("scipy.linalg.solve")
def _solve(back: Pullback, a: Any, b: Any, assume_a: Any = None, check_finite: Any = True) -> None:
    """Of a matrix that it is told is symmetric, SciPy reads the upper triangle."""
    if assume_a in _GENERAL:
        solve(back, a, b)
    elif assume_a in _SYMMETRIC:
        of_b = proxy_of(back.function)(a, back.g, assume_a=assume_a, check_finite=False)
        back.add(b, of_b)
        back.discards()
        back.add(a, in_triangle(-_columns(of_b) @ _columns(back.y).T, is_upper=True))


@rule("scipy.linalg.inv")
def _inv(back: Pullback, a: Any, check_finite: Any = True) -> None:
    inv(back, a)


def _columns(x: Any) -> Any:
    return x if x.ndim == 2 else x[:, None]


@rule("scipy.linalg.solve_triangular")
def _solve_triangular(
    back: Pullback,
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    check_finite: Any = True,
) -> None:
    is_plain = trans in (0, "N")
    of_b = proxy_of(back.function)(
        a, back.g, int(is_plain), lower, unit_diagonal, check_finite=False
    )
    back.add(b, of_b)
    left, right = _columns(of_b), _columns(back.y)
    whole, skipped = -(left @ right.T if is_plain else right @ left.T), int(bool(unit_diagonal))
    back.discards()
    back.add(a, xp.tril(whole, -skipped) if lower else xp.triu(whole, skipped))


@rule("scipy.linalg.cholesky")
def _cholesky(back: Pullback, a: Any, lower: Any = False, check_finite: Any = True) -> None:
    cholesky(back, a, upper=not lower)


@rule("scipy.linalg.cho_factor")
def _cho_factor(back: Pullback, a: Any, lower: Any = False, check_finite: Any = True) -> None:
    """SciPy leaves arbitrary numbers in the other triangle."""
    back.y = (xp.tril if lower else xp.triu)(back.y)
    cholesky(back, a, upper=not lower)


@rule("scipy.linalg.cho_solve")
def _cho_solve(back: Pullback, c: Any, lower: Any, b: Any, check_finite: Any) -> None:
    step = partial(proxy_of(sys.modules["scipy.linalg"].solve_triangular), check_finite=False)
    first, second = ("N", "T") if lower else ("T", "N")
    back.discards()
    back.through(lambda c, b: step(c, step(c, b, first, lower), second, lower), c, b)


@rule("scipy.linalg.expm")
def _expm(back: Pullback, a: Any) -> None:
    """The derivative is a corner of the exponential of a matrix twice the size."""
    size = a.shape[0]
    blocks = xp.vstack([xp.hstack([a.T, back.g]), xp.hstack([xp.zeros_like(a), a.T])])
    back.add(a, proxy_of(back.function)(blocks)[:size, size:])


@rule("scipy.spatial.distance.cdist")
def _cdist(back: Pullback, XA: Any, XB: Any, metric: Any = "euclidean") -> None:
    def distances(a: Any, b: Any) -> Any:
        steps = a[:, None] - b
        if metric == "cityblock":
            return abs(steps).sum(-1)
        squares = (steps**2).sum(-1)
        return squares if metric == "sqeuclidean" else xp.where(squares == 0, 0, xp.sqrt(squares))

    if metric in ("euclidean", "sqeuclidean", "cityblock"):
        back.through(distances, XA, XB)
