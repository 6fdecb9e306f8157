"""What a rule is given, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import signature
from types import ModuleType
from typing import Any, NamedTuple

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.lowering.host import Result, short_name
from anyshape._ops.lowering.operands import as_operand, is_sequence
from anyshape._ops.lowering.views import reshaped
from anyshape._ops.rules.broadcasting import summed_to
from anyshape._tracer.trace import Location, abandon, build, current, proxy_of
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import is_symbolic_float, scalar_of

DISCARDED = 2
"""The level of a cotangent whose zeros may stand for elements that the result does not use."""


class _TracedModule:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._module, name)
        return _TracedModule(real) if isinstance(real, ModuleType) else proxy_of(real)


xp = _TracedModule(np)
"""NumPy, as traced code sees it."""


def _frozen(value: Any) -> Any:
    """An argument as it is now, whatever is written to it later."""
    if is_symbolic_float(value):
        return as_operand(value)
    value = scalar_of(value)
    if type(value) is TracedArray:
        return TracedArray(value.node, value.dtype, is_scalar=value.is_scalar, is_writable=False)
    if is_sequence(value):
        return (tuple if issubclass(type(value), tuple) else list)(map(_frozen, value))
    return value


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


class HostCall(NamedTuple):
    """A host call as it was made."""

    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[TracedArray]
    base: int | None
    """For a write, the version that it replaces. Its first argument is a view of that."""


def note_host_call(
    function: Callable[..., Any],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    results: Sequence[Result] | None,
    nodes: Sequence[int],
) -> None:
    """Keeps the call that has just been added, for its rule to see."""
    args, kwargs = _frozen(list(call[0])), {key: _frozen(value) for key, value in call[1].items()}
    if isinstance(function, partial):
        kwargs, function = function.keywords | kwargs, function.func
    base = call[0][0].storage.version if results is None else None
    dtypes = [args[0].dtype] if results is None else [result.dtype for result in results]
    arrays = list(map(TracedArray, nodes, dtypes))
    current().taped_calls[nodes[0]] = HostCall(function, args, kwargs, arrays, base)


def line_of(tape: _core.Tape, value: int) -> Location | None:
    """The line that has computed `value`."""
    location = Location(*tape.line(value))
    return location if location.file else None


def sweep(
    tape: _core.Tape, seeds: Sequence[tuple[int, int, int]], barred: object = None
) -> list[int]:
    """The gradients of a tape's parameters, given some values, their cotangents and levels.

    The function `barred` is taken to have no rule.
    """
    backward = tape.backward()
    for seed in seeds:
        backward.add(*seed)
    while (node := backward.advance()) is not None:
        call = current().taped_calls[node]
        Pullback(backward, call).run(line_of(tape, node), call.function != barred)
    return backward.finish()


class Pullback:
    """The cotangents of one host call's results, on their way to its arguments."""

    def __init__(self, backward: _core.Backward, call: HostCall) -> None:
        self._backward, self._call = backward, call
        self._served: set[int] = set()
        self.function, self.results, self.y = call.function, call.results, call.results[0]
        self.cotangents: list[Any] = []
        """One for each result, or `None` where it is zero."""
        if call.base is None:
            taken = [backward.take(result.node) for result in call.results]
            self.cotangents = [
                found and TracedArray(found[0], result.dtype, is_writable=False)
                for found, result in zip(taken, call.results, strict=True)
            ]
            self.level = max(found[1] for found in taken if found)
        else:
            buffer, self.level = backward.borrow(self.y.node)
            window = build().rebase(call.args[0].node, call.base, buffer)
            self.cotangents = [TracedArray(window, self.y.dtype, storage=Storage(buffer))]
        self.g = self.cotangents[0]
        """That of the first result. For a write it is that of the target, and the rule turns it in
        place into the cotangent of what the target held before."""

    def wants(self, argument: Any) -> bool:
        """Whether `argument` depends on a parameter."""
        return any(self._backward.requires_grad(array.node) for array in _arrays(argument))

    def discards(self) -> None:
        """Says that the call has ignored some elements of the arguments that are served next."""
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
            self._served.add(id(argument))
            self._backward.add(argument.node, term.node, self.level)
        else:
            for position, item in enumerate(argument):
                self.add(item, term[position])

    def add_in_place(self, argument: TracedArray, write: Callable[[TracedArray], None]) -> None:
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
        with current().differentiating():
            result = reshaped(equivalent(*aliases), self.y.shape)
        seed = (result.node, self.g.node, self.level)
        tape.close()
        wanted = filter(self.wants, arguments)
        for argument, node in zip(wanted, sweep(tape, [seed], self.function), strict=True):
            self.add(argument, TracedArray(node, argument.dtype))

    def run(self, line: Location | None, has_rule: bool) -> None:
        """Applies the rule, and checks that it has left out no argument that needs a cotangent."""
        function, args, kwargs, _, base = self._call
        wanted = [array for array in _arrays([*args, *kwargs.values()]) if self.wants(array)]
        if any(array.dtype.kind == "c" for array in wanted):
            reason = "a complex value depends on a parameter, and only real ones have derivatives"
            abandon(reason, "", line)
        implementation = current().vocabulary.rules_of(function).get("vjp")
        if implementation is None or not has_rule:
            abandon(f"`{short_name(function)}` has no derivative", "", line)
        if is_known := _takes(implementation, self, *args, **kwargs):
            implementation(self, *args, **kwargs)
        if base is not None:
            self._served.add(id(args[0]))
            self._backward.repay(base, self.g.storage.version, self.level)
        if not is_known or any(id(array) not in self._served for array in wanted):
            abandon(f"this form of `{short_name(function)}` has no derivative", "", line)


def flat_vjp(back: Pullback, a: Any, decimals: Any = 0) -> None:
    back.ignores(a)
