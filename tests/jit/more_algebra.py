"""More programs in the manner of `algebra.py`. Their speed is only measured, and never tuned."""

from functools import partial

import numpy as np
from more_workloads import normal, workload

WORKLOADS = []
program = partial(workload, WORKLOADS)

LINE = (100,), (100_000,), (5_000_000,)


@program(lambda rng, n: (normal(rng, n, n), *normal(rng, 3, n)), (10,), (300,), (3000,))
def conjugate_gradient_step(a, x, residual, direction):
    image = a @ direction
    energy = residual @ residual
    step = energy / (direction @ image)
    left = residual - step * image
    return x + step * direction, left, left + (left @ left) / energy * direction


@program(
    lambda rng, n: (normal(rng, n, 12), rng.integers(0, 5, n), normal(rng, 12, 5)),
    (10,),
    (8000,),
    (800_000,),
)
def softmax_regression_gradient(x, labels, w):
    scores = x @ w
    p = np.exp(scores - scores.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    return x.T @ (p - (labels[:, None] == np.arange(5))) / len(x)


@program(
    lambda rng, n: (normal(rng, n, 8), normal(rng, n), rng.random(n)),
    (16,),
    (12_000,),
    (1_000_000,),
)
def weighted_least_squares(x, y, weights):
    weighted = x * weights[:, None]
    beta = np.linalg.solve(weighted.T @ x, weighted.T @ y)
    return beta, np.sqrt(np.mean((y - x @ beta) ** 2))


@program(
    lambda rng, h, w: (rng.random((h, w, 3), np.float32), rng.random((3, 3), np.float32)),
    (6, 6),
    (180, 190),
    (1500, 2000),
)
def correct_colours(image, matrix):
    return np.sqrt(np.clip(image**2 @ matrix.T, 0, 1))


@program(lambda rng, n: (normal(rng, n, 4, 4), normal(rng, n, 4)), (6,), (6000,), (500_000,))
def transform_each(matrices, points):
    moved = np.einsum("nij,nj->ni", matrices, points)
    return moved / np.sqrt(np.sum(moved**2, axis=1, keepdims=True))


@program(lambda rng, n: (0.1 * normal(rng, n, 3, 3) + np.eye(3),), (10,), (10_000,), (500_000,))
def neo_hookean_stress(deformation):
    volume = np.linalg.det(deformation)[:, None, None]
    inverse = np.linalg.inv(deformation).transpose(0, 2, 1)
    return 0.8 * (deformation - inverse) + 1.5 * np.log(volume) * inverse


@program(lambda rng, n, steps: (normal(rng, n, steps),), (10, 10), (400, 250), (20_000, 250))
def asian_option(shocks):
    paths = 100 * np.exp(np.cumsum(0.0002 + 0.012 * shocks, axis=1))
    return np.maximum(paths.mean(axis=1) - 100, 0).mean()


@program(lambda rng, n: (np.cumsum(rng.random(n)), normal(rng, n)), *LINE)
def integrate_twice(t, acceleration):
    dt = t[1:] - t[:-1]
    velocity = np.cumsum(0.5 * (acceleration[1:] + acceleration[:-1]) * dt)
    return velocity, np.cumsum(velocity * dt)


@program(
    lambda rng, n, m: (rng.random((n, m)), rng.random((n, m))), (6, 16), (1500, 64), (80_000, 64)
)
def composite_rays(density, colour):
    opacity = 1 - np.exp(-0.1 * density)
    return np.sum(np.cumprod(1 - opacity, axis=1) * opacity * colour, axis=1)


@program(
    lambda rng, n: (rng.random(n // 10), *rng.integers(0, n // 10, (2, n)), rng.random(n)), *LINE
)
def rank_step(rank, source, target, weight):
    gathered = np.zeros_like(rank)
    np.add.at(gathered, target, rank[source] * weight)
    return 0.15 / len(rank) + 0.85 * gathered


@program(
    lambda rng, h, w: (rng.integers(0, 200, (h, w), np.uint8),), (10, 10), (300, 330), (2000, 2500)
)
def equalise_histogram(image):
    share = np.cumsum(np.bincount(image.ravel(), minlength=256)) / image.size
    return (255 * share).astype(np.uint8)[image]


@program(lambda rng, n: (normal(rng, n), np.hanning(9)), *LINE)
def envelope(signal, window):
    trend = np.convolve(signal, window / window.sum(), mode="same")
    return np.sqrt(np.convolve((signal - trend) ** 2, window, mode="valid"))
