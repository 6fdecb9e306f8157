"""A graph can be walked, traced from annotations, and watched as it runs."""

import dataclasses

import numpy as np
import pytest
from anyshape import (
    Float,
    Float32,
    GraphExecutor,
    Int,
    ShapeError,
    TensorType,
    TraceError,
    jit,
    trace,
)
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

VECTOR, MATRIX = Float[np.ndarray, "n"], Float[np.ndarray, "n d"]


def walk(nodes):
    for node in nodes:
        yield node
        for body in node.bodies:
            yield from walk(body.nodes)


def test_each_node_has_its_operands_type_and_line():
    def function(x):
        total = np.exp(x).sum(axis=0)
        return np.sort(total)

    graph = trace(function, MATRIX)
    assert [(node.op, node.detail, str(node.type)) for node in graph.nodes] == [
        ("input", "x", "float64[n, d]"),
        ("exp", None, "float64[n, d]"),
        ("reduce", "add", "float64[d]"),
        ("call", "numpy.sort", "float64[d]"),
    ]
    assert [node.inputs for node in graph.nodes[1:]] == [(node,) for node in graph.nodes[:-1]]
    assert graph.outputs == graph.nodes[-1:]
    first = function.__code__.co_firstlineno
    assert [node.location.line - first for node in graph.nodes[1:]] == [1, 1, 2]
    assert graph.nodes[1].location.file == __file__
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.nodes[0].op = "exp"


def test_regions_have_bodies():
    def function(x):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                total += np.log(x[i])
        return total

    nodes = trace(function, VECTOR).nodes
    (loop,) = (node for node in nodes if node.op == "for")
    (branch,) = (node for node in loop.bodies[0].nodes if node.op == "if")
    assert ["log" in {node.op for node in walk(arm.nodes)} for arm in branch.bodies] == [
        True,
        False,
    ]
    assert all(set(arm.outputs) <= set(arm.nodes) for arm in branch.bodies)


def test_an_annotation_stands_for_an_array_of_its_usual_dtype():
    types = [Float32[np.ndarray, "n 2*n 3"], Int[np.ndarray, "n"], Float[np.ndarray, ""]]
    graph = trace(lambda arrays: arrays[0][arrays[1]] * arrays[2], types)
    assert [*map(str, graph.input_types)] == ["float32[n, 2*n, 3]", "int64[n]", "float64[]"]
    arrays = [np.ones((2, 4, 3), np.float32), np.array([1, 0]), np.array(2.0)]
    assert_array_equal(GraphExecutor(graph)(arrays), np.full((2, 4, 3), 2.0))
    with pytest.raises(ShapeError):
        GraphExecutor(graph)([arrays[0][:, :3], *arrays[1:]])
    any_sizes = GraphExecutor(trace(np.exp, Float[np.ndarray, "_ _"]))
    assert any_sizes(np.ones((2, 5))).shape == (2, 5)


@pytest.mark.parametrize("shape", ["*batch n", "... n", "#n", "{k}"])
def test_an_annotation_must_say_what_each_size_is(shape):
    with pytest.raises(TraceError, match="`x` needs"):
        trace(lambda x: x + 1, Float[np.ndarray, shape])


def test_int_is_a_number_unless_it_serves_as_a_dtype():
    def function(x, count, dtype, scale):
        for _ in range(count):
            x = x * scale
        return x.astype(dtype) + count

    run = GraphExecutor(trace(function, VECTOR, int, dtype=int, scale=float))
    for count in (0, 3, 20):
        expected = function(np.arange(4.0), count, int, 1.5)
        assert_array_equal(run(np.arange(4.0), count, dtype=int, scale=1.5), expected, strict=True)


def test_a_parameter_that_says_that_it_is_an_int_is_a_number():
    def function(x, unused: int, also=3):
        return -x

    assert GraphExecutor(trace(function, VECTOR, int, int))(np.ones(1), 5, 6) == -1


@pytest.mark.parametrize("order", "CF")
def test_a_sliding_window_over_a_matrix_is_traced_from_types(order):
    def function(x):
        return np.exp(sliding_window_view(x, (2, 3)))

    run = GraphExecutor(trace(function, TensorType.parse("float64[n, d]")))
    x = np.asarray(np.random.default_rng(0).normal(size=(5, 6)), order=order)
    assert_allclose(run(x), function(x))
    assert run(x).strides == function(x).strides


def test_a_state_shows_the_calls_and_the_kernels_of_each_plan():
    compiled = jit(lambda x: np.exp(x).sum(), strict=True)
    for x in (np.ones(3), np.ones(500), np.ones((2, 2))):
        compiled(x)
    plans = [*compiled.state().execution_plans.values()]
    assert [plan.calls for plan in plans] == [2, 1]
    assert all("exp" in plan.kernels[0] for plan in plans)
    assert compiled.state().fallback.kernels == []


def test_a_node_has_its_attributes():
    graph = trace(lambda a: a[1::2].sum(1) * 2.5, np.ones((4, 4)))
    found = {node.op: dict(node.attributes) for node in graph.nodes if node.attributes}
    assert found.pop("constant") == {"value": 2.5}
    assert found == {
        "view": {"index": ((1, 2, 0), (0, 1, 1))},
        "reduce": {"axes": (1,)},
    }
