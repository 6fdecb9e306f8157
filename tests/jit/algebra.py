"""Programs made of matrix products, running totals and scattered writes."""

from functools import partial

import numpy as np
from more_workloads import workload

WORKLOADS = []
program = partial(workload, WORKLOADS)


def normals(*shapes):
    """A maker of normal arrays, in whose shapes `None` stands for `n`."""
    return lambda rng, n: tuple(rng.normal(size=[size or n for size in shape]) for shape in shapes)


@program(normals((None, 20), (None,), (20,)), (10,), (5_000,), (500_000,))
def logistic_step(x, y, w):
    p = 1.0 / (1.0 + np.exp(-(x @ w)))
    return w - 0.1 * (x.T @ (p - (y > 0))) / len(x)


@program(normals((None, None), (None,), (None,)), (10,), (300,), (3_000,))
def secant_update(h, step, change):
    """One rank-one correction of a matrix, and the next direction."""
    updated = h + np.outer(change - h @ step, step) / (step @ step)
    return updated, -(updated @ change)


@program(normals((None, 3), (3, 3), (3,), (3, 3)), (30,), (30_000,), (3_000_000,))
def project_points(points, rotation, shift, camera):
    seen = (points @ rotation.T + shift) @ camera.T
    return seen[:, :2] / (np.abs(seen[:, 2:]) + 1.0)


@program(normals((None, 6), (6,), (6, 6)), (16,), (16_000,), (1_600_000,))
def gaussian_density(x, centre, root):
    d = x - centre
    return np.exp(-0.005 * np.sum((d @ (root @ root.T)) * d, axis=1))


@program(normals((None, 3, 3), (None, 3, 3)), (10,), (10_000,), (1_000_000,))
def rotate_stresses(turn, stress):
    rotated = turn @ stress @ turn.transpose(0, 2, 1)
    return rotated - np.trace(rotated, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3


@program(normals((None, 3, 3), (None, 3, 1)), (10,), (10_000,), (500_000,))
def solve_many(jacobian, residual):
    across = jacobian.transpose(0, 2, 1)
    return np.linalg.solve(across @ jacobian + np.eye(3), across @ residual)


@program(normals((None,)), (100,), (100_000,), (10_000_000,))
def worst_drawdown(returns):
    wealth = np.exp(np.cumsum(returns * 0.001))
    return np.max(1.0 - wealth / np.maximum.accumulate(wealth))


@program(normals((None, None)), (10,), (300,), (3_000,))
def box_blur(image):
    table = (image + 10.0).cumsum(axis=0).cumsum(axis=1)
    return (table[4:, 4:] - table[:-4, 4:] - table[4:, :-4] + table[:-4, :-4]) / 16


@program(
    lambda rng, n: (rng.uniform(0, 255, n), rng.uniform(1, 2, n)), (100,), (100_000,), (5_000_000,)
)
def deposit_charge(x, charge):
    cell = np.floor(x).astype(np.int64)
    share = x - cell
    grid = np.zeros(257)
    np.add.at(grid, cell, charge * (1.0 - share))
    np.add.at(grid, cell + 1, charge * share)
    return grid


@program(
    lambda rng, n: (np.arange(n) * 7919 % 40, rng.normal(size=n)), (100,), (100_000,), (5_000_000,)
)
def standardise_by_group(group, x):
    count = np.bincount(group, minlength=40)
    centred = x - (np.bincount(group, x, minlength=40) / count)[group]
    return centred / np.sqrt(np.bincount(group, centred**2, minlength=40) / count)[group]
