"""A compiled function needs about as much memory as NumPy does."""

import json
import subprocess
import sys

import numpy as np
import peaks
import pytest
from agreement import assert_agrees
from anyshape import jit

each_program = pytest.mark.parametrize("program", peaks.PROGRAMS, ids=lambda f: f.__name__)


@pytest.fixture(scope="module")
def measured():
    return json.loads(subprocess.check_output([sys.executable, peaks.__file__]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@each_program
def test_the_peak_is_within_twice_numpys(program, measured):
    ours, numpys = measured[program.__name__]
    assert ours <= 2 * numpys + (4 << 20)


@each_program
def test_saving_memory_changes_no_answer(program):
    assert_agrees(jit(program, strict=True), np.linspace(0, 1, 40_000))


def test_zeros_are_zeros_in_memory_that_has_been_used():
    def fills(x):
        table, negative = np.zeros_like(x), np.full(x.shape, -0.0)
        table[0] += 1
        return table, np.signbit(negative), negative, np.zeros(x.shape, order="F")

    compiled = jit(fills, strict=True)
    for order in [(0, 1, 2), (2, 1, 0), (1, 0, 2)] * 2:
        x = np.ones((40, 50, 60)).transpose(order)
        assert_agrees(compiled, x, rtol=0)
        results = compiled(x)
        assert np.signbit(results[2]).all()
        for result in results:
            result[...] = 7


STATEMENTS = [
    "u = peaks.step(u)",
    "v = np.roll(v, 3) - u / 4",
    "v[1:] = v[:-1] / 2 + u[1:] / 4",
    "x[5:9] += u[:4]",
    "u = (u + x) / 2",
    "total += u",
    "total = total + v * u",
    "seen.append(u[7])",
    "seen.append(v[9] * x[6])",
    "seen.append(v[:50].max())",
    "seen.append(u[np.array([3, 1])].min())",
    "v = np.zeros(len(u)); v[:3] = u[4]",
    "v = np.minimum.accumulate(u)",
]


@pytest.mark.parametrize("seed", range(25))
def test_a_random_loop_over_large_arrays_gives_numpys_bits(seed):
    rng = np.random.default_rng(seed)
    body = rng.permutation(["u = peaks.step(u)", "seen.append(u[2])", *rng.choice(STATEMENTS, 6)])
    lines = ["u, v, total, seen = x + 1, x * 2, np.zeros_like(x), []", *[*body] * 12]
    scope = {"np": np, "peaks": peaks}
    exec("\n    ".join(["def loop(x):", *lines, "return u, v, total, np.array(seen)"]), scope)
    assert_agrees(jit(scope["loop"], strict=True), rng.random(33_000), rtol=0)
