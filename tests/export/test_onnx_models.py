"""What a model takes and gives, what it checks as it runs, and what is refused."""

import math
import re
import types

import numpy as np
import onnx
import pytest
from anyshape import Float, Graph, TraceError, grad, jit, trace
from exported import FAILURES, Exported, assert_agrees, assert_same, export

X, LONGER = np.array([3.0, -1.0, 2.0, 5.0]), np.array([-4.0, 1.0, 0.5, -2.0, 8.0, 7.0, 6.0])
WEIGHTS, SCALE = np.arange(12.0).reshape(4, 3), 0.5


def signature(values):
    types = {each.name: each.type.tensor_type for each in values}
    return {
        name: (
            onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name,
            *(dim.dim_param or dim.dim_value for dim in kind.shape.dim),
        )
        for name, kind in types.items()
    }


def line_of(function, offset):
    return rf"test_onnx_models.py:{function.__code__.co_firstlineno + offset}\b"


# Inputs and outputs


def test_there_is_an_input_for_each_leaf_of_the_arguments_and_an_output_for_each_of_the_result():
    def f(x, layer, rate, count, unused):
        return {
            "y": (x @ layer["w"] + layer["b"][1]) * rate,
            "more": (x[:, 1:], count + 1, x, 2.5, None),
        }

    layer = {"w": WEIGHTS, "b": (X, X[:3].copy())}
    model = assert_agrees(
        f, (np.ones((2, 4)), layer, 0.5, 3, 1.0), (np.eye(4), layer, 2.0, -1, 0.0)
    )
    inputs, outputs = signature(model.model.graph.input), signature(model.model.graph.output)
    assert [*inputs] == [
        "x",
        "layer['w']",
        "layer['b'][0]",
        "layer['b'][1]",
        "rate",
        "count",
        "unused",
    ]
    assert (inputs["rate"], inputs["count"]) == (("float64",), ("int64",))
    assert [*outputs] == [f"output_{at}" for at in range(5)]
    assert outputs["output_3"] == inputs["x"] == ("float64", "x_0", "x_1")


def test_inputs_are_not_in_the_order_of_their_first_use():
    layer, options = types.SimpleNamespace(w=X + 1, b=X + 2), {"low": 0.5, "high": 2.5}
    graph = trace(lambda p, q: q["high"] * p.b - q["low"] * p.w, layer, options)
    assert [*signature(graph.to_onnx().graph.input)] == ["p.w", "p.b", "q['low']", "q['high']"]


def test_dimensions_have_the_names_of_the_types():
    graph = trace(lambda x, w: x @ w, Float[np.ndarray, "n d"], Float[np.ndarray, "d 3"])
    model = Exported(graph)
    assert signature(model.model.graph.input) == {
        "x": ("float64", "n", "d"),
        "w": ("float64", "d", 3),
    }
    assert signature(model.model.graph.output) == {"output": ("float64", "n", 3)}
    assert_same(model(np.eye(4), WEIGHTS), WEIGHTS)


def test_what_is_captured_is_an_initializer():
    model = assert_agrees(lambda x: x @ WEIGHTS * SCALE, (np.ones((2, 4)),), (np.eye(4),))
    assert [each.name for each in model.model.graph.input] == ["x"]
    assert "WEIGHTS" in [each.name for each in model.model.graph.initializer]


def test_a_graph_from_a_state_a_file_or_text_is_exported_too(tmp_path):
    def f(x):
        total = x * SCALE
        for value in x:
            total = total / 2 + value
        return np.sort(total)

    compiled = jit(f, strict=True)
    compiled(np.arange(500.0))
    (plan,) = compiled.state().execution_plans.values()
    plan.graph.save(tmp_path / "f")
    for graph in (compiled.state().graph, plan.graph, Graph.load(tmp_path / "f")):
        assert_same(Exported(graph)(LONGER), f(LONGER))
    text = "graph(%x: float64[n]) {\n %1: float64[n] = negative %x\n return %1\n}"
    assert_same(Exported(Graph.parse(text))(X), -X)


def test_a_value_of_several_types_and_a_list_that_grows_are_one_tensor_each():
    def f(x):
        total, found = 0, []
        for value in x:
            if value > 2:
                total += value
                found.append(value)
        return total, found

    model = export(f, Float[np.ndarray, "n"])
    assert_same(model(LONGER), [21.0, LONGER[4:]])
    assert_same(model(-X[2:]), [0.0, X[:0]])


def test_a_numpy_scalar_that_is_used_as_a_python_number_is_one_input():
    def f(x, n, scale):
        return x[:n] * math.sqrt(scale)

    assert_agrees(f, (X, np.int32(2), np.float64(4)), (LONGER, np.int32(5), np.float64(9)))


@pytest.mark.parametrize(
    ("function", "operators"),
    [
        (lambda a: a.T, {"Transpose"}),
        (lambda a: a[::-1], {"Slice"}),
        (lambda a: a - a.sum(1, keepdims=True), {"ReduceSum", "Unsqueeze", "Sub"}),
        (lambda a: np.concatenate([a, -a, a]), {"Neg", "Concat"}),
        (lambda a: np.stack([a, -a], 1), {"Neg", "Unsqueeze", "Concat"}),
        (lambda a: np.tanh(a @ a.T), {"Transpose", "MatMul", "Tanh"}),
    ],
)
def test_common_steps_are_the_usual_operators(function, operators):
    model = assert_agrees(function, (WEIGHTS,), (np.eye(5),))
    assert set(model.operators) - {"Identity"} == operators


def test_a_model_of_float64_has_no_float32():
    def f(x):
        return np.arctan2(x, 2) + np.tan(x) + np.arcsinh(x) + np.cosh(x) + math.erf(x.size)

    nodes = assert_agrees(f, (X,), (LONGER,)).model.graph.node
    assert onnx.TensorProto.FLOAT not in [x.attribute[0].i for x in nodes if x.op_type == "Cast"]


def test_the_runtime_fuses_nothing_at_the_cost_of_digits():
    def f(a, gain):
        centred = a - a.mean(-1, keepdims=True)
        normal = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 0.1) * gain + gain
        return a @ a.T * 0.1, (a / 0.3) @ a.T + 0.7, normal, a / (1 + np.exp(-1.702 * a))

    a = np.random.default_rng(0).normal(size=(5, 7))
    assert_agrees(f, (a, LONGER), (a[:2, :4], X))


def test_the_error_without_onnx_says_what_to_install(run_python):
    done = run_python("""
        import sys
        sys.modules["onnx"] = None
        import anyshape
        try:
            anyshape.trace(lambda x: x + 1.0, float).to_onnx()
        except ImportError as error:
            print(error)
    """)
    assert "pip install 'anyshape[onnx]'" in done.stdout


# Checks


def sizes_agree(x, y):
    return x + y


def long_enough(x):
    return x[3]


def branches_on_a_float(x, rate):
    return x * 2 if rate > 0 else x


def divides(x, step):
    return x * (1 / step)


def pins_an_int(x, axis):
    return x[:, None].sum(axis)


def takes_a_root(x, variance):
    return x * math.sqrt(variance)


def squares_an_int(x, k):
    return x + k * k


def divides_an_int(x, k):
    return x[: 8 // k]


def looks_up_and_drops(x, i):
    return (x[i], x + 1)[1]


def scatters(x, i):
    np.add.at(total := np.zeros_like(x), i, 1.0)
    return total


def validates(x):
    if (x < -3).any():
        raise ValueError("too low")
    return x


def inverts(a):
    return np.linalg.inv(a)


def powers(n):
    return 2**n


@pytest.mark.parametrize(
    ("function", "good", "bad", "assumption"),
    [
        (sizes_agree, (X, -X), (X, X[:1]), "y_0 == x_0|x_0 == y_0"),
        (long_enough, (X,), (X[:3],), "x_0 >= 4"),
        (branches_on_a_float, (X, 1.0), (X, -1.0), "rate > 0"),
        (divides, (X, 2.0), (X, 0.0), "truediv.* has an answer"),
        (pins_an_int, (X, 0), (X, 1), "axis == 0"),
        (takes_a_root, (X, 2.0), (X, -2.0), "sqrt.* has an answer"),
        (squares_an_int, (X, 3), (X, 2**32), ".*"),
        (divides_an_int, (X, 3), (X, 0), "k.*"),
        (looks_up_and_drops, (X, np.array([0, -4])), (X, np.array([0, -5])), "each index is in.*"),
        (scatters, (X, np.array([1, 1])), (X, np.array([4])), "each index is in bounds.*"),
        (validates, (X,), (LONGER,), "nothing raises ValueError.'too low'."),
        (inverts, (np.eye(2),), (np.ones((3, 3)),), ".*, in numpy.linalg.inv"),
        (powers, (np.arange(63),), (np.array([1, -1]),), ".*negative.*"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_run_fails_with_the_assumption_and_the_line(function, good, bad, assumption):
    model = assert_agrees(function, good)
    with pytest.raises(
        FAILURES, match=rf"it was assumed that ({assumption}).* \({line_of(function, 1)}"
    ):
        model(*bad)


def test_inputs_that_share_a_dimension_must_agree():
    model = export(sizes_agree, Float[np.ndarray, "n"], Float[np.ndarray, "n"])
    with pytest.raises(FAILURES, match="axis 0 of y has the size n"):
        model(X, X[:1])


def test_a_side_exit_in_a_loop_fails_the_run():
    def collatz(n: int):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    model = export(collatz, int)
    assert_same(model(27), 111)
    with pytest.raises(FAILURES, match=rf"has 64 bits \({line_of(collatz, 3)}"):
        model(2**62 + 1)


def test_an_arm_that_always_raises_fails_only_the_runs_that_take_it():
    def first_above(x):
        for value in x:
            if value > 4:
                return value
        raise LookupError

    model = export(first_above, Float[np.ndarray, "n"])
    assert_same(model(LONGER), 8.0)
    with pytest.raises(FAILURES, match="it was assumed that this line neither raises"):
        model(X[:3])


def test_a_loop_does_not_start_after_a_false_assumption():
    def endless(x, step):
        t, rate = x.sum(), math.sqrt(step)
        while not t > 100:
            t += rate
        return t

    with pytest.raises(FAILURES, match="sqrt"):
        assert_agrees(endless, (X, 4.0))(X, -1.0)


# Memory


def swaps(x, count):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(count):
        new[1:] = old[:-1] + new[1:]
        old, new = new, old
    return old, new


def writes_under_a_view(x, count):
    a = x.copy()
    tail, total = a[:0:-1], 0.0 * x[0]
    for turn in range(count):
        a[turn % len(a)] += 1
        tail[0] *= 2
        total += tail.sum() + a[-1]
    return a, tail, total


def reads_what_it_has_chosen(x, count):
    a, b = x.copy(), -x
    for turn in range(count):
        a[0] += turn
        chosen = a if a[0] > 4 else b
        b[1] = chosen[0] + 1
    return a, b


def writes_a_diagonal(x, count):
    a = np.outer(x, x)
    for turn in range(count):
        np.einsum("ii->i", a)[1:] += turn
        a.T[turn % 2, ::-2] = a[0, 0]
    return a


def differentiates_a_while(x, count: int):
    def loss(x):
        turns = 0
        while x @ x > 1 and turns < count:
            x = np.sin(x) * x[::-1]
            turns += 1
        return x.sum()

    return grad(loss)(x)


@pytest.mark.parametrize(
    "function",
    [
        swaps,
        writes_under_a_view,
        reads_what_it_has_chosen,
        writes_a_diagonal,
        differentiates_a_while,
    ],
)
def test_writes_in_place_come_out_right(function):
    model = export(function, Float[np.ndarray, "n"], int)
    assert "Loop" in model.operators
    for args in [(X, 0), (X, 1), (LONGER, 4), (LONGER, 11)]:
        assert_same(model(*args), function(*args))


def test_a_guard_on_strides_is_proved_or_checked():
    def through_a_view(a):
        b = a * 2
        b.ravel()[::2] = 0
        return b

    def through_a_copy(a):
        b = a.copy()
        b.T.ravel()[::2] = 0
        return b

    assert_agrees(through_a_view, (WEIGHTS,), (np.ones((1, 5)),))
    model = assert_agrees(through_a_copy, (WEIGHTS,), (np.ones((2, 5)),))
    with pytest.raises(FAILURES, match="it was assumed"):
        model(np.ones((1, 5)))
    with pytest.raises(TraceError, match="depends on strides"):
        export(through_a_view, np.asfortranarray(WEIGHTS))


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.transpose(1, 0, 2).reshape(t.shape[1], -1),
        lambda t: (t.T * 2).max(1).reshape(-1),
        lambda t: t[:, :, ::2].ravel(),
        lambda t: np.ascontiguousarray(t.T + 1),
        lambda t: (t.T.reshape(-1), np.concatenate([t, t + 1])),
    ],
)
def test_strides_do_not_matter_to_a_result_that_is_never_written(function):
    cubes = [np.arange(math.prod(dims) * 1.0).reshape(dims) for dims in [(2, 3, 4), (1, 5, 1)]]
    assert_agrees(function, *([cube] for cube in cubes))


@pytest.mark.parametrize(
    "make", [lambda a: a @ a.T, lambda a: a[[1, 0, 1]], lambda a: np.einsum("ij,kj->ki", a, a)]
)
def test_a_product_and_a_gather_are_row_major(make):
    def through_a_view(a):
        b = make(a)
        b.reshape(-1)[::2] = 0
        return b

    assert_agrees(through_a_view, (WEIGHTS,), (np.ones((2, 5)),))


def writes_to_a_copy_of_a_broadcast(a):
    b = np.broadcast_to(a[0], a.shape).astype(np.float32)
    b.reshape(-1)[0] = 9
    return b


def writes_to_the_source_in_a_loop(a):
    b = a.T * 2
    line = b.reshape(-1)
    while b[0, 0] < 9:
        b[0, 0] += 1
    return line


@pytest.mark.parametrize(
    "function", [writes_to_a_copy_of_a_broadcast, writes_to_the_source_in_a_loop]
)
def test_a_reshape_that_is_a_view_only_for_one_row_is_not_written_through(function):
    graph = trace(function, np.ones((1, 3)))
    with pytest.raises(TraceError, match="depends on strides"):
        graph.to_onnx()


# Refusals


def writes_by_a_second_name(x):
    a, b = x + 1, x + 2
    chosen = a if x[0] > 0 else b
    chosen[0] = 9
    return a


def writes_to_what_was_chosen(x):
    a, b = x + 1, x + 2
    chosen = a if x[0] > 0 else b
    a[0] = 9
    return chosen


def swaps_an_argument(x):
    old, new = x, x + 1
    while old[0] < 9:
        new[0] = old[0] + 1
        old, new = new, old
    return old


def decomposes(x):
    return np.linalg.eigvalsh(np.outer(x, x))


def has_no_operator(x):
    return np.spacing(x)


def returns_complex(x):
    return x * 1j


def draws(x):
    return x + np.random.random()


@pytest.mark.parametrize(
    ("function", "offset", "reason"),
    [
        (writes_by_a_second_name, 3, "a second name"),
        (writes_to_what_was_chosen, 3, "a second name"),
        (swaps_an_argument, 3, "writes to `x`"),
        (decomposes, 1, "`numpy.linalg.eigvalsh` has no translation"),
        (has_no_operator, 1, "no `spacing` for `float64`"),
        (returns_complex, 1, "returns a complex value"),
        (draws, 1, "has an effect"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_refusal_names_the_operation_and_the_line(function, offset, reason):
    graph = trace(function, X)
    with pytest.raises(TraceError, match=rf"{re.escape(reason)}.*\n.*{line_of(function, offset)}"):
        graph.to_onnx()


def test_arguments_that_were_one_array_are_refused():
    with pytest.raises(TraceError, match="`x` and `y` were one object"):
        export(sizes_agree, X, X)
