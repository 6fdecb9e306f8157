"""Rules for `np.linalg`.

NumPy reads one triangle of a matrix that it takes to be symmetric, so the gradient lies in that
triangle, as finite differences would find it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import linalg

from anyshape._grad.host.rule import Pullback, rule, xp
from anyshape._numpy.host import Result, host_call
from anyshape._trace.array import TracedArray


def _offsets(a: TracedArray) -> Any:
    """For each place in a matrix of `a`, how far it lies below the diagonal."""
    return xp.arange(a.shape[-2])[:, None] - xp.arange(a.shape[-1])


def _lower(a: Any) -> Any:
    """The lower triangle of each matrix, with half its diagonal."""
    return xp.where(_offsets(a) < 0, 0, xp.where(_offsets(a) == 0, 0.5 * a, a))


def _in_triangle(slope: Any, is_upper: bool) -> Any:
    """The gradient of a triangle, given that of the symmetric matrix that it stands for."""
    lower = _lower(slope + slope.mT)
    return lower.mT if is_upper else lower


def _each(scalars: Any) -> Any:
    """One number for each matrix of a stack, ready to broadcast."""
    return scalars[..., None, None]


@rule(linalg.solve)
def _solve(back: Pullback, a: Any, b: Any) -> None:
    g, x = (back.g[..., None], back.y[..., None]) if b.ndim == 1 else (back.g, back.y)
    of_b = xp.linalg.solve(a.mT, g)
    back.add(b, of_b[..., 0] if b.ndim == 1 else of_b)
    back.add(a, -of_b @ x.mT)


@rule(linalg.inv)
def _inv(back: Pullback, a: Any) -> None:
    back.add(a, -(back.y.mT @ back.g @ back.y.mT))


@rule(linalg.cholesky)
def _cholesky(back: Pullback, a: Any, *, upper: Any = False) -> None:
    factor, g = (back.y.mT, back.g.mT) if upper else (back.y, back.g)
    inverse = xp.linalg.inv(factor)
    core = _lower(factor.mT @ xp.where(_offsets(g) < 0, 0, g))
    back.discards()
    back.add(a, _in_triangle(inverse.mT @ core @ inverse, upper))


@rule(linalg.slogdet)
def _slogdet(back: Pullback, a: Any) -> None:
    # The sign is flat. A singular matrix has no finite slope, but must not make `inv` raise.
    g = xp.zeros_like(back.y) if back.cotangents[1] is None else back.cotangents[1]
    is_singular = back.y == 0
    regular = xp.where(_each(is_singular), _offsets(a) == 0, a)
    back.add(a, _each(xp.where(is_singular & (g != 0), np.nan, g)) * xp.linalg.inv(regular).mT)


def _cofactors(a: Any) -> Any:
    """The derivative of the determinant, which a singular matrix has too."""
    determinants = _each(linalg.det(a))
    if determinants.all():
        return determinants * linalg.inv(a).mT
    left, values, right = linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    return _each(linalg.det(left @ right)) * (left * others[..., None, :]) @ right


@rule(linalg.det)
def _det(back: Pullback, a: Any) -> None:
    back.add(a, _each(back.g) * host_call(_cofactors, [a], {}, [Result(back.y.dtype, a.shape)])[0])


@rule(_cofactors)
def _cofactors_rule(back: Pullback, a: Any) -> None:
    inverse = xp.linalg.inv(a).mT
    back.add(a, _each((back.g * back.y).sum((-2, -1))) * inverse - back.y @ back.g.mT @ inverse)


@rule(linalg.eigh, linalg.eigvalsh)
def _eigh(back: Pullback, a: Any, UPLO: str = "L") -> None:
    values, vectors = back.results if len(back.results) == 2 else xp.linalg.eigh(a, UPLO)
    of_values, of_vectors = [*back.cotangents, None][:2]
    is_diagonal = _offsets(a) == 0
    core = 0 if of_values is None else xp.where(is_diagonal, of_values[..., None], 0)
    if of_vectors is not None:
        gaps = xp.where(is_diagonal, 1, values[..., None, :] - values[..., None])
        core = xp.where(is_diagonal, core, vectors.mT @ of_vectors / gaps)
    back.discards()
    back.add(a, _in_triangle(vectors @ core @ vectors.mT, UPLO.upper() == "U"))
