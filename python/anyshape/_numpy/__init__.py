"""NumPy's functions, written in terms of the graph's few primitives.

Importing this package fills the tracer's vocabulary. Each function takes only the arguments that it
treats exactly as NumPy does; any other abandons the trace. NumPy itself chooses every dtype.
"""

from anyshape._numpy import (  # noqa: F401
    arranging,
    calculus,
    creation,
    einsum,
    elementwise,
    errstate,
    flat,
    grids,
    hosted,
    indexing,
    inspection,
    joining,
    matrices,
    operators,
    parts,
    products,
    reductions,
    rolling,
    scipy,
    selection,
    shapes,
    sliding,
    statistics,
    taking,
    ufuncs,
)
