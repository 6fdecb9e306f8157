"""`isel`, against xarray's."""

import numpy as np
import pytest
import xarray
from anyshape import NamedArray, ShapeError, grad, jit, named

POINTS = {"p": 2, "q": 3}


def random_indexer(rng, dim, sizes):
    size = sizes[dim]
    positions = rng.integers(-size, size, rng.integers(1, 4))
    mask = rng.random(size) < 0.6
    # Positions may also run along a dimension of the array, which then pairs up with them.
    lengths = POINTS | sizes
    labels = [str(name) for name in rng.permutation([*POINTS, *sizes][:3])[: rng.integers(3)]]
    points = named(rng.integers(-size, size, [lengths[name] for name in labels]), labels)
    options = [
        *(int(positions[0]), positions[0], positions, positions.tolist(), []),
        *(slice(int(positions[0]), None, int(rng.choice([1, 2, -1]))), slice(None)),
        *(mask, mask.tolist(), named(mask, dim), named(positions, dim), points, points, points),
    ]
    return options[rng.integers(len(options))]


def random_case(seed):
    """An array, indexers, and xarray's answer, which is `None` if it refuses them."""
    rng = np.random.default_rng(seed)
    sizes = {name: int(rng.integers(1, 5)) for name in "abcd"[: rng.integers(1, 5)]}
    x = named(rng.random(tuple(sizes.values())), list(sizes))
    dims = map(str, rng.permutation(list(sizes))[: rng.integers(1, 5)])
    indexers = {dim: random_indexer(rng, dim, sizes) for dim in dims}
    try:
        return x, indexers, by_xarray(x, indexers)
    except (IndexError, ValueError):
        return x, indexers, None


def by_xarray(x, indexers):
    theirs = {k: v.to_xarray() if type(v) is NamedArray else v for k, v in indexers.items()}
    return x.to_xarray().isel(theirs)


def assert_same(found, expected):
    assert found.names == expected.dims
    np.testing.assert_array_equal(np.asarray(found), expected.values, strict=True)


def test_random_indexers():
    refused = 0
    for seed in range(1500):
        x, indexers, expected = random_case(seed)
        if expected is None:
            refused += 1
            with pytest.raises(IndexError):
                x.isel(indexers)
        else:
            assert_same(x.isel(indexers), expected)
            assert_same(x.isel(**indexers), expected)
    assert 0 < refused < 200


@pytest.mark.parametrize("seed", range(80))
def test_random_indexers_under_jit_and_grad(seed):
    x, indexers, expected = random_case(seed)
    if expected is None:
        with pytest.raises(IndexError):
            jit(lambda x, indexers: x.isel(indexers))(x, indexers)
        return
    assert_same(jit(lambda x, indexers: x.isel(indexers), strict=True)(x, indexers), expected)
    gradient = grad(lambda x: (x.isel(**indexers) ** 2).sum())(x)
    taken = by_xarray(named(np.arange(x.size).reshape(x.shape), x.names), indexers)
    counts = np.bincount(taken.values.ravel(), minlength=x.size).reshape(x.shape)
    assert gradient.names == x.names
    np.testing.assert_allclose(np.asarray(gradient), 2 * counts * np.asarray(x))


def test_one_plan_serves_other_sizes_and_positions():
    pick = jit(lambda x, i, rows, points: x.isel(a=i, b=rows, c=points), strict=True)
    for n in (3, 4, 6):
        x = named(np.arange(n * 35.0).reshape(n, 5, 7), "a b c")
        indexers = {"a": n - 2, "b": np.arange(n - 1), "c": named(np.arange(n + 1), "p")}
        assert_same(pick(x, *indexers.values()), by_xarray(x, indexers))
    assert pick.stats().traces == 1


def test_a_dict_pairs_positions_and_isel_crosses_them():
    x, both = named(np.arange(9).reshape(3, 3), "a b"), {"a": [0, 2], "b": [0, 2]}
    assert x[both].tolist() == [0, 8]
    assert x.isel(both).tolist() == [[0, 2], [6, 8]]


def test_ints_and_slices_give_a_view():
    x = named(np.zeros((3, 4)), "a b")
    assert np.shares_memory(x.isel(a=0, b=slice(2)), x)


def test_wildcards_stay_and_are_reached_by_position():
    x = named(np.arange(24).reshape(2, 3, 4), "* b *")
    found = x.isel({"b": named([2, 0], "p"), -1: (1, 3, 0)})
    assert found.names == (None, "p", None)
    np.testing.assert_array_equal(found, np.asarray(x)[np.ix_([0, 1], [2, 0], [1, 3, 0])])


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.isel(z=0), ShapeError, "'z'"),
        (lambda x: x.isel(0), TypeError, "keywords or a mapping"),
        (lambda x: x.isel({"a": 0}, b=0), ValueError, "not both"),
        (lambda x: x.isel(a=[3]), IndexError, "out of bounds"),
        (lambda x: x.isel(a=[0.0]), IndexError, "integer"),
        (lambda x: x.isel(a=None), IndexError, "None"),
        (lambda x: x.isel(a=True), IndexError, "one dimension"),
        (lambda x: x.isel(a=np.True_), IndexError, "one dimension"),
        (lambda x: x.isel(a=[True]), IndexError, "boolean index"),
        (lambda x: x.isel(a=[[0]]), IndexError, "needs a name for each"),
        (lambda x: x.isel(a=x.isel(a=0) > 0), IndexError, "a mask"),
        (lambda x: x.isel(a=named([0], "p"), b=named([0, 1], "p")), IndexError, "1 and 2"),
        (lambda x: x.isel(a=xarray.DataArray([0])), TypeError, "from_xarray"),
    ],
)
def test_errors(call, error, words, wrap):
    with pytest.raises(error, match=words):
        wrap(call)(named(np.ones((3, 3)), "a b"))
