"""The contract of a function, and that of one value for `isinstance`."""

from __future__ import annotations

import collections.abc as abc
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from anyshape import _core
from anyshape._base.contracts import errors, sharing
from anyshape._base.contracts.expectations import Expectation
from anyshape._base.contracts.reading import Namespace, expectation_of
from anyshape._base.contracts.signatures import (
    RESULT,
    annotations_of,
    signature_of,
    source_function,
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
