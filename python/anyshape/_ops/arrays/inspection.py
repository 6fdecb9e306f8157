"""Asking about arrays and dtypes, and the functions that print or save an array."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import size_of
from anyshape._ops.lowering.arguments import ArrayLike, Axis
from anyshape._ops.lowering.operands import as_operand, axis_of, is_sequence
from anyshape._ops.lowering.probing import probe
from anyshape._ops.records import Function, Value
from anyshape._ops.rules.names import unnamed, unnamed_along_axis
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.sandbox.special import defines
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.proxy import TypeProxy, describe, real_type


def _size(a: ArrayLike, axis: Axis | None = None) -> Size:
    a = as_operand(a)
    return size_of(a) if axis is None else a.shape[axis_of(axis, a.ndim)]


def _on_dummies(real: Callable[..., object]) -> Callable[..., object]:
    """The traced form of a function whose answer depends on no size and no element."""

    def function(*args: Any, **kwargs: Any) -> object:
        for arg in (*args, *kwargs.values()):
            if issubclass(type(arg), GuardedProxy):
                GuardedProxy._refuse(arg)
        return probe(real, *args, **kwargs)

    return function


def _dtype(spec: object, /, *args: object, **kwargs: object) -> object:
    if is_sequence(spec):
        abandon("a dtype with fields or a shape is not supported")
    return _on_dummies(np.dtype)(spec, *args, **kwargs)


def _is_sparse(x: object) -> bool:
    sparse = sys.modules["scipy.sparse"]
    return issubclass(real_type(x), (sparse.sparray, sparse.spmatrix))


def _operands(*arrays: object) -> None: ...


def _iterable(y: object) -> bool:
    if type(y) is TracedArray:
        return y.ndim > 0
    kind = real_type(y)
    if kind.__module__ != "builtins" and not issubclass(kind, np.number | np.bool_):
        abandon(f"`np.iterable` is given {describe(y)}")
    return defines(kind, "__iter__")


RECORDS = (
    Function(np.iterable, lower=_iterable),
    Function(np.shape, lower=lambda a: as_operand(a).shape, names=unnamed),
    Function(np.ndim, lower=lambda a: as_operand(a).ndim, names=unnamed),
    Function(np.size, lower=_size, names=unnamed_along_axis),
    Function(attribute="size", lower=size_of),
    Function(attribute="itemsize", lower=lambda a: a.dtype.itemsize),
    Function(attribute="nbytes", lower=lambda a: a.dtype.itemsize * size_of(a)),
    Function(np.issubdtype, np.isdtype, np.promote_types, np.isscalar, lower_for=_on_dummies),
    Function(np.iscomplexobj, np.isrealobj, lower_for=_on_dummies, names=unnamed),
    Function(
        np.result_type, np.can_cast, lower_for=_on_dummies, names=unnamed, parameters=_operands
    ),
    Function("scipy.sparse.issparse", lower=_is_sparse),
    Value(np.finfo, np.iinfo, proxy=lambda real: TypeProxy(real, _on_dummies(real))),
    Value(np.dtype, proxy=lambda real: TypeProxy(real, _dtype)),
    Value(np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger, np.inexact),
    Value(np.floating, np.complexfloating, np.s_, np.index_exp, np.linalg.LinAlgError),
    # These are never traced, but take a `NamedArray`.
    Function(np.shares_memory, np.may_share_memory, names=unnamed, parameters=_operands),
    Function(np.array2string, np.array_repr, np.array_str, names=unnamed),
    Function(np.save, np.savetxt, np.savez, np.savez_compressed, names=unnamed),
)
