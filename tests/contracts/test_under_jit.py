"""A contract means the same whether `jit` is inside it or outside."""

import numpy as np
import programs
import pytest
from anyshape import ContractError, Float, Int, TensorType, checked, jit, trace

Array = np.ndarray
STACKS = {
    "jit outside": lambda function: jit(checked(function), strict=True),
    "jit inside": lambda function: checked(jit(function, strict=True)),
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_one_plan_serves_every_call_that_fits(stack):
    @stack
    def add(x: Float[Array, "n d"], y: Float[Array, "n d"]) -> Float[Array, "n d"]:
        return x + y

    for n, d in ((2, 3), (5, 5), (7, 2)):
        np.testing.assert_array_equal(add(np.ones((n, d)), y=np.ones((n, d))), np.full((n, d), 2))
    assert (add.stats().compiled_calls, add.stats().traces) == (3, 1)
    # NumPy would take each of these.
    for y in (np.ones((1, 3)), np.ones(3), np.ones((2, 3), int), 1.0, [[1.0] * 3] * 2):
        with pytest.raises(ContractError, match="argument `y`"):
            add(np.ones((2, 3)), y=y)


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_a_result_that_fits_by_chance_is_checked_again(stack):
    @stack
    def sums(x: Float[Array, "n m"]) -> Float[Array, "n"]:
        return x.sum(axis=0)

    sums(np.ones((3, 3)))
    with pytest.raises(ContractError, match="axis 0 is 4, but `n` is 3"):
        sums(np.ones((3, 4)))


def test_the_contracts_of_callees_and_methods_become_guards():
    class Layer:
        def __init__(self, width):
            self.width = width

        @checked
        def __call__(self, x: Float[Array, "{self.width}+{extra}"], extra=1):
            return x * 2

    outer = jit(lambda layer, x: layer(x) + 1, strict=True)
    for width in (2, 3, 4):
        assert outer(Layer(width), np.ones(width + 1)).tolist() == [3] * (width + 1)
    assert outer.stats().traces == 1
    with pytest.raises(ContractError):
        outer(Layer(2), np.ones(4))


def test_sizes_that_depend_on_data_are_still_checked():
    @jit
    @checked
    def positives(x: Float[Array, "n"]) -> Float[Array, "n"]:
        return x[x > 0]

    positives(np.ones(3))
    with pytest.raises(ContractError):
        positives(np.arange(3.0))


def test_a_subclass_of_ndarray_is_still_checked():
    function = jit(checked(programs.distances))
    assert function(np.ma.ones((2, 3)), np.ones((4, 3))).shape == (2, 4)
    with pytest.raises(ContractError):
        function(np.ma.ones((2, 1)), np.ones((4, 3)))


def test_isinstance_steers_a_trace_as_it_would_the_function():
    square = Float[Array, "n n"]

    def kind(x):
        return isinstance(x, square), isinstance(x, (Int[np.ndarray, "_ 3"], float))

    compiled = jit(kind, strict=True)
    for x in (np.ones((2, 2)), np.ones((2, 3)), np.ones((2, 3), int), np.ones((2, 4), int), 1.0):
        assert compiled(x) == kind(x)


def test_isinstance_with_a_test_that_we_cannot_see_runs_eagerly():
    import jaxtyping

    square = jaxtyping.Float[Array, "n n"]
    compiled = jit(lambda x: isinstance(x, square))
    assert (compiled(np.ones((2, 2))), compiled(np.ones((2, 3)))) == (True, False)


def test_trace_takes_a_contract_as_given():
    types = [TensorType.parse(f"float32[{shape}]") for shape in ("n, d", "m, d", "m, e")]
    assert str(trace(programs.attention, *types).output_types[0]) == "float32[n, e]"
    with pytest.raises(ContractError, match="argument `v`"):
        trace(programs.attention, *types[:2], TensorType.parse("int32[m, e]"))
