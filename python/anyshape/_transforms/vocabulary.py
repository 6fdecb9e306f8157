"""All that traced code may call: the library functions, and anyshape's own."""

from __future__ import annotations

import functools

from anyshape._base.contracts.annotations import ArrayAnnotation, Family
from anyshape._base.contracts.trees import TreeAnnotation
from anyshape._named import tracing as named
from anyshape._ops import REGISTRY
from anyshape._ops.records import Function, Instances
from anyshape._ops.registry import Registry
from anyshape._tracer import recording
from anyshape._tracer.sandbox.contracts import FamilyProxy
from anyshape._tracer.sandbox.guards import by_identity
from anyshape._transforms.derivatives import custom_tracing
from anyshape._transforms.derivatives import tracing as derivatives
from anyshape._transforms.jit import jit


def _traced_jit(fn: object, *, static: object = (), strict: object = False) -> object:
    """A function that is compiled inside a trace, as in `grad(jit(f))`, is just a part of it."""
    return fn


VOCABULARY = Registry(
    [
        *REGISTRY.records,
        *named.RECORDS,
        *derivatives.RECORDS,
        *custom_tracing.RECORDS,
        Function(jit, lower=_traced_jit),
        Instances(Family, proxy=FamilyProxy),
        Instances(ArrayAnnotation, admit=by_identity),
        Instances(TreeAnnotation, proxy=lambda annotation: annotation),
    ]
)

record = functools.partial(recording.record, VOCABULARY)
"""Traces a call."""
