"""The arguments of `verify`: the function, its `given` values, and the conditions of `assuming`."""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from anyshape._base.contracts.functions import AnnotatedSignature
from anyshape._base.contracts.signatures import local_names
from anyshape._base.errors import TraceError
from anyshape._core import Dispatcher
from anyshape._transforms.checked import CheckedFunction


class Target:
    """The function to verify, out of its decorators, and the values of its fixed parameters."""

    def __init__(
        self, function: Any, given: Mapping[str, object], caller: types.FrameType | None
    ) -> None:
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"verify takes a function, not a `{type(function).__name__}`")
        if not isinstance(given, Mapping):
            raise TypeError(f"`given` maps the names of parameters to values, and is {given!r}")
        receivers, has_fields = [], False
        local = local_names(function, caller)
        while True:
            if isinstance(function, CheckedFunction):
                if function._options.shares_names:
                    raise TraceError(
                        f"{function.__qualname__} cannot be verified because of the names"
                        " that it shares with `isinstance`"
                    )
                has_fields |= function._options.fields
                local, function = local | function._local, function._function
            elif isinstance(function, Dispatcher):
                function = function._function
            elif isinstance(function, types.MethodType):
                receivers.append(function.__self__)
                function = function.__func__
            elif inspect.ismethod(function.__call__) and not hasattr(function, "__wrapped__"):
                function = function.__call__
            else:
                break
        self.function: Callable[..., Any] = function
        self.annotated = AnnotatedSignature(function, local, has_fields)
        self._contract = self.annotated.contract()
        parameters = self.annotated.signature.parameters
        self.given = {**dict(zip(parameters, reversed(receivers), strict=False)), **given}
        if unknown := self.given.keys() - parameters.keys():
            names = ", ".join(parameters)
            raise ValueError(f"`given` names {min(unknown)!r}, but the parameters are: {names}")

    def checked(self, /, *args: object, **kwargs: object) -> object:
        """Calls the function under its contract, which `no_type_check` does not turn off here."""
        return self._contract.run(self.function, args, kwargs)

    def bind(self, arguments: dict[str, object]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self.annotated.signature, arguments)


def _comparisons(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.BoolOp(ast.And(), parts) | ast.Tuple(parts):
            for part in parts:
                yield from _comparisons(part)
        case ast.Compare(first, ops, others):
            for left, op, right in zip([first, *others], ops, others, strict=False):
                yield ast.unparse(ast.Compare(left, [op], [right]))
        case _:
            yield ast.unparse(node)


def conditions_in(assuming: object) -> list[str]:
    """One text for each comparison. They may be joined by `and`, by commas, or as `1 < n < 9`."""
    if not isinstance(assuming, str):
        if not isinstance(assuming, Iterable):
            raise TypeError(f'`assuming` takes conditions such as "n >= 2", not {assuming!r}')
        return [condition for text in assuming for condition in conditions_in(text)]
    try:
        return list(_comparisons(ast.parse(assuming.strip(), mode="eval").body))
    except SyntaxError:
        # Our own parser says better what is wrong with it.
        return [assuming]
