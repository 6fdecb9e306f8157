"""Running a function's `except` clauses in a trace.

A clause must catch only what the real function would meet, and never an exception by which the
tracer says that it cannot go on. So the sandbox runs a rewritten tree, in which each clause is

    except <catch>.classes(np.linalg.LinAlgError, False):
"""

from __future__ import annotations

import ast
import dis
import sys
import weakref
from types import CodeType, FunctionType
from typing import TypeVar, cast

from anyshape._core import Untraceable
from anyshape._tracer.callbacks import is_interruption
from anyshape._tracer.effects.text import is_about_text, with_text_put_off
from anyshape._tracer.outlining.source import CannotOutline, source_of
from anyshape._tracer.outlining.syntax import N, at, load, mapped, replaced
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.trace import Failure, SandboxGlobals, abandon_for, current, here, is_traced

E = TypeVar("E", bound=Exception)

CATCH = "<catch>"
_LOOKUPS = (KeyError, IndexError, StopIteration, ZeroDivisionError)
"""What Python raises of the trace's own containers and numbers, which are real."""
_GUARDED: dict[type, tuple[str, ...]] = {
    AttributeError: ("objects", "instances"),
    KeyError: ("mappings",),
}
"""The modules of the sandbox that raise each class only of what a guard says is missing."""
_REWRITTEN = weakref.WeakKeyDictionary[CodeType, dict[tuple[str, bool], CodeType]]()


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


class Catcher:
    """What the rewritten clauses call."""

    @staticmethod
    def classes(classes: object, is_named: bool) -> object:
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


def _rewritten(node: ast.AST) -> ast.AST:
    node = mapped(node, _rewritten)
    if not isinstance(node, ast.ExceptHandler):
        return node
    arguments = [node.type or ast.Constant(None), ast.Constant(node.name is not None)]
    call = ast.Call(ast.Attribute(load(CATCH), "classes", ast.Load()), arguments, [])
    return replaced(node, type=at(node.type or node.body[0], call))


def with_clauses_checked(node: N) -> N:
    return cast(N, _rewritten(node))


def catching_code(function: FunctionType, *, defers_text: bool) -> CodeType | None:
    """The code of `function` with its clauses rewritten, or `None` if it has no source."""
    code = function.__code__
    known, key = _REWRITTEN.setdefault(code, {}), (code.co_filename, defers_text)
    if key not in known:
        try:
            source = source_of(function)
        except CannotOutline:
            return None
        tree = with_text_put_off(source.tree) if defers_text else source.tree
        known[key] = source.compile(with_clauses_checked(tree), code.co_freevars)
    return known[key]
