"""No lowering does far more work than NumPy. Work is counted in elements, and so with no clock."""

import itertools
import math

import numpy as np
import pytest
from anyshape import Float64, TraceError, _core, grad, jit, verify
from anyshape._ops.elementwise import ufuncs
from trials import Trial, assert_same, check, function_of


def nodes_of(compiled):
    return compiled._specializations[-1].optimized().nodes()


def steps(line, dtype="float64"):
    """The optimised graph of `line`, which must compile and agree with NumPy."""
    compiled, eager = check(line, [Trial(dtype)], exact=False)
    assert not eager, compiled.explain()
    return nodes_of(compiled)


def sweeps(line, dtype="float64"):
    """The ops of `line` that compute a value for each element of a matrix that is an argument."""
    nodes = steps(line, dtype)
    whole = next(dims for kind, _, _, _, dims, _ in nodes if kind == "input" and len(dims) == 2)
    return [
        attribute[1] if kind == "map" else kind
        for kind, attribute, _, _, dims, _ in nodes
        if kind in ("map", "cast") and dims == whole
    ]


@pytest.mark.parametrize(
    "line",
    [
        "a[mask] = 0",
        "a[mask] += b[mask]",
        "a[mask].sum()",
        "old = a[mask]; a[mask] = b[mask]; b[mask] = old",
        "a[u > 0] = 0",
        "a[:, v > 0] = 0",
        "a[u > 0].mean(axis=0)",
        "np.add(a, b, out=a, where=mask)",
        "np.copyto(a, b, where=mask)",
        "np.sum(a, where=mask)",
    ],
)
def test_a_mask_alone_sweeps_no_array(line):
    assert sweeps(line) == []


def test_logic_on_masks_does_not_pay_for_a_sweep():
    assert sweeps("a[~mask] = 0") == ["invert"]


@pytest.mark.parametrize(
    "line",
    [
        "np.sin(a[a > 0]).sum()",
        "a[a > 0] = np.exp(a[a > 0])",
        "np.exp(a, out=a, where=a > 0)",
        "(1 / (1 / (1 / (1 / a[a > 0])))).sum()",
    ],
)
def test_dear_work_is_done_only_on_what_is_picked(line):
    assert sweeps(line) == ["greater"]


def test_one_pass_pays_for_only_a_few_sweeps():
    line = "keep = a > 0; [(b[keep] * n).sum() for n in range(20)]"
    assert sweeps(line).count("multiply") == 4


@pytest.mark.parametrize("seed", range(100))
def test_the_hosts_masks_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    leading = [(1,), (63,), (64,), (65,), (700,), (9, 31), (0,)][seed % 7]
    trailing = [(), (), (3,), (2, 5)][seed % 4]
    dtype = rng.choice(["bool", "int16", "float32", "float64", "complex128"])
    array = rng.integers(0, 99, leading + trailing).astype(dtype, order="CCF"[seed % 3])
    # Any byte but 0 is true, as in a mask that is a view of integers.
    is_picked = rng.random(leading) < rng.choice([0, 0.01, 0.5, 0.995, 1])
    mask = (is_picked * rng.choice([1, 2, 128, 255], leading)).astype(np.uint8).view(bool)
    for found in mask, mask.T:
        assert_same(_core.find_picked_flat(found), np.flatnonzero(found), exact=True)
    picked = _core.read_masked(array, (mask,))
    assert_same(picked, array[is_picked], exact=True)
    values = [picked[::-1].copy(), picked[::-1], np.ones((), dtype), np.float32(0), 1]
    for value in [*values, np.arange(math.prod(trailing)).reshape(trailing).astype(dtype)]:
        ours, theirs = array.copy("K"), array.copy("K")
        _core.write_masked(ours, (mask,), value)
        theirs[is_picked] = value
        assert_same(ours, theirs, exact=True)


def test_the_hosts_masks_leave_misuse_and_overlap_to_numpy():
    array, mask = np.arange(4.0), np.array([False, True, True, True])
    with pytest.raises(IndexError):
        _core.read_masked(array, (mask[1:],))
    with pytest.raises(ValueError, match="2 input values"):
        _core.write_masked(array, (mask,), np.ones(2))
    with pytest.raises(ValueError, match="read-only"):
        _core.write_masked(np.broadcast_to(array, 4), (mask,), np.ones(3))
    ours, theirs = array.copy(), array.copy()
    _core.write_masked(ours, (mask,), ours[:3])
    theirs[mask] = theirs[:3]
    assert_same(ours, theirs, exact=True)


@pytest.mark.parametrize(
    "line",
    ["a.real[0] = 0", "a.imag[i] = v.real", "a.real[mask] = 1", "a.imag[i, i]", "a.real[mask]"],
)
def test_a_part_of_complex_numbers_is_not_copied_whole(line):
    assert sweeps(line, "complex128") == []


@pytest.mark.parametrize("line", ["a.T.flat[i]", "a.T.flat[k]", "a[:, :3].flat[::7]"])
def test_flat_reads_through_any_strides(line):
    assert "reshape" not in [node[0] for node in steps(line)]


def test_a_plan_for_flat_elements_in_order_does_not_serve_others():
    compiled, _ = check("a.flat[i]", [Trial(), Trial(layout="F")])
    assert [node[0] for node in nodes_of(compiled)].count("call") == 1


def test_a_row_that_the_data_picks_is_a_view():
    compiled, table = jit(lambda t, i: t[i[0]], strict=True), np.ones((3, 4, 5))
    for index in (0, 2, -2):
        assert compiled(table, np.array([index])).ctypes.data == table[index].ctypes.data
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
        compiled(table, np.array([3]))


@pytest.mark.parametrize("line", ["np.vdot(a, b)", "np.vecdot(a, b)"])
def test_blas_conjugates(line):
    assert sweeps(line, "complex128") == []


def chain(a, b, c):
    return np.einsum("ij,jk,kl->il", a, b, c, optimize=True)


def test_einsum_keeps_an_order_only_while_it_suits_the_sizes():
    compiled, rng = jit(chain, strict=True), np.random.default_rng(0)
    for (i, j, k, n), traces, first in [
        ((40, 41, 42, 2), 1, {1, 2}),
        ((90, 30, 50, 3), 1, {1, 2}),
        ((2, 41, 42, 43), 2, {0, 1}),
    ]:
        arrays = rng.random((i, j)), rng.random((j, k)), rng.random((k, n))
        np.testing.assert_allclose(compiled(*arrays), chain(*arrays))
        assert compiled.stats().traces == traces
        nodes = nodes_of(compiled)
        product = next(node for node in nodes if node[0] == "matmul")
        assert {source_of(nodes, operand) for operand in product[2]} == first


def source_of(nodes, position):
    while nodes[position][0] != "input":
        position = nodes[position][2][0]
    return position


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="NumPy loops over all")
def test_einsum_first_sums_an_axis_that_one_operand_has():
    assert max(len(node[4]) for node in steps("np.einsum('ij,jk->i', a, spd, optimize=True)")) == 2


def test_the_order_of_an_einsum_is_no_premise_of_a_proof():
    first, second, third = (Float64[np.ndarray, shape] for shape in ("i j", "j k", "k l"))

    def product(a: first, b: second, c: third):
        return chain(a, b, c)

    assert verify(product).assumptions == ("every size is at least 1",)


@pytest.mark.parametrize(
    "line",
    [
        "np.sin(np.exp(a[mask])).sum() + a[mask].sum()",
        "a[mask[:, 0]].mean(axis=0) @ a[0]",
        "c = a * a; c[mask[:, 0]] = a[0, 0]; c[:, mask[0]] *= 2; c.sum()",
        "np.power(a * a, 1.5, out=a * 2, where=mask).sum()",
        "c = a * 2; np.copyto(c, a * a, where=mask); c.sum(where=~mask) + c.sum()",
        "np.einsum('ij,kj,kl->i', a, a, a, optimize=True).sum()",
        "np.einsum('ij,kj,kl,ml,mn->n', a, a, a, a, a, optimize=True).sum()",
        "(a.T.flat[i] ** 2).sum() + a.T.flat[3] + (a[i[0]] ** 2).sum()",
        "np.vdot(a, a) + np.vecdot(a, a).prod()",
    ],
)
def test_each_has_a_gradient(line):
    (function, names), rng = function_of(line), np.random.default_rng(0)
    a, others = rng.random((3, 4)), {"i": np.array([2, 0, 2]), "mask": np.eye(3, 4, -1) == 0}
    rest = [others[name] for name in names[1:]]
    slopes = np.empty_like(a)
    for place in itertools.product(*map(range, a.shape)):
        step = np.zeros_like(a)
        step[place] = 1e-6
        slopes[place] = (function(a + step, *rest) - function(a - step, *rest)) / 2e-6
    np.testing.assert_allclose(grad(function)(a, *rest), slopes, 1e-5, 1e-6)


def test_outer_takes_python_numbers_as_the_installed_numpy_does(monkeypatch):
    line = "np.add.outer(x, v), np.multiply.outer(v, 2), np.subtract.outer(k, x)"
    assert not check(line, [Trial("float32"), Trial("int8")])[1]
    for is_weak, dtype in [(True, np.float32), (False, np.float64)]:
        monkeypatch.setattr(ufuncs, "outer_keeps_numbers_weak", lambda answer=is_weak: answer)
        compiled = jit(lambda v: np.add.outer(1.0, v), strict=True)
        assert compiled(np.ones(2, np.float32)).dtype == dtype


@pytest.mark.parametrize("use", [".sum(-1)", ".mean(1)", "[::4].max(-1)", " @ w[:4]"])
def test_a_reduction_of_sliding_windows_stacks_no_copies(use):
    nodes = steps(f"np.lib.stride_tricks.sliding_window_view(v, 4){use}")
    assert max(len(node[4]) for node in nodes) == 1


@pytest.mark.parametrize(
    ("widths", "axes"), [((2, 3, 2), None), ((3, 2), (2, 0)), (3, 1), ((1, 2), (0, 1))]
)
def test_sliding_windows_are_compiled_at_any_strides(widths, axes):
    def uses(t):
        windows = np.lib.stride_tricks.sliding_window_view(t, widths, axes)
        each = tuple(range(3, windows.ndim))
        return windows + 1, windows[::2, 1:] * 2, windows.max(each), windows.max(-1)

    compiled, block = jit(uses, strict=True), np.random.default_rng(0).random((8, 9, 10))
    for order in reversed([*itertools.permutations(range(3))]):
        for t in (block.transpose(order), block[:, ::-1, ::2].transpose(order)):
            for ours, theirs in zip(compiled(t), uses(t), strict=True):
                np.testing.assert_array_equal(ours, theirs)
                assert ours.strides == theirs.strides


def test_a_wrong_out_for_dot_does_not_turn_a_right_one_away():
    compiled, a = jit(lambda a, out: np.dot(a, a, out), strict=True), np.arange(9.0).reshape(3, 3)
    with pytest.raises(TraceError, match="not row-major"):
        compiled(a, np.empty((3, 3), order="F"))
    np.testing.assert_array_equal(compiled(a, np.empty((3, 3))), a @ a)


def test_only_the_windows_that_a_slice_keeps_are_copied():
    nodes = steps("np.lib.stride_tricks.sliding_window_view(v, 3)[:2] * 2")
    assert [node[4] for node in nodes if node[0] == "empty"] == [nodes[-1][4][::-1]]


@pytest.mark.parametrize(
    ("line", "dtype", "absent"),
    [
        ("np.dot(u, t), np.dot(t, v)", "float64", "reshape"),
        ("np.tensordot(u, v, 0)", "float64", "matmul"),
        ("np.einsum('ij,kj', a, b)", "int64", "matmul"),
        ("np.concatenate([a[:, :2], a[:, 2:]], 1, out=b)", "float64", "empty"),
        ("np.isnan(a), np.isfinite(a)", "int64", "map"),
    ],
)
def test_a_special_case_needs_no_general_step(line, dtype, absent):
    assert absent not in [node[0] for node in steps(line, dtype)]


def test_a_reshape_that_the_host_checks_is_a_view():
    def f(labels):
        counts = np.bincount(labels)
        return counts, counts.reshape(2, 3)

    compiled = jit(f, strict=True)
    assert np.shares_memory(*compiled(np.array([5, 1])))
    with pytest.raises(ValueError, match="cannot reshape array of size 3"):
        compiled(np.array([2, 1]))


@pytest.mark.parametrize("line", ["np.hypot.accumulate(v, out=w)", "scipy.special.jv(1, v, out=w)"])
def test_a_host_call_writes_straight_to_out(line):
    assert "update" not in [node[0] for node in steps(line)]


def test_assigning_to_flat_reads_an_overlapping_source_first():
    def reverse(x):
        x.flat = x[::-1]

    jit(reverse, strict=True)(x := np.arange(5.0))
    assert x.tolist() == [4, 3, 2, 1, 0]


def test_an_optimised_einsum_contracts_booleans_as_booleans():
    def f(mask, x):
        return np.einsum("ij,kj,kl", mask, mask, x, optimize=True)

    args = np.ones((4, 4), bool), np.ones((4, 4))
    assert jit(f, strict=True)(*args).tolist() == f(*args).tolist()


def test_the_first_hit_in_each_row_of_a_given_mask_is_left_to_numpy():
    given, computed = (
        jit(f, strict=True) for f in (lambda m: m.argmax(1), lambda m: (~m).argmin(1))
    )
    for compiled, is_on_host in ((given, True), (computed, False)):
        assert compiled(np.eye(3, dtype=bool)).tolist() == [0, 1, 2]
        assert ("= call" in str(compiled.state().graph)) == is_on_host
