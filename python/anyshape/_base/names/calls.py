"""Running a NumPy function on named arrays, under its rule for names.

A rule takes a `Call`. It reads the names of the arguments, replaces any axis that is given by name
with its position, and returns the names of the result. That of a reduction is roughly

    def reduced(call):
        names = call.names()  # of the first argument: ("N", "C")
        return names.without(call.axes(names))  # for axis="C", NumPy now gets axis=1

The rule runs before the function, so a call that it refuses writes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from anyshape._base.names.operands import (
    is_single,
    listed,
    named_among,
    names_of,
    refuse_xarray,
    stripped,
    with_names,
)
from anyshape._core import DimNames, WithNames

Outcome: TypeAlias = DimNames | list[DimNames] | None
"""The names of every result, those of each, or `None` if results are to stay as NumPy has them."""
Rule: TypeAlias = Callable[["Call"], Outcome]


class NameRule(NamedTuple):
    """A function's rule for names, and the parameters by which the rule finds its arguments."""

    path: str
    """The function, as messages call it."""
    rule: Rule | None
    positional: tuple[str, ...] = ()
    defaults: Mapping[str, object] = {}


class Call:
    """The arguments of one call, by the name or the position of their parameters.

    `example` is any named array among them, which tells whether the call is real or traced.
    """

    __slots__ = ("_example", "_rule", "_values", "args", "kwargs")

    def __init__(
        self, rule: NameRule, example: WithNames, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self._rule, self._example = rule, example
        self.args, self.kwargs = list(args), dict(kwargs)
        self._values = {**rule.defaults, **kwargs}
        self._values.update(zip(rule.positional, args, strict=False))

    def __getitem__(self, parameter: str | int) -> Any:
        """The argument, its default, or else `None`."""
        name = parameter if isinstance(parameter, str) else self._rule.positional[parameter]
        return self._values.get(name)

    def __setitem__(self, parameter: str | int, value: object) -> None:
        positional = self._rule.positional
        name = parameter if isinstance(parameter, str) else positional[parameter]
        self._values[name] = value
        if name in self.kwargs:
            self.kwargs[name] = value
        elif name in positional[: len(self.args)]:
            self.args[positional.index(name)] = value

    def names_of(self, value: object) -> DimNames:
        return names_of(value, self._example._array)

    def names(self, parameter: str | int = 0) -> DimNames:
        """The names of an argument, by default the first."""
        return self.names_of(self[parameter])

    def axis(self, names: DimNames, parameter: str = "axis") -> int:
        """The position among `names` that an argument points at, which NumPy gets in its place."""
        self[parameter] = axis = names.axis(self[parameter])
        return axis

    def axes(self, names: DimNames, parameter: str = "axis") -> list[int]:
        """As `axis`, for an argument that may list several, or be `None` for all."""
        if (dims := self[parameter]) is None:
            return list(range(len(names)))
        if is_single(dims):
            return [self.axis(names, parameter)]
        axes = names.axes(listed(dims))
        self[parameter] = tuple(axes)
        return axes

    def refuse(self, form: str = "") -> NoReturn:
        """Raises because the function has no rule, or none for this `form` of call."""
        raise TypeError(
            f"`{self._rule.path}` has no rule for the names of dimensions{form and ' ' + form}\n"
            "help: drop the names with `np.asarray(x)`, and name the result with `named`"
        )

    def run(self, function: Callable[..., Any]) -> Any:
        """What `function` gives for the plain arguments, with the names that the rule gives."""
        if "dim" in self.kwargs or "keepdim" in self.kwargs:
            raise TypeError("NumPy's keywords are `axis` and `keepdims`, not `dim` and `keepdim`")
        names = (self._rule.rule or _only_wildcards)(self)
        out = self._values.get("out")
        outs = () if out is None else out if type(out) is tuple else (out,)
        for out in outs:
            if isinstance(out, WithNames) and isinstance(names, DimNames):
                names = out._names.broadcast(names)
        for value in self.args:
            refuse_xarray(value)
        keywords = self.kwargs and {name: stripped(value) for name, value in self.kwargs.items()}
        result = function(*map(stripped, self.args), **keywords)
        if names is None:
            return result
        if not isinstance(result, (tuple, list)):
            return self._result(result, names, outs)
        each = names if isinstance(names, list) else [names] * len(result)
        parts = [self._result(*pair, outs) for pair in zip(result, each, strict=True)]
        return getattr(type(result), "_make", type(result))(parts)

    def _result(self, result: object, names: Any, outs: tuple[Any, ...]) -> Any:
        for out in outs:
            if result is out or (result is stripped(out) and names == out._names):
                return out
        return with_names(type(self._example), result, names)


def _only_wildcards(call: Call) -> None:
    """The default rule: the function may run only if there is no name to lose."""
    if any(x._names.meta() is not None for x in named_among([*call.args, *call.kwargs.values()])):
        call.refuse()
