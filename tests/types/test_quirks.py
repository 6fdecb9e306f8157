"""Where we differ from PyTorch on purpose. `docs/pytorch.md` lists these."""

import numpy as np
import pytest
from anyshape import (
    GraphExecutorState,
    LongVaryingShape,
    MemoryFormat,
    NamedTensorMeta,
    Stride,
    StrideVaryingShape,
    SymbolicShape,
    TensorType,
)

parse = TensorType.parse


def matches(text, *shape):
    return parse(text).match_tensor(np.zeros(shape, "f4"))


def test_a_symbol_does_not_excuse_the_rank_or_the_other_sizes():
    assert matches("float32[n, 7, 7]", 2, 7, 7)
    assert not matches("float32[n, 7, 7]", 2, 3)
    assert not matches("float32[n, 7, 7]", 2, 7, 6)


def test_only_the_known_parts_of_strides_are_matched():
    a, b = np.zeros((2, 3)), np.zeros((2, 4))
    merged = TensorType.create(a).merge(TensorType.create(b))
    assert merged.match_tensor(a)
    assert merged.match_tensor(b)
    assert not merged.match_tensor(np.asfortranarray(a))
    assert merged.dimensioned_only().match_tensor(np.asfortranarray(a))


def test_a_repeated_symbol_binds_matching_and_subtyping_but_not_equality():
    square = parse("float32[n, n]")
    assert matches("float32[n, n]", 3, 3)
    assert not matches("float32[n, n]", 2, 3)
    assert parse("float32[m, m]").is_subtype_of(square)
    assert not parse("float32[2, 3]").is_subtype_of(square)
    assert not parse("float32[n, m]").is_subtype_of(square)
    assert parse("float32[n, m]") == square
    assert not parse("float32[n, m]").is_identical(square)


@pytest.mark.parametrize(
    ("sizes", "fits", "misfits"),
    [
        ("2*n+1", (5,), (4,)),
        ("n+3", (3,), (2,)),
        ("n//2, n", (2, 5), (3, 5)),
        ("n*m, n+1, m", (6, 3, 3), (7, 3, 3)),
        ("n*m, n", (6, 3), (7, 3)),
        ("n*m, n", (0, 0), (1, 0)),
        ("6//n, n", (3, 2), (3, 0)),
    ],
)
def test_expressions_are_solved_or_evaluated(sizes, fits, misfits):
    assert matches(f"float32[{sizes}]", *fits)
    assert not matches(f"float32[{sizes}]", *misfits)


def test_numel_is_unknown_without_a_rank_and_never_wraps():
    assert TensorType.get().numel() is None
    assert parse(f"bool[{2**40}, {2**40}, 0]").numel() == 0
    with pytest.raises(OverflowError):
        parse(f"bool[{2**40}, {2**40}]").numel()


@pytest.mark.parametrize("format", [MemoryFormat.channels_last, MemoryFormat.channels_last_3d])
def test_channels_last_needs_its_rank(format):
    with pytest.raises(ValueError, match="rank 3"):
        TensorType.contiguous_strides_of([2, 3, 4], memory_format=format)


def test_dense_strides_count_a_size_of_0_as_1():
    assert TensorType.contiguous_strides_of([2, 0, 3]) == [3, 3, 1]
    assert list(TensorType.create_contiguous("f4", "cpu", [2, 0, 3]).strides()) == [3, 3, 1]
    assert list(parse("bool[2, 0, 3]").contiguous().strides()) == [3, 3, 1]


def test_the_inferred_type_is_a_constant():
    inferred = TensorType.get_inferred()
    assert not inferred.with_device("cpu").is_inferred_type()
    assert inferred.is_identical(TensorType.get_inferred())
    assert not TensorType.get().is_inferred_type()


def test_the_undefined_tensor_is_merged_field_by_field():
    defined, undefined = parse("float32[3]"), TensorType.get().with_undefined()
    assert defined.merge(undefined) == TensorType.get().with_possibly_undefined()
    assert not undefined.is_subtype_of(defined.with_possibly_undefined())
    assert defined.with_possibly_undefined().match_tensor(None)
    assert not defined.match_tensor(None)


def test_a_stride_with_no_known_part_is_stored_as_none():
    assert StrideVaryingShape([Stride()]).sizes() == [None]
    t = parse("float32[3]").with_strides([Stride()])
    assert t.is_subtype_of(t.with_strides([Stride()]))


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        (lambda t: t.with_strides([None]), "rank is 2"),
        (lambda t: t.with_symbolic_shapes([1, 2, 3]), "rank is 3"),
        (lambda t: t.with_strides([Stride(0), Stride(0)]), "twice"),
        (lambda t: t.with_strides([Stride(0), Stride(2)]), "out of range"),
        (lambda t: t.with_sizes_strides([2, 3], [1]), "number of strides is 1"),
    ],
)
def test_sizes_and_strides_must_agree(derive, message):
    with pytest.raises(ValueError, match=message):
        derive(TensorType.create(np.zeros((2, 3))))


def test_sizes_are_not_negative_and_strides_may_be():
    with pytest.raises(ValueError, match="negative"):
        SymbolicShape.from_sizes([-1])
    assert list(TensorType.get().with_sizes_strides([2, 3], [-3, 1]).strides()) == [-3, 1]


def test_partly_known_strides_are_counted_and_then_dropped():
    t = TensorType.create_from_sizes_strides("f4", "cpu", [2, 3], [None, 1])
    assert t.strides() == LongVaryingShape([None, None])
    with pytest.raises(ValueError, match="number of strides is 3"):
        TensorType.create_from_sizes_strides("f4", "cpu", [2, 3], [None, 1, 1])


def test_complex_is_a_number_type():
    assert TensorType.from_number_type(complex) == TensorType.create_contiguous("c16", "cpu", [])


def test_a_new_snapshot_has_no_plans_and_can_be_assigned_to():
    state = GraphExecutorState()
    state.graph, state.fallback, state.execution_plans["spec"] = "graph", "slow", "plan"
    plans = {"spec": "plan"}
    assert state == GraphExecutorState(graph="graph", fallback="slow", execution_plans=plans)
    assert GraphExecutorState().execution_plans == {}


@pytest.mark.parametrize("names", [["C", "C"], [None, None], ["C"], ["C", "1"]])
def test_bad_names_are_refused_and_change_nothing(names):
    meta = NamedTensorMeta(["N", None])
    with pytest.raises(ValueError, match="name"):
        meta.set_names(names)
    assert meta.names() == ["N", None]
