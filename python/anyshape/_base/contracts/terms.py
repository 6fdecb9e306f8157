"""The annotations of a function, as the contract that Rust holds it to."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from anyshape import _core
from anyshape._base.contracts import errors
from anyshape._base.contracts.expectation import Expectation, arguments_in
from anyshape._base.contracts.reading import Scope, expectation_of
from anyshape._base.contracts.signatures import (
    RESULT,
    annotations_of,
    signature_of,
    source_function,
)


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
        self.scope = Scope(getattr(self.origin, "__globals__", {}), local)
        """What the quoted annotations name."""
        self.expectations: dict[str, Expectation] = {}
        """One for each annotation, whether or not it mentions an array."""
        for name, annotation in annotations_of(self.signature).items():
            try:
                self.expectations[name] = self._source(name, annotation)
            except Exception as error:
                error.add_note(f"in the annotation of {errors.subject([name])} of {self.name}")
                raise
        if inspect.iscoroutinefunction(self.origin):
            self.expectations.pop(RESULT, None)

    def _source(self, name: str, annotation: Any) -> Expectation:
        each = expectation_of(annotation, self.scope)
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
