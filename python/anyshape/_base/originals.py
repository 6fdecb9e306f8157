"""NumPy and `math` as they were when anyshape was imported.

The tracer takes them from here. It is loaded later, perhaps while a test has replaced `np.sum` with
a mock, and must neither take that mock for the real function nor build it into a plan.
"""

import cmath
import math
import types

import numpy as np

__all__ = ["cmath", "math", "np"]


def _copy_of(module: types.ModuleType, *parts: str) -> types.ModuleType:
    copy = types.ModuleType(module.__name__)
    vars(copy).update(vars(module), **{part: _copy_of(getattr(module, part)) for part in parts})
    return copy


# Type checkers go on seeing the modules themselves.
globals().update(cmath=_copy_of(cmath), math=_copy_of(math), np=_copy_of(np, "fft", "linalg"))
vars(np)["lib"] = _copy_of(np.lib, "stride_tricks")
