"""What to tell a user whose function meets an object that no plan can hold."""

from __future__ import annotations

import re

_AROUND = "call it outside the function, or put `@jit` on the work before and after it"
RETURN_IT = "return the array, and use it outside the function"
_FILTER = "use `np.errstate` for NumPy's warnings, and handle others in the caller"
MASKED = "pass its `.data` and its `.mask` as two arrays"
SOLVER = "put `@jit` on the function that it integrates"
_BY_MODULE = {
    "warnings": _FILTER,
    "_py_warnings": _FILTER,
    "numpy.ma": MASKED,
    "pandas": "pass its `.to_numpy()`",
    "xarray": "pass its `.values`",
    "scipy.integrate._ivp": SOLVER,
    "scipy.sparse": "use it outside the function, or put `@jit` on the dense work around it",
}


def advice_of(module: str) -> str | None:
    """What to do in place of using something from `module`, if there is a usual answer."""
    found = (advice for home, advice in _BY_MODULE.items() if f"{module}.".startswith(f"{home}."))
    return next(found, None)


def advice_on(value: object) -> str:
    """What to do in place of using `value` in a compiled function."""
    homes = [type(value).__module__]
    if callable(value) and not hasattr(type(value), "__getattr__"):
        homes += [
            type(getattr(value, "__self__", None)).__module__,
            getattr(value, "__module__", ""),
        ]
    if advice := next(filter(None, map(advice_of, homes)), None):
        return advice
    if callable(value):
        return _AROUND
    return "convert it with `np.asarray` before the call" if hasattr(type(value), "__len__") else ""


def for_gradient(advice: str) -> str:
    """`advice` under `grad`, which cannot pass from one compiled part to another."""
    if advice == _AROUND:
        return "write it with NumPy, or call it outside if no gradient passes through it"
    if advice == RETURN_IT:
        return "keep it an array, which can be indexed and looped over"
    return re.sub("(, or )?put `@jit`.*", "", advice)
