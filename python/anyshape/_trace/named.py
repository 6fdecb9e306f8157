"""Named arrays in a trace, where a real `NamedArray` holds a stand-in.

So its rules run once, while tracing. What is left for each call is a check that the arguments'
names are the same, and putting the results' names on.
"""

from __future__ import annotations

from typing import Any

from anyshape._core import DimNames
from anyshape._named import NamedArray, named
from anyshape._named.array import named_as
from anyshape._named.operands import TRACERS, attached, stripped
from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, current
from anyshape._trace.gate import Gate, Read
from anyshape._trace.outside import Outside
from anyshape._trace.vocabulary import allow, implements, traced


class _Tracer:
    def counterpart(self, function: Any) -> Any:
        if (stand_in := traced(function)) is None:
            abandon(f"`{function.__name__}` is not a function that can be compiled")
        return stand_in

    def label(self, array: TracedArray, names: DimNames) -> None:
        current().builder.name_dims(array.node, names)


TRACERS[TracedArray] = _Tracer()
allow(NamedArray, NamedArray)


@implements(named)
def _named(array: Any, names: Any) -> NamedArray:
    if type(array) is NamedArray:
        return named(array, names)
    return named_as(traced(np.asarray)(stripped(array)), array, names)


def admit_named(gate: Gate, read: Read) -> Any:
    """The gate's rule for a named array."""

    def make(gate: Gate, read: Read) -> Any:
        gate.check("has_type", read, NamedArray)
        array, names = read.value._array, read.value._names
        gate.check("equals", gate.fetch("attribute", read, names, read.label, "_names"), names)
        data = gate.fetch("attribute", read, array, read.label, "_array")
        # A static scalar would be let in as itself, and it has no sizes to fix.
        data.is_static &= bool(names)
        if issubclass(type(stand_in := gate.admit(data)), Outside):
            Outside._refuse(stand_in)
        return attached(NamedArray, stand_in, names)

    return gate.shared(read, make)
