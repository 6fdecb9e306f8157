"""Our own transforms, by name, so that the tracer can know them without importing them.

They call the tracer, and a traced function may call them in turn, as in `grad(jit(f))`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

TRANSFORMS: dict[str, Any] = {}


def transform(definition: F) -> F:
    """Enters a function or a class in `TRANSFORMS`."""
    TRANSFORMS[definition.__name__] = definition
    return definition
