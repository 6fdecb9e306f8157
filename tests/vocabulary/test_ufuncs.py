"""Every ufunc agrees with NumPy at every dtype, and in each way of calling it."""

import warnings

import numpy as np
import pytest
import scipy.special
from anyshape import _core, jit
from trials import Trial, check

NUMPY = {
    f"np.{ufunc.__name__}": ufunc
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and not ufunc.signature and ufunc is not np.isnat
}
SCIPY = {
    f"scipy.special.{name}": getattr(scipy.special, name)
    for module, name in [*_core.UFUNCS, ("scipy.special", "jv"), ("scipy.special", "fresnel")]
    if module == "scipy.special"
}
UFUNCS = NUMPY | SCIPY
BINARY = [name for name, ufunc in NUMPY.items() if (ufunc.nin, ufunc.nout) == (2, 1)]
DTYPES = [np.dtype(code).name for code in "?bBhHiIlLefdFD"]
EXACT = {
    "add",
    "subtract",
    "divide",
    "sqrt",
    "negative",
    "floor_divide",
    "remainder",
    "fmod",
    "rint",
}


def agrees(name, line, trials):
    """Checks `line`, which must compile wherever NumPy accepts it."""
    compiled, eager = check(line, trials, exact=UFUNCS[name].__name__ in EXACT)
    assert not eager, compiled.explain()


@pytest.mark.parametrize("name", UFUNCS)
def test_every_dtype_with_special_values(name):
    dtypes = DTYPES if name in NUMPY else ["int64", "float32", "float64"]
    trials = [Trial(dtype, is_special=dtype != "bool") for dtype in dtypes]
    agrees(name, f"{name}({', '.join('av'[: UFUNCS[name].nin])})", trials)


@pytest.mark.parametrize("name", [name for name, ufunc in NUMPY.items() if ufunc.nout == 1])
def test_out_and_dtype_and_python_numbers(name):
    inputs = ["a", "a, k"][UFUNCS[name].nin - 1]
    trials = [Trial("float32", "F"), Trial("int16", "reversed")]
    agrees(name, f"{name}({inputs}, out=b)", trials)
    agrees(name, f"{name}({inputs}, dtype=np.float64)", trials)


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("call", ["reduce(a, axis=1)", "accumulate(a)", "outer(u, v)"])
def test_the_methods(name, call):
    compiled, eager = check(f"{name}.{call}", map(Trial, ["float64", "uint8", "bool"]), exact=False)
    assert not eager, compiled.explain()


@pytest.mark.parametrize("size", [3, 200_000])
@pytest.mark.parametrize(
    "function",
    [lambda x: scipy.special.gammaln(x) + 1, lambda x: x + scipy.special.gammaln(0.0)],
    ids=["of an array", "of a constant"],
)
def test_scipys_own_error_state_is_honoured(function, size):
    compiled, x = jit(function), np.ones(size)
    x[-1] = 0
    np.testing.assert_array_equal(compiled(x), function(x))
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        compiled(x)
    with scipy.special.errstate(singular="warn"), warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        compiled(x)
    assert [warning.category for warning in seen] == [scipy.special.SpecialFunctionWarning]
    assert "scipy.special.errstate" in compiled.explain()
    np.testing.assert_array_equal(compiled(x), function(x))
    assert (compiled.stats().compiled_calls, compiled.stats().eager_calls) == (2, 2)
