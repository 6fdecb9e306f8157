"""Rules for the factorisations of a matrix.

NumPy reads one triangle of a matrix that it takes to be symmetric, so the gradient lies in that
triangle, as finite differences would find it.
"""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import rule
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray


def _offsets(a: TracedArray) -> Any:
    """For each place in a matrix of `a`, how far it lies below the diagonal."""
    return xp.arange(a.shape[-2])[:, None] - xp.arange(a.shape[-1])


def _lower(a: Any) -> Any:
    """The lower triangle of each matrix, with half its diagonal."""
    return xp.where(_offsets(a) < 0, 0, xp.where(_offsets(a) == 0, 0.5 * a, a))


def in_triangle(slope: Any, is_upper: bool) -> Any:
    """The gradient of a triangle, given that of the symmetric matrix that it stands for."""
    lower = _lower(slope + slope.mT)
    return lower.mT if is_upper else lower


def _over_gaps(a: Any, values: Any) -> Any:
    """`a[i, j] / (values[j] - values[i])`, and 0 on the diagonal."""
    return xp.where(_offsets(a) == 0, 0, a / (values[..., None, :] - values[..., None]))


@rule(np.linalg.cholesky)
def cholesky(back: Pullback, a: Any, *, upper: Any = False) -> None:
    factor, g = (back.y.mT, back.g.mT) if upper else (back.y, back.g)
    inverse = xp.linalg.inv(factor)
    core = _lower(factor.mT @ xp.where(_offsets(g) < 0, 0, g))
    back.discards()
    back.add(a, in_triangle(inverse.mT @ core @ inverse, upper))


@rule(np.linalg.eigh, np.linalg.eigvalsh)
def _eigh(back: Pullback, a: Any, UPLO: str = "L") -> None:
    values, vectors = back.results if len(back.results) == 2 else xp.linalg.eigh(a, UPLO)
    of_values, of_vectors = [*back.cotangents, None][:2]
    left = 0 if of_values is None else vectors * of_values[..., None, :]
    if of_vectors is not None:
        left = left + vectors @ _over_gaps(vectors.mT @ of_vectors, values)
    back.discards()
    back.add(a, in_triangle(left @ vectors.mT, UPLO.upper() == "U"))


@rule(np.linalg.svd, np.linalg.svdvals)
def _svd(
    back: Pullback,
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    hermitian: Any = False,
) -> None:
    of_u, of_s, of_vt = back.cotangents if len(back.results) == 3 else (None, back.g, None)
    has_vectors = of_u is not None or of_vt is not None
    # The spare vectors of a matrix that is not square are arbitrary.
    if hermitian or (has_vectors and full_matrices and a.shape[-2] != a.shape[-1]):
        return
    u, s, vt = back.results if has_vectors else xp.linalg.svd(a, False)
    row = s[..., None, :]

    def of_left_vectors(u: Any, g: Any) -> Any:
        inside = u.mT @ g
        turned = u @ (_over_gaps(inside - inside.mT, s * s) * row)
        return turned if full_matrices else turned + (g - u @ inside) / row

    back.add(a, (u * (0 if of_s is None else of_s[..., None, :])) @ vt)
    if of_u is not None:
        back.add(a, of_left_vectors(u, of_u) @ vt)
    if of_vt is not None:
        back.add(a, u @ of_left_vectors(vt.mT, of_vt.mT).mT)


@rule(np.linalg.qr)
def _qr(back: Pullback, a: Any, mode: str = "reduced") -> None:
    if mode == "complete" or a.shape[-2] < a.shape[-1]:
        return
    q, r = xp.linalg.qr(a) if mode == "r" else back.results
    of_q, of_r = [None, *back.cotangents][-2:]
    of_q = xp.zeros_like(q) if of_q is None else of_q
    core = -of_q.mT @ q if of_r is None else r @ xp.triu(of_r).mT - of_q.mT @ q
    core = _lower(core)
    back.add(a, xp.linalg.solve(r, (of_q + q @ (core + core.mT)).mT).mT)
