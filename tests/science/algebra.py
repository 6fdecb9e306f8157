"""Dense and sparse linear algebra, with the loops over rows that textbooks give."""

import math

import numpy as np
from catalogue import workload


def positive_definite(rng, n):
    root = rng.standard_normal((n, n))
    return root @ root.T / n + 2 * np.eye(n)


def system(rng, n):
    return positive_definite(rng, n), rng.standard_normal(n)


@workload(lambda rng, n: (positive_definite(rng, n),), (8,), (30,), (70,))
def cholesky_by_elements(a):
    n = a.shape[0]
    lower = np.zeros_like(a)
    for i in range(n):
        for j in range(i):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        lower[i, i] = math.sqrt(a[i, i] - np.dot(lower[i, :i], lower[i, :i]))
    return lower


@workload(system, (10,), (100,), (400,))
def gaussian_elimination(a, b):
    a, b, n = a.copy(), b.copy(), len(b)
    for k in range(n - 1):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
        b[k + 1 :] -= factors * b[k]
    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (b[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x


@workload(system, (10,), (60,), (200,))
def lu_with_pivoting(a, b):
    a, order = a.copy(), np.arange(len(b))
    for k in range(len(b) - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        order[[k, pivot]] = order[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return np.tril(a, -1) + np.eye(len(b)), np.triu(a), order


@workload(lambda rng, m, n: (rng.standard_normal((m, n)),), (12, 6), (200, 30), (5000, 50))
def gram_schmidt(a):
    a = a.copy()
    m, n = a.shape
    q, r = np.zeros((m, n)), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ a[:, j]
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


@workload(system, (20,), (300,), (1500,))
def conjugate_gradients(a, b, iterations=12):
    x = np.zeros_like(b)
    residual = b - a @ x
    direction = residual.copy()
    size = residual @ residual
    for _ in range(iterations):
        image = a @ direction
        step = size / (direction @ image)
        x += step * direction
        residual -= step * image
        size, previous = residual @ residual, size
        direction = residual + size / previous * direction
    return x


def tridiagonal(rng, n):
    return rng.random(n), 4 + rng.random(n), rng.random(n), rng.standard_normal(n)


@workload(tridiagonal, (20,), (200,), (1000,))
def thomas(below, diagonal, above, rhs):
    n = len(rhs)
    c, d = np.empty(n), np.empty(n)
    c[0], d[0] = above[0] / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - below[i] * c[i - 1]
        c[i] = above[i] / pivot
        d[i] = (rhs[i] - below[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return d


@workload(lambda rng, n: (rng.integers(1, 99, (n, n)).astype(np.int32),), (10,), (100,), (400,))
def floyd_warshall(distance):
    distance = distance.copy()
    np.fill_diagonal(distance, 0)
    for k in range(distance.shape[0]):
        distance[:] = np.minimum(distance, np.add.outer(distance[:, k], distance[k, :]))
    return distance


def coordinates(rng, n):
    rows, columns = np.sort(rng.integers(0, n, 8 * n)), rng.integers(0, n, 8 * n)
    return rows, columns, rng.random(8 * n), n


@workload(coordinates, (50,), (10_000,), (200_000,))
def page_rank(rows, columns, weights, n, damping=0.85):
    outflow = np.bincount(columns, weights, minlength=n)
    shares = weights / outflow[columns]
    rank = np.full(n, 1 / n)
    for _ in range(5):
        inflow = np.zeros(n)
        np.add.at(inflow, rows, shares * rank[columns])
        rank = damping * inflow + (1 - damping) / n
    return rank / rank.sum()


def compressed_rows(rng, n):
    rows, columns, values, _ = coordinates(rng, n)
    return np.searchsorted(rows, np.arange(n + 1)), columns, values, rng.random(n)


@workload(compressed_rows, (50,), (1000,), (10_000,))
def sparse_product_by_rows(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        row = slice(starts[i], starts[i + 1])
        y[i] = values[row] @ x[columns[row]]
    return y


def mesh(rng, n):
    corners = rng.integers(0, n, n * 2)[:, None] + np.arange(3)
    return rng.random((n + 2, 2)), corners


@workload(mesh, (20,), (5000,), (200_000,))
def finite_element_stiffness(points, triangles):
    corners = points[triangles]
    edges = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    areas = 0.5 * np.abs(edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0])
    local = np.einsum("eik,ejk->eij", edges, edges) / (4 * areas[:, None, None])
    diagonal = np.zeros(len(points))
    np.add.at(diagonal, triangles, np.einsum("eii->ei", local))
    return local, diagonal


def observations(rng, n):
    return rng.random((n, 2)), rng.standard_normal(n), rng.random((n // 2, 2)), 0.3


def squared_exponential(a, b, scale):
    return np.exp(-0.5 * np.sum((a[:, None, :] - b[None, :, :]) ** 2, axis=-1) / scale**2)


@workload(observations, (12,), (200,), (900,))
def gaussian_process(x, y, queries, scale):
    root = np.linalg.cholesky(squared_exponential(x, x, scale) + 0.1 * np.eye(len(x)))
    whitened = np.linalg.solve(root, np.column_stack([y, squared_exponential(x, queries, scale)]))
    fit, cross = whitened[:, 0], whitened[:, 1:]
    evidence = -0.5 * fit @ fit - np.log(np.diag(root)).sum()
    return cross.T @ fit, 1 - np.einsum("ij,ij->j", cross, cross), evidence
