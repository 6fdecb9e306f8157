"""Programs with loops and branches, as people write them for numba or for a first draft."""

import math

import numpy as np
from workload_checks import Programs

PROGRAMS = Programs()
program = PROGRAMS.add


# Loops over single elements


@program("scalar", (12, 40, 400), lambda rng, n: (n, n + 3, 80), independent="row")
def escape_times(height, width, limit):
    counts = np.zeros((height, width), np.int32)
    for row in range(height):
        for col in range(width):
            c = complex(-2.0 + 2.6 * col / width, -1.2 + 2.4 * row / height)
            z = 0j
            k = 0
            while k < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                k += 1
            counts[row, col] = k
    return counts


def letters(rng, n):
    return rng.integers(65, 69, n, dtype=np.uint8), rng.integers(65, 69, n + 5, dtype=np.uint8)


@program("scalar", (20, 90, 1500), letters)
def edit_distance(a, b):
    previous = np.arange(len(b) + 1)
    current = np.empty_like(previous)
    for i in range(1, len(a) + 1):
        current[0] = i
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost)
        previous, current = current, previous
    return previous[-1]


@program("scalar", (20, 90, 1200), lambda rng, n: (rng.normal(size=n), rng.normal(size=n + 7)))
def time_warping(x, y):
    total = np.full((len(x) + 1, len(y) + 1), np.inf)
    total[0, 0] = 0.0
    for i, u in enumerate(x):
        for j, v in enumerate(y):
            total[i + 1, j + 1] = abs(u - v) + min(total[i, j], total[i, j + 1], total[i + 1, j])
    return total[-1, -1]


def with_gaps(rng, n):
    return np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n)), 0.1


@program("scalar", (50, 5000, 2_000_000), with_gaps)
def smooth_over_gaps(x, alpha):
    out = np.empty_like(x)
    level, started = np.nan, False
    for i in range(x.size):
        if not math.isnan(x[i]):
            level = alpha * x[i] + (1 - alpha) * level if started else x[i]
            started = True
        out[i] = level
    return out


def sparse_rows(rng, n):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 20, n))])
    return starts, rng.integers(0, n, starts[-1]), rng.normal(size=starts[-1]), rng.normal(size=n)


@program("scalar", (30, 800, 200_000), sparse_rows, independent="row")
def sparse_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total
    return y


@program("scalar", (50, 5000, 2_000_000), lambda rng, n: (*rng.normal(size=(3, n)), 32))
def binned_mean(x, y, z, bins):
    sums, counts = np.zeros((bins, bins)), np.zeros((bins, bins), np.int64)
    for k in range(len(x)):
        i, j = int((x[k] + 3) / 6 * bins), int((y[k] + 3) / 6 * bins)
        if not (0 <= i < bins and 0 <= j < bins):
            continue
        sums[i, j] += z[k]
        counts[i, j] += 1
    return sums / np.maximum(counts, 1)


@program(
    "scalar", (8, 50, 700), lambda rng, n: (rng.choice([-1, 1], (n, n)), rng.random((n, n)), 0.4)
)
def ising_sweep(spins, draws, beta):
    n, m = spins.shape
    flips = 0
    for i in range(n):
        for j in range(m):
            field = (
                spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % m]
            )
            change = 2 * spins[i, j] * field
            if change <= 0 or draws[i, j] < math.exp(-beta * change):
                spins[i, j] *= -1
                flips += 1
    return flips


@program("scalar", (100, 20_000, 5_000_000), lambda rng, n: (n,))
def primes_below(n):
    is_prime = np.ones(n, np.bool_)
    is_prime[:2] = False
    p = 2
    while p * p < n:
        if is_prime[p]:
            for multiple in range(p * p, n, p):
                is_prime[multiple] = False
        p += 1
    return np.nonzero(is_prime)[0]


def find_root(parent, node):
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@program("scalar", (30, 3000, 400_000), lambda rng, n: (n, rng.integers(0, n, (n // 2, 2))))
def components(n, edges):
    parent = np.arange(n)
    count = n
    for a, b in edges:
        left, right = find_root(parent, a), find_root(parent, b)
        if left != right:
            parent[max(left, right)] = min(left, right)
            count -= 1
    return count, parent


@program("scalar", (20, 1500, 100_000), lambda rng, n: (rng.normal(size=n),))
def shell_sort(x):
    gap = len(x) // 2
    while gap > 0:
        for i in range(gap, len(x)):
            value, j = x[i], i
            while j >= gap and x[j - gap] > value:
                x[j] = x[j - gap]
                j -= gap
            x[j] = value
        gap //= 2


@program("scalar", (10, 70, 1200), lambda rng, n: (rng.uniform(0, 10, (n, 3)), 10.0, 3.0))
def pair_forces(positions, box, cutoff):
    n = positions.shape[0]
    forces, energy = np.zeros((n, 3)), 0.0
    offset = np.empty(3)
    for i in range(n - 1):
        for j in range(i + 1, n):
            squared = 0.0
            for k in range(3):
                d = positions[i, k] - positions[j, k]
                offset[k] = d - box * round(d / box)
                squared += offset[k] ** 2
            if squared > cutoff**2:
                continue
            distance = math.sqrt(squared)
            energy += math.exp(-distance) / distance
            for k in range(3):
                push = math.exp(-distance) * (1 + distance) / distance**3 * offset[k]
                forces[i, k] += push
                forces[j, k] -= push
    return forces, energy


@program("scalar", (20, 2000, 500_000), lambda rng, n: (rng.integers(0, 256, n, dtype=np.uint8),))
def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


@program("scalar", (50, 8000, 2_000_000), lambda rng, n: (rng.normal(size=n), 1.0, 5))
def peaks(x, height, spacing):
    found = []
    for i in range(1, len(x) - 1):
        if x[i] > height and x[i - 1] < x[i] >= x[i + 1]:
            if len(found) == 0 or i - found[-1] >= spacing:
                found.append(i)
    return np.array(found)


def bands(rng, n):
    return rng.random(n), 3 + rng.random(n), rng.random(n), rng.normal(size=n)


@program("scalar", (20, 3000, 1_000_000), bands)
def tridiagonal_solve(below, diagonal, above, rhs):
    n = len(rhs)
    pivot, x = diagonal.copy(), rhs.copy()
    for i in range(1, n):
        factor = below[i] / pivot[i - 1]
        pivot[i] -= factor * above[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= pivot[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (x[i] - above[i] * x[i + 1]) / pivot[i]
    return x


def eccentric_anomaly(mean, e):
    guess = mean
    for _ in range(50):
        step = (guess - e * math.sin(guess) - mean) / (1 - e * math.cos(guess))
        guess -= step
        if abs(step) < 1e-12:
            return guess
    raise RuntimeError("no convergence")


@program(
    "scalar",
    (20, 2000, 100_000),
    lambda rng, n: (rng.uniform(0, 6, n), rng.uniform(0, 0.7, n)),
    independent="i",
)
def solve_orbits(means, eccentricities):
    out = np.empty(len(means))
    for i, (mean, e) in enumerate(zip(means, eccentricities)):
        out[i] = eccentric_anomaly(mean, e)
    return out


@program(
    "scalar",
    (8, 30, 500),
    lambda rng, n: (rng.random((n, n + 4), np.float32), rng.random((5, 5), np.float32)),
    independent="i",
)
def filter_by_hand(image, weights):
    rows, cols = image.shape[0] - weights.shape[0] + 1, image.shape[1] - weights.shape[1] + 1
    out = np.zeros((rows, cols), image.dtype)
    for i in range(rows):
        for j in range(cols):
            for p in range(weights.shape[0]):
                for q in range(weights.shape[1]):
                    out[i, j] += image[i + p, j + q] * weights[p, q]
    return out


# Loops over small or moving arrays


def convection(state):
    x, y, z = state
    return np.array([10.0 * (y - x), x * (14.0 - z) - y, x * y - 8.0 / 3.0 * z])


@program("steps", (10, 400, 20_000), lambda rng, n: (np.array([1.0, 2.0, 3.0]), 0.01, n))
def runge_kutta(state, dt, steps):
    path = np.empty((steps, len(state)))
    for i in range(steps):
        k1 = convection(state)
        k2 = convection(state + 0.5 * dt * k1)
        k3 = convection(state + 0.5 * dt * k2)
        k4 = convection(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i] = state
    return path


def tracking(rng, n):
    motion = np.eye(4) + 0.1 * np.eye(4, k=2)
    return rng.normal(size=(n, 2)), motion, np.eye(2, 4), 0.01 * np.eye(4), 0.5 * np.eye(2)


@program("steps", (10, 300, 5000), tracking)
def kalman_filter(readings, motion, sensor, drift, noise):
    x, spread = np.zeros(len(motion)), np.eye(len(motion))
    track = np.empty((len(readings), len(x)))
    for t in range(len(readings)):
        x, spread = motion @ x, motion @ spread @ motion.T + drift
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + noise)
        x = x + gain @ (readings[t] - sensor @ x)
        spread = spread - gain @ sensor @ spread
        track[t] = x
    return track


def positive_definite(rng, n):
    root = rng.normal(size=(n, n))
    return (root @ root.T / n + np.eye(n),)


@program("steps", (8, 50, 300), positive_definite)
def cholesky_by_elements(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            lower[i, j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - lower[i, :i] @ lower[i, :i])
    return lower


@program("steps", (8, 60, 400), lambda rng, n: (positive_definite(rng, n)[0], rng.normal(size=n)))
def eliminate_with_pivots(a, b):
    a, b, n = a.copy(), b.copy(), len(b)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            row = a[k].copy()
            a[k], a[pivot] = a[pivot], row
            b[k], b[pivot] = b[pivot], b[k]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    for i in range(n - 1, -1, -1):
        b[i] = (b[i] - a[i, i + 1 :] @ b[i + 1 :]) / a[i, i]
    return b


# Loops over whole arrays


@program("arrays", (10, 40, 200), lambda rng, n: (rng.random((n, n)), 5 * n))
def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


def spring_matrix_times(v):
    out = 2.01 * v
    out[1:] -= v[:-1]
    out[:-1] -= v[1:]
    return out


@program("arrays", (30, 500, 50_000), lambda rng, n: (rng.normal(size=n), 1e-10))
def conjugate_gradients(b, tolerance):
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    size = np.sum(residual**2)
    while np.sqrt(size) > tolerance:
        image = spring_matrix_times(direction)
        step = size / np.sum(direction * image)
        x += step * direction
        residual -= step * image
        size, before = np.sum(residual**2), size
        direction = residual + size / before * direction
    return x


def blobs(rng, n):
    points = rng.normal(size=(n, 2)) + 3 * rng.integers(0, 3, (n, 2))
    return points, points[:6].copy()


@program("arrays", (60, 600, 30_000), blobs)
def cluster_until_still(points, centres):
    centres = centres.copy()
    labels = np.full(len(points), -1)
    for _ in range(100):
        gaps = points[:, None, :] - centres[None, :, :]
        nearest = np.argmin(np.sum(gaps**2, axis=2), axis=1)
        if np.all(nearest == labels):
            break
        labels = nearest
        for k in range(len(centres)):
            members = points[labels == k]
            if len(members) > 0:
                centres[k] = members.sum(axis=0) / len(members)
    return labels, centres


@program("arrays", (20, 200, 5000), lambda rng, n: (1 + np.exp(-(np.linspace(-4, 4, n) ** 2)), 0.1))
def shock_with_adaptive_steps(u, end):
    dx, t, steps = 1.0 / len(u), 0.0, 0
    while t < end:
        dt = min(0.5 * dx / np.max(np.abs(u)), end - t)
        flux = 0.5 * u**2
        u = u - dt / dx * (flux - np.roll(flux, 1))
        t += dt
        steps += 1
    return u, steps
