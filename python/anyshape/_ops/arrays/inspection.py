"""Asking about arrays and dtypes."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import size_of
from anyshape._ops.legacy.tables import ATTRIBUTES, allow, implements
from anyshape._ops.lowering.dummies import dummy
from anyshape._ops.lowering.operands import as_operand, axis_of, is_sequence
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.proxy import TypeProxy

for _kind in (
    *(np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger),
    *(np.inexact, np.floating, np.complexfloating, np.s_, np.index_exp, np.linalg.LinAlgError),
):
    allow(_kind, _kind)

ATTRIBUTES["itemsize"] = lambda a: a.dtype.itemsize
ATTRIBUTES["nbytes"] = lambda a: a.dtype.itemsize * size_of(a)


@implements(np.shape)
def shape(a: Any) -> tuple[Size, ...]:
    return as_operand(a).shape


@implements(np.ndim)
def ndim(a: Any) -> int:
    return as_operand(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Size:
    a = as_operand(a)
    return size_of(a) if axis is None else a.shape[axis_of(axis, a.ndim)]


def _on_dummies(real: Any) -> Any:
    """A function whose answer depends on no size and no element."""

    def function(*args: Any, **kwargs: Any) -> Any:
        for arg in (*args, *kwargs.values()):
            if issubclass(type(arg), GuardedProxy):
                GuardedProxy._refuse(arg)
        args = tuple(tuple(map(dummy, arg)) if type(arg) is tuple else dummy(arg) for arg in args)
        return real(*args, **{name: dummy(value) for name, value in kwargs.items()})

    return function


for _real in (
    np.issubdtype,
    np.isdtype,
    np.result_type,
    np.promote_types,
    np.can_cast,
    np.isscalar,
    np.iscomplexobj,
    np.isrealobj,
):
    implements(_real)(_on_dummies(_real))
for _class in (np.finfo, np.iinfo):
    allow(_class, TypeProxy(_class, _on_dummies(_class)))


def _dtype(spec: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_sequence(spec):
        abandon("a dtype with fields or a shape is not supported")
    return _on_dummies(np.dtype)(spec, *args, **kwargs)


allow(np.dtype, TypeProxy(np.dtype, _dtype))


RECORDS = ()
