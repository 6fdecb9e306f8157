"""The real and imaginary parts of an array."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._numpy.host import host_write
from anyshape._numpy.mirrors import Part
from anyshape._numpy.operands import WEAK, as_operand
from anyshape._numpy.windows import allocated
from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.context import build
from anyshape._trace.vocabulary import SETTERS, implements


def _part(z: TracedArray, name: str) -> TracedArray:
    dtype = np.finfo(z.dtype).dtype

    def fetch() -> TracedArray:
        builder = build()
        node = (
            builder.cast(z.node, dtype, "K")
            if name == "real"
            else builder.map(name, [z.node], dtype)
        )
        return TracedArray(node, dtype, is_scalar=z.is_scalar)

    def set_part(view: TracedArray, part: TracedArray) -> None:
        host_write(setattr, view, name, part)

    return fetch() if z.is_scalar else Part(z, name, fetch, set_part).whole()


@implements(np.real, attribute="real")
def real(val: Any) -> Any:
    if type(val) in WEAK:
        return val.real if WEAK[type(val)] is complex else val
    array = as_operand(val)
    return _part(array, "real") if array.dtype.kind == "c" else array


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Any:
    if type(val) in WEAK:
        return val.imag if WEAK[type(val)] is complex else WEAK[type(val)]()
    array = as_operand(val)
    if array.dtype.kind == "c":
        return _part(array, "imag")
    if array.is_scalar:
        return array.dtype.type()
    nothing = allocated(array.shape, array.dtype, "A", [array])
    nothing[...] = False
    return nothing.viewed(nothing.node, is_writable=False)


SETTERS["real"] = lambda a, value: operator.setitem(real(a), ..., value)
SETTERS["imag"] = lambda a, value: operator.setitem(imag(a), ..., value)
