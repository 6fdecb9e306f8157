"""`scipy.linalg`, which checks for NaNs, and often reads one triangle of a matrix."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions import linalg
from anyshape._transforms.exporting.decompositions.common import Array, inexact, named_in


def _given(a: Array, check_finite: bool) -> Array:
    if check_finite and ~np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return inexact(a)


def det(a: Array, *, check_finite: bool = True) -> Array:
    return linalg.det(_given(a, check_finite))


def inv(a: Array, *, check_finite: bool = True) -> Array:
    return linalg.inv(_given(a, check_finite))


def cholesky(a: Array, lower: bool = False, *, check_finite: bool = True) -> Array:
    a = _given(a, check_finite)
    return linalg.cholesky(a) if lower else linalg.cholesky(a.mT).mT


def cho_factor(a: Array, lower: bool = False, *, check_finite: bool = True) -> Array:
    """The other triangle stays as it was. SciPy leaves that unspecified."""
    is_factor = np.tri(a.shape[-1], dtype=bool)
    factor = cholesky(a, lower, check_finite=check_finite)
    return np.where(is_factor if lower else is_factor.T, factor, a)


def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Array:
    a, b = _given(a, check_finite), _given(b, check_finite)
    if trans not in (0, "N"):
        a, lower = np.conj(a.mT) if trans in (2, "C") else a.mT, not lower
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    sides = (b[:, None] if b.ndim == 1 else b).astype(np.result_type(a.dtype, b.dtype))
    # With its equations and its unknowns in reverse, a lower triangle is an upper one.
    order = slice(None, None, -1 if lower else 1)
    x = linalg.substituted(a[..., order, order], sides[..., order, :])[..., order, :]
    return x[..., 0] if b.ndim == 1 else x


def cho_solve(c_and_lower: tuple[Array, bool], b: Array, *, check_finite: bool = True) -> Array:
    factor, lower = c_and_lower
    first, second = ("N", "C") if lower else ("C", "N")
    half = solve_triangular(factor, b, first, lower, check_finite=check_finite)
    return solve_triangular(factor, half, second, lower, check_finite=False)


def solve(a: Array, b: Array, *, check_finite: bool = True, assume_a: str | None = None) -> Array:
    a, b = _given(a, check_finite), _given(b, check_finite)
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, check_finite=False), False), b, check_finite=False)
    if assume_a not in (None, "gen", "general"):
        raise NotImplementedError(assume_a)
    return linalg.solve(a, b)


FUNCTIONS = named_in(
    "scipy.linalg", cho_factor, cho_solve, cholesky, det, inv, solve, solve_triangular
)
