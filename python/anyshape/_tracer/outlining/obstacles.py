"""From the instruction at which a trace stopped, to the part of the source that is to blame."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from anyshape._tracer.outlining.syntax import COMPREHENSIONS, LOOPS, Located, walk
from anyshape._tracer.trace import Instruction

_STEERING = ("JUMP", "TO_BOOL", "UNARY_NOT", "ITER", "BEFORE_WITH", "LOAD_SPECIAL")
"""Parts of the names of instructions that act for a construct such as `if`, but may be credited to
its operand."""
_CONSTRUCTS = (ast.stmt, ast.IfExp, ast.BoolOp, *COMPREHENSIONS)


def _holds(node: Located, instruction: Instruction) -> bool:
    """Whether `instruction` was compiled from somewhere in `node`."""
    line, last_line, column, last_column = instruction.positions
    if line is None or last_line is None:
        return False
    if column is None or last_column is None:
        # Under `-X no_debug_ranges` there are only lines.
        return isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return start <= (line, column) and (last_line, last_column) <= end


def _path_to(body: Sequence[ast.stmt], instruction: Instruction) -> list[Located]:
    """The statements and expressions that hold `instruction`, from the outermost."""
    around = [statement for statement in body if _holds(statement, instruction)]
    return [
        node for node in walk(around) if isinstance(node, Located) and _holds(node, instruction)
    ]


def culprits(
    body: Sequence[ast.stmt], instruction: Instruction, blames_loop: bool
) -> list[Located]:
    """The node whose operation `instruction` carries out, or the innermost loop around that.

    If the node is what a call calls, the call is to blame as well.
    """
    path = _path_to(body, instruction)
    if blames_loop and (loops := [x for x in path if isinstance(x, LOOPS + COMPREHENSIONS)]):
        return [loops[-1]]
    if any(part in instruction.name for part in _STEERING):
        path = [node for node in path if isinstance(node, _CONSTRUCTS)]
    match path:
        case [*_, ast.Call(function) as call, last] if last is function:
            return [call, last]
    return path[-1:]
