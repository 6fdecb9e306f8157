"""Regions with `verify`, named dimensions, `grad` and `explain()`."""

import numpy as np
import pytest
from anyshape import Float64, Int64, ShapeError, TraceError, grad, jit, named, verify

Vector = Float64[np.ndarray, "n"]
Square = Float64[np.ndarray, "n n"]


def smoothed(x: Vector) -> Vector:
    out = np.zeros(len(x))
    for i in range(1, len(x)):
        out[i] = 0.5 * out[i - 1] + x[i]
    return out


def power_iteration(a: Square, v: Vector) -> Vector:
    while True:
        new = a @ v / np.abs(a @ v).max()
        if np.abs(new - v).max() < 1e-9:
            return new
        v = new


def folded(x: Vector) -> Vector:
    return -x if x.sum() < 0 else x


def triangle(a: Square) -> Square:
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = a[j, i]
    return a


def sorted_rows(a: Float64[np.ndarray, "n d"], steps: int) -> Float64[np.ndarray, "n d"]:
    for _ in range(steps):
        a = np.sort(a, axis=1) + 1
    return a


@pytest.mark.parametrize("function", [smoothed, power_iteration, folded, triangle, sorted_rows])
def test_a_proof_covers_every_turn_and_arm(function):
    assert verify(function).assumptions[0] == "every size is at least 1"


def one_past_the_end(x: Vector) -> Vector:
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = x[i + 1]
    return out


def bad_arm(x: Vector, a: Float64[np.ndarray, "m m"]) -> Vector:
    return x @ a if x.sum() > 0 else x


def bad_result(a: Square, v: Vector) -> Vector:
    while v.sum() > 0:
        v = a @ v
    return v[1:]


def bad_host_call(x: Vector, a: Float64[np.ndarray, "n m"]) -> Vector:
    while x.sum() > 0:
        x = x - np.linalg.det(a)
    return x


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (one_past_the_end, "x[i + 1]"),
        (bad_arm, "x @ a"),
        (bad_result, "v[1:]"),
        (bad_host_call, "np.linalg.det(a)"),
    ],
)
def test_a_fault_in_or_after_a_region_is_found(function, line):
    with pytest.raises(ShapeError) as caught:
        verify(function)
    assert line in str(caught.value)


def test_a_fault_on_a_late_turn_is_no_proof():
    def late(x: Vector) -> Vector:
        table = np.zeros(1000)
        for i in range(len(x)):
            table[i] = x[i]
        return x

    with pytest.raises(TraceError):
        verify(late)


def test_what_a_proof_takes_of_the_data_is_listed():
    def counted(x: Vector, bins: Int64[np.ndarray, "n"]) -> Vector:
        out = np.zeros(len(x))
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError("negative")
            out[bins[i]] += x[i]
        return out

    assumptions = " ".join(verify(counted).assumptions)
    assert "nothing is raised" in assumptions
    assert "in range" in assumptions


def test_names_pass_through_regions():
    def settle(x, steps):
        for _ in range(steps):
            x = x - 0.5 * x.mean("time", keepdims=True)
            if x.max() > 3:
                x = x * 0.5
        return x, x.sum("time")

    compiled = jit(settle, strict=True)
    for rows, steps in ((3, 0), (4, 5), (2, 100)):
        x = named(np.arange(rows * 4.0).reshape(rows, 4), "batch time")
        for got, want in zip(compiled(x, steps), settle(x, steps), strict=True):
            assert got.names == want.names
            np.testing.assert_allclose(np.asarray(got), np.asarray(want), atol=1e-12)
    assert compiled.stats().traces == 1


def test_a_gradient_unrolls():
    def power(x, n):
        total = x
        for _ in range(n):
            total = total * x
        return total.sum()

    x = np.array([1.0, 1.01])
    for n in (2, 70):
        np.testing.assert_allclose(grad(power)(x, n), (n + 1) * x**n)


def test_explain_says_why_a_loop_is_unrolled():
    @jit(strict=True)
    def deepened(x, n):
        stack = [x, x + 1, x + 2, x + 3]
        for _ in range(n):
            x = x + stack.pop()
        return x

    np.testing.assert_array_equal(deepened(np.zeros(2), 2), [5, 5])
    assert "pinned: n to 2, because a loop over it is unrolled" in deepened.explain()
    assert "x = x + stack.pop()" in deepened.explain()


def halvings(x):
    return 0 if x.max() < 1 else 1 + halvings(x * 0.5)


def test_recursion_that_the_data_ends_is_soon_refused():
    with pytest.raises(TraceError, match="calls itself for as long as the data says"):
        jit(halvings, strict=True)(np.array([8.0]))
    assert jit(halvings)(np.array([8.0])) == 4


def test_a_view_of_a_whole_argument_is_not_the_argument():
    @jit(strict=True)
    def flattened(x):
        return x, x.reshape(len(x), -1), 1 if x.sum() > 0 else 2

    x = np.ones((2, 3))
    same, view, _ = flattened(x)
    assert same is x
    assert view is not x
    assert view.base is x


def test_the_first_call_of_a_loop_imports_nothing(run_python):
    run_python(
        """
        import sys
        import numpy as np
        from anyshape import jit

        def halve(x):
            while x.sum() > 1:
                x = x / 2
            return x

        compiled, loaded = jit(halve), set(sys.modules)
        compiled(np.ones(3))
        assert not [name for name in set(sys.modules) - loaded if name.startswith("anyshape")]
        """
    )
