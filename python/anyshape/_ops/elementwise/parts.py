"""The real and imaginary parts of an array."""

from __future__ import annotations

import operator
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import SETTERS, implements
from anyshape._ops.lowering.emulated import ComplexPart
from anyshape._ops.lowering.host import host_write
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import allocated
from anyshape._tracer.trace import build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_weak, weak_type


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

    return fetch() if z.is_scalar else ComplexPart(z, name, fetch, set_part).whole()


@implements(np.real, attribute="real")
def real(val: Any) -> Any:
    if is_weak(val):
        return val.real if weak_type(val) is complex else val
    array = as_operand(val)
    return _part(array, "real") if array.dtype.kind == "c" else array


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Any:
    if is_weak(val):
        return val.imag if weak_type(val) is complex else weak_type(val)()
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


RECORDS = ()
