"""`import` inside a function, which may fetch a module that is loaded but never load one."""

from __future__ import annotations

import builtins
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder
from anyshape._tracer.trace import abandon


def _loaded(guards: GuardBuilder, name: str) -> Any:
    modules = guards.fetch("constant", None, sys.modules, "sys.modules", sys.modules)
    found = guards.admit(guards.fetch("entry", modules, sys.modules.get(name, MISSING), name, name))
    if found is MISSING or found is None:
        # The real function will load it, and the next call is then traced afresh.
        abandon(f"it imports `{name}` for the first time", "import at the top of the module")
    return found


def guarded_import(guards: GuardBuilder, package: str | None) -> Callable[..., Any]:
    """The `__import__` of sandboxed code in `package`."""

    def load(name: str, _globals: Any, _locals: Any, names: Any, level: int) -> Any:
        if type(names) is list:
            # No statement passes a list: this is NumPy's C code, loading a part of itself.
            return builtins.__import__(name, None, None, names, level)
        module = _loaded(guards, importlib.util.resolve_name("." * level + name, package))
        return module if names or "." not in name else _loaded(guards, name.partition(".")[0])

    return load
