"""Pure functions of constants run while tracing, and features that take no effects refuse them."""

import importlib
import types

import numpy as np
import pytest
import scipy.signal
from anyshape import Float, ShapeError, TraceError, grad, jit, verify
from anyshape._ops.python.pure import _PURE
from effect_kit import agrees, ramp

ORDER = 3


def test_every_listed_function_exists():
    missing = [
        f"{module}.{name}"
        for module, names in _PURE.items()
        for name in names.split()
        if not hasattr(importlib.import_module(module), name)
    ]
    assert missing == []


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


@pytest.mark.parametrize("reason", EFFECTS)
def test_a_derivative_refuses_an_effect_and_does_not_do_it(reason, capsys):
    def loss(x):
        EFFECTS[reason]()
        return (x * x).sum()

    stream = STATE.rng.bit_generator.state
    with pytest.raises(TraceError, match=reason):
        grad(loss)(ramp(3))
    assert (STATE.calls, STATE.rng.bit_generator.state, capsys.readouterr().out) == (0, stream, "")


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
