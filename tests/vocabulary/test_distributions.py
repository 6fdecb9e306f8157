"""The distributions of `scipy.stats` compile, and agree with SciPy at every edge."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from anyshape import TraceError, jit
from anyshape._ops.statistics.distributions import METHODS
from anyshape._ops.statistics.families import DISCRETE, FAMILIES
from scipy import stats

POINTS = [-np.inf, -800, -30, -2, -0.3, 0, 1e-9, 0.4, 0.5, 1, 1.5, 2, 7, 40, 800, np.inf, np.nan]
SHAPES = [np.nan, -1, 0, 0.3, 1, 2, 7, 45]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def methods_of(name):
    return [each for each in METHODS if hasattr(getattr(stats, name), each)]


def assert_same(got, want, rtol=1e-12, atol=1e-300):
    assert type(got) is type(want)
    np.testing.assert_allclose(got, want, rtol, atol, strict=True)


@pytest.mark.parametrize("name", FAMILIES)
def test_values_in_and_out_of_the_support_and_of_the_valid_parameters(name):
    real = getattr(stats, name)
    methods = [each for each in methods_of(name) if each not in ("ppf", "isf")]
    methods = methods if FAMILIES[name].cdf else methods[:2]
    # SciPy integrates numerically in the short tail of `skewnorm`.
    shapes = [np.nan, -1, 0] if name == "skewnorm" else SHAPES
    axes = [POINTS, *[shapes] * real.numargs, [0, 1.0], *[[1, 2.0, -1]] * (name not in DISCRETE)]
    args = np.ix_(*axes)

    def each(*args):
        return [getattr(real, method)(*args) for method in methods]

    for method, got, want in zip(methods, jit(each, strict=True)(*args), each(*args), strict=True):
        # A log near 0 has the error of the number whose log it is.
        atol = 1e-13 if method.startswith("log") else 1e-300
        is_close = np.isclose(got, want, 2e-12, atol, equal_nan=True)
        places = [[a[i] for a, i in zip(axes, at, strict=True)] for at in np.argwhere(~is_close)]
        assert not places, (method, places[:5], got[~is_close][:5], want[~is_close][:5])


@pytest.mark.parametrize("df", [1e-3, 29.9, 30.1, 1e4, 1e13, np.inf])
def test_students_density_for_any_degrees_of_freedom(df):
    x = np.array([-50, 0, 0.1, 3])
    compiled = jit(lambda x, df: stats.t.logpdf(x, df), strict=True)
    assert_same(compiled(x, df), stats.t.logpdf(x, df), 1e-11)


def test_a_mass_keeps_its_digits_for_many_trials():
    k = np.arange(299_000, 301_000, 500)
    compiled = jit(lambda k, p: stats.binom.pmf(k, 10**6, p), strict=True)
    assert_same(compiled(k, 0.3), stats.binom.pmf(k, 10**6, 0.3), 1e-15)


STUDENT, COUNTS = stats.t(4, np.array([0.0, 1.0, 2.0]), scale=2.0), stats.poisson(mu=2.5)
COV = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 0.5]])
NORMAL, SIMPLEX = stats.multivariate_normal([1, 2, 3], COV), stats.dirichlet([0.5, 2, 3])
SERIES, TABLE = pd.Series([1.0, 2.0, 4.0]), pd.DataFrame(COV)


def in_a_loop(x, s):
    total, prior = 0.0, stats.gamma(2.0, scale=s)
    while total > -20:
        total = total + prior.logpdf(x[0]) + stats.norm.logpdf(x[1], total, 9.0)
    return total


FORMS = {
    "keywords": lambda x, s: stats.gamma.logpdf(x=x, scale=s, a=2),
    "a number": lambda x, s: stats.beta.cdf(s / 2, 2, b=3),
    "a list": lambda x, s: stats.poisson.pmf([0, 1, 2], mu=s),
    "pandas": lambda x, s: stats.t(s, x).logpdf(SERIES) + NORMAL.logpdf(TABLE),
    "ints": lambda x, s: stats.binom.logpmf((x * 10).astype(np.int32), 9, x),
    "float32": lambda x, s: stats.expon.sf(x.astype(np.float32), scale=s),
    "empty": lambda x, s: stats.nbinom.pmf(x[:0], s, 0.5),
    "quantiles": lambda x, s: stats.t.ppf(x, s, 1, 2) + stats.poisson.isf(x, s),
    "no formula": lambda x, s: stats.vonmises.cdf(x, s),
    "frozen inside": lambda x, s: stats.t(3, x, scale=s).logpdf(x[::-1]),
    "frozen inside, discrete": lambda x, s: stats.nbinom(s, x).cdf(3),
    "frozen outside": lambda x, s: STUDENT.logsf(x) + STUDENT.pdf(s) + COUNTS.logpmf(x // 0.1),
    "frozen in a loop": in_a_loop,
    "a size": lambda x, s: np.ones(int(stats.poisson.ppf(0.9, 3.0))) * s,
    "normal": lambda x, s: stats.multivariate_normal.logpdf(x, x[::-1], COV * s),
    "normal of rows": lambda x, s: stats.multivariate_normal.pdf(np.outer(x, x), cov=COV),
    "normal of a stack": lambda x, s: stats.multivariate_normal.logpdf(COV[:, None] * x, x, s),
    "normal, diagonal": lambda x, s: stats.multivariate_normal(x, x).logpdf(COV),
    "normal of one variable": lambda x, s: stats.multivariate_normal.logpdf(x, s, s),
    "normal of a number": lambda x, s: stats.multivariate_normal().pdf(s),
    "normal, one triangle": lambda x, s: stats.multivariate_normal.logpdf(x, cov=np.tril(COV)),
    "normal, singular": lambda x, s: stats.multivariate_normal.logpdf(
        np.stack([x, x**2]), cov=np.outer(x, x), allow_singular=True
    ),
    "normal outside": lambda x, s: NORMAL.logpdf(x) + NORMAL.pdf(COV * s),
    "dirichlet": lambda x, s: stats.dirichlet.logpdf(x, x + s),
    "dirichlet, one short": lambda x, s: stats.dirichlet(x).pdf(np.outer(x[:2], x)),
    "dirichlet outside": lambda x, s: SIMPLEX.logpdf(x),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_call(form):
    compiled = jit(FORMS[form], strict=True)
    for args in (np.array([0.2, 0.3, 0.5]), 1.5), (np.array([0.6, 0.1, 0.3]), 0.7):
        assert_same(compiled(*args), FORMS[form](*args))
    assert compiled.stats().traces == 1


def test_a_frozen_argument_is_guarded_by_its_kind_and_not_its_parameters():
    compiled, x = jit(lambda frozen, x: frozen.logpdf(x), strict=True), np.array([0.5, 2.0, 4.0])
    for frozen in stats.gamma(2.0), stats.gamma(3.5), stats.chi2(3.5), stats.gamma(2.0, scale=3.0):
        assert_same(compiled(frozen, x), frozen.logpdf(x))
    assert compiled.stats().traces == 3
    frozen = pickle.loads(pickle.dumps(stats.vonmises(2.0)))
    assert_same(compiled(frozen, x), frozen.logpdf(x))
    # This has the same class, and another support.
    with pytest.raises(TraceError, match="variant"):
        compiled(stats.vonmises_line(2.0), x)


class Shifted(type(stats.norm)):
    def _logpdf(self, x):
        return super()._logpdf(x - 1)


OTHER = Shifted()
UNSUPPORTED = [
    lambda x: OTHER.logpdf(x),
    lambda x: stats.levy(1.0).logpdf(x),
    lambda x: stats.norm(x).mean(),
    lambda x: stats.multivariate_normal.logpdf(x, cov=stats.Covariance.from_diagonal(x)),
]


@pytest.mark.parametrize("function", UNSUPPORTED)
def test_what_has_no_rule_is_left_to_scipy(function):
    x = np.array([2.0, 3.0])
    assert_same(jit(function)(x), function(x))
    with pytest.raises(TraceError):
        jit(function, strict=True)(x)


def test_a_frozen_distribution_that_is_returned_is_real():
    compiled = jit(
        lambda x: (stats.norm(loc=x.sum()), stats.multivariate_normal(x, x)), strict=True
    )
    single, joint = compiled(np.array([1.0, 2.0]))
    assert (single.mean(), joint.cov.tolist()) == (3, [[1, 0], [0, 2]])


def refrozen(x):
    prior = stats.norm(x[0])
    while x[0] < 3:
        x = x + 1
        prior = stats.norm(prior.logpdf(x[0]))
    return prior.logpdf(x)


def written_after_freezing(x):
    x = x.copy()
    single, joint = stats.norm(x), stats.multivariate_normal(x, x)
    while x[0] < 3:
        x += 1
    return single.logpdf(1.0) + joint.logpdf([0, 1])


@pytest.mark.parametrize("function", [refrozen, written_after_freezing])
def test_a_frozen_distribution_follows_a_loop(function):
    compiled = jit(function)
    for x in np.array([[0.5, 1.0], [2.5, 1.0], [4.0, 2.0]]):
        assert_same(compiled(x), function(x))


BAD = [
    (lambda x: stats.multivariate_normal.logpdf(x, cov=np.diag(x)), [[1, 0], [1, -1], [1, 1e-11]]),
    (lambda x: stats.multivariate_normal(x, x).logpdf(x), [[1, np.nan]]),
    (lambda x: stats.dirichlet.logpdf(x, [0.5, 2]), [[0, 1], [0.5, 0.6], [-1, 2]]),
    (lambda x: stats.dirichlet(x).logpdf([0.5, 0.5]), [[0, 1]]),
]


@pytest.mark.parametrize(("function", "inputs"), BAD)
def test_bad_data_raises_scipys_error_from_the_plan(function, inputs):
    compiled = jit(function, strict=True)
    compiled(np.array([0.25, 0.75]))
    for x in np.array(inputs, float):
        with pytest.raises(ValueError) as want:
            function(x)
        with pytest.raises(type(want.value)) as got:
            compiled(x)
        assert str(got.value) == str(want.value)
    assert compiled.stats().traces == 1


def test_no_warning_comes_from_outside_the_support(recwarn):
    x = np.array([-1.0, 0.0, 0.5])
    for name, method in itertools.product(("lognorm", "weibull_min", "pareto"), ("logpdf", "cdf")):
        jit(lambda f, x: f(x, x), strict=True)(getattr(getattr(stats, name), method), x)
    assert not recwarn


def test_compiling_numpy_imports_no_scipy():
    code = (
        "import sys, anyshape; anyshape.grad(lambda x: x * x)(2.0); print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
