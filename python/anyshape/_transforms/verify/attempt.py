"""One trace of one case, along the path that some example of its sizes takes.

The function is traced as `jit` would trace it. Each noted call is then held to its demands, in
order. Every comparison of sizes that either step settles by the example is a premise of the path.
"""

from __future__ import annotations

import dis
import operator
import re
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from types import FrameType
from typing import Any, NoReturn

from anyshape import _core
from anyshape._base.contracts.errors import Violation
from anyshape._base.contracts.signatures import RESULT
from anyshape._base.contracts.trees import part_at
from anyshape._base.errors import ContractError
from anyshape._base.originals import math, np
from anyshape._named import named
from anyshape._ops.arrays.shapes import broadcast_to
from anyshape._ops.lowering.host import short_name
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.out import write_out, write_out_exactly
from anyshape._ops.lowering.views import allocated
from anyshape._ops.rules.vjp import line_of
from anyshape._tracer.recording import call_root
from anyshape._tracer.sandbox.contracts import Tracer
from anyshape._tracer.sandbox.mappings import DictProxy
from anyshape._tracer.sandbox.objects import state
from anyshape._tracer.scope import NotedCall
from anyshape._tracer.trace import (
    Abandoned,
    Failure,
    Location,
    SandboxGlobals,
    Trace,
    abandon,
    current,
    location_of,
    proxy_of,
    user_frame,
)
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import LOOPED_OVER, TracedNumber, is_data, number_of, pinned
from anyshape._tracer.values.proxy import Proxy, real_type
from anyshape._tracer.values.symbolic import float_apply, from_sym
from anyshape._transforms.verify.builder import ProofBuilder
from anyshape._transforms.verify.cases import Array, Case, Cases, Fixed, Number, mapped
from anyshape._transforms.verify.target import Target
from anyshape._transforms.vocabulary import VOCABULARY, record


@dataclass
class Outcome:
    """How a path ends. The contract is kept if the function is entered and does not fail."""

    is_entered: bool = False
    """Whether the contract accepts the arguments."""
    failure: Failure | None = None
    is_precondition: bool = False
    """Whether the failure is a `raise` or an `assert` that comes before any work on arrays."""
    violation: Violation | None = None
    shaped_at: Location | None = None
    """Where the result that is at fault took its shape."""
    doubt: Failure | None = None
    """The first call whose demands are not known, or the first demand in a body left unproved."""
    has_unrolled: bool = False
    """Whether the path holds only for one count of turns."""
    may_not_end: bool = False
    """Whether the real function, on made-up data, might go round a loop for ever."""
    notes: list[str] = field(default_factory=list)
    """What was assumed of the data and of floats."""
    writes_outside: bool = False
    """Whether a captured array is written, so that the real function is not safe to run."""
    premises: list[tuple[_core.Condition, Location]] = field(default_factory=list)


class _Unbound(Proxy):
    """The `self` of a method that is not bound."""

    __slots__ = ()

    def _refuse(self, *args: object) -> NoReturn:
        abandon("it uses `self`", "verify the method of an instance, as in `verify(model.forward)`")

    _real_type = _describe = __getattr__ = __setattr__ = __call__ = __getitem__ = _refuse


class _Attempt(Trace):
    """A trace that makes its own arguments, from a case."""

    builder: ProofBuilder

    def __init__(self, target: Target, case: Case, *, rolls: bool) -> None:
        super().__init__(VOCABULARY)
        self.rolls = rolls
        self.builder, self.outcome = ProofBuilder(), Outcome()
        self._target, self._case = target, case
        self._frame: FrameType | None = None
        self._result: Any = None
        self._declared = 0
        self._outside_from = sys.maxsize
        """How many nodes there were when a captured array was first written."""

    def builder_at(self, frame: FrameType | None, step: str | None = None) -> _core.Builder:
        # Keep the function's frame, whose line number will show where it returned.
        while frame is not None and self._frame is None:
            if frame.f_code is getattr(self._target.annotated.origin, "__code__", None):
                self._frame = frame
            frame = frame.f_back
        return super().builder_at(user_frame(), step)

    def store_inputs(self) -> None:
        if not self.builder.captured.isdisjoint(self.scope.unstored):
            self.outcome.writes_outside = True
            self._outside_from = min(self._outside_from, self.builder.node_count())
        super().store_inputs()

    def _proxy(self, leaf: object, fixed: DictProxy) -> object:
        if isinstance(leaf, Array):
            dtype = np.dtype(leaf.dtypes[0])
            node = self.builder.declared_input(leaf.label, dtype, leaf.sizes)
            self._declared += 1
            array = TracedArray(node, dtype, storage=Storage(node, argument=node))
            return array if leaf.names is None else proxy_of(named)(array, leaf.names)
        if isinstance(leaf, Number) and leaf.symbol is not None:
            return from_sym(leaf.symbol)
        if isinstance(leaf, Number):
            return TracedNumber.of_float(self.builder.float_input(leaf.label, None))
        return fixed[leaf.label] if isinstance(leaf, Fixed) else _Unbound()

    def run(self, function: Callable[..., object], fixed: DictProxy) -> None:
        """Traces the case, and then holds its noted calls to their demands."""
        try:
            self._trace(function, fixed)
        except (Exception, Abandoned):
            self._apply_demands()
            raise
        self._apply_demands()
        if self.rolls:
            _judge_exits(self)

    def end_body(self, error: Exception | None) -> None:
        """A proof takes every body to run, so an error in one is a fault, unless it is meant."""
        from anyshape._tracer.control.flow import Raises

        self._apply_demands()
        if error is not None and not isinstance(error, Raises):
            raise error

    def _apply_demands(self) -> None:
        """Raises at the first call that fails, which comes before the trace's own failure."""
        scope, traced, failure, self.failure = self.scope, self.outcome, self.failure, None
        masks, doubt, revisited = scope.mask_counts, traced.doubt, self.builder.revisited
        for node, call in list(scope.calls.items()):
            # If this call fails, nothing that was traced after it has happened.
            self.builder.revisit(node)
            scope.mask_counts = masks[: call.masks]
            has_written = self._outside_from <= node
            self.outcome = Outcome(is_entered=True, doubt=doubt, writes_outside=has_written)
            pending = [call]
            # A rule may trace calls of its own, as that of `a[i] = b` traces `a[i]`.
            for each in pending:
                scope.calls = {}
                if note := _demand(each):
                    self.builder.assume(note)
                elif note is None and not doubt:
                    name = short_name(each.function)
                    reason = f"what `{name}` demands of its arguments' sizes is not known"
                    doubt = Failure(reason, line_of(node))
                pending += scope.calls.values()
        traced.doubt, scope.calls = doubt, {}
        self.outcome, self.failure, self.builder.revisited = traced, failure, revisited

    def _trace(self, function: Callable[..., object], fixed: DictProxy) -> None:
        def body(*args: object, **kwargs: object) -> object:
            self.outcome.is_entered = True
            self._result = call_root(function, args, kwargs)
            if issubclass(real_type(self._result), Iterator | Awaitable | AsyncIterator):
                getattr(self._result, "close", lambda: None)()
                abandon("it returns an iterator or a coroutine, whose work is still to come")
            return self._result

        call = self._target.bind(mapped(self._case, lambda leaf: self._proxy(leaf, fixed)))
        contract = self._target.annotated.contract(self._make_error)
        try:
            contract.run(body, call.args, call.kwargs, Tracer(state(fixed)[0]))
        except Exception as error:
            has_worked = self.builder.node_count() > self._declared + len(self.builder.captured)
            self.outcome.is_precondition = not has_worked and _is_deliberate(error)
            raise
        finally:
            self.store_inputs()
            self.journal.poll()
            # These checks are about strides, on which no shape depends.
            self.checks_at_end.clear()

    def _make_error(self, *fields: Any) -> Exception:
        violation = self.outcome.violation = Violation(*fields)
        if violation.path[0] == RESULT:
            culprit = part_at(self._result, violation.path[1:])
            if type(culprit) is TracedArray:
                location = Location(*self.builder.shaped_at(culprit.node))
                self.outcome.shaped_at = location if location.line else None
        self.failure = self.failure or Failure(
            violation.problem, self._exit(), raises=ContractError
        )
        return ContractError(violation.problem)

    def _exit(self) -> Location | None:
        """The line at which the function returned."""
        if self._frame:
            return location_of(self._frame)
        code = getattr(self._target.annotated.origin, "__code__", None)
        if code is None:
            return None
        steps = dis.get_instructions(code)
        lines = {s.positions and s.positions.lineno for s in steps if s.opname.startswith("RETURN")}
        line = lines.pop() if len(lines) == 1 else None
        return Location(code.co_filename, line or code.co_firstlineno, code.co_name)


def _demand(call: NotedCall) -> str | None:
    """Raises unless the sizes suit `call`. Returns what it needs of the data; `None` if unknown."""
    function, args, kwargs = call.function, call.args, call.kwargs
    if kwargs.get("out") is not None:
        _fills(function, *args, **kwargs)
        return ""
    owner = getattr(function, "__self__", None)
    if owner is sys.modules["math"] and not any(map(is_data, args)):
        _has_answer(function, list(map(number_of, args)))
        return ""
    if type(owner) is np.ufunc and function == owner.reduce and owner.identity is not None:
        return ""
    if rule := (call.rules or current().vocabulary.rules_of(function)).get("demands"):
        note = rule(*args, **kwargs)
        return None if note is NotImplemented else str(note or "")
    is_of_scalars = all(type(each) is TracedArray and not each.ndim for each in args)
    return "" if is_of_scalars and not kwargs else None


def _fills(function: object, /, *args: object, out: TracedArray, **kwargs: object) -> None:
    """Demands what the same call with no `out` does, and then that its result fits `out`."""
    if is_ufunc := type(function) is np.ufunc:
        broadcast_to(as_operand(kwargs.pop("where", True)), out.shape)
    write = write_out if is_ufunc else write_out_exactly
    write(as_operand(proxy_of(function)(*args, **kwargs)), allocated(out.shape, out.dtype))


def _has_answer(function: Callable[..., object], numbers: list[float | TracedNumber]) -> None:
    """Raises wherever a function of `math` does, on numbers that come from no data."""
    if function is math.log:
        reduce(partial(float_apply, "truediv"), [float_apply("log", x) for x in numbers])
    elif function not in (math.asinh, math.cbrt, math.erf, math.erfc, math.hypot):
        function(*map(pinned, numbers))


def _is_deliberate(error: Exception) -> bool:
    """Whether the user's code raised `error` with `raise` or `assert`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_users = isinstance(frame.f_globals, SandboxGlobals)
    return is_users and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"


def doubt_of_rounding(location: Location | None) -> Failure:
    """The doubt about an int that is made from a float, whose symbol means nothing to the user."""
    reason = "it needs to know more of an int that comes from float arithmetic"
    return Failure(reason, location, "compute it with ints, as `4 * n // 5` for `int(0.8 * n)`")


def attempt(
    cases: Cases, case: Case, conditions: Sequence[_core.Condition], sizes: dict[str, int]
) -> Outcome:
    """Traces `case`, given `conditions`, along the path that `sizes` take.

    Regions can prove a loop for every count. Where they do not, unrolling may find a fault.
    """
    plain = _outcome(cases, case, conditions, sizes, rolls=False)
    failure = plain.failure
    if not (failure.needs_values or failure.is_too_long if failure else plain.has_unrolled):
        return plain
    rolled = _outcome(cases, case, conditions, sizes, rolls=True)
    if failure:
        return rolled if not rolled.failure or rolled.failure.raises else plain
    return plain if rolled.failure or rolled.doubt else rolled


def _judge_exits(trace: _Attempt) -> None:
    """Accounts for each check that a plan would leave to a side exit."""
    flow, outcome = trace.flow, trace.outcome
    notes = [("that nothing is raised", location) for location in flow.raising]
    for (*known, condition), line in flow.regions.demands():
        names = {name: 2 for each in (*known, condition) for name in each.symbols()}
        if _core.solve([*known, condition.negated()], names) == (True, None):
            continue
        if flow.item_symbols.intersection(condition.symbols()):
            notes.append(("that computed ints are in range", Location(*line)))
        else:
            reason = f"it is not known whether {condition} holds on every turn"
            outcome.doubt = outcome.doubt or Failure(reason, Location(*line))
    for note, location in notes:
        trace.builder.assume(note, location)


def _outcome(
    cases: Cases,
    case: Case,
    conditions: Sequence[_core.Condition],
    sizes: dict[str, int],
    *,
    rolls: bool,
) -> Outcome:
    trace = _Attempt(cases.target, case, rolls=rolls)
    trace.builder.suppose(conditions, sizes)
    recording = record(trace.run, (cases.target.function, cases.fixed), {}, trace=trace)
    outcome = trace.outcome
    outcome.writes_outside |= trace.journal.has_effects
    outcome.notes = [note for _, note in sorted(trace.builder.notes, key=operator.itemgetter(0))]
    outcome.may_not_end = hasattr(trace, "flow") and trace.flow.has_while
    outcome.has_unrolled = any(pin.why.startswith(LOOPED_OVER) for pin in recording.pins)
    outcome.failure = failure = recording.failure
    if failure and trace.builder.revisited:
        outcome.failure = failure = failure._replace(location=trace.builder.revisited[1])
    if failure and not failure.raises:
        is_of_rounding = trace.builder.rounded.intersection(re.split(r"\W", failure.reason))
        outcome.failure = doubt_of_rounding(failure.location) if is_of_rounding else failure
    outcome.premises = [(each, Location(*line)) for each, line in recording.ir.premises()]
    return outcome
