"""The functions of SciPy that are no ufuncs. They are known by name, so it is never imported."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from anyshape._numpy.errstate import ErrorState
from anyshape._numpy.hosted.shapes import refuse_empty
from anyshape._numpy.hosting import Count, Operand, Shape, dims, on_host
from anyshape._numpy.operands import FLOAT64, as_array, as_operand, as_type, axes_of
from anyshape._numpy.reductions import largest, total
from anyshape._numpy.selection import where
from anyshape._numpy.shapes import squeeze
from anyshape._numpy.ufuncs import call
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, current
from anyshape._trace.numbers import pinned
from anyshape._trace.vocabulary import FAMILIES, TracedFunction

Function = Callable[..., Any]

FUNCTIONS: dict[tuple[str, str], Callable[[Function], Function]] = {}
"""For a public module and a name in it: gives the traced form of the real function."""


def _stand_in(real: types.FunctionType) -> TracedFunction | None:
    if not str(real.__module__).startswith("scipy."):
        return None
    for (module, name), make in FUNCTIONS.items():
        if name == real.__name__ and getattr(sys.modules.get(module), name, None) is real:
            return TracedFunction(types.FunctionType, name, make(real))
    return None


FAMILIES[types.FunctionType] = _stand_in


def _fused(function: Function) -> None:
    FUNCTIONS["scipy.special", function.__name__] = lambda real: function


def _hosted(module: str, names: str) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        for name in names.split():
            FUNCTIONS[f"scipy.{module}", name] = lambda real: on_host(real, rule)
        return rule

    return register


def _floats(x: Any) -> TracedArray:
    array = as_array(x)
    if array.dtype.char not in "fd" or not array.ndim:
        abandon("a function of SciPy is given other than an array of `float32` or `float64`")
    return array


@_fused
def softmax(x: Any, axis: Any = None) -> TracedArray:
    array = _floats(x)
    powers = call(np.exp, array - largest(array, axis, keepdims=True))
    return powers / total(powers, axis, keepdims=True)


@_fused
def log_softmax(x: Any, axis: Any = None) -> TracedArray:
    array = _floats(x)
    top = largest(array, axis, keepdims=True)
    shifted = array - where(call(np.isfinite, top), top, 0)
    powers = call(np.exp, shifted)
    with ErrorState(divide="ignore"):
        scale = call(np.log, total(powers, axis, keepdims=True))
    return call(np.subtract, shifted, scale)


@_fused
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> TracedArray:
    array = _floats(a)
    refuse_empty(array)
    top = largest(array, axis, keepdims=True)
    with ErrorState(divide="ignore", invalid="ignore"):
        # The largest terms are kept apart, so that the rest are not rounded away against them.
        is_top = call(np.equal, array, top)
        ties = total(as_type(is_top, array.dtype), axis, keepdims=True)
        rest = total(call(np.exp, where(is_top, -np.inf, array - top)), axis, keepdims=True)
        if current().on_host_call:
            # This is 0, but gives the ties their curvature in a second derivative.
            gaps = where(is_top & call(np.isfinite, top), call(np.expm1, array - top), 0)
            rest = rest + total(gaps, axis, keepdims=True)
        result = call(np.log1p, rest / ties) + call(np.log, ties) + top
    return result if keepdims else squeeze(result, axes_of(axis, array.ndim))[()]


def _plain(*operands: Operand) -> None:
    """SciPy's dtypes and shapes have many special cases, and none is among these operands."""
    for operand in operands:
        refuse_empty(operand)
        if as_operand(operand).dtype != FLOAT64 or len(dims(operand)) not in (1, 2, 3):
            abandon("a function of SciPy is given other than `float64` of one to three dimensions")


def _solution(a: Operand, b: Operand) -> Shape:
    _plain(a, b)
    if len(dims(a)) != 2 or len(dims(b)) > 2:
        abandon("a solver of SciPy is given a stack of matrices")
    return dims(b)


@_hosted("linalg", "solve_triangular")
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


@_hosted("linalg", "cholesky")
def _cholesky(a: Operand, lower: Any = False, *, check_finite: Any = True) -> Shape:
    return _solution(a, a)


def _cho_factor(real: Function) -> Function:
    """The flag beside the factor is an option, even where SciPy returns it as an array."""
    factor = on_host(wraps(real)(lambda *args, **kwargs: real(*args, **kwargs)[0]), _cholesky)

    def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> tuple[Any, Any]:
        flag = lower
        if type(model := real(np.ones((1, 1)), pinned(lower))[1]) is np.ndarray:
            flag = as_array(model)
            current().memo["lower", flag.node] = lower
        return factor(a, lower, check_finite=check_finite), flag

    return cho_factor


def _cho_solution(c: Operand, lower: Count, b: Operand, check_finite: Any) -> Shape:
    return _solution(c, b)


def _cho_solve(real: Function) -> Function:
    unpacked = wraps(real)(lambda c, lower, b, check: real((c, lower), b, check_finite=check))
    solve = on_host(unpacked, _cho_solution)

    def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Any:
        c, lower = c_and_lower
        if type(lower) is TracedArray:
            lower = current().memo.get(("lower", lower.node), lower)
        return solve(c, lower, b, check_finite)

    return cho_solve


FUNCTIONS["scipy.linalg", "cho_factor"] = _cho_factor
FUNCTIONS["scipy.linalg", "cho_solve"] = _cho_solve


@_hosted("linalg", "expm")
def _expm(A: Operand) -> Shape:
    return _solution(A, A)


def _filtered(image: Operand) -> Shape:
    _plain(image)
    return dims(image)


@_hosted("ndimage", "gaussian_filter")
def _gaussian_filter(
    input: Operand, sigma: Count, order: Any = 0, *, mode: Any = "reflect", cval: Count = 0.0
) -> Shape:
    return _filtered(input)


@_hosted("ndimage", "uniform_filter median_filter maximum_filter minimum_filter")
def _box_filter(input: Operand, size: Count, *, mode: Any = "reflect", cval: Count = 0.0) -> Shape:
    return _filtered(input)


@_hosted("ndimage", "convolve correlate")
def _convolve(
    input: Operand, weights: Operand, *, mode: Any = "reflect", cval: Count = 0.0
) -> Shape:
    return _filtered(input)


@_hosted("signal", "lfilter")
def _lfilter(b: Operand, a: Operand, x: Operand, axis: Any = -1) -> Shape:
    _plain(b, x)
    return dims(x)


@_hosted("spatial.distance", "cdist")
def _cdist(XA: Operand, XB: Operand, metric: Any = "euclidean") -> Shape:
    _plain(XA, XB)
    return (dims(XA)[0], dims(XB)[0])
