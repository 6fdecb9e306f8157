"""Comparisons that a trace from types cannot decide, since it has no example of their numbers.

The user's own, as in `if len(x) > 2`, is left to the run, so that both arms are traced. One that a
lowering makes, as to rule out an empty array, gets the outcome that all large sizes give it, and a
guard. For any other the trace stops, and may be run again with an answer.
"""

from __future__ import annotations

import operator
import sys
from types import FrameType
from typing import Any, cast

from anyshape._ops.python import run_time
from anyshape._tracer.trace import SandboxGlobals, build, current, here
from anyshape._tracer.values.numbers import TracedNumber, is_int, is_symbolic, is_symbolic_float
from anyshape._tracer.values.symbolic import OPPOSITES, expect, statement_of, to_sym
from anyshape._tracer.values.unknowns import UNSETTLED, Symbolic, need_examples

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FOR_THE_USER = (
    "anyshape._ops.python.numeric",
    "anyshape._ops.python.library",
    "anyshape._ops.lowering.known",
)
"""The modules whose comparisons are the user's, as those of `max` and `sorted` are."""


def _asker() -> FrameType:
    """The frame that has applied the present operator to a `TracedNumber`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "operate":
        frame = frame.f_back
    frame = frame.f_back or frame
    while frame.f_back and frame.f_globals.get("__name__") == TracedNumber.__module__:
        frame = frame.f_back
    return frame


def _usual(op: str, a: Any, b: Any, *, are_large: bool) -> bool | None:
    """The outcome for all large sizes and ints, or for all positive ones, if they agree on it."""
    if not (is_int(a) and is_int(b)):
        return {"eq": False, "ne": True}.get(op) if are_large else None
    differences = build().samples(to_sym(a - b), are_large)
    if op in ("eq", "ne") and is_symbolic(a) and is_symbolic(b) and 0 in differences:
        # As in broadcasting, two sizes that meet are taken to agree.
        return op == "eq"
    outcomes: set[bool] = {getattr(operator, op)(each, 0) for each in differences}
    return outcomes.pop() if len(outcomes) == 1 else None


def _assume(op: Any, a: Any, b: Any, outcome: bool) -> bool:
    if is_int(a) and is_int(b):
        return expect(a, op if outcome else OPPOSITES[op], b) == outcome
    statements = statement_of(a), statement_of(b)
    build().float_assume(statements[0], op, statements[1], outcome)
    return outcome


def _text(number: Any) -> str:
    if is_symbolic_float(number):
        return "a float"
    return str(number.value if is_symbolic(number) else number)


def compare(op: Any, a: Any, b: Any) -> object:
    """A bool that is guarded, or one that the plan works out."""
    trace, asker = current(), _asker()
    assert trace.declaration
    if is_int(a) and is_int(b) and (proof := build().prove(to_sym(a), op, to_sym(b))) is not None:
        return proof
    module = asker.f_globals.get("__name__")
    can_wait = isinstance(asker.f_globals, SandboxGlobals) or module == run_time.__name__
    is_of_lowering = not (can_wait or module in _FOR_THE_USER)
    text = f"{_text(a)} {_SIGNS[op]} {_text(b)}"
    numbers = [cast(Symbolic, each.value) for each in (a, b) if is_symbolic(each)]
    outcome = trace.declaration.answers.get(question := (here(), text, *numbers))
    if outcome is None and (is_of_lowering or trace.declaration.is_usual):
        outcome = _usual(op, a, b, are_large=is_of_lowering)
    if outcome is not None:
        return _assume(op, a, b, outcome)
    if can_wait and trace.rolls:
        return run_time.compare(op, a, b)
    trace.declaration.questions.append(question)
    need_examples(f"whether {text} {UNSETTLED}", *numbers)
