"""`custom_vjp` inside a trace.

Its `fwd` and `bwd` are traced like any other code. If that fails, the trace starts over with both
as host calls (`opaque`). The floats of the result are packed into one array, which has the rule.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from anyshape._base.errors import ShapeError
from anyshape._core import Untraceable
from anyshape._named import NamedArray
from anyshape._ops.lowering.views import copied, narrowed, reshaped
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.vjp import Pullback, tied, with_vjp, xp
from anyshape._tracer.control.forms import Union
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.objects import GuardedProxy, source_of
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import Abandoned, abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_symbolic_float, pinned
from anyshape._tracer.values.proxy import Proxy, TracedFunction, real_type
from anyshape._tracer.values.symbolic import can_guard, expect
from anyshape._transforms.derivatives import custom_checks, opaque
from anyshape._transforms.derivatives.calling import call_user, commit
from anyshape._transforms.derivatives.custom import custom_vjp, positional
from anyshape._transforms.derivatives.custom_checks import Terms, captured, checked_linear, unread
from anyshape._transforms.derivatives.leaves import (
    as_value,
    is_setting,
    like,
    parameter_value,
    watched,
)
from anyshape._transforms.derivatives.trees import children_of, copy_of, flatten
from anyshape._transforms.replaying.replay import Replay, in_scratch


def _is_float(leaf: object) -> bool:
    """Whether `leaf` can have a derivative."""
    return not is_setting(leaf) and as_value(leaf) is not None


def _is_value(leaf: object) -> bool:
    """Whether the graph holds `leaf`. A size stays symbolic."""
    if type(leaf) is Union:
        return _is_float(leaf)
    is_traced = issubclass(type(leaf), Proxy | NamedArray)
    return is_traced and real_type(leaf) not in (int, bool) and as_value(leaf) is not None


def _arrays(leaves: Sequence[object]) -> list[TracedArray]:
    """Each of `leaves` as it is now, whatever is written to it later."""
    found = (as_value(leaf) for leaf in leaves)
    return [TracedArray(x.node, x.dtype, is_scalar=x.is_scalar) for x in found if x is not None]


def _floats(tree: object) -> list[TracedArray]:
    return _arrays(flatten(tree, picks=_is_float)[0])


class _Template:
    """A tree that can be made again with other values. A replay gives a rule new nodes."""

    def __init__(self, tree: object, picks: Callable[[object], bool]) -> None:
        self._models, self._treedef = flatten(tree, picks=picks)
        self.values = _arrays(self._models)

    def filled(self, values: Sequence[TracedArray]) -> Any:
        """The tree with copies of `values`, to which the user's code may write."""
        nodes = (copied(x, "K").node if x.ndim else x.node for x in values)
        return self._treedef.unflatten(map(like, self._models, nodes))


def _packed(arrays: Sequence[TracedArray]) -> TracedArray:
    if len(arrays) == 1:
        return arrays[0]
    return xp.concatenate([reshaped(x, [math.prod(x.shape)]) for x in arrays])  # type: ignore[no-any-return]


def _unpacked(packed: TracedArray, models: Sequence[TracedArray]) -> list[TracedArray]:
    if len(models) == 1:
        return [packed]
    start, parts = 0, []
    for model in models:
        part = reshaped(narrowed(packed, 0, start, math.prod(model.shape)), model.shape)
        parts.append((part if model.dtype.kind == "c" else part.real).astype(model.dtype))
        start += math.prod(model.shape)
    return parts


def _aliased(args: Sequence[object]) -> tuple[list[Any], set[Node]]:
    """`args` with an alias for each traced float, and those. A closure keeps the original."""
    trace, aliases = current(), set[Node]()

    def alias(node: Node) -> Node:
        aliases.add(node := trace.replayer.alias(node))
        return node

    def may_vary(leaf: object) -> bool:
        is_data = is_symbolic_float(leaf) and not trace.varying
        return not is_data and _is_value(leaf) and _is_float(leaf)

    leaves, treedef = flatten([*args], picks=may_vary)
    return treedef.unflatten(watched(x, parameter_value("", x), alias) for x in leaves), aliases


def _identities(args: Sequence[object]) -> list[object]:
    """What is equal for two calls only if they have the same arguments."""
    leaves, treedef = flatten([*args], picks=lambda _: True)
    found = (_arrays([x])[0].node if _is_value(x) else (id(x),) for x in leaves)
    return [treedef.labels, *found]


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
    __slots__ = ("_is_in_fwd", "_known", "_nondiff", "_parts", "_real", "_signature_of")

    def __init__(
        self, parts: Callable[[str], Any], nondiff: Sequence[int], fun: Any, real: object = None
    ) -> None:
        """`parts` gives the proxy of `fun`, `fwd` or `bwd`."""
        self._parts, self._nondiff, self._signature_of, self._real = parts, nondiff, fun, real
        self._is_in_fwd = False
        self._known: tuple[list[object], Callable[[], object]] | None = None
        """While `fwd` runs for a second time: its arguments, and what gives their result."""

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
        if not (self._is_in_fwd or current().replayer.is_taping()):
            return call_user(self._parts("fun"), *args, **kwargs)
        if self._parts("fwd") is None:
            abandon("a `custom_vjp` function has no rule", "give it one with `defvjp`")
        given = positional(self._signature_of, args, kwargs)
        if self._known and self._known[0] == _identities(given):
            return self._known[1]()
        call = _Call(self, given)
        return call.from_fwd() if self._is_in_fwd else call.with_residuals()

    def _rules(self, places: set[int]) -> Sequence[Callable[..., Any]]:
        """`fwd` and `bwd`, for a call whose arguments at `places` have no derivative."""
        trace = current()
        if id(self._real) not in trace.opaque:
            return [partial(call_user, self._parts(name)) for name in ("fwd", "bwd")]
        trace.journal.guards.check("is", self._parts("source"), self._real)
        return opaque.on_host(self._real, places)


def _renaming(
    closure: dict[Node, TracedArray], work: Callable[[TracedArray], Terms], cotangent: TracedArray
) -> Terms:
    """`work(cotangent)`, where a replay has renamed values that the user's functions close over."""
    names = {old: new.node for old, new in closure.items() if old != new.node}
    if not names or not current().rolls:
        return work(cotangent)
    terms: Terms = []

    def trace_terms() -> list[Node]:
        terms.extend(work(cotangent))
        return [term.node for term in terms if term is not None]

    nodes = iter(Replay(dict(names.items())).run(in_scratch(trace_terms)))
    return [None if term is None else TracedArray(next(nodes), term.dtype) for term in terms]


class _Call:
    """One call of a `custom_vjp` function inside a derivative."""

    def __init__(self, custom: TracedCustom, args: Sequence[object]) -> None:
        self._custom, self._places = custom, {at % len(args) for at in custom._nondiff}
        self._fwd, self._bwd = custom._rules(self._places)
        self._primals = copy_of([x for at, x in enumerate(args) if at not in self._places])
        self._inputs = _floats(self._primals)
        self._args, self._aliases = _aliased(args)
        self._first = build().node_count()
        arrays = flatten([*args], picks=lambda leaf: type(leaf) in (TracedArray, NamedArray))[0]
        self._versions = {
            x.storage: x.storage.version for x in map(as_value, arrays) if x is not None
        }

    def with_residuals(self) -> object:
        """The result of `fwd`, with a rule that hands its residuals to `bwd`."""
        result, residuals = self._forward(self._args)
        kept = _Template((self._fixed(self._args), residuals), _is_value)
        return self._ruled(result, kept, lambda kept, _: kept)

    def from_fwd(self) -> object:
        """The result of a call that `fwd` makes of the function itself.

        Only an outer derivative comes to its rule, by way of the residuals. That runs `fwd` again
        when it is needed, since to do so now would never end.
        """
        kept = _Template(self._args, _is_value)
        result = call_user(self._custom._parts("fun"), *self._args)
        return self._ruled(result, kept, self._forward_again)

    def _fixed(self, args: Sequence[object]) -> list[object]:
        return [x for at, x in enumerate(args) if at in self._places]

    def _forward(self, args: Sequence[object], result: Callable[[], object] | None = None) -> Any:
        """Calls `fwd`. If it calls the function on the same arguments, it gets any `result`."""
        custom = self._custom
        before = custom._is_in_fwd, custom._known
        custom._is_in_fwd, custom._known = True, (_identities(args), result) if result else None
        try:
            with custom._or_else_opaque():
                made = self._fwd(*args)
        finally:
            custom._is_in_fwd, custom._known = before
        if not issubclass(real_type(made), tuple | list) or len(made) != 2:
            abandon("`fwd` must return a pair of the result and the residuals")
        return made

    def _forward_again(self, args: Sequence[object], result: Callable[[], object]) -> Any:
        first, describe = build().node_count(), current().replayer.describe
        residuals = self._forward(args, result)[1]
        commit()
        if any(describe(node)[0] == "effect" for node in range(first, build().node_count())):
            abandon("a second derivative would repeat an effect or a random draw of `fwd`")
        return self._fixed(args), residuals

    def _ruled(self, result: object, kept: _Template, recall: Callable[..., Any]) -> object:
        """`result` with its rule.

        `recall` takes the tree that is `kept` and a function that gives the result. It returns the
        arguments that have no derivative, and the residuals.
        """
        outputs = _Template(result, _is_float)
        if not outputs.values:
            return result

        def unpack(packed: TracedArray) -> object:
            return outputs.filled(_unpacked(packed, outputs.values))

        def rule(
            back: Pullback, inputs: list[TracedArray], closure: list[TracedArray], saved: Any
        ) -> None:
            def terms(cotangent: TracedArray) -> Terms:
                fixed, residuals = recall(kept.filled(saved), partial(unpack, back.y))
                return self._backward(*fixed, residuals, unpack(cotangent))

            self._require_derivative(back, closure)
            work = partial(_renaming, dict(zip(originals, closure, strict=True)), terms)
            found = checked_linear(work, back.g) if back.is_transposed else work(back.g)
            for array, term in zip(inputs, found, strict=True):
                back.add(array, term) if term is not None else None
            back.ignores(inputs, saved)

        # A write to an argument goes to its memory, and so past its alias.
        written = (old for storage, old in self._versions.items() if storage.version != old)
        closure = captured(outputs.values, self._first, {*self._aliases, *written})
        originals = [x.node for x in closure]
        packed = tied(_packed(outputs.values), unread(outputs.values, self._first, self._aliases))
        return unpack(with_vjp(packed, rule, self._inputs, closure, saved=kept.values))

    def _require_derivative(self, back: Pullback, closure: list[TracedArray]) -> None:
        if back.wants(closure):
            reason = "a `custom_vjp` function closes over a value that depends on a parameter"
            abandon(reason, "pass it as an argument, or through `stop_gradient`")
        if back.is_transposed and id(self._custom._real) in current().opaque:
            opaque.refuse_derivative()

    def _backward(self, *args: object) -> Terms:
        """Calls `bwd`, and gives the cotangent of each input."""
        with self._custom._or_else_opaque():
            terms = self._bwd(*args)
        commit()
        count = len(self._primals)
        if not issubclass(real_type(terms), tuple | list) or len(terms) != count:
            abandon(f"`bwd` must return a tuple of {count}, one for each argument")
        labelled = enumerate(zip(self._primals, terms, strict=True))
        return [x for at, pair in labelled for x in _cotangents(f"argument {at}", *pair)]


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
    real = None if issubclass(type(real), Proxy) or type(fun) is partial else real
    return TracedCustom({"fun": fun}.get, [*map(pinned, nondiff_argnums)], real)


RECORDS = (
    Function(custom_vjp, lower=_made),
    Instances(custom_vjp, admit=_admit),
    *custom_checks.RECORDS,
)
