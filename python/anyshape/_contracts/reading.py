"""Reading the annotations of a function into the contract that Rust holds it to.

Only an annotation that mentions an array is checked, and only as deep as the arrays lie.
"""

from __future__ import annotations

import builtins
import collections.abc as abc
import functools
import inspect
import logging
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from anyshape import _core
from anyshape._contracts import errors, families
from anyshape._contracts.annotations import (
    ArrayAnnotation,
    Family,
    Unknown,
    UnknownFamily,
    is_union,
    unaliased,
)
from anyshape._contracts.annotations import family as make_family

RESULT = "return"
_DEEPEST = 12
"""How far an annotation is followed, since an alias may name itself."""
_WIDER = {float: (float, int, np.floating), complex: (complex, float, int), int: (int, np.integer)}
"""What else a number's annotation lets through."""
_FORMS = ("Annotated", "Optional", "Union", "Sequence", "Mapping", "List", "Tuple", "Dict")
_CONTAINERS = {name: getattr(typing, name) for name in _FORMS}


@dataclass(frozen=True)
class Expectation:
    """What an annotation asks of a value, as `_core.Contract` takes it."""

    form: Literal["instance", "array", "union", "tuple", "items", "values"]
    annotation: Any
    classes: tuple[type, ...] = (object,)
    parts: tuple[Expectation, ...] = ()
    pattern: _core.ArrayPattern | None = None

    def patterns(self) -> Iterator[tuple[ArrayAnnotation, _core.ArrayPattern]]:
        if self.pattern:
            yield self.annotation, self.pattern
        for part in self.parts:
            yield from part.patterns()

    @property
    def has_arrays(self) -> bool:
        return isinstance(self.annotation, ArrayAnnotation) or any(
            part.has_arrays for part in self.parts
        )


class _Scope(dict[str, Any]):
    """The names that a quoted annotation sees. One imported only for type checkers is `Unknown`."""

    def __init__(self, outer: Mapping[str, Any], local: Mapping[str, Any]) -> None:
        super().__init__(local)
        self.outer = outer

    def __missing__(self, name: str) -> Any:
        # Linters move `Sequence` and its like under `TYPE_CHECKING`, and arrays may lie in them.
        for namespace in (self.outer, vars(builtins), _CONTAINERS):
            if name in namespace:
                return self.setdefault(name, namespace[name])
        if name in families.__all__:
            raise NameError(f"`{name}` must be imported at run time, not under `TYPE_CHECKING`")
        logging.getLogger("anyshape").info("`%s` in an annotation is not defined", name)
        return Unknown()


def _array(annotation: ArrayAnnotation) -> Expectation:
    pattern = _core.ArrayPattern(annotation.family.dtypes, annotation.shape)
    array = Expectation("array", annotation, annotation.arrays, pattern=pattern)
    if not annotation.numbers:
        return array
    numbers = [Expectation("instance", number, (number,)) for number in annotation.numbers]
    return Expectation("union", annotation, parts=(*[array] * bool(annotation.arrays), *numbers))


def _from_jaxtyping(annotation: Any) -> ArrayAnnotation:
    """Our form of an annotation that was made by jaxtyping."""
    name, dtypes = annotation.dtype.__name__, annotation.dtypes
    ours = getattr(families, name, None) if dtypes == annotation.dtype.dtypes else None
    ours = ours or make_family(name, *map(str, dtypes))
    return ours[annotation.array_type, annotation.dim_str]


def _instance(annotation: Any) -> Expectation:
    """A value that is no array. It is checked only where it tells the members of a union apart."""
    kind = typing.get_origin(annotation) or annotation
    if kind is Literal:
        return Expectation("instance", annotation, tuple(map(type, typing.get_args(annotation))))
    try:
        issubclass(object, kind)
    except TypeError:
        kind = object
    return Expectation("instance", annotation, _WIDER.get(kind, (object if kind is Any else kind,)))


def _unchecked(part: Expectation) -> Expectation:
    return part if part.has_arrays else Expectation("instance", part.annotation)


def _evaluated(text: str, scope: Mapping[str, Any]) -> Any:
    """The value of a quoted annotation. One that is none of our business need not have any."""
    try:
        return eval(text.strip(), {}, scope)
    except UnknownFamily:
        raise NameError(
            f"`{text}` has a shape, but its family is not defined"
            "\nhelp: check the spelling, and import it at run time, not under `TYPE_CHECKING`"
        ) from None
    except Exception:
        if set(re.findall(r"(\w+)\[", text)).isdisjoint(families.__all__):
            return Any
        raise


def expectation_of(annotation: Any, scope: Mapping[str, Any], depth: int = 0) -> Expectation:
    """What `annotation` asks. Any quoted part of it is evaluated in `scope`."""
    if depth == _DEEPEST:
        return _instance(Any)
    read = functools.partial(expectation_of, scope=scope, depth=depth + 1)
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return read(_evaluated(annotation, scope))
    annotation = unaliased(type(None) if annotation is None else annotation)
    if isinstance(annotation, Family):
        raise TypeError(f"{annotation!r} needs a class and a shape, as in {annotation._example()}")
    if type(annotation).__module__.startswith("jaxtyping") and hasattr(annotation, "dim_str"):
        annotation = _from_jaxtyping(annotation)
    if isinstance(annotation, ArrayAnnotation):
        return _array(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if is_union(annotation):
        return Expectation("union", annotation, parts=tuple(map(read, arguments)))
    if not (isinstance(origin, type) and issubclass(origin, abc.Collection) and arguments):
        return _instance(annotation)
    form: Any = "items"
    if issubclass(origin, abc.Mapping):
        form, arguments = "values", arguments[-1:]
    elif origin is tuple and arguments[-1] is not Ellipsis:
        form = "tuple"
    elif issubclass(origin, abc.Sequence):
        arguments = arguments[:1]
    else:
        return _instance(annotation)
    parts = tuple(_unchecked(read(argument)) for argument in arguments)
    if not any(part.has_arrays for part in parts):
        return _instance(annotation)
    return Expectation(form, annotation, (origin,), parts)


def _operands(text: str, parameters: list[str]) -> tuple[list[int], Callable[..., Any] | None]:
    """The positions of the parameters that an `{argument}` names, and its function of them."""
    source = text[1:-1]
    if source in parameters:
        return [parameters.index(source)], None
    try:
        names = compile(source, "<shape>", "eval").co_names
    except SyntaxError:
        raise ValueError(f"`{text}` is not a Python expression") from None
    used = [name for name in names if name in parameters]
    if not used:
        raise ValueError(f"`{text}` names no parameter; they are: {', '.join(parameters)}")
    return list(map(parameters.index, used)), eval(f"lambda {', '.join(used)}: {source}", {})


class Terms:
    """The annotations of one function, read.

    `local` has what quoted annotations may need from the scope in which it was defined.
    """

    def __init__(self, function: Callable[..., Any], local: Mapping[str, Any]) -> None:
        self.signature = signature_of(function)
        self.origin = source_function(function)
        self.name: str = getattr(self.origin, "__qualname__", type(function).__name__)
        self.scope = _Scope(getattr(self.origin, "__globals__", {}), local)
        """What the quoted annotations name."""
        self.expectations: dict[str, Expectation] = {}
        """One for each annotation, whether or not it mentions an array."""
        for name, annotation in annotations_of(self.signature).items():
            try:
                self.expectations[name] = self._read(name, annotation)
            except Exception as error:
                error.add_note(f"in the annotation of {errors.subject([name])} of {self.name}")
                raise
        if inspect.iscoroutinefunction(self.origin):
            self.expectations.pop(RESULT, None)

    def _read(self, name: str, annotation: Any) -> Expectation:
        each, parameter = (
            expectation_of(annotation, self.scope),
            self.signature.parameters.get(name),
        )
        if parameter is None:
            return each
        if parameter.kind is parameter.VAR_POSITIONAL:
            return Expectation("items", each.annotation, (tuple,), (each,))
        if parameter.kind is parameter.VAR_KEYWORD:
            return Expectation("values", each.annotation, (dict,), (each,))
        if parameter.default is None and each.has_arrays:
            return Expectation("union", each.annotation, parts=(each, _instance(type(None))))
        return each

    @property
    def checks(self) -> dict[str, Expectation]:
        return {name: each for name, each in self.expectations.items() if each.has_arrays}

    def contract(self, complain: Callable[..., Exception] | None = None) -> _core.Contract:
        """The contract. `complain` takes the fields of a `Breach`, and gives what to raise."""
        checks, parameters = self.checks, self.signature.parameters
        code = getattr(self.origin, "__code__", None)
        return _core.Contract(
            [(p.name, p.kind, p.default, checks.get(p.name)) for p in parameters.values()],
            checks.get(RESULT),
            [(text, *_operands(text, list(parameters))) for text in arguments_in(checks)],
            complain or functools.partial(errors.contract_error, self.name, code),
        )


def arguments_in(checks: Mapping[str, Expectation]) -> list[str]:
    """The `{arguments}` in the shapes. Any other name in a formula must be that of some axis."""
    axes = [
        (annotation, *axis)
        for check in checks.values()
        for annotation, pattern in check.patterns()
        for axis in pattern.axes()
    ]
    bound = {name for _, name, _, is_run, _ in axes if not is_run}
    arguments: dict[str, None] = {}
    for annotation, _, formula, _, _ in axes:
        for symbol in map(str, () if formula is None else formula.symbols()):
            if symbol.startswith("{"):
                arguments[symbol] = None
            elif symbol not in bound:
                raise ValueError(
                    f"`{formula}` in {annotation!r} has no value, since no axis is `{symbol}` alone"
                    f"\nhelp: for the value of an argument, write `{{{symbol}}}`"
                )
    return list(arguments)


def contract_of_value(annotation: ArrayAnnotation) -> _core.Contract:
    """The contract by which `isinstance` goes: that of a function of one argument."""
    check = _array(annotation)
    if arguments := arguments_in({"value": check}):
        raise ValueError(f"`{arguments[0]}` has a value only in the signature of a function")
    return _core.Contract([("value", 0, None, check)], None, [], TypeError)


def source_function(function: Any) -> Any:
    """The function whose source has the annotations: behind decorators, methods and partials."""
    function = inspect.unwrap(function)
    if isinstance(function, types.MethodType):
        return source_function(function.__func__)
    if isinstance(function, functools.partial):
        return source_function(function.func)
    call = inspect.getattr_static(type(function), "__call__", None)
    return (
        source_function(call)
        if hasattr(call, "__wrapped__") or inspect.isfunction(call)
        else function
    )


def local_names(function: Callable[..., Any], frame: types.FrameType | None) -> dict[str, Any]:
    """What quoted annotations name in the scopes around the function, if `frame` runs in those."""
    quoted = " ".join(map(repr, quoted_annotations(function)))
    words, origin = set(re.findall(r"\w+", quoted)), source_function(function)
    found: dict[str, Any] = {}
    while words and frame is not None:
        if getattr(origin, "__qualname__", "").startswith(f"{frame.f_code.co_qualname}."):
            found = {word: frame.f_locals[word] for word in words & set(frame.f_locals)} | found
        frame = frame.f_back
    return found


def quoted_annotations(function: Callable[..., Any]) -> list[object]:
    """The annotations that are text, or have some. Ours print with no single quote."""
    return [each for each in annotations_of(signature_of(function)).values() if "'" in repr(each)]


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def annotations_of(signature: inspect.Signature) -> dict[str, Any]:
    found = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    found[RESULT] = signature.return_annotation
    return {name: each for name, each in found.items() if each is not signature.empty}
