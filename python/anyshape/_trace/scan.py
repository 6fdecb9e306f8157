"""Reading a function's bytecode for what would bypass the gate."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType

from anyshape._trace.context import Failure, Location

_PASS_STATE = "return the new value, and assign it outside the function"
_REFUSED = {
    "STORE_GLOBAL": ("it assigns the global `{}`", _PASS_STATE),
    "DELETE_GLOBAL": ("it deletes the global `{}`", ""),
    "IMPORT_NAME": ("it imports `{}`", "import at the top of the module"),
    "LOAD_BUILD_CLASS": ("it defines a class", "define it outside the function"),
    "LOAD_SUPER_ATTR": ("it calls `super()`", ""),
    "MATCH_CLASS": ("it matches on a class", "use `isinstance`"),
    "MATCH_MAPPING": ("it matches on a mapping", ""),
    "MATCH_SEQUENCE": ("it matches on a sequence", ""),
}
_HARMLESS = ("__setattr__", "__post_init__")
"""Special attributes that dataclasses use, and that stand-ins answer truly."""
_SINGLETONS = (None, True, False, Ellipsis)


def _objection(
    before: dis.Instruction, at: dis.Instruction, after: dis.Instruction, outer: frozenset[str]
) -> tuple[str, str] | None:
    """The reason against one instruction, and advice. `outer` names the cells from outside."""
    if at.opname in _REFUSED:
        reason, advice = _REFUSED[at.opname]
        return reason.format(at.argval), advice
    if at.opname in ("STORE_DEREF", "DELETE_DEREF") and at.argval in outer:
        return f"it assigns `{at.argval}`, a variable of an enclosing function", _PASS_STATE
    if at.opname == "PUSH_EXC_INFO" and after.opname != "WITH_EXCEPT_START":
        return "it has a `try` statement", "handle the exception outside the function"
    if at.opname == "STORE_ATTR" and at.argval == "dtype":
        return "it assigns to a `dtype`", "use `astype`"
    if (
        at.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and at.argval.startswith("__")
        and at.argval not in _HARMLESS
    ):
        return f"it reads the special attribute `{at.argval}`", ""
    if at.opname == "IS_OP":
        is_constant = before.opname == "LOAD_CONST" and not at.is_jump_target
        if not (is_constant and any(before.argval is known for known in _SINGLETONS)):
            return "it tests identity with `is`", "compare with `==`, or use `isinstance`"
    return None


def _scan(code: CodeType, outer: frozenset[str]) -> Failure | None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    line = code.co_firstlineno
    for before, at, after in zip(steps, steps[1:], steps[2:], strict=False):
        line = (at.positions and at.positions.lineno) or line
        if objection := _objection(before, at, after, outer):
            return Failure(
                objection[0], Location(code.co_filename, line, code.co_name), objection[1]
            )
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    failures = (_scan(inner, outer.intersection(inner.co_freevars)) for inner in nested)
    return next(filter(None, failures), None)


@lru_cache(maxsize=512)
def _scan_once(code: CodeType, file: str) -> Failure | None:
    return _scan(code, frozenset(code.co_freevars))


def scan(code: CodeType) -> Failure | None:
    """The first thing in `code`, or in a function nested in it, that a trace could not see."""
    # Code objects from different files compare equal.
    return _scan_once(code, code.co_filename)
