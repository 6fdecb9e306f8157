"""What a `NamedArray` does beyond the table of rules: its own methods, its forms, its errors."""

import copy
import gc
import math
import pickle
import re
import weakref
from collections import deque, namedtuple

import numpy as np
import pytest
import xarray
from anyshape import Dimname, NamedArray, NamedTensorMeta, ShapeError, TensorType, jit, named


def images():
    return named(np.arange(120.0).reshape(2, 3, 4, 5), "N C H W")


def evaluate(expression, x, mode="eager"):
    function = eval(f"lambda x: {expression}", {"np": np, "named": named, "xarray": xarray})
    return (jit(function, strict=True) if mode == "jit" else function)(x)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a b c", ("a", "b", "c")),
        (" a,b,  c ", ("a", "b", "c")),
        ("a * c", ("a", None, "c")),
        ("... c", (None, None, "c")),
        (["a", ...], ("a", None, None)),
        ((Dimname("a"), None, "c"), ("a", None, "c")),
        (NamedTensorMeta(["a", "b", None]), ("a", "b", None)),
        (None, (None, None, None)),
    ],
)
def test_names_as_people_type_them(names, expected):
    assert named(np.ones((1, 2, 3)), names).names == expected


def test_it_holds_a_meta_and_gives_copies_of_it():
    x = images()
    assert x.meta == NamedTensorMeta(list("NCHW"))
    x.meta.set_names(list("abcd"))
    assert x.sizes == {"N": 2, "C": 3, "H": 4, "W": 5}
    assert x.rename(None).meta is None


def test_memory_goes_in_and_out_with_no_copy():
    array = np.ones((4, 6))[::2, 1:]
    x = named(array, "a b")
    assert np.asarray(x) is array
    for other in (np.from_dlpack(x), x.to_xarray().data, np.asarray(named(x.to_xarray(), "a b"))):
        assert np.shares_memory(other, array)
    assert not np.shares_memory(np.array(x), array)
    assert TensorType.create(x) == TensorType.create(array)


def test_what_has_only_dlpack_is_named_in_place():
    array = np.ones(3)

    class Exporter:
        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

        def __dlpack_device__(self):
            return array.__dlpack_device__()

    assert np.shares_memory(named(Exporter(), "n"), array)


# A method's call, the names that it gives, and plain NumPy for the same view.
VIEWS = [
    ("x.rename('a b c d')", "a b c d", "x"),
    ("x.rename('batch', ...)", "batch C H W", "x"),
    ("x.rename(H='W', W='H')", "N C W H", "x"),
    ("x.rename({'N': None})", "* C H W", "x"),
    ("x.rename(None).refine_names(..., 'W')", "* * * W", "x"),
    ("named(x.rename(N=None), 'B C H W')", "B C H W", "x"),
    ("x.align_to(..., 'C')", "N H W C", "x.transpose(0, 2, 3, 1)"),
    ("x.align_to('W T H C N')", "W T H C N", "x.T[:, None]"),
    ("x[0, :, 0].T.align_as(x)", "N C H W", "x[:1, :, :1]"),
    ("x.permute('W', 0, 'C', -2)", "W N C H", "x.transpose(3, 0, 1, 2)"),
    ("x.permute('W', ..., 'N')", "W C H N", "x.swapaxes(0, 3)"),
    ("x.transpose(..., 'C')", "N H W C", "x.transpose(0, 2, 3, 1)"),
    ("x.transpose('H ...')", "H N C W", "x.transpose(2, 0, 1, 3)"),
    ("x.transpose('C', 'W')", "N W H C", "x.swapaxes(1, 3)"),
    ("x.transpose(0, -1)", "W C H N", "x.swapaxes(0, 3)"),
    ("x.transpose(['W', 'H', 'C', 'N'])", "W H C N", "x.T"),
    ("x[0, 0].transpose('H', 'W')", "W H", "x[0, 0].T"),
    ("x.select('H', -1)", "N C W", "x[:, :, -1]"),
    ("x[{'W': slice(1, 3), 'N': 0}]", "C H W", "x[0, ..., 1:3]"),
    ("x[:1].squeeze('N')", "C H W", "x[0]"),
    ("x[:1].squeeze('C')", "N C H W", "x[:1]"),
    ("x[:1, :, :1].squeeze('N C')", "C H W", "x[0, :, :1]"),
    ("x.unsqueeze(-2)", "N C H * W", "x[..., None, :]"),
    ("x.flatten('H W', 'P')", "N C P", "x.reshape(2, 3, 20)"),
    ("x.flatten(['C'], name='F')", "N F H W", "x"),
    ("x.flatten('C', -2, 'F')", "N F W", "x.reshape(2, 12, 5)"),
    ("x.flatten(1)", "N *", "x.reshape(2, 60)"),
    ("x.unflatten('H', a=2, b=-1)", "N C a b W", "x.reshape(2, 3, 2, 2, 5)"),
    ("x.unflatten(0, {'a': 1, 'N': 2})", "a N C H W", "x[None]"),
    ("x.unflatten(-1, (5, 1))", "N C H * *", "x[..., None]"),
]


@pytest.mark.parametrize("mode", ["eager", "jit"])
@pytest.mark.parametrize(("expression", "names", "plain"), VIEWS)
def test_a_method_gives_a_view_and_leaves_its_array_alone(expression, names, plain, mode):
    x = images()
    result = evaluate(expression, x, mode)
    assert " ".join(name or "*" for name in result.names) == names
    np.testing.assert_array_equal(np.asarray(result), evaluate(plain, np.asarray(x)), strict=True)
    assert np.shares_memory(result, x)
    assert x.names == ("N", "C", "H", "W")


ERRORS = [
    ("named(np.ones((2, 3)), 'NC')", ShapeError, "put spaces between the names"),
    ("named(np.ones((2, 3)), '_ _')", ShapeError, "the wildcard is `*`"),
    ("named(np.ones(2), '2d')", ValueError, "not a valid name"),
    ("named(np.ones(2), 3)", TypeError, "a name must be a str"),
    ("named(np.ones((2, 2)), {'a', 'b'})", TypeError, "a set has none"),
    ("named(np.ma.ones(2), 'n')", TypeError, "cannot hold a mask"),
    ("named(x, 'N C W H')", ShapeError, "'H' cannot be refined to 'W'"),
    ("x + x[0, :, 0, 0]", ShapeError, "line them up with `align_as`"),
    ("np.maximum(x, x.rename(W='V'))", ShapeError, "'W' meets 'V'"),
    ("np.where(x.rename(W='V') > 0, x, 0)", ShapeError, "'V' meets 'W'"),
    ("x.sum('H', where=x.rename(W='V') > 0)", ShapeError, "'W' meets 'V'"),
    ("np.average(x, 'W', x[0, 0, 0].rename('V'))", ShapeError, "'W' meets 'V'"),
    ("np.stack([x, x.rename(W='V')])", ShapeError, "'W' meets 'V'"),
    ("np.einsum('nchw,nchw->n', x, x.rename(N='B'))", ShapeError, "'N' meets 'B'"),
    ("np.einsum('nchw,nckw->hk', x, x)", ShapeError, "would both be named 'H'"),
    ("x[x.rename(W='V') > 0]", ShapeError, "'W' meets 'V'"),
    ("x + [x[0].rename(W='V')] * 2", ShapeError, "'W' meets 'V'"),
    ("np.add(x, (x[0].rename(W='V'),))", ShapeError, "'W' meets 'V'"),
    ("np.concatenate([x, [x[0].rename(W='V')]])", ShapeError, "'W' meets 'V'"),
    ("named([x, x], 'T N C W H')", ShapeError, "'H' cannot be refined to 'W'"),
    ("np.insert(x, 0, x[0].rename(W='V'), 'N')", ShapeError, "'W' meets 'V'"),
    ("np.insert(x, [0, 1], x.rename(W='V'), 'N')", ShapeError, "'W' meets 'V'"),
    ("np.repeat(x, named([1, 2], 'B'), 'N')", ShapeError, "'N' meets 'B'"),
    ("np.gradient(x, named([1, 2], 'B'), axis='N')", ShapeError, "'N' meets 'B'"),
    ("np.trapezoid(x, dx=x[..., 1:].rename(W='V'))", ShapeError, "'W' meets 'V'"),
    ("x.dims", AttributeError, "write `x.names`"),
    ("x @ x.mT", ShapeError, "would both be named 'H'"),
    ("x[0].rename('a b c')[:, :3] @ x[0, 0].T.rename('z a')", ShapeError, "both be named 'a'"),
    ("x.sum('Z')", ShapeError, "no dimension of ('N', 'C', 'H', 'W') is named 'Z'"),
    ("x.sum(('N', 0))", ShapeError, "is given twice"),
    ("x.sum(4)", np.exceptions.AxisError, "out of bounds"),
    ("x.sum(dim='N')", TypeError, "`axis` and `keepdims`"),
    ("x['N']", IndexError, "x[{'N': 0}]"),
    ("x[..., 0, ...]", IndexError, "only one `...`"),
    ("x[0, 0, 0, 0, 0]", IndexError, "too many indices"),
    ("x.select('N', [0])", TypeError, "one integer"),
    ("x.permute('N', 'C')", ShapeError, "must list all of"),
    ("x.align_as(np.ones(2))", TypeError, "takes a NamedArray"),
    ("x.rename('a b c d', N='a')", TypeError, "either a list"),
    ("x.flatten('C')", TypeError, "could be a dimension or an order"),
    ("x.flatten('N H', 'F')", ShapeError, "only neighbouring dimensions"),
    ("x.unflatten('H', a=3, b=-1)", ShapeError, "size 4 cannot be split into the sizes [3, -1]"),
    ("x[:0].unflatten('H', a=3, b=1)", ShapeError, "cannot be split"),
    ("x.unflatten('H', ('a', 4))", TypeError, "a name and a size"),
    ("np.stack([x, x], 'T')", TypeError, "name it afterwards"),
    ("np.kron(x, x)", TypeError, "drop the names with `np.asarray(x)`"),
    ("np.matmul(x, x, axes=[(2, 3), (3, 2), (2, 3)])", TypeError, "with `axes`"),
    ("x.view()", AttributeError, "np.asarray(x).view"),
    ("x + xarray.DataArray(np.asarray(x))", TypeError, "from_xarray"),
    ("np.where(x > 0, x, xarray.DataArray(np.asarray(x)))", TypeError, "from_xarray"),
]


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("expression", "error", "words"), ERRORS)
def test_an_error_names_its_cause(expression, error, words, wrap):
    function = eval(f"lambda x: {expression}", {"np": np, "named": named, "xarray": xarray})
    with pytest.raises(error, match=re.escape(words)):
        wrap(function)(images())


def test_a_function_with_no_rule_runs_where_there_is_no_name_to_lose():
    assert type(np.kron(images().rename(None), 2)) is np.ndarray


@pytest.mark.parametrize(
    "write",
    [
        "x += other",
        "x[0] = other",
        "x[:] = [other, other]",
        "x += [other]",
        "x[{'N': 0}] *= other",
        "np.add(other, 1, out=x)",
        "np.copyto(x, other)",
        "np.add.at(x, 0, other)",
        "np.ones_like(x).sum('H', out=other[:2, :3])",
    ],
)
def test_a_refused_write_changes_nothing(write):
    x, other = images(), named(np.ones((3, 4, 5)), "C W H")
    with pytest.raises(ShapeError):
        exec(write, {"np": np, "x": x, "other": other})
    assert np.array_equal(x, images()) and (other == 1).all()


def test_an_operator_in_place_writes_and_refines():
    array = np.zeros((2, 2))
    x = before = named(array, "a *")
    x += 1
    assert x is before
    x *= named(np.array([2.0, 3.0]), "b")
    assert (x.names, before.names) == (("a", "b"), ("a", None))
    x @= named(np.eye(2), "b c")
    assert x.names == ("a", "c")
    assert np.add(x, 1, out=x) is x
    assert array.tolist() == [[3, 4], [3, 4]]


@pytest.mark.parametrize("wrap", [lambda f: f, jit(strict=True)], ids=["eager", "jit"])
def test_a_plain_array_stays_plain_when_it_is_written(wrap):
    def write(plain, x):
        plain @= x
        plain += x
        return plain

    plain = np.ones((2, 2))
    assert wrap(write)(plain, named(np.eye(2), "a b")) is plain
    assert plain.tolist() == [[2, 1], [1, 2]]


def test_the_parts_of_complex_numbers_can_be_assigned():
    z = named(np.zeros(2, complex), "n")
    z.real, z.imag = named([1, 2], "n"), 3
    assert z.tolist() == [1 + 3j, 2 + 3j]
    with pytest.raises(ShapeError):
        z.real = named([1, 2], "m")


def test_any_sequence_of_arrays_can_be_joined():
    x = images()
    for kind in (deque, namedtuple("Pair", "a b")._make):
        assert np.concatenate(kind([x, x]), "C").sizes["C"] == 6


def test_rank_0_serves_as_a_number():
    total = images().sum()
    assert (total.names, total.shape, total.T.names, total.squeeze().names) == ((),) * 4
    assert (float(total), round(total), f"{total:.1f}", str(total)) == (
        7140,
        7140,
        "7140.0",
        "7140.0",
    )
    assert (math.floor(total / 8), math.ceil(total / 8), math.trunc(-total / 8)) == (892, 893, -892)
    assert [10, 20][images().argmin()] == 10
    assert total.align_to("a").shape == (1,)
    alias = total
    total += 1
    assert (total, alias) == (7141, 7140)


def test_any_dtype_can_be_named():
    records = named(np.zeros(2, [("position", "f8", 3)]), "particle")
    assert records["position"].names == ("particle", None)
    assert named(np.array([None, (1, 2)], object), "n")[1] == (1, 2)
    assert (named(["a", "b"], "n") == "b").tolist() == [False, True]


def test_it_prints_its_type_and_elements():
    x = named(np.eye(2, dtype=np.int8), "row *")
    assert repr(x) == str(x) == "<NamedArray int8[row=2, 2]>\n[[1 0]\n [0 1]]"
    assert repr(x[0, 0]) == "<NamedArray int8[]> 1"


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_and_pickles(clone):
    for x in (images().rename(C=None), images().max()):
        twin = clone(x)
        assert (type(twin), twin.names) == (NamedArray, x.names)
        assert np.array_equal(twin, x) and not np.shares_memory(twin, x)


def test_xarray_round_trip():
    x = images().rename(C=None)
    converted = x.to_xarray()
    assert converted.dims == ("N", "dim_1", "H", "W")
    for source in (converted, converted.variable):
        assert NamedArray.from_xarray(source).names == converted.dims
    with pytest.raises(ShapeError):
        named(converted, "a b c d")
    with pytest.raises(TypeError, match="expected a DataArray"):
        NamedArray.from_xarray(np.ones(2))


def test_it_is_made_only_by_named():
    with pytest.raises(TypeError, match="named"):
        NamedArray(np.ones(2), "n")
    with pytest.raises(TypeError, match="subclassed"):
        type("Images", (NamedArray,), {})


def test_names_never_outlive_the_rank_they_were_given_for():
    array = np.ones((2, 3))
    x = named(array, "a b")
    array.resize((6,))
    with pytest.raises(ShapeError):
        x + 1


def test_it_lets_go_of_its_array():
    array = np.ones(2)
    reference, x = weakref.ref(array), named(array, "n") + 0 * named(array, "n")
    del array
    gc.collect()
    assert reference() is None and x.names == ("n",)


def test_an_element_is_a_key_and_an_array_is_not():
    assert {119: "last"}[images().argmax()] == "last"
    with pytest.raises(TypeError, match="unhashable"):
        hash(images())


def test_a_dtype_with_a_shape_adds_dimensions_at_the_end():
    assert images().astype((float, 2)).names == ("N", "C", "H", "W", None)


@pytest.mark.parametrize("mode", ["eager", "jit"])
def test_padding_by_name(mode):
    padded = evaluate("np.pad(x, {'H': 1, -1: (0, 2)})", images(), mode)
    assert padded.sizes == {"N": 2, "C": 3, "H": 6, "W": 7}
