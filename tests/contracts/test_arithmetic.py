"""Python's own arithmetic on sizes, which can raise."""

import itertools
import math

import numpy as np
import pytest
from anyshape import Float64, ShapeError, TraceError, verify

FORMULAS = """log(n - 1); log(n); log(n / m); log2(n - m); log10(5 - n); log1p(1 - n); 1 / log(n);
    1 / log(n + 1); sqrt(n - 2); sqrt(n - 1); 1 / sqrt(m); sqrt(2 / (n + m)); sqrt(1 - 1 / n);
    sqrt(n / 2 - 1); 1 / (n - 3.0); 1 / (n / 2 - 2); 1 / (n - m); 1 / (sqrt(n) - 2); 7 % (n - 1);
    7.0 % (n - 4); 7.0 // (n - 1); m ** -0.5; (m - 1) ** -0.5; (m - 1) ** -1; (n - 3.0) ** 2;
    1 / (1 - 0.9 ** n); 1 / (1 - 0.9 ** (n - 1)); 10000 ** (2 / m); acos(1 / n); acos(2 / n);
    asin(n / 4); log(2 + sin(n)); log(sin(n)); log(max(n - 1.0, 0.5)); log(ceil(2.5) / n);
    1 / fabs(n - 2); log(cosh(3 / n)); divmod(5.0, n - 2)[0]; log(n - 1, 2); isqrt(n - 2);
    log(n, 2); log(2, n); erf(n / m); hypot(n, m); acosh(n - 1); lgamma(n - 3);
    log(np.sqrt(n - 1))"""


def scaling_by(formula):
    scope = vars(math) | {"np": np, "X": Float64[np.ndarray, "n m"], "__name__": "formulas"}
    exec(f"def f(x: X) -> X:\n n, m = x.shape\n return x * ({formula})", scope)
    return scope["f"]


@pytest.mark.parametrize("formula", [formula.strip() for formula in FORMULAS.split(";")])
def test_the_verdict_is_that_of_trying_every_size(formula):
    function = scaling_by(formula)
    try:
        for shape in itertools.product(range(1, 9), repeat=2):
            function(np.ones(shape))
    except (ValueError, ZeroDivisionError):
        with pytest.raises(ShapeError):
            verify(function)
    else:
        assert verify(function).assumptions == ("every size is at least 1",)


def test_an_assumption_rules_the_fault_out():
    with pytest.raises(ShapeError, match=r'(?s)fails for n=1.*assuming="n >= 2"'):
        verify(scaling_by("log(n - 1)"))
    verify(scaling_by("log(n - 1)"), assuming="n >= 2")
    verify(scaling_by("sqrt(500 - n)"), assuming="n <= 500")


@pytest.mark.parametrize(
    "formula", ["(n - 2) ** 0.5", "sqrt(500 - n / 2)", "acosh(np.float64(n - 1))"]
)
def test_what_is_not_shown_is_not_proved(formula):
    with pytest.raises((TraceError, ShapeError)):
        verify(scaling_by(formula))


def test_the_report_owns_up_to_floats_that_it_cannot_bound():
    def cooled(x: Float64[np.ndarray, "n"], temperature: float):
        return x * (1 / temperature)

    assert "arithmetic on floats has an answer, at line" in verify(cooled).assumptions[1]
    assert "no Python float overflows" in verify(scaling_by("exp(n)")).assumptions[1]


def using(line):
    scope = vars(math) | {"np": np, "X": Float64[np.ndarray, "n"], "__name__": "lines"}
    exec(f"def f(x: X):\n n = len(x)\n return {line}", scope)
    return scope["f"]


@pytest.mark.parametrize(
    "line",
    [
        "x[: (k := int(0.8 * n))] @ x[:k]",
        "x[: round(0.8 * n)].max()",
        "x[: ceil(0.1 * n)].max()",
        "np.zeros(int(0.8 * n))",
        "np.concatenate([x[: (k := int(0.8 * n))], x[k:]]) + x",
    ],
)
def test_an_int_from_a_float_has_the_sign_of_that_float(line):
    assert verify(using(line)).assumptions[0] == "every size is at least 1"


@pytest.mark.parametrize(
    "line",
    [
        "x[: int(0.8 * n)].max()",
        "x[int(0.8 * n) :] + x[: int(0.8 * n)]",
        "np.zeros(int(0.8 * n - 2))",
        "x[int(1.5 * n)]",
        "[x for _ in range(int(0.8 * n))]",
        "x if int(0.8 * n) > 3 else -x",
    ],
)
def test_a_doubt_about_such_an_int_is_put_in_words(line):
    with pytest.raises(TraceError, match=r"(?s)comes from float arithmetic.*4 \* n // 5"):
        verify(using(line))
