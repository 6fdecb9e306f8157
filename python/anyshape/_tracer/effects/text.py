"""Text that is made from traced values, as in `print(f"step {t}: {loss:.3f}")`.

CPython joins the pieces of an f-string with no call that a proxy could answer. So the sandbox runs
a function that makes text from a rewritten tree, in which that line is

    print(<text>("step {}: {:.3f}".format, t, loss))

`<text>` gives a `Text`, which the plan makes into a string on each call. With no source, or for any
use but passing it on, the values are pinned as they would have been. A function written in C may
refuse a `Text`, and then the call is traced again with no rewriting.
"""

from __future__ import annotations

import ast
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodWrapperType
from typing import Any, cast, final

from anyshape._base.originals import np
from anyshape._tracer.outlining.source import CannotOutline, Definition, source_of
from anyshape._tracer.outlining.syntax import at, load, mapped
from anyshape._tracer.trace import Failure, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import AS_TEXT, TracedNumber, pinned
from anyshape._tracer.values.proxy import Proxy, real_type

TEXT = "<text>"
"""The global under which rewritten code finds `lazy_text`."""
_REWRITTEN = weakref.WeakKeyDictionary[CodeType, dict[str, CodeType]]()
"""By file, since code objects from different files compare equal."""


def _pinning(use: Any) -> Any:
    return lambda text, *args: use(text._pin(), *map(pinned, args))


@final
class Text(Proxy):
    """The string `function(*arguments)`."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: Callable[..., str], arguments: Sequence[object]) -> None:
        self.function, self.arguments = function, arguments

    def _real_type(self) -> type:
        return str

    def _pin(self, why: str = "") -> str:
        return self.function(*_leaves_mapped(partial(pinned, why=AS_TEXT), self.arguments))

    def __add__(self, other: object) -> object:
        return Text(operator.add, (self, other)) if real_type(other) is str else NotImplemented

    def __radd__(self, other: object) -> object:
        return Text(operator.add, (other, self)) if real_type(other) is str else NotImplemented

    __bool__, __len__, __hash__ = _pinning(bool), _pinning(len), _pinning(hash)
    __iter__, _text = _pinning(iter), _pinning(format)
    __eq__, __ne__, __getattr__ = map(_pinning, (operator.eq, operator.ne, getattr))
    __int__, __float__ = map(_pinning, (int, float))
    __getitem__, __contains__ = map(_pinning, (operator.getitem, operator.contains))


def _leaves_mapped(function: Callable[[object], object], value: Any) -> Any:
    if type(value) is dict:
        return {key: _leaves_mapped(function, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_leaves_mapped(function, item) for item in value)
    return function(value)


def _dummy(value: object) -> object:
    """A value of the same type. Whatever takes NaN for a float from the data takes any."""
    if type(value) is TracedArray:
        dummy = np.full((2,) * value.ndim, np.nan if value.dtype.kind == "f" else 1, value.dtype)
        return dummy[()] if value.is_scalar else dummy
    if type(value) is TracedNumber:
        return np.nan if value.kind is float else value.kind(1)
    if type(value) is Text:
        return ""
    if type(value) not in (bool, int, float, complex, str, type(None)) and not issubclass(
        type(value), np.generic | np.dtype
    ):
        raise TypeError
    return value


def _snapshot(value: object) -> object:
    return value.copy("K") if type(value) is TracedArray and not value.is_scalar else value


def _with_keywords(
    function: Callable[..., str], args: Sequence[object], kwargs: dict[str, object]
) -> str:
    return function(*args, **kwargs)


def lazy_text(function: Any, /, *args: object, **kwargs: object) -> object:
    """`function(*args, **kwargs)`, which is put off if it makes text of traced values."""
    is_method = type(function) in (BuiltinMethodType, MethodWrapperType)
    if any(function is each for each in (str, repr, format)) or (
        is_method and type(function.__self__) is str
    ):
        if function.__name__ == "join" and len(args) == 1:
            args = (list(cast(Iterable[object], args[0])),)
        leaves: list[object] = []
        _leaves_mapped(leaves.append, (args, kwargs))
        if any(issubclass(type(leaf), Proxy) for leaf in leaves) and _always_works(
            function, args, kwargs
        ):
            current().has_lazy_text = True
            return Text(
                partial(_with_keywords, function), _leaves_mapped(_snapshot, (args, kwargs))
            )
    return function(*args, **kwargs)


def _always_works(
    function: Callable[..., str], args: Sequence[object], kwargs: dict[str, object]
) -> bool:
    try:
        _with_keywords(function, *_leaves_mapped(_dummy, (args, kwargs)))
    except Exception:
        return False
    return True


def _template(node: ast.JoinedStr, values: list[ast.expr]) -> str:
    """The f-string as a template for `str.format`. Its expressions go on `values`."""
    pieces = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            values.append(part.value)
            conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
            # The spec is an argument too, so that it may hold anything.
            values += [part.format_spec] if part.format_spec else []
            pieces.append(f"{{{conversion}{':{}' if part.format_spec else ''}}}")
        elif isinstance(part, ast.Constant):
            pieces.append(str(part.value).replace("{", "{{").replace("}", "}}"))
    return "".join(pieces)


def _rewritten(node: ast.AST) -> ast.AST:
    """`node`, with each way of making text sent through `<text>`."""

    def lazily(function: ast.expr, args: list[ast.expr], keywords: list[ast.keyword]) -> ast.AST:
        call = ast.Call(load(TEXT), [function, *args], keywords)
        return at(cast(ast.expr, node), call)

    match node:
        case (
            ast.Raise() | ast.Subscript(slice=ast.JoinedStr()) | ast.match_case() | ast.arguments()
        ):
            return node
        case ast.JoinedStr():
            values: list[ast.expr] = []
            method = ast.Attribute(ast.Constant(_template(node, values)), "format", ast.Load())
            return lazily(method, [cast(ast.expr, _rewritten(value)) for value in values], [])
    match rewritten := mapped(node, _rewritten):
        case ast.BinOp(ast.Constant(str()) as left, ast.Mod(), right):
            return lazily(ast.Attribute(left, "__mod__", ast.Load()), [right], [])
        case ast.Call(
            ast.Name("str" | "repr" | "format")
            | ast.Attribute(ast.Constant(str()), "format" | "join")
        ) as call:
            return lazily(call.func, call.args, call.keywords)
    return rewritten


def with_lazy_text(function: FunctionType) -> CodeType:
    """The code of `function`, rewritten if its source can be had."""
    code = function.__code__
    known = _REWRITTEN.setdefault(code, {})
    if code.co_filename not in known:
        try:
            source = source_of(function)
        except CannotOutline:
            return code
        known[code.co_filename] = source.compile(
            cast(Definition, _rewritten(source.tree)), code.co_freevars
        )
    return known[code.co_filename]


def original_of(code: CodeType) -> CodeType:
    """The code that `with_lazy_text` has rewritten as `code`, or else `code`."""
    found = (real for real, known in _REWRITTEN.items() if known.get(code.co_filename) is code)
    return next(found, code)


def is_about_text(failure: Failure) -> bool:
    """Whether the trace may have failed only because it had a `Text` where a string was needed."""
    return failure.raises is TypeError or "a `str`" in failure.reason
