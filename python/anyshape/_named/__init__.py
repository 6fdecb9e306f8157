"""Arrays whose dimensions have names.

A `NamedArray` pairs an array with its `DimNames`, whose methods are the rules. In a trace the array
is a proxy and all else is the same, so names cannot differ between plain and compiled calls.
"""

from anyshape._named.array import NamedArray, named

__all__ = ["NamedArray", "named"]
