"""Elementwise functions that are no ufuncs, as a few ufuncs each."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.creation import array as new_array
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.parts import imag, real
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.legacy.hosted import hosted
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.dummies import probe
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.operands import as_array, as_operand, as_type, value_as
from anyshape._ops.lowering.out import write_out_exactly
from anyshape._ops.lowering.scalars import python_number
from anyshape._ops.lowering.views import copied
from anyshape._ops.statistics.reductions import all_true
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_weak

_EXACT_POWERS_OF_TEN = 22


def _round_shape(a: Operand, decimals: Any) -> Shape:
    return dims(a)


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> TracedArray:
    array, decimals = as_operand(a), operator.index(decimals)
    if array.dtype.kind in "iu" and decimals >= 0:
        # Whether this is a copy depends on NumPy's version.
        is_same = array.is_scalar or np.round(model := np.ones(1, array.dtype)) is model
        return write_out_exactly(array if is_same else copied(array, "K"), out)
    if array.dtype.char not in "fd" or abs(decimals) > _EXACT_POWERS_OF_TEN:
        return write_out_exactly(on_host(np.round, _round_shape)(array, decimals), out)
    if decimals == 0:
        return call(np.rint, array, out=out)
    scale = 10.0 ** abs(decimals)
    there, back = (np.multiply, np.divide)[:: 1 if decimals > 0 else -1]
    source = copied(array, "A") if array.ndim > 1 else array
    return write_out_exactly(call(back, call(np.rint, call(there, source, scale)), scale), out)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> TracedArray:
    result = new_array(x, copy=True if copy else None)
    if result.dtype.kind in "fc":
        limits = np.finfo(result.dtype)
        for part in (real(result), imag(result))[: 1 + (result.dtype.kind == "c")]:
            cleaned = part
            for found, given, usual in (
                (call(np.isnan, part), nan, 0.0),
                (part == np.inf, posinf, limits.max),
                (part == -np.inf, neginf, limits.min),
            ):
                proxy = value_as(usual if given is None else given, part.dtype)
                cleaned = where(found, TracedArray(proxy, part.dtype), cleaned)
            part.assign(cleaned.node)
    return result if result.ndim else result[()]


def _define_infinity(function: Any, infinity: float) -> None:
    @implements(function)
    def is_infinity(x: Any) -> TracedArray:
        probe(function, as_operand(x))
        return call(np.equal, x, np.float16(infinity))


_define_infinity(np.isposinf, np.inf)
_define_infinity(np.isneginf, -np.inf)


@implements(np.isclose)
def isclose(
    a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> TracedArray:
    a, b, rtol, atol = (x if is_weak(x) else as_operand(x) for x in (a, b, rtol, atol))
    if not all(is_weak(tolerance) and abs(tolerance) < np.inf for tolerance in (rtol, atol)):
        abandon("a tolerance is no finite Python number")
    b = b * 1.0 if is_weak(b) else as_type(b, np.result_type(b.dtype, 1.0))
    with ErrorState(invalid="ignore"):
        is_near = call(np.less_equal, abs(a - b), atol + rtol * abs(b)) & call(np.isfinite, b)
        result = is_near | call(np.equal, a, b)
    return result | call(np.isnan, a) & call(np.isnan, b) if equal_nan else result


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return python_number(all_true(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    left, right = as_array(a1), as_array(a2)
    return left.shape == right.shape and python_number(all_true(left == right))


@implements(np.sinc)
def sinc(x: Any) -> TracedArray:
    angle = np.pi * as_array(x)
    # Small enough that its sine is itself.
    angle = where(angle, angle, np.finfo(angle.dtype).eps)
    return call(np.sin, angle) / angle


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> TracedArray:
    array = as_array(z)
    radians = call(np.arctan2, imag(array) if array.dtype.kind == "c" else 0, real(array))
    return radians * (180 / np.pi) if deg else radians


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return imag(x) == 0


@implements(method="conj conjugate")
def _conjugate_method(a: TracedArray) -> TracedArray:
    return call(np.conjugate, a) if a.dtype.kind == "c" else a


@hosted(np.fix, model_of=np.trunc)
def _fix(x: Operand) -> Shape:
    """It is `trunc`, but for the warning that NumPy deprecates it with."""
    return dims(x)


RECORDS = ()
