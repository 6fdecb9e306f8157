"""Host calls written in NumPy that compiles. Each is traced, and translated in place of the call.

A function has the parameters of the real one, as far as it supports them. If it raises for an
option, the call is refused. If it raises for some data, that is a check in the model. Its result is
cast to the dtype of the real one's, and squeezed if that is a scalar.
"""

from anyshape._transforms.exporting.decompositions import (
    convolutions,
    derivatives,
    distances,
    linalg,
    scipy_linalg,
    searching,
    statistics,
)

DECOMPOSITIONS = {
    name: function
    for family in (
        convolutions,
        derivatives,
        distances,
        linalg,
        scipy_linalg,
        searching,
        statistics,
    )
    for name, function in family.FUNCTIONS.items()
}
