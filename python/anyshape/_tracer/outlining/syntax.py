"""Small tools for syntax trees. Trees are shared, so none of these changes the one it is given."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")
Located = ast.stmt | ast.expr
Span = tuple[int, int | None, int, int | None]
"""The first and last line, and the first and last column."""

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
CLOSURES = (*DEFINITIONS, ast.Lambda, ast.GeneratorExp)
"""The scopes whose code may run at any time after they are made."""
LOOPS = (ast.For, ast.While)
_PLACED = (ast.stmt, ast.expr, ast.ExceptHandler, ast.alias)


def replaced(node: N, **fields: object) -> N:
    """A copy of `node` with other `fields`."""
    copy = type(node).__new__(type(node))
    vars(copy).update(vars(node), **fields)
    return copy


def mapped(node: N, function: Callable[[ast.AST], ast.AST]) -> N:
    """A copy of `node` with `function` applied to each child."""

    def apply(value: object) -> object:
        if type(value) is list:
            return [apply(item) for item in value]
        return function(value) if isinstance(value, ast.AST) and value._fields else value

    return replaced(node, **{name: apply(value) for name, value in vars(node).items()})


def walk(nodes: Iterable[ast.AST], stop: tuple[type, ...] = ()) -> list[ast.AST]:
    """`nodes` and all that is in them, except what is inside a node of a type in `stop`.

    A node comes before its children. This is several times as fast as `ast.walk`.
    """
    found = list(nodes)
    for node in found:
        if not isinstance(node, stop):
            for value in node.__dict__.values():
                if type(value) is list:
                    found += [item for item in value if isinstance(item, ast.AST)]
                elif type(value) is not int and isinstance(value, ast.AST):
                    found.append(value)
    return found


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name)}


def span(node: Located) -> Span:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def has_copy_of(original: Located, nodes: Iterable[ast.AST]) -> bool:
    kind = type(original)
    return any(isinstance(node, kind) and span(node) == span(original) for node in walk(nodes))


def at(place: Located, node: N) -> N:
    """Credits a new `node`, and the new nodes in it, to the source at `place`."""
    if not hasattr(node, "lineno"):
        ast.copy_location(node, place)
        for child in ast.iter_child_nodes(node):
            at(place, child)
    return node


def retrying(parse: Callable[[], T]) -> T:
    """In some releases of CPython 3.11, a parse fails if another thread starts one meanwhile."""
    with contextlib.suppress(SystemError):
        return parse()
    return parse()


def parsed(place: Located, text: str) -> list[ast.stmt]:
    """The statements in `text`, credited to the line on which `place` begins."""
    statements: list[ast.stmt] = retrying(partial(ast.parse, text)).body
    for node in walk(statements):
        # The others, such as `Load()`, are shared by every tree in the process.
        if isinstance(node, _PLACED):
            node.lineno = node.end_lineno = place.lineno
            node.col_offset = node.end_col_offset = place.col_offset
    return statements


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(place: Located, name: str, value: ast.expr) -> ast.Assign:
    return at(place, ast.Assign([ast.Name(name, ast.Store())], value))


def definition(place: Located, parameters: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    (function,) = parsed(place, "def function(): pass")
    assert isinstance(function, ast.FunctionDef)
    return replaced(function, args=parameters, body=body)


def positional(place: Located, names: Iterable[str]) -> ast.arguments:
    return at(place, ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, []))
