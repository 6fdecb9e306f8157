"""NumPy's functions, written in terms of the graph's few primitives.

Importing this package fills the tracer's vocabulary. Each function takes only the arguments that it
treats exactly as NumPy does; any other abandons the trace. NumPy itself chooses every dtype.
"""

from anyshape._numpy import (  # noqa: F401
    creation,
    einsum,
    errstate,
    host_table,
    indexing,
    inspection,
    joining,
    operators,
    products,
    reductions,
    selection,
    shapes,
    ufuncs,
)
