"""Telling the traced code from what the interpreter runs in the middle of it.

Signal handlers, debuggers, profilers and coverage tools are called between two instructions. What
they raise is not the function's doing, and what they look at must not change the trace.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, TracebackType

_LIBRARIES = frozenset(("anyshape", "numpy", "scipy", *sys.stdlib_module_names))
"""Whose exceptions a trace can meet. It never calls a class of the user's."""
_RAISES = ("RAISE_VARARGS", "RERAISE")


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


def _codes_of_signal_handlers() -> set[object]:
    """A handler may have let go of its arguments, by which callbacks are otherwise known."""
    signal = sys.modules.get("signal")
    codes = set()
    for handler in map(signal.getsignal, signal.valid_signals()) if signal else ():
        while isinstance(handler, functools.partial):
            handler = handler.func
        if callable(handler) and not inspect.isroutine(handler):
            handler = type(handler).__call__
        codes.add(getattr(handler, "__code__", None))
    return codes


def is_interruption(error: Exception, is_traced: Callable[[FrameType], bool]) -> bool:
    """Whether `error` comes from a callback, or was sent by another thread."""
    last: TracebackType | None = error.__traceback__
    if last is None:
        return False
    handlers = _codes_of_signal_handlers()
    while last.tb_next is not None:
        frame = last.tb_next.tb_frame
        is_handler = frame.f_code in handlers and not is_traced(frame)
        if is_handler or _is_callback(frame, last.tb_frame):
            return True
        last = last.tb_next
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] in _RAISES
    if type(error) is TimeoutError:
        return not (is_raised and is_traced(last.tb_frame))
    return _package(type(error).__module__) not in _LIBRARIES and not is_raised


def operations(code: CodeType, start: int = 0) -> Iterator[str]:
    """The names of the instructions from the offset `start` on, at a tenth of the cost of `dis`."""
    return map(dis.opname.__getitem__, code.co_code[start::2])


def unpacked_count(frame: FrameType) -> int | None:
    """How many names `frame` is unpacking a value into, as `x, y, z = point` does 3."""
    operation, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return count if dis.opname[operation] == "UNPACK_SEQUENCE" else None


def is_at_for(frame: FrameType) -> bool:
    """Whether `frame` is working out what a `for` will run over."""
    steps = operations(frame.f_code, frame.f_lasti)
    ends = (name for name in steps if name.startswith(("FOR_ITER", "STORE", "POP", "RETURN")))
    return next(ends, None) == "FOR_ITER"
