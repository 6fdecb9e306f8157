"""More plain-NumPy programs in the manner of `workloads.py`, with the same three sizes."""

from functools import partial
from types import SimpleNamespace

import numpy as np

WORKLOADS = []


def workload(programs, inputs, small, medium, large):
    """Adds to `programs` one whose arguments are `inputs(rng, *sizes)`."""
    sizes = {"small": small, "medium": medium, "large": large}

    def make_inputs(size, rng):
        return inputs(rng, *sizes[size])

    def register(fn):
        programs.append(SimpleNamespace(name=fn.__name__, fn=fn, make_inputs=make_inputs))
        return fn

    return register


program = partial(workload, WORKLOADS)


def normal(rng, *shape, dtype=np.float64):
    return rng.standard_normal(shape, dtype)


LINE = (100,), (100_000,), (4_000_000,)
GRID = (10, 12), (300, 330), (2000, 2200)


@program(lambda rng, n: (rng.uniform(-30, 45, n), rng.uniform(5, 100, n)), *LINE)
def dew_point(celsius, humidity):
    gamma = np.log(humidity / 100) + 17.62 * celsius / (243.12 + celsius)
    return 243.12 * gamma / (17.62 - gamma)


@program(lambda rng, n: (*normal(rng, 3, n), rng.random(n), 0.01), *LINE)
def adam_step(weights, gradient, momentum, variance, rate):
    momentum *= 0.9
    momentum += 0.1 * gradient
    variance[:] = 0.999 * variance + 0.001 * gradient**2
    weights -= rate * momentum / (np.sqrt(variance) + 1e-8)
    return weights


@program(lambda rng, n: (normal(rng, n), normal(rng, n), 1.35), *LINE)
def huber_loss(predicted, observed, delta):
    error = np.abs(predicted - observed)
    return np.where(error <= delta, 0.5 * error**2, delta * (error - 0.5 * delta)).mean()


@program(lambda rng, n: (np.sort(rng.random(n)), normal(rng, n)), *LINE)
def trapezoid(x, y):
    return np.sum((x[1:] - x[:-1]) * (y[1:] + y[:-1])) / 2


@program(lambda rng, n: (rng.integers(0, 2**32, n, dtype=np.uint32),), *LINE)
def mix_bits(h):
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    return (h ^ (h >> 16)) % 1009


@program(lambda rng, h, w: (rng.integers(0, 256, (h, w), dtype=np.uint8),), *GRID)
def sobel(image):
    f = image.astype(np.float32)
    smooth_down = f[:-2] + 2 * f[1:-1] + f[2:]
    smooth_across = f[:, :-2] + 2 * f[:, 1:-1] + f[:, 2:]
    dx = smooth_down[:, 2:] - smooth_down[:, :-2]
    dy = smooth_across[2:] - smooth_across[:-2]
    return np.minimum(np.sqrt(dx * dx + dy * dy), 255).astype(np.uint8)


@program(lambda rng, h, w: ((rng.random((h, w)) < 0.3).astype(np.uint8),), *GRID)
def life_step(board):
    rows = board[:-2] + board[1:-1] + board[2:]
    neighbours = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - board[1:-1, 1:-1]
    alive = board[1:-1, 1:-1] == 1
    board[1:-1, 1:-1] = (neighbours == 3) | (alive & (neighbours == 2))
    return board


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


@program(lambda rng, h, w: (normal(rng, h, w), normal(rng, h, w), 0.1), *GRID)
def wave_steps(height, speed, dt):
    for _ in range(3):
        speed[1:-1, 1:-1] += dt * laplacian(height)
        height += dt * speed
    return height


@program(
    lambda rng, n, d: (normal(rng, n, d, dtype=np.float32), normal(rng, d, dtype=np.float32)),
    (8, 16),
    (400, 256),
    (8000, 512),
)
def rms_norm(x, gain):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gain


@program(
    lambda rng, n, c, s: (normal(rng, n, c, s, s, dtype=np.float32),),
    (2, 3, 4),
    (8, 16, 28),
    (32, 64, 48),
)
def batch_norm(images):
    mean = images.mean(axis=(0, 2, 3), keepdims=True)
    return (images - mean) / np.sqrt(images.var(axis=(0, 2, 3), keepdims=True) + 1e-5)


@program(lambda rng, n, s: (normal(rng, n, s, s, dtype=np.float32),), (2, 8), (24, 64), (64, 256))
def max_pool(images):
    n, h, w = images.shape
    return images.reshape(n, h // 2, 2, w // 2, 2).max(axis=(2, 4))


@program(
    lambda rng, n, m: (normal(rng, n), normal(rng, m), 0.3), (10, 12), (300, 330), (2000, 2200)
)
def kernel_density(grid, samples, width):
    z = (grid[:, None] - samples[None, :]) / width
    return np.exp(-0.5 * z**2).sum(axis=1) / (len(samples) * width * np.sqrt(2 * np.pi))


@program(
    lambda rng, n, d: (normal(rng, n, d), normal(rng, n // 2, d)), (12, 8), (440, 64), (2800, 128)
)
def best_match(queries, keys):
    queries = queries / np.sqrt((queries**2).sum(axis=1, keepdims=True))
    keys = keys / np.sqrt((keys**2).sum(axis=1, keepdims=True))
    similarity = queries @ keys.T
    return similarity.argmax(axis=1), similarity.max(axis=1)


@program(lambda rng, n, d: (rng.uniform(1, 9, (n, d)),), (20, 5), (5000, 20), (100_000, 40))
def min_max_scale(table):
    low, high = table.min(axis=0), table.max(axis=0)
    return (table - low) / (high - low)
