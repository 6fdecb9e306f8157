"""Each elementwise primitive has a rule that finite differences confirm, or a mark."""

import importlib

import numpy as np
import pytest
from anyshape import TraceError, _core, grad
from slopes import check_gradient

REAL, POSITIVE, UNIT, PROBABILITY = (-3, 3), (0.3, 4), (-0.9, 0.9), (0.1, 0.9)
DOMAINS = {
    (REAL,): """negative positive absolute fabs conjugate square degrees radians deg2rad rad2deg exp
        exp2 expm1 cbrt sin cos arctan sinh cosh tanh arcsinh erf erfc expit log_expit ndtr log_ndtr
        exprel exp10 j0 j1 i0 i1 i0e i1e""",
    (POSITIVE,): "sqrt reciprocal log log2 log10 log1p gamma gammaln psi entr y0 y1 k0 k1",
    (UNIT,): "tan arcsin arccos arctanh erfinv erfcx",
    (PROBABILITY,): "erfcinv logit ndtri",
    ((1.2, 4),): "arccosh",
    (REAL, REAL): """add subtract multiply maximum minimum fmax fmin copysign arctan2 hypot
        logaddexp logaddexp2 nextafter""",
    (REAL, POSITIVE): "divide remainder fmod xlogy xlog1py",
    (POSITIVE, REAL): "power float_power huber boxcox boxcox1p",
    (POSITIVE, POSITIVE): "beta betaln rel_entr kl_div",
    (REAL, REAL, REAL): "clip",
}
SMOOTH = {name: domain for domain, names in DOMAINS.items() for name in names.split()}
FLAT = ("sign", "floor", "ceil", "trunc", "rint", "spacing", "floor_divide")
PARTLY = {
    "where": lambda ufunc: lambda x, y: ufunc(x > y, x, y),
    "ldexp": lambda ufunc: lambda x, y: ufunc(x * y, np.arange(-3, 5)),
    "heaviside": lambda ufunc: lambda x, y: x * ufunc(np.arange(-3, 5), y),
    "gammainc": lambda ufunc: lambda x, y: ufunc(2.5, x * y),
    "gammaincc": lambda ufunc: lambda x, y: ufunc(2.5, x * y),
}
"""Those of which an operand has no derivative, and a use of them that has one."""
UFUNCS = {
    name: getattr(importlib.import_module(module), name)
    for module, name in _core.UFUNCS
    # These take only integers, or only complex numbers.
    if not name.startswith(("scalar_", "imag"))
}


def drawn(*domains):
    rng = np.random.default_rng(3)
    return [rng.uniform(*domain, 8) for domain in domains]


def test_every_primitive_with_a_float_result_is_in_a_table():
    def gives_floats(ufunc):
        return any(loop[-1] == "d" for loop in getattr(ufunc, "types", "d"))

    inexact = {name for name, ufunc in UFUNCS.items() if gives_floats(ufunc)}
    assert inexact == {*SMOOTH, *FLAT, *PARTLY}


@pytest.mark.parametrize("name", SMOOTH)
def test_the_rule_holds_to_second_order(name):
    check_gradient(UFUNCS[name], *drawn(*SMOOTH[name]), step=1e-5, tolerance=1e-6)


@pytest.mark.parametrize("name", PARTLY)
def test_the_other_operands_have_rules(name):
    check_gradient(PARTLY[name](UFUNCS[name]), *drawn(POSITIVE, POSITIVE))


@pytest.mark.parametrize("name", FLAT)
def test_a_step_function_is_flat(name):
    ufunc, (x,) = UFUNCS[name], drawn(REAL)
    gradient = grad(lambda x: np.sum(ufunc(*[x] * ufunc.nin) + x))(x)
    np.testing.assert_array_equal(gradient, np.ones(8))


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_an_operand_with_no_rule_is_refused(name):
    ufunc = UFUNCS[name]
    with pytest.raises(TraceError, match=f"`{name}` has no derivative in its argument 1"):
        # A plain call has a rule in Python.
        grad(lambda a: ufunc(a, 2.0, dtype=float))(1.5)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("psi", [-2.5, -0.3, 0.05, 30.0]),
        ("gammaln", [-2.5, -0.3, 0.05, 30.0]),
        ("log_ndtr", [-300.0, -40.0, 0.0, 50.0]),
        ("exprel", [-0.021, -0.019, 0.0, 1e-9]),
        ("j1", [0.0, 1.0]),
        ("i1", [0.0, 1.0]),
    ],
)
def test_rules_with_several_forms_hold_in_each(name, points):
    order = 1 if name in ("j1", "i1") else 2
    check_gradient(UFUNCS[name], np.array(points), order=order, step=1e-6, tolerance=1e-5)


@pytest.mark.parametrize("name", ["boxcox", "boxcox1p"])
def test_box_cox_is_smooth_where_it_becomes_a_logarithm(name):
    exponents = np.array([0.0, 1e-9, -0.01, 0.017, 0.03])
    check_gradient(UFUNCS[name], np.full(5, 2.5), exponents, step=1e-5, tolerance=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("name", SMOOTH)
def test_a_narrow_parameter_has_a_narrow_gradient(name, dtype):
    ufunc = UFUNCS[name]
    params = [x.astype(dtype) for x in drawn(*SMOOTH[name])]
    gradient = grad(lambda params: np.sum(ufunc(*params), dtype=np.float64))
    wide = gradient([x.astype(np.float64) for x in params])
    for narrow, expected in zip(gradient(params), wide, strict=True):
        assert narrow.dtype == dtype
        tolerance = 40 * np.finfo(dtype).eps
        np.testing.assert_allclose(narrow, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda x: np.maximum(x, 1.0), 1.0, 0.5),
        (lambda x: np.minimum(x, x), 1.0, 1.0),
        (lambda x: np.fmax(x, np.nan), 1.0, 1.0),
        (lambda x: np.clip(x, 0.0, 1.0), 1.0, 0.5),
        (np.abs, 0.0, 0.0),
        (lambda x: np.hypot(x, 0.0), 0.0, 0.0),
        (lambda x: x**0, 0.0, 0.0),
        (lambda x: x**1, 0.0, 1.0),
        (lambda x: x**3, -2.0, 12.0),
        (lambda x: np.sum(x ** np.arange(3)), 0.0, 1.0),
        (lambda x: 0.0**x, 2.0, 0.0),
        (lambda x: np.logaddexp(x, -np.inf), 2.0, 1.0),
        (lambda x: np.logaddexp(np.logaddexp(x - np.inf, -np.inf), x), 2.0, 1.0),
        (lambda x: UFUNCS["xlogy"](0.0, x), 0.0, 0.0),
        (lambda x: UFUNCS["boxcox"](0.0, x), 2.0, 0.25),
        (np.sqrt, 0.0, np.inf),
    ],
)
def test_kinks_and_edges(function, at, slope):
    assert grad(function)(np.float64(at)) == slope
