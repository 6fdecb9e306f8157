"""`custom_vjp` inside a trace.

Its `fwd` and `bwd` are traced like any other code. If that fails, the trace starts over with both
as host calls (`opaque`).
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from anyshape._base.errors import ShapeError
from anyshape._core import Untraceable
from anyshape._ops.lowering.views import copied, narrowed, reshaped
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.vjp import Pullback, with_vjp, xp
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.objects import GuardedProxy, source_of
from anyshape._tracer.trace import Abandoned, abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.proxy import Proxy, TracedFunction, real_type
from anyshape._tracer.values.symbolic import can_guard, expect
from anyshape._transforms.derivatives import opaque
from anyshape._transforms.derivatives.calling import call_user, commit
from anyshape._transforms.derivatives.custom import custom_vjp, positional
from anyshape._transforms.derivatives.leaves import as_value, is_setting, like
from anyshape._transforms.derivatives.trees import children_of, leaves_of, map_leaves


def _floats(tree: object) -> list[TracedArray]:
    """The leaves that can have a derivative."""
    found = leaves_of(lambda _, leaf: None if is_setting(leaf) else as_value(leaf), "", tree)
    return [TracedArray(x.node, x.dtype, is_scalar=x.is_scalar) for x in found if x is not None]


def _with_floats(tree: object, values: Sequence[TracedArray]) -> Any:
    rest = iter(values)

    def replaced(label: str, leaf: object) -> object:
        return leaf if is_setting(leaf) or as_value(leaf) is None else like(leaf, next(rest).node)

    return map_leaves(replaced, "", tree)


def _unpacked(packed: TracedArray, models: Sequence[TracedArray]) -> Iterator[TracedArray]:
    if len(models) == 1:
        yield packed
        return
    start = 0
    for model in models:
        part = reshaped(narrowed(packed, 0, start, math.prod(model.shape)), model.shape)
        yield (part if model.dtype.kind == "c" else part.real).astype(model.dtype)
        start += math.prod(model.shape)


def _cotangents(label: str, primal: object, given: Any) -> Iterator[TracedArray | None]:
    """One for each of `_floats(primal)`, where `None` may stand for a whole branch."""
    children = children_of(primal)
    if given is None or not _floats(primal):
        yield from (None for _ in _floats(primal))
    elif children is None:
        (model,), term = _floats(primal), as_value(given)
        pairs = zip(model.shape, term.shape, strict=True) if term is not None else ()
        if (
            term is None
            or term.ndim != model.ndim
            or not all(not (can_guard(a) and can_guard(b)) or expect(a, "eq", b) for a, b in pairs)
        ):
            raise ShapeError(f"`bwd` returns a cotangent for {label} that does not have its shape")
        yield term
    elif (others := children_of(given)) is None or others.keys() != children.keys():
        abandon(f"`bwd` returns a cotangent for {label} that does not have its structure")
    else:
        for key, child in children.items():
            yield from _cotangents(label, child, others[key])


class TracedCustom(Proxy):
    __slots__ = ("_is_in_fwd", "_nondiff", "_parts", "_real", "_signature_of")

    def __init__(
        self, parts: Callable[[str], Any], nondiff: Sequence[int], fun: Any, real: object = None
    ) -> None:
        """`parts` gives the proxy of `fun`, `fwd` or `bwd`."""
        self._parts, self._nondiff, self._signature_of, self._real = parts, nondiff, fun, real
        self._is_in_fwd = False

    def _real_type(self) -> type:
        return custom_vjp

    def __getattr__(self, name: str) -> Any:
        if name != "defvjp":
            return self._parts(name)
        if self._real is not None:
            abandon("it calls `defvjp` on a function from outside", "call it once, beforehand")

        def defvjp(fwd: object, bwd: object) -> None:
            self._parts = {"fun": self._parts("fun"), "fwd": fwd, "bwd": bwd}.get

        return TracedFunction(type(len), name, defvjp)

    @contextlib.contextmanager
    def _or_else_opaque(self) -> Iterator[None]:
        try:
            yield
        except (Abandoned, Untraceable, TypeError, AttributeError):
            current().untraceable.update([id(self._real)] if self._real else [])
            raise

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        trace = current()
        # A `fwd` often gets its result from the function itself.
        if self._is_in_fwd or not trace.replayer.is_taping():
            return call_user(self._parts("fun"), *args, **kwargs)
        if self._parts("fwd") is None:
            abandon("a `custom_vjp` function has no rule", "give it one with `defvjp`")
        given = positional(self._signature_of, args, kwargs)
        places = {at % len(given) for at in self._nondiff}
        fixed = [x for at, x in enumerate(given) if at in places]
        primals = tuple(
            map_leaves(lambda _, x: x, "", x) for at, x in enumerate(given) if at not in places
        )
        inputs = _floats(primals)
        rules: list[Any] = [partial(call_user, self._parts(name)) for name in ("fwd", "bwd")]
        fwd, bwd = rules
        if id(self._real) in trace.opaque:
            trace.journal.guards.check("is", self._parts("source"), self._real)
            fwd, bwd = opaque.on_host(self._real, places)
        with self._or_else_opaque():
            self._is_in_fwd = True
            try:
                made = fwd(*given)
            finally:
                self._is_in_fwd = False
        if not issubclass(real_type(made), tuple | list) or len(made) != 2:
            abandon("`fwd` must return a pair of the result and the residuals")
        result, residuals = made
        if not (outputs := _floats(result)):
            return result
        # What `bwd` reads must be an argument of the rule, so that a replay renames it.
        kept = [map_leaves(lambda _, x: x, "", each) for each in (fixed, residuals)]
        saved = [x for x in leaves_of(lambda _, x: x, "", kept) if _is_value(x)]
        structure = map_leaves(lambda _, x: x, "", result)

        def rule(back: Pullback, *arrays: TracedArray, saved: list[TracedArray]) -> None:
            rest = iter(saved)
            fixed, residuals = map_leaves(
                lambda _, x: like(x, next(rest).node) if _is_value(x) else x, "", kept
            )
            cotangent = _with_floats(structure, [*_unpacked(back.g, outputs)])
            with self._or_else_opaque():
                terms = bwd(*fixed, residuals, cotangent)
            commit()
            if not issubclass(real_type(terms), tuple | list) or len(terms) != len(primals):
                abandon(f"`bwd` must return a tuple of {len(primals)}, one for each argument")
            labelled = enumerate(zip(primals, terms, strict=True))
            found = (x for at, pair in labelled for x in _cotangents(f"argument {at}", *pair))
            for array, term in zip(arrays, found, strict=True):
                back.add(array, term) if term is not None else None
            back.ignores(arrays, saved)

        flat = [reshaped(x, [math.prod(x.shape)]) for x in outputs] if len(outputs) > 1 else []
        packed = xp.concatenate(flat) if flat else outputs[0]
        packed = with_vjp(copied(packed, "K"), rule, *inputs, saved=[*map(as_value, saved)])
        return _with_floats(result, [*_unpacked(packed, outputs)])


def _is_value(leaf: object) -> bool:
    """Whether the graph holds `leaf`. A size stays symbolic."""
    return (
        issubclass(type(leaf), Proxy)
        and real_type(leaf) not in (int, bool)
        and as_value(leaf) is not None
    )


def _admit(guards: GuardBuilder, source: Source) -> TracedCustom:
    def make(guards: GuardBuilder, source: Source) -> TracedCustom:
        guards.check("has_type", source, custom_vjp)
        real, known = source.value, {"source": source}

        def part(name: str) -> Any:
            return (
                known[name]
                if name in known
                else known.setdefault(name, attribute(guards, source, name))
            )

        return TracedCustom(part, [*map(pinned, part("nondiff_argnums"))], real.fun, real)

    return guards.shared(source, make)  # type: ignore[no-any-return]


def _made(fun: Any, nondiff_argnums: Sequence[int] = ()) -> TracedCustom:
    real = source_of(fun).value if issubclass(type(fun), GuardedProxy) else fun
    real = None if issubclass(type(real), Proxy) else real
    return TracedCustom({"fun": fun}.get, [*map(pinned, nondiff_argnums)], real)


RECORDS = (Function(custom_vjp, lower=_made), Instances(custom_vjp, admit=_admit))
