"""Checks of data that do nothing but raise, such as `if np.any(x < 0): raise ValueError("...")`.

Any other branch on data abandons the trace. This kind needs only one side traced: the other is a
host call that raises the same exception at the same point.
"""

from __future__ import annotations

import dis
from itertools import takewhile
from types import FrameType
from typing import Any

from anyshape._ops.lowering.host import host_check, raise_if
from anyshape._ops.lowering.operands import BOOL, as_type
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.sandbox.objects import ModuleProxy
from anyshape._tracer.sandbox.scan import instructions_from
from anyshape._tracer.trace import SandboxGlobals, abandon
from anyshape._tracer.values.numbers import Computed, refuse_data, scalar_of

_IDLE = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "TO_BOOL")
_ENDINGS = ("RAISE", "RERAISE", "RETURN")
_LOOKUPS = ("LOAD_ATTR", "LOAD_METHOD")
_CALLS: tuple[list[str], ...] = ([], ["CALL"], ["LOAD_CONST", "CALL"])
"""What may follow the class in a `raise`."""
_SIGNALS = (AttributeError, LookupError, StopIteration)
"""The exceptions that Python itself catches, as `hasattr` and `for` do."""


def _steps_from(frame: FrameType, offset: int) -> list[dis.Instruction]:
    """The instructions that matter, up to the next that can go elsewhere."""
    steps: list[dis.Instruction] = []
    for step in instructions_from(frame, offset):
        if step.opname == "JUMP_FORWARD" and not steps:
            return _steps_from(frame, step.argval)
        # A chain of comparisons that fails early drops its middle operand.
        if step.opname not in _IDLE and (steps or step.opname != "POP_TOP"):
            steps.append(step)
        if step.opcode in dis.hasjrel or step.opname.startswith(_ENDINGS):
            break
    return steps


def _raised(frame: FrameType, steps: list[dis.Instruction]) -> tuple[Any, ...] | None:
    """The class and the message of an exception, if `steps` only raise one."""
    first, *rest = steps
    path = list(takewhile(lambda step: step.opname in _LOOKUPS, rest))
    call = rest[len(path) : -1]
    if steps[-1].arg != 1 or [step.opname for step in call] not in _CALLS:
        return None
    if first.opname == "LOAD_GLOBAL":
        kind = frame.f_globals[first.argval]
        for step in path:
            kind = getattr(kind, step.argval) if type(kind) is ModuleProxy else None
        kind = real_classes(kind)
    elif first.opname == "LOAD_ASSERTION_ERROR" or first.argrepr == "AssertionError":
        kind = AssertionError
    else:
        return None
    if not (type(kind) is type and issubclass(kind, Exception)) or issubclass(kind, _SIGNALS):
        return None
    return (kind, *(step.argval for step in call[:-1]))


def branch(tested: Computed, frame: FrameType) -> bool:
    """The way that `frame` goes unless it raises."""
    condition = scalar_of(tested)
    if condition.ndim or not isinstance(frame.f_globals, SandboxGlobals):
        refuse_data("a branch")
    jump = next(x for x in instructions_from(frame, frame.f_lasti) if x.opname not in _IDLE)
    if jump.opname.startswith("POP_JUMP") and jump.opname.endswith(("TRUE", "FALSE")):
        jumps_if = jump.opname.endswith("TRUE")
        for truth, offset in ((jumps_if, jump.argval), (not jumps_if, jump.offset + 1)):
            if (steps := _steps_from(frame, offset))[-1].opname != "RAISE_VARARGS":
                continue
            if exception := _raised(frame, steps):
                is_true = as_type(condition, BOOL)
                host_check(raise_if, is_true if truth else ~is_true, *exception)
                return not truth
            abandon(
                "a branch depends on the contents of an array, and does more than raise",
                'raise with a fixed message, as in `raise ValueError("negative")`',
            )
    refuse_data("a branch")
