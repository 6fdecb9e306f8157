"""`PyTree`, the fields of records, and names that are shared with `isinstance`."""

import dataclasses
import pickle
import re
from typing import Any, NamedTuple, NotRequired, TypedDict, no_type_check

import cloudpickle
import jaxtyping
import numpy as np
import pytest
from anyshape import (
    ContractError,
    Float,
    Int,
    PyTree,
    ShapeError,
    TraceError,
    checked,
    grad,
    jit,
    verify,
)

Array = np.ndarray
Vector, Own = Float[Array, "n"], Float[Array, "?n"]
A, B, INTS = np.ones(2), np.ones(3), np.ones(2, int)
STACKS = {
    "plain": checked,
    "jit outside": lambda function, **options: jit(checked(function, **options), strict=True),
    "jit inside": lambda function, **options: checked(jit(function, strict=True), **options),
}
stacks = pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)


class Pair(NamedTuple):
    first: Vector
    second: "Vector"
    note: str = ""


@dataclasses.dataclass
class Layer:
    w: Float[Array, "n k"]
    b: 'Float[Array, "k"]'
    then: "Layer | None" = None


class Batch(TypedDict):
    x: Vector
    y: "NotRequired[Vector]"


def taking(first, second=Any):
    def take(x: first, y: second = 0):
        return 1

    return take


def refuses(words):
    return pytest.raises(ContractError, match=re.escape(words))


Named, Sized = PyTree[Any, "T"], PyTree[Own, "T"]
WIDE = {"a": [1] * 30}
# Two annotations, arguments that fit, others that do not, and the message about those.
TREES = [
    (PyTree[Vector], Any, [{"a": [A, (A,)], "b": None}], [{"a": [A, (B,)]}], "`x['a'][1][0]` of"),
    (PyTree[Vector], Vector, [A, A], [[A], B], "n = 2, from axis 0 of `x[0]`"),
    (PyTree[Vector], Any, [[]], [[A, "text"]], "`x[1]` of"),
    (PyTree[Vector], Any, [Pair(A, A, None)], [Pair(A, INTS, None)], "`x.second` of"),
    (PyTree[Vector], Any, [[Layer(A, A)]], [[Layer(A, B)]], "`x[0].b` of"),
    (PyTree[Float[Any, "n"]], Any, [{"a": [A, (A,)]}], [{"a": [A, (B,)]}], "`x['a'][1][0]` of"),
    (PyTree[Vector | int], Any, [[A, 1]], [[A, 1.0]], "`x[1]` of"),
    (PyTree[PyTree[Vector] | str], Any, [[[A], "a"]], [[[A], "a", B]], "`x[2]` of"),
    (PyTree[tuple[Vector, int]], Any, [((A, 1), (A, 2))], [((A, 1), (B, 2))], "`x[1][0]` of"),
    (PyTree[tuple[int, int], "T"], Named, [((1, 2), (3, 4)), (A, A)], [(1, 2), (A, A)], "`T`, *"),
    (PyTree[Vector | None, "T"], Named, [[A, None], [A, A]], [[A, None], [A]], "`T`, [*, *]"),
    (Named, Named, [{"a": A, "b": 1}, {"b": B, "a": 2}], [{"a": A}, {"b": A}], "is {'b': *}, but"),
    (Named, Named, [[A, None], [B, None]], [[A], (A,)], "is (*,), but must be `T`, [*]"),
    (Named, Named, [{1: A}, {1: B}], [{1: A}, {2: A}], "{2: *}"),
    (Named, Named, [WIDE, WIDE], [WIDE, {"a": [1] * 29}], "`['a']` lacks `[29]`"),
    (Named, Named, [WIDE, WIDE], [WIDE, WIDE | {"b": 1}], "it has an extra `['b']`"),
    (Named, Named, [WIDE, WIDE], [WIDE, {"a": (1,) * 30}], "`['a']` is a `tuple`, not a `list`"),
    (Named, PyTree[Any, "T T"], [[A], [[A]]], [[A], [A]], "must be `T T`, [[*]]"),
    (Named, PyTree[Any, "T ..."], [[A], [(A, A)]], [[A], ([A],)], "must begin with"),
    (Named, PyTree[Any, "... T"], [[A], ([A], [B])], [[A], [(A,)]], "must end with"),
    (Sized, Sized, [[A, B], [A, B]], [[A, B], [A, A]], "?n = 3, from axis 0 of `x[1]`"),
    (Sized, Sized, [{"a": A, "b": B}, {"b": B, "a": A}], [{"a": A}, {"a": B}], "`y['a']` of"),
    (Sized, PyTree[Own, "S"], [[A], [B]], [[A], [INTS]], "wrong dtype"),
    # The first member binds `T` and `n` before it fails.
    (PyTree[Vector, "T"] | list, PyTree[Vector, "T"], [[A, B], (B,)], [[A, A], (A,)], "`T`"),
]


@stacks
@pytest.mark.parametrize(("first", "second", "good", "bad", "words"), TREES)
def test_trees(stack, first, second, good, bad, words):
    function = stack(taking(first, second))
    for _ in range(2):
        assert function(*good) == 1
        with refuses(words):
            function(*bad)


@stacks
def test_a_result_is_held_to_the_structure_and_the_sizes_of_the_leaves(stack):
    @stack
    def step(params: Sized, count) -> Sized:
        return {name: value[:3] for name, value in params.items() if len(name) < count}

    assert list(step({"a": A, "bb": B}, 3)) == ["a", "bb"]
    with refuses("the result of"):
        step({"a": A, "bb": B}, 2)
    with refuses("`result['bb']` of") as caught:
        step({"a": A, "bb": np.ones(4)}, 3)
    assert "params['a']" not in str(caught.value)


def test_a_gradient_passes_through_a_checked_tree():
    @checked
    def loss(params: Sized) -> Float[Array, ""]:
        return (params["a"] ** 2).sum() + params["b"][0].sum()

    assert grad(loss)({"a": A, "b": [B]})["a"].tolist() == [2, 2]


def test_a_gradient_refuses_shared_names():
    @checked(shares_names=True)
    def loss(x: Vector):
        return x.sum()

    with pytest.raises(TraceError, match="shares its names"):
        grad(loss)(A)


def test_isinstance_of_a_tree():
    annotations = PyTree[Vector], PyTree[int], PyTree

    def kinds(x):
        return [isinstance(x, each) for each in annotations]

    for function in (kinds, jit(kinds, strict=True)):
        assert function([A, A]) == [True, False, True]
        assert function([A, B]) == [False, False, True]
        assert function([1, (2,)]) == [False, True, True]


@pytest.mark.parametrize("structure", ["", "...", "T...", "... T ...", "S ... T", "1", "S, T"])
def test_a_malformed_structure_is_an_error_where_it_is_written(structure):
    with pytest.raises(ValueError, match="a structure is written"):
        PyTree[Vector, structure]


@pytest.mark.parametrize("annotation", [Own, PyTree[Own], list[Own]])
def test_a_size_for_each_leaf_needs_a_named_tree(annotation):
    with pytest.raises(ValueError, match="for each leaf"):
        checked(taking(annotation))


RECORDS = [
    (Pair, Pair(A, A, 7), Pair(A, B), "`x.second` of"),
    (Pair, Pair(A, A), (A, A), "wrong type"),
    (list[Pair], [Pair(A, A)], [Pair(A, A), Pair(B, B)], "`x[1].first` of"),
    (Layer, Layer(np.ones((2, 3)), B), Layer(np.ones((2, 3)), A), "from axis 1 of `x.w`"),
    (Layer, Layer(np.eye(2), A, Layer(np.eye(2), A)), Layer(np.eye(2), A, Layer(A, A)), "x.then.w"),
    (Batch, {"x": A}, {"x": A, "y": B}, "`x['y']` of"),
    (Batch, {"x": A, "y": A}, {"y": A}, "lacks the key 'x'"),
    (Pair | Batch, {"x": A}, {"x": INTS}, "`x['x']` of"),
]


@stacks
@pytest.mark.parametrize(("annotation", "good", "bad", "words"), RECORDS)
def test_fields_are_checked_only_on_request(stack, annotation, good, bad, words):
    function = stack(taking(annotation), fields=True)
    assert function(good) == 1
    with refuses(words):
        function(bad)
    assert stack(taking(annotation))(bad) == 1


def test_a_tree_of_records():
    function = checked(taking(PyTree[Batch]), fields=True)
    assert function({"train": {"x": A}, "test": [{"x": A}]}) == 1
    with refuses("`x['train']['y']` of"):
        function({"train": {"x": A, "y": B}})


def test_a_field_that_is_not_set_is_passed_over():
    @dataclasses.dataclass
    class Lazy:
        cache: Vector = dataclasses.field(init=False)

    assert checked(taking(Lazy, PyTree[Vector]), fields=True)(Lazy(), Lazy()) == 1


def test_what_has_no_array_stays_unchecked():
    class Node:
        leaftype = Vector

    for annotation in (PyTree, PyTree[int], Node, set[Vector]):
        assert checked(taking(annotation))("text") == 1


def test_isinstance_shares_names_only_on_request():
    def fits(x: Vector, y):
        return isinstance(y, Vector), [isinstance(each, Vector) for each in [y]]

    assert checked(fits)(A, B) == (True, [True])
    for stack in (lambda f: f, jit):
        sharing = stack(checked(fits, shares_names=True))
        assert (sharing(A, A), sharing(A, y=B)) == ((True, [True]), (False, [False]))
    assert isinstance(B, Vector)


def test_isinstance_binds_names_for_the_result():
    @checked(shares_names=True)
    def pick(candidates, result) -> Float[Array, "m"]:
        assert sum(isinstance(each, Float[Array, "#m"]) for each in candidates) == 2
        return result

    assert pick([INTS, np.ones(1), B, A], B) is B
    with refuses("axis 0 is 2, but `m` is 3"):
        pick([np.ones(1), B, A], A)


def test_shared_names_are_those_of_the_arguments_as_they_were_passed():
    @checked(shares_names=True)
    def grow(xs: list[Vector], layer: PyTree[Vector], x: Vector) -> Vector:
        xs.append(B)
        layer.b = B
        return xs[0] if isinstance(xs[0], Vector) and not isinstance(B, Vector) else None

    assert grow([A], Layer(A, A), A) is A


def test_other_functions_do_not_see_shared_names():
    @checked(shares_names=True)
    def outer(x: Vector, depth):
        def inner():
            return isinstance(B, Vector)

        return [inner(), *(outer(B, 0) if depth else ()), isinstance(B, Vector)]

    assert outer(A, 1) == [True, True, True, False]


def test_what_cannot_share_names_says_so():
    def generator(x: Vector):
        yield x

    for function in (generator, jit(taking(Vector))):
        with pytest.raises(TypeError, match="`shares_names`"):
            checked(function, shares_names=True)


@no_type_check
class Exempt:
    @checked
    def method(self, x: Vector):
        return 1


@pytest.mark.parametrize("stack", [lambda f: f, lambda f: jit(f, strict=True)])
def test_no_type_check(stack):
    inside = checked(no_type_check(taking(Vector, Float)))
    outside = no_type_check(checked(taking(Vector)))
    for function in (inside, outside, cloudpickle.loads(cloudpickle.dumps(outside))):
        assert stack(function)(INTS) == 1
    assert stack(lambda model, x: model.method(x))(Exempt(), INTS) == 1


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_annotations_pickle(pickler):
    assert pickle.loads(pickler.dumps(PyTree)) is PyTree
    twin = pickle.loads(pickler.dumps(PyTree[Vector | None, "T"]))
    assert isinstance([A, None], twin) and not isinstance([A, B], twin)


def test_options_travel_with_a_function():
    @checked(fields=True, shares_names=True)
    def fits(pair: Pair, trees: "tuple[Sized, Sized]", y):
        return isinstance(y, Vector)

    twin = cloudpickle.loads(cloudpickle.dumps(fits))
    assert twin is not fits and not twin(Pair(A, A), ([A], [A]), B)
    for arguments in [(Pair(A, B), ([A], [A])), (Pair(A, A), ([A], [B]))]:
        with pytest.raises(ContractError):
            twin(*arguments, A)


def test_verify_follows_the_trees_and_fields_of_a_result():
    def tree(x: Vector) -> PyTree[Vector]:
        return {"a": [x, x + 1]}

    def short_tree(x: Vector) -> PyTree[Vector]:
        return {"a": [x, x[:5]]}

    def short_pair(x: Vector) -> Pair:
        return Pair(x, x[:5])

    def short_layer(x: Float[Array, "n k"]) -> Layer:
        return Layer(x, x[:, 0])

    assert verify(tree).cases
    for function in (short_tree, short_pair, short_layer):
        function = checked(function, fields=True)
        with pytest.raises(ShapeError, match=r"`result(\['a'\]\[1\]|.second|.b)`") as caught:
            verify(jit(function))
        with pytest.raises(ContractError):
            function(*caught.value.counterexample.args)
    assert any("may be anything" in each for each in verify(short_pair).assumptions)


@pytest.mark.parametrize(("annotation", "value"), [(Sized, [A, B]), (Pair, Pair(A, A))])
def test_verify_needs_a_value_for_a_tree_or_a_record(annotation, value):
    @checked(fields=True)
    def scale(x: annotation, y: Float[Array, "m"]) -> annotation:
        return x

    with pytest.raises(TraceError, match=r"a proof cannot vary its [\s\S]*given="):
        verify(scale)
    assert "`x` is as it was given" in verify(scale, given={"x": value}).assumptions


def test_verify_proves_nothing_that_shared_names_could_break():
    @checked(shares_names=True)
    def head(x: Vector) -> Vector:
        return x if isinstance(x[:1], Vector) else x[:1]

    with pytest.raises(ContractError):
        head(A)
    with pytest.raises(TraceError, match="shares with `isinstance`"):
        verify(head)


def test_verify_reads_annotations_that_no_type_check_turns_off():
    @no_type_check
    def head(x: Vector) -> Vector:
        return x[:1]

    with pytest.raises(ShapeError, match="fails for n="):
        verify(head)


RECORD = np.dtype([("label", "u1"), ("score", "f4")])


def family(name, dtypes):
    return type(name, (jaxtyping.AbstractDtype,), {"dtypes": dtypes})


class Anything(jaxtyping.Shaped):
    pass


@pytest.mark.parametrize("shape", ["n", "*"])
@pytest.mark.parametrize(
    "theirs",
    [
        family("Float", ["float32"]),
        family("Text", ["str_", "object_"]),
        family("Narrow", [re.compile("u?int(8|16)"), "bool"]),
        jaxtyping.make_numpy_struct_dtype(RECORD, "Record"),
        Anything,
    ],
)
def test_a_family_made_with_jaxtyping_has_its_verdicts(theirs, shape):
    annotation = theirs[Array, shape]
    plain = checked(taking(annotation))
    for dtype in ("f4", "f8", "i1", "u2", "i8", "?", "U3", "O", RECORD):
        for x in (np.zeros(2, dtype), np.zeros((2, 2), dtype)):
            for function in (plain, jit(plain)):
                if isinstance(x, annotation):
                    assert function(x) == 1
                else:
                    with pytest.raises(ContractError):
                        function(x)


def test_verify_covers_the_dtypes_that_a_family_lists():
    narrow = family("Narrow", [re.compile("int(8|16)")])

    def double(x: narrow[Array, "n"]) -> Int[Array, "n"]:
        return x + x

    assert set(verify(double).dtypes["x"]) == {"int8", "int16"}
