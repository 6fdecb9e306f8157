"""The table of host calls: the pure functions that NumPy runs between a plan's fused steps.

Each rule gives the sizes of the results. It need not check the arguments, since NumPy will. A
function is left out if the dtype or the rank of a result depends on the data, as that of `eigvals`
does for a real matrix, and so is a keyword that writes to an argument, such as `overwrite_input`.
`hosting` says how to read a rule.
"""

from anyshape._numpy.hosted import gathering, linalg, signals, sorting, summaries  # noqa: F401
