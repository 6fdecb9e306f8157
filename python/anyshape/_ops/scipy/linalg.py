"""Linear algebra and distances."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Count, Operand, dims, first_result, on_host
from anyshape._ops.lowering.operands import as_array
from anyshape._ops.scipy.table import FUNCTIONS, SciPyFunction, require_plain, scipy_hosted
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned


def _solution(a: Operand, b: Operand) -> Shape:
    require_plain(a, b)
    if len(dims(a)) != 2 or len(dims(b)) > 2:
        abandon("a solver of SciPy is given a stack of matrices")
    return dims(b)


@scipy_hosted("linalg", "solve_triangular")
def _solve_triangular(
    a: Operand,
    b: Operand,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *,
    check_finite: Any = True,
) -> Shape:
    return _solution(a, b)


@scipy_hosted("linalg", "cholesky")
def _cholesky(a: Operand, lower: Any = False, *, check_finite: Any = True) -> Shape:
    return _solution(a, a)


def _cho_factor(real: SciPyFunction) -> SciPyFunction:
    """The flag beside the factor is an option, even where SciPy returns it as an array."""
    factor = on_host(real, _cholesky, adapter=first_result(real))

    def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> tuple[Any, Any]:
        flag = lower
        if type(model := real(np.ones((1, 1)), pinned(lower))[1]) is np.ndarray:
            flag = as_array(model)
            current().scope.flags[flag.node] = lower
        return factor(a, lower, check_finite=check_finite), flag

    return cho_factor


def _cho_solution(c: Operand, lower: Count, b: Operand, check_finite: Any) -> Shape:
    return _solution(c, b)


def _cho_solve(real: SciPyFunction) -> SciPyFunction:
    def unpacked(c: Any, lower: Any, b: Any, check_finite: Any) -> Any:
        return real((c, lower), b, check_finite=check_finite)

    solve = on_host(real, _cho_solution, adapter=unpacked)

    def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Any:
        c, lower = c_and_lower
        if type(lower) is TracedArray:
            lower = current().scope.flags.get(lower.node, lower)
        return solve(c, lower, b, check_finite)

    return cho_solve


FUNCTIONS["scipy.linalg", "cho_factor"] = _cho_factor
FUNCTIONS["scipy.linalg", "cho_solve"] = _cho_solve


@scipy_hosted("linalg", "solve")
def _solve(a: Operand, b: Operand, *, assume_a: Any = None, check_finite: Any = True) -> Shape:
    return _solution(a, b)


@scipy_hosted("linalg", "inv")
def _inv(a: Operand, *, check_finite: Any = True) -> Shape:
    return _solution(a, a)


@scipy_hosted("linalg", "expm")
def _expm(A: Operand) -> Shape:
    return _solution(A, A)


@scipy_hosted("spatial.distance", "cdist")
def _cdist(XA: Operand, XB: Operand, metric: Any = "euclidean") -> Shape:
    require_plain(XA, XB)
    return (dims(XA)[0], dims(XB)[0])


RECORDS = ()
