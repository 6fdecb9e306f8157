"""What we know of each function of NumPy, SciPy and Python, by family.

A family's module has the rules of its functions, and ends with their `RECORDS`. A rule takes only
the arguments that it treats exactly as NumPy does, and any other abandons the trace. NumPy itself
chooses every dtype.
"""

from anyshape._ops.arrays import (
    arranging,
    creation,
    grids,
    inspection,
    joining,
    matrices,
    scipy_matrices,
    shapes,
    sliding,
)
from anyshape._ops.effects import draws, generators, output, python_draws
from anyshape._ops.elementwise import errstate, functions, operators, selection, ufuncs
from anyshape._ops.indexing import flat, gathers, routines, scatters, subscripts
from anyshape._ops.kinds import frames, masked_arrays, strided, structured
from anyshape._ops.linalg import (
    decompositions,
    einsum,
    norms,
    products,
    scipy_equations,
    scipy_factors,
    solving,
)
from anyshape._ops.python import (
    inspecting,
    library,
    lists,
    managers,
    numeric,
    packed,
    pure,
    signatures,
)
from anyshape._ops.registry import Registry
from anyshape._ops.signals import (
    cosine,
    filters,
    fourier,
    kernels,
    ndimage,
    recursive,
    resampling,
    stencils,
    trends,
)
from anyshape._ops.statistics import (
    calculus,
    distances,
    distributions,
    hypergeometric,
    incomplete,
    initial_values,
    multivariate,
    quadrature,
    reductions,
    scans,
    sorting,
    special,
    special_slopes,
    summaries,
)

_COMPUTING = (
    *(arranging, grids, joining, matrices, scipy_matrices, shapes, sliding),
    *(errstate, functions, operators, selection, ufuncs),
    *(flat, gathers, routines, scatters, subscripts),
    *(calculus, distances, initial_values, quadrature, reductions, scans, sorting, summaries),
    *(distributions, hypergeometric, incomplete, multivariate, special, special_slopes),
    *(decompositions, einsum, norms, products, scipy_equations, scipy_factors, solving),
    *(cosine, filters, fourier, kernels, ndimage, recursive, resampling, stencils, trends),
    *(numeric, packed),
)
"""The families whose functions only compute, whatever they are given. None opens a file, reads raw
memory, or calls what an argument names."""
_FAMILIES = (
    *_COMPUTING,
    *(creation, inspection, inspecting, library, lists, managers, pure, signatures),
    *(draws, generators, output, python_draws),
    *(frames, masked_arrays, strided, structured),
)

REGISTRY = Registry(record for family in _FAMILIES for record in family.RECORDS)
COMPUTATIONS = Registry([strided.COPY, *(x for family in _COMPUTING for x in family.RECORDS)])
"""What a graph from a file or from text may call."""
