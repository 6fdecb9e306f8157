"""Pure functions of constants run while tracing, and features that take no effects refuse them."""

import importlib
import types

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
from anyshape import Float, ShapeError, TraceError, grad, jit, verify
from anyshape._ops.python.pure import _PURE, ON_CONSTANTS
from anyshape._transforms.vocabulary import VOCABULARY
from effect_kit import agrees, attempt, ramp

ORDER = 3


def test_every_listed_function_is_found_by_the_registry():
    missing = [
        f"{module}.{name}"
        for module, names in _PURE.items()
        for name in names.split()
        if VOCABULARY.record_of(getattr(importlib.import_module(module), name)) is not ON_CONSTANTS
    ]
    assert missing == []


@pytest.mark.parametrize(
    "constant",
    [
        lambda: scipy.linalg.expm([[0, 1], [0, 0]]),
        lambda: scipy.stats.chi2.ppf(0.95, ORDER),
        lambda: np.unravel_index(3, (5,)),
        lambda: np.emath.sqrt(-4),
    ],
)
def test_a_form_that_has_no_rule_runs_on_constants(constant):
    def scenario(jit):
        f = jit(lambda x: (x * 2, constant()))
        return f(ramp(3)), f(ramp(4))

    agrees(scenario)


def writes_through_a_view():
    whole = np.array([0.0, 1.0, 2.0])
    np.trim_zeros(whole)[0] = 5
    return whole


def overwrites_its_argument():
    matrix = np.array([4.0, 2.0, 1.0, 3.0])
    np.percentile(matrix, 50, overwrite_input=True)
    return matrix


def compares_addresses():
    whole = np.array([0.0, 1.0])
    return np.shares_memory(whole, whole, max_work=-1)


@pytest.mark.parametrize("f", [writes_through_a_view, overwrites_its_argument, compares_addresses])
def test_a_call_that_reaches_its_argument_is_not_run_on_a_copy(f):
    np.testing.assert_array_equal(jit(f)(), f())


@pytest.mark.parametrize("edit", [lambda x: np.delete(x, 3), lambda x: np.insert(x, -4, 0.5)])
def test_a_literal_position_is_checked_against_the_real_size(edit):
    def scenario(jit):
        f = jit(edit)
        return [attempt(f, ramp(n)) for n in (5, 2, 4)]

    agrees(scenario)


def test_a_result_is_fresh_on_each_call():
    def scenario(jit):
        @jit
        def f(x):
            nodes, weights = np.polynomial.legendre.leggauss(3)
            weights += x.sum()
            return nodes, weights

        first = f(ramp(3))
        first[0][:] = 0
        return first, f(ramp(4))

    agrees(scenario)


def test_a_global_that_is_an_argument_is_guarded(monkeypatch):
    def scenario(jit):
        @jit
        def f(x):
            return scipy.signal.butter(ORDER, 0.25)[0] * x[1]

        results = []
        for order in 3, 2, 3:
            monkeypatch.setitem(globals(), "ORDER", order)
            results.append(f(ramp(3)))
        return results

    agrees(scenario, traces=2)


def test_a_test_of_constants_may_steer_a_branch():
    def scenario(jit):
        @jit
        def f(x):
            return x + 1 if np.allclose(1.0, 1.5) or np.array_equal([1, 2], (1, 2)) else x

        return f(ramp(3)), f(ramp(2))

    agrees(scenario)


def test_a_reduction_of_ints_is_still_a_size():
    def scenario(jit):
        @jit
        def f(x, pads):
            return np.zeros((len(x) + np.sum(pads), np.max([len(x), 4]), np.min(x.shape)))

        return f(ramp(3), (1, 2)), f(ramp(5), (0, 1))

    agrees(scenario)


def test_types_and_dtypes_may_be_keys():
    def scenario(jit):
        floats, steps = {np.float32, np.float64}, {np.dtype("f8"): 0.5, int: 2}

        @jit
        def f(x):
            return x * steps[x.dtype] * steps[int], x.dtype.type in floats, x.dtype in floats

        first = f(ramp(3))
        floats.clear()
        return first, f(ramp(4))

    agrees(scenario, traces=2)


def test_one_that_warns_is_not_run_just_once():
    with pytest.raises(TraceError, match="gives a warning"):
        jit(lambda x: x + np.polydiv([1.0], [0.0])[0], strict=True)(ramp(2))


STATE = types.SimpleNamespace(calls=0, rng=np.random.default_rng(0))


def stores():
    STATE.calls += 1


EFFECTS = {
    "it changes `STATE.calls`": stores,
    "it draws random numbers": lambda: STATE.rng.random(),
    "it calls `print`": lambda: print("here"),
}


def test_effects_around_a_derivative_compile():
    def scenario(jit):
        @jit
        def step(self):
            self.steps += 1
            self.w = self.w - 0.25 * grad(lambda w: (w * w).sum())(self.w)
            print(self.steps)

        state = types.SimpleNamespace(steps=0, w=ramp(3))
        return step(state), step(state), state

    agrees(scenario)


@pytest.mark.parametrize("reason", EFFECTS)
def test_verify_finds_a_fault_behind_an_effect_and_does_not_do_it(reason, capsys):
    effect = EFFECTS[reason]

    def f(x: Float[np.ndarray, "n"], y: Float[np.ndarray, "m"]):  # noqa: F821
        effect()
        return x + y

    stream = STATE.rng.bit_generator.state
    with pytest.raises(ShapeError):
        verify(f)
    assert (STATE.calls, STATE.rng.bit_generator.state, capsys.readouterr().out) == (0, stream, "")


def test_an_integer_of_numpys_is_a_key():
    def scenario(jit):
        @jit
        def f(x, label, rows, seen):
            seen[label] = x[rows[label]].sum()

        rows, seen = {0: np.array([0, 1]), 1: np.array([2])}, {}
        for label in np.array([0, 1, 0]):
            f(ramp(3), label, rows, seen)
        return [(type(key), key, value) for key, value in seen.items()]

    agrees(scenario, traces=2)
