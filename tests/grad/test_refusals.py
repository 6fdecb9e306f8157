"""What has no gradient raises an error that names the line and the cause."""

import math

import numpy as np
import pytest
from anyshape import TraceError, grad, jit, value_and_grad, vjp
from scipy import linalg, special

X = np.array([0.5, -1.0, 2.0])
CAPTURED = np.zeros(3)


def returns_a_vector(x):
    return x * 2  # here


def returns_a_count(x):
    return np.sum(x > 0)  # here


def returns_a_pair(x):  # here
    return x.sum(), x


def returns_nothing(x):  # here
    x.sum()


def writes_to_its_parameter(x):
    x[1:] *= 2  # here
    return x.sum()


def writes_by_index(x):
    x[[0, 1]] = 0  # here
    return x.sum()


def prints_what_it_writes_to(x):
    CAPTURED[:] = x
    print(CAPTURED)  # here
    return x.sum()


def has_no_rule(x):
    return np.sum(special.spence(x))  # here


def orders_complex_numbers(x):
    return np.abs(np.maximum(x * 1j, 1)).sum()  # here


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (returns_a_vector, "it returns a 1-d float64 array, and a gradient needs a real scalar"),
        (returns_a_count, "it returns an `int64`"),
        (returns_a_pair, "it returns a `tuple`(.|\n)*help: pass `has_aux=True`"),
        (returns_nothing, "it returns None"),
        (writes_to_its_parameter, "it writes to an array that it did not make"),
        (writes_by_index, "it writes to an array that it did not make"),
        (prints_what_it_writes_to, "it prints or passes on an array from outside that it writes"),
        (has_no_rule, "`spence` has no derivative"),
        (orders_complex_numbers, "`maximum` has no derivative for complex values"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_error_names_the_line_and_the_cause(function, cause):
    gradient, x = grad(function), X.copy()
    for _ in range(2):
        with pytest.raises(TraceError, match=cause) as caught:
            gradient(x)
        assert f"grad({function.__name__}) cannot be computed" in str(caught.value)
        assert "# here" in str(caught.value)
    assert gradient.stats().traces == 1
    assert (x == X).all() and not CAPTURED.any()


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (3, "`params` is an `int`"),
        (True, "`params` is a `bool`"),
        ((X, np.arange(3)), r"`params\[1\]` is a 1-d int64 array"),
        ({"w": [X > 0]}, r"`params\['w'\]\[0\]` is a 1-d bool array"),
        ("text", "`params` is a `str`"),
        (X.view(np.matrix), "`params` is a `matrix`"),
        (X.astype(">f8"), "`params` has the dtype >f8"),
    ],
)
def test_a_parameter_must_be_floats(params, cause):
    with pytest.raises(TraceError, match=cause + r"(.|\n)*test_refusals.py:\d+"):
        grad(lambda params: 0.0)(params)


@pytest.mark.parametrize("function", [math.frexp, lambda x: (float(f"{x}"),), lambda x: [len({x})]])
def test_a_float_cannot_leave_the_trace_and_come_back_with_no_gradient(function):
    with pytest.raises(TraceError, match="a float that depends on a parameter is given to"):
        grad(lambda x: x + function(2 * x)[0])(1.5)


def test_an_op_with_no_rule_is_allowed_where_no_gradient_passes():
    def loss(w, x):
        return np.sum(w * special.dawsn(x) * (special.dawsn(w) > -9)), special.dawsn(w)

    np.testing.assert_array_equal(grad(loss, has_aux=True)(X, X)[0], special.dawsn(X))


def test_bad_arguments_get_the_exception_of_numpy_or_python():
    with pytest.raises(ValueError, match="could not be broadcast"):
        grad(lambda a, b: np.sum(a * b))(X, X[:2])
    with pytest.raises(IndexError, match="out of bounds"):
        grad(lambda x, i: x[i].sum())(X, np.array([3]))
    with pytest.raises(np.linalg.LinAlgError):
        grad(lambda a: np.linalg.inv(a).sum())(np.zeros((2, 2)))
    gradient = grad(math.log)
    assert gradient(2.0) == 0.5
    with pytest.raises(ValueError, match=r"domain|positive"):
        gradient(-2.0)


def test_under_jit_the_error_is_the_same():
    with pytest.raises(TraceError, match="it returns a 1-d float64 array"):
        jit(lambda x: x - grad(returns_a_vector)(x))(X)


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda: grad(X), TypeError, "grad takes a function, not a `ndarray`"),
        (lambda: vjp(None, X), TypeError, "vjp takes a function"),
        (lambda: grad(np.sum, "x"), TypeError, "`argnums` takes the positions"),
        (lambda: grad(np.sum, True), TypeError, "`argnums` takes the positions"),
        (lambda: grad(np.sum, ()), ValueError, "at least one argument and none twice"),
        (lambda: grad(np.sum, (0, 0)), ValueError, "at least one argument and none twice"),
        (lambda: grad(np.sum, (0, -1))(X), TraceError, "names one argument twice"),
        (lambda: grad(np.sum, 1)(X), TraceError, "the call has 1 positional argument"),
        (lambda: grad(np.sum)(a=X), TraceError, "pass the parameters by position"),
        (lambda: value_and_grad(np.sum, has_aux=True)(X), TraceError, "`has_aux` promises a pair"),
        (lambda: vjp(lambda x: (x, "text"), X), TraceError, r"`result\[1\]` is a `str`"),
        (lambda: grad(lambda x: x.sum() * 1j)(X), TraceError, "needs a real scalar"),
    ],
)
def test_misuse(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse()


@pytest.mark.parametrize(
    "function", [lambda x: sum([float(v).hex() > "" for v in x]), lambda x: np.i0(x)[0]]
)
def test_no_advice_is_to_split_the_function(function):
    with pytest.raises(TraceError, match="help: ") as error:
        grad(function)(X)
    assert "@jit" not in str(error.value) and "outside the function" not in str(error.value)


def test_a_solve_that_reads_only_a_band_is_refused():
    with pytest.raises(TraceError, match="this form of `solve` has no derivative"):
        grad(lambda a: linalg.solve(a, np.ones(3), assume_a="tridiagonal").sum())(np.eye(3))
