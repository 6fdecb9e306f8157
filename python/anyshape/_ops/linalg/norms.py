"""Norms, determinants, and other functions that give one number for each matrix of a stack."""

from __future__ import annotations

from typing import Any, TypeAlias

from anyshape import _core
from anyshape._base.names.calls import Call
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.arrays.shapes import ravel, size_of, transpose
from anyshape._ops.elementwise.functions import imag, real
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.linalg.decompositions import for_stacks
from anyshape._ops.linalg.degenerate import undefined_where
from anyshape._ops.linalg.products import dot, suits_blas
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import (
    Operand,
    folded_shape,
    matrix_sizes,
    on_host,
    one_matrix,
)
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_type, axes_of, is_sequence
from anyshape._ops.lowering.probing import probe
from anyshape._ops.lowering.views import reshaped
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.batching import as_a_stack
from anyshape._ops.rules.demands import not_empty, square
from anyshape._ops.rules.names import reduced_names, stack_names
from anyshape._ops.rules.vjp import Pullback, differentiated_as, xp
from anyshape._ops.statistics.reductions import largest, root_of, total
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.symbolic import is_data_dependent

_Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.floating[Any]]]"


def _norm_shape(x: Operand, ord: float | str | None, axis: Axes, keepdims: bool) -> Shape:
    return folded_shape(x, axis, keepdims)


def _as_vector(array: TracedArray) -> TracedArray | None:
    """The elements in memory order, if that takes no copy. Other layouts get other plans."""
    if array.ndim == 1:
        return array
    for order in "CF":
        answer = array.ask(order)
        if answer.example is not None and answer.guard():
            return reshaped(array if order == "C" else transpose(array), [size_of(array)])
    return None


def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> TracedArray:
    array, ord = as_array(x), pinned(ord)
    axes = axes_of(axis, array.ndim)
    probe(np.linalg.norm, array, ord, None if axis is None else axes)
    array = array if array.dtype.kind in "fc" else as_type(array, FLOAT64)
    is_euclidean = ord in (None, "fro") or (ord == 2 and len(axes) == 1)
    # The largest of no elements depends on NumPy's version, so the host takes a size from data.
    orders = (1,) if any(is_data_dependent(array.shape[i]) for i in axes) else (1, np.inf)
    # BLAS reads the parts of complex numbers faster than a fused loop does.
    is_numpys = array.dtype.char == "e" or (array.dtype.kind == "c" and axis is None)
    if is_numpys or not (is_euclidean or (len(axes) == 1 and ord in orders)):
        return on_host(np.linalg.norm, _norm_shape)(array, ord, axis, keepdims)  # type: ignore[no-any-return]
    if not is_euclidean:
        return (total if ord == 1 else largest)(call(np.absolute, array), axes, keepdims=keepdims)
    is_whole = array.ndim and axis is None and not keepdims and suits_blas(array)
    if is_whole and (vector := _as_vector(array)) is not None:
        return root_of(differentiated_as(dot(vector, vector), lambda a: total(a**2), array))
    squares = call(np.square, real(array))
    if array.dtype.kind == "c":
        squares = squares + call(np.square, imag(array))
    return root_of(total(squares, axes, keepdims=keepdims))


def _norm_vjp(back: Pullback, x: TracedArray, ord: Any, axis: Axes, keepdims: bool) -> None:
    def of_vectors(x: TracedArray, order: float, axis: Axes) -> object:
        if abs(order) == np.inf:
            return (xp.max if order > 0 else xp.min)(abs(x), axis)
        return root_of((abs(x) ** order).sum(axis), order)

    def equivalent(x: TracedArray) -> object:
        axes = axes_of(axis, x.ndim)
        if len(axes) == 1 or ord in (None, "fro"):
            return of_vectors(x, ord if len(axes) == 1 and ord else 2, axes)
        matrices = xp.moveaxis(x, axes, (-2, -1))
        if ord == "nuc":
            # `abs` gives a singular value its kink at 0.
            return abs(xp.linalg.svdvals(matrices)).sum(-1)
        is_spectral = abs(ord) == 2
        sizes = (
            xp.linalg.svdvals(matrices) if is_spectral else abs(matrices).sum(-1 - (abs(ord) == 1))
        )
        return of_vectors(sizes, ord * np.inf, -1)

    if ord == 0:
        back.ignores(x)
    else:
        back.through(equivalent, x)


def _norm_demands(x: ArrayLike, ord: object = None, *args: object, **kwargs: object) -> None:
    if ord is not None:
        not_empty(x)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float | str | None = 2
) -> TracedArray:
    if is_sequence(axis) or (axis is None and keepdims):
        abandon("`vector_norm` over several axes is not supported", "use `np.linalg.norm`")
    return norm(ravel(x), ord, 0) if axis is None else norm(x, ord, axis, keepdims)


# Determinants, and their like.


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
    with np.errstate(all="ignore"):
        sizes = np.linalg.det(a)[_EACH]
        is_usual = abs(sizes) >= np.finfo(sizes.dtype).tiny
        regular = a if is_usual.all() else np.where(is_usual, a, np.eye(a.shape[-1], dtype=a.dtype))
        cofactors = np.where(is_usual, sizes, np.nan) * np.linalg.inv(regular).mT
        # The determinant or the inverse may be out of range where their product is not.
        is_lost = ~np.isfinite(cofactors).all((-2, -1)) & np.isfinite(a).all((-2, -1))
        if is_lost.any():
            left, values, right = np.linalg.svd(a[is_lost])
            signs = np.linalg.det(left @ right)[_EACH]
            cofactors[is_lost] = signs * ((left * _others(values)[..., None, :]) @ right).conj()
    return cofactors


def _curvature(a: _Floats, g: _Floats) -> object:
    """The derivative of the cofactors along `g`. A formula with the inverse would lose digits."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    left, values, right = np.linalg.svd(np.where(is_finite, a, 0))
    signs, left, right = np.linalg.det(left @ right)[_EACH], left.conj(), right.conj()
    turned, is_diagonal = left.mT @ g @ right.mT, np.eye(a.shape[-1], dtype=bool)
    # For each pair of singular values, the product of the rest.
    rest = np.where(is_diagonal, 0, _others(np.where(is_diagonal, 1, values[..., None, :])))
    core = np.where(is_diagonal, rest @ np.linalg.diagonal(turned)[..., None], -rest * turned.mT)
    return np.where(is_finite, signs * left @ core @ right, np.nan)


def _det_vjp(back: Pullback, a: TracedArray, check_finite: bool = True) -> None:
    back.add(a, back.g[_EACH] * host_call(_cofactors, [a], {}, [Result(back.y.dtype, a.shape)])[0])


def _cofactors_vjp(back: Pullback, a: TracedArray) -> None:
    back.add(a, host_call(_curvature, [a, back.g], {}, [Result(back.y.dtype, a.shape)])[0])


def _curvature_vjp(back: Pullback, a: TracedArray, g: TracedArray) -> None:
    """This uses the inverse, so a third derivative of `det` needs a regular matrix."""

    def curvature(a: TracedArray, g: TracedArray) -> object:
        p = xp.linalg.inv(a).mT
        return xp.linalg.det(a)[_EACH] * ((g * p).sum((-2, -1))[_EACH] * p - p @ g.mT @ p)

    if back.wants(g):
        back.add(g, host_call(_curvature, [a, back.g], {}, [Result(back.y.dtype, a.shape)])[0])
    if back.wants(a):
        back.through(lambda a: curvature(a, g), a)


def _slogdet_vjp(back: Pullback, a: TracedArray) -> None:
    # A real sign is flat. A singular matrix has no finite slope, but must not make `inv` raise.
    g = xp.zeros_like(back.y) if back.cotangents[1] is None else back.cotangents[1]
    if a.dtype.kind == "c" and back.g is not None:
        g = g + 1j * (back.g * back.y).imag
    is_singular = back.y == 0
    regular = xp.where(is_singular[_EACH], xp.eye(a.shape[-1], dtype=bool), a)
    back.add(a, undefined_where(g, is_singular, g == 0)[_EACH] * xp.linalg.inv(regular).mT)


RECORDS = (
    Function(
        np.linalg.norm,
        lower=norm,
        vjp=_norm_vjp,
        is_holomorphic=True,
        demands=_norm_demands,
        names=reduced_names,
    ),
    Function(np.linalg.vector_norm, lower=vector_norm, names=reduced_names),
    HostFunction(
        np.linalg.det,
        result=_det,
        shortcut_for=for_stacks(_core.stack_determinants),
        demands=square,
        vjp=_det_vjp,
        batch=as_a_stack,
        is_holomorphic=True,
        names=_number_each,
    ),
    Function(_core.stack_determinants),
    HostFunction(
        "scipy.linalg.det", result=_scipy_det, demands=square, vjp=_det_vjp, names=_number_each
    ),
    Function(_cofactors, vjp=_cofactors_vjp, is_holomorphic=True),
    Function(_curvature, vjp=_curvature_vjp, is_holomorphic=True),
    HostFunction(
        np.linalg.slogdet,
        result=_slogdet,
        demands=square,
        vjp=_slogdet_vjp,
        batch=as_a_stack,
        is_holomorphic=True,
        names=_number_each,
    ),
    HostFunction(np.linalg.cond, result=_cond, names=_number_each),
    HostFunction(np.linalg.matrix_rank, result=_matrix_rank, names=_number_each),
    Function(np.linalg.trace, np.linalg.matrix_norm, names=_number_each),
)
