"""Arrays whose dimensions have names.

A `NamedArray` pairs an array with its `DimNames`. In a trace the array is a proxy, and the same
code runs, so a plain and a compiled call cannot give different names.
"""

from anyshape._named.array import NamedArray, named

__all__ = ["NamedArray", "named"]
