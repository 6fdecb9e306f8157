"""Solvers on grids."""

from dataclasses import dataclass

import numpy as np
from catalogue import workload

GRIDS = (16, 18), (128, 140), (600, 640)


def pressure_source(u, v, dt, h):
    du_dx = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h)
    du_dy = (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)
    dv_dx = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * h)
    dv_dy = (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * h)
    return (du_dx + dv_dy) / dt - du_dx**2 - 2 * du_dy * dv_dx - dv_dy**2


def relax_pressure(p, source, h, sweeps=10):
    for _ in range(sweeps):
        old = p.copy()
        around = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1]
        p[1:-1, 1:-1] = (around - h**2 * source) / 4
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


def carried(f, u, v, dt, h, viscosity):
    centre = f[1:-1, 1:-1]
    advection = u[1:-1, 1:-1] * (centre - f[1:-1, :-2]) + v[1:-1, 1:-1] * (centre - f[:-2, 1:-1])
    diffusion = f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * centre
    return centre - dt / h * advection + viscosity * dt / h**2 * diffusion


@workload(lambda rng, m, n: (*np.zeros((3, m, n)), 5, 1e-3, 0.05, 0.1), *GRIDS)
def lid_driven_cavity(u, v, p, steps, dt, h, viscosity):
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        relax_pressure(p, pressure_source(u, v, dt, h), h)
        push_x = dt / (2 * h) * (p[1:-1, 2:] - p[1:-1, :-2])
        push_y = dt / (2 * h) * (p[2:, 1:-1] - p[:-2, 1:-1])
        u[1:-1, 1:-1] = carried(un, un, vn, dt, h, viscosity) - push_x
        v[1:-1, 1:-1] = carried(vn, un, vn, dt, h, viscosity) - push_y
        u[-1, :] = 1
    return u, v, p


def periodic_laplacian(f):
    return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f


@dataclass
class Reaction:
    feed: float = 0.035
    kill: float = 0.06
    spread_u: float = 0.16
    spread_v: float = 0.08


@workload(lambda rng, m, n: (rng.random((m, n)), rng.random((m, n)) / 4, Reaction()), *GRIDS)
def gray_scott(u, v, reaction):
    for _ in range(10):
        eaten = u * v * v
        u = u + reaction.spread_u * periodic_laplacian(u) - eaten + reaction.feed * (1 - u)
        v = v + reaction.spread_v * periodic_laplacian(v) + eaten
        v -= (reaction.feed + reaction.kill) * v
    return u, v


@workload(lambda rng, m, n: (rng.uniform(1, 2, (m, n)), 0.25, 5.0), *GRIDS)
def acoustic_wave(speed, dt, duration):
    rows, columns = speed.shape
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    now = np.exp(-40 * (x**2 + y**2))
    before = now.copy()
    trace = []
    for _ in range(int(np.ceil(duration / dt))):
        edged = np.pad(now, 1, mode="edge")
        curvature = (
            edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2] - 4 * now
        )
        now, before = 2 * now - before + (speed * dt) ** 2 * curvature, now
        trace.append(now[rows // 3, columns // 3])
    return now, np.array(trace)


@workload(lambda rng, m, n: (*rng.standard_normal((3, m, n)), np.sin(np.arange(20.0))), *GRIDS)
def maxwell_yee(ex, ey, hz, antenna):
    for drive in antenna:
        ey[0, :] = drive
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return 0.5 * np.sum(ex**2 + ey**2 + hz**2)


def euler_flux(state, gamma):
    density, momentum, energy = state
    velocity = momentum / density
    pressure = (gamma - 1) * (energy - 0.5 * momentum * velocity)
    flux = np.array([momentum, momentum * velocity + pressure, (energy + pressure) * velocity])
    return flux, np.abs(velocity) + np.sqrt(gamma * pressure / density)


def sod_state(rng, n):
    is_left = np.arange(n) < n // 2
    return (np.array([np.where(is_left, 1, 0.125), np.zeros(n), np.where(is_left, 2.5, 0.25)]),)


@workload(sod_state, (100,), (10_000,), (400_000,))
def shock_tube(state, gamma=1.4, courant=0.5):
    dx, time = 1 / state.shape[1], 0.0
    for _ in range(10):
        flux, speed = euler_flux(state, gamma)
        dt = min(courant * dx / speed.max(), 0.01)
        fastest = np.maximum(speed[1:], speed[:-1])
        faces = 0.5 * (flux[:, 1:] + flux[:, :-1]) - 0.5 * fastest * np.diff(state, axis=1)
        inner = state[:, 1:-1] - dt / dx * np.diff(faces, axis=1)
        state = np.hstack([inner[:, :1], inner, inner[:, -1:]])
        time += dt
    return state


LATTICE = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)]
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def lattice_state(rng, m, n):
    return WEIGHTS[:, None, None] * rng.uniform(0.9, 1.1, (9, m, n)), rng.random((m, n)) < 0.05


@workload(lattice_state, (12, 16), (80, 120), (300, 400))
def lattice_boltzmann(f, solid, tau=0.6):
    for _ in range(3):
        for i, (cx, cy) in enumerate(LATTICE):
            f[i] = np.roll(f[i], (cx, cy), axis=(0, 1))
        bounced = f[:, solid][OPPOSITE]
        density = f.sum(axis=0)
        ux = sum(cx * f[i] for i, (cx, _) in enumerate(LATTICE)) / density
        uy = sum(cy * f[i] for i, (_, cy) in enumerate(LATTICE)) / density
        for i, (cx, cy) in enumerate(LATTICE):
            along = 3 * (cx * ux + cy * uy)
            balance = density * WEIGHTS[i] * (1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2))
            f[i] += (balance - f[i]) / tau
        f[:, solid] = bounced
    return ux, uy


@workload(lambda rng, n: (rng.random(n), 0.01), (128,), (8192,), (262_144,))
def split_step_schrodinger(potential, dt):
    n = len(potential)
    x = np.linspace(-10, 10, n, endpoint=False)
    k = 2 * np.pi * np.fft.fftfreq(n, d=20 / n)
    psi = np.exp(-(x**2) + 2j * x)
    drift = np.exp(-0.5j * k**2 * dt)
    for _ in range(5):
        psi *= np.exp(-1j * dt * (potential + np.abs(psi) ** 2))
        psi = np.fft.ifft(drift * np.fft.fft(psi))
    density = psi.real**2 + psi.imag**2
    return density / np.trapezoid(density, x)


@workload(lambda rng, m, n: (m, n, 30), *GRIDS)
def mandelbrot(rows, columns, limit):
    c = np.linspace(-2, 0.6, columns) + 1j * np.linspace(-1.2, 1.2, rows)[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=int)
    for n in range(limit):
        inside = np.abs(z) < 2
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return counts


@workload(lambda rng, m, n: (rng.choice([-1, 1], (m, n)), rng.random((4, m, n)), 0.44), *GRIDS)
def ising_checkerboard(spins, draws, beta):
    i, j = np.indices(spins.shape)
    for sweep, draw in enumerate(draws):
        field = periodic_laplacian(spins) + 4 * spins
        flips = ((i + j + sweep) % 2 == 0) & (draw < np.exp(-2 * beta * spins * field))
        spins = np.where(flips, -spins, spins)
    return spins, spins.mean()


@workload(lambda rng, m, n: (rng.random((m, n)), 1e-2), *GRIDS)
def jacobi_until_converged(t, tolerance):
    while True:
        inner = 0.25 * (t[2:, 1:-1] + t[:-2, 1:-1] + t[1:-1, 2:] + t[1:-1, :-2])
        change = np.abs(inner - t[1:-1, 1:-1]).mean()
        t = t.copy()
        t[1:-1, 1:-1] = inner
        if change < tolerance:
            return t
