"""The snapshot of an executor."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from anyshape import _pickle

if TYPE_CHECKING:
    from anyshape._transforms.graphs.executor import ArgumentSpec, ExecutionPlan, Graph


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
