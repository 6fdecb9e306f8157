"""Choosing between values element by element: `where`, `select` and `clip`."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.dummies import probe
from anyshape._ops.lowering.host import host_write
from anyshape._ops.lowering.operands import BOOL, as_array, as_operand, dtype_of, fits, value_as
from anyshape._ops.lowering.releases import CLIP_PREFERS_BOUND
from anyshape._ops.lowering.sweeps import may_sweep, note_no_pass, passes_of
from anyshape._ops.lowering.views import copied
from anyshape._tracer.trace import abandon, build, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int, is_weak

_UNSET: Any = object()


@implements(np.where)
def _where(condition: Any, /, *sides: Any) -> Any:
    return where(condition, *sides) if sides else proxy_of(np.nonzero)(as_operand(condition))


def where(condition: Any, x: Any, y: Any, /) -> TracedArray:
    x, y = (side if is_weak(side) else as_operand(side) for side in (x, y))
    dtype = dtype_of(probe(np.where, True, x, y).dtype)
    nodes = [value_as(as_operand(condition), BOOL), value_as(x, dtype), value_as(y, dtype)]
    return TracedArray(build().map("where", nodes, dtype), dtype)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> TracedArray:
    conditions = [as_operand(condition) for condition in condlist]
    *choices, default = (x if is_weak(x) else as_operand(x) for x in (*choicelist, default))
    dtype = dtype_of(probe(np.select, conditions, choices, default).dtype)
    node = value_as(default, dtype)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        node = build().map("where", [condition.node, value_as(choice, dtype), node], dtype)
    return copied(TracedArray(node, dtype))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src, mask = src if is_weak(src) else as_operand(src), as_operand(where)
    if type(dst) is not TracedArray or mask.ndim > dst.ndim:
        abandon("this form of `copyto` is not supported")
    probe(np.copyto, dst, src, casting, mask)
    arrays = [x for x in (mask, src, dst) if type(x) is TracedArray]
    if mask.ndim and not may_sweep(passes_of(*arrays)):
        host_write(np.copyto, dst, src, casting, mask)
        return note_no_pass(dst)
    value = value_as(src, dst.dtype)
    if where is not True:
        value = build().map("where", [mask.node, value, dst.node], dst.dtype)
    return dst.assign(value)


@implements(method="clip")
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> TracedArray:
    a = a if type(a) is TracedArray else as_array(a)
    if a.dtype.kind in "iu" and any(
        is_int(bound) and not fits(bound, a.dtype) for bound in (min, max)
    ):
        # Whether NumPy ignores such a bound or raises depends on its side, and on the version.
        abandon(f"a bound of `clip` is outside the range of {a.dtype}")
    if min is None and max is None:
        probe(np.clip, a, None, None)
        return call(np.positive, a, out=out)
    if min is None or max is None:
        return (
            call(np.minimum, a, max, out=out) if min is None else call(np.maximum, a, min, out=out)
        )
    if CLIP_PREFERS_BOUND and a.dtype.kind == "f" and is_weak(min) and is_weak(max):
        return call(np.minimum, call(np.maximum, a, min), max, out=out)
    return call(np._core.umath.clip, a, min, max, out=out)  # type: ignore[attr-defined]


@implements(np.clip)
def _clip(
    a: Any, a_min: Any = _UNSET, a_max: Any = _UNSET, out: Any = None, **bounds: Any
) -> TracedArray:
    if a_min is _UNSET or a_max is _UNSET or bounds:
        given = {
            name: bound
            for name, bound in (("a_min", a_min), ("a_max", a_max))
            if bound is not _UNSET
        }
        probe(np.clip, as_operand(a), **given, **bounds)
        if given or bounds.keys() - {"min", "max"}:
            abandon("this form of `clip` is not supported")
        return clip(a, out=out, **bounds)
    return clip(a, a_min, a_max, out)


RECORDS = ()
