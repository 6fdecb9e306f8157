"""Where a split finds array work: around an obstacle, inside a statement, a block or a callee."""

import contextlib
import functools

import numpy as np
import pytest
from agreement import assert_same
from anyshape import TraceError, grad, jit, trace
from unseen import assert_splits, fused, opaque, unknown

X = np.linspace(0.5, 2, 6)


def heavy(x):
    return np.tanh(x) * x + 1


HEAVY = "tanh, multiply, add"


def between_statements(x):
    y = heavy(x)
    unknown(y)
    return np.exp(y) - y


def test_the_runs_before_and_after_an_obstacle_are_one_plan_each_for_all_sizes():
    compiled = assert_splits(between_statements, X)
    assert_same(compiled(X[:3]), between_statements(X[:3]))
    assert fused(compiled) == [HEAVY, "exp, subtract"]
    assert repr(compiled.stats()) == (
        "Stats(compiled_calls=0, eager_calls=0, traces=1, split_calls=4)"
    )


def in_both_arms(x):
    if np.sin(x).max() > 0.99:
        unknown()
        return heavy(x)
    return np.exp(x) - x


def test_the_test_and_both_arms_of_a_branch_on_data_compile():
    compiled = assert_splits(in_both_arms, X + 0.1)
    assert_same(compiled(X / 9), in_both_arms(X / 9))
    test, *arms = fused(compiled)
    assert test.startswith("sin, maximum.reduce")
    assert arms == [HEAVY, "exp, subtract"]


def in_try(x):
    try:
        return heavy(x)
    except ValueError:
        return x


def in_handler(x):
    try:
        return {}[unknown()]
    except KeyError:
        return heavy(x)


def in_with(x):
    with contextlib.ExitStack():
        y = heavy(x)
    return y


def in_while(x):
    while x.max() < 9 and unknown(True):
        x = heavy(x)
    return x


def in_for(x):
    for _ in unknown(range(3)):
        x = heavy(x)
        if unknown(False):
            break
    return x


def in_match(x):
    match unknown([1, 2]):
        case [first, *_]:
            return heavy(x), first


def in_items(x):
    return list(map(unknown, heavy(x)))


def from_a_generator(x):
    def rows():
        yield unknown(x)

    for row in rows():
        x = heavy(row)
    return x


@pytest.mark.parametrize(
    "function",
    [
        *(in_try, in_handler, in_with, in_while, in_for, in_match, in_items, from_a_generator),
        lambda x: unknown(heavy(x)),
        lambda x: unknown(value=heavy(x)),
        lambda x: heavy(x) * unknown(x),
        lambda x: heavy(unknown(x)),
        lambda x: heavy(x)[unknown(1) :],
        lambda x: heavy(x) if unknown(True) else x,
        lambda x: (heavy(x), x is unknown(x)),
    ],
)
def test_work_compiles_wherever_it_is(function):
    assert HEAVY in fused(assert_splits(function, X))


def test_the_parts_of_a_statement_keep_their_order():
    events = []

    def noting(name):
        return opaque(lambda value: events.append(name) or value)

    first, second, third = map(noting, "abc")
    bump = opaque(lambda value: np.add(value, 1, out=value))

    def f(x):
        out = np.zeros((2, len(x)))
        out[third(1)] = first(heavy(x)) * bump(x) + second(heavy(x))
        out[first(0)] += second(heavy(x))
        return out

    assert_splits(f, X)
    assert "".join(events) == "abcab" * 6


class Base:
    def forward(self, x):
        return unknown(heavy(x))


class Layer(Base):
    def __call__(self, x):
        return self.forward(x)

    def forward(self, x):
        self.__kept = np.exp(x) - x
        return super().forward(unknown(self.__kept))

    @classmethod
    def made(cls, x):
        return cls()(x)


class Model:
    def __init__(self):
        self.layer = Layer()

    def run(self, x):
        return self.layer.forward(x)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        unknown()
        return function(*args, **kwargs)

    return wrapper


MODEL, DECORATED, PARTIAL = Model(), logged(Layer().forward), functools.partial(Layer(), x=X)


@pytest.mark.parametrize(
    "function",
    [
        *(MODEL.run, MODEL.layer, DECORATED, Layer.made, functools.partial(Model.run, MODEL)),
        lambda x: MODEL.run(x),
        lambda x: DECORATED(x=x),
        lambda x: PARTIAL(),
        lambda x: [layer(x) for layer in (MODEL.layer, MODEL.layer)],
    ],
)
def test_an_obstacle_deep_in_a_callee_loses_none_of_its_work(function):
    assert set(fused(assert_splits(function, X))) == {"exp, subtract", HEAVY}


def test_one_call_gets_round_obstacles_that_it_meets_on_its_way():
    def train(x):
        for _ in range(50):
            x = heavy(x) / 3
            unknown(x)
            x = unknown(x) * np.cos(x) + 2
        return x

    def main(x):
        unknown()
        x = np.exp(x) - x
        unknown()
        return train(x)

    compiled = assert_splits(main, X, calls=1)
    assert fused(compiled) == ["exp, subtract", f"{HEAVY}, divide", "cos, multiply, add"]
    assert compiled.explain().count("compiled, 50 calls") == 2


def test_a_loop_that_is_too_long_to_unroll_has_its_body_compiled():
    def relaxed(x, turns):
        for _ in [None] * turns:
            x = heavy(x) / 3
        return x

    assert "compiled, 20000 calls" in assert_splits(relaxed, X, 20_000, calls=1).explain()


def test_a_kind_of_call_that_meets_no_obstacle_still_compiles_whole():
    @jit
    def f(x, verbose):
        y = heavy(x)
        if verbose:
            unknown(y)
        return y

    for verbose in (True, False, True, False):
        assert_same(f(X, verbose), heavy(X))
    assert (f.stats().compiled_calls, f.stats().split_calls) == (2, 2)


def test_strict_calls_gradients_and_graphs_are_never_split():
    for refusing in (jit(in_both_arms, strict=True), grad(lambda x: between_statements(x).sum())):
        with pytest.raises(TraceError):
            refusing(X)
        assert refusing.stats().split_calls == 0
    with pytest.raises(TraceError):
        trace(between_statements, X)


def test_a_variable_that_a_loop_may_not_assign_matters_only_if_it_is_read():
    def f(x, rows):
        y = (x * 2 + 1) * x
        for row in rows:
            last = y * row
        return last if unknown(len(rows)) else y

    compiled, x = jit(f), np.arange(50.0)
    for rows in np.ones((100, 50)), np.ones((0, 50)), np.ones((90, 50)), np.ones((0, 50)):
        assert_same(compiled(x, rows), f(x, rows))
    assert compiled.stats().split_calls == 4
    assert "for, as native code" in compiled.explain()
