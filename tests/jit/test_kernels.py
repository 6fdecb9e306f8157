"""Our own kernels against NumPy and mpmath, at each SIMD level."""

import itertools
import warnings

import mpmath
import numpy as np
import pytest
from agreement import assert_agrees
from anyshape import jit
from workloads import WORKLOADS


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("program", WORKLOADS, ids=lambda program: program.name)
def test_each_simd_level_gives_numpys_answer(program):
    assert_agrees(
        jit(program.fn, strict=True), *program.make_inputs("medium", np.random.default_rng(1))
    )


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_each_part_of_a_complex_exponential_is_numpys_own_or_within_two_ulp(dtype):
    rng, exp = np.random.default_rng(0), jit(lambda z: np.exp(z), strict=True)
    turns = np.r_[rng.uniform(-9, 9, 300), np.arange(-50, 50) * np.pi / 2, rng.uniform(0, 1e4, 99)]
    z = (rng.uniform(-1, 1, turns.size) ** 5 * 60 + 1j * turns).astype(dtype)
    with mpmath.workprec(120):
        for argument, got, numpys in zip(z, exp(z), np.exp(z), strict=True):
            true = mpmath.exp(complex(argument))
            for part, want in [(got.real, true.real), (got.imag, true.imag)]:
                assert got == numpys or abs(float(part) - want) <= 2 * float(np.spacing(abs(part)))

    sizes = [0, 1, 88, 200, 709, 800, 1e22, np.inf, np.nan]
    for parts in itertools.product([sign * size for size in sizes for sign in (1.0, -1)], repeat=2):
        z = np.array([0, complex(*parts)], dtype)
        (got, warned), (want, warns) = (with_warnings(f, z) for f in (exp, np.exp))
        got, want = (result.view(z.real.dtype) for result in (got, want))
        np.testing.assert_allclose(got, want, 1e-6, np.finfo(dtype).smallest_subnormal)
        assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all(), parts
        assert warned == warns, parts


def with_warnings(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as seen:
        return function(*arguments), sorted(str(warning.message) for warning in seen)


def bits_and_warnings(function, *arguments):
    result, messages = with_warnings(function, *arguments)
    return np.where(np.isnan(result), np.nan, result).tobytes(), messages


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.fmod, np.remainder, np.floor_divide])
def test_division_with_a_remainder_gives_numpys_bits_and_warnings(ufunc, dtype):
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 50_000
    b = (rng.standard_normal(count) * 2.0 ** rng.integers(-30, 30, count)).astype(dtype)
    quotients = rng.standard_normal(count) * 2.0 ** rng.integers(-4, info.nmant + 4, count)
    multiples = (np.round(2 * quotients) / 2 * b).astype(dtype)
    near = [multiples, np.nextafter(multiples, dtype(0)), np.nextafter(multiples, dtype(np.inf))]
    any_bits = np.frombuffer(rng.bytes(2 * b.nbytes), dtype).reshape(2, count)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 1, 3, 2**23, info.max, np.inf, np.nan]
    special = np.array([[sign * size] for size in sizes for sign in (1, -1)], dtype)
    pairs = [(a, b) for a in [(quotients * b).astype(dtype), *near]]
    pairs += [np.where(np.isfinite(any_bits), any_bits, 1), *itertools.product(special, special)]

    compiled = jit(lambda a, b: ufunc(a, b), strict=True)
    for pair in pairs:
        assert bits_and_warnings(compiled, *pair) == bits_and_warnings(ufunc, *pair), pair


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "exact", "low", "high"),
    [
        (np.exp, mpmath.exp, -80, 80),
        (np.log, mpmath.log, 1e-3, 30),
        (np.sin, mpmath.sin, -100, 100),
        (np.cos, mpmath.cos, -100, 100),
        (np.sin, mpmath.sin, 5e4, 1e6),
        (np.cos, mpmath.cos, -2e13, 2e13),
        (np.log2, lambda x: mpmath.log(x, 2), 1e-44, 2e-38),
        (lambda x: x**21, lambda x: x**21, -9, 9),
        (np.tanh, mpmath.tanh, -5, 5),
        (np.sinh, mpmath.sinh, -2, 2),
        (np.cosh, mpmath.cosh, -30, 30),
        (np.arcsin, mpmath.asin, -1, 1),
        (lambda x: x**3, lambda x: x**3, -9, 9),
        (lambda x: x**-1.5, lambda x: x**-1.5, 0.01, 90),
        (lambda x: x**x, lambda x: x**x, 0.01, 9),
    ],
)
def test_a_transcendental_is_numpys_own_or_within_two_ulp(function, exact, low, high, dtype):
    x = np.random.default_rng(0).uniform(low, high, 400).astype(dtype)
    got = jit(function, strict=True)(x)
    with mpmath.workprec(120):
        errors = [
            abs(float(y) - exact(mpmath.mpf(float(v)))) / float(np.spacing(abs(y)))
            for v, y in zip(x, got, strict=True)
        ]
    assert max(errors) <= 2 or np.array_equal(got, function(x))


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum, np.fmax, np.fmin])
def test_a_tie_between_zeros_goes_as_in_numpys_vector_loop(ufunc, dtype):
    a, b = (np.tile(np.array(signs, dtype) * 0, 64) for signs in ([1, 1, -1, -1], [1, -1, 1, -1]))
    assert jit(lambda a, b: ufunc(a, b), strict=True)(a, b).tobytes() == ufunc(a, b).tobytes()


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize(
    "source",
    [
        "((x * x + 1) * x - 2) * x",
        "((y * x + 1) * y - 2) * y + x",
        "((x * x + y) * x - 2) * x + 1",
        "(3 - (x * x + 1) * x) * x",
        "((x * x[0] + x[:, :1]) * x[0] - 2) * x",
    ],
)
def test_horners_rule_and_what_resembles_it_give_numpys_bits(source):
    compiled, rng = jit(eval(f"lambda x, y: {source}"), strict=True), np.random.default_rng(0)
    for width in (1, 3, 20, 333):
        assert_agrees(compiled, *rng.normal(size=(2, 5, width)), rtol=0)
