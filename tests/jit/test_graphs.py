"""`trace`, `GraphExecutor` and the state that `jit` shows."""

import numpy as np
import pytest
from agreement import assert_same
from anyshape import Graph, GraphExecutor, ShapeError, TensorType, TraceError, jit, trace

parse = TensorType.parse


def dense(x, w):
    return np.maximum(x @ w, 0)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_graph_from_types_runs_at_any_size(optimize):
    graph = trace(dense, parse("float32[batch, 64]"), parse("float32[64, k]"))
    assert list(map(str, graph.output_types)) == ["float32[batch, k]"]
    executor = GraphExecutor(graph, optimize=optimize)
    for batch, k in [(3, 5), (0, 2), (70, 1)]:
        x, w = np.ones((batch, 64), "f4"), np.ones((64, k), "f4")
        assert_same(executor(x, w), dense(x, w))
    assert len(executor.state().execution_plans) == optimize


def test_arguments_that_do_not_fit_the_graph_are_refused():
    executor = GraphExecutor(trace(dense, parse("float64[n, d]"), parse("float64[d, 2]")))
    with pytest.raises(ShapeError, match=r"w: float64\[d, 2\]"):
        executor(np.ones((3, 4)), np.ones((5, 2)))
    with pytest.raises(TypeError, match="it is a 2-d float32 array"):
        executor(np.ones((3, 4), "f4"), np.ones((4, 2)))


def test_sizes_that_must_agree_become_guards():
    graph = trace(lambda a, b, s: a * s + b[1:], parse("int32[n]"), parse("int32[m]"), float)
    executor = GraphExecutor(graph)
    assert executor(np.ones(2, "i4"), np.ones(3, "i4"), 0.5).tolist() == [1.5, 1.5]
    with pytest.raises(ShapeError, match="n is 3"):
        executor(np.ones(3, "i4"), np.ones(3, "i4"), 0.5)


def test_trace_names_the_line_of_a_fault():
    with pytest.raises(ShapeError, match=r"cannot contract(.|\n)*return np.maximum"):
        trace(dense, parse("float32[n, 3]"), parse("float32[4, k]"))
    with pytest.raises(TraceError, match="is not settled by the declared types"):
        trace(lambda x: [*x], parse("float32[n]"))
    with pytest.raises(TraceError, match="needs a NumPy dtype and a rank"):
        trace(lambda x: x, TensorType.get())


def test_the_text_of_a_graph_shows_versions_and_stores():
    def f(u, alpha):
        u[1:] += alpha * 2 * u[:-1]

    lines = [
        line.partition("#")[0].strip()
        for line in repr(trace(f, parse("float64[n]"), float)).splitlines()
    ]
    assert lines[:2] == ["graph(%u: float64[n], alpha: float) {", "$2 = mul alpha, 2.0"]
    assert "%6: float64[n] = update %u[1 + i0] with %5" in lines
    assert lines[-3:] == ["store %6 in %u", "return", "}"]


def test_the_state_has_a_plan_for_each_kind_of_call():
    f = jit(lambda x: (x + 1) * (x + 1), strict=True)
    assert (f.state().graph, f.state().fallback, f.state().execution_plans) == (None, None, {})
    single, double = np.ones(2, "f4"), np.ones(3)
    f(single), f(double), f(double[:1])
    state = f.state()
    assert [spec.matches(double) for spec in state.execution_plans] == [False, True]
    assert list(state.execution_plans) == list(f.state().execution_plans)
    plan = list(state.execution_plans.values())[-1]
    assert (repr(state.graph).count("add"), repr(plan.graph).count("add")) == (2, 1)
    assert plan(double).tolist() == state.fallback(double).tolist() == [4, 4, 4]
    state.execution_plans.clear()
    assert len(f.state().execution_plans) == 2


def test_only_anyshape_makes_graphs():
    with pytest.raises(TypeError, match="comes from `trace`"):
        Graph()
    with pytest.raises(TypeError, match="takes a Graph"):
        GraphExecutor(dense)


def test_a_declared_array_is_raveled_at_any_strides():
    run, a = GraphExecutor(trace(np.ravel, parse("float64[n, m]"))), np.arange(12.0).reshape(3, 4)
    for x in (a, a.T, a[:, :3], a[:, ::2]):
        assert run(x).tolist() == x.ravel().tolist()
        assert np.shares_memory(run(x), x) == (x is a)
