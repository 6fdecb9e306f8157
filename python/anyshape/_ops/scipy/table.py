"""The table of SciPy's functions, and how the gate finds one in it."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from types import FunctionType
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import FAMILIES, SCIPY_NAME, F
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.host_shapes import refuse_empty
from anyshape._ops.lowering.operands import FLOAT64, as_operand
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.proxy import TracedFunction

SciPyFunction = Callable[..., Any]

FUNCTIONS: dict[tuple[str, str], Callable[[SciPyFunction], SciPyFunction]] = {}
"""For a public module and a name in it: gives the traced form of the real function."""


def _loaded(module: str, name: str) -> Any:
    """The function that has this name, if its module has been imported."""
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return getattr(found, "__func__", found)


def _author(real: Any) -> str:
    """The module whose code `real` runs. A mock may copy `__module__`, but not this."""
    is_plain = type(real) is FunctionType
    return str(real.__globals__.get("__name__") if is_plain else type(real).__module__)


def _entry_of(real: Any) -> tuple[str, str] | None:
    real = real.__func__ if type(real) is types.MethodType else real
    # The transforms of `scipy.fft` are objects of its dispatcher, `uarray`.
    if _author(real).partition(".")[0] not in ("scipy", "uarray"):
        return None
    return next((entry for entry in FUNCTIONS if real is _loaded(*entry)), None)


def public_name(real: Any) -> str | None:
    """A name such as `scipy.linalg.solve`, if `real` is that very function and is in the table.

    Other tables key SciPy's functions by this, since they cannot import it to get the objects.
    """
    entry = _entry_of(real)
    return entry and ".".join(entry)


def _proxy(real: Any) -> TracedFunction | None:
    if entry := _entry_of(real):
        return TracedFunction(type(real), entry[1], FUNCTIONS[entry](real))
    # Under `SCIPY_ARRAY_API=1` a ufunc has a wrapper, which passes NumPy's arrays straight on.
    if _author(real) == "scipy.special._support_alternative_backends":
        ufunc = getattr(real, "__wrapped__", None)
        if type(ufunc) is np.ufunc and (proxy := proxy_of(ufunc)) is not None:
            return TracedFunction(type(real), ufunc.__name__, proxy, real)
    return None


FAMILIES[object] = _proxy


def fused(module: str, owner: str = "") -> Callable[[SciPyFunction], None]:
    """Enters a decomposition, under its own name. It is a method if it has an `owner`."""

    def register(function: SciPyFunction) -> None:
        name = f"{owner}.{function.__name__}".lstrip(".")
        FUNCTIONS[f"scipy.{module}", name] = lambda real: function

    return register


def scipy_hosted(module: str, names: str, extent: int = 1) -> Callable[[F], F]:
    """Enters host calls, whose rule is as `hosting` describes."""

    def register(rule: F) -> F:
        for name in names.split():
            FUNCTIONS[f"scipy.{module}", name] = lambda real: on_host(real, rule, extent)
        return rule

    return register


def same_as_numpys(module: str, names: str) -> None:
    """Enters functions that only call those of the same name in NumPy's `module`."""
    for name in names.split():
        FUNCTIONS[f"scipy.{module}", name] = lambda real: proxy_of(
            getattr(getattr(np, module), real.__name__)
        )


def require_plain(*operands: Operand) -> None:
    """SciPy's dtypes and shapes have many special cases, and none is among these operands."""
    for operand in operands:
        refuse_empty(operand)
        if as_operand(operand).dtype != FLOAT64 or len(dims(operand)) not in (1, 2, 3):
            reason = "a function of SciPy is given other than `float64` of one to three dimensions"
            abandon(reason, "convert its operands with `astype(np.float64)`")


SCIPY_NAME.append(public_name)
