"""Python's own functions of floats, which raise where NumPy's give an infinity or a NaN."""

from __future__ import annotations

from anyshape._base.originals import math
from anyshape._transforms.exporting.floats import is_finite
from anyshape._transforms.exporting.net import Tensor
from anyshape._transforms.exporting.tensors import where
from anyshape._transforms.exporting.ufuncs import FLOAT

_UFUNCS = {
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "neg": "negative",
    "round": "rint",
    "lgamma": "gammaln",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
"""NumPy's name for each function that has another in `operator`, `math` or `builtins`."""

_TOTAL = {"add", "sub", "mul", "neg", "copysign", "fabs", "floor", "ceil", "round"}
_TOTAL |= {"radians", "degrees"}

ARITIES = dict.fromkeys(("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"), 2)
ARITIES |= dict.fromkeys(("atan2", "copysign", "hypot", "fmod"), 2)
ARITIES |= dict.fromkeys(
    (
        *("fabs", "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
        *("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "radians", "degrees"),
        *("asin", "acos", "atan", "asinh", "acosh", "atanh", "lgamma"),
    ),
    1,
)
"""How many floats each function of `operator` and `math` takes."""


def attempt(name: str, *numbers: Tensor) -> tuple[Tensor, Tensor | bool]:
    """A function of `float64` scalars, and whether that is sure to be Python's answer."""
    if name in ("min", "max"):
        a, b = numbers
        return where(b < a if name == "min" else b > a, b, a), True
    result = FLOAT[_UFUNCS.get(name, name)](*numbers)
    if name in _TOTAL:
        return result, True
    return result, ~numbers[1].equals(0) if name == "truediv" else is_finite(result)


def or_nan(name: str, *numbers: Tensor) -> Tensor:
    result, is_sure = attempt(name, *numbers)
    return where(is_sure, result, math.nan) if isinstance(is_sure, Tensor) else result
