"""Derivatives along a path that the data chooses outside any region: `except`, masks, branches."""

import runpy
import types
import warnings

import numpy as np
import pytest
import scipy.linalg
from anyshape import TraceError, grad, hessian, jit, jvp, vjp, vmap
from slopes import check_calls, difference

GOOD, BAD = np.array([1.0, 2.0, 3.0]), np.array([1.0, -2.0, 3.0])
POINTS = GOOD, BAD, np.arange(1.0, 6.0), np.array([2.0, 1.0, -0.5, 4.0, 1.5]), GOOD + 1


def factor(x):
    return np.linalg.cholesky(np.diag(x) + 0.1)


def returns_early(x):
    try:
        low = factor(x)
    except np.linalg.LinAlgError:
        return (x**3).sum()
    return np.log(np.diag(low)).sum()


def adds_jitter(x):
    matrix = np.diag(x) + 0.1
    for jitter in (0.0, 1.0, 10.0):
        try:
            low = scipy.linalg.cholesky(matrix + jitter * np.eye(len(x)))
            break
        except scipy.linalg.LinAlgError:
            continue
    return np.sin(low).sum()


def has_every_clause(x):
    y = x.copy()
    try:
        y *= 2
        y[0] += factor(x).sum()
        y *= 3
    except KeyError:
        y *= 5
    except (TypeError, ValueError) as error:
        y *= len(str(error))
    else:
        y *= 7
    finally:
        y += 1
    return (y**2).sum()


def only_tests(x):
    try:
        factor(x)
    except:  # noqa: E722
        x = x * x
    return np.sin(x).sum()


def raises_again(x):
    try:
        try:
            return factor(x).sum()
        except np.linalg.LinAlgError as error:
            raise RuntimeError("not definite") from error
    except RuntimeError:
        return np.cos(x).sum()


def positive(x):
    if np.any(x < 0):
        raise ValueError("negative")
    return x


def catches_its_own(x):
    try:
        return np.sqrt(positive(x)).sum()
    except ValueError:
        return x @ x


def root_or_square(x, i):
    try:
        root = np.linalg.cholesky(x[i].reshape(1, 1))[0, 0]
    except np.linalg.LinAlgError:
        root = x[i] ** 2
    return root


def in_a_loop(x):
    total = 0.0
    for i in range(len(x)):
        total = total / 2 + root_or_square(x, i)
        if total > 1.7:
            total = total * total
    return total


CATCHING = returns_early, adds_jitter, has_every_clause, only_tests, raises_again, catches_its_own


@pytest.mark.parametrize("function", [*CATCHING, in_a_loop])
def test_the_path_that_is_taken_is_differentiated(function):
    compiled = check_calls(function, *POINTS)
    traces = compiled.stats().traces
    for x in POINTS:
        compiled(x * 1.001)
    assert compiled.stats().traces == traces


@pytest.mark.parametrize("function", CATCHING)
def test_jit_catches_as_python_does(function):
    outer, compiled = jit(lambda x: 2 * grad(function)(x)), jit(function)
    for x in POINTS:
        np.testing.assert_allclose(compiled(x), function(x))
        np.testing.assert_allclose(outer(x), 2 * grad(function)(x))


def test_a_handler_may_return_a_constant():
    def likelihood(x):
        try:
            return factor(x).sum()
        except np.linalg.LinAlgError:
            return -np.inf

    value, slopes = check_calls(likelihood, GOOD)(BAD)
    assert value == -np.inf
    assert slopes.tolist() == [0, 0, 0]


def least_cubed(x):
    try:
        factor(x)
    except np.linalg.LinAlgError:
        x = 2 * x
    return sorted(x)[0] ** 3


@pytest.mark.parametrize("function", [returns_early, only_tests, least_cubed])
def test_other_transforms_check_their_paths(function):
    slopes, ones = grad(function), np.ones(3)
    for x in (BAD, GOOD, GOOD[::-1].copy(), BAD, -GOOD, GOOD):
        (first,) = difference(lambda p: function(*p), [x], [ones], 1e-4)
        np.testing.assert_allclose(jvp(function, (x,), (ones,))[1], first)
        np.testing.assert_allclose(vjp(function, x)[1](1.0)[0].sum(), first)
        (second,) = difference(lambda p: slopes(*p), [x], [ones], 1e-4)
        np.testing.assert_allclose(hessian(function)(x) @ ones, second, rtol=1e-6)
        np.testing.assert_allclose(grad(lambda x: slopes(x).sum())(x), second, rtol=1e-6)


def test_rows_of_a_vmap_never_share_one_answer():
    rows = np.stack([GOOD, BAD])
    np.testing.assert_allclose(
        vmap(grad(returns_early))(rows), [*map(grad(returns_early), rows)], rtol=1e-12
    )
    total = grad(lambda rows: vmap(returns_early)(rows).sum())
    np.testing.assert_allclose(total(abs(rows))[0], grad(returns_early)(GOOD))
    np.testing.assert_allclose(total(rows), [*map(grad(returns_early), rows)])


def test_stores_happen_once():
    model = types.SimpleNamespace(calls=0, seen=[])

    def loss(x):
        model.calls += 1
        model.seen.append(x.sum())
        return returns_early(x) * model.calls

    slopes = grad(loss)
    for count, x in enumerate(POINTS, 1):
        np.testing.assert_allclose(slopes(x), count * grad(returns_early)(x))
        assert model.calls == count
    assert model.seen == [x.sum() for x in POINTS]


@pytest.mark.parametrize("rest", [returns_early, lambda x: sorted(x)[0] ** 2])
def test_a_write_to_an_array_from_outside_happens_once(rest):
    count = np.zeros(1)

    def loss(x):
        count[0] += 1
        return rest(x) * count[0]

    slopes = grad(loss)
    for calls, x in enumerate(POINTS, 1):
        np.testing.assert_allclose(slopes(x), calls * grad(rest)(x))
        assert count[0] == calls


def test_draws_and_output_happen_once(capsys):
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)

    def loss(x):
        noise = rng.random(len(x))
        noise *= 0.1
        print("at", x[1])
        value = returns_early(x + noise)
        print("done")
        return value * rng.random()

    slopes = grad(loss)
    for x in POINTS:
        want = grad(returns_early)(x + twin.random(len(x)) * 0.1) * twin.random()
        np.testing.assert_allclose(slopes(x), want)
    assert capsys.readouterr().out == "".join(f"at {x[1]}\ndone\n" for x in POINTS)


def test_a_handler_may_warn():
    def loss(x):
        try:
            return factor(x).sum()
        except np.linalg.LinAlgError as error:
            warnings.warn(f"failed: {error}", stacklevel=1)
            return x @ x

    slopes = grad(loss)
    slopes(GOOD)
    with pytest.warns(UserWarning, match="failed: Matrix is not positive") as caught:
        np.testing.assert_allclose(slopes(BAD), 2 * BAD)
    assert [each.filename for each in caught] == [__file__]


def test_an_effect_that_cannot_be_taken_back_is_refused():
    rng = np.random.default_rng(0)

    def loss(x):
        order = np.arange(len(x))
        rng.shuffle(order)
        return returns_early(x[order])

    slopes = grad(loss)
    slopes(GOOD)
    with pytest.raises(TraceError, match="before the data chooses its path"):
        slopes(BAD)


def test_an_exception_that_is_not_caught_is_the_functions_own():
    model = types.SimpleNamespace(calls=0)

    def loss(x):
        model.calls += 1
        try:
            return factor(x).sum()
        except KeyError:
            return x.sum()

    slopes = grad(loss)
    slopes(GOOD)
    with pytest.raises(np.linalg.LinAlgError):
        slopes(BAD)
    assert model.calls == 2


@pytest.mark.parametrize("weights", [2.0, np.float64(2), np.array(2.0), np.ones(4), [1.0, 2.0]])
def test_types_and_keys_choose_a_handler(weights):
    options, model = {"scale": 3.0}, types.SimpleNamespace()

    def loss(x):
        try:
            count = len(weights)
        except TypeError:
            count = 7
        try:
            count += options["shift"]
        except KeyError:
            count *= options["scale"]
        try:
            count += model.bias
        except AttributeError:
            count -= 1
        return count * (x @ x)

    compiled = check_calls(loss, GOOD, POINTS[2])
    options["shift"], model.bias = 0.5, 0.25
    np.testing.assert_allclose(compiled(GOOD)[0], loss(GOOD))


@pytest.mark.parametrize(
    "work", [lambda x: np.unique(x).sum(), lambda x: len(x.tobytes()), lambda x: np.int8(9) // 0]
)
def test_no_handler_catches_the_tracers_own_trouble(work):
    def loss(x):
        try:
            return work(x) + x.sum()
        except BaseException:
            return 5 * x.sum()

    with np.errstate(all="ignore"), pytest.raises(TraceError):
        grad(loss)(GOOD)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_a_finally_that_ends_an_exception_is_refused(tmp_path):
    # Python 3.14 warns of such a `return`, so it cannot be in this file.
    (path := tmp_path / "swallows.py").write_text(
        "def loss(x):\n  try: x = x * x.sum(bad=1)\n  finally: return x.sum()\n"
    )
    with pytest.raises(TraceError, match="it catches exceptions"):
        grad(runpy.run_path(str(path))["loss"])(GOOD)


def test_an_error_of_fused_code_that_would_be_caught_is_refused():
    def loss(x, at):
        try:
            return x[at].sum()
        except IndexError:
            return x @ x

    slopes = grad(loss)
    assert slopes(GOOD, np.array([0, 0])).tolist() == [2, 0, 0]
    with pytest.raises(TraceError, match="IndexError"):
        slopes(GOOD, np.array([0, 5]))


def test_a_mask_may_set_sizes_that_python_needs():
    loud = np.array([1.0, 0.0, 1.0, 1.0, 1.0, 0.0])

    def loss(x):
        kept = np.outer(x, [1.0, 2.0, 3.0, 4.0])[loud[: len(x)] > 0].reshape(-1, 2)
        return np.sum([kept[i] @ kept[i + 1] for i in range(0, len(kept) - 1, 2)])

    compiled = check_calls(loss, *POINTS)
    loud[1] = 1
    np.testing.assert_allclose(compiled(GOOD)[0], loss(GOOD))
    np.testing.assert_allclose(compiled(GOOD)[1], 28 * GOOD * 11 / 14)


def test_a_write_under_a_name_that_a_branch_has_given():
    def loss(x):
        y, z = x * x, x * 3
        chosen = y if x[1] > 0 else z
        chosen[0] = 0
        return y @ z

    check_calls(loss, *POINTS)


def test_an_extreme_of_several_types_and_a_slice_at_a_position():
    def loss(x):
        ends = [max(0, x[1:2]), min(x[0], 2.5, 7)]
        return sum([np.sum(end) ** 2 for end in ends]) + sum([v**3 for v in x[: np.argmax(x)]])

    check_calls(loss, *POINTS)


def test_sorting_in_python():
    check_calls(lambda x: sorted(x)[0] * sorted(x)[1] ** 2, *POINTS)


def test_a_path_with_too_many_choices_is_refused():
    with pytest.raises(TraceError, match="depends on the contents of an array"):
        grad(lambda x: sum([v if v > 0 else v * v for v in x]))(np.resize([1.0, -1.0], 70))


def test_a_branch_in_a_comprehension():
    check_calls(lambda x: sum([v * v if v > 0 else np.sin(v) for v in x]), *POINTS)
