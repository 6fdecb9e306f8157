"""Elementwise functions that are not ufuncs, such as `real` and `isclose`, written as ufuncs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsIndex

from anyshape._base.originals import math, np
from anyshape._ops.arrays.creation import array as new_array
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import as_input, call
from anyshape._ops.lowering.arguments import ArrayLike, Out, Shape
from anyshape._ops.lowering.emulated import ComplexPart
from anyshape._ops.lowering.folding import folding
from anyshape._ops.lowering.host import host_write
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.operands import as_array, as_operand, as_type, constant, value_as
from anyshape._ops.lowering.out import write_out_exactly
from anyshape._ops.lowering.probing import probe
from anyshape._ops.lowering.scalars import python_number
from anyshape._ops.lowering.views import allocated, copied
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.names import elementwise_names, names_checked
from anyshape._ops.rules.vjp import Pullback, flat_vjp, with_vjp
from anyshape._ops.statistics.reductions import all_true
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_weak, weak_type
from anyshape._tracer.vocabulary import Lowering

_EXACT_POWERS_OF_TEN = 22
_SINC_SLOPE = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 11)]
"""The odd coefficients of the derivative of `sin(x) / x`, whose closed form cancels near 0."""


def _part(z: TracedArray, name: str) -> TracedArray:
    dtype = np.finfo(z.dtype).dtype

    def fetch() -> TracedArray:
        if name == "real":
            return TracedArray(build().cast(z.node, dtype, "K"), dtype, is_scalar=z.is_scalar)
        return TracedArray(build().map(name, [z.node], dtype), dtype, is_scalar=z.is_scalar)

    def set_part(view: TracedArray, part: TracedArray) -> None:
        host_write(setattr, view, name, part)

    return fetch() if z.is_scalar else ComplexPart(z, name, fetch, set_part).whole()


def real(val: ArrayLike) -> Any:
    if is_weak(val):
        return val.real if weak_type(val) is complex else val
    array = as_operand(val)
    return _part(array, "real") if array.dtype.kind == "c" else array


def imag(val: ArrayLike) -> Any:
    if is_weak(val):
        return val.imag if weak_type(val) is complex else (weak_type(val) or int)()
    array = as_operand(val)
    if array.dtype.kind == "c":
        return _part(array, "imag")
    if array.is_scalar:
        return array.dtype.type()
    nothing = allocated(array.shape, array.dtype, "A", [array])
    nothing[...] = False
    return nothing.viewed(nothing.node, is_writable=False)


def iscomplex(x: ArrayLike) -> Any:
    array = as_operand(x)
    if array.dtype.kind == "c":
        return imag(array) != 0
    if not array.ndim:
        return constant(np.False_)
    nowhere = allocated(array.shape, np.dtype(bool))
    nowhere[...] = False
    return nowhere


def _round_shape(x: Operand, decimals: int) -> Shape:
    return dims(x)


def round_(a: ArrayLike, decimals: SupportsIndex = 0, out: Out = None) -> TracedArray:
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


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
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
                filler = value_as(usual if given is None else given, part.dtype)
                cleaned = where(found, TracedArray(filler, part.dtype), cleaned)
            part.assign(cleaned.node)
    return result if result.ndim else result[()]


def _is_infinity(function: Lowering, x: ArrayLike) -> TracedArray:
    probe(function, as_operand(x))
    return call(np.equal, x, np.float16(np.inf if function is np.isposinf else -np.inf))


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> TracedArray:
    inputs: list[Any] = [as_input(a), as_input(b)]
    x, y = inputs
    if not all(is_weak(tolerance) and abs(tolerance) < np.inf for tolerance in (rtol, atol)):
        abandon("a tolerance is no finite Python number")
    y = as_type(y, np.result_type(y.dtype, 1.0)) if type(y) is TracedArray else y * 1.0
    with ErrorState(invalid="ignore"):
        is_near = call(np.less_equal, abs(x - y), atol + rtol * abs(y)) & call(np.isfinite, y)
        result = is_near | call(np.equal, x, y)
    return result | call(np.isnan, x) & call(np.isnan, y) if equal_nan else result


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> TracedNumber:
    return python_number(all_true(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: ArrayLike, a2: ArrayLike) -> bool | TracedNumber:
    left, right = as_array(a1), as_array(a2)
    is_alike = left.ndim == right.ndim and left.shape == right.shape
    return is_alike and python_number(all_true(left == right))


def sinc(x: ArrayLike) -> TracedArray:
    angle = np.pi * as_array(x)
    # Zero becomes a number so small that its sine is itself.
    nonzero = where(angle, angle, np.finfo(angle.dtype).eps)
    return with_vjp(call(np.sin, nonzero) / nonzero, _sinc_vjp, angle)


def _sinc_vjp(back: Pullback, angle: TracedArray) -> None:
    is_small, series = abs(angle) < 1, _SINC_SLOPE[-1] * angle
    for coefficient in _SINC_SLOPE[-2::-1]:
        series = (series * angle + coefficient) * angle
    closed = (call(np.cos, angle) - back.y) / where(is_small, 1, angle)
    back.add(angle, back.g * where(is_small, series, closed))


def angle(z: ArrayLike, deg: bool = False) -> TracedArray:
    array = as_array(z)
    radians = call(np.arctan2, imag(array) if array.dtype.kind == "c" else 0, real(array))
    return radians * (180 / np.pi) if deg else radians


def _fix_shape(x: Operand) -> Shape:
    return dims(x)


def _set_part(part: Lowering) -> Callable[[TracedArray, object], None]:
    return lambda a, value: operator.setitem(part(a), ..., value)


_elementwise = partial(Function, names=elementwise_names)

RECORDS = (
    _elementwise(np.real, lower=real, attribute="real", setter=_set_part(real)),
    _elementwise(np.imag, lower=imag, attribute="imag", setter=_set_part(imag)),
    _elementwise(
        np.round,
        np.around,
        lower=round_,
        method="round",
        vjp=flat_vjp,
        is_holomorphic=True,
        demands=any_sizes,
    ),
    _elementwise(np.nan_to_num, lower=nan_to_num),
    _elementwise(np.isposinf, np.isneginf, lower_for=lambda real: partial(_is_infinity, real)),
    _elementwise(np.isclose, lower=folding(np.isclose, isclose)),
    _elementwise(np.sinc, lower=sinc),
    _elementwise(np.angle, lower=angle),
    _elementwise(np.isreal, lower=lambda x: imag(x) == 0),
    _elementwise(np.iscomplex, lower=iscomplex),
    _elementwise(np.i0, np.real_if_close),
    # `trunc` gives the dtype, since newer versions of NumPy warn that `fix` is deprecated.
    HostFunction(
        np.fix,
        result=_fix_shape,
        model_of=np.trunc,
        vjp=flat_vjp,
        demands=any_sizes,
        names=elementwise_names,
    ),
    Function(np.allclose, lower=folding(np.allclose, allclose), names=names_checked),
    Function(np.array_equal, lower=folding(np.array_equal, array_equal), names=names_checked),
    Function(np.array_equiv, names=names_checked),
    Function(
        method="conj conjugate", lower=lambda a: call(np.conjugate, a) if a.dtype.kind == "c" else a
    ),
)
