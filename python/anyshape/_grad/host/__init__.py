"""The derivatives of host calls, which the graph cannot see into.

The rules are written in traced NumPy, so what they add can be differentiated in turn. Importing
this package fills their table. A host call that has no rule is an error once a gradient needs one.
"""

from anyshape._grad.host import (  # noqa: F401
    factors,
    gathers,
    linalg,
    ordering,
    primitives,
    scans,
    scipy,
    signals,
    statistics,
)
