"""How traced code calls NumPy: the types of its arguments, and the ufunc behind each operator.

The types say what a right call passes. A rule still checks, since the user's code may be wrong.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

from anyshape._base.originals import np
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.proxy import Proxy, TypeProxy

ArrayLike: TypeAlias = "Proxy | complex | np.generic | np.ndarray[Any, Any] | Sequence[ArrayLike]"
"""What `np.asarray` takes: a proxy, a constant, or nested sequences of those."""
Axis: TypeAlias = SupportsIndex
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | type | str | TypeProxy | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Key: TypeAlias = tuple[Any, ...]
"""An index, as a tuple."""
Order: TypeAlias = str | None
Out: TypeAlias = TracedArray | None
Shape: TypeAlias = tuple[Size, ...]


OPERATORS: dict[str, np.ufunc] = {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
"""The ufunc of each of Python's operators, apart from `**` and `@`."""
