"""Loops and branches are regions: one trace serves every call, with Python's answer."""

import collections
import dataclasses
import math
import traceback
import types
import warnings

import anyshape
import numpy as np
import pytest
from effect_kit import agrees, attempt, ramp

CASES = []
TOTAL = 0


def case(function):
    """Each takes a vector of any length, and an int."""
    CASES.append(pytest.param(function, id=function.__name__))
    return function


def wave(n):
    return (np.arange(n) * 5 % 7 - 3).astype(float)


@case
def nested_exits(x, k):
    for i in range(len(x)):
        if x[i] < -2:
            continue
        for j in range(i):
            if x[j] == x[i]:
                break
            if x[j] * x[i] > k + 4:
                return i, j
        else:
            x[i] += 0.5
    return None


@case
def while_with_else_and_continue(x, k):
    i = 0
    while i < len(x) and x[i] != k:
        i += 1
        if i % 2:
            continue
        x = x + 1
    else:
        i = -i
    return i, x


@case
def short_circuits_give_an_operand(x, k):
    found = x.sum() > k and x[0]
    return found, (x.sum() > 0) or k, not x.sum(), k < x.sum() <= 3


@case
def every_kind_of_iteration(x, k):
    total = 0
    for i, (a, b) in enumerate(zip(x, reversed(x[1:]), strict=False), start=k):
        total += a * b + i
    for i, j in np.ndindex(len(x), k):
        total -= x[i] * j
    for i in reversed(range(k, len(x), 3)):
        total = total * 0.5 + i
    return total


def first_above(x, level):
    for i, value in enumerate(x):
        if value > level:
            return i
    return -1


@case
def callees_in_the_middle_of_an_expression(x, k):
    return x.sum() * first_above(x, k) + first_above(-x, first_above(x, 0)) * 2


@case
def inner_functions_and_lambdas(x, k):
    scale = lambda v: v * k  # noqa: E731

    def clipped(v):
        return 0.0 if v < 0 else scale(v)

    total = 0.0
    for value in x:
        total += clipped(value)
    return total


@case
def a_closure_assigns(x, k):
    count = 0

    def note(value):
        nonlocal count
        if value > k:
            count += 1

    for value in x:
        note(value)
    return count


@case
def containers_of_fixed_shape(x, k):
    state, pair = {"w": np.zeros(2), "steps": 0}, [np.ones(2), np.ones(2)]
    for value in x:
        state["w"] = state["w"] * 0.5 + value
        if value > 0:
            state["steps"] += 1
            pair = [pair[1], pair[0] + state["w"]]
    return state, pair


@dataclasses.dataclass
class Particle:
    place: np.ndarray
    hops: int = 0

    def move(self, by):
        if by > 0:
            self.place = self.place + by
            self.hops += 1


@case
def an_object_of_its_own(x, k):
    particle = Particle(np.zeros(2))
    for value in x:
        particle.move(value)
    return particle.place, particle.hops


Point = collections.namedtuple("Point", "x y")


@case
def tuples_are_carried(x, k):
    best = Point(-1, None)
    for i, value in enumerate(x):
        if best.y is None or value > best.y:
            best = Point(i, value)
    return best.x, best.y


@case
def sizes_change(x, k):
    while len(x) > k + 1:
        x = x[1:] + x[:-1]
    return x


@case
def slices_and_rows_by_data(x, k):
    grid, out = np.outer(x, x), np.zeros(len(x))
    for i in range(len(x)):
        at = np.argmax(x[i:])
        out[at:] += grid[at, at:]
        grid[at] *= -1
    return grid, out


@case
def masks_in_a_loop(x, k):
    for level in range(k):
        above = x[x > level]
        if len(above):
            x[x > level] -= above.min()
    return x


@case
def lists_grow(x, k):
    rows, values = [np.zeros(2)], [0.0]
    for i in range(len(x)):
        rows.append(rows[-1] + x[i])
        if x[i] > values[-1]:
            values.append(float(x[i]))
    return np.stack(rows), np.array(values), len(values), values


@case
def under_errstate(x, k):
    total = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for value in x:
            if value < 2:
                total += np.exp(-1 / abs(value))
    return np.float32(total)


@case
def python_arithmetic(x, k):
    bits, z, ratio = 1, 1j, 0.5
    for i in range(len(x)):
        bits = ((bits << 3) ^ int(x[i]) | i) % 1009 + (-i) ** 2 + ~k // 2
        z = z * z * 0.5 + complex(i % 2, 0.25) - round(abs(z)) / 4
        ratio = math.sqrt(ratio + i / 3) % 1.5 + max(i, 1.5) // 2 + math.floor(x[i] / 2)
        ratio = abs(ratio)
    return bits, z, ratio


@case
def an_array_passes_through_no_turns(x, k):
    y = x
    for _ in range(k - 2):
        y = y + 1
    y[:1] = 9
    return x, y


@case
def a_string_depends_on_the_path(x, k):
    verdict = "low"
    if x.sum() > 0:
        verdict = "high" if x.sum() > k else "middle"
    return verdict, len(verdict)


@case
def layers_are_unrolled_around_regions(x, k):
    for scale, shift in {2: 1.0, 3: -1.0}.items():
        while x.sum() > 5 * scale:
            x = x * 0.5
        x = x * scale + shift
    return x


@pytest.mark.parametrize("function", CASES)
def test_one_trace_serves_every_call(function):
    def scenario(jit):
        compiled, results = jit(function), []
        for n, k in (6, 2), (11, 1), (3, 4), (20, 3), (7, 2):
            x = wave(n)
            results.append((compiled(x, k), x))
        return results

    assert agrees(scenario).stats().compiled_calls == 5


def test_state_draws_and_output_in_a_body():
    def scenario(jit):
        @jit
        def train(self, x, rng):
            global TOTAL
            for value in x:
                self.steps += 1
                self.loss = self.loss * 0.5 + value
                if rng.random() < 0.5:
                    self.w = self.w + rng.integers(3, size=2)
                    self.history.append(self.loss)
                    self.by_step[self.steps] = value
                    TOTAL += 1
                    print(f"step {self.steps}: {self.loss:.2f}")
            return self.w * self.steps, len(self.history)

        globals()["TOTAL"], rng = 0, np.random.default_rng(0)
        model = types.SimpleNamespace(steps=0, loss=np.float64(0), w=np.zeros(2))
        model.history, model.by_step = [], {}
        return [train(model, wave(n), rng) for n in (4, 0, 9)], model, TOTAL

    agrees(scenario)


def test_an_attribute_changes_its_type_in_a_loop():
    def scenario(jit):
        @jit
        def add(self, x):
            for value in x:
                self.total += value
            return self.total

        return [add(types.SimpleNamespace(total=0), wave(n)) for n in (3, 0, 5)]

    agrees(scenario)


def factorial_of(n, log):
    product = 1
    for i in range(1, n + 1):
        log.append(i)
        product *= i
    return product


def test_an_error_after_an_exit_has_the_frames_of_python():
    def inner(x, i):
        return x[i]

    def outer(x, n):
        total = 0.0
        for i in range(n):
            total += inner(x, i)
        return total

    def frames(function):
        with pytest.raises(IndexError) as raised:
            function(ramp(3), 4)
        return [frame[:3] for frame in traceback.extract_tb(raised.tb)[1:]]

    compiled = anyshape.jit(outer, strict=True)
    compiled(ramp(3), 3)
    assert frames(compiled) == frames(outer)


def test_python_goes_on_through_every_frame_after_an_exit():
    def scenario(jit):
        @jit
        def f(x, n, log):
            offset = lambda v: v + n  # noqa: E731
            for i, value in enumerate(x):
                x[i] += 1
                print("before", i)
                total = int(value) + factorial_of(n + i, log) % 1000
                print("after", offset(total))
            else:
                log.append("done")
            return total, x

        logs = [], [], []
        return [f(ramp(4), n, log) for n, log in zip((3, 19, 5), logs, strict=True)], logs

    stats = agrees(scenario).stats()
    assert (stats.compiled_calls, stats.split_calls) == (2, 1)


ERRORS = [
    lambda x, i: x[2 * i],
    lambda x, i: 1 // (3 - i),
    lambda x, i: math.sqrt(2 - i),
    lambda x, i: x[: i + 2] + x[i - i : 3] if i > 1 else 0,
    lambda x, i: x[i : i + 3 - i].max(),
    lambda x, i: None + i if i == 3 else 0,
]


@pytest.mark.parametrize("failing", ERRORS)
def test_an_error_keeps_what_the_earlier_turns_have_written(failing):
    def scenario(jit):
        @jit
        def f(x, log):
            for i in range(len(x)):
                x[i] += 1
                log.append(i)
                failing(x, i)
                x[i] *= 2

        calls = [(ramp(n), []) for n in (1, 6, 4)]
        return [attempt(f, *call) for call in calls], calls

    agrees(scenario)


def test_a_warning_is_given_in_each_turn_and_the_loop_goes_on():
    def scenario(jit):
        @jit
        def f(x):
            out = np.zeros(len(x))
            for i in range(len(x)):
                out[i] = 1 / x[i]
            return out

        with warnings.catch_warnings(record=True, action="always") as shown:
            results = [f(wave(n)) for n in (2, 15)]
        return results, [(w.category, w.lineno) for w in shown]

    agrees(scenario)


def test_a_side_exit_is_not_blamed_on_the_budget():
    @anyshape.jit
    def factorial(n):
        product = 1
        while n > 1:
            product, n = product * n, n - 1
        return product

    assert (factorial(5), factorial(25)) == (120, math.factorial(25))
    assert "side exits" in factorial.explain() and "would have cost" not in factorial.explain()


@pytest.mark.parametrize("error", [KeyError, IndexError])
def test_a_check_may_raise_what_python_itself_catches(error):
    def shifted(x):
        if x.min() < 0:
            raise error("negative")
        return x + 1

    compiled = anyshape.jit(shifted, strict=True)
    assert compiled(np.ones(2)).tolist() == [2, 2]
    with pytest.raises(error, match="negative"):
        compiled(-np.ones(2))
