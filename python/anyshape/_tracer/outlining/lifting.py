"""Breaking statements into steps, so that an obstacle is a step by itself.

With `unknown(x)` as the obstacle, `y = heavy(x) * unknown(x)` becomes

    a = heavy(x)
    b = unknown(x)      # must run as Python
    y = a * b

Invariant: the steps evaluate the same things in the same order as the statement, and each
temporary lets go of its value when it is used, as Python's own stack would.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence

from anyshape._tracer.outlining.function import Function
from anyshape._tracer.outlining.syntax import (
    CLOSURES,
    DEFINITIONS,
    Located,
    assign,
    at,
    load,
    mapped,
    names_in,
    replaced,
    walk,
)
from anyshape._tracer.outlining.variables import Names

_MOST_OBSTACLES = 4
"""A statement that has more is not broken up."""
_PLAIN_CALLS = frozenset(
    """callable dict enumerate getattr hasattr isinstance items iter keys len list print range
    reversed set sorted str super tuple type values zip""".split()  # noqa: SIM905
)
"""Functions and methods that do no arithmetic. This only guides where statements are cut."""
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign)
_STRICT = (ast.BinOp, ast.UnaryOp, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List)
"""The expressions that evaluate all their children, from left to right, and then act."""


def never_outlined(node: ast.AST) -> str | None:
    """What `node` does, if that is something for which it needs the function's own frame."""
    match node:
        case ast.Try() | ast.TryStar():
            return "it is a `try`"
        case ast.Match():
            return "it is a `match`"
        case ast.ClassDef() | ast.AsyncFunctionDef():
            return f"it defines `{node.name}`"
        case ast.Raise(None):
            return "it raises an exception again"
        case ast.Name(name, ast.Del()):
            return f"it deletes `{name}`"
    return None


def _is_bare_super(node: ast.AST) -> bool:
    """Those that `Function` has left are in inner scopes, and may look at the frame for `self`."""
    match node:
        case ast.Call(ast.Name("super"), []):
            return True
    return False


def _is_heavy(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name not in _PLAIN_CALLS
    return isinstance(node, ast.Call | ast.MatMult)


def _is_work(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(_, index):
            return not isinstance(index, ast.Constant)
        case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            return False
        case ast.UnaryOp(ast.Not()) | ast.UnaryOp(_, ast.Constant()):
            return False
    return _is_heavy(node) or isinstance(node, _OPERATIONS)


def has_work(node: ast.AST) -> bool:
    """Whether `node` may compute with arrays."""
    return any(map(_is_work, walk([node], (ast.Raise, ast.Lambda, *DEFINITIONS))))


def doubtful_calls(statement: ast.stmt) -> list[ast.AST]:
    """The calls in `statement` that do not look like NumPy's own, which mostly compile."""

    def is_doubtful(node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Attribute(ast.Name("np" | "numpy" | "math"))):
                return False
        return isinstance(node, ast.Call) and _is_heavy(node)

    return list(filter(is_doubtful, walk([statement], CLOSURES)))


def _has_heavy_work(node: ast.AST) -> bool:
    """The same for a test or a loop's items, where arithmetic alone is nearly always on scalars."""
    return any(map(_is_heavy, walk([node])))


def operands_of(node: ast.expr) -> list[ast.expr]:
    """All that `node` evaluates before it acts, in order. It has none if it cannot be broken up."""
    match node:
        case ast.Call(function, args, keywords) if all(keyword.arg for keyword in keywords):
            operands = [function, *args, *(keyword.value for keyword in keywords)]
        case ast.Compare(left, _, [right]):
            operands = [left, right]
        case _ if isinstance(node, _STRICT):
            operands = [
                child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)
            ]
        case _:
            operands = []
    # `*items` acts between the operands.
    return [] if any(isinstance(operand, ast.Starred) for operand in operands) else operands


def substituted(node: ast.AST, new: dict[ast.AST, ast.expr]) -> ast.AST:
    if isinstance(node, ast.keyword):
        return replaced(node, value=new.get(node.value, node.value))
    return new.get(node, node)


def _taken(place: Located, name: str) -> ast.expr:
    """`(name, name := None)[0]`: the value, with no reference left. NumPy may then reuse it."""
    clear = ast.NamedExpr(ast.Name(name, ast.Store()), ast.Constant(None))
    pair = ast.Tuple([load(name), clear], ast.Load())
    return at(place, ast.Subscript(pair, ast.Constant(0), ast.Load()))


class Lifted:
    """Statements of a function, as steps that either can be outlined or must run as Python."""

    def __init__(
        self, function: Function, statements: Sequence[ast.stmt], obstacles: Collection[ast.AST]
    ) -> None:
        self._function = function
        self._obstacles = {*obstacles, *filter(_is_bare_super, walk(statements))}
        self._blocked: set[ast.AST] = set()
        """The obstacles, and the nodes around them."""
        self._note_blocked(ast.Module(list(statements), []))
        self._bound = function.parameters
        """The variables that are sure to have a value at the present statement."""
        self._steps: list[ast.stmt] = []
        self.in_python: set[ast.stmt] = set()
        """The steps that cannot be outlined, although the blocks inside them may be."""
        self.plain_bodies: dict[ast.stmt, list[ast.stmt]] = {}
        """For each loop that has been broken up, a body that does the same and has not."""
        self.steps = self._block(statements)

    def _note_blocked(self, node: ast.AST) -> bool:
        inside = [self._note_blocked(child) for child in ast.iter_child_nodes(node)]
        if any(inside) or node in self._obstacles:
            self._blocked.add(node)
        return node in self._blocked

    def _stays(self, statement: ast.stmt) -> bool:
        return (
            statement in self._blocked
            or bool(self._function.usages.of(statement).exits)
            # A plan cannot hand out a function.
            or isinstance(statement, ast.FunctionDef)
            or any(map(never_outlined, walk([statement], CLOSURES)))
        )

    def _add(self, step: ast.stmt, *, in_python: bool) -> None:
        self._steps.append(step)
        if in_python:
            self.in_python.add(step)

    def _block(self, statements: Sequence[ast.stmt], bound: Names = frozenset()) -> list[ast.stmt]:
        outer = self._steps, self._bound
        self._steps, self._bound = [], self._bound | bound
        for statement in statements:
            if self._stays(statement):
                self._statement(statement)
            else:
                self._add(statement, in_python=False)
            self._bound |= self._function.usages.of(statement).binds
        steps, (self._steps, self._bound) = self._steps, outer
        return steps

    def _blocks(self, node: ast.AST) -> Iterator[tuple[str, object]]:
        """The fields of `node` that hold statements, broken up."""
        bound = self._function.usages.of(node.target).binds if isinstance(node, ast.For) else None
        for name, value in ast.iter_fields(node):
            if name in ("body", "orelse", "finalbody"):
                yield name, self._block(value, bound if bound and name == "body" else frozenset())
            elif name in ("handlers", "cases"):
                yield name, [replaced(part, **dict(self._blocks(part))) for part in value]

    def _statement(self, node: ast.stmt) -> None:
        """Adds the steps of a statement that cannot be outlined as it is."""
        step, in_python = node, True
        match node:
            case _ if self._is_hopeless(node):
                pass
            case ast.While(test, body, []) if self._is_worth_lifting(test):
                leave = ast.If(at(test, ast.UnaryOp(ast.Not(), test)), [ast.Break()], [])
                node = step = replaced(
                    node, test=at(test, ast.Constant(True)), body=[at(test, leave), *body]
                )
            case ast.If(test):
                step = replaced(node, test=self._test(test))
            case ast.For(_, items) if self._is_worth_lifting(items):
                step = replaced(node, iter=self._held(items))
            case ast.Return(ast.expr() as value) if value in self._blocked or has_work(value):
                step = replaced(node, value=self._held(value))
            case ast.AugAssign():
                return self._update(node)
            case ast.Assign(_, value) | ast.Expr(value):
                targets = getattr(node, "targets", ())
                if node in self._obstacles or not self._blocked.isdisjoint(targets):
                    is_worth_it = value in self._blocked or has_work(value)
                    step = replaced(node, value=self._held(value) if is_worth_it else value)
                else:
                    rest, in_python = self._last_step(value)
                    step = replaced(node, value=rest)
        if not isinstance(node, DEFINITIONS):
            step = replaced(step, **dict(self._blocks(node)))
        if isinstance(node, ast.For | ast.While):
            self.plain_bodies[step] = node.body
        self._add(step, in_python=in_python)

    def _is_hopeless(self, node: ast.stmt) -> bool:
        """Each obstacle takes a rewrite to find, and leaves less between them to compile."""
        is_simple = isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.Return)
        return is_simple and len(self._obstacles.intersection(walk([node]))) > _MOST_OBSTACLES

    def _update(self, node: ast.AugAssign) -> None:
        """Adds `a[i] += b` as what it is: a load, an operation in place, and a store."""
        target, value = node.target, node.value
        if not (has_work(value) or value in self._blocked or has_work(target)):
            return self._add(node, in_python=True)
        kept = {
            operand: self._saved(operand, *self._last_step(operand))
            for operand in operands_of(target)
            if not self._is_stable(operand)
        }
        loaded = mapped(target, lambda x: at(target, load(kept[x])) if x in kept else x)
        stored = mapped(target, lambda x: _taken(target, kept[x]) if x in kept else x)
        total = self._saved(target, replaced(loaded, ctx=ast.Load()), False)
        right = self._held(value) if value in self._blocked or node in self._obstacles else value
        operation = replaced(node, target=at(target, ast.Name(total, ast.Store())), value=right)
        self._add(operation, in_python=node in self._obstacles)
        store = at(node, ast.Assign([stored], _taken(node, total)))
        self._add(store, in_python=target in self._obstacles)

    def _is_worth_lifting(self, node: ast.expr) -> bool:
        return node in self._blocked or _has_heavy_work(node)

    def _test(self, node: ast.expr) -> ast.expr:
        """Adds the steps of a condition, and returns what is left to test for truth."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return replaced(node, operand=self._test(operand))
            case _ if not self._is_worth_lifting(node):
                return node
            case ast.BoolOp(operator, [first, *others]):
                # The flag is a bool, so that no operand is tested twice.
                flag = self._function.temporary(node, "truth")

                def setting(test: ast.expr) -> ast.stmt:
                    yes, no = (assign(test, flag, ast.Constant(x)) for x in (True, False))
                    return at(test, ast.If(test, [yes], [no]))

                goes_on: ast.expr = load(flag)
                if isinstance(operator, ast.Or):
                    goes_on = ast.UnaryOp(ast.Not(), goes_on)
                self._statement(setting(first))
                for other in others:
                    self._add(self._branch(at(node, goes_on), setting(other)), in_python=True)
                return at(node, load(flag))
        return self._held(node)

    def _branch(self, test: ast.expr, *arms: ast.stmt) -> ast.stmt:
        """`if test:` with one or two `arms`, which are new statements around old expressions."""
        self._blocked.update(arms)
        return at(test, ast.If(test, self._block(arms[:1]), self._block(arms[1:])))

    def _last_step(self, node: ast.expr) -> tuple[ast.expr, bool]:
        """Adds all but the last step of `node`. Returns that, and whether it must run as Python."""
        is_obstacle = node in self._obstacles or self._makes_an_iterator(node)
        if not (is_obstacle or node in self._blocked):
            return node, False
        if isinstance(node, ast.IfExp):
            name = self._function.temporary(node, "arm")
            arms = (assign(arm, name, arm) for arm in (node.body, node.orelse))
            self._add(self._branch(self._test(node.test), *arms), in_python=True)
            return _taken(node, name), False
        if not (operands := operands_of(node)):
            return node, True
        # Whatever is evaluated before an operand that moves must move too.
        moves = [has_work(x) if is_obstacle else x in self._blocked for x in operands]
        count = max((position + 1 for position, moved in enumerate(moves) if moved), default=0)
        new: dict[ast.AST, ast.expr] = {
            x: self._held(x, in_python=self._is_method_of(node, x)) for x in operands[:count]
        }
        return mapped(node, lambda child: substituted(child, new)), is_obstacle

    def _is_method_of(self, call: ast.expr, operand: ast.expr) -> bool:
        """Whether `call` calls `operand`, and that may be a bound method, which no plan returns."""
        if not (isinstance(call, ast.Call) and call.func is operand):
            return False
        is_ours = not names_in([operand]).isdisjoint(self._function.locals | self._function.cells)
        return is_ours and isinstance(operand, ast.Attribute) and not has_work(operand)

    @staticmethod
    def _makes_an_iterator(node: ast.expr) -> bool:
        match node:
            case ast.Call(ast.Name("enumerate" | "iter" | "map" | "reversed" | "zip")):
                return True
        return False

    def _is_stable(self, node: ast.expr) -> bool:
        """Whether evaluating `node` later than Python would can make no difference."""
        if isinstance(node, ast.Name):
            function = self._function
            return node.id in (self._bound & function.locals) - function.named - function.deleted
        return isinstance(node, ast.Constant)

    def _saved(self, holding: Located, value: ast.expr, in_python: bool) -> str:
        name = self._function.temporary(holding)
        self._add(assign(holding, name, value), in_python=in_python)
        return name

    def _held(self, node: ast.expr, *, in_python: bool = False) -> ast.expr:
        """Adds all the steps of `node`, and returns an expression that only fetches the result."""
        if self._is_stable(node):
            return node
        last, is_obstacle = self._last_step(node)
        return _taken(node, self._saved(node, last, in_python or is_obstacle))
