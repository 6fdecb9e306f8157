"""Size expressions as `int64` scalars. One that overflows or divides by zero fails a check.

The bounds of each are followed, and narrowed by guards, so that most need no such check.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeGuard

from anyshape._core import Ir, SymInt
from anyshape._transforms.exporting import integers
from anyshape._transforms.exporting.net import (
    FLOAT64,
    GREATEST,
    LEAST,
    Bounds,
    Int,
    Tensor,
    check,
    net,
    tensor,
)
from anyshape._transforms.exporting.tensors import cast, maximum, minimum

Sym: TypeAlias = int | SymInt

COMPARISONS: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "eq": lambda a, b: a.equals(b),
    "ne": lambda a, b: ~a.equals(b),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}

_OPERATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    "floordiv": integers.floor_divide,
    "mod": integers.remainder,
    "min": minimum,
    "max": maximum,
}


def _bounds(name: str, a: Bounds, b: Bounds) -> Bounds:
    """Those of an operation's result, as if it could not overflow."""
    if name == "mod":
        return min(b[0], 0), max(b[1], 0)
    if name == "floordiv" and b[0] <= 0:
        largest = max(map(abs, a))
        return -largest, largest
    function = {"min": min, "max": max}.get(name) or getattr(operator, name)
    corners = [*itertools.starmap(function, itertools.product(a, b))]
    return min(corners), max(corners)


def _fits(name: str, a: Tensor, b: Tensor, result: Tensor) -> Tensor | bool:
    """Whether `result` has not wrapped around."""
    if name == "floordiv":
        return b.bounds[0] >= 0 or (a > LEAST) | ~b.equals(-1)
    if name == "mul":
        # If it has, it is a multiple of 2**64 from the true product.
        return abs(cast(a, FLOAT64) * cast(b, FLOAT64) - cast(result, FLOAT64)) < 2.0**62
    if name == "add" and a.bounds[0] >= 0:
        a, b = b, a
    is_onward = result >= a if name == "add" else result <= a
    return is_onward if b.bounds[0] >= 0 else is_onward ^ (b < 0)


class Sizes:
    """The values of the symbols of one graph or body."""

    def __init__(self) -> None:
        self._values: dict[SymInt, Int] = {}
        self._tokens: dict[SymInt, Tensor] = {}
        """For each symbol, the token of the last check that its uses must wait for."""

    def is_new(self, dim: Sym) -> TypeGuard[SymInt]:
        """Whether `dim` is a symbol that has no value yet."""
        return isinstance(dim, SymInt) and dim not in self._values and dim.symbols() == [dim]

    def define(self, symbol: SymInt, value: Int) -> None:
        known = value.value if isinstance(value, Tensor) else None
        self._values[symbol] = value if known is None else int(known)

    def __call__(self, expression: Sym) -> Int:
        value = self._evaluate(expression)
        if isinstance(expression, int) or isinstance(value, int):
            return value
        tokens = (self._tokens[symbol] for symbol in expression.symbols() if symbol in self._tokens)
        token = max(tokens, key=lambda token: token.after, default=value)
        return (value + token).within(*value.bounds) if token.after > value.after else value

    def all(self, expressions: Iterable[Sym]) -> list[Int]:
        return [*map(self, expressions)]

    def holds(self, expression: Sym, comparison: str) -> Tensor | bool:
        """Whether `expression` compares so with zero."""
        if isinstance(value := self._evaluate(expression), int):
            return bool(getattr(operator, comparison)(value, 0))
        return COMPARISONS[comparison](value, 0)

    def require(self, expression: Sym, comparison: str, text: str) -> None:
        """Checks a condition, and learns from it."""
        check(self.holds(expression, comparison), text)
        if isinstance(expression, SymInt):
            self.hold_back(expression.symbols())
            for sign in {"ge": [1], "le": [-1], "eq": [1, -1]}.get(comparison, []):
                with contextlib.suppress(OverflowError):
                    self._narrow(sign * expression)

    def hold_back(self, symbols: Iterable[SymInt] | None = None) -> None:
        """Keeps the uses of some symbols, or of all, from failing before the checks so far can."""
        if (token := net().block.token) is not None:
            self._tokens |= dict.fromkeys(self._values if symbols is None else symbols, token)

    def _narrow(self, expression: SymInt) -> None:
        """Bounds each symbol that is a term of an expression which is not negative."""
        for symbol, sign in itertools.product(expression.symbols(), (1, -1)):
            value, rest = self._values[symbol], expression - sign * symbol
            if isinstance(value, Tensor) and symbol not in rest.symbols():
                (low, high), (_, slack) = value.bounds, self._range(Ir.size_tree(rest))
                bounds = (max(low, -slack), high) if sign > 0 else (low, min(high, slack))
                self._values[symbol] = value.within(*bounds) if bounds[0] <= bounds[1] else value

    def _range(self, tree: Any) -> Bounds:
        if isinstance(tree, tuple):
            return _bounds(tree[0], self._range(tree[1]), self._range(tree[2]))
        return self._leaf(tree).bounds

    def _leaf(self, tree: Sym) -> Tensor:
        return tensor(tree if isinstance(tree, int) else self._values[tree])

    def _evaluate(self, expression: Sym) -> Int:
        if isinstance(expression, int):
            return expression
        values = {symbol: self._values[symbol] for symbol in expression.symbols()}
        known = {symbol: x for symbol, x in values.items() if isinstance(x, int)}
        if len(known) == len(values):
            # If it has no value, a run fails when it gets here.
            with contextlib.suppress(ArithmeticError, ValueError):
                return expression.evaluate(known)
        return self._compute(Ir.size_tree(expression), expression)

    def _compute(self, tree: Any, whole: SymInt) -> Tensor:
        if not isinstance(tree, tuple):
            return self._leaf(tree)
        name, (a, b) = tree[0], (self._compute(operand, whole) for operand in tree[1:])
        if name in ("floordiv", "mod") and b.bounds[0] <= 0 <= b.bounds[1]:
            check(b > 0 if b.bounds[0] == 0 else ~b.equals(0), f"{whole} does not divide by zero")
            b = b.within(1, max(b.bounds[1], 1)) if b.bounds[0] == 0 else b
        result, (low, high) = _OPERATIONS[name](a, b), _bounds(name, a.bounds, b.bounds)
        if low < LEAST or high > GREATEST:
            check(_fits(name, a, b, result), f"{whole} has 64 bits")
        return result.within(max(low, LEAST), min(high, GREATEST))
