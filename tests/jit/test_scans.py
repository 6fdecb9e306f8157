"""Running totals and short correlations, as fused work."""

import random
import re

import algebra
import numpy as np
import pytest
from agreement import assert_agrees
from anyshape import jit
from random_programs import random_array

SCANS = ["np.cumsum", "np.cumprod", "np.nancumsum"]
SCANS += [f"np.{name}.accumulate" for name in ("add", "maximum", "minimum", "logical_or")]
USES = [
    "s(a, k)",
    "s(a * a, k) + a",
    "s(s(a, k), 0)",
    "s(s(a, 0), -1), s(a, k)",
    "s(a, k).sum(0)",
    "(s(a, k) > 1).sum()",
    "s(a[::-1], k)[::-1]",
    "s(a, k)[1:] == s(a, k)[:-1]",
    "s(a, k)[..., -1:] * a",
    "s(a.T, 0).T * s(a, k)",
    "s(a[None] * a[:1, None], 0), s(a.sum(k, keepdims=True), 0)",
    "a.__setitem__(..., s(a, k) > 0)",
]


@pytest.mark.parametrize("seed", range(60 * len(USES)))
def test_any_scan_gives_numpys_elements(seed):
    rng = random.Random(seed)
    rank, scan = rng.randint(1, 3), rng.choice(SCANS)
    source = USES[seed % len(USES)].replace("k)", f"{rng.randrange(-rank, rank)})")
    source = source.replace("(k,", "(0,")
    compiled = jit(eval(f"lambda a: ({source})", {"s": eval(scan), "np": np}), strict=True)
    dtype = rng.choice(
        ["i8", "i2", "u1", "?", *(["i4"] if "prod" in scan else ["f4", "f8", "c16"])]
    )
    for _ in range(3):
        shape = rng.choices([0, 1, 2, 3, 9, 40], k=rank)
        if rng.random() < 0.5:
            shape[rng.randrange(rank)] = rng.choice([[40_000], [700, 3000], [300]][rank - 1])
        rtol = 1e-4 if dtype == "f4" and ".sum" in source else 0
        assert_agrees(compiled, random_array(rng, shape, dtype), rtol=rtol, order=False)


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("shape", [(7,), (300_000,), (500, 700), (50_000, 3), (3, 50_000)])
def test_floats_accumulate_in_numpys_order(shape, dtype):
    def scans(a):
        return np.cumsum(a), a.cumsum(0), (a * a).cumsum(-1), np.cumprod(1 + a / 1024, axis=0)

    compiled = jit(scans, strict=True)
    assert_agrees(compiled, np.random.default_rng(0).standard_normal(shape, dtype), rtol=0)
    assert "call" not in str(compiled.state().graph)


def test_a_scan_keeps_signed_zeros_and_nans():
    def scans(a):
        return np.cumsum(a), np.maximum.accumulate(a), np.minimum.accumulate(a), np.cumprod(a)

    a = np.array([-0.0, -0.0, 1, -np.inf, np.nan, 2])
    with np.errstate(all="ignore"):
        for got, want in zip(jit(scans, strict=True)(a), scans(a), strict=True):
            np.testing.assert_array_equal(got, want)
            np.testing.assert_array_equal(np.signbit(got[:3]), np.signbit(want[:3]))


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_scan_warns_as_numpy_does(size):
    a = np.ones(size)
    a[-2:] = 1e308
    with pytest.warns(RuntimeWarning) as seen:
        result = jit(lambda a: np.cumsum(a * 1.0) - 1, strict=True)(a)
    assert [str(warning.message) for warning in seen] == ["overflow encountered in accumulate"]
    assert np.isinf(result).tolist() == [False] * (size - 1) + [True]


def test_scans_fuse_with_their_producers_and_users():
    compiled = jit(algebra.worst_drawdown, strict=True)
    assert_agrees(compiled, np.random.default_rng(0).normal(size=100_000))
    assert compiled.explain().count("fused over") == 1


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_short_filters_agree_at_every_length(function, mode):
    compiled = jit(
        lambda a, v: (function(a, v, mode), function(a * 2, v, mode)[1:] + 1), strict=True
    )
    rng = random.Random(0)
    for dtypes in ("dd", "ff", "fd"):
        for length in (1, 2, 5, 8, 33, 70, 20_000):
            for taps in (1, 2, 3, 4, 9, 64, 65):
                a, v = random_array(rng, [length], dtypes[0]), random_array(rng, [taps], dtypes[1])
                assert_agrees(compiled, a, v, rtol=0)
    assert "correlate" in compiled.explain()


def test_an_infinite_tap_does_not_meet_the_padding():
    compiled = jit(lambda a, v: np.convolve(a, v), strict=True)
    assert_agrees(compiled, np.arange(1.0, 50), np.array([np.inf, 1, 2]), rtol=0)


def drawdown(returns, lowest):
    wealth = np.empty(len(returns) + 1)
    wealth[0] = returns[0]
    np.cumprod(np.where(np.isnan(returns), 1, returns + 1), out=wealth[1:])
    peak = np.fmax.accumulate(wealth)
    return peak, np.fmin.accumulate(returns), np.nanmin(wealth / peak - 1, axis=0, out=lowest)


@pytest.mark.parametrize("start", [[0.5], [np.nan, np.nan, 0.25, np.nan], [np.nan, -np.inf]])
def test_scans_that_skip_nan_or_have_an_out_fuse(start):
    compiled = jit(drawdown, strict=True)
    returns = np.append(start, np.random.default_rng(0).normal(0, 0.01, 5000))
    assert_agrees(compiled, returns, np.zeros(()), rtol=0)
    assert re.findall(r"call (\w+)", compiled.explain()) == ["nanmin"]
