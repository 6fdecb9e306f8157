"""A named array is held to the names in a contract."""

import numpy as np
import pytest
from anyshape import ContractError, Float, NamedArray, ShapeError, checked, jit, named, verify


def ones(names):
    return named(np.ones((2,) * len(names)), names)


@pytest.mark.parametrize("kind", [np.ndarray, NamedArray])
@pytest.mark.parametrize("wrap", [lambda f: f, jit(strict=True)], ids=["eager", "compiled"])
def test_names_must_be_the_labels_or_wildcards(kind, wrap):
    @wrap
    @checked
    def pool(x: Float[kind, "*batch C rows=2 _"], axis="rows") -> Float[kind, "*batch C _"]:
        return x.sum(axis)

    assert pool(ones(["N", "C", "rows", "W"])).names == ("N", "C", "W")
    assert pool(ones([None, "rows", None])).names == (None, None)
    with pytest.raises(ContractError, match="axis 0 is named `rows`, but must be `C`") as caught:
        pool(ones(["rows", "C", "W"]))
    assert "actual:   float64[rows=2, C=2, W=2]" in str(caught.value)
    with pytest.raises(ContractError, match=r"the result .* axis 0 is named `rows`"):
        pool(ones(["C", "rows", "W"]), "C")
    with pytest.raises(ContractError, match="axis 1 is 3, but must be 2"):
        pool(named(np.ones((2, 3, 2)), "C rows W"))


def test_only_a_named_array_is_a_named_array():
    assert not isinstance(np.ones(2), Float[NamedArray, "n"])


def test_verify_gives_a_named_array_its_names():
    def pool(x: Float[NamedArray, "... C H W"]) -> Float[NamedArray, "... C"]:
        return x.mean(("H", "W"))

    def misspelt(x: Float[NamedArray, "C H W"]):
        return x.mean("height")

    def misaligned(x: Float[NamedArray, "rows=n columns=n"]):
        return x + x.T

    assert verify(pool).ranks == {"x": (3, 4, 5, 6)}
    for function in (misspelt, misaligned):
        with pytest.raises(ShapeError) as caught:
            verify(function)
        with pytest.raises(ShapeError):
            function(*caught.value.counterexample.args)
