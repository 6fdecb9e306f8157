"""The snapshot of an executor, and the list in which a `TraceState` shows its sizes."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NoReturn

from anyshape import _pickle

if TYPE_CHECKING:
    from anyshape._executor import ArgumentSpec, ExecutionPlan, Graph


@dataclass(kw_only=True, slots=True)
class GraphExecutorState:
    """A snapshot of an executor. Assigning to it changes no executor."""

    __module__ = "anyshape"

    graph: Graph | None = None
    """The newest trace, unoptimised."""

    fallback: ExecutionPlan | None = None
    """The plan that runs `graph` op by op through NumPy."""

    execution_plans: dict[ArgumentSpec, ExecutionPlan] = field(default_factory=dict)
    """The `ExecutionPlan` for each `ArgumentSpec`."""

    def __reduce__(self) -> tuple[Any, ...]:
        slots = {slot.name: getattr(self, slot.name) for slot in fields(self)}
        return *_pickle.reduce(type(self), None, ()), (None, slots)


class ReadOnlyList(list[Any]):
    """A copy of an attribute. Changing it would change nothing else, so that is refused."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this list is a copy: assign a whole new list to the attribute instead")

    __setitem__ = __delitem__ = append = extend = insert = _refuse
    pop = remove = clear = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
