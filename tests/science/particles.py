"""Particles, and ordinary differential equations."""

from typing import NamedTuple

import numpy as np
from catalogue import workload

GRAVITY = 1.0
SOFTENING = 0.1


def accelerations(position, mass):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    weight = (dx**2 + dy**2 + dz**2 + SOFTENING**2) ** -1.5
    return GRAVITY * np.hstack([(dx * weight) @ mass, (dy * weight) @ mass, (dz * weight) @ mass])


def energy(position, velocity, mass):
    distance = np.linalg.norm(position[:, None] - position, axis=-1)
    inverse = np.divide(1, distance, out=np.zeros_like(distance), where=distance > 0)
    return 0.5 * np.sum(mass * velocity**2) - GRAVITY * np.sum(np.triu(mass * mass.T * inverse, 1))


def bodies(rng, n):
    return rng.standard_normal((n, 3)), rng.standard_normal((n, 3)), np.full((n, 1), 1 / n), 0.01


@workload(bodies, (10,), (200,), (1000,))
def leapfrog(position, velocity, mass, dt):
    position, velocity = position.copy(), velocity - np.mean(mass * velocity, 0) / np.mean(mass)
    pull = accelerations(position, mass)
    for _ in range(5):
        velocity += pull * dt / 2
        position += velocity * dt
        pull = accelerations(position, mass)
        velocity += pull * dt / 2
    return position, energy(position, velocity, mass)


@workload(
    lambda rng, n: (rng.uniform(0, n ** (1 / 3), (n, 3)), n ** (1 / 3)), (12,), (200,), (900,)
)
def lennard_jones(position, box, cutoff=2.5):
    apart = position[:, None, :] - position[None, :, :]
    apart -= box * np.round(apart / box)
    r2 = np.einsum("ijk,ijk->ij", apart, apart)
    np.fill_diagonal(r2, np.inf)
    inverse6 = np.where(r2 < cutoff**2, 1 / np.maximum(r2, 0.8) ** 3, 0.0)
    force = (24 * (2 * inverse6**2 - inverse6) / r2)[:, :, None] * apart
    return force.sum(axis=1), 2 * np.sum(inverse6**2 - inverse6)


def plasma(rng, n):
    return rng.uniform(0, 50, n), rng.standard_normal(n), 64, 50.0, 0.1


@workload(plasma, (100,), (20_000,), (500_000,))
def particle_in_cell(x, v, cells, length, dt):
    dx = length / cells
    k = 2 * np.pi * np.fft.rfftfreq(cells, dx)
    k[0] = 1
    for _ in range(3):
        left = np.floor(x / dx).astype(int)
        share = x / dx - left
        right = (left + 1) % cells
        charge = np.bincount(left, 1 - share, cells) + np.bincount(right, share, cells)
        field = np.fft.irfft(1j * np.fft.rfft(charge / charge.mean() - 1) / k, cells)
        v = v - dt * ((1 - share) * field[left] + share * field[right])
        x = np.mod(x + v * dt, length)
    return x, v


@workload(lambda rng, n: (*rng.standard_normal((3, n, 3)), 0.05), (10,), (10_000,), (300_000,))
def boris_push(velocity, electric, magnetic, dt):
    for _ in range(3):
        turn = 0.5 * dt * magnetic
        before = velocity + 0.5 * dt * electric
        halfway = before + np.cross(before, turn)
        scale = 2 / (1 + np.sum(turn**2, axis=1, keepdims=True))
        velocity = before + np.cross(halfway, scale * turn) + 0.5 * dt * electric
    return velocity


def runge_kutta(slope, y, dt, steps):
    path = np.empty((steps + 1, *y.shape))
    path[0] = y
    for i in range(steps):
        k1 = slope(y)
        k2 = slope(y + dt / 2 * k1)
        k3 = slope(y + dt / 2 * k2)
        k4 = slope(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i + 1] = y
    return path


@workload(lambda rng, n: (rng.standard_normal(3), 0.01, n), (10,), (100,), (400,))
def lorenz(start, dt, steps, sigma=10.0, rho=28.0, beta=8 / 3):
    def slope(state):
        x, y, z = state
        return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])

    return runge_kutta(slope, start, dt, steps)


class Membrane(NamedTuple):
    voltage: np.ndarray
    recovery: np.ndarray

    def is_firing(self):
        return self.voltage >= 30


def neurons(rng, n):
    return Membrane(rng.uniform(-70, -50, n), np.full(n, -13.0)), rng.uniform(0, 20, n)


@workload(neurons, (50,), (20_000,), (500_000,))
def spiking_neurons(cells, current, dt=0.5):
    spikes = np.zeros(len(current), dtype=int)
    for _ in range(20):
        v, u = cells
        v = v + dt * (0.04 * v**2 + 5 * v + 140 - u + current)
        cells = Membrane(v, u + dt * 0.02 * (0.2 * v - u))
        fired = cells.is_firing()
        cells.voltage[fired] = -65
        cells.recovery[fired] += 8
        spikes += fired
    return cells.voltage, spikes


@workload(lambda rng, n: (rng.standard_normal((n, 50)), 100.0, 0.2), (20,), (4000,), (100_000,))
def asian_option(shocks, strike, volatility, rate=0.03):
    dt = 1 / shocks.shape[1]
    growth = (rate - volatility**2 / 2) * dt + volatility * np.sqrt(dt) * shocks
    paths = 100 * np.exp(np.cumsum(growth, axis=1))
    payoff = np.exp(-rate) * np.maximum(paths.mean(axis=1) - strike, 0)
    return float(payoff.mean()), float(payoff.std(ddof=1)) / len(payoff) ** 0.5
