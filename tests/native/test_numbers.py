"""Python's numbers and NumPy's scalars in loops: what compiles, with Python's bits and warnings."""

import cmath
import math
import sys
import textwrap

import numpy as np
import pytest
from anyshape import jit
from edge_checks import check, count_calls
from edge_programs import Call, EdgeProgram
from edge_values import Window, edges, quiet
from engines import steps

NAMES = {
    "x": "a[i].item()",
    "y": "b[i].item()",
    "X": "a[i]",
    "Y": "b[i]",
    "flag": "bool(b[i] > 1)",
}
INLINE = {
    "dd": """math.hypot(x, y); math.hypot(x, y, 1); math.dist((x, 1), (y, x)); math.fmod(x, y)
        math.modf(x); math.log(abs(x), abs(y) + 2); math.isclose(x, y); x % y; x // y
        math.isclose(x, y, rel_tol=0.5, abs_tol=1); cmath.rect(x, y); complex(real=x, imag=y)
        math.sqrt(flag); math.erf(x); math.erfc(x); math.asinh(x); math.acosh(x); math.atanh(x)
        math.exp2(x); min(x, Y, 1); max(0, X, y, flag); max(flag, x > 0); np.bool_(flag)
        1j * X; np.int64(x); np.uint8(abs(x)); X * flag; divmod(X, y)""",
    "DD": """x / y; x**0; x**7; x**-3; x == y; x != 1; cmath.exp(x); cmath.exp(X); cmath.phase(x)
        cmath.isnan(x); cmath.isinf(X); cmath.isfinite(x); complex(X); X < Y; X != y
        X * Y; X * y; X * 2""",
    "FF": "X * Y; x + y; X + 0 * y",
    "ll": """math.gcd(x, Y); math.isqrt(abs(x)); math.floor(X); math.ceil(X); round(x, 2); bool(x)
        math.isnan(x); divmod(X, Y); divmod(X, 3); max(0, X, y); max(x, y); min(x, y)
        min(5, max(x, y)); max(x, -7); min(i - 2, x); max(x, -(2**63)); abs(x); abs(x - y)
        (x - y) % 25; min(3, x) % 25; (x - y) % 1_000_000_007; (3 * x - y) // 5000""",
    "LL": "x + 1; divmod(X, Y)",
    "bi": "max(0, X, Y); divmod(X, -1)",
    "fd": "X + y; X < y; min(y, X, X)",
    "?d": "X % Y; X / Y; divmod(X, Y)",
    "el": "X % y; X // y; flag % X",
    "Ib": "divmod(X, Y); divmod(X, flag)",
}
ON_HOST = {
    "dd": """math.frexp(x); math.ulp(x); math.nextafter(x, y); math.fsum((x, Y, 1))
        math.cbrt(x); math.ldexp(x, flag)""",
    "DD": "cmath.polar(x); cmath.acos(X); cmath.sqrt(x); complex(x, y); x**flag",
    "ll": """math.factorial(x % 25); math.comb(x % 70, y % 70); math.lcm(x, y); pow(x, y, 1009)
        round(x, -1)""",
}


def cases(table):
    lines = ((codes, text.replace("\n", ";").split(";")) for codes, text in table.items())
    return [(codes, expression.strip()) for codes, each in lines for expression in each]


def call(arrays, setting="warn"):
    windows = {name: Window(name, x.dtype, x.shape, 0, x.strides) for name, x in arrays.items()}
    return Call(windows, {name: x.view(np.uint8) for name, x in arrays.items()}, setting)


def compiled_to_agree(codes, statement, settings=("warn", "warn", "warn", "underflow")):
    """Each pair of numbers has its own call, so that no side exit or exception hides another."""
    rng = np.random.default_rng(0)
    dtypes = dict(zip(("a", "b", "out"), map(np.dtype, codes), strict=False))
    calls = [
        call(
            {name: quiet(dtype, False)[k : k + 1] for k, (name, dtype) in enumerate(dtypes.items())}
        )
    ]
    for number in range(300):
        pools = (quiet(x, True) if rng.random() < 0.4 else edges(x) for x in dtypes.values())
        arrays = {name: rng.choice(pool, 1) for name, pool in zip(dtypes, pools, strict=True)}
        calls.append(call(arrays, settings[number % len(settings)]))
    used = [
        f"{name} = {text}"
        for name, text in NAMES.items()
        if name in compile(statement, "", "exec").co_names
    ]
    body = textwrap.indent("\n".join([*used, statement]), " " * 8)
    header = f"def f({', '.join(dtypes)}):\n    s = 0\n    for i in range(len(a)):"
    source = f"{header}\n{body}\n    return s\n"
    fault, function = check(EdgeProgram(source, tuple(calls)), jit(strict=True))
    assert fault is None
    counts = count_calls(function)
    assert (function.stats().traces, counts["eager"], counts["split"]) == (1, 0, 0)
    assert function.stats().compiled_calls > 30
    return function


@pytest.mark.parametrize(("codes", "expression"), cases(INLINE))
def test_what_is_part_of_the_loop(codes, expression):
    # From Python 3.14 a real operand is not first made complex, and Python does such a product.
    is_mixed = sys.version_info >= (3, 14) and expression in ("1j * X", "X + 0 * y")
    assert " call " not in steps(compiled_to_agree(codes, f"s = {expression}")) or is_mixed


@pytest.mark.parametrize(("codes", "expression"), cases(ON_HOST))
def test_what_is_a_host_call(codes, expression):
    compiled_to_agree(codes, f"s = {expression}")


@pytest.mark.parametrize("codes", ["llB", "ddH", "ffL", "dde", "ddf", "DDF"])
@pytest.mark.parametrize("value", "xX")
def test_a_store_that_narrows(codes, value):
    assert " call " not in steps(compiled_to_agree(codes, f"out[i] = {value}"))


def test_powers_of_scalars_warn_by_numpys_name():
    compiled_to_agree("fb", "s = np.isinf(X**Y)", ["warn"])
    compiled_to_agree("fi", "s = np.isinf(X**Y)", ["warn"])
    compiled_to_agree("DD", "s = np.signbit(((X * 0) ** 2).imag) & np.isfinite(X)", ["ignore"])


def test_a_branch_on_scalar_arguments_keeps_their_overflow():
    with pytest.warns(RuntimeWarning, match="overflow encountered in scalar multiply"):
        assert jit(lambda x, k: x if k * k else -x)(np.ones(1), np.int8(100)) == 1


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy takes it")
def test_a_logical_ufunc_refuses_a_big_int():
    with pytest.raises(OverflowError):
        np.logical_and(np.ones(1), 2**64)
    with pytest.raises(OverflowError):
        jit(lambda x: np.logical_and(x, 2**64))(np.ones(1))


def test_formulas_have_pythons_bits_on_many_numbers():
    def formulas(a, b, out):
        for i in range(len(a)):
            x, y = float(a[i]), float(b[i])
            out[0, i] = math.hypot(x, y)
            out[1, i] = math.hypot(x, y, x - y)
            out[2, i] = complex(x, y) / complex(y, 1.0)
            out[3, i] = cmath.exp(complex(x % 9, y))
            out[4, i] = math.isqrt(int(abs(x)) ** 2 % 2**52)

    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 20_000)) * 10.0 ** rng.integers(-4, 8, (2, 20_000))
    want, got = np.zeros((2, 5, len(a)), complex)
    formulas(a, b, want)
    (compiled := jit(formulas, strict=True))(a, b, got)
    np.testing.assert_array_equal(got, want)
    assert compiled.stats().compiled_calls == 1


def test_complex_scalars_outside_a_loop_multiply_with_no_fused_step():
    compiled = jit(lambda z: z[0] * z[1], strict=True)
    for z in quiet(np.dtype(complex), True)[:100].reshape(-1, 2):
        assert compiled(z) == z[0] * z[1]
