"""What no proxy would see in a function, as calls that a rewritten tree makes.

`jit` leaves such lines to Python. A derivative cannot, so it traces them like this:

    if a is b: kind = a.__class__        if <reflect>.is_same(a, b): kind = <reflect>.class_of(a)
"""

from __future__ import annotations

import ast
import operator
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, cast

from anyshape._base.originals import np
from anyshape._tracer.effects.text import with_text_put_off
from anyshape._tracer.outlining.source import CannotOutline, source_of
from anyshape._tracer.outlining.syntax import N, at, load, mapped, replaced, walk
from anyshape._tracer.sandbox.handlers import caught_classes
from anyshape._tracer.sandbox.instances import Instance, real_classes
from anyshape._tracer.sandbox.mappings import DictProxy
from anyshape._tracer.sandbox.objects import ObjectProxy, Singleton, state
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.sandbox.special import UserObject, defines
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.proxy import TracedFunction, describe, real_type

REFLECT = "<reflect>"
"""The global under which rewritten code finds `Reflection`."""
_ATTRIBUTES = {"__class__": "class_of", "__getattribute__": "getter_of"}
_OWN = (Instance, list, dict, set, bool)
"""A value of one of these types is the only proxy of its object."""
_FROM_OUTSIDE = (ObjectProxy, ListProxy, DictProxy)
_REWRITTEN = weakref.WeakKeyDictionary[CodeType, dict[tuple[str, bool], CodeType]]()


class Reflection:
    """What the rewritten tree calls."""

    caught = staticmethod(caught_classes)

    @staticmethod
    def is_same(a: Any, b: Any) -> bool:
        if a is b or (kind := real_type(a)) is not real_type(b):
            return a is b
        if issubclass(kind, type):
            return real_classes(a) is real_classes(b)
        if kind is np.ufunc and TracedFunction not in (type(a), type(b)):
            return bool(a == b)
        if type(a) in _FROM_OUTSIDE and type(b) is type(a):
            (guards, first), second = state(a), state(b)[1]
            same = guards.fetch("compared", first, False, first.label, operator.is_, second.slot)
            return bool(guards.admit(same))
        is_plain = kind is not bool or type(a) is type(b)
        if is_plain and any(type(x) in _OWN or issubclass(type(x), Singleton) for x in (a, b)):
            return False
        if type(a) is type(b) is str and a != b:
            return False
        abandon(f"whether {describe(a)} `is` another cannot be traced", "compare with `==`")

    @staticmethod
    def class_of(value: object) -> object:
        if any("__class__" in vars(base) for base in real_type(value).__mro__[:-1]):
            abandon(f"{describe(value)} has a `__class__` of its own")
        return proxy_of(type)(value)

    @staticmethod
    def getter_of(value: object) -> Callable[[str], object]:
        if not issubclass(type(value), UserObject) or defines(real_type(value), "__getattr__"):
            abandon(f"it reads the `__getattribute__` of {describe(value)}", "use `getattr`")
        return lambda name: proxy_of(getattr)(value, name)


def _rewritten(node: ast.AST) -> ast.AST:
    def through(method: str, *args: ast.expr) -> ast.expr:
        call = ast.Call(ast.Attribute(load(REFLECT), method, ast.Load()), [*args], [])
        return at(cast(ast.expr, node), call)

    if isinstance(node, ast.pattern):
        return node
    match node := mapped(node, _rewritten):
        case ast.ExceptHandler(classes, name):
            is_named = ast.Constant(name is not None)
            return replaced(node, type=through("caught", classes or ast.Constant(None), is_named))
        case ast.Compare(a, [ast.Is() | ast.IsNot() as test], [b]) if type(b) is not ast.Constant:
            same = through("is_same", a, b)
            return same if type(test) is ast.Is else at(node, ast.UnaryOp(ast.Not(), same))
        case ast.Attribute(value, name, ast.Load()) if name in _ATTRIBUTES:
            return through(_ATTRIBUTES[name], value)
    return node


def with_reflection(node: N) -> N:
    return cast(N, _rewritten(node))


def _may_swallow(tree: ast.AST) -> bool:
    """Whether a `finally` may end an exception, which no clause would have looked at."""
    last = (step for node in walk([tree]) for step in getattr(node, "finalbody", ()))
    return any(isinstance(node, ast.Return | ast.Break | ast.Continue) for node in walk(last))


def reflecting_code(function: FunctionType, *, defers_text: bool) -> CodeType | None:
    """The code of `function`, rewritten, or `None` if it cannot be."""
    code = function.__code__
    known, key = _REWRITTEN.setdefault(code, {}), (code.co_filename, defers_text)
    if key not in known:
        try:
            source = source_of(function)
        except CannotOutline:
            return None
        if _may_swallow(source.tree):
            return None
        tree = with_text_put_off(source.tree) if defers_text else source.tree
        known[key] = source.compile(with_reflection(tree), code.co_freevars)
    return known[key]
