"""Writes to the caller's objects compile whole, and leave them as plain Python would."""

import collections
import dataclasses
import sys
import types
import warnings

import numpy as np
import pytest
from anyshape import jit
from effect_kit import agrees, attempt, ramp

TOTAL = 0.0


def test_an_optimisers_step_is_one_plan_for_every_count():
    def scenario(jit):
        class Adam:
            def __init__(self):
                self.t, self.m, self.v = 0, np.zeros(5), np.zeros(5)

            @jit
            def step(self, weights, gradient):
                self.t += 1
                self.m = 0.5 * self.m + 0.5 * gradient
                self.v = 0.75 * self.v + 0.25 * gradient * gradient
                weights -= self.m / (1 - 0.5**self.t) / (np.sqrt(self.v) + 1)

        adam, weights = Adam(), ramp(5)
        for turn in range(100):
            adam.step(weights, ramp(5, turn % 7))
        return weights, vars(adam)

    agrees(scenario)


def test_a_kalman_update_stores_on_both_sides_of_a_call_that_raises():
    def scenario(jit):
        @jit
        def update(self, z, noise):
            self.residual = z - self.x
            self.updates += 1
            self.gain = self.p @ np.linalg.inv(self.p + noise)
            self.x = self.x + self.gain @ self.residual
            self.history.append(self.x.copy())

        state = types.SimpleNamespace(x=np.zeros(2), p=np.eye(2), updates=0, history=[])
        noises = np.eye(2), -np.eye(2), 3 * np.eye(2)
        return [(attempt(update, state, ramp(2, 1), n), dict(vars(state))) for n in noises]

    agrees(scenario)


def test_an_array_that_was_stored_shows_only_the_writes_before_an_error():
    def scenario(jit):
        @jit
        def f(self, x, picks):
            self.h = h = x * 2
            np.sort(x)
            h += 1
            picked = x[picks]
            h += 10
            return picked * h[:2]

        state = types.SimpleNamespace()
        return [(attempt(f, state, ramp(3), np.array([0, k])), state.h) for k in (1, 9, 2)]

    agrees(scenario)


def test_globals_and_cells_are_assigned(monkeypatch):
    def scenario(jit):
        monkeypatch.setattr(sys.modules[__name__], "TOTAL", 0.0)
        calls = 0

        def counted():
            return calls

        @jit
        def f(x):
            global TOTAL
            nonlocal calls
            calls += 1
            TOTAL += 0.5
            return x * counted() + TOTAL

        return [f(ramp(n)) for n in (3, 4, 5)], calls, TOTAL

    agrees(scenario)


def test_a_class_attribute_is_a_counter():
    def scenario(jit):
        class Layer:
            made = 0

        @jit
        def f(x):
            Layer.made += 1
            return x * Layer.made

        return [f(ramp(3)) for _ in range(4)], Layer.made

    agrees(scenario)


def test_a_write_is_seen_through_another_name_only_when_that_is_the_same_object():
    def scenario(jit):
        @jit
        def f(writer, reader, x):
            writer.gain += 1
            return x * reader.gain

        a, b = types.SimpleNamespace(gain=1.0), types.SimpleNamespace(gain=5.0)
        return [f(*pair, ramp(2)) for pair in ((a, b), (a, a), (b, a), (b, b))], a, b

    agrees(scenario, traces=2)


def test_a_write_is_seen_through_the_dict_of_the_object():
    def scenario(jit):
        class Box:
            pass

        @jit
        def f(box, table, x):
            box.gain = 3.0
            return x * table["gain"]

        box = Box()
        return f(box, {"gain": 2.0}, ramp(2)), f(box, vars(box), ramp(2))

    agrees(scenario, traces=2)


def test_histories_of_every_length_share_a_plan():
    def scenario(jit):
        @jit
        def f(x, losses, by_step, window):
            losses.append(x.sum() + losses[-1])
            by_step[len(losses)] = x[0]
            window.append(x.max())
            return x * len(losses) + len(window)

        state = [np.float64(0)], {}, collections.deque(maxlen=3)
        return [f(ramp(3, turn), *state) for turn in range(70)], state

    agrees(scenario)


def test_what_is_stored_and_returned_is_one_object():
    @dataclasses.dataclass
    class Cache:
        inputs: np.ndarray
        parts: list

    @jit(strict=True)
    def f(self, x):
        self.cache = cache = Cache(x, [x * 2])
        np.sort(x)
        cache.parts.append(x + 1)
        return cache, cache.parts[0]

    state, x = types.SimpleNamespace(), ramp(3)
    for _ in range(2):
        cache, first = f(state, x)
        assert cache is state.cache
        assert cache.inputs is x
        assert first is cache.parts[0]
        assert [part.tolist() for part in cache.parts] == [[0, 2, 4], [1, 2, 3]]


def test_a_counter_grows_past_64_bits():
    def scenario(jit):
        @jit
        def f(self, x):
            np.sort(x)
            self.n = self.n * 1000003 + 1

        state = types.SimpleNamespace(n=1)
        for _ in range(4):
            f(state, ramp(3))
        return state

    assert agrees(scenario, strict=False).stats().eager_calls == 1


@pytest.mark.parametrize("sorts", [False, True])
def test_a_warning_that_is_an_error_keeps_the_stores_before_it(sorts):
    def f(self, x):
        self.before += 1
        if sorts:
            np.sort(x)
        self.between += 1
        self.quotient = 1 / x
        self.after += 1

    state, compiled = types.SimpleNamespace(before=0, between=0, after=0), jit(f)
    compiled(state, ramp(3, 1))
    assert compiled.stats().compiled_calls == 1
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        compiled(state, ramp(3))
    assert (state.before, state.between, state.after) == (2, 2, 1)


def test_methods_that_are_reached_in_other_ways():
    def scenario(jit):
        class Base:
            @staticmethod
            def scaled(x):
                return x * 2

        class Total(Base):
            value = 0

            def __iadd__(self, x):
                self.value = self.value + super().scaled(x).sum()
                return self

        @jit
        def f(self, x):
            self.total += x
            delattr(self, "stale")
            self.stale = x

        state = types.SimpleNamespace(total=Total(), stale=None)
        state.total.value = np.float64(0)
        return [f(state, ramp(n)) for n in (2, 3)], state.total.value, state.stale

    agrees(scenario, traces=2)


def test_a_wrapper_that_passes_reads_on():
    def scenario(jit):
        class Wrapper:
            def __init__(self, inner):
                self.inner = inner

            def __getattr__(self, name):
                return getattr(self.inner, name)

        @jit
        def f(wrapper, x):
            wrapper.inner.scale += 1
            return x * wrapper.scale

        wrapper = Wrapper(types.SimpleNamespace(scale=1.0))
        results = [f(wrapper, ramp(n)) for n in (2, 3)]
        Wrapper.scale = 7.0
        results.append(f(wrapper, ramp(2)))
        del Wrapper.scale
        wrapper.scale = 9
        return results, f(wrapper, ramp(2))

    agrees(scenario, traces=3)


def test_a_stored_view_of_a_whole_argument_is_not_the_argument():
    def scenario(jit):
        @jit
        def forward(self, x):
            self.x = x.reshape(len(x), -1)
            return np.linalg.det(self.x)

        layer, x = types.SimpleNamespace(), np.eye(2)
        return forward(layer, x), layer.x is x, layer.x.base is x

    agrees(scenario)
