"""What the names in a graph from a file or from text may mean.

A name is only ever a key of these tables. So a graph can compute, raise and warn, but it cannot
import a module of its choice, open a file or run code.
"""

from __future__ import annotations

import builtins
from typing import Any

from anyshape._base.originals import np
from anyshape._ops import COMPUTATIONS


def _no_snapshot(*variables: object) -> object:
    return np.empty(0, bool)


def _set_part(array: np.ndarray[Any, Any], name: str, value: Any) -> None:
    """As much of `setattr` as graphs use. Assigning a shape is only for NumPy's warning."""
    if type(array) is not np.ndarray or name not in ("real", "imag", "shape"):
        raise TypeError(f"a graph cannot set `{name}`")
    setattr(array.view(), name, value)


_ERRORS = (*vars(builtins).values(), *vars(np.exceptions).values(), np.linalg.LinAlgError)
_CLASSES: tuple[Any, ...] = (
    *(bool, int, float, complex, *(np.dtype(code).type for code in np.typecodes["All"])),
    *(kind for kind in _ERRORS if type(kind) is type and issubclass(kind, Exception)),
)
_BY_NAME: dict[str, object] = {
    "...": _no_snapshot,
    "builtins.abs": abs,
    "builtins.divmod": divmod,
    "builtins.setattr": _set_part,
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in _CLASSES},
}


def lookup(name: str) -> object:
    """The function or the class of this name. The words of its `ValueError` lack a subject."""
    try:
        found = _BY_NAME.get(name) or COMPUTATIONS.function_named(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"uses `{name}`, which is not installed here") from error
    if found is None:
        raise ValueError(f"uses `{name}`, which is none of the functions that a graph may call")
    return found


def is_known(name: str, function: object) -> bool:
    """Whether another process would take `name` to mean `function`."""
    try:
        return function is setattr or lookup(name) == function
    except ValueError:
        return False
