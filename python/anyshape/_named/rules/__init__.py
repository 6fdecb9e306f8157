"""The table of which rule for names each of NumPy's functions follows.

Importing this package fills it. `calls` says how to read a rule.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from anyshape._named.calls import RULES, SIGNATURES, Entry
from anyshape._named.rules import arranging, axes, elementwise, linalg, products  # noqa: F401


def entry_of(path: str) -> Entry:
    if path not in RULES:
        return Entry(path, None, (), {})
    model: Any = SIGNATURES.get(path) or functools.reduce(getattr, path.split("."), np)
    parameters = inspect.signature(model).parameters.values()
    unset = (inspect.Parameter.empty, np._NoValue)
    return Entry(
        path,
        RULES[path],
        tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD),
        {p.name: p.default for p in parameters if all(p.default is not mark for mark in unset)},
    )
