"""The classes as Python objects: equality, printing, copying, pickling and documentation."""

import ast
import copy
import gc
import os
import pickle
import subprocess
import sys
import typing
import weakref
from pathlib import Path

import anyshape
import numpy as np
import pytest
from anyshape import (
    Device,
    Dimname,
    GraphExecutorState,
    LongVaryingShape,
    MemoryFormat,
    NamedTensorMeta,
    ShapeSymbol,
    Stride,
    StrideVaryingShape,
    SymbolicShape,
    SymInt,
    TensorType,
    TraceState,
    TypeKind,
)

VALUES = [
    SymInt(-1),
    SymInt("min(n, 3) * m // 2 - ?"),
    ShapeSymbol(4),
    ShapeSymbol.new_symbol(),
    SymbolicShape(),
    SymbolicShape([2, "n", None]),
    Stride(1, None, -3),
    LongVaryingShape(),
    LongVaryingShape([2, None]),
    StrideVaryingShape([Stride(0, True, 1), None]),
    Device("cuda", 1),
    Dimname("N"),
    Dimname.wildcard(),
]
MUTABLE = [NamedTensorMeta(["N", None]), GraphExecutorState(graph=1, execution_plans={2: 3})]
OTHERS = [TensorType.parse("bfloat16[n, ?]"), MemoryFormat.channels_last, TypeKind.TensorType]


def copies(value):
    pickles = (pickle.dumps(value, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1))
    return [copy.copy(value), copy.deepcopy(value), *map(pickle.loads, pickles)]


@pytest.mark.parametrize("value", VALUES + OTHERS, ids=repr)
def test_values_are_hashable_and_survive_copying(value):
    assert {value} == set(copies(value))
    assert all(repr(twin) == repr(value) for twin in copies(value))
    assert [other for other in VALUES + OTHERS if other == value] == [value]
    assert type(value).__module__ == "anyshape"


@pytest.mark.parametrize("value", VALUES + MUTABLE, ids=repr)
def test_repr_makes_the_value_again(value):
    assert eval(repr(value), vars(anyshape).copy()) == value


@pytest.mark.parametrize("value", MUTABLE, ids=repr)
def test_mutable_objects_copy_but_do_not_hash(value):
    assert all(twin == value and twin is not value for twin in copies(value))
    with pytest.raises(TypeError, match="unhashable"):
        hash(value)


def test_values_are_immutable():
    with pytest.raises(AttributeError):
        Stride(0, True, 1).stride = 2


@pytest.mark.parametrize(
    "alike",
    [
        (-1, SymInt(-1)),
        (3, SymInt("1 + 2"), ShapeSymbol(3)),
        (SymInt("n"), ShapeSymbol("n")),
        ("cuda:0", Device("cuda", 0)),
        ("N", Dimname("N")),
        (None, Dimname("*")),
    ],
)
def test_plain_spellings_are_equal_and_hash_alike(alike):
    assert len(set(alike)) == 1


@pytest.mark.parametrize("kind", [SymbolicShape, LongVaryingShape])
def test_shapes_are_sequences(kind):
    shape = kind([2, 3, 4])
    assert (len(shape), list(shape), shape[-1], shape[1:]) == (3, [2, 3, 4], 4, kind([3, 4]))
    assert list(reversed(shape)) == [4, 3, 2]
    assert 3 in shape


def test_symbolic_arithmetic_takes_integers_on_either_side():
    n = SymInt("n")
    found = [1 + n, 1 - n, np.int64(2) * n, 7 // n, 7 % n, n - 1, n * n, n // 2, n % 2, -n]
    texts = ["n+1", "1-n", "2*n", "7//n", "7%n", "n-1", "n*n", "n//2", "n%2", "-n"]
    assert list(map(str, found)) == texts
    assert (n.min(3) + (n - 3).max(0), (n * n + 1).symbols()) == (n, [n])


def test_substitution_is_simultaneous():
    assert SymInt("n - 2*m").substitute({"n": "m", SymInt("m"): "n"}) == SymInt("m - 2*n")


def test_notation_tolerates_spacing():
    spaced = TensorType.parse(" float32 [ batch ,2 * n\t+ 1 , 3 , ] { device = cuda : 0 }\n")
    assert str(spaced) == "float32[batch, 2*n+1, 3]{device=cuda:0}"


@pytest.mark.parametrize(
    ("other", "why_not"),
    [
        ("float64[2, 3]", "dtype is float32, but must be float64"),
        ("float32[2, 3]{device=cuda}", "device is cpu, but must be cuda"),
        ("float32[n]", "rank is 2, but must be 1"),
        ("float32[n, n]", "size 1 is 3, but must be n to fit [n, n]"),
        ("?[...]{requires_grad=True}", "requires_grad is unknown, but must be True"),
        ("?[...]{undefined=True}", "undefined is False, but must be True"),
        ("?[2, 3]{strides=[1, 2]}", "stride property 0 is (1, True, 1), but must be (0, True, 1)"),
    ],
)
def test_why_not_names_the_field_and_both_values(other, why_not):
    t = TensorType.create_contiguous("float32", "cpu", [2, 3])
    assert t.is_subtype_of_ext(TensorType.parse(other)) == (False, why_not)


def test_other_types_are_pythons_own():
    t = TensorType.parse("float32[3]")
    for form in typing.Any, object, TensorType, TensorType | None, typing.Union[int, t]:  # noqa: UP007
        assert t.is_subtype_of_ext(form) == (True, "")
    for form in int, None, int | None, list[TensorType], tuple[TensorType]:
        assert not t.is_subtype_of(form)
    assert (t.contained_types(), t.with_contained([]), t.create_with_contained(())) == ([], t, t)


def test_symbols_from_other_processes_stay_distinct():
    code = "import anyshape as a, pickle; s = a.SymbolicShape.from_rank(2)\n"
    code += "print(pickle.dumps(a.SymbolicShape([*s, s[0], 'n'])).hex())"
    saved = [bytes.fromhex(subprocess.check_output([sys.executable, "-c", code], text=True))]
    saved += [bytes.fromhex(subprocess.check_output([sys.executable, "-c", code], text=True))]
    first, second = map(pickle.loads, saved)
    assert len({*first[:2], *second[:2]}) == 4
    assert (first[2], first[3]) == (first[0], second[3])
    assert pickle.loads(saved[0]) == first
    assert SymInt(str(first[0].value())) == first[0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_mints_its_own_symbols():
    inherited = ShapeSymbol.new_symbol()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, pickle.dumps((inherited, ShapeSymbol.new_symbol())))
        finally:
            os._exit(0)
    ours = ShapeSymbol.new_symbol()
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader, "rb") as pipe:
        returned, theirs = pickle.load(pipe)
    assert returned == inherited
    assert theirs != ours


def test_a_pickle_of_another_version_is_refused():
    load, (version, *recipe) = SymInt("n").__reduce__()
    with pytest.raises(pickle.UnpicklingError, match=f"version {version + 1}"):
        load(version + 1, *recipe)


def test_a_trace_state_copies_with_its_cursor_and_outputs():
    state = TraceState(["n", None], 2)
    state.next_sym_size()
    state.outputs[1] = "y"
    for twin in copies(state):
        assert repr(twin) == repr(state)
        twin.outputs[0] = "x"
    assert state.outputs == [None, "y"]


def test_a_trace_state_in_a_cycle_is_collected():
    state, output = TraceState([], 2), np.zeros(1)
    state.outputs[:] = state, output
    alive = weakref.ref(output)
    del state, output
    gc.collect()
    assert alive() is None


def test_the_stub_documents_every_member():
    stub = ast.parse((Path(anyshape.__file__).parent / "_core.pyi").read_text())
    public = [node for node in stub.body if getattr(node, "name", "") in anyshape.__all__]
    members = [
        node
        for top in public
        for node in ast.walk(top)
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
        and not any(ast.unparse(mark).endswith(".setter") for mark in node.decorator_list)
    ]
    assert members
    assert [node.name for node in members if not ast.get_docstring(node)] == []


def test_a_shape_equals_the_tuple_of_its_entries():
    array = np.ones((4, 3))
    found = TensorType.create(array)
    for shape in (found.sizes(), found.symbolic_sizes()):
        assert shape == array.shape and {array.shape: "found"}[shape] == "found"
        assert shape != (4, 2) and shape != (4,)
    assert TensorType.parse("float32[n, 3]").sizes() == (None, 3)
    assert SymbolicShape(["n"]) == (SymInt("n"),) and SymbolicShape() != ()


@pytest.mark.parametrize(
    ("sizes", "fitting", "impossible"),
    [
        ("n//2, n//2", (4, 4), (4, 3)),
        ("n*m, n*m", (6, 6), (4, 3)),
        ("n+m+9", (9,), (8,)),
        ("n%2", (1,), (4,)),
        ("min(n, 2)", (2,), (3,)),
        ("k, 2*n*m+k", (1, 5), (1, 4)),
    ],
)
def test_sizes_that_cannot_be_solved_still_refuse_the_impossible(sizes, fitting, impossible):
    pattern = TensorType.parse(f"float64[{sizes}]")
    assert pattern.match_tensor(np.ones(fitting))
    assert not pattern.match_tensor(np.ones(impossible))


@pytest.mark.parametrize("text", ["float32[None, None]", "float32[3, _]"])
def test_other_spellings_of_any_size_are_not_taken_for_names(text):
    with pytest.raises(ValueError, match=r"for any size, write `\?`"):
        TensorType.parse(text)
