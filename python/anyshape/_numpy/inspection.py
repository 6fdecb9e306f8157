"""Asking about arrays and dtypes."""

from __future__ import annotations

from typing import Any

from anyshape._numpy.operands import as_operand, axis_of, is_sequence
from anyshape._numpy.shapes import size_of
from anyshape._numpy.specimens import specimen
from anyshape._originals import np
from anyshape._trace.context import abandon
from anyshape._trace.numbers import Size
from anyshape._trace.outside import Outside
from anyshape._trace.stand_in import TypeStandIn
from anyshape._trace.vocabulary import ATTRIBUTES, allow, implements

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


def _on_specimens(real: Any) -> Any:
    """A function whose answer depends on no size and no element."""

    def function(*args: Any, **kwargs: Any) -> Any:
        for arg in (*args, *kwargs.values()):
            if issubclass(type(arg), Outside):
                Outside._refuse(arg)
        args = tuple(
            tuple(map(specimen, arg)) if type(arg) is tuple else specimen(arg) for arg in args
        )
        return real(*args, **{name: specimen(value) for name, value in kwargs.items()})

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
    implements(_real)(_on_specimens(_real))
for _class in (np.finfo, np.iinfo):
    allow(_class, TypeStandIn(_class, _on_specimens(_class)))


def _dtype(spec: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_sequence(spec):
        abandon("a dtype with fields or a shape is not supported")
    return _on_specimens(np.dtype)(spec, *args, **kwargs)


allow(np.dtype, TypeStandIn(np.dtype, _dtype))
