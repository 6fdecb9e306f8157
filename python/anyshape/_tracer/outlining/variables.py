"""Which variables statements read and write, and which are live between them.

Each answer errs on the safe side: a variable may be called read when it is not, and is called bound
only if it is on every path.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from anyshape._tracer.outlining.syntax import COMPREHENSIONS, DEFINITIONS, children, names_in, walk

Names = frozenset[str]
NONE: Names = frozenset()
_SCOPES = frozenset((*COMPREHENSIONS, *DEFINITIONS, ast.Lambda))
_NAMING = _SCOPES | {ast.Name, ast.MatchAs, ast.MatchStar, ast.MatchMapping}


class Binding(ast.NamedExpr):
    """A `:=` that its statement is sure to evaluate."""


class Usage(NamedTuple):
    """What some code does with variables, and how it can end."""

    reads: Names = NONE
    """What it may read before it has written it."""
    writes: Names = NONE
    """What it may write or delete."""
    binds: Names = NONE
    """What it is sure to have written if it reaches its end."""
    exits: frozenset[type[ast.stmt]] = frozenset()
    """Which of `Return`, `Break` and `Continue` can leave it."""
    can_finish: bool = True
    """Whether it can reach its end."""

    def then(self, later: Usage) -> Usage:
        return Usage(
            self.reads | (later.reads - self.binds),
            self.writes | later.writes,
            self.binds | later.binds,
            self.exits | later.exits,
            self.can_finish and later.can_finish,
        )

    def or_else(self, other: Usage) -> Usage:
        finishing = [arm.binds for arm in (self, other) if arm.can_finish]
        return Usage(
            self.reads | other.reads,
            self.writes | other.writes,
            frozenset.intersection(*finishing) if finishing else NONE,
            self.exits | other.exits,
            bool(finishing),
        )

    def perhaps(self) -> Usage:
        """The usage of code that may be skipped, or cut short by an exception that is caught."""
        return self._replace(binds=NONE, can_finish=True)


def _binding(*names: str | None) -> Usage:
    bound = frozenset(filter(None, names))
    return Usage(writes=bound, binds=bound)


def _may_skip(node: ast.AST) -> bool:
    """Whether `node` may leave out some of what is in it."""
    is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
    return is_chain or isinstance(node, ast.BoolOp | ast.IfExp) or type(node) in _SCOPES


class Usages:
    """The `Usage` of each node. It is worked out once, since a rewrite asks at each depth."""

    def __init__(self) -> None:
        self._known: dict[ast.AST, Usage] = {}

    def of(self, *nodes: ast.AST | None) -> Usage:
        """The usage of `nodes`, run one after another."""
        if len(nodes) == 1 and nodes[0] is not None:
            return self._of_one(nodes[0])
        parts = [self._of_one(node) for node in nodes if node is not None]
        return functools.reduce(Usage.then, parts) if parts else Usage()

    def _of_one(self, node: ast.AST) -> Usage:
        if node not in self._known:
            is_statement = isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)
            self._known[node] = self._statement(node) if is_statement else self._expression(node)
        return self._known[node]

    def _loop(self, turn: Usage, orelse: Sequence[ast.stmt]) -> Usage:
        turn = turn._replace(exits=turn.exits & {ast.Return})
        return turn.perhaps().then(self.of(*orelse).perhaps())

    def _statement(self, node: ast.AST) -> Usage:
        of = self.of
        match node:
            case ast.Assign(targets, value):
                return of(value, *targets)
            case ast.AugAssign(ast.Name(name), _, value):
                return Usage(frozenset([name])).then(of(value)).then(_binding(name))
            case ast.If(test, body, orelse):
                return of(test).then(of(*body).or_else(of(*orelse)))
            case ast.While(test, body, orelse):
                return of(test).then(self._loop(of(*body), orelse))
            case ast.For(target, items, body, orelse):
                return of(items).then(self._loop(of(target, *body), orelse))
            case ast.With(items, body):
                # A context manager may swallow an exception.
                return of(items[0]).then(of(*items[1:], *body).perhaps())
            case ast.Try() | ast.TryStar():
                arms = (of(*node.body, *node.orelse), *map(of, node.handlers))
                tried, final = functools.reduce(Usage.or_else, arms), of(*node.finalbody)
                return tried.then(final)._replace(reads=tried.reads | final.reads)
            case ast.ExceptHandler(kind, name, body):
                return of(kind).then(_binding(name)).then(of(*body))
            case ast.Match(subject, cases):
                return of(subject).then(functools.reduce(Usage.or_else, map(of, cases), Usage()))
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                return _binding(*((x.asname or x.name).partition(".")[0] for x in aliases))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return self._expression(node).then(_binding(node.name))
            case ast.Return() | ast.Break() | ast.Continue():
                leaving = Usage(exits=frozenset([type(node)]), can_finish=False)
                return of(*children(node)).then(leaving)
            case ast.Assert(test, message):
                return of(test, message).perhaps()
            case ast.Raise():
                return of(*children(node))._replace(can_finish=False)
        return of(*children(node))

    def _expression(self, root: ast.AST) -> Usage:
        reads: set[str] = set()
        binds: set[str] = set()
        writes: set[str] = set()
        # `:=` may be skipped, as in `a and (b := c)`.
        nodes = walk([root], _SCOPES)
        everything = nodes if _SCOPES.isdisjoint(map(type, nodes)) else walk([root])
        named = {node.target for node in everything if type(node) is ast.NamedExpr}
        if named and not any(map(_may_skip, everything)):
            named = set()
        for node in nodes:
            if type(node) not in _NAMING:
                continue
            match node:
                case ast.Name(name, ast.Load()):
                    reads.add(name)
                case ast.Name(name, ast.Del()):
                    reads.add(name)
                    writes.add(name)
                case ast.Name(name) if node not in named:
                    binds.add(name)
                case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                    binds.add(name)
                case ast.MatchMapping(rest=str(name)):
                    binds.add(name)
                case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                    own = self.of(*(loop.target for loop in node.generators)).binds
                    reads |= names_in([node]) - own | names_in([node.generators[0].iter])
                case ast.Lambda() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    reads |= names_in([node])
        writes |= binds | {target.id for target in named}
        return Usage(frozenset(reads), frozenset(writes), frozenset(binds))


class Liveness(NamedTuple):
    """The variables whose values may yet be read, on each way out of a statement."""

    after: Names = NONE
    on_jump: Names = NONE
    """After `break` or `continue`."""
    on_error: Names = NONE
    """In the handlers, `finally` blocks and `with` blocks around it, and beyond those."""

    def before(self, usage: Usage) -> Liveness:
        """The liveness for the statement that comes before one with this `usage`."""
        live = usage.reads | self.on_error
        if usage.can_finish:
            live |= self.after - usage.binds
        if usage.exits - {ast.Return}:
            live |= self.on_jump
        return self._replace(after=live)

    def in_loop(self, loop: Usage) -> Liveness:
        """The liveness at the end of a loop's body, after which it may go round again or stop."""
        live = self.before(loop._replace(binds=NONE)).after
        return Liveness(live, live, self.on_error)

    def protected(self, handlers: Iterable[Usage] = ()) -> Liveness:
        """The liveness in a block from any point of which `handlers` may run, and then go on."""
        live = self.after.union(self.on_jump, self.on_error, *(usage.reads for usage in handlers))
        return Liveness(live, live, live)
