"""Numbers such as `max(x[i], 0.0)`, whose type depends on the data.

Each operation on one is done both as NumPy and as Python would, and the data picks between them.
"""

from __future__ import annotations

import operator
from typing import Any

from anyshape._numpy.errstate import ErrorState
from anyshape._numpy.operands import FLOAT64, INT64, WEAK, DType, as_operand, as_type, fits
from anyshape._numpy.scalars import float_on_host
from anyshape._numpy.selection import where
from anyshape._numpy.ufuncs import call
from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.data_numbers import (
    Either,
    EitherFloat,
    EitherInt,
    FloatOfData,
    IntOfData,
    held,
    refuse_extremum,
)
from anyshape._trace.numbers import TracedInt, is_int, is_nonzero


def _is_numpy(number: Any) -> Any:
    """Whether `number` is a NumPy scalar: a bool, or one that depends on data."""
    return number.is_numpy if isinstance(number, Either) else type(number) not in (*WEAK, bool)


def _dtype(a: Any, b: Any) -> DType:
    """The one dtype that these have where they are NumPy's."""
    sides = [x for x in (a, b) if _is_numpy(x) is not False]
    dtypes = {x.numpy_dtype if type(x) is EitherFloat else x.dtype for x in sides} or {FLOAT64}
    dtype: DType = dtypes.pop()
    if dtypes or dtype.char not in "fd":
        refuse_extremum()
    return dtype


def _wide(number: Any) -> TracedArray:
    return as_type(as_operand(held(number)), FLOAT64)


def _both_ways(ufunc: np.ufunc, a: Any, b: Any, is_numpy: Any) -> TracedArray:
    """NumPy's scalars round to their own dtype, and warn. Python's floats do neither."""
    narrow = (as_type(where(is_numpy, _wide(x), 1.0), _dtype(a, b)) for x in (a, b))
    numpys = call(ufunc, *narrow)
    with ErrorState(all="ignore"):
        pythons = call(ufunc, _wide(a), _wide(b))
    return where(is_numpy, numpys, pythons)[()]


def arithmetic(ufunc: np.ufunc, a: Any, b: Any) -> EitherFloat:
    """`a + b` and its like, where one is an `EitherFloat` and one is sure to be no int."""
    is_numpy = _is_numpy(a) | _is_numpy(b)
    if ufunc is np.divide and not is_nonzero(b):
        # Only for the error that Python raises.
        float_on_host(operator.truediv, 0.0, FloatOfData(where(is_numpy, 1.0, _wide(b))[()]))
    return EitherFloat(_both_ways(ufunc, a, b, is_numpy), is_numpy, _dtype(a, b), may_be_int=False)


def _is_int64(number: Any) -> bool:
    """Whether `number` is an `np.int64`, or an int that one can hold."""
    if type(number) is int:
        return fits(number, INT64)
    return type(number) is TracedInt or getattr(held(number), "dtype", None) == INT64


def extremum(beats: np.ufunc, a: Any, b: Any) -> Either:
    """`b if beats(b, a) else a`, for numbers of different types."""
    if _is_int64(a) and _is_int64(b):
        is_second = call(beats, held(b), held(a))
        picked, is_numpy = (where(is_second, part(b), part(a))[()] for part in (held, _is_numpy))
        return EitherInt(picked, is_numpy, INT64)
    if any(
        type(x) in (IntOfData, EitherInt, bool) or (is_int(x) and abs(x) >= 2**53) for x in (a, b)
    ):
        refuse_extremum()
    if (dtype := _dtype(a, b)) == FLOAT64:
        is_second = call(beats, _wide(b), _wide(a))
    else:
        is_second = _both_ways(beats, b, a, _is_numpy(a) | _is_numpy(b))
    picked, is_numpy = (where(is_second, part(b), part(a))[()] for part in (_wide, _is_numpy))
    may_be_int = any(is_int(x) or (type(x) is EitherFloat and x.may_be_int) for x in (a, b))
    return EitherFloat(picked, is_numpy, dtype, may_be_int=may_be_int)
