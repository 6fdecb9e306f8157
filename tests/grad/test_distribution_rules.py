"""The derivatives of the distributions of `scipy.stats`."""

import mpmath
import numpy as np
import pytest
from anyshape import TraceError, grad, value_and_grad
from anyshape._ops.statistics.families import CONTINUOUS, DISCRETE
from anyshape._ops.statistics.incomplete import tail_slope
from scipy import special, stats
from slopes import check_gradient

SHAPES = {"truncnorm": (-0.7, 2.6), "bernoulli": (0.3,), "geom": (0.3,), "nbinom": (2.5, 0.4)}
SHAPES |= {"genextreme": (0.4,), "binom": (0.3,), "betabinom": (1.7, 2.6)}
TAILS = ["cdf", "sf", "logcdf", "logsf"]


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_continuous_distribution_in_every_argument(name):
    real = getattr(stats, name)
    shapes = SHAPES.get(name, (1.7, 2.6)[: real.numargs])
    methods = ["pdf", "logpdf", *TAILS * bool(CONTINUOUS[name].cdf)]
    x = np.array([0.4, 0.9, 1.3]) + 1.5 * (name == "pareto")
    check_gradient(lambda *args: [getattr(real, m)(*args) for m in methods], x, *shapes, 0.1, 1.4)


@pytest.mark.parametrize("name", DISCRETE)
def test_a_discrete_distribution_in_its_parameters(name):
    real, k = getattr(stats, name), np.arange(1 if name == "bernoulli" else 4) + (name == "geom")
    trials = (5,) * (name in ("binom", "betabinom"))
    methods = ["pmf", "logpmf", *TAILS * bool(DISCRETE[name].cdf)]
    check_gradient(
        lambda *shapes: [getattr(real, m)(k, *trials, *shapes) for m in methods],
        *SHAPES.get(name, (1.7,)),
    )


COV = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 0.5]])
STUDENT, NORMAL = stats.t(4, 0.5, 2.0), stats.multivariate_normal([1, 2, 3], COV)
EDGES = np.array([-np.inf, -1.0, 0.0, 0.5, 3.0, np.inf])
FORMS = {
    "frozen": lambda x, s: (stats.t(s, x, scale=s).logpdf(1.0), STUDENT.cdf(x), NORMAL.logpdf(x)),
    "many degrees of freedom": lambda x, s: 1e3 * stats.t.logpdf(x, 40 * s),
    "the middle": lambda x, s: (stats.t.cdf(x - 0.3, s), stats.logistic.logpdf(x - 0.3)),
    "the middle of a power": lambda x, s: stats.gennorm.cdf(x - 0.3, 2 * s),
    "a shape of 0": lambda x, s: [
        method(x, s - 1.5) for method in (stats.genextreme.logpdf, stats.genpareto.logsf)
    ],
    "quantiles": lambda x, s: (stats.gamma.ppf(x, s, x, s), stats.norm.isf(x, s, x)),
    "the ends of a quantile": lambda x, s: stats.uniform.ppf([0, 1], x[0], s),
    "infinite edges": lambda x, s: [
        stats.norm.cdf(EDGES, x[0], s),
        stats.gamma.cdf(EDGES, s, scale=x[0]),
        stats.t.sf(EDGES, s, x[0]),
    ],
    "a density at 0": lambda x, s: [
        stats.gamma.pdf(EDGES[1:-1], s, scale=x[0]),
        stats.lognorm.pdf(EDGES[1:-1], s, scale=x[0]),
        stats.expon.logpdf(EDGES[2:-1], scale=s),
    ],
    "counts beyond the support": lambda x, s: stats.binom.cdf([-1, 2, 3, 4], 3, x[0]),
    "truncated on one side": lambda x, s: stats.truncnorm.logpdf(x, -x[0] / s, np.inf / s, x[0], s),
    "missing data": lambda x, s: np.nansum(stats.t.logpdf([1, np.nan, 2], s, x, s)),
    "normal": lambda x, s: stats.multivariate_normal.logpdf(COV, x, COV + s * np.outer(x, x**2)),
    "normal, round": lambda x, s: stats.multivariate_normal(x, s).pdf(x**2),
    "normal, may be singular": lambda x, s: stats.multivariate_normal.logpdf(x, x**2, s * x, True),
    "dirichlet": lambda x, s: stats.dirichlet.logpdf(x / x.sum(), s + x),
    "dirichlet, one short": lambda x, s: stats.dirichlet(s * x).pdf(np.outer(x[:2], x)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_call(form):
    check_gradient(FORMS[form], np.array([0.2, 0.3, 0.5]), 1.5, step=3e-5)


@pytest.mark.parametrize(
    ("mass", "edge", "slopes", "curvatures"),
    [
        (lambda k, p: stats.binom.pmf(k, 3, p), 0, [-3, 3, 0, 0], [6, -12, 6, 0]),
        (lambda k, p: stats.binom.pmf(k, 3, p), 1, [0, 0, -3, 3], [0, 6, -12, 6]),
        (lambda k, p: stats.nbinom.pmf(k, 2, p), 1, [2, -2, 0, 0], [2, -8, 6, 0]),
        (lambda k, p: stats.geom.pmf(k, p), 1, [0, 1, -1, 0], [0, 0, -2, 2]),
        (lambda k, mu: stats.poisson.pmf(k, mu), 0, [-1, 1, 0, 0], [1, -2, 1, 0]),
    ],
)
def test_a_mass_has_its_slopes_at_the_end_of_its_parameter(mass, edge, slopes, curvatures):
    slope, at = grad(lambda p: mass(np.arange(4), p).sum()), np.full(4, float(edge))
    np.testing.assert_allclose(slope(at), slopes, atol=1e-14)
    np.testing.assert_allclose(grad(lambda p: slope(p).sum())(at), curvatures, atol=1e-14)


def test_invalid_parameters_have_no_finite_slope():
    for shape, scale in (-1.0, 1.0), (1.0, -1.0):
        slopes = grad(lambda *args: stats.gamma.logpdf(1.0, *args), (0, 1, 2))(shape, 0.0, scale)
        assert np.isnan(slopes).all()


def test_a_density_that_underflows_keeps_its_slope():
    compiled = value_and_grad(lambda x: stats.laplace.logpdf(x))
    assert compiled(900.0) == (stats.laplace.logpdf(900.0), -1)


@pytest.mark.parametrize(
    "function",
    [
        lambda s: stats.poisson.ppf(0.5, s),
        lambda s: stats.vonmises.cdf(0.5, s),
        grad(grad(lambda s: special.gammainc(s, 2.0))),
    ],
)
def test_what_has_no_derivative_is_refused(function):
    with pytest.raises(TraceError, match="no derivative"):
        grad(function)(1.5)


def test_a_singular_normal_has_no_derivative():
    slope = grad(lambda x: stats.multivariate_normal.logpdf(x, None, np.outer(x, x), True))
    with pytest.raises(np.linalg.LinAlgError, match="no derivative"):
        slope(np.ones(2))


def test_a_slope_that_would_be_noise_is_nan():
    assert np.isnan(grad(lambda a: special.gammainc(a, 2.0))(0.0))


def lower_beta(a, b, x):
    return mpmath.betainc(a, b, 0, x, regularized=True)


SMALLER_TAILS = {
    "gamma": lambda a, x: (
        mpmath.gammainc(a, 0, x, regularized=True)
        if x < 2
        else -mpmath.gammainc(a, x, regularized=True)
    ),
    "beta": lambda a, b, x: lower_beta(a, b, x) if x < 0.9 else -lower_beta(b, a, 1 - x),
    "t": lambda df, t: -mpmath.sign(t) * lower_beta(df / 2, 0.5, df / (df + t * t)) / 2,
}
POINTS = [
    *(("gamma", a, x) for a in (0.01, 1, 30) for x in (1e-8, 0.7, 1.2, 28, 300)),
    ("gamma", 5000.5, 4950),
    *(("beta", a, b, x) for a, b in [(0.02, 0.5), (3, 40), (200, 0.1)] for x in (0.05, 0.6, 0.999)),
    *(("t", df, t) for df in (0.1, 3, 200) for t in (-30, 0.01, 2)),
    ("t", 1e6, 2),
]


@pytest.mark.parametrize("point", POINTS, ids=str)
def test_the_slopes_of_a_tail_in_its_shapes_against_mpmath(point):
    family, *shapes, x = point
    for positions in [(0,), (0, 0), (1,), (0, 1), (1, 1)][: 3 * len(shapes) - 1]:
        orders = [positions.count(i) for i in range(len(shapes))]
        with mpmath.workdps(30):
            want = mpmath.diff(lambda *s: SMALLER_TAILS[family](*s, mpmath.mpf(x)), shapes, orders)
        got = tail_slope(family, positions, *map(np.float64, (*shapes, x)))
        assert got == pytest.approx(float(want), rel=1e-8, abs=1e-300), positions
