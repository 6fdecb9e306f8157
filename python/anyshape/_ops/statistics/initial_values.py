"""What `scipy.integrate.solve_ivp` returns. A derivative traces the solver's own Python."""

from __future__ import annotations

from typing import Any, NoReturn

from anyshape._ops.records import Instances
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.proxy import Proxy, describe


class _Solution(Proxy):
    """A dict whose entries are its attributes too. It can only be read."""

    __slots__ = ("_entries", "_kind")
    _entries: dict[str, object]
    _kind: type

    def __init__(self, kind: type, /, **entries: object) -> None:
        for name, value in zip(self.__slots__, (entries, kind), strict=True):
            object.__setattr__(self, name, value)

    def _real_type(self) -> type:
        return self._kind

    def __getattr__(self, name: str) -> Any:
        if name not in self._entries:
            abandon(f"`{name}` of {describe(self)} is not supported")
        return self._entries[name]

    __getitem__ = __getattr__

    def __setattr__(self, name: str, value: object) -> NoReturn:
        abandon(f"it assigns to the `{name}` of {describe(self)}")


RECORDS = (Instances("scipy.integrate._ivp.ivp.OdeResult", construct=_Solution),)
