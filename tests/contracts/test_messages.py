"""The words of the errors."""

import pickle
import re

import numpy as np
import pytest
from anyshape import Bool, ContractError, Float, Int, ShapeError, checked

Array = np.ndarray


@checked
def dense(
    x: Float[Array, "*batch d"], w: Float[Array, "d k"], out=None
) -> Float[Array, "*batch k"]:
    return out


@checked
def stack(layers: list[tuple[Float[Array, "n"], Int[Array, "n+1"] | None]]): ...


def message(function, *args):
    with pytest.raises(ContractError) as caught:
        function(*args)
    return re.sub(r"\.py:\d+", ".py", str(caught.value))


def test_an_argument():
    assert message(dense, np.ones((2, 3)), np.ones((4, 3), "f4")) == (
        """argument `w` of dense breaks its contract: axis 0 is 4, but `d` is 3
  test_messages.py in dense
  expected: Float[ndarray, "d k"]
  actual:   float32[4, 3]
  *batch = (2,), from `x`
  d = 3, from axis 1 of `x`
help: it would fit if it were transposed; did you mean `w.T`?"""
    )


def test_the_closest_member_of_a_union_in_a_container():
    assert message(stack, [(np.ones(2), None), (np.ones(2), np.arange(2))]) == (
        """argument `layers[1][1]` of stack breaks its contract: axis 0 is 2, but `n+1` is 3
  test_messages.py in stack
  expected: Int[ndarray, "n+1"] | None
  actual:   int64[2]
  n = 2, from axis 0 of `layers[0][0]`"""
    )


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((np.ones(()), None), "its rank is 0, but must be 1 or more"),
        ((np.arange(3), None), "it has the wrong dtype"),
        (([1.0], None), "actual:   a list of 1\nhelp: make it an array with `np.asarray(x)`"),
        ((np.ones(3), np.ones((3, 4))), "help: is a `return` missing?"),
        (
            (np.ones(3), np.ones((3, 4)), np.ones((1, 4))),
            "result of dense breaks its contract: its axes `*batch` are (1,), but `*batch` is ()",
        ),
    ],
)
def test_other_breaches(args, words):
    assert words in message(dense, *args)


def test_the_error_is_of_both_kinds_and_pickles():
    with pytest.raises(ContractError) as caught:
        dense(1, 2)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, TypeError) and isinstance(error, ShapeError)
    assert str(error) == str(caught.value)


@pytest.mark.parametrize(
    ("shape", "words", "position"),
    [
        ("n, m", "spaces, not commas", 1),
        ("n,m", "spaces, not commas", 1),
        ("n ,m", "spaces, not commas", 2),
        ("(n, m)", "spaces, not commas", 0),
        ("{k**2} n**2", "no powers", 7),
        ("*a b ...", "there is a second", 5),
        ("a n#", "`#` goes before the name", 3),
        ("n n/2", "write `//`", 3),
        ("n n + 1", "no spaces", 4),
        ("n n+", "expected a size", 4),
        ("n (n", "expected `)`", 4),
        ("**n", "given twice", 1),
        ("*4", "apply only to a name", 0),
        ("{k", "expected `}`", 2),
        ("-1", "write `_`", 0),
        ("é 99999999999999999999", "", 2),
    ],
)
def test_a_malformed_shape_is_pointed_at(shape, words, position):
    with pytest.raises(
        ValueError, match=f"{re.escape(words)}.* at position {position}\n"
    ) as caught:
        Float[Array, shape]
    assert str(caught.value).endswith(f"\n  {shape}\n  {' ' * position}^")


def annotated(annotation):
    def function(x: annotation, k=1): ...

    return checked(function)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: Float["n m"], TypeError, "takes a class and a shape"),
        (lambda: Float[Array, 3], TypeError, "takes a class and a shape"),
        (lambda: Float[np.array, "n"], TypeError, "is a class of arrays"),
        (lambda: Float(Array, "n"), TypeError, "square brackets"),
        (lambda: Float[float, "n"], ValueError, "no value can be"),
        (lambda: Bool[Float[Array, "n"], "m"], ValueError, "cannot wrap"),
        (lambda: isinstance(1, Float), TypeError, "needs a class and a shape"),
        (lambda: isinstance(1, Float[Array, "{k}"]), ValueError, "only in the signature"),
        (lambda: annotated(Float), TypeError, "in the annotation of `x`"),
        (lambda: annotated("Float[Array, 'n, m']"), ValueError, "not commas"),
        (lambda: annotated("Real[Array, 'n']")(1), NameError, "imported at run time"),
        (lambda: annotated(Float[Array, "k+1"]), ValueError, "write `{k}`"),
        (lambda: annotated(Float[Array, "{j}"]), ValueError, "names no parameter"),
        (lambda: checked(3), TypeError, "takes a function"),
    ],
)
def test_misuse(mistake, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        mistake()
