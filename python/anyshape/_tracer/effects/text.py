"""Text that is made from traced values, as in `print(f"step {t}: {loss:.3f}")`.

CPython joins the pieces of an f-string with no call that a proxy could answer. So the sandbox runs
a function that makes text from a rewritten tree, in which that line is

    print(<text>.joined("step ", <text>.field("", t), ": ", <text>.field("", loss, ".3f")))

That gives a `Text`, which the plan makes into a string on each call. If the function looks into the
string, or has no source, the values are pinned instead. A function written in C may refuse a
`Text`, and then the call is traced again with no rewriting.
"""

from __future__ import annotations

import ast
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType
from typing import Any, cast, final

from anyshape._base.originals import np
from anyshape._tracer.outlining.source import CannotOutline, source_of
from anyshape._tracer.outlining.syntax import N, at, load, mapped
from anyshape._tracer.sandbox.special import has_format, holds_user_object, shown
from anyshape._tracer.trace import Failure, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import AS_TEXT, TracedNumber, is_symbolic, pinned
from anyshape._tracer.values.proxy import Proxy, real_type

_FUNCTIONS, _METHODS = ("str", "repr", "format"), ("format", "join")
TEXT = "<text>"
"""The global under which rewritten code finds `TextMaker`."""
_REWRITTEN = weakref.WeakKeyDictionary[CodeType, dict[str, CodeType]]()
"""By file, since code objects from different files compare equal."""
_PLAIN = (bool, int, float, complex, str, type(None))
_TIDYING = ("center", "ljust", "lower", "lstrip", "replace", "rjust", "rstrip", "strip", "upper")
"""The methods of a `Text` that give another."""


def _pinning(use: Any) -> Any:
    return lambda text, *args: use(text._pin(), *map(pinned, args))


@final
class Text(Proxy):
    """The string `function(*arguments)`."""

    __slots__ = ("arguments", "function", "template")

    def __init__(self, function: Callable[..., str], arguments: Sequence[object]) -> None:
        self.function, self.arguments = function, arguments
        self.template: str | None = None
        """The string whose `format` is `function`, where it may be joined to others."""

    def _real_type(self) -> type:
        return str

    def _pin(self, why: str = "") -> str:
        return self.function(*_leaves_mapped(partial(pinned, why=AS_TEXT), self.arguments))

    def __add__(self, other: object) -> object:
        return TextMaker.joined(self, other) if real_type(other) is str else NotImplemented

    def __radd__(self, other: object) -> object:
        return TextMaker.joined(other, self) if real_type(other) is str else NotImplemented

    def __getattr__(self, name: str) -> Any:
        if name in _TIDYING:
            return lambda *args, **kwargs: _text(getattr(str, name), (self, *args), kwargs)
        return getattr(self._pin(), name)

    __bool__, __len__, __hash__ = _pinning(bool), _pinning(len), _pinning(hash)
    __iter__, _text = _pinning(iter), _pinning(format)
    __eq__, __ne__ = map(_pinning, (operator.eq, operator.ne))
    __int__, __float__ = map(_pinning, (int, float))
    __getitem__, __contains__ = map(_pinning, (operator.getitem, operator.contains))


def _leaves_mapped(function: Callable[[object], object], value: Any) -> Any:
    if type(value) is dict:
        return {key: _leaves_mapped(function, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_leaves_mapped(function, item) for item in value)
    return function(value)


def _worst_case(value: object) -> object:
    """The value of this type that a format is likeliest to refuse: NaN, -1 or an empty array."""
    if type(value) is TracedArray:
        worst = np.full((0,) * value.ndim, np.nan if value.dtype.kind == "f" else -1)
        return worst.astype(value.dtype)[() if value.is_scalar else ...]
    if type(value) is TracedNumber:
        return np.nan if value.kind is float else value.kind(-1)
    if type(value) is Text:
        return value.function(*_leaves_mapped(_worst_case, value.arguments))
    if not (type(value) in _PLAIN or issubclass(type(value), np.generic | np.dtype)):
        raise TypeError("its text depends on more than its value")
    return value


def _never_fails(text: Text) -> bool:
    try:
        _worst_case(text)
    except Exception:
        return False
    return True


def _snapshot(value: object) -> object:
    return value.copy("K") if type(value) is TracedArray and not value.is_scalar else value


def _with_keywords(
    function: Callable[..., str], args: Sequence[object], kwargs: dict[str, object]
) -> str:
    return function(*args, **kwargs)


def _text(
    function: Callable[..., str], args: Sequence[object], kwargs: Mapping[str, object]
) -> Text | str:
    """`function(*args, **kwargs)`, which is left to the plan if any argument is traced."""
    if kwargs:
        function, args = partial(_with_keywords, function), (args, dict(kwargs))
    leaves: list[object] = []
    _leaves_mapped(leaves.append, tuple(args))
    traced = [leaf for leaf in leaves if issubclass(type(leaf), Proxy | tuple)]
    trace = current()
    if not traced or holds_user_object(args) or not trace.journal.recipe.can_make(tuple(args)):
        return function(*args)
    text = Text(function, _leaves_mapped(_snapshot, tuple(args)))
    if not _never_fails(text):
        if all(map(is_symbolic, traced)):
            return text._pin()
        # It may raise, or it shows an object that may change. So the plan makes it right here.
        trace.journal.note()
        trace.journal.call(function, args, {}, name="anyshape.text", result=text)
    trace.has_lazy_text = True
    return text


class TextMaker:
    """What rewritten code calls in place of each way of making text."""

    @staticmethod
    def field(conversion: str, value: object, *spec: object) -> object:
        """One pair of braces in an f-string. `conversion` is `"!r"` or its like, or empty."""
        is_converted = conversion in ("!s", "!r") or not (conversion or spec or has_format(value))
        if is_converted and (own := shown(value, is_repr=conversion == "!r")) is not value:
            value, conversion = own, ""
        template = "{" + conversion + ":{}" * len(spec) + "}"
        text = _text(template.format, (value, *spec), {})
        if type(text) is Text and _never_fails(text):
            text.template = template
        return text

    @staticmethod
    def joined(*pieces: object) -> object:
        """The pieces as one string, which takes the plan a single call of `format`."""
        if Text not in map(type, pieces):
            return "".join(cast(Sequence[str], pieces))
        template, arguments = "", list[object]()
        for piece in pieces:
            if type(piece) is not Text:
                template += cast(str, piece).replace("{", "{{").replace("}", "}}")
            else:
                template += piece.template or "{}"
                arguments += piece.arguments if piece.template else [piece]
        text = Text(template.format, tuple(arguments))
        text.template = template
        return text

    @staticmethod
    def modulo(left: Any, right: object) -> object:
        return _text(left.__mod__, (right,), {}) if type(left) is str else left % right

    @staticmethod
    def call(function: Any, /, *args: object, **kwargs: object) -> object:
        """A call that is spelled as `str`, `repr`, `format` or a method of a string would be."""
        if function is str or function is repr:
            if len(args) == 1 and not kwargs:
                return TextMaker.field("!s" if function is str else "!r", args[0])
        elif type(function) is BuiltinMethodType and type(function.__self__) is str:
            if function.__name__ == "join" and len(args) == 1:
                args = (list(cast(Iterable[object], args[0])),)
            if function.__name__ in ("format", "join"):
                return _text(function, args, kwargs)
        elif function is format:
            return _text(function, args, kwargs)
        return function(*args, **kwargs)


def _rewritten(node: ast.AST) -> ast.AST:
    """`node`, with each way of making text sent through `<text>`."""

    def through(method: str, args: list[ast.expr], keywords: Sequence[ast.keyword] = ()) -> ast.AST:
        call = ast.Call(ast.Attribute(load(TEXT), method, ast.Load()), args, list(keywords))
        return at(cast(ast.expr, node), call)

    match node:
        case ast.Raise() | ast.match_case() | ast.arguments():
            return node
        case ast.Subscript(slice=ast.JoinedStr(), ctx=ast.Load()):
            # A lookup needs the real key.
            return node
    match rewritten := mapped(node, _rewritten):
        case ast.JoinedStr(pieces):
            return through("joined", pieces)
        case ast.FormattedValue(value, conversion, spec):
            how = ast.Constant(f"!{chr(conversion)}" if conversion > 0 else "")
            return through("field", [how, value, *filter(None, [spec])])
        case ast.BinOp(left, ast.Mod(), right):
            return through("modulo", [left, right])
        case ast.Call() as call if may_make_text(call):
            return through("call", [call.func, *call.args], call.keywords)
    return rewritten


def may_make_text(node: ast.AST) -> bool:
    """Whether `with_text_put_off` could change anything because of `node` itself."""
    if type(node) is ast.Call:
        return (
            getattr(node.func, "id", None) in _FUNCTIONS
            or getattr(node.func, "attr", None) in _METHODS
        )
    return type(node) in (ast.JoinedStr, ast.Mod)


def with_text_put_off(node: N) -> N:
    return cast(N, _rewritten(node))


def with_lazy_text(function: FunctionType) -> CodeType:
    """The code of `function`, rewritten if its source can be had."""
    code = function.__code__
    known = _REWRITTEN.setdefault(code, {})
    if code.co_filename not in known:
        try:
            source = source_of(function)
        except CannotOutline:
            return code
        known[code.co_filename] = source.compile(with_text_put_off(source.tree), code.co_freevars)
    return known[code.co_filename]


def original_of(code: CodeType) -> CodeType:
    """The code that `with_lazy_text` has rewritten as `code`, or else `code`."""
    found = (real for real, known in _REWRITTEN.items() if known.get(code.co_filename) is code)
    return next(found, code)


def is_about_text(failure: Failure) -> bool:
    """Whether the trace may have failed only because it had a `Text` where a string was needed."""
    return failure.raises is TypeError or "a `str`" in failure.reason
