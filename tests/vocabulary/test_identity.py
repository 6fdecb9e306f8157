"""A rule belongs to a function, and not to whatever else has its name."""

from unittest import mock

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.special
from anyshape import Float64, ShapeError, jit, named, verify

Matrix, Kernel = Float64[np.ndarray, "h w"], Float64[np.ndarray, "a b"]


@pytest.mark.parametrize("function", [scipy.signal.convolve, scipy.signal.correlate])
def test_a_valid_convolution_of_images_is_not_numpys_of_vectors(function):
    def valid(image: Matrix, kernel: Kernel):
        return function(image, kernel, mode="valid")

    def same(image: Matrix, kernel: Kernel):
        return function(image, kernel, "same"), scipy.ndimage.convolve(image, kernel)

    with pytest.raises(ShapeError):
        verify(valid)
    assert verify(same).cases


def test_a_namesake_gets_no_rule_for_names():
    def sum(a, axis):
        return a

    sum.__module__, x = "numpy", named(np.ones((2, 3)), "row col")
    assert x.__array_function__(np.sum, (), (x, 0), {}).names == ("col",)
    with pytest.raises(TypeError, match="no rule"):
        x.__array_function__(sum, (), (x, 0), {})
    with pytest.raises(TypeError, match="no rule"):
        np.linalg._umath_linalg.det(x)


def test_a_mock_of_scipy_is_called_as_the_mock():
    def f(x):
        return scipy.special.softmax(x)

    with mock.patch("scipy.special.softmax", lambda x: x + 1):
        assert jit(f, strict=True)(np.ones(2)).tolist() == [2, 2]


def test_scipy_compiles_behind_its_wrappers_for_the_array_api(run_python):
    source = """
        import math
        import numpy as np
        from anyshape import grad, jit
        from scipy import special, stats

        def f(x):
            fused = special.erf(x) + special.digamma(x) + special.xlogy(x, 2) + stats.norm.logcdf(x)
            return (fused + special.softmax(x) + special.betainc(1, 2, x)).sum()

        x, compiled = np.linspace(0.1, 0.9, 9), jit(f, strict=True)
        assert np.isclose(compiled(x), f(x))
        assert str(compiled.state().graph).count("= call") == 1
        assert np.allclose(grad(lambda x: special.gammaln(x).sum())(x), special.psi(x))
        assert np.isclose(grad(lambda x: math.lgamma(x))(0.5), special.psi(0.5))
    """
    run_python(source, SCIPY_ARRAY_API="1")
