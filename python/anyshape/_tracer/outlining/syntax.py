"""Small tools for syntax trees. Trees are shared, so none of these changes the one it is given."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import TypeVar, cast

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
_FUNCTION = cast(ast.FunctionDef, ast.parse("def function(): pass").body[0])
_LEAF_FIELDS = frozenset(("attr", "ctx", "id", "type_comment"))


class _Branches(dict[type[ast.AST], tuple[str, ...]]):
    """For each type of node, the fields that may hold other nodes. A `ctx` does not count."""

    def __missing__(self, kind: type[ast.AST]) -> tuple[str, ...]:
        fields = () if kind is ast.Constant else kind._fields
        self[kind] = tuple(name for name in fields if name not in _LEAF_FIELDS)
        return self[kind]


_BRANCHES = _Branches()


def replaced(node: N, **fields: object) -> N:
    """A copy of `node` with other `fields`."""
    copy = type(node).__new__(type(node))
    copy.__dict__ = node.__dict__ | fields
    return copy


def mapped(node: N, function: Callable[[ast.AST], ast.AST]) -> N:
    """A copy of `node` with `function` applied to each child."""
    copy = replaced(node)
    fields = copy.__dict__
    for name in _BRANCHES[type(node)]:
        if type(value := fields.get(name)) is list:
            fields[name] = [function(x) if getattr(x, "_fields", ()) else x for x in value]
        elif getattr(value, "_fields", ()):
            fields[name] = function(fields[name])
    return copy


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for name in _BRANCHES[type(node)]:
        if type(value := getattr(node, name, None)) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def walk(nodes: Iterable[ast.AST], stop: Container[type] = ()) -> list[ast.AST]:
    """`nodes` and all that is in them, except what is inside a node of a type in `stop`.

    A node comes before its children. This is several times as fast as `ast.walk`.
    """
    found = list(nodes)
    for node in found:
        if _BRANCHES[kind := type(node)] and kind not in stop:
            found += children(node)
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
    if "lineno" not in (fields := node.__dict__):
        if node._attributes:
            fields["lineno"], fields["end_lineno"] = place.lineno, place.end_lineno
            fields["col_offset"], fields["end_col_offset"] = place.col_offset, place.end_col_offset
        for child in children(node):
            at(place, child)
    return node


def at_start(place: Located, node: N) -> N:
    """Credits `node` itself to the point at which `place` begins."""
    fields = node.__dict__
    fields["lineno"] = fields["end_lineno"] = place.lineno
    fields["col_offset"] = fields["end_col_offset"] = place.col_offset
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
            at_start(place, node)
    return statements


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(place: Located, name: str, value: ast.expr) -> ast.Assign:
    return at(place, ast.Assign([ast.Name(name, ast.Store())], value))


def definition(place: Located, parameters: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    return at_start(place, replaced(_FUNCTION, args=parameters, body=body))


def positional(place: Located, names: Iterable[str]) -> ast.arguments:
    return ast.arguments([], [at(place, ast.arg(name)) for name in names], None, [], [], None, [])
