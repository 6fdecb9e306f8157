"""Running a function's `except` clauses in a trace.

A clause must catch only what the real function would meet, and never an exception by which the
tracer says that it cannot go on. So the sandbox runs a rewritten tree, in which each clause is

    except <reflect>.caught(np.linalg.LinAlgError, False):
"""

from __future__ import annotations

import dis
import sys
from typing import TypeVar, cast

from anyshape._core import Untraceable
from anyshape._tracer.callbacks import is_interruption
from anyshape._tracer.effects.text import is_about_text
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.trace import Failure, SandboxGlobals, abandon_for, current, here, is_traced

E = TypeVar("E", bound=Exception)

_LOOKUPS = (KeyError, IndexError, StopIteration, ZeroDivisionError)
"""What Python raises of the trace's own containers and numbers, which are real."""
_GUARDED: dict[type, tuple[str, ...]] = {
    AttributeError: ("objects", "instances"),
    KeyError: ("mappings",),
}
"""The modules of the sandbox that raise each class only of what a guard says is missing."""


def certain(error: E) -> E:
    """`error`, which the real function is sure to meet here, with these words."""
    if speculation := current().speculation:
        speculation.raised.append(error)
    return error


def _is_real(error: Exception, *, is_named: bool) -> bool:
    """Whether the real function meets `error` too. If it `is_named`, its words must be right."""
    speculation, last = current().speculation, error.__traceback__
    assert speculation and last
    if any(error is each for each in speculation.raised):
        return True
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    if isinstance(frame.f_globals, SandboxGlobals):
        is_raised = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        return is_raised or type(error) in _LOOKUPS
    package, _, module = frame.f_globals.get("__name__", "").rpartition(".")
    return package == __package__ and module in _GUARDED.get(type(error), ()) and not is_named


def caught_classes(classes: object, is_named: bool) -> object:
    """The real `classes`, once it is known that the present exception may be caught."""
    error = sys.exception()
    is_ours = isinstance(error, Untraceable | RecursionError | MemoryError)
    if not isinstance(error, Exception) or is_ours or is_interruption(error, is_traced):
        raise cast(BaseException, error)
    if not _is_real(error, is_named=is_named):
        reason = f"it may catch a `{type(error).__name__}` that comes of tracing it"
        failure = Failure(reason, here(), "test for the case with `if`", raises=type(error))
        abandon_for(failure if is_about_text(failure) else failure._replace(raises=None))
    return BaseException if classes is None else real_classes(classes)
