"""Checks of data that do nothing but raise, such as `if np.any(x < 0): raise ValueError("...")`.

Any other branch on data abandons the trace. This kind needs only one side traced: the other is a
host call that raises the same exception at the same point.
"""

from __future__ import annotations

import dis
import sys
from itertools import islice
from types import FrameType
from typing import Any

from anyshape._numpy.host import host_check, raise_if
from anyshape._numpy.operands import BOOL, as_type
from anyshape._trace.computed import NEEDS_BRANCH, Computed
from anyshape._trace.context import SandboxGlobals
from anyshape._trace.data_numbers import held
from anyshape._trace.instances import real_classes
from anyshape._trace.scan import instructions_from

_IDLE = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "TO_BOOL")
_SIGNALS = (AttributeError, LookupError, StopIteration)
"""The exceptions that Python itself catches, as `hasattr` and `for` do."""


def _steps_from(frame: FrameType, offset: int) -> list[dis.Instruction]:
    """The next few instructions that matter."""
    ahead = instructions_from(frame, offset)
    return list(islice((step for step in ahead if step.opname not in _IDLE), 5))


def _raised(frame: FrameType, steps: list[dis.Instruction]) -> tuple[Any, ...] | None:
    """The class and the message of an exception, if `steps` only raise one."""
    first, *rest = steps
    has_message = [step.opname for step in rest[:2]] == ["LOAD_CONST", "CALL"]
    if not any((at.opname, at.arg) == ("RAISE_VARARGS", 1) for at in rest[2 * has_message :][:1]):
        return None
    if first.opname == "LOAD_GLOBAL":
        kind = real_classes(frame.f_globals[first.argval])
    elif first.opname == "LOAD_ASSERTION_ERROR" or first.argrepr == "AssertionError":
        kind = AssertionError
    else:
        return None
    if not (type(kind) is type and issubclass(kind, Exception)) or issubclass(kind, _SIGNALS):
        return None
    return (kind, rest[0].argval) if has_message else (kind,)


def _truth(self: Any) -> bool:
    if self.known:
        return bool(self.known.number)
    frame, condition = sys._getframe(1), held(self)
    if condition.ndim or not isinstance(frame.f_globals, SandboxGlobals):
        NEEDS_BRANCH(self)
    jump, *following = _steps_from(frame, frame.f_lasti)
    if jump.opname.startswith("POP_JUMP") and jump.opname.endswith(("TRUE", "FALSE")):
        jumps_if = jump.opname.endswith("TRUE")
        for truth, steps in (
            (jumps_if, _steps_from(frame, jump.argval)),
            (not jumps_if, following),
        ):
            if exception := _raised(frame, steps):
                is_true = as_type(condition, BOOL)
                host_check(raise_if, is_true if truth else ~is_true, *exception)
                return not truth
    NEEDS_BRANCH(self)


Computed.__bool__ = _truth
