"""Errors and warnings: `np.errstate`, which marks the nodes traced in it, and checks on data."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.host import raise_if, warn_if
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.demands import CHECKED
from anyshape._tracer.effects.sites import FLAGS
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.proxy import TracedFunction


class ErrorState:
    """The traced `np.errstate`. Lowerings use it too, where NumPy would give no warning."""

    def __init__(
        self,
        *,
        all: str | None = None,
        divide: str | None = None,
        over: str | None = None,
        under: str | None = None,
        invalid: str | None = None,
    ) -> None:
        given = zip(FLAGS.values(), (divide, over, under, invalid), strict=True)
        self._modes = {bit: mode or all for bit, mode in given if mode or all}
        if set(self._modes.values()) - {"ignore", "warn"}:
            abandon(
                "`np.errstate` asks for more than a warning",
                "check the result with `np.isfinite` outside the function",
            )

    def __enter__(self) -> None:
        trace = current()
        self._outer = ignore, warn = trace.error_state
        for bit, mode in self._modes.items():
            ignore, warn = (
                (ignore | bit, warn & ~bit) if mode == "ignore" else (ignore & ~bit, warn | bit)
            )
        trace.error_state = ignore, warn

    def __exit__(self, *exception: object) -> None:
        current().error_state = self._outer


DECORATED = np.errstate()(len).__code__
"""The code of each function that `np.errstate` has decorated."""


def decorated(guards: GuardBuilder, source: Source) -> Callable[..., Any]:
    """The traced form of such a function. NumPy keeps the modes in private attributes."""
    cells = {
        name: guards.fetch("cell", source, cell.cell_contents, source.label, number=i)
        for i, (name, cell) in enumerate(
            zip(DECORATED.co_freevars, source.value.__closure__, strict=True)
        )
    }
    if cells.keys() != {"func", "self"}:
        abandon("this version of `np.errstate` is not known as a decorator", "use it in a `with`")
    modes = {name: attribute(guards, cells["self"], f"_{name}") for name in ("all", *FLAGS)}
    function = guards.admit(cells["func"])

    def call(*args: object, **kwargs: object) -> object:
        with ErrorState(**modes):
            return function(*args, **kwargs)

    return TracedFunction(FunctionType, source.label, call)


RECORDS = (
    Function(np.errstate, lower=ErrorState),
    Instances(DECORATED, admit=decorated),
    Function(raise_if, demands=lambda *args: CHECKED),
    Function(warn_if),
)
