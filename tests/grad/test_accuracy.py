"""Each elementwise rule against mpmath, by relative error, over the whole range of its dtype."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from anyshape import custom_vjp, grad, jvp, stop_gradient
from test_ufunc_rules import SMOOTH, UFUNCS

SMALL = [1e-300, 1e-160, 1e-30, 1e-19, 1e-9, 1e-4, 0.019, 0.3, 0.49, 0.51, 0.97]
MODERATE = [1.03, 2.4, 3.9, 4.1, 8.5, 21.0, 23.0, 40.0, 85.0, 300.0, 700.0]
LARGE = [1e4, 1e9, 1e15, 3e19, 1e30, 1e100, 1e160, 1e300]
FEW = [1e-300, 1e-30, 1e-7, 0.3, 1.0, 2.0, 13.0, 1e7, 1e30, 1e300]


def signed(points):
    return [*points, *(-x for x in points), 0.0]


POSITIVE = SMALL + MODERATE + LARGE
REAL, BOUNDED = signed(POSITIVE), signed(SMALL + MODERATE)
NEAR_ONE = [1 - 1e-3, 1 - 2.0**-23, 1 - 2.0**-52]
UNIT, PROBABILITY = signed(SMALL + NEAR_ONE), SMALL + NEAR_ONE
POLES = [*POSITIVE, -1e-9, -0.3, -0.999, -2.5, -30.25]
EXPONENTS = signed([1e-9, 0.1, 0.5, 1.0, 2.0, 3.0, 40.0])


def ndtr(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2


def erfcx(x):
    return mp.erfc(x) * mp.exp(x * x) if x < 1e3 else mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)


def erfcinv(p):
    start = UFUNCS["erfcinv"](float(p))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / p), (start, start + 1e-9), verify=False)


def boxcox(log, exponent):
    return mp.expm1(exponent * log) / exponent if exponent else log


def betaln(a, b):
    with mp.extraprec(max(0, mp.mag(a + b))):
        return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def logaddexp(a, b):
    return max(a, b) + mp.log1p(mp.exp(-abs(a - b)))


SHAPES = [1e-9, 0.3, 2.0, 13.0, 1e3, 1e7, 1e15]
TIES = signed([1e-9, 1.0, 30.0, 600.0, 1e9, 1e30])
ORACLES = {
    "square": (lambda x: x * x, REAL),
    "reciprocal": (lambda x: 1 / x, REAL[:-1]),
    "sqrt": (mp.sqrt, POSITIVE),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), REAL[:-1]),
    "degrees": (mp.degrees, REAL),
    "radians": (mp.radians, REAL),
    "exp": (mp.exp, BOUNDED),
    "exp2": (lambda x: 2**x, BOUNDED),
    "exp10": (lambda x: 10**x, BOUNDED),
    "expm1": (mp.expm1, BOUNDED),
    "log": (mp.log, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "log1p": (mp.log1p, UNIT + POSITIVE),
    "sin": (mp.sin, BOUNDED),
    "cos": (mp.cos, BOUNDED),
    "tan": (mp.tan, BOUNDED),
    "arcsin": (mp.asin, UNIT),
    "arccos": (mp.acos, UNIT),
    "arctan": (mp.atan, REAL),
    "sinh": (mp.sinh, BOUNDED),
    "cosh": (mp.cosh, BOUNDED),
    "tanh": (mp.tanh, [*BOUNDED, 1e4, -1e30]),
    "arcsinh": (mp.asinh, REAL),
    "arccosh": (mp.acosh, [1 + 2.0**-52, 1 + 2.0**-23, *MODERATE, *LARGE]),
    "arctanh": (mp.atanh, UNIT),
    "erf": (mp.erf, BOUNDED),
    "erfc": (mp.erfc, BOUNDED),
    "erfcx": (erfcx, BOUNDED + LARGE),
    "erfinv": (mp.erfinv, UNIT),
    "erfcinv": (erfcinv, [*PROBABILITY, 1.5, 1.999]),
    "ndtr": (ndtr, BOUNDED),
    "ndtri": (lambda p: -mp.sqrt(2) * erfcinv(2 * p), PROBABILITY),
    "log_ndtr": (lambda x: mp.log(ndtr(x)) if x < 0 else mp.log1p(-ndtr(-x)), [*BOUNDED, -1e9]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [*BOUNDED, 1e4, -1e30]),
    "logit": (lambda p: mp.log(p / (1 - p)), PROBABILITY),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [*BOUNDED, -1e30]),
    "exprel": (lambda x: mp.expm1(x) / x if x else 1, [*BOUNDED, -1e9, -1e100]),
    "gamma": (mp.gamma, [x for x in POLES if x < 200]),
    "gammaln": (lambda x: mp.loggamma(x).real, POLES),
    "psi": (mp.digamma, POLES),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "j0": (mp.j0, BOUNDED),
    "j1": (mp.j1, BOUNDED),
    "y0": (lambda x: mp.bessely(0, x), [1e-30, 1e-4, 0.3, 4.1, 700.0]),
    "y1": (lambda x: mp.bessely(1, x), [1e-30, 1e-4, 0.3, 4.1, 700.0]),
    "i0": (lambda x: mp.besseli(0, x), BOUNDED),
    "i1": (lambda x: mp.besseli(1, x), BOUNDED),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), REAL[:-1]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), REAL[:-1]),
    "k0": (lambda x: mp.besselk(0, x), [1e-30, 1e-4, 0.3, 4.1, 700.0]),
    "k1": (lambda x: mp.besselk(1, x), [1e-30, 1e-4, 0.3, 4.1, 700.0]),
    "multiply": (lambda a, b: a * b, signed(FEW), FEW),
    "divide": (lambda a, b: a / b, signed(FEW)[:-1], FEW),
    "power": (mp.power, FEW, EXPONENTS),
    "float_power": (mp.power, FEW, EXPONENTS),
    "hypot": (mp.hypot, signed(FEW), FEW),
    "arctan2": (mp.atan2, FEW, signed(FEW)[:-1]),
    "logaddexp": (logaddexp, TIES, TIES),
    "logaddexp2": (lambda a, b: logaddexp(a * mp.ln2, b * mp.ln2) / mp.ln2, TIES, TIES),
    "xlogy": (lambda a, b: a * mp.log(b), [0.0, *FEW], FEW),
    "xlog1py": (lambda a, b: a * mp.log1p(b), [0.0, *FEW], [-0.999, *FEW]),
    "rel_entr": (lambda a, b: a * mp.log(a / b), FEW, [1.25 * x for x in FEW]),
    "kl_div": (lambda a, b: a * mp.log(a / b) - a + b, FEW, [1.25 * x for x in FEW]),
    "huber": (lambda d, r: r * r / 2 if r < d else d * (r - d / 2), [1e-9, 1.5, 1e9], FEW),
    "boxcox": (lambda x, b: boxcox(mp.log(x), b), FEW, EXPONENTS),
    "boxcox1p": (lambda x, b: boxcox(mp.log1p(x), b), [-0.999, *FEW], [*EXPONENTS, 1e7]),
    "beta": (lambda a, b: mp.exp(betaln(a, b)), SHAPES[:4], SHAPES[:4]),
    "betaln": (betaln, SHAPES, SHAPES),
}
"""For each ufunc, the same function in mpmath and the points for each operand."""

PIECEWISE_LINEAR = """negative positive absolute fabs conjugate deg2rad rad2deg add subtract maximum
    minimum fmax fmin copysign nextafter remainder fmod clip"""

COMPOSED = {
    "sinc": (np.sinc, mp.sincpi, signed([*SMALL, 0.32, 1.03, 8.3, 70.1])),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), *ORACLES["expit"]),
    "logistic, by a reciprocal": (lambda x: np.reciprocal(np.exp(-x) + 1.0), *ORACLES["expit"]),
    "logistic, by a power": (lambda x: (1 + np.exp(-x)) ** -1.0, *ORACLES["expit"]),
    "logistic, by odds": (lambda x: np.exp(x) / (1 + np.exp(x)), *ORACLES["expit"]),
    "softplus": (lambda x: -np.log(1 + np.exp(-x)), *ORACLES["log_expit"]),
    "softplus, by log1p": (lambda x: -np.log1p(np.exp(-x)), *ORACLES["log_expit"]),
    "log-cosh": (
        lambda x: np.log(np.cosh(x)),
        lambda x: mp.log1p(2 * mp.sinh(x / 2) ** 2),
        BOUNDED,
    ),
    "soliton": (lambda x: 1 / np.cosh(x) ** 2, lambda x: mp.sech(x) ** 2, BOUNDED),
    "squared magnitude": (lambda x: np.abs(x) ** 2, *ORACLES["square"]),
}
CASES = {name: (UFUNCS[name], *case) for name, case in ORACLES.items()} | COMPOSED


@functools.cache
def derivative(oracle, point, position, order):
    """By central differences, with as many digits as it takes for one to be left."""
    x = mp.mpf(point[position])
    step = mp.ldexp(
        min(1, abs(abs(x) - 1) or 1, abs(x) or min(map(abs, filter(None, [*point, 1])))), -40
    )
    weights = {1: {-1: -0.5, 1: 0.5}, 2: {-1: 1, 0: -2, 1: 1}}[order]
    bits = 130 + 40 * order
    while True:
        with mp.workprec(bits):
            at = [mp.mpf(value) for value in point]
            terms = [
                weight * oracle(*at[:position], x + k * step, *at[position + 1 :])
                for k, weight in weights.items()
            ]
            total, noise = mp.fsum(terms), mp.ldexp(max(1e-300, *map(abs, terms)), 70 - bits)
            if abs(total) > noise or noise / step**order < mp.mpf("1e-310"):
                return total / step**order
        bits *= 2


def points_of(name, dtype):
    """Those at which the function is finite. Where they can, both dtypes have the same ones."""
    function, _, *axes = CASES[name]
    points = np.array(list(itertools.product(*axes)))
    rounded = points.astype(np.float32)
    is_narrow = np.isfinite(rounded) & ((abs(rounded) > 1e-38) | (points == 0))
    is_narrow &= (abs(rounded) != 1) | (abs(points) == 1)
    points = np.where(is_narrow, rounded, points)[is_narrow.all(1) | (dtype == np.float64)]
    return points[np.isfinite(function(*points.astype(dtype).T))].astype(dtype)


def test_every_curved_ufunc_has_an_oracle():
    assert {*ORACLES, *PIECEWISE_LINEAR.split()} == set(SMOOTH)


def reverse(function, position):
    return grad(lambda *args: function(*args).sum(), position)


def forward(function, position):
    def slope(*args):
        before, x, after = args[:position], args[position], args[position + 1 :]
        return jvp(lambda x: function(*before, x, *after), (x,), (np.ones_like(x),))[1]

    return slope


@np.errstate(all="ignore")
@pytest.mark.parametrize(
    ("name", "modes"),
    [
        pytest.param(name, modes, id="-".join([name, *(mode.__name__ for mode in modes)]))
        for name in CASES
        for modes in ([reverse], [reverse, reverse], [forward], [reverse, forward])
        # Forward mode takes these step by step, so their tails are right only in absolute terms.
        if forward not in modes or name not in ("logistic, by a power", "logistic, by odds")
    ],
)
def test_a_derivative_has_nearly_all_its_digits(name, modes):
    (function, oracle, *axes), order = CASES[name], len(modes)
    for position, dtype in itertools.product(range(len(axes)), [np.float32, np.float64]):
        slope, limits, points = function, np.finfo(dtype), points_of(name, dtype)
        for mode in modes:
            slope = mode(slope, position)
        for point, got in zip(points.tolist(), slope(*points.T.copy()).tolist(), strict=True):
            want = derivative(oracle, tuple(point), position, order)
            allowed = 1000 * order * float(limits.eps) * abs(want) + 4 * float(limits.tiny)
            if order == 2 and abs(point[position]) < 1e-3:
                # The second derivative of an odd function is 0 at 0, and has a small error near it.
                allowed += (
                    4 * float(limits.eps) * abs(derivative(oracle, tuple(point), position, 1))
                )
            assert abs(got - want) <= allowed or abs(want) > float(limits.max) / 4, (point, dtype)


@pytest.mark.parametrize("size", [-np.inf, -1e9, 1e30])
def test_a_huge_tie_splits_evenly(size):
    x = np.full(4, size, np.float32)
    np.testing.assert_array_equal(grad(np.logaddexp.reduce)(x), 0.25)
    np.testing.assert_array_equal(grad(lambda x: np.logaddexp(x[0], x[1]))(x), [0.5, 0.5, 0, 0])


@pytest.mark.parametrize(
    ("function", "derivatives"),
    [
        (np.sinc, [0, -(np.pi**2) / 3, 0, np.pi**4 / 5]),
        (np.tanh, [1, 0, -2]),
        (UFUNCS["expit"], [1 / 4, 0, -1 / 8]),
        (UFUNCS["exprel"], [1 / 2, 1 / 3, 1 / 4]),
        (UFUNCS["j1"], [1 / 2, 0, -3 / 8]),
        (UFUNCS["i1"], [1 / 2, 0, 3 / 8]),
        (lambda x: np.logaddexp(x, 0), [1 / 2, 1 / 4, 0, -1 / 8]),
        (lambda x: UFUNCS["xlogy"](0.0, x), [0, 0]),
        (lambda x: UFUNCS["boxcox"](np.e, x), [1 / 2, 1 / 3, 1 / 4]),
        (lambda x: UFUNCS["boxcox"](0.0, x + 1), [1, -2]),
        (lambda x: UFUNCS["boxcox"](x, 2.0), [0, 1]),
        (lambda x: UFUNCS["boxcox1p"](x - 1, 1.0), [1, 0]),
        (lambda x: np.sum(x ** np.arange(4.0)), [1, 2, 6, 0]),
        (lambda x: 0.0 ** (x + 2), [0, 0]),
        (lambda x: abs(x) ** 2, [0, 2, 0]),
    ],
)
def test_higher_derivatives_at_a_special_point(function, derivatives):
    for want in derivatives:
        function = grad(function)
        assert function(np.float64(0)) == pytest.approx(want, abs=1e-14)


RECOVERING = {
    "Gompertz": lambda p, x: p[0] * np.exp(-p[1] * np.exp(p[2] * x)),
    "logistic growth": lambda p, x: p[0] / (1 + p[1] * np.exp(p[2] * x)),
    "Richards": lambda p, x: p[0] * (1 + np.exp(p[2] * x)) ** -p[1],
    "root": lambda p, x: p[0] / np.sqrt(p[1] + np.exp(p[2] * x)),
    "Planck": lambda p, x: p[0] * x**3 / np.expm1(p[1] * x),
    "Hill": lambda p, x: p[0] / (1 + (x / p[1]) ** (200 * p[2])),
    "broadcast": lambda p, x: p / (2 + np.exp(p[0] * x))[:, None] ** 2,
    "multinomial": lambda p, x: 1 / (1 + np.exp(p * x[:, None]).sum(1)),
    "squashed": lambda p, x: np.tanh(p[0] * np.sinh(p[1] * x)),
    "mish": lambda p, x: np.tanh(p[0] * np.log1p(np.exp(p[1] * x))),
}


@np.errstate(over="ignore")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", RECOVERING)
def test_an_overflow_that_is_absorbed_adds_nothing(name, dtype):
    gradient = grad(lambda p, x: RECOVERING[name](p, x).sum())
    p, x = np.array([0.5, 1.25, 0.75], dtype), np.array([1.2, 1.3, 3000], dtype)
    np.testing.assert_allclose(gradient(p, x), gradient(p, x[:2]), rtol=1e-6, equal_nan=False)
    along = jvp(lambda p: RECOVERING[name](p, x).sum(), (p,), (p,))[1]
    np.testing.assert_allclose(along, gradient(p, x) @ p, rtol=1e-4, equal_nan=False)


@np.errstate(over="ignore")
@pytest.mark.parametrize(
    "function", [np.tanh, lambda x: 1 / (1 + np.exp(x)), lambda x: np.logaddexp(0, -x)]
)
def test_a_tangent_may_overflow_before_its_value(function):
    x = np.linspace(40, 95, 551, dtype=np.float32)
    for f in (function, reverse(function, 0)):
        assert (abs(jvp(f, (x,), (np.full_like(x, 100),))[1]) < 1e-14).all()


@np.errstate(all="ignore")
@pytest.mark.parametrize(
    ("function", "at"),
    [
        (lambda x: np.log(np.exp(x * np.ones(2)).sum()), 1000.0),
        (lambda x: np.sqrt(2 + np.exp(x)), 1000.0),
        (lambda x: 1 / (2 + np.exp(-np.log(x))), 0.0),
        (lambda x: 1 / (2 + np.exp(x) / x), 0.0),
        (lambda x: 1 / (2 + x ** (x - 1)), 0.0),
        (lambda x: np.cbrt(x) ** 3, 0.0),
        (lambda x: 1 / (1 + np.exp(np.cbrt(x) ** 3)), 0.0),
        (grad(lambda x: np.hypot(x, 0.0) ** 2), 0.0),
    ],
)
def test_a_slope_that_cannot_be_known_is_not_taken_for_zero(function, at):
    assert np.isnan(grad(function)(np.float64(at)))
    assert not np.isfinite(forward(function, 0)(np.float64(at)))


def exact_products(x, *left_out):
    """The running products of `x` without some factors, and 0 before the last of those."""
    factors = [1 if i in left_out else mp.mpf(value) for i, value in enumerate(x.tolist())]
    return [mp.fprod(factors[: j + 1]) * (j >= max(left_out)) for j in range(len(x))]


@np.errstate(all="ignore")
@pytest.mark.parametrize(("dtype", "tiny"), [(np.float32, 1e-25), (np.float64, 1e-200)])
@pytest.mark.parametrize(
    "powers", [[1, 1], [0, 1, 0, 1], [-1, 1, -1, 1], [-1.2, 0, 1, 1], [1, 1, 1.2]]
)
def test_the_slopes_of_a_product_outlast_it(powers, dtype, tiny):
    x = (tiny ** np.array(powers) * -3).astype(dtype)
    want = np.array([exact_products(x, i) for i in range(len(x))], float).T.astype(dtype)
    close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=np.finfo(dtype).tiny)
    close(grad(np.prod)(x), want[-1])
    close(grad(lambda x: x.reshape(1, -1, 1).prod((0, 1))[0])(x), want[-1])
    gradient = grad(lambda x, weights: np.cumprod(x) @ weights)
    close([gradient(x, weights) for weights in np.eye(len(x), dtype=dtype)], want)


@pytest.mark.parametrize("function", [np.prod, lambda x: np.cumprod(x)[-1]])
@pytest.mark.parametrize("x", [[2.0, 1e-20, 3.0], [1e-20, 0.0, 3.0]])
def test_a_small_factor_does_not_swamp_the_curvature_of_a_product(function, x):
    product = grad(lambda x: grad(function)(x).sum())(np.array(x))
    np.testing.assert_allclose(product, sum(x) - np.array(x), atol=1e-14)


@pytest.mark.parametrize(
    "function", [np.prod, lambda x: np.cumprod(x).sum(), lambda x: x[x > 9].prod()]
)
def test_a_product_of_nothing(function):
    gradient = grad(function)
    gradient(np.ones(3))
    assert gradient(np.ones(0)).shape == (0,)


def test_a_composition_is_not_taken_across_a_derivative_of_the_users():
    steep = custom_vjp(lambda x: np.exp(x))
    steep.defvjp(lambda x: (np.exp(x), x), lambda x, g: (8 * g,))
    assert grad(lambda x: 1 / (1 + steep(x)))(np.float64(0)) == -2
    assert grad(lambda x: x / (1 + stop_gradient(np.exp(x))))(np.float64(0)) == 0.5


@np.errstate(over="ignore")
def test_an_overflow_in_a_loop():
    def total(w, x):
        result = 0.0
        for i in range(len(x)):
            result += 1 / (1 + np.exp(w[0] * x[i])) + np.exp(-np.exp(w[1] * x[i]))
        return result

    x = np.tile([0.5, 2000.0], 200)
    np.testing.assert_allclose(grad(total)(np.ones(2), x), 200 * grad(total)(np.ones(2), x[:1]))
