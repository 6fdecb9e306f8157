"""Lines that a type checker must accept. `test_typing.py` checks them, and runs them."""
# ruff: noqa: F722, F821, SIM300
# pyright: reportUnnecessaryTypeIgnoreComment=true

import math
from typing import Any, TypeAlias, assert_type

import numpy as np
from anyshape import (
    Float,
    NamedArray,
    PyTree,
    TensorType,
    checked,
    custom_vjp,
    grad,
    jit,
    named,
    trace,
    value_and_grad,
    verify,
    vmap,
)

Image = Float[np.ndarray[Any, Any], "H W"]
Layers: TypeAlias = PyTree[Float[np.ndarray, "?n"], "T"]  # type: ignore[name-defined]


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
    (x + plain).sum("H")
    (plain + x).sum("H")  # pyright: ignore[reportArgumentType]


def conversions(x: NamedArray) -> None:
    assert_type(len(x) + int(x[0, 0]), int)
    range(math.floor(x.sum()))
    assert_type(float(x.sum()) + math.sqrt(x.sum()), float)
    assert_type([1.0, 2.0][x[0].argmin()], float)
    assert_type(complex(x.sum()), complex)
    assert_type(max(x.sum(), x.max()), NamedArray)
    assert_type(sum([x, x], x) + pow(x, 2), NamedArray)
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


def contracts(x: NamedArray, trees: "list[Layers | PyTree[int] | PyTree]") -> None:
    brightness(x, {"first": np.ones(2)})


@jit
def softmax(x: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(e / e.sum(axis=-1, keepdims=True))


@jit(strict=True)
@checked(fields=True)
def loss(w: Float[np.ndarray, "d"], x: Float[np.ndarray, "n d"], scale: float = 1.0) -> float:
    return scale * float(np.sum((x @ w - 1) ** 2))


class Model:
    @jit
    def predict(self, x: Image) -> Image:
        return 2 * x


@custom_vjp
def doubled(x: Image) -> Image:
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))


def transforms(x: NamedArray, plain: np.ndarray[Any, Any]) -> None:
    softmax(plain).sum(axis=0)
    softmax(x.rename("n d"))
    assert_type(loss(plain[0], plain, scale=2.0), float)
    assert_type(softmax.stats().traces, int)
    assert_type(softmax.explain(), str)
    for plan in softmax.state().execution_plans.values():
        assert_type(plan.calls, int)
    Model().predict(plain).mean()
    value, slope = value_and_grad(loss)(plain[0], plain)
    np.allclose(value * slope, grad(lambda x: doubled(x).sum())(plain))
    vmap(np.sum, in_axes=0)(plain)
    points = TensorType.from_annotation(Float[np.ndarray, "n 3"]).with_scalar_type(np.float32)
    assert_type(trace(softmax, points).output_types, list[TensorType])
    trace(softmax, Float[np.ndarray, "n d"])
    isinstance(plain, Float[np.ndarray, "n 3"])  # type: ignore[arg-type]
    verify(softmax, assuming="d > 1")


def mistakes(x: NamedArray) -> None:
    """Each checker reports a comment here if its line passes."""
    x.renam(H="row")  # type: ignore[attr-defined]
    x.sum("H").align_as("H W")  # type: ignore[arg-type]
    len((x + 1).sizes["H"])  # type: ignore[arg-type]
    loss(x, x, scale="1")  # type: ignore[arg-type]
    grad(loss)(x)  # type: ignore[call-arg]


def run() -> None:
    x = named(np.ones((2, 3)), "H W")
    methods(x)
    operators(x.copy(), np.ones(3))
    conversions(x)
    functions(x)
    contracts(x, [])
    transforms(x, np.ones((2, 3)))
