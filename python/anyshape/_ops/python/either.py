"""Numbers such as `max(x[i], 0.0)`, which is a NumPy scalar or a Python number as the data has it.

Each operation on one is done both as NumPy and as Python would, and the data picks between them.
"""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import FLOAT64, INT64, as_operand, as_type, fits
from anyshape._ops.lowering.scalars import float_on_host
from anyshape._tracer.trace import here
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Either,
    TracedNumber,
    either_of,
    is_in_graph,
    is_int,
    is_symbolic,
    is_weak,
    refuse_either,
    scalar_of,
)
from anyshape._tracer.values.symbolic import is_nonzero

_Scalar: TypeAlias = TracedArray | TracedNumber | float | np.generic


def _is_numpy(number: _Scalar) -> Any:
    """Whether `number` is a NumPy scalar: a bool, or one that depends on data."""
    either = either_of(number)
    return either.is_numpy if either else not (is_weak(number) or type(number) is bool)


def _dtype(a: _Scalar, b: _Scalar) -> DType:
    """The one dtype that these have where they are NumPy's."""
    sides: list[Any] = [either_of(x) or x for x in (a, b) if _is_numpy(x) is not False]
    dtypes = {side.dtype for side in sides} or {FLOAT64}
    dtype: DType = dtypes.pop()
    if dtypes or dtype.char not in "fd":
        refuse_either()
    return dtype


def _wide(number: _Scalar) -> TracedArray:
    return as_type(as_operand(scalar_of(number)), FLOAT64)


def _both_ways(ufunc: np.ufunc, a: _Scalar, b: _Scalar, is_numpy: TracedArray) -> TracedArray:
    """NumPy's scalars round to their own dtype, and warn. Python's floats do neither."""
    narrow = (as_type(where(is_numpy, _wide(x), 1.0), _dtype(a, b)) for x in (a, b))
    numpys = call(ufunc, *narrow)
    with ErrorState(all="ignore"):
        pythons = call(ufunc, _wide(a), _wide(b))
    return where(is_numpy, numpys, pythons)[()]


def _either(
    value: TracedArray, is_numpy: TracedArray, dtype: DType, may_be_int: bool = False
) -> TracedNumber:
    return TracedNumber.of_scalar(value, either=Either(is_numpy, dtype, may_be_int, here()))


def arithmetic(ufunc: np.ufunc, a: _Scalar, b: _Scalar) -> TracedNumber:
    """`a + b` and its like, where one is a float of either type and one is sure to be no int."""
    is_numpy = _is_numpy(a) | _is_numpy(b)
    if ufunc is np.divide and not is_nonzero(b):
        # Only for the error that Python raises.
        divisor = TracedNumber.of_scalar(where(is_numpy, 1.0, _wide(b))[()])
        float_on_host(operator.truediv, 0.0, divisor)
    return _either(_both_ways(ufunc, a, b, is_numpy), is_numpy, _dtype(a, b))


def _is_int64(number: _Scalar) -> bool:
    """Whether `number` is an `np.int64`, or an int that one can hold."""
    if is_symbolic(number) or type(number) is int:
        return is_int(number) and fits(number, INT64)
    return getattr(scalar_of(number), "dtype", None) == INT64


def pick(beats: np.ufunc, a: _Scalar, b: _Scalar) -> TracedNumber:
    """`b if beats(b, a) else a`, for numbers of different types."""
    if _is_int64(a) and _is_int64(b):
        wins = call(beats, scalar_of(b), scalar_of(a))
        picked, is_numpy = (where(wins, part(b), part(a))[()] for part in (scalar_of, _is_numpy))
        return _either(picked, is_numpy, INT64)
    for x in (a, b):
        is_exact = abs(x) < 2**53 if is_int(x) else not (is_in_graph(x) and x.kind is int)
        if type(x) is bool or not is_exact:
            refuse_either()
    if (dtype := _dtype(a, b)) == FLOAT64:
        wins = call(beats, _wide(b), _wide(a))
    else:
        wins = _both_ways(beats, b, a, _is_numpy(a) | _is_numpy(b))
    picked, is_numpy = (where(wins, part(b), part(a))[()] for part in (_wide, _is_numpy))
    may_be_int = any(is_int(x) or ((e := either_of(x)) and e.may_be_int) for x in (a, b))
    return _either(picked, is_numpy, dtype, may_be_int)
