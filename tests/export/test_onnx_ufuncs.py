"""Each elementwise function, reduction and cast is NumPy's at the edges of each dtype."""

import itertools

import numpy as np
import pytest
import scipy.special
from anyshape import _core
from anyshape._transforms.exporting.complexes import COMPLEX
from anyshape._transforms.exporting.ufuncs import FLOAT, INTEGER, LOGICAL
from edge_values import edges
from exported import assert_agrees, assert_same, by_numpy, export

UFUNCS = [
    getattr(np if home == "numpy" else scipy.special, name, None) for home, name in _core.UFUNCS
]
UFUNCS = {each.__name__: each for each in UFUNCS if isinstance(each, np.ufunc)}
REAL = [np.dtype(code) for code in "?bBhHiIlLefd"]
NEAR_ZERO = ("sin", "cos", "logaddexp", "logaddexp2", "gammaln", "psi")
"""The error of these is absolute."""
ULPS = {"kl_div": 1e4, "boxcox": 1e3, "boxcox1p": 1e3, "gammaln": 100, "psi": 100}
ULPS |= dict.fromkeys(("erfc", "erfcx", "ndtr", "log_ndtr"), 2e3)
"""These cancel, or are less accurate in SciPy."""


def samples(dtype):
    usual = np.random.default_rng(0).normal(size=30) * np.geomspace(1e-3, 30, 30)
    with np.errstate(all="ignore"):
        return np.unique(
            np.concatenate(
                [edges(dtype), usual.astype(int if dtype.kind != "f" else dtype).astype(dtype)]
            ).view(f"u{dtype.itemsize}")
        ).view(dtype)


def operands(ufunc, codes):
    grids = [x.ravel() for x in np.meshgrid(*(samples(np.dtype(code)) for code in codes))]
    if ufunc is np.power and grids[1].dtype.kind == "i":
        grids[1] = np.maximum(grids[1], 0)
    if ufunc in (scipy.special.gammaln, scipy.special.psi):
        # Next to a pole, SciPy is the one that loses digits or overflows.
        with np.errstate(invalid="ignore"):
            gap = abs(grids[0] - np.minimum(np.rint(grids[0]), 0))
        return [grids[0][~((gap > 0) & (gap < 1e-4))]]
    return grids


def assert_within(got, want, ulps, is_absolute):
    assert got.dtype == want.dtype
    if want.dtype.kind != "f":
        return np.testing.assert_array_equal(got, want)
    bound = ulps * float((info := np.finfo(want.dtype)).eps)
    np.testing.assert_allclose(got, want, bound, bound if is_absolute else float(info.tiny))


@pytest.mark.parametrize("name", sorted({*FLOAT, *INTEGER, *LOGICAL} & {*UFUNCS}))
def test_a_ufunc_at_the_edges_of_each_dtype(name):
    ufunc, codes = UFUNCS[name], "?bBhHiIlL" * (name in INTEGER or name in LOGICAL)
    codes += "efd" * (name in FLOAT or name in LOGICAL)
    loops = {each[: ufunc.nin] for each in ufunc.types} | (
        {"lL", "Ll"} if "qQ->?" in ufunc.types else set()
    )
    calls = [
        operands(ufunc, loop)
        for loop in sorted(loops)
        if set(loop) <= {*codes, *"il" * (name == "ldexp")}
    ]

    def function(calls):
        return [ufunc(*call) for call in calls]

    for call, got, want in zip(
        calls, export(function, calls)(calls), by_numpy(function, calls), strict=True
    ):
        # The sign of a NaN cannot be read, and which zero is the greater is the processor's choice.
        kept = ~np.isnan(call[-1]) if name in ("signbit", "copysign") else ...
        assert_within(got[kept], want[kept], ULPS.get(name, 6), name in NEAR_ZERO)
        if want.dtype.kind == "f" and name not in (
            *scipy.special.__all__,
            "maximum",
            "minimum",
            "fmax",
            "fmin",
        ):
            zeros = (want == 0) & (got == 0) & ~np.isnan(call[-1])
            np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]))


@pytest.mark.parametrize("name", sorted({*COMPLEX} & {*UFUNCS}))
def test_a_ufunc_of_complex_values(name):
    def function(*parts):
        values = [np.empty(len(parts[0]), complex) for _ in parts[::2]]
        for z, real, imag in zip(values, parts[::2], parts[1::2], strict=True):
            z.real, z.imag = real, imag
        result = UFUNCS[name](*values)
        return result.real, result.imag

    # NumPy's releases differ on the reciprocal of 0.
    numbers = [float(name == "reciprocal"), -1.5, 2.25, 2.0**500, np.inf, -np.inf, np.nan]
    assert_agrees(function, [x.ravel() for x in np.meshgrid(*[numbers] * 2 * UFUNCS[name].nin)])


@pytest.mark.parametrize("source", REAL, ids=str)
def test_casts_and_selection(source):
    def function(x, whole, mask):
        # NumPy does not say what becomes of a float that an integer cannot hold.
        casts = [(whole if dtype.kind in "iu" else x).astype(dtype) for dtype in REAL]
        return casts, np.where(mask, x, x[::-1]), np.where(mask, x, x.dtype.type(0))

    x = samples(source)
    if source == np.float64:
        x = np.append(x, [1 + 2**-11 + 2**-30, 1 + 3 * 2**-11 - 2**-30, 65520 - 2**-20])
    whole = np.where((x >= 0) & (x < 127), x, 0) if source.kind == "f" else x.copy()
    assert_agrees(function, (x, whole, np.arange(len(x)) % 3 > 0), tolerance=0)


@pytest.mark.parametrize("source", REAL, ids=str)
def test_no_cast_of_a_chain_is_optimised_away(source):
    numbers = (
        [0.4, 2.9999999999, 2.9999, 100.7] if source.kind == "f" else [1, -1, 256, 2049, 2**32]
    )
    # NumPy does not say what becomes of a float that an integer cannot hold.
    chains = [
        (b, c)
        for b, c in itertools.product(REAL, REAL)
        if source.kind == "f" or b.kind != "f" or c.kind not in "iu"
    ]

    def function(arrays):
        return [x.astype(b).astype(c)[::-1] for x, (b, c) in zip(arrays, chains, strict=True)]

    assert_agrees(function, [[np.array(numbers).astype(source) for _ in chains]], tolerance=0)


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_reductions_scans_sorts_and_scatters(dtype):
    def ordered(x, i):
        axes = itertools.product((np.max, np.min, np.argmax, np.argmin), (0, 2, None))
        high, low = x.copy(), x.copy()
        np.maximum.at(high, i, x[::-1])
        np.minimum.at(low, i, x[::-1])
        scans = np.maximum.accumulate(x, 1), np.minimum.accumulate(x, 2)
        return (
            [f(x, axis) for f, axis in axes],
            scans,
            high,
            low,
            np.sort(x),
            np.argsort(x, 0, "stable"),
        )

    def summed(x, i):
        axes = itertools.product((np.sum, np.prod, np.any, np.all), (1, (0, 2), None))
        written = x.copy()
        written[i] = x[::-1]
        return [f(x, axis) for f, axis in axes], x.cumsum(1), x.cumprod(2), x @ x.mT, written

    rng, shapes = np.random.default_rng(0), [(3, 4, 5), (7, 1, 9), (2, 0, 3), (0, 2, 2), (2, 2, 0)]
    calls = [(rng.choice(edges(dtype), shape), rng.integers(-1, 1, shape[0])) for shape in shapes]
    assert_agrees(ordered, *calls[:2])
    if dtype.kind == "f":
        calls = [(rng.choice([1, -1, 0.5, 2, -2], x.shape).astype(dtype), i) for x, i in calls]
    assert_agrees(summed, *calls[:2])
    for empty in calls[2:]:
        assert_agrees(summed, empty)


def test_a_long_sum_of_float32_keeps_its_digits():
    x = np.full(10**6, 0.1, np.float32)
    assert_same(export(np.sum, x[:5])(x), x.sum())


def test_logarithms_are_exact_at_powers_of_their_base():
    exponents = np.arange(-20.0, 21)
    model = export(lambda a, b: (np.log2(a), np.log10(b)), exponents + 30, exponents + 40)
    powers = 2**exponents, np.array([float(f"1e{k:.0f}") for k in exponents])
    assert_same(model(*powers), [exponents, exponents], 0)
