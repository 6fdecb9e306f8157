"""The tools for a record's `vjp`, and the part of the backward pass that applies those rules.

Rust differentiates the primitives, and stops at each noted call: a host call, a running
product or extreme, a correlation, or a result of `with_vjp`. The call's rule gets a `Pullback` and
the call's own arguments. It reads the result as `back.y` and its cotangent as `back.g`, and traces
ordinary NumPy (`xp`) that passes that on:

    def _inv_vjp(back: Pullback, a: TracedArray) -> None:
        back.add(a, -(back.y.mT @ back.g @ back.y.mT))

A rule refuses a form of the call by returning without serving an argument that needs a cotangent.
It must be linear in the cotangents, since forward mode transposes it, and must take each traced
value as an argument, since a replay renames those.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from inspect import signature
from types import ModuleType
from typing import Any

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import broadcast_to
from anyshape._ops.lowering.host import Result, host_call, host_write, short_name
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import INT64, as_operand, converted
from anyshape._ops.lowering.views import copied, narrowed, reshaped
from anyshape._ops.rules.demands import any_sizes
from anyshape._tracer.effects.sites import FLAGS
from anyshape._tracer.scope import Node, NotedCall
from anyshape._tracer.trace import Location, abandon, build, current, proxy_of
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import Size, is_symbolic_float, scalar_of
from anyshape._tracer.values.symbolic import is_certain
from anyshape._tracer.vocabulary import Lowering, Rules

DISCARDED = 2
"""The highest `level` of a cotangent: its zeros may stand for masked or overwritten elements, and
must stay zero even when multiplied by NaN. `_core.Backward` lists the levels."""


class _TracedModule:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._module, name)
        return _TracedModule(real) if isinstance(real, ModuleType) else proxy_of(real)


xp = _TracedModule(np)
"""NumPy, as traced code sees it."""


# Broadcasting a cotangent, and undoing that. Where only the run can tell how, the host does it.


def sum_to(array: np.ndarray[Any, Any], shape: tuple[int, ...]) -> object:
    sizes = (1,) * (np.ndim(array) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.sum(array, axes).reshape(shape)


def stretch_to(array: np.ndarray[Any, Any], shape: tuple[int, ...]) -> object:
    return np.broadcast_to(array, shape).copy()


def _resized(function: Lowering, array: TracedArray, shape: Sequence[Size]) -> TracedArray:
    return host_call(function, [array, tuple(shape)], {}, [Result(array.dtype, shape)])[0]


def _is_known(small: Sequence[Size], large: Sequence[Size]) -> bool:
    """Whether it is known along which axes the sizes `small` are broadcast to `large`."""
    pairs = zip(small[::-1], large[::-1], strict=False)
    return all(is_certain(a, "eq", 1) or is_certain(a, "eq", b) for a, b in pairs)


def summed_to(term: Any, shape: Sequence[Size]) -> Any:
    """`term`, summed along the axes in which an array of `shape` is broadcast to it."""
    # A value that is assigned may have more axes than its place, if they are of size 1.
    term = term[(None,) * (len(shape) - term.ndim)] if len(shape) > term.ndim else term
    if not _is_known(shape, term.shape):
        return _resized(sum_to, term, shape)
    extra = term.ndim - len(shape)
    term = term.sum(tuple(range(extra))) if extra else term
    axes = [i for i, size in enumerate(shape) if not is_certain(size, "eq", term.shape[i])]
    return term.sum(tuple(axes), keepdims=True) if axes else term


def stretched_to(array: TracedArray, shape: Sequence[Size]) -> TracedArray:
    """`array` broadcast to `shape`."""
    is_known = _is_known(array.shape, shape)
    return broadcast_to(array, shape) if is_known else _resized(stretch_to, array, shape)


# The backward pass.


def _with_arrays(value: Any) -> Any:
    """An argument with a new array for each number that could depend on a parameter."""
    if is_symbolic_float(value):
        return as_operand(value)
    value = scalar_of(value)
    if type(value) is TracedArray:
        return TracedArray(value.node, value.dtype, is_scalar=value.is_scalar, is_writable=False)
    return type(value)(map(_with_arrays, value)) if type(value) in (tuple, list) else value


def _arrays(value: Any) -> Iterator[TracedArray]:
    if type(value) is TracedArray:
        yield value
    elif type(value) in (tuple, list):
        for item in value:
            yield from _arrays(item)


def _takes(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> bool:
    try:
        signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def with_vjp(
    result: TracedArray, rule: Callable[..., None], *args: object, **saved: object
) -> TracedArray:
    """`result`, a new array whose derivative is by `rule(back, *args)` and not by its nodes.

    The rule is also given the keywords `saved`, to which it passes no cotangent. A backward pass
    only comes to it if `result` is computed from `args` by way of floats. Otherwise see `tied`.
    """
    if result.storage.version in current().scope.calls:
        # The host has computed it, and that note must stay.
        node = build().cast(result.node, result.dtype, "K")
        result = TracedArray(node, result.dtype, is_scalar=result.is_scalar)
    rules = Rules(vjp=rule, demands=any_sizes, is_holomorphic=True)
    return note_call(rule, args, saved, result, rules=rules)


def tied(result: TracedArray, arguments: Sequence[TracedArray]) -> TracedArray:
    """A copy of `result` that a tape takes to depend on `arguments`, whatever they hold."""
    node, dtype = result.node, result.dtype
    with silently():
        for argument in arguments:
            other = converted((argument[:0].sum() if argument.ndim else argument).real, dtype)
            node = build().map("where", [build().constant(np.asarray(True)), node, other], dtype)
    return TracedArray(build().cast(node, dtype, "K"), dtype)


def differentiated_as(
    result: TracedArray, equivalent: Callable[..., TracedArray], *args: TracedArray
) -> TracedArray:
    """`result`, a new array that has the derivative of `equivalent(*args)`."""
    return with_vjp(result, lambda back, *args: back.through(equivalent, *args), *args)


def line_of(value: Node) -> Location | None:
    """The line that has computed `value`."""
    location = Location(*current().builder.line(value))
    return location if location.file else None


@contextlib.contextmanager
def silently() -> Iterator[None]:
    """Lets nothing inside warn, since slopes are also computed where they are not used."""
    trace = current()
    error_state, trace.error_state = trace.error_state, (sum(FLAGS.values()), 0)
    yield
    trace.error_state = error_state


def sweep(
    tape: _core.Tape, seeds: Sequence[tuple[int, int, int]], barred: object = None
) -> list[int]:
    """The gradients of a tape's parameters, given some values, their cotangents and levels.

    The function `barred` is taken to have no rule, so that its rule cannot call itself for ever.
    """
    backward, calls = tape.backward(), current().ruled
    for seed in seeds:
        backward.add(*seed)
    while (node := backward.advance(calls)) is not None:
        Pullback(backward, node, calls[node]).run(has_rule=calls[node].function != barred)
    return backward.finish()


def pulled(
    node: Node,
    call: NotedCall,
    wanted: Sequence[Node],
    cotangents: Sequence[Node | None],
    level: int = 0,
    *,
    is_transposed: bool,
) -> list[tuple[Node, int] | None]:
    """What the rule of a call passes on to each of `wanted`, with its level."""
    results = [node, *(result for result, _ in call.results[1:])]
    backward = _core.Tape.over(build(), [], [*wanted, *results], []).backward()
    for result, cotangent in zip(results, cotangents, strict=True):
        if cotangent is not None:
            backward.add(result, cotangent, level)
    Pullback(backward, node, call, is_transposed=is_transposed).run(has_rule=True)
    return [*map(backward.take, wanted)]


class Pullback:
    """The cotangents of one noted call's results, on their way to its arguments."""

    def __init__(
        self, backward: _core.Backward, node: Node, call: NotedCall, *, is_transposed: bool = False
    ) -> None:
        self._backward, self._node, self._call = backward, node, call
        self.is_transposed = is_transposed
        """Whether this is forward mode, which gives the rule made-up cotangents."""
        self._args: list[Any] = _with_arrays(call.args)
        self._served: set[int] = set()
        self.function = call.function
        self.results = [TracedArray(*result) for result in call.results]
        self.y = self.results[0] = self._part_of(node)
        taken: list[tuple[Node, int] | None]
        if node == call.base:
            taken = [backward.take(node), *(backward.take(y.node) for y in self.results[1:])]
        else:
            taken = [backward.borrow(node)]
        self.level = max(found[1] for found in taken if found)
        self.cotangents: list[Any] = [taken[0] and self._part_of(taken[0][0])]
        """One for each result, or `None` where it is zero."""
        for found, result in zip(taken[1:], self.results[1:], strict=True):
            self.cotangents.append(found and TracedArray(found[0], result.dtype, is_writable=False))
        self.g = self.cotangents[0]
        """That of the first result. For a write it is that of the target, and the rule turns it in
        place into the cotangent of what the target held before."""

    def _part_of(self, whole: Node) -> TracedArray:
        """The part of `whole` that lies where the first result lies in its storage."""
        (view, dtype), base = self._call.results[0], self._call.base
        node = whole if view == base else build().rebase(view, base, whole)
        return TracedArray(node, dtype, storage=Storage(whole), is_writable=self._node != base)

    def wants(self, argument: Any) -> bool:
        """Whether `argument` depends on a parameter."""
        return any(self._backward.requires_grad(array.node) for array in _arrays(argument))

    def discards(self) -> None:
        """Says that the call drops some elements, so that NaN there must not reach a gradient."""
        self.level = DISCARDED

    def ignores(self, *arguments: Any) -> None:
        """Says that the results are constant in `arguments`, apart from jumps."""
        self._served.update(map(id, _arrays(arguments)))

    def add(self, argument: Any, term: Any) -> None:
        """Adds to the cotangent of `argument`, which the call may have broadcast to `term`."""
        if not self.wants(argument):
            return
        term = summed_to(term, as_operand(argument).shape)
        if type(argument) is TracedArray:
            if self._node != self._call.base:
                # The term may be a view of the target's cotangent, which is written again.
                term = copied(term, "K")
            self._served.add(id(argument))
            self._backward.add(argument.node, term.node, self.level)
        else:
            for position, item in enumerate(argument):
                self.add(item, term[position])

    def add_in_place(self, argument: TracedArray, write: Callable[[TracedArray], object]) -> None:
        """Has `write` add to the cotangent of `argument`, at the cost of what it touches."""
        buffer = TracedArray(self._backward.borrow(argument.node)[0], argument.dtype)
        write(buffer)
        self._served.add(id(argument))
        self._backward.repay(argument.node, buffer.node, self.level)

    def through(self, equivalent: Callable[..., Any], *arguments: Any) -> None:
        """Takes the derivative of `equivalent(*arguments)`, which computes the same thing."""
        if any(type(x) is not TracedArray and self.wants(x) for x in arguments):
            return
        tape = _core.Tape(build())
        aliases = [
            TracedArray(tape.watch(x.node), x.dtype) if self.wants(x) else x for x in arguments
        ]
        result = reshaped(equivalent(*aliases), self.y.shape)
        seed = (result.node, self.g.node, self.level)
        tape.close()
        wanted = filter(self.wants, arguments)
        for argument, node in zip(wanted, sweep(tape, [seed], self.function), strict=True):
            self.add(argument, TracedArray(node, argument.dtype))

    def run(self, *, has_rule: bool) -> None:
        """Applies the rule, and checks that it has left out no argument that needs a cotangent."""
        function, args, target, line = self.function, self._args, self.g, line_of(self._node)
        kwargs = {name: _with_arrays(value) for name, value in self._call.kwargs.items()}
        is_write, out = self._node != self._call.base, kwargs.pop("out", None)
        wanted = [array for array in _arrays([*args, *kwargs.values()]) if self.wants(array)]
        rules = self._call.rules or current().vocabulary.rules_of(function)
        # A complex constant counts too, since a real rule would leave out its conjugate.
        is_complex = any(array.dtype.kind == "c" for array in _arrays([*args, *kwargs.values()]))
        if wanted and is_complex and not rules.get("is_holomorphic"):
            abandon(f"`{short_name(function)}` has no derivative for complex values", "", line)
        if out is not None:
            # The rule sees the call as if it had no `out`, whose old contents it has replaced.
            self.g = self.cotangents[0] = copied(target, "K")
            is_masked = "where" in kwargs and type(function) is np.ufunc
            target[...] = xp.where(kwargs["where"], 0, target) if is_masked else 0
            self._backward.repay(self._call.base, target.storage.version, DISCARDED)
            if not wanted:
                return
        rule = rules.get("vjp")
        if rule is None or not has_rule:
            abandon(f"`{short_name(function)}` has no derivative", "", line)
        if is_known := _takes(rule, self, *args, **kwargs):
            rule(self, *args, **kwargs)
        if is_write and out is None:
            self.ignores(args[0])
            self._backward.repay(self._call.base, target.storage.version, self.level)
        if not is_known or any(id(array) not in self._served for array in wanted):
            abandon(f"this form of `{short_name(function)}` has no derivative", "", line)


# Rules that several families share.


def flat_vjp(back: Pullback, a: Any, decimals: Any = 0) -> None:
    """The rule of a step function, such as `round`, whose slope is zero."""
    back.ignores(a)


def moving(*positions: int, writes: bool = False) -> Callable[..., None]:
    """The rule of a function that only moves elements of the arguments at `positions`, as `take`.

    It calls the function again with the elements numbered 0, 1, 2 and so on. That result says
    where each element came from, and its cotangent is added there.
    """

    def vjp(back: Pullback, *args: object, **kwargs: Any) -> None:
        numbered: list[Any] = list(args)
        spans, count = [], 0
        for position in positions:
            array = as_operand(args[position])
            numbered[position] = xp.arange(count, count + array.size).reshape(array.shape)
            spans.append((args[position], array.shape, count, array.size))
            count += array.size
        if writes:
            host_write(back.function, sources := numbered[0].copy(), *numbered[1:], **kwargs)
        else:
            (sources,) = host_call(back.function, numbered, kwargs, [Result(INT64, back.y.shape)])
        totals = xp.zeros(count, back.g.dtype)
        xp.add.at(totals, sources, back.g)
        back.discards()
        for position, (argument, shape, start, size) in zip(positions, spans, strict=True):
            term = reshaped(narrowed(totals, 0, start, size), shape)
            if writes and position == 0:
                back.g[...] = term
            else:
                back.add(argument, term)

    return vjp
