"""`np.roll` joins the loop that reads it, through any view and beside any write."""

import numpy as np
import pytest
from agreement import assert_agrees
from anyshape import jit


def periodic_step(u, k):
    for _ in range(2):
        u += np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, k, 1) - 3 * u
    return u


def streaming(u, k):
    for row in range(min(len(u), 2)):
        u[row] = np.roll(u[row], k + row)
    u[...] = np.roll(u, (k, 1), (1, 0))


def written_after(u, k):
    rolled = np.roll(u, k, 1)
    u[...] = 7
    twice = np.roll(rolled, k, 1)
    rolled[::2] = 1
    return rolled, twice + u


PROGRAMS = [
    periodic_step,
    streaming,
    written_after,
    lambda u, k: np.roll(u, k),
    lambda u, k: np.roll(u, (k, -1, 2), (1, 0, 1)),
    lambda u, k: np.roll(np.roll(u * 2, k, 0), -1, 1) - u,
    lambda u, k: np.roll(u, (k, k), (0, 1))[::-2, 1::3] + 1,
    lambda u, k: np.roll(u, (1, k), (0, 1)).diagonal() * 2,
    lambda u, k: np.roll(u, k, 1).T[:, None] * np.arange(3)[:, None],
    lambda u, k: (np.roll(u, k, 0) * u).sum(0),
    lambda u, k: u - np.roll(u, k, 1).sum(1, keepdims=True),
    lambda u, k: np.roll(np.broadcast_to(u.sum(0), u.shape), (k, k), (0, 1)) + u,
]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_roll_gives_numpys_answer(program, dtype):
    compiled, rng = jit(program, strict=True), np.random.default_rng(0)
    for shape in [(5, 4), (1, 1), (0, 3), (3, 0), (3000, 3), (3, 5000), (130, 70)]:
        u = rng.integers(0, 5, shape).astype(dtype)
        for k, view in [(2, u), (-1, np.asfortranarray(u)), (2**40 + 1, u[::-1, ::2]), (0, u)]:
            assert_agrees(compiled, view, k, rtol=0, order=u.size < 1000)


def test_a_periodic_stencil_is_one_loop_for_all_sizes_and_shifts():
    f = jit(lambda u, k: np.roll(u, k, 0) + np.roll(u, -k, 1) - 2 * u, strict=True)
    for shape, k in [((4, 5), 1), ((1, 0), -7), ((300, 2), 2**62)]:
        assert_agrees(f, np.arange(np.prod(shape)).reshape(shape), k)
    assert f.stats().traces == 1
    assert f.explain().count("fused over") == 1
