"""Named arrays in a trace, where a real `NamedArray` holds a proxy.

The rules for names therefore run once, while tracing. Each later call only guards the names of the
arguments, and puts names on the results.
"""

from __future__ import annotations

from anyshape._base.names.operands import stripped, with_names
from anyshape._base.originals import np
from anyshape._named.array import NamedArray, Names, named, named_as
from anyshape._ops.records import Function, Instances, Value
from anyshape._tracer.sandbox.guards import GuardBuilder, Source
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.trace import proxy_of


def _named(array: object, names: Names) -> NamedArray:
    if type(array) is NamedArray:
        return named(array, names)
    return named_as(proxy_of(np.asarray)(stripped(array)), array, names)


def _admit(guards: GuardBuilder, source: Source) -> object:
    guards.check("has_type", source, NamedArray)
    array, names = source.value._array, source.value._names
    guards.check("equals", guards.fetch("attribute", source, names, source.label, "_names"), names)
    data = guards.fetch("attribute", source, array, source.label, "_array")
    # A scalar has no sizes to fix, and as a static value it would get no proxy.
    data.is_static &= bool(names)
    if issubclass(type(proxy := guards.admit(data)), GuardedProxy):
        GuardedProxy._refuse(proxy)
    return with_names(NamedArray, proxy, names)


RECORDS = (
    Function(named, lower=_named),
    Value(NamedArray),
    Instances(NamedArray, admit=lambda guards, source: guards.shared(source, _admit)),
)
