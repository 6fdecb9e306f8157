"""Decompositions of a matrix: Cholesky, eigenvalues, singular values and QR.

NumPy and SciPy read one triangle of a matrix that they take to be symmetric, so the gradient lies
in that triangle, as finite differences would find it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.names.calls import Call, Outcome
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.elementwise.selection import where
from anyshape._ops.linalg.degenerate import (
    Spacing,
    noise_of,
    resolution,
    undefined_where,
    unused_columns,
)
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, matrix_sizes, on_host, one_matrix
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_operand
from anyshape._ops.lowering.views import iota
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.batching import as_a_stack
from anyshape._ops.rules.demands import any_matrix, any_sizes, invertible, square
from anyshape._ops.rules.names import stack_names
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.symbolic import int_apply
from anyshape._tracer.vocabulary import Lowering


def for_stacks(shortcut: Callable[..., object]) -> Callable[..., Callable[..., object] | None]:
    """The `shortcut_for` of a function whose `shortcut` takes many small matrices at once."""
    return lambda a, *_: shortcut if len(dims(a)) > 2 and a.dtype == FLOAT64 else None


def _offsets(a: TracedArray) -> TracedArray:
    """For each place in a matrix of `a`, how far it lies below the diagonal."""
    return iota(a.shape[-2])[:, None] - iota(a.shape[-1])


def _lower(a: TracedArray) -> TracedArray:
    """The lower triangle of each matrix, with half its diagonal."""
    return where(_offsets(a) < 0, 0, where(_offsets(a) == 0, 0.5 * a, a))


def in_triangle(slope: TracedArray, is_upper: bool) -> TracedArray:
    """The gradient of a triangle, given that of the symmetric matrix that it stands for."""
    lower = _lower(slope + slope.mT)
    return lower.mT if is_upper else lower


def _diagonal(of_values: TracedArray | None, like: TracedArray) -> TracedArray | int:
    return 0 if of_values is None else where(_offsets(like) == 0, of_values[..., None, :], 0)


def _cholesky(a: Operand, /, *, upper: bool = False) -> Shape:
    return dims(a)


def _cholesky_vjp(back: Pullback, a: TracedArray, *, upper: bool = False) -> None:
    factor, g = (back.y.mT, back.g.mT) if upper else (back.y, back.g)
    inverse = xp.linalg.inv(factor)
    core = _lower(factor.mT @ where(_offsets(g) < 0, 0, g))
    back.discards()
    back.add(a, in_triangle(inverse.mT @ core @ inverse, upper))


def _cholesky_names(call: Call) -> DimNames:
    return stack_names(call, None, 1) if call["upper"] else stack_names(call, 0, None)


def _factor(a: Operand, lower: bool = False, *, check_finite: bool = True) -> Shape:
    return one_matrix(a)


def _factor_vjp(back: Pullback, a: TracedArray, lower: bool = False, **_: object) -> None:
    _cholesky_vjp(back, a, upper=not lower)


def _factor_alone(a: Operand, lower: bool = False, *, check_finite: bool = True) -> list[Shape]:
    return [one_matrix(a)]


def _cho_factor(real: Callable[..., tuple[object, object]]) -> Lowering:
    """SciPy may return `lower` as an array. Its value is noted, so that `cho_solve` knows it."""
    factor = on_host(real, _factor_alone, model_of=lambda *a, **options: real(*a, **options)[:1])

    def cho_factor(a: ArrayLike, lower: bool = False, *, check_finite: bool = True) -> object:
        flag: bool | TracedArray = lower
        if type(model := real(np.ones((1, 1)), pinned(lower))[1]) is np.ndarray:
            flag = as_array(model)
            current().scope.flags[flag.node] = lower
        return factor(a, lower, check_finite=check_finite)[0], flag

    return cho_factor


def _cho_factor_vjp(back: Pullback, a: TracedArray, lower: bool = False, **_: object) -> None:
    """SciPy leaves arbitrary numbers in the other triangle."""
    back.y = (xp.tril if lower else xp.triu)(back.y)
    _factor_vjp(back, a, lower)


def _eigvalsh(a: Operand, UPLO: str = "L") -> Shape:
    return dims(a)[:-1]


def _eigh(a: Operand, UPLO: str = "L") -> list[Shape]:
    return [dims(a)[:-1], dims(a)]


def _eigh_vjp(back: Pullback, a: TracedArray, UPLO: str = "L") -> None:
    values, vectors = back.results if len(back.results) == 2 else xp.linalg.eigh(a, UPLO)
    of_values, of_vectors = back.g, back.cotangents[1] if len(back.results) == 2 else None
    if of_vectors is None:
        left = vectors * of_values[..., None, :]
    else:
        spacing, is_unused = Spacing(values), unused_columns(back, of_values, of_vectors)
        inside = vectors.mT @ undefined_where(of_vectors, spacing.is_repeated, is_unused)
        core = spacing.dividing(0.5 * (inside - inside.mT)) + _diagonal(of_values, inside)
        left = vectors @ spacing.checked(core, inside)
    back.discards()
    back.add(a, in_triangle(left @ vectors.mT, UPLO.upper() == "U"))


def _vector_each(call: Call) -> DimNames:
    return stack_names(call, None)


def _eig_names(call: Call) -> Outcome:
    return [_vector_each(call), stack_names(call, 0, None)]


def singular_values(x: Operand, /) -> Shape:
    stack, rows, columns = matrix_sizes(x)
    return (*stack, int_apply("min", rows, columns))


def _svd(
    a: Operand, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Shape | list[Shape]:
    (stack, rows, columns), values = matrix_sizes(a), singular_values(a)
    left, right = (rows, columns) if full_matrices else (values[-1],) * 2
    return [(*stack, rows, left), values, (*stack, right, columns)] if compute_uv else values


def _svd_vjp(
    back: Pullback,
    a: TracedArray,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
) -> None:
    cotangents: list[Any] = back.cotangents if len(back.results) == 3 else [None, back.g, None]
    of_u, of_s, of_vt = cotangents
    has_vectors = of_u is not None or of_vt is not None
    # The spare vectors of a matrix that is not square are arbitrary.
    if hermitian or (has_vectors and full_matrices and a.shape[-2] != a.shape[-1]):
        return
    if not has_vectors:
        u, _, vt = xp.linalg.svd(a, False)
        return back.add(a, (u * of_s[..., None, :]) @ vt)
    u, s, vt = back.results
    v, row, spacing = vt.mT, s[..., None, :], Spacing(s)
    of_u = xp.zeros_like(u) if of_u is None else of_u
    of_v = xp.zeros_like(v) if of_vt is None else of_vt.mT
    is_unused, is_zero = unused_columns(back, of_s, of_u, of_v), row <= noise_of(row)

    def split(vectors: TracedArray, g: TracedArray) -> tuple[TracedArray, TracedArray | None]:
        """The cotangent `g` within the span of `vectors`, and its share from beyond that span."""
        if full_matrices:
            return vectors.mT @ undefined_where(g, spacing.is_repeated, is_unused), None
        # On the longer side, a singular value of 0 ties with those of the spare vectors.
        is_longer = as_operand(vectors.shape[-2]) > vectors.shape[-1]
        g = undefined_where(g, spacing.is_repeated | is_zero & is_longer, is_unused)
        inside = vectors.mT @ g
        return inside, (g - vectors @ inside) / where(is_zero | ~is_longer, np.inf, row)

    (in_u, beyond_u), (in_v, beyond_v) = split(u, of_u), split(v, of_v)
    left, right = 0.5 * (in_u - in_u.mT), 0.5 * (in_v - in_v.mT)
    core = (left - right) / where(is_zero & is_zero.mT, np.inf, row + row.mT)
    core = spacing.checked(
        core + spacing.dividing(left + right) + _diagonal(of_s, in_u), abs(in_u) + abs(in_v)
    )
    back.add(a, (u @ core if beyond_u is None else u @ core + beyond_u) @ vt)
    if beyond_v is not None:
        back.add(a, u @ beyond_v.mT)


def _svd_names(call: Call) -> Outcome:
    left, values, right = stack_names(call, 0, None), _vector_each(call), stack_names(call, None, 1)
    return [left, values, right] if call["compute_uv"] else values


def _qr(a: Operand, mode: str = "reduced") -> Shape | list[Shape]:
    if mode not in ("reduced", "complete", "r"):
        abandon(f"`qr` in mode {mode!r} is not supported")
    stack, rows, columns = matrix_sizes(a)
    inner = rows if mode == "complete" else int_apply("min", rows, columns)
    triangle = (*stack, inner, columns)
    return triangle if mode == "r" else [(*stack, rows, inner), triangle]


def _qr_vjp(back: Pullback, a: TracedArray, mode: str = "reduced") -> None:
    if mode == "complete" or a.shape[-2] < a.shape[-1]:
        return
    q, r = xp.linalg.qr(a) if mode == "r" else back.results
    of_q, of_r = [None, *back.cotangents][-2:]
    of_q = xp.zeros_like(q) if of_q is None else of_q
    of_r = xp.zeros_like(r) if of_r is None else xp.triu(of_r)
    # A column in the span of those before it has an arbitrary `q`, on which all later ones depend.
    is_dependent = abs(xp.diagonal(r, 0, -2, -1))[..., None, :] <= resolution(r) * abs(r).sum(
        -2, keepdims=True
    )
    is_lost, is_unused = xp.cumsum(is_dependent, -1) > 0, unused_columns(back, None, of_q, of_r)
    of_q, of_r = (undefined_where(g, is_lost, is_unused) for g in (of_q, of_r))
    core = _lower(r @ of_r.mT - of_q.mT @ q)
    regular = where(is_lost, _offsets(r) == 0, r)
    back.add(a, xp.linalg.solve(regular, (of_q + q @ (core + core.mT)).mT).mT)


def _qr_names(call: Call) -> Outcome:
    if call["mode"] not in ("reduced", "complete", "r"):
        call.refuse(f"in the mode {call['mode']!r}")
    triangle = stack_names(call, None, 1)
    return triangle if call["mode"] == "r" else [stack_names(call, 0, None), triangle]


RECORDS = (
    HostFunction(
        np.linalg.cholesky,
        result=_cholesky,
        demands=invertible,
        vjp=_cholesky_vjp,
        batch=as_a_stack,
        names=_cholesky_names,
    ),
    HostFunction("scipy.linalg.cholesky", result=_factor, demands=invertible, vjp=_factor_vjp),
    Function(
        "scipy.linalg.cho_factor", lower_for=_cho_factor, demands=invertible, vjp=_cho_factor_vjp
    ),
    HostFunction(
        np.linalg.eigh,
        result=_eigh,
        demands=square,
        vjp=_eigh_vjp,
        batch=as_a_stack,
        names=_eig_names,
    ),
    HostFunction(
        np.linalg.eigvalsh,
        result=_eigvalsh,
        demands=square,
        vjp=_eigh_vjp,
        batch=as_a_stack,
        names=_vector_each,
    ),
    Function(np.linalg.eig, names=_eig_names),
    Function(np.linalg.eigvals, np.linalg.diagonal, names=_vector_each),
    HostFunction(
        np.linalg.svd,
        result=_svd,
        demands=any_matrix,
        vjp=_svd_vjp,
        batch=as_a_stack,
        names=_svd_names,
    ),
    HostFunction(
        np.linalg.svdvals,
        result=singular_values,
        demands=any_sizes,
        vjp=_svd_vjp,
        batch=as_a_stack,
        names=_vector_each,
    ),
    HostFunction(
        np.linalg.qr, result=_qr, demands=any_sizes, vjp=_qr_vjp, batch=as_a_stack, names=_qr_names
    ),
)
