"""Products, sums and solves of small arrays inside loops."""

import warnings

import numpy as np
import pytest
from anyshape import jit
from effect_checks import compiled_with_source

RNG = np.random.default_rng(2)


def iterate(a, x, turns):
    for _ in range(turns):
        x = a @ a.T @ x
        x = x / (x * x).sum() + a[0] @ x
    return x


def problem(size, dtype=float):
    rng = np.random.default_rng(size)
    return rng.random((size, size)).astype(dtype) / size, rng.random(size).astype(dtype), 9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 16, 17, 40])
def test_no_bit_depends_on_the_sizes_of_earlier_calls(size, dtype):
    specialised, general = jit(iterate, strict=True), jit(iterate, strict=True)
    for other in 4, 6:
        general(*problem(other, dtype))
    got = specialised(*problem(size, dtype))
    np.testing.assert_array_equal(got, general(*problem(size, dtype)), strict=True)
    np.testing.assert_allclose(got, iterate(*problem(size, dtype)), rtol=1e3 * np.finfo(dtype).eps)


def warnings_of(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("size", [3, 20])
def test_a_product_or_a_sum_that_overflows_warns(size):
    def f(rows, out):
        for i in range(len(rows)):
            out[i] = rows[i].sum()
            out[i] = rows[i] @ rows[i]

    rows = np.ones((5, size))
    rows[2], rows[3] = 1e308, np.nan
    expected = warnings_of(f, rows, np.zeros(5))
    assert warnings_of(jit(f, strict=True), rows, np.zeros(5)) == expected != []


FUNCTIONS = {
    "inv": lambda a, b: np.linalg.inv(a),
    "solve": lambda a, b: np.linalg.solve(a, b),
    "solve for a vector": lambda a, b: np.linalg.solve(a, b[:, 0]),
    "cholesky": lambda a, b: np.linalg.cholesky(a),
    "det": lambda a, b: np.linalg.det(a),
}


def each_matrix(function):
    def f(stack, b, out):
        for i in range(len(stack)):
            out[i] = function(stack[i].T * 2, b)

    return f


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("size", [1, 3, 70])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_a_matrix_gives_numpys_bits_with_no_host_call(name, size, dtype):
    root, b = RNG.random((4, size, size)), RNG.random((size, 2)).astype(dtype)
    stack, f = (root @ root.mT + np.eye(size)).astype(dtype), each_matrix(FUNCTIONS[name])
    want, got = np.zeros((2, 4, *FUNCTIONS[name](stack[0], b).shape), dtype)
    f(stack, b, want)
    (compiled := jit(f, strict=True))(stack, b, got)
    np.testing.assert_array_equal(got, want)
    assert "the loop of numpy.linalg" in compiled.explain()


@pytest.mark.parametrize("name", ["inv", "solve", "cholesky"])
def test_a_singular_matrix_raises_after_the_earlier_turns(name):
    stack, b, f = np.array([np.eye(2)] * 4), np.ones((2, 2)), each_matrix(FUNCTIONS[name])
    stack[2] = 0
    outs = np.zeros((2, 4, 2, 2))
    for function, out in zip([f, jit(f, strict=True)], outs, strict=True):
        with pytest.raises(np.linalg.LinAlgError):
            function(stack, b, out)
    np.testing.assert_array_equal(*outs)


def test_a_matrix_that_only_warns_goes_on_with_fresh_operands():
    stack, f = RNG.random((6, 2, 2)), each_matrix(FUNCTIONS["det"])
    stack[1::2] *= [[[1e200]], [[1e250]], [[1e-200]]]
    want, got = np.zeros((2, 6))
    assert warnings_of(jit(f, strict=True), stack, 0, got) == warnings_of(f, stack, 0, want) != []
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_a_dot_product_of_each_length(dtype, order):
    def f(a, out):
        for i in range(len(a)):
            out[i] = a[i, :i] @ a[0, :i] + a[i, i::-1] @ a[: i + 1, 1]

    a = np.array(RNG.integers(-9, 9, (70, 70)), dtype, order=order)
    want, got = np.zeros((2, 70), dtype)
    f(a, want)
    jit(f, strict=True)(a, got)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", [1, 2])
def test_a_chain_of_arithmetic_gives_numpys_bits_and_warnings(dtype, step):
    def f(a):
        for i in range(1, len(a)):
            scale = a[i, 0]
            a[i, i:] -= 2 / np.sqrt(abs(scale * a[i - 1, i:] - 1)) * a[0, i:]

    want = RNG.random((30, 50 * step)).astype(dtype)[:, ::step]
    want[[9, 20], 0], want[0, 30] = (np.finfo(dtype).max, np.nan), 5
    got = np.repeat(want, step, axis=1)[:, ::step]
    assert warnings_of(jit(f, strict=True), got) == warnings_of(f, want) != []
    np.testing.assert_array_equal(got, want)


EXPRESSIONS = """
m.sum(axis=0)
m.sum(axis=1)
m.T.max(axis=1)
(m - m[0]).prod(axis=0)
m.argmin(axis=0)
m.T.argmax(axis=1)
m[::-1].argmax(axis=1)
(m > 0).any(axis=0)
(m > -2).all(axis=1)
(m > 0).sum(axis=1)
m[0][picks]
m[picks]
m[picks, picks[::-1]]
m[picks, 1]
m[:, picks].sum(axis=0)
stack[picks[:, None], 0, picks]
(m * 2).ravel() + 1
(m.T * 2).ravel() + 1
(m.T * 2).T.copy()
(m.T + 1) @ m
m.reshape(-1, 1).sum(axis=0)
""".strip().splitlines()
SOURCE = """
def f(stack, picks):
    found = []
    for i in range(len(stack)):
        m = stack[i]
        found.append({})
    return found
"""


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize(("shape", "picks"), [((3, 2), [1, -2]), ((9, 21), [0, 3, -1, 2, 2, 1])])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_reductions_along_an_axis_gathers_and_reshapes(expression, shape, picks, dtype):
    stack, scope = RNG.integers(-2, 3, (4, *shape)).astype(dtype), {}
    with compiled_with_source(SOURCE.format(expression)) as code:
        exec(code, scope)
        compiled = jit(scope["f"], strict=True)
        found = [function(stack, np.array(picks)) for function in (compiled, scope["f"])]
    for got, want in zip(*found, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        assert got.strides == want.strides
    assert "small arrays" in compiled.explain()


def test_a_reshape_that_is_written_back_into_its_source_is_copied_first():
    def f(stack):
        for i in range(len(stack)):
            stack[i] = stack[i].reshape(-1)[::-1].reshape(2, 3)

    got = (want := RNG.random((5, 2, 3))).copy()
    f(want)
    jit(f, strict=True)(got)
    np.testing.assert_array_equal(got, want)


def test_a_bad_index_among_a_few_raises_after_the_earlier_turns():
    def f(points, corners, out):
        for i in range(len(corners)):
            out[i] = points[corners[i]].sum(axis=0)

    corners, points, outs = RNG.integers(0, 5, (6, 3)), np.ones((5, 2)), np.zeros((2, 6, 2))
    corners[4, 1] = -6
    for function, out in zip([f, jit(f, strict=True)], outs, strict=True):
        with pytest.raises(IndexError, match="index -6 is out of bounds for axis 0 with size 5"):
            function(points, corners, out)
    np.testing.assert_array_equal(*outs)


def test_a_generator_that_a_builtin_uses_up_may_read_a_turns_variables():
    def f(rows):
        total = 0.0
        for i in range(1, len(rows)):
            a, b = rows[i], rows[i - 1]
            total += sum(a[k] * b[k] for k in range(3))
        return total

    compiled = jit(f, strict=True)
    for rows in RNG.random((90, 3)), RNG.random((70, 3)):
        assert compiled(rows) == f(rows)
    assert compiled.stats().traces == 1
