"""Names under `jit` and `trace`: checked once, guarded after, and shown in graphs."""

import sys

import numpy as np
import pytest
from anyshape import GraphExecutor, NamedArray, ShapeError, TensorType, jit, named, trace

RNG = np.random.default_rng(0)


def random(**sizes):
    return named(RNG.random(tuple(sizes.values())), list(sizes))


def assert_same(found, expected):
    assert (type(found), found.names) == (NamedArray, expected.names)
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-12, strict=True)


def attention(x, heads):
    x = x.unflatten("model", head=heads, d=-1).align_to("batch head seq d")
    keys = x.rename(seq="key")
    scores = x @ keys.transpose("key", "d") / x.sizes["d"] ** 0.5
    weights = np.exp(scores - scores.max("key", keepdims=True))
    weights /= weights.sum("key", keepdims=True)
    return (weights @ keys).align_to("batch seq ...").flatten("head d", "model")


def test_one_plan_serves_all_sizes():
    compiled = jit(attention, strict=True)
    for batch, seq, heads, d in [(2, 5, 2, 3), (3, 7, 4, 2), (6, 2, 3, 5)]:
        x = random(batch=batch, seq=seq, model=heads * d)
        assert_same(compiled(x, heads), attention(x, heads))
    assert compiled.stats().traces == 1


def test_other_names_get_their_own_plan_or_error():
    compiled = jit(lambda x, y: (x * y).sum(0), strict=True)
    x = random(a=3, b=3)
    assert compiled(x, x).names == ("b",)
    assert compiled(x.T, x.T).names == ("a",)
    assert "named ('a', 'b'), and it is named ('b', 'a')" in compiled.explain()
    assert type(compiled(np.asarray(x), np.ones(3))) is np.ndarray
    for _ in range(2):
        with pytest.raises(ShapeError, match="do not fit together"):
            compiled(x, x.T)
    assert compiled(x + 1, x).names == ("b",)


def test_a_call_that_finds_its_plan_runs_no_python():
    compiled = jit(lambda x: (x.mean("a"), x.sum()), strict=True)
    compiled(random(a=2, b=3))
    x, frames = random(a=4, b=5), []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        mean, total = compiled(x)
    finally:
        sys.setprofile(None)
    assert frames == []
    assert_same(mean, x.mean("a"))
    assert_same(total, x.sum())


def test_names_add_no_step_to_a_plan():
    def operations(x, axis):
        graph = trace(lambda x: np.exp(x - x.max(axis, keepdims=True)).T, x)
        return [line.partition(" = ")[2] for line in str(graph).splitlines() if "  %" in line]

    x = random(a=2, b=3)
    assert operations(x, "b") == operations(np.asarray(x), 1)


def test_graphs_show_names():
    compiled = jit(lambda x: np.exp(x).sum("H").T, strict=True)
    compiled(random(N=2, H=3, W=4).rename(W=None))
    state = compiled.state()
    (plan,) = state.execution_plans.values()
    for text in (str(state.graph), str(plan.graph)):
        assert "%x: float64[N=x_0, H=x_1, x_2]" in text
        assert "float64[N=x_0, x_2] = reduce.add" in text
    assert "float64[N=x_0, H=x_1, x_2]" in compiled.explain()


def test_trace_checks_names_with_no_data():
    kind = TensorType.parse("float32[n, n]")
    graph = trace(lambda x: named(x, "a b").sum("a"), kind)
    for optimize in (True, False):
        assert GraphExecutor(graph, optimize=optimize)(np.ones((2, 2), "f4")).names == ("b",)
    with pytest.raises(ShapeError, match="'a' meets 'b'"):
        trace(lambda x: named(x, "a b") + named(x, "b a"), kind)


def test_writes_reach_the_caller_and_identity_is_kept():
    def update(x, row, plain):
        x[{"a": 0}] = row
        x[x > 0.9] = 0
        x += row
        plain *= x
        plain[0] = row
        return x, np.asarray(x), plain

    first = (random(a=3, b=4), random(b=4), np.ones((3, 4)))
    second = tuple(array.copy() for array in first)
    x, data, plain = jit(update, strict=True)(*first)
    assert x is first[0] and data is np.asarray(x) and plain is first[2]
    update(*second)
    assert_same(x, second[0])
    np.testing.assert_array_equal(plain, second[2])


def test_captured_arrays_and_containers_are_read_on_each_call():
    model, renames = {"scale": random(b=3)}, {"a": "x", "b": "y"}

    def function(parts):
        return (np.concatenate(parts, "a") * model["scale"]).rename(renames)

    compiled, parts = jit(function, strict=True), [random(a=2, b=3), np.ones((1, 3))]
    assert_same(compiled(parts), function(parts))
    model["scale"], renames["a"] = random(b=3), "z"
    assert_same(compiled(parts), function(parts))
    model["scale"] = random(c=3)
    with pytest.raises(ShapeError):
        compiled(parts)


def test_a_key_from_outside_may_be_a_dict():
    compiled, x = jit(lambda x, key: x[key], strict=True), random(a=3, b=4)
    for key in ({"b": 1}, {"b": 2}, {"a": 2}):
        assert_same(compiled(x, key), x[key])
    assert compiled.stats().traces == 2


def test_code_can_ask_about_names():
    def function(x):
        is_batch = isinstance(x, NamedArray) and "N" in x.names
        return x.mean("N") if is_batch else x * len(x)

    compiled = jit(function, strict=True)
    for x in (random(N=2, C=3), random(C=3), random(C=4)):
        assert_same(compiled(x), function(x))
    assert compiled.stats().traces == 2


@pytest.mark.parametrize("static", [(), "x"])
def test_rank_0_is_an_argument_like_any_other(static):
    compiled = jit(lambda x, y: x * y, static=static, strict=True)
    for x in (random(a=2).sum(), random(a=2).sum(), random()):
        y = random(b=3)
        assert_same(compiled(x, y), x * y)


def test_no_stand_in_hides_from_a_host_call_inside_a_named_array():
    def function(plain, mask):
        return plain.min(1, where=mask, initial=9)

    plain, mask = RNG.random((2, 3)), random(a=2, b=3) > 0.5
    assert_same(jit(function)(plain, mask), function(plain, mask))


def test_what_cannot_be_compiled_keeps_its_names():
    compiled = jit(lambda x: x.T * 2 if x.tolist() else x)
    x = random(a=2, b=3)
    assert_same(compiled(x), x.T * 2)
    swapped = named(np.ones((2, 3), ">f8"), "a b")
    assert_same(compiled(swapped), swapped.T * 2)
    assert (compiled.stats().eager_calls, compiled.stats().split_calls) == (1, 1)


@pytest.mark.parametrize(
    "expression",
    [
        "x[: x.argmax() + 1].sum()",
        "np.asarray(x)[x.argmin() :].sum()",
        "max(x[0], x[1], x.mean())",
        "min(x[0], x[-1])",
        "np.r_[0, x, x.sum()]",
        "np.c_[x, x]",
        "x + [x, x]",
        "np.asarray(x) * [x, x]",
    ],
)
def test_a_named_array_compiles_where_numpy_takes_a_number_or_a_list(expression):
    function = eval(f"lambda x: {expression}", {"np": np})
    compiled = jit(function, strict=True)
    for size in (4, 7, 7):
        x = random(n=size)
        found, expected = compiled(x), function(x)
        assert type(found) is type(expected)
        assert getattr(found, "names", None) == getattr(expected, "names", None)
        np.testing.assert_allclose(np.asarray(found), np.asarray(expected), 1e-12, strict=True)
