"""What `explain()` says of splits: every obstacle, and how each function runs around them."""

from __future__ import annotations

import ast
import bisect
import itertools
import os
from collections.abc import Iterator, Sequence
from textwrap import indent

from anyshape._tracer.outlining.function import Function
from anyshape._tracer.outlining.lifting import never_outlined
from anyshape._tracer.outlining.syntax import CLOSURES, LOOPS, walk
from anyshape._tracer.trace import Failure, Location
from anyshape._transforms.explain import counted, trace_lines
from anyshape._transforms.specialization import located
from anyshape._transforms.splitting.sites import RunSite
from anyshape._transforms.splitting.split import Split
from anyshape._transforms.splitting.splitter import Splitter


def _needs_frame(function: Function, node: ast.AST) -> str | None:
    """Why `node` stays in Python, if that is known without a trace."""
    if isinstance(node, (ast.If, *LOOPS)) and (exits := function.usages.of(node).exits):
        words = " or ".join(sorted(f"`{kind.__name__.lower()}`" for kind in exits))
        return f"it is a {'branch' if isinstance(node, ast.If) else 'loop'} that can {words}"
    return never_outlined(node)


def _untraced(function: Function) -> Iterator[tuple[Failure, set[Location]]]:
    """The obstacles that need no trace, and the lines at which a trace may have met each."""
    code = function.source.code
    for node in walk(function.body, CLOSURES):
        if isinstance(node, ast.stmt | ast.expr) and (reason := _needs_frame(function, node)):
            parts = (node, *getattr(node, "handlers", ()))
            lines = [Location(code.co_filename, part.lineno, code.co_name) for part in parts]
            yield Failure(reason, lines[0]), set(lines)


def _obstacles(splitter: Splitter, splits: Sequence[Split]) -> list[Failure]:
    found = [*splitter.failures.values()]
    for split in splits:
        for failure, lines in _untraced(split.function) if split.function and split.form else ():
            if lines.isdisjoint(known.location for known in found):
                found.append(failure)
    return sorted(found, key=lambda failure: failure.location or ())


def _lines(steps: Sequence[ast.stmt]) -> set[int]:
    steps = [step for step in steps if not _is_empty(step)]
    return {node.lineno for node in walk(steps) if isinstance(node, ast.stmt | ast.expr)}


def _run_text(site: RunSite, is_on: bool) -> Iterator[str]:
    assert site.segment
    lines, plans = _lines(site.hook.steps), site.segment.plans
    where = f"line {min(lines)}" if len(lines) == 1 else f"lines {min(lines)} to {max(lines)}"
    if site.segment.is_idle:
        yield f"{where}: plain Python, since a plan would be no faster"
    for plan in plans:
        yield f"{where}: compiled, {counted(plan.calls, 'call')}"
        yield indent("\n".join(trace_lines(plan)), "  ")
    if plans and not is_on:
        yield f"{where}: plain Python for now, since the plan has been no faster"


def _split_text(split: Split) -> str:
    code, function, board = split.code, split.function, split.board
    name = f"{code.co_qualname} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
    if not (function and board and split.form):
        return f"{name} is not split because {split.refusal or 'it has no array work'}"
    runs = board.runs()
    statements = (node for node in walk(function.body, CLOSURES) if isinstance(node, ast.stmt))
    starts = sorted({node.lineno for node in statements if not _is_empty(node)})
    planned = {
        bisect.bisect(starts, line)
        for site in runs
        if site.segment and site.segment.plans and board.on[site.hook.switch]
        for line in _lines(site.hook.steps)
    }
    heading = f"{name} is split: plans run all or part of {len(planned)} of its"
    details = (text for site in runs for text in _run_text(site, board.on[site.hook.switch]))
    unique = (text for text, _ in itertools.groupby(details))
    body = indent(function.in_users_terms("\n".join(unique)), "  ")
    return f"{heading} {counted(len(starts), 'statement')}\n{body}".rstrip()


def _is_empty(statement: ast.stmt) -> bool:
    """Whether it is a docstring or `pass`."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def report(splitter: Splitter) -> Iterator[str]:
    """The sections that `explain()` adds for a function that has been split."""
    splits = [split for split in splitter.splits if split.function or split.refusal]
    for number, failure in enumerate(_obstacles(splitter, splits), 1):
        # Advice to move the decorator is for `strict=True`. A split has done as much already.
        advice = "" if "`@jit`" in failure.advice else failure.advice
        yield located(f"obstacle {number}: {failure.reason}", failure.location, advice)
    yield from map(_split_text, splits)
