"""An annotation as a `TensorType`, and the agreement of the two on real arrays."""

import itertools
import random
from typing import Annotated, Any

import numpy as np
import pytest
from anyshape import Float, Float32, Float64, Int8, NamedArray, PyTree, Shaped, TensorType

Array = np.ndarray
convert = TensorType.from_annotation


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (Float32[Array, "n 3"], "float32[n, 3]"),
        (Int8[Array, ""], "int8[]"),
        (Float[Array, "n 2*n+1 min(n,m)"], "?[n, 2*n+1, min(n, m)]"),
        (Float32[Array, "rows=4 columns=n"], "float32[4, n]"),
        (Float32[Array, "..."], "float32[...]"),
        (Float32[Array, "*batch 3"], "float32[...]"),
        (Float32[NamedArray, "n"], "float32[n]"),
        (Float32[Any, "n"], "float32[n]{device=?}"),
        (Shaped[Float32[Array, "h w"], "batch"], "float32[batch, h, w]"),
        (Annotated[Float32[Array, "n"], "metres"], "float32[n]"),
        (Float32[Array, "n"] | None, "float32[n]{undefined=?}"),
        (Float32[Array, "n"] | Float64[Array, "n"], "?[n]"),
        (Float32[Array, "n"] | Float32[Array, "n m"], "float32[...]"),
        (Float64[Array | float, "..."], "float64[...]"),
    ],
    ids=str,
)
def test_an_annotation_is_the_type_that_it_reads_as(annotation, text):
    assert convert(annotation).is_identical(TensorType.parse(text))


@pytest.mark.parametrize("entry", ["_", "_rows", "#n", "#3", "{k}", "n+{k}", "?n"])
def test_a_size_that_no_type_can_state_is_a_new_symbol_each_time(entry):
    annotation = Float32[Array, f"{entry} n"]
    first, second = (convert(annotation).symbolic_sizes() for _ in range(2))
    assert str(first[0].value()).startswith("?")
    assert first[0] != second[0]
    assert first[1] == second[1]


def test_jaxtypings_annotations_convert_too():
    jaxtyping = pytest.importorskip("jaxtyping")

    class Narrow(jaxtyping.AbstractDtype):
        dtypes = ("float32", "float8_e5m2")

    assert repr(convert(jaxtyping.Float32[Array, "n 3"])) == "float32[n, 3]"
    assert repr(convert(Narrow[Array, "n"])) == "?[n]"


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Float, "needs a class and a shape"),
        ("float32[n]", "`TensorType.parse` reads"),
        (Array, "not `ndarray`"),
        (None, "not `None`"),
        (np.ones(2), "expected an annotation"),
        (list[Float[Array, "n"]], "not `list"),
        (PyTree[Float[Array, "n"]], "not `PyTree"),
        (Float[Array, "n"] | str, "not `str`"),
    ],
    ids=str,
)
def test_what_is_no_array_is_refused(annotation, message):
    with pytest.raises(TypeError, match=message):
        convert(annotation)


def test_a_rank_that_no_type_may_have_is_refused():
    with pytest.raises(ValueError, match="64"):
        convert(Float[Array, "n " * 65])


def test_the_type_has_every_array_of_the_annotation_and_no_other_if_that_is_plain():
    rng = random.Random(0)
    plain, loose = ["n", "m", "2", "_", "n+1", "2*n", "n//2"], ["#n", "#m", "#2"]
    shapes = [shape for rank in range(4) for shape in itertools.product(range(4), repeat=rank)]
    arrays = [np.zeros(shape, dtype) for shape in shapes for dtype in ("f4", "f8", "i1")]
    accepted = 0
    for _ in range(150):
        is_plain = rng.random() < 0.5
        entries = rng.choices(plain if is_plain else plain + loose, k=rng.randrange(3))
        for entry in ["n", *rng.choice([[], [], ["..."], ["*b"]]) * (not is_plain)]:
            entries.insert(rng.randrange(len(entries) + 1), entry)
        annotation = (Float32 if is_plain else Float)[Array, " ".join(entries)]
        kind = convert(annotation)
        for x in arrays:
            accepted += (fits := isinstance(x, annotation))
            if fits or is_plain:
                assert kind.match_tensor(x) == fits, (annotation, x.shape, x.dtype)
                assert TensorType.create(x).is_subtype_of(kind) == fits, (annotation, x.shape)
    assert accepted > 1000
