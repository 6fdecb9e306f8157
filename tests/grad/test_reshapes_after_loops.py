"""An array keeps its strides through a loop, so a later reshape is a view where NumPy's is."""

import numpy as np
import pytest
from anyshape import grad, jit
from numpy.testing import assert_allclose, assert_array_equal

MAKERS = {
    "rows": lambda x: np.empty((len(x), 3)),
    "columns": lambda x: np.zeros((len(x), 3), order="F"),
    "like": lambda x: x * 2,
}
FLATTENERS = {
    "ravel": np.ravel,
    "reshape": lambda a: a.reshape(-1),
    "transposed": lambda a: a.T.ravel(),
    "part": lambda a: a[1:].ravel(),
    "gaps": lambda a: a[:, :2].ravel(),
    "contiguous": np.ascontiguousarray,
}


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("flatten", FLATTENERS)
def test_a_write_shows_in_both_only_where_it_does_in_numpy(make, flatten):
    make, flatten = MAKERS[make], FLATTENERS[flatten]

    def loss(x):
        table = make(x)
        for i in range(len(x)):
            table[i] = np.sin(x[i]) if x[i, 0] > 0 else x[i]
        line = flatten(table)
        line *= 3
        return np.sum(table**2) + line.sum()

    compiled, slope, rng = jit(loss, strict=True), grad(loss), np.random.default_rng(0)
    for size, order in ((4, "C"), (9, "C"), (9, "F")):
        x, step = np.asarray(rng.normal(size=(size, 3)), order=order), 1e-6 * rng.normal(size=3)
        assert_allclose(compiled(x), loss(x))
        assert_allclose(np.sum(slope(x) * step), (loss(x + step) - loss(x - step)) / 2, rtol=1e-6)


def test_an_argument_is_held_to_its_own_strides():
    def scale(table):
        for i in range(len(table)):
            if table[i, 0] > 2:
                table[i] += 1
        table.ravel()[:] *= 2

    compiled = jit(scale, strict=True)
    for order in "CFC":
        found, expected = (np.arange(12.0).reshape(4, 3).copy(order) for _ in range(2))
        compiled(found), scale(expected)
        assert_array_equal(found, expected)
