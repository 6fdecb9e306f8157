"""A function's syntax tree, and compiling other trees as if they stood in its place.

Invariant: a `Source` exists only if compiling its tree gives the function's own code again. So a
file that has been edited since it was imported is never trusted, and nor is a function that an
import hook has rewritten, as pytest does where there is an `assert`.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import inspect
import itertools
import linecache
import re
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from anyshape._tracer.outlining.syntax import (
    DEFINITIONS,
    at,
    children,
    definition,
    names_in,
    parsed,
    positional,
    replaced,
    retrying,
    walk,
)

Definition = ast.FunctionDef | ast.Lambda

_FILE = "<anyshape>"
_IGNORE_OURS: Any = ("ignore", None, Warning, re.compile(_FILE), 0)
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_PLACE_FLAGS = inspect.CO_NESTED | getattr(inspect, "CO_METHOD", 0)
"""The flags that only say where a function was defined."""
EXCERPTS: dict[tuple[str, int], set[str]] = {}
"""Source that has come from another process, by the name and first line of its function.

The file is no help, since cloudpickle may leave it out."""
_OUTLINED = weakref.WeakKeyDictionary[CodeType, tuple[Definition, str | None, Sequence[str]]]()


class CannotOutline(Exception):
    """A function has to stay as it is. The message says why, with "it" for the function."""


def _compile(source: str | ast.Module, flags: int) -> Any:
    """`compile`, without the warnings that the user has had already, on import."""
    # `catch_warnings` would make Python forget which other warnings it has shown.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_OURS)
    try:
        return retrying(lambda: compile(source, _FILE, "exec", flags, dont_inherit=True))
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(_IGNORE_OURS)


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


class Source(NamedTuple):
    code: CodeType
    tree: Definition
    owner: str | None
    """The class around the function, whose name goes into names such as `self.__x`."""
    imports: Sequence[str]
    """The module's imported names. The compiler treats `np.f()` differently if `np` is one."""
    lines: Sequence[str]
    """The text in which the tree was found."""

    @property
    def is_outlined(self) -> bool:
        """Whether it is some statements of another function, which returns their outputs."""
        return not self.lines

    def mangled(self, name: str) -> str:
        """`name` as the function's code has it."""
        owner = (self.owner or "").lstrip("_")
        is_private = owner and name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if is_private else name

    def compile(self, function: Definition, cells: Iterable[str]) -> CodeType:
        """The code of `function`, under the real one's name, in a scope that has `cells`."""
        place = self.tree
        # Both are renamed, since the function may refer to itself or its class as a global.
        statement: ast.stmt
        if isinstance(function, ast.Lambda):
            statement = ast.copy_location(ast.Expr(function), place)
        else:
            statement = replaced(function, name="<function>", type_params=[])
        if self.owner:
            (empty,) = parsed(place, f"class ___{self.owner}: pass")
            statement = replaced(empty, body=[statement])
        scope = definition(place, positional(place, map(self.mangled, cells)), [statement])
        imports = [at(place, ast.Import([ast.alias(name)])) for name in self.imports]
        code: CodeType = _compile(
            ast.Module([*imports, scope], []), self.code.co_flags & _FUTURE_FLAGS
        )
        for _ in range(3 if self.owner else 2):
            code = inner_codes(code)[-1]
        flags = code.co_flags & ~_PLACE_FLAGS | self.code.co_flags & _PLACE_FLAGS
        return self._moved(code, code.co_qualname).replace(
            co_name=self.code.co_name, co_flags=flags
        )

    def outline(self, function: ast.FunctionDef, cells: Iterable[str]) -> CodeType:
        """As `compile`, for code that will be traced, and so may be asked for its own source."""
        code = self.compile(function, cells)
        _OUTLINED[code] = function, self.owner, self.imports
        return code

    def excerpt(self) -> str:
        """As little of the text as gives this source again, on the same lines."""
        imports = [f"\nimport {name}" for name in self.imports]
        try:
            statements = _module("".join(self.lines)).body
        except (SyntaxError, ValueError):
            # Another part of the file is being edited.
            return "".join([_own_text(self.code.co_firstlineno, self.lines), *imports])
        around = next(x for x in statements if (x.end_lineno or 0) >= self.tree.lineno)
        start = _first_line(around) - 1
        return "".join(["\n" * start, *self.lines[start : around.end_lineno], *imports])

    def _moved(self, code: CodeType, qualified_name: str) -> CodeType:
        """`code` and the code in it, with the real function's file and qualified name."""

        def renamed(text: str) -> str:
            return text.replace(qualified_name, self.code.co_qualname)

        def moved(constant: object) -> object:
            if isinstance(constant, CodeType):
                inner = self._moved(constant, qualified_name)
                # Guards know an inner function by the identity of its code.
                return next((own for own in inner_codes(self.code) if own == inner), inner)
            # The body of a class holds its qualified name.
            return renamed(constant) if isinstance(constant, str) else constant

        return code.replace(
            co_filename=self.code.co_filename,
            co_qualname=renamed(code.co_qualname),
            co_consts=tuple(map(moved, code.co_consts)),
        )


@functools.lru_cache(maxsize=4)
def _module(text: str) -> ast.Module:
    tree: ast.Module = _compile(text, ast.PyCF_ONLY_AST)
    return tree


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _definitions(
    parent: ast.AST, line: int, owner: str | None
) -> Iterator[tuple[Definition, str | None]]:
    """Each function under `parent` that begins on `line`, and the class around it."""
    for node in children(parent):
        if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
            continue
        if isinstance(node, Definition) and _first_line(node) == line:
            yield node, owner
        yield from _definitions(node, line, node.name if isinstance(node, ast.ClassDef) else owner)


def _own_text(first: int, lines: Sequence[str]) -> str:
    """The statement that begins on line `first`, as far as indentation tells, on the same lines."""
    head = lines[first - 1]
    indent, last = len(head) - len(head.lstrip()), first
    while last < len(lines) and lines[last - 1].lstrip().startswith("@"):
        last += 1
    while last < len(lines):
        start = lines[last][: indent + 1].lstrip()
        if start and start[0] not in "#)":
            break
        last += 1
    return "".join(
        ["\n" * (first - 1 - bool(indent)), "if 1:\n" * bool(indent), *lines[first - 1 : last]]
    )


def _guesses(function: FunctionType, lines: Sequence[str]) -> Iterator[Source]:
    """What the source nearly always is. A long file takes longer to parse than a loop to trace."""
    code = function.__code__
    if not 0 < code.co_firstlineno <= len(lines):
        return
    # In `A.f.<locals>.g`, a class is what neither ends the name nor has locals.
    scopes = itertools.pairwise(code.co_qualname.split("."))
    classes = [outer for outer, inner in scopes if "<" not in outer and inner != "<locals>"]
    module = _compile(_own_text(code.co_firstlineno, lines), ast.PyCF_ONLY_AST)
    for tree, owner in _definitions(module, code.co_firstlineno, classes[-1] if classes else None):
        found = ((name, function.__globals__.get(name)) for name in sorted(names_in([tree])))
        imports = [name for name, value in found if issubclass(type(value), ModuleType)]
        yield Source(code, tree, owner, imports, lines)


def _candidates(code: CodeType, lines: Sequence[str]) -> Iterator[Source]:
    module = _module("".join(lines))
    aliases = (node for node in walk(module.body, DEFINITIONS) if isinstance(node, ast.alias))
    imported = {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
    imports = sorted(imported - {"*"})
    for tree, owner in _definitions(module, code.co_firstlineno, None):
        yield Source(code, tree, owner, imports, lines)
        # A notebook compiles each statement by itself, and so sees no imports.
        yield Source(code, tree, owner, (), lines)


def _texts(function: FunctionType) -> Iterator[Sequence[str]]:
    """The lines that `function` may have come from."""
    code, file = function.__code__, function.__code__.co_filename
    yield linecache.getlines(file, function.__globals__)
    # The module may have been reloaded since those were cached.
    linecache.checkcache(file)
    yield linecache.getlines(file, function.__globals__)
    for excerpt in [*EXCERPTS.get((code.co_name, code.co_firstlineno), ())]:
        yield [line + "\n" for line in excerpt.split("\n")]


def source_of(function: FunctionType) -> Source:
    """The source of `function`, or else `CannotOutline`."""
    code, reason = function.__code__, "its source is not available"
    if outlined := _OUTLINED.get(code):
        return Source(code, *outlined, lines=())
    for lines in filter(None, _texts(function)):
        reason = "its code is not what its source compiles to, as after an edit or under pytest"
        for sources in (_guesses(function, lines), _candidates(code, lines)):
            with contextlib.suppress(SyntaxError, ValueError):
                for source in sources:
                    if source.compile(source.tree, code.co_freevars) == code:
                        return source
    raise CannotOutline(reason)
