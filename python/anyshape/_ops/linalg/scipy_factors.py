"""The decompositions of `scipy.linalg`, and what is computed from them.

SciPy computes each result, since its choice of signs and drivers may not be NumPy's. Most share the
derivative of NumPy's function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._ops.linalg.decompositions import singular_values
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import (
    Operand,
    dims,
    folded_shape,
    on_host,
    one_matrix,
    require_plain,
)
from anyshape._ops.lowering.operands import INT64, as_array
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import REGULAR, any_sizes, require, sizes_of, square
from anyshape._ops.rules.scipy_tools import linalg, number_on_host, scipy_function, vjp_of
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.sandbox.special import OPERATORS
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.symbolic import int_apply
from anyshape._tracer.vocabulary import Lowering


def _symmetric(a: TracedArray, lower: bool) -> Any:
    """The matrix that one triangle of `a` stands for."""
    return xp.where(xp.tri(a.shape[0], dtype=bool), *((a, a.T) if lower else (a.T, a)))


def _eigh(
    a: Operand,
    b: Operand = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    driver: str | None = None,
) -> Shape | list[Shape]:
    require_plain(*(x for x in (a, b) if x is not None))
    size = count = one_matrix(a)[0]
    if subset_by_index is not None:
        count = int(subset_by_index[1]) - int(subset_by_index[0]) + 1
    return (count,) if eigvals_only else [(count,), (size, count)]


def _eigvalsh(
    a: Operand,
    b: Operand = None,
    *,
    lower: bool = True,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    driver: str | None = None,
) -> Shape | list[Shape]:
    return _eigh(a, b, eigvals_only=True, subset_by_index=subset_by_index)


def _eigh_vjp(
    back: Pullback,
    a: TracedArray,
    b: TracedArray | None = None,
    *,
    lower: bool = True,
    subset_by_index: Sequence[int] | None = None,
    **_: object,
) -> None:
    def values(a: TracedArray, b: TracedArray | None) -> object:
        a = _symmetric(a, lower)
        if b is not None:
            root = xp.linalg.inv(xp.linalg.cholesky(_symmetric(b, lower)))
            a = root @ a @ root.T
        first, last = map(int, subset_by_index or (0, -1))
        return xp.linalg.eigvalsh(a)[first : last + 1 or None]

    if b is None and subset_by_index is None:
        numpys = np.linalg.eigh if len(back.results) == 2 else np.linalg.eigvalsh
        vjp_of(numpys)(back, a, "L" if lower else "U")
    elif all(cotangent is None for cotangent in back.cotangents[1:]):
        back.through(values, a, b)


def _eigh_demands(a: Operand, b: Operand = None, **options: object) -> object:
    square(a)
    return None if b is None and options.get("subset_by_index") is None else NotImplemented


def _svdvals(a: Operand, *, check_finite: bool = True) -> Shape:
    one_matrix(a)
    return singular_values(a)


def _svd(
    a: Operand,
    full_matrices: bool = True,
    compute_uv: bool = True,
    *,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Shape | list[Shape]:
    (rows, columns), values = one_matrix(a), _svdvals(a)
    left, right = (rows, columns) if full_matrices else values * 2
    return [(rows, left), values, (right, columns)] if compute_uv else values


def _svd_vjp(
    back: Pullback, a: TracedArray, full_matrices: bool = True, compute_uv: bool = True, **_: object
) -> None:
    if len(back.results) == 1:
        vjp_of(np.linalg.svdvals)(back, a)
    else:
        vjp_of(np.linalg.svd)(back, a, full_matrices)


def _qr(a: Operand, *, mode: str = "full", check_finite: bool = True) -> list[Shape]:
    if mode not in ("full", "economic"):
        abandon(f"`qr` in mode {mode!r} is not supported")
    rows, columns = one_matrix(a)
    inner = rows if mode == "full" else int_apply("min", rows, columns)
    return [(rows, inner), (inner, columns)]


def _qr_vjp(back: Pullback, a: TracedArray, *, mode: str = "full", **_: object) -> None:
    is_reduced = mode == "economic" or a.shape[0] <= a.shape[1]
    vjp_of(np.linalg.qr)(back, a, "reduced" if is_reduced else "complete")


def _pinv(
    a: Operand,
    *,
    atol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    check_finite: bool = True,
) -> Shape:
    return one_matrix(a)[::-1]


def _pinv_vjp(
    back: Pullback, a: TracedArray, atol: object = None, rtol: object = None, **_: object
) -> None:
    """NumPy's rule asks only whether the caller has chosen a cutoff."""
    vjp_of(np.linalg.pinv)(back, a, atol, rtol=rtol)


def _pinvh(
    a: Operand,
    atol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    lower: bool = True,
    *,
    check_finite: bool = True,
) -> Shape:
    return one_matrix(a)


def _pinvh_vjp(
    back: Pullback,
    a: TracedArray,
    atol: object = None,
    rtol: object = None,
    lower: bool = True,
    check_finite: bool = True,
) -> None:
    back.ignores(atol, rtol)
    back.through(
        lambda a: linalg.pinv(_symmetric(a, lower), atol=atol, rtol=rtol, check_finite=False), a
    )


# LU.


def _lu_factor(a: Operand, *, check_finite: bool = True) -> list[Shape]:
    return [one_matrix(a), singular_values(a)]


def row_order(pivots: np.ndarray[Any, Any]) -> object:
    """The order in which LAPACK's swaps leave the rows."""
    order = np.arange(len(pivots), dtype=np.int64)
    for row, other in enumerate(pivots):
        order[row], order[other] = order[other], order[row]
    return order


def _orders(pivots: TracedArray, lu: TracedArray) -> tuple[Any, Any]:
    """The indices that permute the rows, and those that undo it."""
    (order,) = host_call(row_order, [pivots], {}, [Result(INT64, lu.shape[:1])])
    return order, xp.argsort(order)


def _lu_factor_vjp(back: Pullback, a: TracedArray, check_finite: bool = True) -> None:
    if a.shape[0] != a.shape[1]:
        return
    lu, g, solve = back.y, back.g, partial(linalg.solve_triangular, check_finite=False)
    of_lower, upper = xp.tril(g, -1), xp.triu(lu)
    core = xp.tril(xp.tril(lu, -1).T @ of_lower + of_lower, -1) + xp.triu(xp.triu(g) @ upper.T)
    permuted = solve(lu, solve(lu, core, "T", True, True).T).T
    back.add(a, permuted[_orders(back.results[1], lu)[1]])


def _lu_solved(lu: Operand, pivots: Operand, b: Operand, trans: int, check_finite: bool) -> Shape:
    require_plain(b)
    one_matrix(lu)
    return dims(b) if len(dims(b)) == 1 else one_matrix(b)


def _paired(
    lu: object, pivots: object, b: object, trans: int, check_finite: bool
) -> tuple[tuple[object, ...], dict[str, object]]:
    return ((lu, pivots), b, trans), {"check_finite": check_finite}


def _lu_solve(real: Callable[..., object]) -> Lowering:
    solve = on_host(real, _lu_solved, model_of=lambda _, b, *a, **k: b.copy(), regroup=_paired)

    def lu_solve(
        lu_and_piv: Sequence[ArrayLike], b: ArrayLike, trans: int = 0, *, check_finite: bool = True
    ) -> object:
        lu, pivots = lu_and_piv
        return solve(lu, pivots, b, trans, check_finite)

    return lu_solve


def _lu_solve_vjp(
    back: Pullback, lu: TracedArray, pivots: TracedArray, b: TracedArray, trans: int, _: bool
) -> None:
    solve = partial(linalg.solve_triangular, check_finite=False)
    order, undone = _orders(pivots, lu)

    def steps(lu: TracedArray, b: TracedArray) -> object:
        if trans:
            return solve(lu, solve(lu, b, "T"), "T", True, True)[undone]
        return solve(lu, solve(lu, b[order], "N", True, True))

    back.through(steps, lu, b)


def _lu_solvable(lu: Operand, pivots: Operand, b: Operand, *options: object) -> str:
    square(lu)
    _same_rows(lu, b)
    return REGULAR


# Least squares, and norms.


class _Withheld(Proxy):
    """A result whose type depends on the data. A function may name it, but not use it."""

    __slots__ = ()

    def _refuse(self, *args: object) -> NoReturn:
        abandon("it uses more of `scipy.linalg.lstsq` than the solution", "use `np.linalg.lstsq`")

    _real_type = __getattr__ = __getitem__ = __iter__ = __len__ = __index__ = __float__ = _refuse


for _name in OPERATORS:
    setattr(_Withheld, _name, _Withheld._refuse)


def _solution(
    a: Operand, b: Operand, cond: ArrayLike | None = None, *, check_finite: bool = True
) -> list[Shape]:
    require_plain(b)
    return [(one_matrix(a)[1], *(dims(b) if len(dims(b)) == 1 else one_matrix(b))[1:])]


def _lstsq(real: Callable[..., Sequence[object]]) -> Lowering:
    solve = on_host(real, _solution, model_of=lambda *args, **options: real(*args, **options)[:1])

    def lstsq(
        a: ArrayLike, b: ArrayLike, cond: ArrayLike | None = None, *, check_finite: bool = True
    ) -> object:
        return *solve(a, b, cond, check_finite=check_finite), _Withheld(), _Withheld(), _Withheld()

    return lstsq


def _lstsq_vjp(back: Pullback, a: TracedArray, b: TracedArray, cond: Any, **_: object) -> None:
    back.ignores(cond)
    rcond = float(np.finfo(np.float64).eps) if cond is None else cond
    back.through(lambda a, b: xp.linalg.lstsq(a, b, rcond)[0], a, b)


def _same_rows(a: Operand, b: Operand, *args: object, **kwargs: object) -> None:
    require(sizes_of(a)[0], "eq", sizes_of(b)[0], "the matrix has {} rows, and the other side {}")


def _norm_shape(a: Operand, ord: Any, axis: Axes, keepdims: bool, check_finite: bool) -> Shape:
    return folded_shape(a, axis, keepdims)


def _norm(real: Callable[..., object]) -> Lowering:
    def norm(
        a: ArrayLike,
        ord: float | str | None = None,
        axis: Axes = None,
        keepdims: bool = False,
        check_finite: bool = True,
    ) -> object:
        require_plain(array := as_array(a))
        ord, is_whole = pinned(ord), axis is None and not keepdims
        if is_whole and array.ndim == 2 and ord in (1, np.inf):
            abandon("the type of this norm depends on the layout", "use `np.linalg.norm`")
        call = partial(number_on_host, real) if is_whole else on_host(real, _norm_shape)
        return call(array, ord, axis, keepdims, check_finite)

    return norm


def _norm_vjp(back: Pullback, a: TracedArray, ord: Any, axis: Axes, *options: bool) -> None:
    # SciPy's norm of a vector does not overflow, and so its slope must not.
    unit = xp.where(back.y == 0, 1, back.y) if a.ndim == 1 else 1
    back.through(lambda a: xp.linalg.norm(a / unit, ord, axis, options[0]) * unit, a)


def _any_eigh(*args: object, subset_by_index: object = None, **options: Any) -> object:
    """A dummy is too small for a subset."""
    values = np.ones(1)
    return values if options.get("eigvals_only") else (values, np.ones((1, 1)))


_on_host = partial(scipy_function, "linalg")

RECORDS = (
    _on_host("eigh", _eigh, _eigh_vjp, _eigh_demands, model_of=_any_eigh),
    _on_host(
        "eigvalsh",
        _eigvalsh,
        _eigh_vjp,
        _eigh_demands,
        model_of=partial(_any_eigh, eigvals_only=True),
    ),
    _on_host("svd", _svd, _svd_vjp, any_sizes),
    _on_host("svdvals", _svdvals, _svd_vjp, any_sizes),
    _on_host("qr", _qr, _qr_vjp, any_sizes),
    _on_host("pinv", _pinv, _pinv_vjp, any_sizes),
    _on_host("pinvh", _pinvh, _pinvh_vjp, square),
    _on_host("lu_factor", _lu_factor, _lu_factor_vjp, any_sizes),
    Function("scipy.linalg.lu_solve", lower_for=_lu_solve, vjp=_lu_solve_vjp, demands=_lu_solvable),
    Function(row_order, demands=any_sizes),
    Function("scipy.linalg.lstsq", lower_for=_lstsq, vjp=_lstsq_vjp, demands=_same_rows),
    Function("scipy.linalg.norm", lower_for=_norm, vjp=_norm_vjp, demands=any_sizes),
)
