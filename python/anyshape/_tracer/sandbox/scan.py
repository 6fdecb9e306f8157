"""Reading a function's bytecode for what no proxy would see, such as `is` and `global`."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile, islice, pairwise
from types import CodeType, FrameType, FunctionType

from anyshape._tracer.callbacks import operations
from anyshape._tracer.trace import Failure, Instruction, Location, is_about_to_raise

Path = tuple[str, ...]

_IDENTITY = ("it tests identity with `is`", "compare with `==`, or use `isinstance`")
CATCHES = ("it catches exceptions", "move the `try` to the caller, or test for the case with `if`")
_SPECIAL = "it reads the special attribute `{}`"
REFLECTIVE = (CATCHES[0], _IDENTITY[0], *map(_SPECIAL.format, ("__class__", "__getattribute__")))
"""The reasons that a rewritten tree does away with."""
_ALLOWED = frozenset(
    """
    CACHE COPY EXTENDED_ARG NOP NOT_TAKEN POP_TOP PUSH_NULL RESUME SWAP
    LOAD_ASSERTION_ERROR LOAD_COMMON_CONSTANT LOAD_CONST LOAD_SMALL_INT
    DELETE_FAST LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW LOAD_FAST_BORROW_LOAD_FAST_BORROW
    LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST
    COPY_FREE_VARS DELETE_DEREF LOAD_CLOSURE LOAD_DEREF MAKE_CELL STORE_DEREF
    IMPORT_FROM IMPORT_NAME LOAD_GLOBAL STORE_GLOBAL
    DELETE_ATTR LOAD_ATTR LOAD_METHOD LOAD_SUPER_ATTR STORE_ATTR
    BINARY_SLICE BINARY_SUBSCR DELETE_SUBSCR STORE_SLICE STORE_SUBSCR
    BINARY_OP COMPARE_OP CONTAINS_OP IS_OP TO_BOOL
    UNARY_INVERT UNARY_NEGATIVE UNARY_NOT UNARY_POSITIVE
    BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE BUILD_TUPLE DICT_MERGE
    DICT_UPDATE LIST_APPEND LIST_EXTEND LIST_TO_TUPLE MAP_ADD SET_ADD SET_UPDATE
    UNPACK_EX UNPACK_SEQUENCE
    BUILD_STRING CONVERT_VALUE FORMAT_SIMPLE FORMAT_VALUE FORMAT_WITH_SPEC
    CALL CALL_FUNCTION_EX CALL_KW KW_NAMES MAKE_FUNCTION PRECALL SET_FUNCTION_ATTRIBUTE
    RETURN_CONST RETURN_VALUE
    JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP
    POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE
    POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_NONE
    POP_JUMP_FORWARD_IF_NOT_NONE POP_JUMP_FORWARD_IF_TRUE
    POP_JUMP_IF_FALSE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_IF_TRUE
    END_FOR FOR_ITER GET_ITER POP_ITER
    CLEANUP_THROW END_SEND GET_YIELD_FROM_ITER RETURN_GENERATOR SEND YIELD_VALUE
    BEFORE_WITH LOAD_SPECIAL POP_EXCEPT PUSH_EXC_INFO RAISE_VARARGS RERAISE WITH_EXCEPT_START
    INTRINSIC_LIST_TO_TUPLE INTRINSIC_STOPITERATION_ERROR INTRINSIC_UNARY_POSITIVE
    """.split()  # noqa: SIM905
)
"""The instructions of CPython 3.11 to 3.15 that reach an object only in ways that proxies see.

One that a newer Python adds is refused until someone has read what it does.
"""
_UNREMARKABLE = frozenset(
    name
    for name in _ALLOWED
    if name not in ("DELETE_DEREF", "IS_OP", "PUSH_EXC_INFO", "STORE_DEREF", "STORE_GLOBAL")
    and not name.startswith("FORMAT_")
)
"""Those of which `Findings` has nothing to say, unless their argument is special."""
_FORMATTERS = frozenset(("format", "str", "repr"))
_INLINED = ("all", "any", "list", "set", "tuple")
"""From 3.14, a call of one on a generator is a loop, behind a test that it is the real builtin."""
_REASONS = {
    "DELETE_GLOBAL": ("it deletes the global `{}`", ""),
    "LOAD_BUILD_CLASS": ("it defines a class", "define it outside the function"),
    "CHECK_EXC_MATCH": CATCHES,
    "CHECK_EG_MATCH": ("it catches groups of exceptions", CATCHES[1]),
    "MATCH_CLASS": ("it matches on a class", "use `isinstance`"),
    "MATCH_MAPPING": ("it matches on a mapping", ""),
    "MATCH_SEQUENCE": ("it matches on a sequence", ""),
    "GET_AWAITABLE": ("it uses `await`", ""),
}
_UNKNOWN = ("it uses a feature of Python that cannot be traced (the instruction {name})", "")
_HARMLESS = (
    "__setattr__",
    "__init__",
    "__post_init__",
    "__name__",
    "__qualname__",
    "__version__",
    "__call__",
    "__dict__",
    "__mod__",
    "__getitem__",
    "__setitem__",
    "__len__",
)
"""Special attributes that classes and messages use. Proxies answer them truly or not at all."""
_CONSTANTS = ("LOAD_CONST", "LOAD_COMMON_CONSTANT")
_SINGLETONS = (None, True, False, Ellipsis)


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_private_protocol(name: str) -> bool:
    """Whether a special name is some library's own, as `__sklearn_clone__` is. No proxy has it."""
    is_pythons = any(hasattr(kind, name) for kind in (type, FunctionType, list, property))
    return "_" in name[2:-2] and not (is_pythons or name.startswith(("__array", "__dlpack")))


def _is_inherited_new(steps: list[dis.Instruction], position: int) -> bool:
    """Whether a step is the `__new__` of `super().__new__`."""
    earlier = (x for x in reversed(steps[:position]) if x.opname.startswith(("LOAD", "STORE")))
    loads = (x for x in earlier if x.opname not in ("LOAD_FAST", "LOAD_DEREF"))
    return steps[position].argval == "__new__" and any(
        x.argval == "super" for x in islice(loads, 2)
    )


def _objection(at: dis.Instruction, outer: frozenset[str]) -> tuple[str, str] | None:
    """The reason against one instruction, and advice. `outer` names the cells from outside."""
    name = at.argrepr if at.opname.startswith("CALL_INTRINSIC") else at.opname
    if name not in _ALLOWED:
        reason, advice = _REASONS.get(name, _UNKNOWN)
        return reason.format(at.argval, name=name), advice
    if at.opname == "DELETE_DEREF" and at.argval in outer:
        return f"it deletes `{at.argval}`, a variable of an enclosing function", ""
    if at.opname == "STORE_ATTR" and at.argval == "dtype":
        return "it assigns to a `dtype`", "use `astype`"
    if (
        at.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and is_special(at.argval)
        and at.argval not in _HARMLESS
        and not _is_private_protocol(at.argval)
    ):
        return _SPECIAL.format(at.argval), ""
    return None


def _only_uses_class(steps: list[dis.Instruction], position: int) -> bool:
    """Whether a step is a `__class__` that is at once called, or asked for an attribute.

    That of a constant is the real class and not its proxy, which `is` could tell if it were kept.
    """
    at, loads = steps[position], ("LOAD_ATTR", "LOAD_METHOD")
    if not (at.opname in loads and at.argval == "__class__"):
        return False
    return at.opname == "LOAD_METHOD" or "NULL" in at.argrepr or steps[position + 1].opname in loads


def instructions_from(frame: FrameType, offset: int) -> Iterator[dis.Instruction]:
    """The instructions of the code that `frame` is running, from `offset` on."""
    return dropwhile(lambda step: step.offset < offset, dis.get_instructions(frame.f_code))


def _builtin_name(at: dis.Instruction) -> str:
    return at.argrepr.removeprefix("<built-in function ").removesuffix(">")


def _location(code: CodeType, at: dis.Instruction) -> Location:
    line = (at.positions and at.positions.lineno) or code.co_firstlineno
    return Location(code.co_filename, line, code.co_name)


def _formats(at: dis.Instruction) -> bool:
    """Whether `at` is likely to be a part of making text. A wrong guess only costs time."""
    if at.opname == "LOAD_CONST":
        return type(at.argval) is str and "%" in at.argval
    is_called = "NULL" in at.argrepr or at.opname == "LOAD_METHOD"
    return at.opname.startswith("FORMAT_") or (
        is_called and type(at.argval) is str and at.argval in _FORMATTERS
    )


def _handlers(steps: list[dis.Instruction]) -> tuple[list[dis.Instruction], int]:
    """The first step of each handler that is no `with`, and how many of those can end an error."""
    pairs = [(at.opname, after) for at, after in pairwise(steps)]
    starts = [after for name, after in pairs if name == "PUSH_EXC_INFO"]
    others = [step for step in starts if step.opname != "WITH_EXCEPT_START"]
    endings = sum(name == "POP_EXCEPT" and after.opname != "RERAISE" for name, after in pairs)
    # Each `with` has one ending, for a manager that swallows the error, as none of ours does.
    return others, endings - (len(starts) - len(others))


def _right_operand(
    steps: list[dis.Instruction], position: int, outer: frozenset[str]
) -> Path | None:
    """The name from outside that the step at `position` is given: `()` for `None` or its like."""
    path: list[str] = []
    while not steps[position].is_jump_target:
        position -= 1
        opname, name = steps[position].opname, steps[position].argval
        if opname in _CONSTANTS and not path and any(name is known for known in _SINGLETONS):
            return ()
        if opname == "LOAD_COMMON_CONSTANT" and _builtin_name(steps[position]) in _INLINED:
            # These builtins are their own proxies.
            return ()
        if opname == "LOAD_GLOBAL" or (opname == "LOAD_DEREF" and name in outer):
            return (name, *path)
        if opname != "LOAD_ATTR":
            break
        path.insert(0, name)
    return None


def _is_plain(code: CodeType, names: Sequence[str]) -> bool:
    """Whether there is surely nothing to find in `code`, whose instructions have these `names`."""
    texts = (each for each in code.co_consts if type(each) is str)
    return (
        _UNREMARKABLE.issuperset(names)
        and not any(is_special(name) for name in code.co_names)
        and not ("STORE_ATTR" in names and "dtype" in code.co_names)
        and _FORMATTERS.isdisjoint((*code.co_names, *code.co_freevars))
        and not any("%" in text for text in texts)
    )


def _has_while(code: CodeType, names: Sequence[str]) -> bool:
    """Whether a jump goes back to anything but the head of a `for`."""
    arguments = code.co_code[1::2]
    for position in (at for at, name in enumerate(names) if "BACKWARD" in name):
        distance, first, after = arguments[position], position, position + 1
        while names[first - 1] == "EXTENDED_ARG":
            first -= 1
            distance |= arguments[first] << 8 * (position - first)
        while after < len(names) and names[after] == "CACHE":
            after += 1
        target = (name for name in names[after - distance :] if name != "EXTENDED_ARG")
        if next(target) not in ("FOR_ITER", "SEND"):
            return True
    return False


class Findings:
    """What there is to say of a function, and of those nested in it."""

    def __init__(self, function: CodeType) -> None:
        self._function = function
        self.failures: list[Failure] = []
        """What a trace could not see."""
        self.identities: list[tuple[Path, Failure]] = []
        """Each name that `is` tests against, and the failure unless it names a singleton."""
        self.assigned_globals: dict[str, Location] = {}
        self.assigned_cells: dict[str, Location] = {}
        """The variables of enclosing functions that it assigns, each with a line that does."""
        self.has_while = False
        self.formats = False
        """Whether it seems to make text from values, other than for an exception."""
        self.truth_tests: list[Failure] = []
        """Each `is True` or `is False`, which would not know a bool that comes from an array."""
        self.protected: set[CodeType] = set()
        """Those that have a `finally`."""

    @property
    def catches(self) -> bool:
        return any(failure.reason == CATCHES[0] for failure in self.failures)

    def add(self, code: CodeType, outer: frozenset[str]) -> None:
        names = [*operations(code)]
        self.has_while |= _has_while(code, names)
        if not _is_plain(code, names):
            self._read(code, outer)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self.add(inner, outer.intersection(inner.co_freevars))

    def _read(self, code: CodeType, outer: frozenset[str]) -> None:
        def failure(at: dis.Instruction, reason: str, advice: str) -> Failure:
            # What is in an inner function is in the source of the outer one too.
            instruction = Instruction.at(code, at.offset)._replace(code=self._function)
            return Failure(reason, _location(code, at), advice, stack=(instruction,))

        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for position, at in enumerate(steps):
            if _only_uses_class(steps, position) or _is_inherited_new(steps, position):
                continue
            if objection := _objection(at, outer):
                self.failures.append(failure(at, *objection))
            elif at.opname == "STORE_GLOBAL" or (at.opname == "STORE_DEREF" and at.argval in outer):
                names = self.assigned_globals if "GLOBAL" in at.opname else self.assigned_cells
                names.setdefault(at.argval, _location(code, at))
            elif _formats(at):
                self.formats |= not is_about_to_raise(steps[position:])
            elif at.opname == "IS_OP" and (path := _right_operand(steps, position, outer)) != ():
                if path is None:
                    self.failures.append(failure(at, *_IDENTITY))
                else:
                    self.identities.append((path, failure(at, *_IDENTITY)))
            elif at.opname == "IS_OP" and type(steps[position - 1].argval) is bool:
                self.truth_tests.append(failure(at, *_IDENTITY))
        handlers, endings = _handlers(steps)
        if handlers:
            self.protected.add(code)
            self.failures += [failure(handlers[0], *CATCHES)] * bool(endings)


@lru_cache(maxsize=512)
def _scan_once(code: CodeType, file: str) -> Findings:
    findings = Findings(code)
    findings.add(code, frozenset(code.co_freevars))
    return findings


def scan(code: CodeType) -> Findings:
    # Code objects from different files compare equal.
    return _scan_once(code, code.co_filename)
