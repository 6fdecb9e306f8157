"""Checks of data that do nothing but raise, such as `if np.any(x < 0): raise ValueError("...")`.

Any other branch on data abandons the trace. This kind needs only one side traced: the other is a
host call that raises the same exception at the same point. Where the message is not fixed, that
call runs the arm's own statements, on the real values of its variables.
"""

from __future__ import annotations

import ast
import dis
from collections.abc import Callable
from functools import partial
from itertools import dropwhile, takewhile
from types import CellType, FrameType, FunctionType
from typing import Any, cast

from anyshape._ops.lowering.host import host_check, raise_if
from anyshape._ops.lowering.operands import BOOL, as_type
from anyshape._ops.lowering.questions import answer_of, truth_of
from anyshape._tracer.effects.text import original_of
from anyshape._tracer.outlining.source import CannotOutline, Source, source_of
from anyshape._tracer.outlining.syntax import at, definition, names_in, positional, replaced, walk
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.sandbox.objects import ModuleProxy
from anyshape._tracer.sandbox.scan import instructions_from
from anyshape._tracer.speculation import following_data
from anyshape._tracer.trace import SandboxGlobals, current, need_values
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Computed, refuse_data, scalar_of

_IDLE = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "TO_BOOL")
_ENDINGS = ("RAISE", "RERAISE", "RETURN")
_LOOKUPS = ("LOAD_ATTR", "LOAD_METHOD")
_CALLS: tuple[list[str], ...] = ([], ["CALL"], ["LOAD_CONST", "CALL"])
"""What may follow the class in a `raise`."""
_OUTER_STORES = ("STORE_GLOBAL", "STORE_DEREF")
_SEE_THE_FRAME = {"super", "locals", "vars", "dir", "eval", "exec"}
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


def _can_be_raised(kind: object) -> bool:
    return type(kind) is type and issubclass(kind, Exception) and not issubclass(kind, _SIGNALS)


def _global(frame: FrameType, name: str, *attributes: str) -> object:
    """The class that `name.attribute...` is, if each step but the last is a module."""
    found = frame.f_globals[name]
    for attribute in attributes:
        found = getattr(found, attribute) if type(found) is ModuleProxy else None
    return real_classes(found)


def _fixed_exception(frame: FrameType, steps: list[dis.Instruction]) -> tuple[Any, ...] | None:
    """The class and the message of an exception, if `steps` only raise one."""
    first, *rest = steps
    path = list(takewhile(lambda step: step.opname in _LOOKUPS, rest))
    call = rest[len(path) : -1]
    if steps[-1].arg != 1 or [step.opname for step in call] not in _CALLS:
        return None
    kind: object = None
    if first.opname == "LOAD_GLOBAL":
        kind = _global(frame, first.argval, *(step.argval for step in path))
    elif first.opname == "LOAD_ASSERTION_ERROR" or first.argrepr == "AssertionError":
        kind = AssertionError
    return (kind, *(step.argval for step in call[:-1])) if _can_be_raised(kind) else None


def _spans(statement: ast.AST, step: dis.Instruction) -> bool:
    if not (isinstance(statement, ast.stmt) and step.positions):
        return False
    first = statement.lineno, statement.col_offset
    at = step.positions.lineno or 0, step.positions.col_offset or 0
    return first <= at < (statement.end_lineno or 0, statement.end_col_offset or 0)


def _arm(source: Source, steps: list[dis.Instruction]) -> tuple[list[ast.stmt], str] | None:
    """The statements that `steps` are, and the dotted name of the class that they raise."""
    nodes = walk([source.tree])
    for node in nodes:
        if isinstance(node, ast.Assert) and _spans(node, steps[-1]):
            return [replaced(node, test=at(node, ast.Constant(False)))], "AssertionError"
    for block in (getattr(node, part, None) for node in nodes for part in ("body", "orelse")):
        if type(block) is list:
            arm = list(dropwhile(lambda statement: not _spans(statement, steps[0]), block))
            match arm:
                case [*before, ast.Raise(exc=ast.Call(kind)) as last] if _spans(last, steps[-1]):
                    if all(isinstance(each, ast.Assign | ast.Expr) for each in before):
                        return arm, ast.unparse(kind)
    return None


def _raise_in_arm(arm: Callable[..., object], is_due: bool, *variables: object) -> None:
    if is_due:
        arm(*variables)


def _run_arm_if(is_due: TracedArray, frame: FrameType, steps: list[dis.Instruction]) -> bool:
    """Has the plan run the statements that `steps` are. Returns whether it can."""
    code, namespace = original_of(frame.f_code), cast(SandboxGlobals, frame.f_globals).real
    cells = tuple(CellType() for _ in code.co_freevars)
    try:
        source = source_of(FunctionType(code, namespace, closure=cells))
    except CannotOutline:
        return False
    if not (found := _arm(source, steps)) or any(step.opname in _OUTER_STORES for step in steps):
        return False
    (arm, kind), variables = found, frame.f_locals
    name, *attributes = kind.split(".")
    own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    if name in own or not kind.replace(".", "").isidentifier() or names_in(arm) & _SEE_THE_FRAME:
        return False
    if not _can_be_raised(_global(frame, name, *attributes)):
        return False
    names = sorted(set(map(source.mangled, names_in(arm))) & set(variables))
    outlined = source.compile(definition(arm[0], positional(arm[0], names), arm), ())
    if own.intersection(
        step.argval for step in dis.get_instructions(outlined) if step.opname == "LOAD_GLOBAL"
    ):
        # A variable is unbound, and the arm would look for a global of its name.
        return False
    current().journal.note()
    run = partial(_raise_in_arm, FunctionType(outlined, namespace))
    current().journal.call(
        run, [is_due, *map(variables.__getitem__, names)], {}, name="anyshape.raise"
    )
    return True


def branch(tested: Computed, frame: FrameType) -> bool:
    """The way that `frame` goes unless it raises."""
    condition, speculation = scalar_of(tested), following_data()
    if speculation and condition.ndim and all(size == 1 for size in condition.shape):
        condition = condition[(0,) * condition.ndim]
    if condition.ndim or not isinstance(frame.f_globals, SandboxGlobals):
        refuse_data("a branch")
    jump = next(x for x in instructions_from(frame, frame.f_lasti) if x.opname not in _IDLE)
    if jump.opname.startswith("POP_JUMP") and jump.opname.endswith(("TRUE", "FALSE")):
        jumps_if = jump.opname.endswith("TRUE")
        for truth, offset in ((jumps_if, jump.argval), (not jumps_if, jump.offset + 1)):
            if (steps := _steps_from(frame, offset))[-1].opname != "RAISE_VARARGS":
                continue
            if speculation:
                return bool(answer_of(speculation, as_type(condition, BOOL), not truth))
            is_due = as_type(condition, BOOL) if truth else ~as_type(condition, BOOL)
            if exception := _fixed_exception(frame, steps):
                host_check(raise_if, is_due, *exception)
            elif not _run_arm_if(is_due, frame, steps):
                need_values(
                    "a branch depends on the contents of an array, and does more than raise",
                    'raise with a fixed message, as in `raise ValueError("negative")`',
                )
            return not truth
    if speculation:
        return truth_of(speculation, as_type(condition, BOOL))
    refuse_data("a branch")
