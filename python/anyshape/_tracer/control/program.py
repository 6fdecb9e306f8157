"""A function's normal form, with the code of each step and the variables that are live at it.

Every variable is a cell, which all the steps of one call share. Each step's code has the function's
own name and lines, so it is the frame that warnings and messages point at.
"""

from __future__ import annotations

import ast
import enum
import itertools
import weakref
from collections.abc import Iterable, Sequence
from types import CodeType, FunctionType
from typing import NamedTuple, TypeGuard, cast

from anyshape._tracer.effects.text import may_make_text, with_text_put_off
from anyshape._tracer.outlining.function import Function
from anyshape._tracer.outlining.normal_form import DICT_VIEWS, NormalForm
from anyshape._tracer.outlining.source import CannotOutline, inner_codes, source_of
from anyshape._tracer.outlining.syntax import (
    CLOSURES,
    COMPREHENSIONS,
    N,
    assign,
    at,
    definition,
    load,
    mapped,
    names_in,
    parsed,
    positional,
    replaced,
    walk,
)
from anyshape._tracer.outlining.variables import Liveness, Names
from anyshape._tracer.sandbox.reflection import with_reflection

HOOKS = CALLEE, ITEMS, LAZY, VIEW = "<callee>", "<items>", "<lazy>", "<view>"
"""The variables through which a step calls the interpreter."""
_WORK = "<work>"
_BLOCKS = (ast.Try, ast.TryStar, ast.With, ast.Match)
_LEFT_ALONE = frozenset((ast.Name, ast.Constant, *_BLOCKS, *CLOSURES, *COMPREHENSIONS))
"""Two hold no subscript. In the rest, an iterator may hold a list that the hook would replace."""
_WORDS = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value"}


class Depth(enum.IntEnum):
    """How far a statement looks into its variables, and so which unions it must be split on."""

    MOVES = 0
    """`a = b` needs no type."""
    UNPACKS = 1
    """`a, b = pair` needs the type of `pair`, but not those of its items."""
    LOOKS = 2


class Step(NamedTuple):
    """What the interpreter needs to know of a statement. Names are as the compiler has them."""

    live: Names
    """The variables that may yet be read, just before it."""
    live_after: Names
    live_anywhere: Names
    """The same, whether it comes to its end or leaves by a `break`, a `continue` or a `return`."""
    reads: Sequence[str]
    """The variables that it reads itself, and not through the statements in it."""
    keys: frozenset[str]
    """The names, the attributes and the strings that it mentions."""
    depth: Depth
    is_a_test: bool
    """Whether it works out the test of the `if` that follows it."""


class Options(NamedTuple):
    """The attributes of a trace on which a program depends."""

    defers_text: bool
    has_item_steps: bool
    reflects: bool


class Changed(NamedTuple):
    """The variables that the body of a loop changes, by how it does."""

    assigned: Names
    """Other than by `+=` and its like."""
    appended: Names


def _lazily(node: ast.expr) -> ast.expr:
    """The items of a `for`, with each call of `zip` or its like made through a hook."""
    match node:
        case ast.Call(ast.Attribute(owner, name), [], []) if name in DICT_VIEWS:
            return at(node, ast.Call(load(VIEW), [owner, ast.Constant(name)], []))
        case ast.Call(function, args):
            hooked = at(function, ast.Call(load(LAZY), [function], []))
            return replaced(node, func=hooked, args=[*map(_lazily, args)])
    return node


def _is_by_one_index(node: ast.AST) -> TypeGuard[ast.Subscript]:
    return type(node) is ast.Subscript and type(node.slice) not in (ast.Slice, ast.Tuple)


def _subscripting(node: N, whole: ast.AST | None) -> N:
    """`node`, with what is subscripted in it passed through a hook. `whole` is all of its value."""
    if type(node) in _LEFT_ALONE:
        return node
    new = mapped(node, lambda child: _subscripting(child, whole))
    if _is_by_one_index(new):
        flags = [ast.Constant(True)] * (node is whole)
        new.value = at(new.value, ast.Call(load(ITEMS), [new.value, *flags], []))
    return new


def inner_blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    return [getattr(node, part) for part in ("body", "orelse") if hasattr(node, part)]


class Program:
    """What the interpreter needs of one function. It is made once, and shared by all traces."""

    def __init__(self, real: FunctionType, options: Options) -> None:
        self.function = function = Function(source_of(real))
        self.normal = NormalForm(function, has_item_steps=options.has_item_steps)
        self.name = name = function.source.mangled
        self.locals = frozenset(map(name, function.locals))
        self.cells = frozenset(map(name, function.cells)) | set(real.__code__.co_freevars)
        self.steps: dict[ast.stmt, Step] = {}
        self.parents: dict[ast.stmt, ast.stmt] = {}
        self._changed: dict[ast.stmt, Changed] = {}
        self._note(self.normal.body, Liveness(), frozenset())
        self._defers_text = options.defers_text and any(map(may_make_text, function.nodes))
        self._reflects = options.reflects
        self.binder, *codes = self._compile([self._binder(), *map(self._definition, self.steps)])
        self.codes = dict(zip(self.steps, codes, strict=True))
        self.parameters = self.binder.co_varnames

    def is_compound(self, node: ast.stmt) -> bool:
        return isinstance(node, ast.If | ast.For | ast.While) or node in self.normal.blocks

    def live_during(self, call: ast.stmt) -> Names:
        """The variables that must outlast the callee of the step `name = function(...)`."""
        return self.steps[call].live_after - self.named(names_in(cast(ast.Assign, call).targets))

    def changed_in(self, loop: ast.For | ast.While) -> Changed:
        if loop not in self._changed:
            nodes = walk(loop.body)
            updated = {x.target for x in nodes if type(x) is ast.AugAssign}
            stores = (x for x in nodes if type(x) is ast.Name and type(x.ctx) is not ast.Load)
            lists = (x.value for x in nodes if type(x) is ast.Attribute and x.attr == "append")
            self._changed[loop] = Changed(
                self.named(x.id for x in stores if x not in updated),
                self.named(x.id for x in lists if type(x) is ast.Name) & self.locals,
            )
        return self._changed[loop]

    def _note(self, block: Sequence[ast.stmt], liveness: Liveness, held: Names) -> None:
        """Fills in `steps` and `parents`. `held` names what the loops around `block` run over."""
        usage = self.function.usages.of
        for node, following in reversed([*itertools.zip_longest(block, block[1:])]):
            own: Sequence[ast.AST] = [node]
            if self.is_compound(node):
                own = [getattr(node, part) for part in ("test", "iter") if hasattr(node, part)]
                is_loop = isinstance(node, ast.For | ast.While)
                inside = liveness.in_loop(usage(node)) if is_loop else liveness
                items = usage(node.iter).reads if isinstance(node, ast.For) else frozenset()
                for inner in inner_blocks(node):
                    self.parents |= dict.fromkeys(inner, node)
                    self._note(inner, inside, held | items)
            elif usage(node).exits and not isinstance(node, ast.Return | ast.Break | ast.Continue):
                raise CannotOutline("it leaves a `try`, a `with` or a `match` early")
            after, liveness = liveness.after, liveness.before(usage(node))
            words = (getattr(x, _WORDS[type(x)]) for x in walk(own) if type(x) in _WORDS)
            self.steps[node] = Step(
                self.named(liveness.after | held),
                self.named(after | held),
                self.named(after | held | liveness.on_jump | {self.normal.result}),
                sorted(self.named(usage(*own).reads) & self.locals),
                self.named(word for word in words if type(word) is str),
                self._depth(node),
                isinstance(following, ast.If)
                and isinstance(node, ast.Assign)
                and names_in([following.test]) == usage(node).binds,
            )

    def _depth(self, node: ast.stmt) -> Depth:
        def is_only_names(part: ast.expr) -> bool:
            if isinstance(part, ast.Tuple):
                return all(map(is_only_names, part.elts))
            return isinstance(part, ast.Constant) or getattr(part, "id", "") in self.function.locals

        if not (
            isinstance(node, ast.Assign) and all(map(is_only_names, [*node.targets, node.value]))
        ):
            return Depth.LOOKS
        return Depth.MOVES if isinstance(node.targets[0], ast.Name) else Depth.UNPACKS

    def named(self, names: Iterable[str]) -> Names:
        return frozenset(map(self.name, names) if self.function.source.owner else names)

    def _binder(self) -> ast.FunctionDef:
        """A function with the same parameters, which returns them by name."""
        tree = self.function.source.tree
        bare = {
            field: [replaced(x, annotation=None) for x in value]
            if type(value) is list
            else value and replaced(value, annotation=None)
            for field, value in ast.iter_fields(tree.args)
            if not field.endswith("defaults")
        }
        parameters = replaced(
            tree.args, **bare, defaults=[], kw_defaults=[None] * len(tree.args.kwonlyargs)
        )
        items = ", ".join(f"{self.name(name)!r}: {name}" for name in self.function.parameters)
        return definition(tree, parameters, parsed(tree, f"return {{{items}}}"))

    def _definition(self, node: ast.stmt) -> ast.FunctionDef:
        """A step runs itself. Any other statement's code only calls its argument, at that line."""
        if isinstance(node, ast.With) and node in self.normal.blocks:
            manager = at(node, ast.Return(node.items[0].context_expr))
            return definition(node, positional(node, []), [manager])
        if self.is_compound(node) or isinstance(node, ast.Return | ast.Break | ast.Continue):
            place = getattr(node, "iter", None) or getattr(node, "test", node)
            work = at(place, ast.Return(ast.Call(load(_WORK), [], [])))
            return definition(node, positional(node, [_WORK]), [work])
        match step := node:
            case ast.Assign([ast.Name(name)], ast.Call() as call) if node in self.normal.calls:
                hooked = at(call.func, ast.Call(load(CALLEE), [call.func], []))
                step = assign(node, name, replaced(call, func=hooked))
            case ast.Assign([ast.Name(name)], value) if node in self.normal.headers:
                step = assign(node, name, _lazily(value))
        if any(map(_is_by_one_index, walk([step]))):
            step = _subscripting(
                step, getattr(step, "value", None) if node in self.normal.reads else None
            )
        if self._defers_text and not any(isinstance(x, CLOSURES[:-1]) for x in walk([step])):
            step = with_text_put_off(step)
        if self._reflects:
            step = with_reflection(step)
        written = self.function.usages.of(node).writes
        return definition(node, positional(node, []), [*self.function.declaring(written), step])

    def _compile(self, definitions: Sequence[ast.FunctionDef]) -> list[CodeType]:
        source = self.function.source
        body: list[ast.stmt] = [replaced(x, name=f"<{i}>") for i, x in enumerate(definitions)]
        whole = definition(source.tree, positional(source.tree, []), body)
        codes = inner_codes(source.compile(whole, [*self.locals, *self.cells, *HOOKS]))
        own = source.code
        return [code.replace(co_name=own.co_name, co_qualname=own.co_qualname) for code in codes]


_PROGRAMS = weakref.WeakKeyDictionary[CodeType, dict[tuple[str, Options], Program | str]]()


def program_of(real: FunctionType, options: Options) -> Program | str:
    """The program of a function, or why it has none."""
    # Code objects from different files compare equal.
    known, key = _PROGRAMS.setdefault(real.__code__, {}), (real.__code__.co_filename, options)
    if key not in known:
        try:
            known[key] = Program(real, options)
        except CannotOutline as refusal:
            return str(refusal)
    return known[key]
