"""The types of what traced code passes to a function of NumPy's, for the signatures of rules.

They say what a right call passes. A rule still checks, since the user's code may be wrong.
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
Order: TypeAlias = str | None
Out: TypeAlias = TracedArray | None
Shape: TypeAlias = tuple[Size, ...]
