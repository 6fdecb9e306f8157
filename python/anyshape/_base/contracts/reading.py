"""Reading the annotations of a function into the contract that Rust checks.

Each annotation becomes a tree of `Expectation`s. Only one that mentions an array is checked, and
only as deep as the arrays lie: of `tuple[Float[np.ndarray, "n"], str]`, the length and the array.
"""

from __future__ import annotations

import builtins
import collections.abc as abc
import functools
import inspect
import itertools
import re
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal

import numpy as np

from anyshape import _core
from anyshape._base.contracts import errors, sharing, trees
from anyshape._base.contracts.annotations import (
    FAMILIES,
    ArrayAnnotation,
    Family,
    Unknown,
    UnknownFamily,
    is_union,
    listed_family,
    unaliased,
)
from anyshape._base.contracts.signatures import (
    RESULT,
    annotations_of,
    signature_of,
    source_function,
)

Form = Literal["instance", "array", "union", "tuple", "items", "values", "parts"]


@dataclass(frozen=True)
class Expectation:
    """One node of a tree with the structure of the annotation."""

    form: Form
    annotation: object
    classes: tuple[type, ...] = (object,)
    parts: tuple[Expectation, ...] = ()
    pattern: _core.ArrayPattern | None = None
    is_of_array: bool = False
    """Whether it comes from an `ArrayAnnotation`. One that allows a number too is a union."""
    split: trees.Split | None = None
    """What finds the parts, if the form is `parts`."""
    structure: str | None = None
    """That of a tree, if it is named."""

    def is_outline_of(self, value: Any, type_of: trees.TypeOf) -> bool:
        """Whether the classes of `value` and of its parts fit. A tree stops at such a value."""
        if self.form == "union":
            return any(part.is_outline_of(value, type_of) for part in self.parts)
        if self.classes == (object,):
            return self.form == "parts" or (self.form == "array" and hasattr(value, "shape"))
        if not issubclass(type_of(value), self.classes):
            return False
        if self.form not in ("tuple", "items", "values"):
            return True
        items = value.values() if self.form == "values" else value
        pairs = zip(itertools.cycle(self.parts), items)
        return (self.form != "tuple" or len(value) == len(self.parts)) and all(
            part.is_outline_of(item, type_of) for part, item in pairs if part.has_arrays
        )

    def require_trees_for_leaves(self) -> None:
        """Refuses a `?name` that is in no tree with a named structure."""
        for name, *_ in self.pattern.axes() if self.pattern else ():
            if name and name.startswith("?"):
                raise ValueError(
                    f"`{name}` in {self.annotation!r} is a size for each leaf of a tree"
                    '\nhelp: put it in a tree whose structure has a name, as in `PyTree[..., "T"]`'
                )
        for part in () if self.structure else self.parts:
            part.require_trees_for_leaves()

    def patterns(self) -> Iterator[tuple[object, _core.ArrayPattern]]:
        if self.pattern:
            yield self.annotation, self.pattern
        for part in self.parts:
            yield from part.patterns()

    @property
    def has_arrays(self) -> bool:
        return (
            self.is_of_array or bool(self.structure) or any(part.has_arrays for part in self.parts)
        )


def _of_array(annotation: ArrayAnnotation) -> Expectation:
    pattern = annotation._family._pattern(annotation._shape)
    array = Expectation("array", annotation, annotation._arrays, pattern=pattern, is_of_array=True)
    if not annotation._numbers:
        return array
    numbers = [Expectation("instance", number, (number,)) for number in annotation._numbers]
    parts = (*[array] * bool(annotation._arrays), *numbers)
    return Expectation("union", annotation, parts=parts, is_of_array=True)


def arguments_in(checks: Mapping[str, Expectation]) -> list[str]:
    """The `{arguments}` in the shapes. Any other name in a formula must be that of some axis."""
    axes = [
        (annotation, *axis)
        for check in checks.values()
        for annotation, pattern in check.patterns()
        for axis in pattern.axes()
    ]
    bound = {name for _, name, _, is_run, _ in axes if not is_run}
    for check in checks.values():
        check.require_trees_for_leaves()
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


@functools.lru_cache(maxsize=1024)
def contract_of_value(annotation: type) -> _core.Contract:
    """The contract that `isinstance` checks: that of a function of one argument."""
    check = expectation_of(annotation, Namespace({}, {}))
    if arguments := arguments_in({"value": check}):
        raise ValueError(f"`{arguments[0]}` has a value only in the signature of a function")
    return _core.Contract([("value", 0, None, check)], None, [], TypeError)


def is_instance(value: object, annotation: type) -> bool:
    """What the `__instancecheck__` of an annotation calls."""
    if (call := sharing.CURRENT.get(None)) and call.is_asked_from_body(2):
        return call.accepts(value, annotation)
    return contract_of_value(annotation).accepts((value,))


_DEEPEST = 12
"""How far an annotation is followed, since an alias may name itself."""
_WIDER = {float: (float, int, np.floating), complex: (complex, float, int), int: (int, np.integer)}
"""The classes that the annotation of a number accepts."""
_FORMS = ("Annotated", "Optional", "Union", "Sequence", "Mapping", "List", "Tuple", "Dict")
_CONTAINERS = {name: getattr(typing, name) for name in _FORMS}


class Namespace(dict[str, object]):
    """The names that a quoted annotation sees. One imported only for type checkers is `Unknown`."""

    def __init__(self, outer: Mapping[str, object], local: Mapping[str, object]) -> None:
        super().__init__(local)
        self.outer = outer

    def __missing__(self, name: str) -> object:
        # Linters move `Sequence` and its like under `TYPE_CHECKING`, and arrays may lie in them.
        for namespace in (self.outer, vars(builtins), _CONTAINERS):
            if name in namespace:
                return self.setdefault(name, namespace[name])
        if name in FAMILIES:
            raise NameError(f"`{name}` must be imported at run time, not under `TYPE_CHECKING`")
        if logging := sys.modules.get("logging"):
            logging.getLogger("anyshape").info("`%s` in an annotation is not defined", name)
        return Unknown()


def _from_jaxtyping(annotation: Any) -> ArrayAnnotation:
    """Our form of an annotation that was made by jaxtyping."""
    name, dtypes = annotation.dtype.__name__, annotation.dtypes
    is_standard = dtypes == getattr(getattr(sys.modules["jaxtyping"], name, None), "dtypes", None)
    ours = FAMILIES[name] if is_standard and name in FAMILIES else listed_family(name, dtypes)
    return ours[annotation.array_type, annotation.dim_str]


def _of_tree(annotation: Any, leaf: Expectation) -> Expectation:
    split = functools.partial(trees.split_tree, annotation.structure, leaf.is_outline_of)
    parts = (_unchecked(leaf),)
    return Expectation(
        "parts", annotation, parts=parts, split=split, structure=annotation.structure
    )


def _of_record(kind: type, depth: int) -> Expectation:
    """A dataclass, a named tuple or a `TypedDict`, with those of its fields that have arrays."""
    is_dict, checks = typing.is_typeddict(kind), {}
    for owner in reversed(kind.__mro__):
        module = sys.modules.get(owner.__module__)
        scope = Namespace(vars(module) if module else {}, {kind.__name__: kind})
        for name, annotation in inspect.get_annotations(owner).items():
            if typing.get_origin(annotation) in (typing.Required, typing.NotRequired):
                (annotation,) = typing.get_args(annotation)
            checks[name] = expectation_of(annotation, scope, depth + 3, has_fields=True)
    if not (checks := {name: each for name, each in checks.items() if each.has_arrays}):
        return _instance(kind)
    keys = [name if is_dict else trees.Attribute(name) for name in checks]
    split = functools.partial(trees.split_record, keys)
    return Expectation(
        "parts", kind, (dict if is_dict else kind,), (*checks.values(),), split=split
    )


def _is_record(kind: object) -> bool:
    has_fields = is_dataclass(kind) or typing.is_typeddict(kind) or hasattr(kind, "_field_defaults")
    return isinstance(kind, type) and has_fields


def _instance(annotation: object) -> Expectation:
    """A value that is no array. It is checked only where it tells the members of a union apart."""
    kind: Any = typing.get_origin(annotation) or annotation
    if kind is Literal:
        return Expectation("instance", annotation, tuple(map(type, typing.get_args(annotation))))
    try:
        issubclass(object, kind)
    except TypeError:
        kind = object
    return Expectation("instance", annotation, _WIDER.get(kind, (object if kind is Any else kind,)))


def _unchecked(part: Expectation) -> Expectation:
    return part if part.has_arrays else Expectation("instance", part.annotation)


def _evaluated(text: str, scope: Mapping[str, object]) -> object:
    """The value of a quoted annotation. An error in one that names no family is ignored."""
    try:
        return eval(text.strip(), {}, scope)
    except UnknownFamily:
        raise NameError(
            f"`{text}` has a shape, but its family is not defined"
            "\nhelp: check the spelling, and import it at run time, not under `TYPE_CHECKING`"
        ) from None
    except Exception:
        if set(re.findall(r"(\w+)\[", text)).isdisjoint(FAMILIES):
            return Any
        raise


def expectation_of(
    annotation: object, scope: Mapping[str, object], depth: int = 0, *, has_fields: bool = False
) -> Expectation:
    """What `annotation` asks, of the fields of records too if `has_fields`.

    Any quoted part of it is evaluated in `scope`.
    """
    if depth >= _DEEPEST:
        return _instance(Any)
    read = functools.partial(expectation_of, scope=scope, depth=depth + 1, has_fields=has_fields)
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
        return _of_array(annotation)
    if isinstance(annotation, type) and hasattr(annotation, "leaftype"):
        return _of_tree(annotation, read(annotation.leaftype))
    if has_fields and _is_record(record := typing.get_origin(annotation) or annotation):
        return _of_record(typing.cast(type, record), depth)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if is_union(annotation):
        return Expectation("union", annotation, parts=tuple(map(read, arguments)))
    if not (isinstance(origin, type) and issubclass(origin, abc.Collection) and arguments):
        return _instance(annotation)
    form: Form = "items"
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
    """For a size such as `{k + 1}`: the positions of its parameters, and its function of them."""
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


class AnnotatedSignature:
    """The signature of a function, with the `Expectation` of each annotation.

    `local` has what quoted annotations may need from the scope in which the function was defined.
    """

    def __init__(
        self, function: Callable[..., Any], local: Mapping[str, object], has_fields: bool = False
    ) -> None:
        self.signature, self._has_fields = signature_of(function), has_fields
        self.origin = source_function(function)
        self.name: str = getattr(self.origin, "__qualname__", type(function).__name__)
        self.scope = Namespace(getattr(self.origin, "__globals__", {}), local)
        """What the quoted annotations name."""
        self.expectations: dict[str, Expectation] = {}
        """One for each annotation, whether or not it mentions an array."""
        for name, annotation in annotations_of(self.signature).items():
            try:
                self.expectations[name] = self._read(name, annotation)
            except Exception as error:
                error.add_note(f"in the annotation of {errors.path_text([name])} of {self.name}")
                raise
        if inspect.iscoroutinefunction(self.origin):
            self.expectations.pop(RESULT, None)

    def _read(self, name: str, annotation: object) -> Expectation:
        each = expectation_of(annotation, self.scope, has_fields=self._has_fields)
        parameter = self.signature.parameters.get(name)
        if parameter is None:
            return each
        if parameter.kind is parameter.VAR_POSITIONAL:
            return Expectation("items", each.annotation, (tuple,), (each,))
        if parameter.kind is parameter.VAR_KEYWORD:
            return Expectation("values", each.annotation, (dict,), (each,))
        if parameter.default is None and each.has_arrays:
            return Expectation("union", each.annotation, parts=(each, expectation_of(None, {})))
        return each

    @property
    def checks(self) -> dict[str, Expectation]:
        """The expectations that mention an array."""
        return {name: each for name, each in self.expectations.items() if each.has_arrays}

    def contract(
        self,
        make_error: Callable[..., Exception] | None = None,
        *,
        extra: abc.Sequence[object] = (),
    ) -> _core.Contract:
        """The contract. `make_error` takes the fields of a `Violation`, and gives what to raise.

        `extra` are the annotations of more values, which are passed under `sharing.extra_name`.
        """
        more = {sharing.extra_name(i): expectation_of(x, self.scope) for i, x in enumerate(extra)}
        checks, parameters = self.checks | more, self.signature.parameters
        fields = [(p.name, p.kind, p.default, checks.get(p.name)) for p in parameters.values()]
        fields += [(name, inspect.Parameter.KEYWORD_ONLY, None, x) for name, x in more.items()]
        code = getattr(self.origin, "__code__", None)
        return _core.Contract(
            fields,
            checks.get(RESULT),
            [(text, *_operands(text, list(parameters))) for text in arguments_in(checks)],
            make_error or functools.partial(errors.contract_error, self.name, code),
        )
