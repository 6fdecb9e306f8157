"""The Python that finishes a call after a side exit.

Each frame on the stack goes on from a statement of its normal form, and calls the next. To resume
in the middle of a loop, the rest of that turn is run as a loop of one turn:

    for _ in [None]:
        <the rest of the turn>      a `break` here skips the `else`
    else:
        <the loop itself, over the items that are left>
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType
from typing import NamedTuple, cast

from anyshape._tracer.control.program import Program, inner_blocks
from anyshape._tracer.outlining.syntax import at, definition, names_in, parsed, positional, replaced

_VALUES, _INNER, _NO_VALUE = "_values_", "<inner>", "<no value>"
_OR_UNBOUND = f"""
try: {{0}}
except NameError: {{0}} = {_VALUES}[{_NO_VALUE!r}]
"""


class _Unbound:
    def _derivation(self) -> tuple[Callable[[], object], Sequence[object]]:
        return (lambda: self), ()


UNBOUND = _Unbound()
"""Stands for the value of a variable that has none."""


class Point(NamedTuple):
    """Where a frame goes on."""

    program: Program
    statement: ast.stmt
    is_calling: bool
    """Whether the statement's call has begun, so that it calls only the rest of its callee."""


def _filled(node: ast.stmt, program: Program) -> ast.stmt:
    """`node`, with a `pass` in each block that is empty."""
    if not program.is_compound(node):
        return node
    body, *others = ([_filled(inner, program) for inner in block] for block in inner_blocks(node))
    filled = replaced(node, body=body or [at(node, ast.Pass())])
    return replaced(filled, orelse=others[0]) if others else filled


def _with_outputs(rest: list[ast.stmt]) -> list[ast.stmt]:
    """The rest of a segment, which gives `UNBOUND` for each output that has no value.

    Only the function that it is a part of can tell whether that will be read.
    """
    if len(rest) < 2 or not isinstance(rest[-1], ast.Return):
        return rest
    *work, outputs, leaving = rest
    text = "".join(map(_OR_UNBOUND.format, sorted(names_in([cast(ast.Assign, outputs).value]))))
    return [*work, *parsed(outputs, text), outputs, leaving]


def _rest_of_call(point: Point) -> list[ast.stmt]:
    program, node = point.program, point.statement
    rest = [_filled(node, program)]
    if point.is_calling:
        (inner,) = parsed(node, f"_ = {_VALUES}.pop({_INNER!r})()")
        rest = [replaced(node, value=cast(ast.Assign, inner).value)]
    while True:
        parent = program.parents.get(node)
        blocks = inner_blocks(parent) if parent else [program.normal.body]
        block = next(block for block in blocks if node in block)
        rest += [_filled(later, program) for later in block[block.index(node) + 1 :]]
        if parent is None:
            return _with_outputs(rest) if program.function.source.is_outlined else rest
        body = rest or [at(parent, ast.Pass())]
        if isinstance(parent, ast.With):
            rest = [replaced(parent, body=body)]
        elif not isinstance(parent, ast.If):
            (once,) = parsed(parent, f"for {_VALUES} in [{_VALUES}]: pass")
            rest = [replaced(once, body=body, orelse=[_filled(parent, program)])]
        node = parent


@functools.lru_cache(maxsize=256)
def _code(point: Point) -> CodeType:
    """A function that takes the variables out of a dict, and goes on from `point`."""
    function, name = point.program.function, point.program.name
    place = function.source.tree
    taking = "\n".join(
        f"if {name(local)!r} in {_VALUES}: {local} = {_VALUES}.pop({name(local)!r})"
        for local in sorted(function.locals)
    )
    shared = function.names - function.locals
    body = [*function.declaring(shared), *parsed(place, taking), *_rest_of_call(point)]
    rest = definition(place, positional(place, [_VALUES]), body)
    return function.source.compile(rest, point.program.cells)


Suspended = tuple[FunctionType, dict[str, object], dict[str, CellType]]
"""A frame's real function, its locals, and the cells that it has made."""


def resumption(points: Sequence[Point], frames: list[Suspended]) -> Callable[[], object] | None:
    """The rest of the call. Both sequences begin with the outermost frame."""
    rest = None
    for point in reversed(points):
        function, values, cells = frames.pop()
        values = {name: value for name, value in values.items() if value is not UNBOUND}
        values[_INNER], values[_NO_VALUE] = rest, UNBOUND
        cells |= zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        code = _code(point)
        closure = tuple(cells[name] for name in code.co_freevars)
        rest = functools.partial(FunctionType(code, function.__globals__, closure=closure), values)
    return rest
