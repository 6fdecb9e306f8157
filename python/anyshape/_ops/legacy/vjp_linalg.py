"""Rules for solving, inverting, determinants and products."""

from __future__ import annotations

import functools
import operator
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import rule
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import axes_of
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.statistics.reductions import length


def _each(scalars: Any) -> Any:
    """One number for each matrix of a stack, ready to broadcast."""
    return scalars[..., None, None]


@rule(np.linalg.solve)
def solve(back: Pullback, a: Any, b: Any) -> None:
    g, x = (back.g[..., None], back.y[..., None]) if b.ndim == 1 else (back.g, back.y)
    of_b = xp.linalg.solve(a.mT, g)
    back.add(b, of_b[..., 0] if b.ndim == 1 else of_b)
    back.add(a, -of_b @ x.mT)


@rule(np.linalg.inv)
def inv(back: Pullback, a: Any) -> None:
    back.add(a, -(back.y.mT @ back.g @ back.y.mT))


@rule(np.linalg.slogdet)
def _slogdet(back: Pullback, a: Any) -> None:
    # The sign is flat. A singular matrix has no finite slope, but must not make `inv` raise.
    g = xp.zeros_like(back.y) if back.cotangents[1] is None else back.cotangents[1]
    is_singular = back.y == 0
    regular = xp.where(_each(is_singular), xp.eye(a.shape[-1], dtype=bool), a)
    back.add(a, _each(xp.where(is_singular & (g != 0), np.nan, g)) * xp.linalg.inv(regular).mT)


def _others(values: Any) -> Any:
    """For each element of a row, the product of the others."""
    before, after = np.ones_like(values), np.ones_like(values)
    before[..., 1:] = values[..., :-1].cumprod(-1)
    after[..., 1:] = values[..., :0:-1].cumprod(-1)
    return before * after[..., ::-1]


def _cofactors(a: Any) -> Any:
    """The derivative of the determinant, which a singular matrix has too."""
    determinants = _each(np.linalg.det(a))
    if determinants.all():
        return determinants * np.linalg.inv(a).mT
    left, values, right = np.linalg.svd(a)
    return _each(np.linalg.det(left @ right)) * (left * _others(values)[..., None, :]) @ right


def _curvature(a: Any, g: Any) -> Any:
    """The derivative of the cofactors along `g`. A formula with the inverse would cancel."""
    is_finite = _each(np.isfinite(a).all((-2, -1)))
    left, values, right = np.linalg.svd(np.where(is_finite, a, 0))
    turned, is_diagonal = left.mT @ g @ right.mT, np.eye(a.shape[-1], dtype=bool)
    # For each pair of singular values, the product of the rest.
    rest = np.where(is_diagonal, 0, _others(np.where(is_diagonal, 1, values[..., None, :])))
    core = np.where(is_diagonal, rest @ np.linalg.diagonal(turned)[..., None], -rest * turned.mT)
    return np.where(is_finite, _each(np.linalg.det(left @ right)) * left @ core @ right, np.nan)


@rule(np.linalg.det)
def _det(back: Pullback, a: Any) -> None:
    back.add(a, _each(back.g) * host_call(_cofactors, [a], {}, [Result(back.y.dtype, a.shape)])[0])


@rule(_cofactors)
def _cofactors_rule(back: Pullback, a: Any) -> None:
    back.add(a, host_call(_curvature, [a, back.g], {}, [Result(back.y.dtype, a.shape)])[0])


@rule(_curvature)
def _curvature_rule(back: Pullback, a: Any, g: Any) -> None:
    """Only a third derivative needs a regular matrix."""

    def curvature(a: Any, g: Any) -> Any:
        p = xp.linalg.inv(a).mT
        return _each(xp.linalg.det(a)) * (_each((g * p).sum((-2, -1))) * p - p @ g.mT @ p)

    back.through(curvature, a, g)


@rule(np.linalg.pinv)
def _pinv(
    back: Pullback, a: Any, rcond: Any = None, hermitian: Any = False, rtol: Any = None
) -> None:
    """It holds as long as the rank stays the same."""
    if not hermitian:
        p, g = back.y, back.g
        left, right = g.mT @ p @ p.mT, p.mT @ p @ g.mT
        back.add(a, left - a @ (p @ left) + right - right @ p @ a - p.mT @ g @ p.mT)


@rule(np.linalg.lstsq)
def _lstsq(back: Pullback, a: Any, b: Any, rcond: Any = None) -> None:
    if all(cotangent is None for cotangent in back.cotangents[1:]):
        back.through(lambda a, b: xp.linalg.pinv(a, rtol=rcond) @ b, a, b)


@rule(np.linalg.matrix_power)
def _matrix_power(back: Pullback, a: Any, n: int) -> None:
    def power(a: Any, n: int) -> Any:
        half = a if n < 4 else power(a, n // 2)
        return a if n == 1 else half @ half @ a if n % 2 else half @ half

    if n == 0:
        back.ignores(a)
    else:
        back.through(lambda a: power(a if n > 0 else xp.linalg.inv(a), abs(n)), a)


@rule(np.linalg.norm)
def _norm(back: Pullback, x: Any, ord: Any, axis: Any, keepdims: Any) -> None:
    def of_vectors(x: Any, order: Any, axis: Any) -> Any:
        if abs(order) == np.inf:
            return (xp.max if order > 0 else xp.min)(abs(x), axis)
        return length((abs(x) ** order).sum(axis), order)

    def norm(x: Any) -> Any:
        axes = axes_of(axis, x.ndim)
        if len(axes) == 1 or ord in (None, "fro"):
            return of_vectors(x, ord if len(axes) == 1 and ord else 2, axes)
        matrices = xp.moveaxis(x, axes, (-2, -1))
        if ord == "nuc":
            return xp.linalg.svdvals(matrices).sum(-1)
        is_spectral = abs(ord) == 2
        sizes = (
            xp.linalg.svdvals(matrices) if is_spectral else abs(matrices).sum(-1 - (abs(ord) == 1))
        )
        return of_vectors(sizes, ord * np.inf, -1)

    if ord == 0:
        back.ignores(x)
    else:
        back.through(norm, x)


@rule(np.linalg.multi_dot)
def _multi_dot(back: Pullback, arrays: Any) -> None:
    back.through(lambda *factors: functools.reduce(operator.matmul, factors), *arrays)


@rule(np.kron)
def _kron(back: Pullback, a: Any, b: Any) -> None:
    def kron(a: Any, b: Any) -> Any:
        rank = back.y.ndim
        a, b = (xp.array(x, ndmin=rank) for x in (a, b))
        return a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]

    back.through(kron, a, b)


@rule(np.vander)
def _vander(back: Pullback, x: Any, N: Any = None, increasing: Any = False) -> None:
    powers = xp.arange(back.y.shape[1])
    back.through(
        lambda x: x[:, None] ** (powers if increasing else back.y.shape[1] - 1 - powers), x
    )
