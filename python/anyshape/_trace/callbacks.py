"""Telling the traced code from what the interpreter runs in the middle of it.

Signal handlers, debuggers, profilers and coverage tools are called between two instructions. What
they raise is not the function's doing, and what they look at must not change the trace.
"""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable
from types import FrameType, TracebackType

_LIBRARIES = frozenset(("anyshape", "numpy", "scipy", *sys.stdlib_module_names))
"""Whose exceptions a trace can meet. It never calls a class of the user's."""


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_callback(frame: FrameType, interrupted: FrameType) -> bool:
    """Each kind of callback is given the frame that it interrupts, or else its code."""
    if _package(frame.f_globals.get("__name__")) == "anyshape":
        return False
    code, variables = frame.f_code, frame.f_locals
    given = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        rest = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        given += rest if type(rest) is tuple else ()
    return any(value is interrupted or value is interrupted.f_code for value in given)


def is_in_callback(is_traced: Callable[[FrameType], bool]) -> bool:
    """Whether a callback has begun since the innermost frame of traced code."""
    frame = sys._getframe(1)
    while (caller := frame.f_back) is not None and not is_traced(frame):
        if _is_callback(frame, caller):
            return True
        frame = caller
    return False


def is_interruption(error: Exception) -> bool:
    """Whether `error` comes from a callback, or was sent by another thread."""
    last: TracebackType | None = error.__traceback__
    if last is None:
        return False
    while last.tb_next is not None:
        if _is_callback(last.tb_next.tb_frame, last.tb_frame):
            return True
        last = last.tb_next
    opcode = last.tb_frame.f_code.co_code[last.tb_lasti]
    is_foreign = _package(type(error).__module__) not in _LIBRARIES or type(error) is TimeoutError
    return is_foreign and dis.opname[opcode] not in ("RAISE_VARARGS", "RERAISE")
