"""What all decompositions use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np

Array = Any
"""An array or a number. It is a proxy, which has no use for NumPy's overloads."""


def inexact(a: Array) -> Array:
    return a.astype(np.result_type(a.dtype, np.float64))


def named_in(module: str, *functions: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """Each function under the name of the one in `module` that it stands for."""
    return {f"{module}.{function.__name__}": function for function in functions}
