"""`import` inside a function, which may fetch a module that is loaded but never load one."""

from __future__ import annotations

import builtins
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from anyshape._trace.context import abandon
from anyshape._trace.gate import MISSING, Gate


def _loaded(gate: Gate, name: str) -> Any:
    modules = gate.fetch("constant", None, sys.modules, "sys.modules", sys.modules)
    found = gate.admit(gate.fetch("entry", modules, sys.modules.get(name, MISSING), name, name))
    if found is MISSING or found is None:
        # The real function will load it, and the next call is then traced afresh.
        abandon(f"it imports `{name}` for the first time", "import at the top of the module")
    return found


def gated_import(gate: Gate, package: str | None) -> Callable[..., Any]:
    """The `__import__` of sandboxed code in `package`."""

    def load(name: str, _globals: Any, _locals: Any, names: Any, level: int) -> Any:
        if type(names) is list:
            # No statement passes a list: this is NumPy's C code, loading a part of itself.
            return builtins.__import__(name, None, None, names, level)
        module = _loaded(gate, importlib.util.resolve_name("." * level + name, package))
        return module if names or "." not in name else _loaded(gate, name.partition(".")[0])

    return load
