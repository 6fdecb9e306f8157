"""Python numbers that the host works out on each call, so that their inputs are not pinned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._numpy import known
from anyshape._numpy.host import Result, host_call
from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.data_numbers import ComplexOfData, EitherFloat, FloatOfData


def _scalar(kind: type, function: Callable[..., Any], numbers: tuple[Any, ...]) -> TracedArray:
    given = [FloatOfData(x.scalar) if type(x) is EitherFloat else x for x in numbers]
    (scalar,) = host_call(function, given, {}, [Result(np.dtype(kind), (), True)])
    scalar.known = known.of_call(function, given)
    return scalar


def float_on_host(function: Callable[..., Any], *numbers: Any) -> FloatOfData:
    """`function(*numbers)`, which is a float unless it raises."""
    return FloatOfData(_scalar(float, function, numbers))


def complex_on_host(function: Callable[..., Any], *numbers: Any) -> ComplexOfData:
    """`function(*numbers)`, which is complex unless it raises."""
    return ComplexOfData(_scalar(complex, function, numbers))
