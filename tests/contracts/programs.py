"""Annotated programs that are right at all sizes.

They are in no test module, because pytest would rewrite their `assert`s.
"""

import math

import numpy as np
from anyshape import Bool, Float, Int, checked, jit

Array = np.ndarray


def softmax(x: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@checked
def attention(
    q: Float[Array, "*batch queries d"],
    k: Float[Array, "*batch keys d"],
    v: Float[Array, "*batch keys dv"],
    mask: Bool[Array, "queries keys"] | None = None,
) -> Float[Array, "*batch queries dv"]:
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    if mask is not None:
        scores = np.where(mask, scores, -np.inf)
    return softmax(scores) @ v


def multi_head(
    x: Float[Array, "batch seq d"], w: Float[Array, "d 3*d"], heads: int
) -> Float[Array, "batch seq d"]:
    batch, seq, d = x.shape
    assert d % heads == 0, f"{d} features do not make {heads} heads"
    qkv = (x @ w).reshape(batch, seq, 3, heads, d // heads).transpose(2, 0, 3, 1, 4)
    return attention(qkv[0], qkv[1], qkv[2]).transpose(0, 2, 1, 3).reshape(batch, seq, d)


@jit
@checked
def layer_norm(
    x: Float[Array, "*batch d"], gain: Float[Array, "d"], bias: Float[Array, "d"], eps: float = 1e-5
) -> Float[Array, "*batch d"]:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(x.var(axis=-1, keepdims=True) + eps) * gain + bias


@checked
@jit
def laplacian(u: Float[Array, "n m"]) -> Float[Array, "n-2 m-2"]:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def heat_step(u: Float[Array, "n m"], rate: float) -> Float[Array, "n m"]:
    new = u.copy()
    new[1:-1, 1:-1] += rate * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return new


def cross_entropy(logits: Float[Array, "n k"], labels: Int[Array, "n"]) -> Float[Array, ""]:
    return -np.log(softmax(logits)[np.arange(len(labels)), labels]).mean()


def distances(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    return np.sqrt(((a[:, None] - b) ** 2).sum(axis=-1))


def ridge(x: Float[Array, "n d"], y: Float[Array, "n"], penalty: float) -> Float[Array, "d"]:
    return np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1], dtype=x.dtype), x.T @ y)


def causal_scores(q: Float[Array, "b n d"], k: Float[Array, "b n d"]) -> Float[Array, "b n n"]:
    scores = np.einsum("bid,bjd->bij", q, k) * q.shape[-1] ** -0.5
    return np.where(np.tril(np.ones(scores.shape[1:], bool)), scores, -np.inf)


def periodic_blur(u: Float[Array, "n m"]) -> Float[Array, "n m"]:
    padded = np.pad(u, 1, mode="wrap")
    return (padded[2:, 1:-1] + padded[:-2, 1:-1] + np.roll(u, 1, 1) + np.roll(u, -1, 1)) / 4


def halves(x: Float[Array, "n"]) -> tuple[Float[Array, "(n+1)//2"], Float[Array, "n//2"]]:
    return x[::2], x[1::2]


def first(x: Float[Array, "n"], k: int) -> Float[Array, "min(n,{k})"]:
    return x[:k]


def add(x: Float[Array, "*#batch #n"], y: Float[Array, "*#batch #n"]) -> Float[Array, "*batch n"]:
    return x + y


def positives(x: Float[Array, "n"]) -> Float[Array, "found"]:
    return x[x > 0]
