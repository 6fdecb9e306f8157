"""Tracing must pay for itself. These count traces and turns; `benches/tracing.py` has the times."""

import sys

import numpy as np
import pytest
from agreement import assert_same
from anyshape import grad, jit, trace
from anyshape._base import budget as _budget
from anyshape._tracer import recording as run
from anyshape._transforms.jit import TRACE_LIMIT


def one_by_one(items):
    """A loop over a generator is never a region, so the loops here are unrolled."""
    yield from items


def countdown(turns):
    while turns > 0:
        yield (turns := turns - 1)


def relaxed(x, turns):
    for _ in one_by_one(range(turns)):
        x = x * 0.5 + 0.1
    return x


def relaxed_by_count(x, turns):
    for _ in countdown(turns):
        x = x * 0.5 + 0.1
    return x


def smoothed(rows):
    state = np.zeros(rows.shape[1])
    for row in one_by_one(rows):
        state = 0.9 * state + row
    return state


@pytest.fixture
def bills(monkeypatch):
    """The bill of every trace that is made."""
    made, settle = [], _budget.Budget.settle

    def noting(self, bill, **facts):
        made.append(bill)
        settle(self, bill, **facts)

    monkeypatch.setattr(_budget.Budget, "settle", noting)
    return made


@pytest.fixture
def small_allowance(monkeypatch):
    monkeypatch.setattr(_budget, "ALLOWANCE", 10_000_000)
    monkeypatch.setattr(_budget, "RESERVE", 2_000_000)


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (relaxed, (np.ones(3), 50_000)),
        (smoothed, (np.ones((50_000, 2)),)),
        (lambda x: sum(x * i for i in reversed(range(50_000))), (np.ones(2),)),
        (lambda x: sum(relaxed(x, 200) for _ in range(200)), (np.ones(2),)),
    ],
)
def test_a_long_loop_is_given_up_after_a_few_turns(f, args, bills):
    compiled = jit(f)
    assert_same(compiled(*args), f(*args))
    assert (compiled.stats().compiled_calls, compiled.stats().traces) == (0, 1)
    assert bills[0].cost < _budget.ALLOWANCE / 25
    assert "given up for now, because a loop of" in compiled.explain()


def test_a_loop_whose_turns_grow_is_given_up_early(bills):
    def triangular(x):
        return sum(x[i, j] for i in range(len(x)) for j in range(i))

    compiled = jit(triangular)
    assert compiled(np.ones((200, 200))) == 19_900
    assert compiled.stats().eager_calls == 1
    assert bills[0].cost < _budget.ALLOWANCE / 25


def test_a_loop_of_host_calls_is_compiled_only_for_large_arrays():
    compiled = jit(lambda rows: [np.sort(row) for row in rows])
    for width, compiled_calls in ((3, 0), (10_000, 1)):
        assert compiled(np.ones((100, width)))[-1].sum() == width
        assert compiled.stats().compiled_calls == compiled_calls


def test_a_loop_of_unknown_length_is_given_up_when_the_budget_is_spent(small_allowance, bills):
    compiled = jit(relaxed_by_count, static="turns")
    assert_same(compiled(np.ones(3), 5000), relaxed(np.ones(3), 5000))
    assert compiled.stats().eager_calls == 1
    assert _budget.ALLOWANCE < bills[0].cost < 1.3 * _budget.ALLOWANCE


@pytest.mark.parametrize("f", [relaxed, relaxed_by_count])
def test_a_loop_is_compiled_once_its_calls_have_earned_it(f, small_allowance, bills):
    compiled, x = jit(f, static="turns"), np.ones(3)
    while not compiled.stats().compiled_calls:
        assert compiled.stats().eager_calls < 2000
        compiled(x, 400)
    assert compiled.stats().eager_calls > 10
    assert sum(bill.cost for bill in bills[:-1]) < 3 * bills[-1].cost


def test_a_call_on_large_arrays_pays_for_its_own_trace(small_allowance):
    small, large = jit(relaxed), jit(relaxed)
    small(np.ones(3), 400), large(np.ones(300_000), 400)
    assert (small.stats().compiled_calls, large.stats().compiled_calls) == (0, 1)


def test_a_short_call_is_compiled_after_a_long_one_was_given_up():
    compiled = jit(relaxed)
    compiled(np.ones(3), 50_000), compiled(np.ones(3), 5)
    assert (compiled.stats().compiled_calls, compiled.stats().split_calls) == (1, 1)


def test_one_long_call_among_many_short_ones_does_not_stop_their_tracing():
    compiled = jit(smoothed)
    for length in (4, 5, 6, 7, 5000, 8, 9):
        compiled(np.ones((length, 2)))
    assert (compiled.stats().compiled_calls, compiled.stats().split_calls) == (6, 1)


def test_strict_calls_gradients_and_graphs_have_no_budget(small_allowance):
    x = np.ones(3)
    assert_same(jit(relaxed, strict=True)(x, 1000), relaxed(x, 1000))
    assert grad(lambda x: relaxed(x, 1000).sum())(x).shape == (3,)
    assert len(trace(relaxed, x, 1000).output_types) == 1


@pytest.mark.parametrize(
    ("f", "argument"),
    [
        (smoothed, lambda n: np.ones((n, 4))),
        (lambda parts: np.concatenate(parts).mean(), lambda n: list(np.ones((n, 4)))),
    ],
)
def test_tracing_stops_when_each_call_needs_its_own_plan(f, argument):
    compiled = jit(f)
    for length in range(300, 500):
        assert_same(compiled(argument(length)), f(argument(length)))
    assert compiled.stats().traces <= 4
    assert "would have cost more than the calls had earned" in compiled.explain()


def test_lengths_that_recur_are_all_compiled_in_the_end():
    compiled, batches = jit(smoothed), [np.ones((length, 4)) for length in range(200, 206)]
    for _ in range(400):
        for rows in batches:
            compiled(rows)
    assert compiled.stats().traces == len(compiled.state().execution_plans) == len(batches)


def test_the_same_calls_are_compiled_on_every_run():
    def history():
        compiled = jit(smoothed)
        return [(compiled(np.ones((150 + n % 7, 2))), compiled.stats())[1] for n in range(300)]

    assert history() == history()


def test_calls_that_keep_missing_stop_trying_every_plan():
    compiled, x = jit(lambda table, key: table[key] + 1), np.ones(2)
    table = dict.fromkeys(range(200), x)
    for key in range(TRACE_LIMIT):
        compiled(table, key)
    assert compiled.stats().compiled_calls == TRACE_LIMIT
    for _ in range(100):
        for key in range(TRACE_LIMIT, 200):
            compiled(table, key)
    # A plan that exists is now passed over for a while, but not for good.
    served = []
    for _ in range(200):
        assert compiled(table, 7).tolist() == [2, 2]
        served.append(compiled.stats().compiled_calls)
    assert TRACE_LIMIT < served[-1] < TRACE_LIMIT + 200
    assert served[-1] - served[-51] == 50


def test_the_guards_of_a_failed_trace_are_not_replayed_on_every_call():
    numbers = [0.5] * 2000
    compiled = jit(lambda numbers, x: (sum(numbers), bool(x.tolist()[0]) or None))
    for _ in range(2000):
        assert compiled(numbers, np.ones(1)) == (1000, True)
    (case,) = compiled._specializations
    assert case.calls < 500


@pytest.mark.parametrize(
    "f",
    [
        lambda x, numbers: x * sum(numbers),
        lambda x, numbers: (x + 1, numbers[:]),
        lambda x, numbers: [float(item) for item in np.arange(500.0) * x[0]],
    ],
)
def test_a_plan_that_would_be_mostly_guards_and_results_is_not_made(f):
    compiled, args = jit(f), (np.ones(2), [0.5] * 1000)
    assert repr(compiled(*args)) == repr(f(*args))
    assert compiled.stats().eager_calls == 1
    assert "too little with arrays" in compiled.explain()


def test_a_small_first_call_does_not_keep_large_ones_from_being_compiled():
    weights = [0.5] * 300
    compiled = jit(lambda x: x / sum(weights))
    compiled(np.ones(4)), compiled(np.ones(100_000))
    assert (compiled.stats().eager_calls, compiled.stats().compiled_calls) == (1, 1)


def test_a_loop_on_a_float_stops_being_traced():
    def cooled(x, t):
        while t > 0:
            x, t = x * 0.99, t - 0.01
        return x

    compiled = jit(cooled)
    for t in np.linspace(10, 20, 100).tolist():
        assert_same(compiled(np.ones(2), t), cooled(np.ones(2), t))
    assert compiled.stats().traces <= 12


def test_guards_do_not_look_through_a_large_set_or_dict():
    def f(x, allowed, table, key):
        return x * len(table) if key in allowed else -x

    compiled, x = jit(f), np.ones(1)
    for start in (0, 3, 10, 20):
        args = x, set(range(start, 9000)), dict.fromkeys(range(start, start + 9000)), 5
        assert_same(compiled(*args), f(*args))
    assert (compiled.stats().compiled_calls, compiled.stats().traces) == (4, 2)


def at_depth(depth, call):
    return at_depth(depth - 1, call) if depth else call()


@pytest.mark.parametrize("spare", range(4, 60, 3))
def test_a_nearly_full_stack_is_a_passing_trouble(spare):
    compiled, x = jit(lambda x: np.sum(x * 2)), np.ones(3)
    depth, frame = 0, sys._getframe()
    while frame:
        depth, frame = depth + 1, frame.f_back
    deepest = sys.getrecursionlimit() - depth
    while True:
        try:
            at_depth(deepest, lambda: np.sum(x * 2))
            break
        except RecursionError:
            deepest -= 1
    assert at_depth(deepest - spare, lambda: compiled(x)) == 6
    before = compiled.stats().compiled_calls
    assert compiled(x) == 6
    assert compiled.stats().compiled_calls == before + 1


def test_a_lack_of_memory_is_a_passing_trouble(monkeypatch):
    def exhausted(*args):
        raise MemoryError

    compiled = jit(lambda x: x + 1)
    with monkeypatch.context() as patch:
        patch.setattr(run, "_finish", exhausted)
        assert compiled(np.ones(1)) == 2
    assert compiled(np.ones(1)) == 2
    assert (compiled.stats().compiled_calls, compiled.stats().eager_calls) == (1, 1)
