"""`with` on a generator that `contextlib.contextmanager` has decorated.

The generator is traced around the block. It is not there when the plan runs, so an error in the
block would skip its clean-up, just as it would a `finally`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import FunctionType
from typing import Any

from anyshape._ops.records import Instances
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import GuardBuilder, Source
from anyshape._tracer.sandbox.objects import source_of
from anyshape._tracer.sandbox.scan import scan
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.proxy import Proxy, TracedFunction

_DECORATED = contextlib.contextmanager(lambda: iter(())).__code__
"""The code of each function that `contextmanager` has decorated."""


class _Manager(Proxy):
    __slots__ = ("_real",)

    def __init__(self, real: contextlib.AbstractContextManager[object]) -> None:
        self._real = real

    def _real_type(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        abandon(f"`{name}` of a context manager is not supported")

    def __enter__(self) -> object:
        value = self._real.__enter__()
        current().open_managers += 1
        return value

    def __exit__(self, *exception: Any) -> bool | None:
        current().open_managers -= 1
        return self._real.__exit__(*exception)


def _decorated(guards: GuardBuilder, source: Source) -> Callable[..., Any]:
    (cell,) = source.value.__closure__
    generator = guards.admit(guards.fetch("cell", source, cell.cell_contents, source.label))

    def call(*args: object, **kwargs: object) -> _Manager:
        if (
            type(generator) is not SandboxedFunction
            or scan(source_of(generator).value.__code__).catches
        ):
            abandon(f"`{source.label}` may swallow an error", "move the `with` to the caller")
        return _Manager(contextlib.contextmanager(lambda: generator(*args, **kwargs))())

    return TracedFunction(FunctionType, source.label, call)


RECORDS = (Instances(_DECORATED, admit=_decorated),)
