"""A function in the form in which it is rewritten, and making functions out of its statements."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType

from anyshape._tracer.outlining.source import CannotOutline, Source
from anyshape._tracer.outlining.syntax import (
    CLOSURES,
    COMPREHENSIONS,
    at,
    at_start,
    definition,
    load,
    mapped,
    names_in,
    parsed,
    positional,
    replaced,
    walk,
)
from anyshape._tracer.outlining.variables import Names, Usages

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_SEE_VARIABLES = frozenset(("locals", "eval", "exec", "breakpoint"))
_CONSUMERS = frozenset(("all", "any", "list", "max", "min", "sorted", "sum", "tuple"))
_SEE_VARIABLES_IF_BARE = frozenset(("vars", "dir"))
_SEE_FRAMES = frozenset(("_getframe", "currentframe", "f_locals"))


def _inspections(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names through which `nodes` may look at variables without naming them."""
    for node in nodes:
        if type(node) is ast.Name and (node.id in _SEE_VARIABLES or node.id in _SEE_FRAMES):
            yield node.id
        elif type(node) is ast.Attribute and node.attr in _SEE_FRAMES:
            yield node.attr
        elif type(node) is ast.Call and not node.args:
            yield from _SEE_VARIABLES_IF_BARE & {getattr(node.func, "id", "")}


def _quoted_words(body: Sequence[ast.stmt]) -> Iterator[str]:
    """The words in the strings of `body`, other than docstrings and messages."""
    docstrings = {node.value for node in walk(body) if isinstance(node, ast.Expr)}
    for node in walk(body, (ast.Raise, ast.Assert, ast.JoinedStr)):
        if isinstance(node, ast.Constant) and type(node.value) is str and node not in docstrings:
            yield from re.findall(r"\w+", node.value)


def _is_credited_to_name(call: ast.Call) -> bool:
    """Whether tracebacks give a later line for `call` than its first, as in a chain of methods."""
    is_plain = all(x.arg for x in call.keywords) and ast.Starred not in map(type, call.args)
    return is_plain and call.func.end_lineno != call.lineno


def _deleted(body: Sequence[ast.stmt]) -> Iterator[str]:
    for node in walk(body):
        match node:
            case ast.Name(name, ast.Del()) | ast.ExceptHandler(_, str(name)):
                yield name


class Function:
    """The statements of a function, and the kinds of its variables.

    A *local* is seen by the function's own statements alone, so its value can be passed in and out
    of an outlined function. A *cell* is shared with a closure, and stays where it is.
    """

    def __init__(self, source: Source) -> None:
        code, tree = source.code, source.tree
        if code.co_flags & _SUSPENDS:
            raise CannotOutline("it is a generator or a coroutine")
        if name := next(_inspections(walk([tree])), None):
            raise CannotOutline(f"it may look at its own variables, with `{name}`")
        self.source, self.usages = source, Usages()
        self._declared: dict[str, str] = {}
        """`"global"` or `"nonlocal"`, for each name that is declared so."""
        self._parameters = [*tree.args.posonlyargs, *tree.args.args]
        body = tree.body
        written: list[ast.stmt] = body if isinstance(body, list) else [at(body, ast.Return(body))]
        self.body = mapped(ast.Module(written, []), self._simplified).body

        self.parameters = frozenset(
            node.arg for node in ast.iter_child_nodes(tree.args) if isinstance(node, ast.arg)
        )
        self.nodes = nodes = walk(self.body)
        """All that is in the body."""
        mentioned = (node.id for node in nodes if type(node) is ast.Name)
        self.names = self.parameters.union(mentioned, self._declared)

        def among(names: Iterable[str], compiled: Sequence[str]) -> Names:
            return frozenset(name for name in names if source.mangled(name) in compiled)

        written_names = self.parameters | self.usages.of(*self.body).writes
        own = among(written_names.difference(self._declared), code.co_varnames + code.co_cellvars)
        # Python 3.11 makes a cell for a comprehension too, but that is over with its statement.
        used_up = {generator for node in nodes if (generator := self._used_up_by(node))}
        closures = (node for node in nodes if type(node) in CLOSURES and node not in used_up)
        self.cells = among(self.names, code.co_freevars)
        self.cells |= among(own & names_in(closures), code.co_cellvars)
        self.locals: Names = own - self.cells
        self.named = {node.target.id for node in nodes if type(node) is ast.NamedExpr}
        """The variables that `:=` may change in the middle of a statement."""
        self._temporaries: dict[tuple[ast.AST, str], str] = {}
        self._numbers = itertools.count()
        self.temporaries: dict[str, ast.AST] = {}
        """The locals that rewriting has added, and the expression that each one holds."""

    @functools.cached_property
    def deleted(self) -> set[str]:
        return set(_deleted(self.body))

    @functools.cached_property
    def quoted(self) -> Names:
        """The locals that a call such as `numexpr.evaluate("a * b")` may take from the frame."""
        return self.locals.intersection(self.names, _quoted_words(self.body))

    def _used_up_by(self, node: ast.AST) -> ast.AST | None:
        """The generator in a call such as `sum(x for ...)`, which is over with that call."""
        match node:
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as generator, *_]):
                is_builtin = name in _CONSUMERS and name not in self.source.code.co_varnames
                return generator if is_builtin else None
        return None

    def _simplified(self, node: ast.AST) -> ast.AST:
        """`node` without the forms that mean something else, or nothing, in another function."""
        match node:
            case ast.Name() | ast.Constant():
                return node
            case ast.Global(names) | ast.Nonlocal(names):
                self._declared.update(dict.fromkeys(names, type(node).__name__.lower()))
                return at(node, ast.Pass())
            case ast.AnnAssign(target, _, ast.expr() as value):
                node = at(node, ast.Assign([target], value))
            case ast.AnnAssign(ast.Name(name)):
                return parsed(node, f"if False: {name} = None")[0]
            case ast.Call(ast.Name("super"), [], []) if self._is_method:
                arguments = (load("__class__"), load(self._parameters[0].arg))
                return replaced(node, args=[at(node, argument) for argument in arguments])
            case ast.Call(ast.Attribute(_, name) as method) if _is_credited_to_name(node):
                # The compiler does this only as long as it sees that a method is called.
                column = max((method.end_col_offset or 0) - len(name), 0)
                node = replaced(node, lineno=method.end_lineno, col_offset=column)
        is_inner_scope = isinstance(node, CLOSURES + COMPREHENSIONS)
        return node if is_inner_scope else mapped(node, self._simplified)

    @property
    def _is_method(self) -> bool:
        return bool(self._parameters) and "__class__" in self.source.code.co_freevars

    def fresh(self, stem: str) -> str:
        """A name that the function does not use."""
        names = (stem + "_" * count for count in itertools.count())
        return next(name for name in names if name not in self.names)

    def temporary(self, holding: ast.AST, purpose: str = "") -> str:
        """A local for the value of an expression, which is the same in each rewrite."""
        if (key := (holding, purpose)) not in self._temporaries:
            # In this order, two threads that rewrite at once cannot confuse their names.
            name = self.fresh(f"_part{next(self._numbers)}_")
            self.temporaries[name] = holding
            self.locals |= {name}
            self._temporaries.setdefault(key, name)
        return self._temporaries[key]

    def in_users_terms(self, text: str) -> str:
        """`text`, with the expression that each temporary holds in place of its name."""
        for name, holding in tuple(self.temporaries.items()):
            # The sizes of `_part1_` are called `part1_0` and so on.
            if (stem := name.lstrip("_")) in text:
                source = ast.unparse(holding)
                text = text.replace(name, source)
                text = f"({source})_".join(re.split(rf"\b{stem}(?=\d)", text))
        return text

    def cells_of(self, statements: Sequence[ast.stmt]) -> list[str]:
        """The cells that `statements` use."""
        usage = self.usages.of(*statements)
        names = usage.reads | usage.writes
        if "super" in names and "__class__" in self.source.code.co_freevars:
            return sorted(self.cells & names | {"__class__"})
        return sorted(self.cells & names)

    def _declarations(self, declared: dict[str, str]) -> list[ast.stmt]:
        kinds = {"global": ast.Global, "nonlocal": ast.Nonlocal}
        return [at_start(self.source.tree, kinds[word]([name])) for name, word in declared.items()]

    def declaring(self, names: Iterable[str]) -> list[ast.stmt]:
        """The statements that let another function assign to these variables of this one."""
        own = self.locals | self.cells
        words = {name: self._declared.get(name, "nonlocal") for name in sorted(names)}
        return self._declarations({x: w for x, w in words.items() if x in own or w == "global"})

    def outline(
        self, statements: Sequence[ast.stmt], inputs: Iterable[str], outputs: Iterable[str]
    ) -> CodeType:
        """A function of `inputs` that runs `statements`, and returns a tuple of `outputs`.

        Its closure is `cells_of(statements)`. The statements must have no exits.
        """
        cells, place = self.cells_of(statements), self.source.tree
        declared = {name: word for name, word in self._declared.items() if word == "global"}
        prologue = self._declarations(declared | dict.fromkeys(cells, "nonlocal"))
        # Assigning a local, even where that never runs, keeps it from being looked up as a global.
        used = sorted(self.locals & self.usages.of(*statements).reads)
        epilogue = parsed(
            place,
            f"return ({''.join(f'{name},' for name in outputs)})\n{' = '.join([*used, 'None'])}",
        )
        function = definition(place, positional(place, inputs), [*prologue, *statements, *epilogue])
        return self.source.outline(function, cells)

    def with_body(self, body: Sequence[ast.stmt], more_cells: Iterable[str]) -> CodeType:
        """The function with another `body`, whose closure has `more_cells` as well."""
        tree = self.source.tree
        function = definition(tree, tree.args, [*self._declarations(self._declared), *body])
        function.decorator_list = getattr(tree, "decorator_list", [])
        return self.source.compile(function, [*self.source.code.co_freevars, *more_cells])
