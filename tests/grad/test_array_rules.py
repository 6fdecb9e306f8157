"""The rules for whole arrays, each against finite differences to first and second order."""

import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
import scipy.special
import scipy.stats
from anyshape import grad, value_and_grad
from slopes import check_gradient

REPEATED = np.array([2, 0, 2, -1, 1])
MASK = np.array([[True, False, True, True], [False, False, True, False], [True, True, False, True]])


def spd(a):
    return a @ a.mT + 3 * np.eye(3)


def overwrites(x, y):
    out = np.exp(x)
    out[1:] *= out[:-1]
    out[0, ::2] = y[1:3] ** 2
    out /= out.sum()
    return out


def recurrence(x, y):
    out = np.zeros_like(x)
    out[0] = y
    for i in range(1, len(x)):
        out[i] = np.tanh(out[i - 1] * x[i]) + out[0]
    return out


def element_loops(x, y):
    out = np.empty((3, 4))
    for j in range(4):
        for i in range(3):
            out[i, j] = x[i, j] * (out[i - 1, j] if i else y[j])
    return out


def sweeps(x, y):
    u = x.copy()
    for _ in range(3):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] * u[:-2, 1:-1] - u[1:-1, 2:] ** 2)
        u[:, -1] = u[:, 0] * y[1]
    return u


def writes_through_views(x, y):
    flat = np.ones(12)
    grid = flat.reshape(3, 4)
    for i in range(3):
        grid[i] = np.sin(grid[i - 1] * x[i])
    grid.T[0] *= y[:3]
    flat[::5] += 1
    return flat * flat[::-1]


def writes_in_column_order(x, y):
    out = np.asfortranarray(x * y)
    out.T.reshape(-1)[2:7] *= out[0, 0]
    return out


def swaps(x, y):
    out = x * y
    out[0], out[1] = out[1] * 2, out[0].copy()
    np.multiply(out, out, out=out)
    return out


def writes_by_index(x, y):
    out = np.sin(x)
    out[REPEATED] = x[REPEATED] * np.arange(5)[:, None]
    out[:, REPEATED[:2]] *= y[:2]
    out[[0, 1], [3, 3]] = [y[0], 2.0]
    return out**2


def writes_by_mask(x, y):
    out = np.cos(x)
    out[MASK] = out[MASK] * x[MASK]
    out[~MASK] = y[0]
    out[x > 0.5] += 1
    out[MASK[:, 0]] = y
    return out**2


def accumulates(x, y):
    out = x**2
    np.add.at(out, REPEATED, y)
    np.subtract.at(out, (REPEATED, REPEATED), out[0, 0] * y[REPEATED])
    return out**2


def indexed_by_data(x, y):
    out = x.copy()
    for row in REPEATED:
        out[row] += np.sin(out[row - 1]) * y[row]
    return out


def puts(x, y):
    out = np.sin(x)
    np.put(out, REPEATED, y)
    np.putmask(out, MASK, out * x)
    np.put_along_axis(out, REPEATED[:3, None], y[1], 1)
    out.flat[1::5] = y[:3]
    out[1:].sort(0)
    np.place(out, ~MASK & (x > 0), y[:2])
    return out**2


OF_MATRIX_AND_ROW = {
    "broadcast": lambda x, y: x[:, None] * x + y * x[:, :1] / (2 + y[0] ** 2),
    "broadcast_to": lambda x, y: np.broadcast_to(y, (2, 3, 4)) + np.broadcast_to(x[0, 0], (4,)),
    "unused": lambda x, y: y**2,
    "identity": lambda x, y: (x, y),
    "sum": lambda x, y: (x.sum(), x.sum(0) * y, x.sum(1, keepdims=True), x.sum(())),
    "mean": lambda x, y: (x.mean(0) * y, x.var(1), x.std(), np.std(y, ddof=1)),
    "max": lambda x, y: (x.max(), x.max(0) * y, (x * y).min(1, keepdims=True)),
    "prod": lambda x, y: (x.prod(), x.prod(0), np.prod(x * y, 1)),
    "argmax": lambda x, y: y[x.argmax(1)] * x[0, x.argmin(1)],
    "slices": lambda x, y: x[1:, ::2] * x[:-1, 1::2] + x[-1, -1] * y[:0:-2] + y[5:].sum(),
    "flips": lambda x, y: x[::-1, ::-1] * y[::-1],
    "transpose": lambda x, y: (x.T * y[:, None], x[None].transpose(2, 0, 1) ** 2),
    "reshape": lambda x, y: x.T.reshape(2, -1) * x.reshape(6, 2).T + x.ravel()[3] * y.flatten()[0],
    "casts": lambda x, y: x.astype(int) * y + (x > 0) * x + np.array(y, order="F"),
    "array": lambda x, y: np.array([[x[0, 0], 1.0], [y[1] * y[2], x[1, 1]]]) ** 2,
    "full": lambda x, y: np.full((2, 4), y) * np.full_like(y, x[0, 0]),
    "unpacking": lambda x, y: sum(a * b for a, b in zip(x, y, strict=False)),
    "concatenate": lambda x, y: np.concatenate([x, y[None], x[:1] * y]) ** 2,
    "stack": lambda x, y: np.stack([y, x[0], np.ones(4), y**2], axis=1) ** 2,
    "split": lambda x, y: np.split(x, 2, axis=1)[1] * np.split(y, 2)[0],
    "matmul": lambda x, y: (x @ x.T, x @ y, y @ x.T, y @ y, x[:, :1] @ x[:1], (x.T @ x).sum()),
    "einsum": lambda x, y: (
        np.einsum("ij,kj,j->ik", x, x, y),
        np.einsum("ij,kj->ki", x, x * y),
        np.einsum("ii->i", x[:, :3]) ** 2,
        np.einsum("ii", x[:, 1:] ** 2),
    ),
    "gather": lambda x, y: x[REPEATED] * y + x[:, REPEATED][:, :4].sum(0) + y[[0, 0, 1, 3]],
    "gather pairs": lambda x, y: x[REPEATED, REPEATED[::-1]] * x[REPEATED[:, None], [0, 1]].T,
    "gather many": lambda x, y: x[np.arange(300) % 3 - 1] * x[np.arange(300) % 2, [-1]][:, None],
    "mask": lambda x, y: (x[MASK] ** 2, x[x > 0].mean() * y, x[MASK[:, 0]] @ y, x[x < 0].max()),
    "rolls": lambda x, y: np.roll(x**2, (1, -3), (0, 1)) * np.roll(y, 2) + np.roll(x, 5).sum(),
    "roll of a written array": lambda x, y: np.roll(recurrence(x, y), 1, 1)[1:] * y,
    "two masks": lambda x, y: x[x > 0] * np.sin(x)[x > 0] + np.arctan2(x[x > 0], y[y == y.max()]),
    "take": lambda x, y: (np.take(x, REPEATED, 1) ** 2, x.take([13, 1], mode="wrap") * y.take(2)),
    "take_along_axis": lambda x, y: np.take_along_axis(x * y, REPEATED[:3, None], 1),
    "delete": lambda x, y: (np.delete(x, 1, 0) * y, np.compress(MASK[0], x * y, 1)),
    "cumsum": lambda x, y: (x.cumsum(), np.cumsum(x * y, 0), np.add.accumulate(x, -1) ** 2),
    "cumprod": lambda x, y: (x.cumprod(), np.cumprod(x * y, 1), np.multiply.accumulate(x)),
    "nancumsum": lambda x, y: np.nancumsum(np.where(MASK, x * y, np.nan), 1) ** 2,
    "logaddexp.reduce": lambda x, y: np.logaddexp.reduce(x * y, axis=1),
    "sort": lambda x, y: (np.sort(x * y), np.sort(x, None), np.partition(x, 1, 0) * y),
    "median": lambda x, y: (np.median(x * y, 0), np.median(x), np.median(x, 1, keepdims=True)),
    "quantile": lambda x, y: (
        np.quantile(x, [[0.1, 0.7]], 1) ** 2,
        np.percentile(x, 40 + y[0]),
        np.nanquantile(np.where(MASK, x * y, np.nan), 0.3, 1),
    ),
    "nanmax": lambda x, y: np.nanmax(np.where(MASK, x * y, np.nan), 1),
    "initial": lambda x, y: (
        np.max(x, 1, initial=y[0], where=MASK),
        np.sum(x * y, 0, initial=y[1], where=MASK),
        np.prod(x, initial=2.0),
    ),
    "running max": lambda x, y: (np.maximum.accumulate(x * y, 1), np.minimum.accumulate(x)),
    "reduceat": lambda x, y: np.add.reduceat(x * y, [0, 2, 1, 1], 1) ** 2,
    "bincount": lambda x, y: np.bincount(REPEATED[1:] % 3, y * x[0], minlength=5) ** 2,
    "insert": lambda x, y: (np.insert(x, 1, y, 0) ** 2, np.repeat(y, [1, 0, 2, 3]) ** 2),
    "pad": lambda x, y: [np.pad(x * y, 5, mode) ** 2 for mode in ("constant", "wrap", "reflect")],
    "convolve": lambda x, y: [
        function(*pair, mode)
        for function in (np.convolve, np.correlate)
        for pair in [(x.ravel(), y), (y, x.ravel()), (y[1:], x[0])]
        for mode in ("full", "same", "valid")
    ],
    "interp": lambda x, y: (
        np.interp(x, np.sort(y), y**2),
        np.interp(x, [-1, 0, 0.5], y[:3], y[3], 1.0),
    ),
    "unwrap": lambda x, y: np.unwrap(5 * x * y),
    "cov": lambda x, y: (np.cov(x), np.cov(x, y), np.cov(x, rowvar=False, bias=True), np.cov(y)),
    "corrcoef": lambda x, y: (np.corrcoef(x, y), np.corrcoef(x, rowvar=False)),
    "kron": lambda x, y: (np.kron(x, y), np.kron(x.T, x), np.vander(y, 3), np.dot(y[0], x)),
    "lstsq": lambda x, y: np.linalg.lstsq(x.T, y)[0],
    "norm": lambda x, y: [
        *(np.linalg.norm(x * y, order) for order in (None, "nuc", 1, -1, 2, -2, np.inf)),
        *(np.linalg.norm(x, order, 1) for order in (0, 1, 2, 3, -np.inf)),
    ],
    "multi_dot": lambda x, y: np.linalg.multi_dot([y, x.T, x, x.T]),
    "solve_triangular": lambda x, y: [
        scipy.linalg.solve_triangular(spd(x) + x[:, 1:], b, trans, lower, unit_diagonal)
        for b, trans, lower, unit_diagonal in [(x, 0, True, False), (y[1:], "T", False, True)]
    ],
    "scipy.linalg": lambda x, y: (
        scipy.linalg.cholesky(spd(x) + 0.2 * x[:, 1:]),
        scipy.linalg.expm(x[:, 1:] * y[1:]),
    ),
    "scipy.linalg.solve": lambda x, y: [
        scipy.linalg.solve(spd(x) + 0.2 * x[:, 1:], b, assume_a=assume_a)
        for b, assume_a in [(x, "gen"), (y[1:], "gen"), (x, "sym"), (y[1:], "pos")]
    ],
    "scipy.linalg.solve, as it detects": lambda x, y: scipy.linalg.solve(spd(x), y[1:]),
    "scipy.linalg.det": lambda x, y: scipy.linalg.det(x[:, 1:] * y[1:], check_finite=False),
    "scipy.linalg.inv": lambda x, y: scipy.linalg.inv(spd(x) + 0.2 * x[:, 1:] * y[1:]),
    "scipy.stats.norm": lambda x, y: [
        scipy.stats.norm.logpdf(x, y, 1 + y**2),
        scipy.stats.norm.logcdf(x, y, 1 + y**2),
        scipy.stats.norm.sf(x, y, 1 + y**2),
        scipy.stats.norm.logsf(x, y, 1 + y**2),
    ],
    "cho_solve": lambda x, y: [
        scipy.linalg.cho_solve(scipy.linalg.cho_factor(spd(x) + 0.2 * x[:, 1:], lower), b)
        for lower, b in [(True, x), (False, y[1:])]
    ],
    "log_softmax": lambda x, y: scipy.special.log_softmax(x * y, axis=1),
    "cdist": lambda x, y: [
        scipy.spatial.distance.cdist(x, np.vstack([x, y]), metric)
        for metric in ("euclidean", "sqeuclidean", "cityblock")
    ],
    **{
        function.__name__: function
        for function in (
            overwrites,
            recurrence,
            element_loops,
            sweeps,
            writes_through_views,
            writes_in_column_order,
            swaps,
            writes_by_index,
            writes_by_mask,
            accumulates,
            indexed_by_data,
            puts,
        )
    },
}

OF_MATRICES = {
    "solve": lambda a, b: np.linalg.solve(spd(a) + a, b),
    "solve a vector": lambda a, b: np.linalg.solve(spd(a) + a, b.ravel()[:3]),
    "inv": lambda a, b: np.linalg.inv(spd(a) + a),
    "cholesky": lambda a, b: np.linalg.cholesky(spd(a) + 0.2 * a),
    "cholesky upper": lambda a, b: np.linalg.cholesky(spd(a) + 0.2 * a, upper=True),
    "slogdet": lambda a, b: np.linalg.slogdet(a)[1] * np.linalg.slogdet(a).sign,
    "pinv": lambda a, b: (np.linalg.pinv(b), np.linalg.pinv(b.mT)),
    "matrix_power": lambda a, b: [np.linalg.matrix_power(spd(a) / 4, n) for n in (-2, 0, 5)],
    "eigh": lambda a, b: (np.linalg.eigvalsh(a), np.linalg.eigh(a, "U").eigenvectors ** 2),
    "svd": lambda a, b: (
        np.linalg.svdvals(b),
        np.linalg.svd(b).S,
        [part**2 for x in (b, b.mT) for part in np.linalg.svd(x, full_matrices=False)],
        np.linalg.svd(a).Vh ** 2,
    ),
    "qr": lambda a, b: (*np.linalg.qr(b), np.linalg.qr(a, "r"), np.linalg.qr(a).Q),
    "det": lambda a, b: np.linalg.det(a),
    "matmul": lambda a, b: (a @ b, b.mT @ a, (a @ b).sum(-1), a[..., :1] @ b[..., :1, :]),
}


def drawn(*shapes):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize("name", OF_MATRIX_AND_ROW)
def test_of_a_matrix_and_a_row(name):
    check_gradient(OF_MATRIX_AND_ROW[name], *drawn((3, 4), 4))


@pytest.mark.parametrize(
    "stacks", [((), ()), ((2,), (2,)), ((), (2, 4)), ((2, 1), (4,)), ((4,), ())]
)
@pytest.mark.parametrize("name", OF_MATRICES)
def test_of_stacks_of_matrices(name, stacks):
    check_gradient(OF_MATRICES[name], *drawn((*stacks[0], 3, 3), (*stacks[1], 3, 2)), step=1e-5)


@pytest.mark.parametrize("function", [np.prod, np.cumprod])
@pytest.mark.parametrize("zeros", [[0], [2], [1, 3], [0, 1, 4]])
def test_products_with_zeros(function, zeros):
    (x,) = drawn(5)
    x[zeros] = 0
    check_gradient(function, x)


def test_the_third_derivative_of_running_products():
    check_gradient(grad(lambda x: np.cumprod(x, 1).sum()), *drawn((2, 5)))


@pytest.mark.parametrize("x", [[0.0, 0.0, 0.0], [1.0, -2.0, 1.0]])
def test_a_soft_maximum_is_smooth_at_a_tie(x):
    check_gradient(scipy.special.logsumexp, np.array(x))
    check_gradient(scipy.special.softmax, np.array(x))
    check_gradient(scipy.special.log_softmax, np.array(x))


@pytest.mark.parametrize(
    "a", [[[0.0]], [[1.0, 2.0], [2.0, 4.0]], np.ones((3, 3)), np.arange(1, 10).reshape(3, 3) / 7]
)
def test_the_determinant_of_a_singular_matrix(a):
    check_gradient(np.linalg.det, np.array(a))


def test_the_third_derivative_of_a_determinant():
    check_gradient(grad(np.linalg.det), *drawn((3, 3)))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (np.max, [[0, 1 / 3, 1 / 3], [0, 0, 1 / 3]]),
        (lambda x: x.min(1).sum(), [[1, 0, 0], [0.5, 0.5, 0]]),
        (np.median, [[0, 1 / 6, 1 / 6], [1 / 4, 1 / 4, 1 / 6]]),
        (lambda x: x[x > 0].max(), [[0, 1 / 3, 1 / 3], [0, 0, 1 / 3]]),
    ],
)
def test_ties_split_evenly(function, expected):
    np.testing.assert_allclose(grad(function)(np.array([[1.0, 3, 3], [2, 2, 3]])), expected)


@pytest.mark.parametrize("function", [np.sum, np.mean, np.prod, np.max, np.var])
def test_reductions_of_half_precision(function):
    x = np.array([[0.5, 1.5], [2.0, -1.0]], np.float16)
    gradient = grad(lambda x: function(function(x * x[0], axis=0)))
    assert gradient(x).dtype == np.float16
    np.testing.assert_allclose(gradient(x), gradient(x.astype(float)), rtol=1e-2)


def test_each_stretch_of_reduceat_keeps_its_own_cotangent():
    gradient = grad(lambda x, weights: np.add.reduceat(x, [0, 1]) @ weights)
    for first in (1e20, np.inf):
        np.testing.assert_array_equal(gradient(np.ones(3), np.array([first, 1])), [first, 1, 1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "length",
    [
        np.linalg.norm,
        np.nanstd,
        lambda x: np.linalg.norm(x, 3),
        lambda x: np.linalg.norm(x[:, None] - x, axis=1).sum(),
    ],
)
def test_a_length_is_flat_at_zero(length, dtype):
    x = np.zeros(3, dtype)
    value, slope = value_and_grad(length)(x)
    assert (value, value.dtype) == (0, dtype)
    np.testing.assert_array_equal(slope, 0)


def test_the_spread_of_equal_elements_is_flat():
    np.testing.assert_array_equal(grad(np.std)(np.ones(3)), 0)


@pytest.mark.parametrize("length", [np.linalg.norm, np.std])
def test_the_curvature_of_a_squared_length_at_zero_is_not_taken_for_zero(length):
    check_gradient(lambda x: length(x) ** 2, np.zeros(2))
    slope = grad(lambda x: length(x) * length(x))
    assert np.isnan(grad(lambda x: slope(x)[0])(np.zeros(2))).all()


@pytest.mark.parametrize("length", [np.linalg.norm, np.std])
def test_a_slope_is_the_same_when_it_is_differentiated(length):
    value, slope = value_and_grad(lambda x: np.sum(grad(length)(x) ** 2))(np.zeros(3))
    assert value == 0
    assert np.isnan(slope).all()


def test_lengths_of_zero_that_are_masked_leave_a_second_derivative():
    def potential(x):
        lengths = np.linalg.norm(x[:, None] - x, axis=-1)
        return np.where(np.eye(3, dtype=bool), 0, np.exp(-lengths))

    check_gradient(potential, *drawn((3, 2)))
