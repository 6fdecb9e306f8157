"""Choosing between values element by element: `where`, `select` and `clip`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anyshape._base.names.operands import unified
from anyshape._base.originals import np
from anyshape._ops.elementwise.masked import may_sweep, note_no_pass, passes_of
from anyshape._ops.elementwise.ufuncs import as_input, call
from anyshape._ops.lowering.arguments import ArrayLike, Casting, Out
from anyshape._ops.lowering.host import host_write
from anyshape._ops.lowering.operands import BOOL, as_array, as_operand, dtype_of, fits, value_as
from anyshape._ops.lowering.probing import CLIP_PREFERS_BOUND, probe
from anyshape._ops.lowering.views import allocated, copied
from anyshape._ops.records import Function
from anyshape._ops.rules.names import NO_NAMES, elementwise_names, names_checked
from anyshape._ops.rules.vjp import Pullback, stretched_to
from anyshape._tracer.trace import abandon, build, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int, is_weak

_UNSET: Any = object()


def _where(condition: ArrayLike, /, *sides: ArrayLike) -> object:
    return where(condition, *sides) if sides else proxy_of(np.nonzero)(as_operand(condition))


def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> TracedArray:
    x, y = as_input(x), as_input(y)
    dtype = dtype_of(probe(np.where, True, x, y).dtype)
    nodes = [value_as(as_operand(condition), BOOL), value_as(x, dtype), value_as(y, dtype)]
    return TracedArray(build().map("where", nodes, dtype), dtype)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> TracedArray:
    conditions = [as_operand(condition) for condition in condlist]
    *choices, default = map(as_input, (*choicelist, default))
    dtype = dtype_of(probe(np.select, conditions, choices, default).dtype)
    node = value_as(default, dtype)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        node = build().map("where", [condition.node, value_as(choice, dtype), node], dtype)
    return copied(TracedArray(node, dtype))


def copyto(
    dst: object, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    src, mask = as_input(src), as_operand(where)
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


def _copyto_vjp(
    back: Pullback, dst: TracedArray, src: ArrayLike, casting: Casting, mask: TracedArray
) -> None:
    back.discards()
    mask = stretched_to(mask, dst.shape)
    back.add(src, where(mask, back.g, 0))
    back.g[...] = where(mask, 0, back.g)


def _copyto_demands(dst: TracedArray, src: ArrayLike, casting: Casting, mask: TracedArray) -> None:
    allocated(dst.shape, BOOL).assign(where(mask, as_operand(src) != 0, False).node)


def clip(
    a: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None
) -> TracedArray:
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
        ufunc, bound = (np.minimum, max) if min is None else (np.maximum, min)
        return call(ufunc, a, bound, out=out)
    if CLIP_PREFERS_BOUND and a.dtype.kind == "f" and is_weak(min) and is_weak(max):
        return call(np.minimum, call(np.maximum, a, min), max, out=out)
    return call(np._core.umath.clip, a, min, max, out=out)  # type: ignore[attr-defined]


def _clip(
    a: ArrayLike,
    a_min: ArrayLike | None = _UNSET,
    a_max: ArrayLike | None = _UNSET,
    out: Out = None,
    **bounds: ArrayLike | None,
) -> TracedArray:
    if a_min is _UNSET or a_max is _UNSET or bounds:
        given = {k: v for k, v in (("a_min", a_min), ("a_max", a_max)) if v is not _UNSET}
        probe(np.clip, as_operand(a), **given, **bounds)
        if given or bounds.keys() - {"min", "max"}:
            abandon("this form of `clip` is not supported")
        return clip(a, bounds.get("min"), bounds.get("max"), out)
    return clip(a, a_min, a_max, out)


RECORDS = (
    Function(
        np.where,
        lower=_where,
        names=lambda call: elementwise_names(call) if len(call.args) > 1 else None,
        parameters=lambda condition, x=None, y=None, /: None,
    ),
    Function(
        np.select,
        lower=select,
        names=lambda call: unified(NO_NAMES, *call[0], *call[1], call["default"]),
    ),
    Function(
        np.copyto,
        lower=copyto,
        vjp=_copyto_vjp,
        is_holomorphic=True,
        demands=_copyto_demands,
        names=names_checked,
        parameters=lambda *arrays: None,
    ),
    Function(np.clip, lower=_clip, names=elementwise_names),
    Function(method="clip", lower=clip),
)
