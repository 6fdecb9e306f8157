"""Lines that a type checker must accept. `test_typing.py` checks them, and runs them."""
# ruff: noqa: F722, SIM300

import math
from typing import Any, assert_type

import numpy as np
from anyshape import Float, NamedArray, PyTree, checked, named

Image = Float[np.ndarray[Any, Any], "H W"]
Layers: Any = PyTree[Float[np.ndarray, "?n"], "T"]


def methods(x: NamedArray) -> None:
    assert_type(x.sum("H"), NamedArray)
    assert_type(x.mean(("H", "W"), keepdims=True).astype(np.float32), NamedArray)
    assert_type(x.max().round(2), NamedArray)
    assert_type(x.reshape(3, 2).rename("a b").T, NamedArray)
    assert_type(x.swapaxes("H", "W").cumsum(axis="H").argsort("W"), NamedArray)
    assert_type(x.isel(H=0, W=[0, 1]), NamedArray)
    assert_type(x.isel({"H": slice(1)}).align_as(x), NamedArray)
    assert_type(x.flatten(["H", "W"], "P").unflatten("P", H=2, W=-1), NamedArray)
    assert_type(x.real.conj().copy(), NamedArray)
    assert_type(x.shape, tuple[int, ...])
    assert_type(x.sizes["H"] + x.ndim, int)
    x.sort("W")
    rows, columns = x.nonzero()
    items: list[list[float]] = x.tolist()
    items[rows[0]][columns[0]] = x.sum().item()


def operators(x: NamedArray, plain: np.ndarray[Any, Any]) -> None:
    assert_type(x + x, NamedArray)
    assert_type(1 - x * 2.0 / plain, NamedArray)
    assert_type(-(abs(x) ** 2) // 1 % [1, 2, 3], NamedArray)
    assert_type(~(x > 0) & (x == 1) | (0 <= x) ^ (x != x), NamedArray)
    assert_type(x @ x.T.rename(H="G"), NamedArray)
    assert_type(x[0, 1:][x[0, 1:] > 0], NamedArray)
    x += 1
    x *= x
    x[{"H": 0}] = 1.0
    x[0] += 1
    assert_type(x, NamedArray)
    assert_type(2.0 * x, NamedArray)
    assert_type(np.float64(2) * x, NamedArray)
    (plain + x).sum("H")


def conversions(x: NamedArray) -> None:
    assert_type(len(x) + int(x[0, 0]), int)
    range(math.floor(x.sum()))
    assert_type(float(x.sum()) + math.sqrt(x.sum()), float)
    assert_type([1.0, 2.0][x[0].argmin()], float)
    assert_type(complex(x.sum()), complex)
    if x.any() and 1 in x:
        hash(x.sum())
    for row in x:
        assert_type(row, NamedArray)


def functions(x: NamedArray) -> NamedArray:
    np.exp(x).sum("H")
    np.maximum(x, 0).rename(H="row")
    np.asarray(x).view()
    joined = np.concatenate([x, x])
    chosen = np.where(x > 0, x, 0.0)
    total = np.sum(x) + np.mean(x) + np.linalg.norm(x) + np.sum(x, axis=0) + np.std(x, axis=0)
    np.allclose(np.zeros_like(x) + chosen * total, joined[:2])
    np.isclose(x, x).all()
    np.sqrt(x * x).mean(axis="W")
    np.stack([x, x])[0].sum()
    (np.abs(x) > 0).any("H")
    np.clip(x, 0, 1)[0]
    result: NamedArray = np.tanh(x)
    return result


@checked
def brightness(image: Image, layers: Layers) -> PyTree[float]:
    return {name: float(image.mean() * layer.sum()) for name, layer in layers.items()}


def contracts(x: NamedArray, trees: "list[PyTree[Image, 'S ...'] | PyTree[int] | PyTree]") -> None:
    brightness(x, {"first": np.ones(2)})


def mistakes(x: NamedArray) -> None:
    """Strict mode reports a comment here if its line passes."""
    x.renam(H="row")  # type: ignore[attr-defined]
    x.sum("H").align_as("H W")  # type: ignore[arg-type]
    len((x + 1).sizes["H"])  # type: ignore[arg-type]


def run() -> None:
    x = named(np.ones((2, 3)), "H W")
    methods(x)
    operators(x.copy(), np.ones(3))
    conversions(x)
    functions(x)
    contracts(x, [])
