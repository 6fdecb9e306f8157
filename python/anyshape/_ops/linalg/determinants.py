"""Determinants, and other functions that give one number for each matrix of a stack."""

from __future__ import annotations

from typing import Any, TypeAlias

from anyshape._base.names.calls import Call
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import Operand
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.matrices import matrix_sizes, one_matrix, square, stack_names
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray

_Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.floating[Any]]]"


def _det(a: Operand) -> Shape:
    return matrix_sizes(a)[0]


def _scipy_det(a: Operand, *, check_finite: bool = True) -> Shape:
    return one_matrix(a)[:-2]


def _slogdet(a: Operand) -> list[Shape]:
    return [_det(a)] * 2


def _cond(x: Operand, p: float | str | None = None) -> Shape:
    return _det(x)


def _matrix_rank(A: Operand, tol: ArrayLike | None = None, hermitian: bool = False) -> Shape:
    return _det(A)


def _number_each(call: Call) -> DimNames:
    return stack_names(call, 0, 1) if call["keepdims"] else stack_names(call)


_EACH = (..., None, None)
"""Indexes one number for each matrix, so that it broadcasts against the stack."""


def _others(values: _Floats) -> _Floats:
    """For each element of a row, the product of the others."""
    before, after = np.ones_like(values), np.ones_like(values)
    before[..., 1:] = values[..., :-1].cumprod(-1)
    after[..., 1:] = values[..., :0:-1].cumprod(-1)
    return before * after[..., ::-1]


def _cofactors(a: _Floats) -> object:
    """The derivative of the determinant, which a singular matrix has too."""
    determinants = np.linalg.det(a)[_EACH]
    if determinants.all():
        return determinants * np.linalg.inv(a).mT
    left, values, right = np.linalg.svd(a)
    return np.linalg.det(left @ right)[_EACH] * (left * _others(values)[..., None, :]) @ right


def _curvature(a: _Floats, g: _Floats) -> object:
    """The derivative of the cofactors along `g`. A formula with the inverse would lose digits."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    left, values, right = np.linalg.svd(np.where(is_finite, a, 0))
    turned, is_diagonal = left.mT @ g @ right.mT, np.eye(a.shape[-1], dtype=bool)
    # For each pair of singular values, the product of the rest.
    rest = np.where(is_diagonal, 0, _others(np.where(is_diagonal, 1, values[..., None, :])))
    core = np.where(is_diagonal, rest @ np.linalg.diagonal(turned)[..., None], -rest * turned.mT)
    return np.where(is_finite, np.linalg.det(left @ right)[_EACH] * left @ core @ right, np.nan)


def _det_vjp(back: Pullback, a: TracedArray, check_finite: bool = True) -> None:
    back.add(a, back.g[_EACH] * host_call(_cofactors, [a], {}, [Result(back.y.dtype, a.shape)])[0])


def _cofactors_vjp(back: Pullback, a: TracedArray) -> None:
    back.add(a, host_call(_curvature, [a, back.g], {}, [Result(back.y.dtype, a.shape)])[0])


def _curvature_vjp(back: Pullback, a: TracedArray, g: TracedArray) -> None:
    """This uses the inverse, so a third derivative of `det` needs a regular matrix."""

    def curvature(a: TracedArray, g: TracedArray) -> object:
        p = xp.linalg.inv(a).mT
        return xp.linalg.det(a)[_EACH] * ((g * p).sum((-2, -1))[_EACH] * p - p @ g.mT @ p)

    back.through(curvature, a, g)


def _slogdet_vjp(back: Pullback, a: TracedArray) -> None:
    # The sign is flat. A singular matrix has no finite slope, but must not make `inv` raise.
    g = xp.zeros_like(back.y) if back.cotangents[1] is None else back.cotangents[1]
    is_singular = back.y == 0
    regular = xp.where(is_singular[_EACH], xp.eye(a.shape[-1], dtype=bool), a)
    back.add(a, xp.where(is_singular & (g != 0), np.nan, g)[_EACH] * xp.linalg.inv(regular).mT)


RECORDS = (
    HostFunction(np.linalg.det, result=_det, demands=square, vjp=_det_vjp, names=_number_each),
    HostFunction(
        "scipy.linalg.det", result=_scipy_det, demands=square, vjp=_det_vjp, names=_number_each
    ),
    Function(_cofactors, vjp=_cofactors_vjp),
    Function(_curvature, vjp=_curvature_vjp),
    HostFunction(
        np.linalg.slogdet, result=_slogdet, demands=square, vjp=_slogdet_vjp, names=_number_each
    ),
    HostFunction(np.linalg.cond, result=_cond, names=_number_each),
    HostFunction(np.linalg.matrix_rank, result=_matrix_rank, names=_number_each),
    Function(np.linalg.trace, np.linalg.matrix_norm, names=_number_each),
)
