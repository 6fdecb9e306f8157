"""A split must pay for itself. These count calls and traces, and time nothing."""

import linecache
import sys

import numpy as np
import pytest
from agreement import assert_same
from anyshape import jit
from anyshape._base import budget
from anyshape._transforms.splitting import segment
from unseen import assert_splits, fused, unknown

X = np.arange(8.0)


def calls_made(function, *args):
    """The names of the Python functions and of the C functions that one call runs."""
    python, native = [], []

    def note(frame, event, callee):
        if event == "call":
            python.append(frame.f_code.co_name)
        elif event == "c_call":
            native.append(callee.__name__)

    sys.setprofile(note)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return python, native[:-1]


@pytest.fixture
def traces(monkeypatch):
    """The bill of each trace of a segment."""
    bills, record = [], segment.record

    def noting(*args, **kwargs):
        bills.append((recording := record(*args, **kwargs)).bill)
        return recording

    monkeypatch.setattr(segment, "record", noting)
    return bills


def test_a_split_call_runs_no_python_but_the_users():
    def inner(x):
        return unknown(x * x + x) * x + 1

    def f(x):
        return inner(x * 2 + 1)

    assert calls_made(assert_splits(f, X), X)[0] == ["f", "inner", "<lambda>"]


def test_a_run_with_nothing_to_gain_stays_python():
    compiled = jit(lambda x, a: unknown(x[0] * a + len(x)))
    assert compiled(X, 2.0) == 8
    assert compiled.stats().eager_calls == 1
    assert "plain Python, since a plan would be no faster" in compiled.explain()


def test_a_hot_loop_over_scalars_goes_back_to_its_own_code():
    def clipped(value):
        return unknown(value) if value > 30 else 0.0

    def f(x):
        y, total = (x * x + 1) * x - x, 0.0
        for turn in range(3000):
            if y[turn % 8] > 3:
                total += clipped(y[turn % 8]) * 2
        return total

    assert calls_made(assert_splits(f, X), X)[1] == ["run"]


def test_a_plan_that_saves_less_than_it_costs_is_dropped_until_the_arrays_grow():
    compiled = jit(lambda x: unknown(x + x))
    for _ in range(200):
        compiled(X)
    assert 0 < compiled.stats().split_calls < 100
    assert calls_made(compiled, X)[1] == []
    large = np.ones(100_000)
    for _ in range(100):
        before = compiled.stats().split_calls
        compiled(large)
    assert compiled.stats().split_calls == before + 1


def test_a_loop_whose_length_keeps_changing_is_not_unrolled_for_each(traces):
    def f(x, turns):
        unknown()
        for _ in [None] * turns:  # A loop over a list is no region.
            x = x * 0.5 + 1
        return x

    compiled = jit(f)
    for turns in range(40, 140):
        assert_same(compiled(X, turns), f(X, turns))
    assert len(traces) <= segment.MOST_PLANS + 1
    assert fused(compiled) == ["multiply, add"]


def test_a_run_that_misses_on_every_turn_is_given_up(traces):
    def f(x, table):
        for key in unknown(table):
            x = x * table[key] + 1
        return x

    table = {str(key): 0.5 for key in range(500)}
    compiled = assert_splits(f, X, table, calls=1)
    assert_same(compiled(X, table), f(X, table))
    assert len(traces) <= 3 * segment.MOST_PLANS
    assert len(calls_made(compiled, X, table)[0]) == 2


def test_text_in_a_segment_needs_no_plan_for_each_value(traces, capsys):
    def f(x):
        for turn in unknown(range(30)):
            x = (x * 0.5 + 1) * 2 - x
            print(f"turn {turn}: {x.max():.1f}")
            x = x * x / x
        return x

    jit(f)(X)
    assert capsys.readouterr().out.splitlines() == [f"turn {turn}: 2.0" for turn in range(30)]
    assert len(traces) == 1


def test_segments_and_callees_share_the_functions_budget(monkeypatch, traces):
    monkeypatch.setattr(budget, "ALLOWANCE", 10_000_000)
    functions = [lambda x, k=k: unknown(x * k + 1) for k in b"abcdefgh"]

    def f(x):
        for dtype in ("f4", "f8", "i2", "i4", "i8", "u2", "u4", "u8", "c8", "c16"):
            y = unknown(x).astype(dtype) * 2 + 1
            y = functions[0](y) * y + 1
        return y

    compiled = jit(f)
    assert_same(compiled(X), f(X))
    assert 0 < sum(bill.cost for bill in traces) < budget.ALLOWANCE


def test_the_same_calls_are_split_alike_on_every_run():
    def f(x):
        while (x * x).sum() > 1:
            x = unknown(x / 2)
        return x

    def history():
        compiled = jit(f)
        return [(compiled(X), compiled.stats())[1] for _ in range(300)], compiled.explain()

    assert history() == history()


def test_an_expression_too_deep_to_rewrite_is_tried_only_once(monkeypatch):
    name, text = "<deep>", f"def f(x):\n    return unknown({' + '.join('x' * 600)})\n"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    exec(compile(text, name, "exec"), namespace := {"unknown": unknown})
    compiled = jit(namespace["f"])
    assert_same(compiled(X), X * 600)
    assert calls_made(compiled, X)[0] == ["f", "<lambda>"]
