"""The oracle for linear functions: their response to each element in turn."""

import numpy as np
from anyshape import grad


def drawn(*shapes):
    rng = np.random.default_rng(2)
    return [rng.standard_normal(shape) for shape in shapes]


def check_transposes(function, *cases):
    """Compares a gradient with the whole Jacobian, for a function that is affine in each argument.

    Each case gives the shapes of the arguments.
    """
    compiled = grad(lambda args, weights: (function(*args) * weights).sum())
    for shapes in cases:
        args = drawn(*shapes)
        y = function(*args)
        weights = np.random.default_rng(3).standard_normal(y.shape)
        for position, slope in enumerate(compiled(args, weights)):
            expected = np.zeros(slope.shape)
            for index in np.ndindex(slope.shape):
                moved = [arg.copy() for arg in args]
                moved[position][index] += 1
                expected[index] = ((function(*moved) - y) * weights).sum()
            np.testing.assert_allclose(slope, expected, atol=1e-10, err_msg=f"{shapes} {position}")
