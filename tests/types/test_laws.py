"""The laws of the lattice, of the notation and of symbolic sizes, on random values."""

import math
import pickle

import numpy as np
from anyshape import Stride, SymInt, TensorType
from hypothesis import given, settings
from hypothesis import strategies as st

law = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def maybe(*values):
    return st.sampled_from([None, *values])


@st.composite
def tensor_types(draw):
    """Drawn from few values, so that two types often agree."""
    rank = draw(st.sampled_from([2, 2, 2, 0, 1]))
    sizes = st.lists(maybe(2, 3, "n", "m", "2*n+1"), min_size=rank, max_size=rank)
    properties = [
        Stride(draw(maybe(index)), draw(maybe(True, False)), draw(maybe(1, 3, -1)))
        for index in draw(st.permutations(range(rank)))
    ]
    return TensorType.create_from_symbolic(
        draw(maybe("float32", "bfloat16")),
        draw(maybe("cpu", "cuda:0")),
        draw(st.none() | sizes),
        draw(maybe(properties)),
        draw(maybe(True, False)),
        undefined=draw(maybe(False, True)),
    )


@st.composite
def arrays(draw):
    sizes = draw(st.lists(st.integers(0, 3), max_size=5))
    byte_strides = [draw(st.sampled_from([0, 4, 8, 12, 24, -4, -8, 6])) for _ in sizes]
    middle = np.zeros(400, draw(st.sampled_from(["f4", ">i4", "f8"])))[200:]
    dense = np.zeros(sizes, "f4", order=draw(st.sampled_from("CF")))
    strided = np.lib.stride_tricks.as_strided(middle, sizes, byte_strides)
    return strided if draw(st.booleans()) else dense


@st.composite
def supertypes(draw, t):
    """Forgets some of what `t` knows, in ways that do not all go through `merge`."""
    sizes = t.symbolic_sizes().sizes() or []
    names = {size: f"d{position}" for position, size in enumerate(sizes)}
    renamed = [names[size] if draw(st.booleans()) else None for size in sizes]
    weakenings = [
        lambda t: t.merge(draw(tensor_types())),
        lambda t: t.merge(TensorType.create(draw(arrays()))),
        lambda t: t.with_scalar_type(None),
        lambda t: t.with_strides(None),
        lambda t: t.with_possibly_undefined(),
        lambda t: t.with_symbolic_shapes(None if t.dim() is None else renamed),
    ]
    return draw(st.sampled_from(weakenings))(t)


def expressions():
    def combine(inner):
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})"]
        forms += ["min({}, {})", "max({}, {})"]
        return st.builds(str.format, st.sampled_from(forms), inner, inner)

    return st.recursive(
        st.sampled_from(["n", "m", "n", "1", "2", "3", "-2"]), combine, max_leaves=8
    )


@law
@given(tensor_types(), tensor_types(), tensor_types())
def test_merge_is_a_commutative_associative_upper_bound(a, b, c):
    assert a.merge(a) == a
    assert a.merge(b) == b.merge(a)
    assert a.merge(b).merge(c) == a.merge(b.merge(c))
    assert a.is_subtype_of(a.merge(b))
    assert b.is_subtype_of(a.merge(b))


@law
@given(tensor_types(), st.data())
def test_subtyping_is_reflexive_and_transitive(a, data):
    b = data.draw(supertypes(a))
    c = data.draw(supertypes(b))
    assert a.is_subtype_of(a)
    assert a.is_subtype_of(b)
    assert b.is_subtype_of(c)
    assert a.is_subtype_of(c)


def test_subtyping_is_transitive_over_all_small_patterns():
    sizes = [1, 2, 3, "n", "m", "n+1", "2*n", "2*m+1"]
    types = [TensorType.parse(f"bool[{a}, {b}]") for a in sizes for b in sizes]
    above = [{j for j, b in enumerate(types) if a.is_subtype_of(b)} for a in types]
    assert all(above[j] <= direct for direct in above for j in direct)
    assert len(types) < sum(map(len, above)) < len(types) ** 2


@law
@given(arrays(), st.data())
def test_an_array_matches_its_own_type_and_every_supertype(array, data):
    own = TensorType.create(array)
    wider = data.draw(supertypes(own))
    assert own.match_tensor(array)
    assert wider.match_tensor(array)
    assert data.draw(supertypes(wider)).match_tensor(array)


@law
@given(arrays(), tensor_types())
def test_matching_is_subtyping_of_the_arrays_own_type(array, t):
    assert t.match_tensor(array) == TensorType.create(array).is_subtype_of(t)


@law
@given(tensor_types() | arrays().map(TensorType.create) | st.just(TensorType.get_inferred()))
def test_printing_and_pickling_round_trip(t):
    assert TensorType.parse(str(t)).is_identical(t)
    assert pickle.loads(pickle.dumps(t)).is_identical(t)


@law
@given(expressions(), st.integers(0, 9), st.integers(0, 9))
def test_simplifying_keeps_the_value_that_python_gives(text, n, m):
    values = {"n": n, "m": m}
    try:
        expected = eval(text, dict(values))
    except ZeroDivisionError:
        return
    expr = SymInt(text)
    assert expr.evaluate(values) == expected
    assert expr.substitute(values) == expected
    assert eval(str(expr), dict(values)) == expected
    assert SymInt(str(expr)) == expr
    assert expr.simplify(assuming=[f"n >= {n}", f"m <= {m}"]).evaluate(values) == expected
    low, high = expr.bounds()
    assert (-math.inf if low is None else low) <= expected <= (math.inf if high is None else high)
    assert expr.prove("==", expected, assuming=[f"n == {n}", f"m == {m}"]) is True
