"""A function in *normal form*, in which all control flow is an `if`, a `for` or a `while True`.

    while i < n and f(x[i]) > 0:          while True:
        i += 1                                goes_on = False
                                              if i < n:
                                                  part = f(x[i])
                                                  if part > 0:
                                                      goes_on = True
                                              if goes_on:
                                                  i += 1
                                              else:
                                                  break

Each other statement is a *step*, with at most one store and one call of a user's function. So every
value that is in the middle of being used has a name, and Python can resume before any statement.

Invariant: the normal form is itself Python, and evaluates the same things in the same order. The
one exception is that a method is looked up after its arguments, if those take steps of their own.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from anyshape._tracer.outlining.function import Function
from anyshape._tracer.outlining.lifting import operands_of, substituted
from anyshape._tracer.outlining.syntax import (
    CLOSURES,
    COMPREHENSIONS,
    Located,
    assign,
    at,
    load,
    mapped,
    replaced,
    walk,
)
from anyshape._tracer.outlining.variables import Binding

_BUILTINS = frozenset(
    """abs bool complex divmod enumerate float int isinstance len pow range reversed round slice
    super tuple zip""".split()  # noqa: SIM905
)
DICT_VIEWS = ("items", "keys", "values")
_SCOPES = frozenset((*CLOSURES, *COMPREHENSIONS))
_MAY_BE_STEPS = frozenset((ast.Call, ast.Compare, ast.BoolOp, ast.IfExp, ast.Not, ast.Subscript))


def _may_act(node: ast.AST) -> bool:
    """Whether `node` may branch, run the user's code, or have an effect.

    A wrong `False` is safe: the node is traced inside a larger step, where it can have no regions.
    """
    match node:
        case ast.Call(ast.Name(name)):
            return name not in _BUILTINS
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy" | "math"))):
            return False
        case ast.Call(ast.Attribute(_, name), []) if name in DICT_VIEWS:
            return False
        case ast.Compare(_, operators):
            return len(operators) > 1
    return isinstance(node, ast.Call | ast.BoolOp | ast.IfExp | ast.Not)


def _is_list(node: ast.expr) -> bool:
    if type(node) is ast.BinOp:
        return _is_list(node.left) or _is_list(node.right)
    return type(node) in (ast.List, ast.ListComp)


def _lists(nodes: Sequence[ast.AST]) -> set[str]:
    """The text of each `x` that seems to be a list: in an `x.append`, or an `x = [0] * n`."""
    found = [x.value for x in nodes if type(x) is ast.Attribute and x.attr == "append"]
    for node in (x for x in nodes if type(x) is ast.Assign):
        pairs = [(target, node.value) for target in node.targets]
        if type(node.value) is type(node.targets[0]) is ast.Tuple:
            pairs = [*zip(node.targets[0].elts, node.value.elts, strict=False)]
        found += [target for target, value in pairs if _is_list(value)]
    return {*map(ast.unparse, found)}


def _is_constant_call(node: ast.expr) -> bool:
    """Whether `node` is like `np.errstate(all="ignore")`, and so can be evaluated again."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(), "errstate"), [], keywords):
            return all(isinstance(keyword.value, ast.Constant) for keyword in keywords)
    return False


class NormalForm:
    def __init__(self, function: Function, *, has_item_steps: bool = False) -> None:
        """Taking an item is a step if the source shows a list, and with `has_item_steps` always."""
        self._has_item_steps = has_item_steps
        self._function, place = function, function.source.tree
        self._steps: list[ast.stmt] = []
        self._on_break: list[ast.stmt] = []
        self._lists = _lists(function.nodes)
        self.calls: set[ast.stmt] = set()
        """The steps that are `name = function(...)`."""
        self.reads: set[ast.stmt] = set()
        """The steps that are `name = items[index]`."""
        self.headers: set[ast.stmt] = set()
        """The steps that make what a `for` runs over."""
        self.blocks: set[ast.stmt] = set()
        """The `with` statements whose bodies are in normal form."""
        self.result = function.temporary(place, "result")
        """The variable that every `return` returns."""
        self.body = self._block([*function.body, at(place, ast.Return(None))])

    def _is_own_step(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Subscript):
            # No guard of the same step may follow a slice of a run-time list, which is an effect.
            # The type of an item may depend on the path, which only a variable's can.
            return isinstance(node.ctx, ast.Load) and self._is_of_list(node)
        return _may_act(node)

    def _is_of_list(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Subscript):
            return False
        if self._has_item_steps and type(node.slice) not in (ast.Slice, ast.Tuple):
            return True
        return (
            bool(self._lists)
            and (getattr(node.value, "id", "") or ast.unparse(node.value)) in self._lists
        )

    def _takes_steps(self, node: ast.AST) -> bool:
        parts = walk([node], _SCOPES)
        return any(self._is_own_step(part) for part in parts if type(part) in _MAY_BE_STEPS)

    def _collected(self, add: Callable[[], object]) -> list[ast.stmt]:
        outer, self._steps = self._steps, []
        add()
        steps, self._steps = self._steps, outer
        return steps

    def _block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        return self._collected(lambda: self._add_all(statements))

    def _add_all(self, statements: Sequence[ast.stmt]) -> None:
        usage = self._function.usages.of
        for position, node in enumerate(statements, 1):
            if isinstance(node, ast.If):
                # What follows an arm that leaves goes into the other, where the test is known.
                for leaving, other in (("body", "orelse"), ("orelse", "body")):
                    arm = usage(*getattr(node, leaving))
                    if arm.exits and not arm.can_finish:
                        longer = [*getattr(node, other), *statements[position:]]
                        return self._add(replaced(node, **{other: longer}))
            self._add(node)
            if not usage(node).can_finish:
                break
        return None

    def _add(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value) if self._takes_steps(value):
                self._held(value)
            case ast.Assign([target], value):
                self._assign(target, value)
            case ast.Assign(targets, value):
                held = self._held(value)
                for target in targets:
                    self._assign(target, held)
            case ast.AugAssign(target) if self._takes_steps(node) or self._is_of_list(target):
                self._update(node)
            case ast.Return(value):
                self._save(self.result, value or at(node, ast.Constant(None)))
                self._steps.append(replaced(node, value=at(node, load(self.result))))
            case ast.Break():
                self._steps += [*map(replaced, self._on_break), replaced(node)]
            case ast.Assert(test) if __debug__:
                fails = replaced(node, test=at(test, ast.Constant(False)))
                self._branch(test, [], [fails])
            case ast.If(test, body, orelse):
                self._branch(test, self._block(body), self._block(orelse))
            case ast.For() | ast.While():
                self._loop(node)
            case ast.With([ast.withitem(manager, None)], body) if _is_constant_call(manager):
                self._steps.append(replaced(node, body=self._block(body)))
                self.blocks.add(self._steps[-1])
            case _:
                self._steps.append(node)

    def _is_compiled(self, block: Sequence[ast.stmt]) -> bool:
        """Whether the function has any code for `block`. The `else` of `while True` has none.

        What it writes is learnt from that code, so without any it must not be traced.
        """
        lines = range(block[0].lineno, (block[-1].end_lineno or 0) + 1)
        return any(line in lines for *_, line in self._function.source.code.co_lines())

    def _loop(self, node: ast.For | ast.While) -> None:
        if node.orelse and not self._is_compiled(node.orelse):
            node = replaced(node, orelse=[])
        finishes = self._function.temporary(node, "finishes")
        outer, self._on_break = self._on_break, []
        if node.orelse:
            self._save(finishes, at(node, ast.Constant(True)))
            self._on_break = [assign(node, finishes, ast.Constant(False))]
        if isinstance(node, ast.For):
            items, item = (self._function.temporary(node, role) for role in ("items", "item"))
            self._save(items, node.iter)
            self.headers.add(self._steps[-1])
            unpack = at(node.target, ast.Assign([node.target], load(item)))
            target, body = at(node, ast.Name(item, ast.Store())), self._block([unpack, *node.body])
            loop = replaced(node, target=target, iter=at(node.iter, load(items)))
        else:
            turn, leave = self._block(node.body), at(node.test, ast.Break())
            body = self._collected(lambda: self._branch(node.test, turn, [leave]))
            loop = replaced(node, test=at(node, ast.Constant(True)))  # type: ignore[assignment]
        self._on_break = outer
        self._steps.append(replaced(loop, body=body, orelse=[]))
        if node.orelse:
            self._branch(at(node, load(finishes)), self._block(node.orelse), [])

    def _branch(self, test: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        """Adds `if test`, with arms that are in normal form already."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self._branch(operand, otherwise, then)
            case ast.Compare(_, [_, _, *_]):
                return self._branch(self._chained(test), then, otherwise)
            case ast.BoolOp(ast.And(), [first, *others]) if not otherwise:
                rest = self._collected(lambda: self._branch(_joined(test, others), then, []))
                return self._branch(first, rest, [])
            case ast.BoolOp(ast.Or(), [first, *others]) if not then:
                rest = self._collected(lambda: self._branch(_joined(test, others), [], otherwise))
                return self._branch(first, [], rest)
            case ast.BoolOp(operator):
                # The flag is a bool, so that no operand is tested twice.
                flag, is_and = self._function.temporary(test, "truth"), type(operator) is ast.And
                self._save(flag, at(test, ast.Constant(not is_and)))
                flip: list[ast.stmt] = [assign(test, flag, ast.Constant(is_and))]
                self._branch(test, *((flip, []) if is_and else ([], flip)))
                test = at(test, load(flag))
        tested = test if isinstance(test, ast.Name) and self._is_local(test) else self._held(test)
        return self._steps.append(at(test, ast.If(tested, then, otherwise)))

    def _chained(self, node: ast.Compare) -> ast.expr:
        """`a < b < c` as `a < (middle := b) and middle < c`."""
        tests: list[ast.expr] = []
        left = node.left
        for operator, right in zip(node.ops, node.comparators, strict=True):
            middle = self._function.temporary(right, "middle")
            kept = Binding(ast.Name(middle, ast.Store()), right)
            is_last = right is node.comparators[-1]
            tests.append(ast.Compare(left, [operator], [right if is_last else kept]))
            left = load(middle)
        return at(node, ast.BoolOp(ast.And(), tests))

    def _is_local(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in self._function.locals

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Name(name), _ if self._is_local(target):
                self._save(name, value)
            case (ast.Tuple(parts) | ast.List(parts), _) if not _has_star(parts):
                is_parallel = isinstance(value, ast.Tuple) and not _has_star(value.elts)
                if is_parallel and len(values := getattr(value, "elts", ())) == len(parts):
                    held = [self._held(each) for each in values]
                else:
                    names = [self._function.temporary(part, "unpacked") for part in parts]
                    stores: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
                    whole = self._held(value)
                    self._steps.append(
                        at(target, ast.Assign([ast.Tuple(stores, ast.Store())], whole))
                    )
                    held = [at(target, load(name)) for name in names]
                for part, each in zip(parts, held, strict=True):
                    self._assign(part, each)
            case _:
                is_plain = not (self._takes_steps(target) or self._takes_steps(value))
                value = value if is_plain else self._held(value)
                self._steps.append(at(target, ast.Assign([self._rest(target)], value)))

    def _update(self, node: ast.AugAssign) -> None:
        """Adds `a[i] += b` as what it is: a load, an operation in place, and a store."""
        target = node.target
        if (
            isinstance(target, ast.Name)
            and target.id in self._function.locals - self._function.named
        ):
            return self._steps.append(replaced(node, value=self._held(node.value)))
        held: dict[ast.AST, ast.expr] = {part: self._held(part) for part in operands_of(target)}
        target = mapped(target, lambda part: substituted(part, held))
        total = self._function.temporary(node, "total")
        self._save(total, replaced(target, ctx=ast.Load()))
        value = self._held(node.value)
        self._steps.append(
            replaced(node, target=at(node, ast.Name(total, ast.Store())), value=value)
        )
        return self._steps.append(at(node, ast.Assign([target], load(total))))

    def _save(self, name: str, node: ast.expr) -> None:
        """Adds the steps of `name = node`."""

        def saving(value: ast.expr, to: str = name) -> list[ast.stmt]:
            return self._collected(lambda: self._save(to, value))

        match node:
            case ast.IfExp(test, body, orelse):
                self._branch(test, saving(body), saving(orelse))
            case ast.UnaryOp(ast.Not(), operand):
                no, yes = (saving(at(node, ast.Constant(truth))) for truth in (False, True))
                self._branch(operand, no, yes)
            case ast.Compare(_, [_, _, *_]):
                self._save(name, self._chained(node))
            case ast.BoolOp(operator, [first, *others]):
                held = self._held(first)
                arms = saving(_joined(node, others)), saving(held)
                self._branch(held, *(arms if isinstance(operator, ast.And) else arms[::-1]))
            case ast.Call() if self._is_own_step(node):
                self._steps.append(assign(node, name, self._with_held_operands(node)))
                self.calls.add(self._steps[-1])
            case ast.Subscript():
                self._steps.append(assign(node, name, self._with_held_operands(node)))
                self.reads.add(self._steps[-1])
            case _:
                self._steps.append(assign(node, name, self._rest(node)))

    def _held(self, node: ast.expr) -> ast.expr:
        """Adds all the steps of `node`, and returns an expression that only fetches the result."""
        match node:
            case ast.Constant() | ast.Call(ast.Name("super")):
                return node
            case ast.Name(name) if name in self._function.temporaries:
                return node
        self._save(name := self._function.temporary(node), node)
        return at(node, load(name))

    def _rest(self, node: ast.expr) -> ast.expr:
        """Adds the steps that `node` needs, and returns what is left of it."""
        if not self._takes_steps(node):
            return node
        is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        if is_negation or self._is_own_step(node):
            return self._held(node)
        if isinstance(node, ast.NamedExpr):
            return replaced(node, value=self._held(node.value))
        return self._with_held_operands(node)

    def _with_held_operands(self, node: ast.expr) -> ast.expr:
        """Whatever is evaluated before an operand that takes steps must come before those."""
        operands = operands_of(node)
        last = max(
            (i for i, operand in enumerate(operands) if self._takes_steps(operand)), default=-1
        )
        new: dict[ast.AST, ast.expr] = {}
        for position, operand in enumerate(operands[: last + 1]):
            if isinstance(node, ast.Call) and isinstance(operand, ast.Attribute) and not position:
                new[operand] = replaced(operand, value=self._held(operand.value))
            else:
                new[operand] = self._rest(operand) if position == last else self._held(operand)
        return mapped(node, lambda child: substituted(child, new))


def _has_star(nodes: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in nodes)


def _joined(node: Located, operands: list[ast.expr]) -> ast.expr:
    """The `and` or the `or` that `node` is, of other operands."""
    return replaced(node, values=operands) if operands[1:] else operands[0]  # type: ignore[return-value]
