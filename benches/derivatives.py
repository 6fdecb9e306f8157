"""Times derivatives of unedited NumPy beside JAX, for which each program is rewritten.

JAX gets `scan`, `jacfwd` and `hessian` under `jit`, in 64 bits, with its inputs already on its
device. Its answers check ours. Times are minima over interleaved rounds. The time to compile is
that of the first call less that of a later one, with the tracer loaded.
"""

import argparse
import statistics
import time
import timeit
from functools import partial

import anyshape
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
RNG = np.random.default_rng(0)


def kalman_step(xp, params, state, y):
    (step, noise, seen, spread), (mean, covariance, total) = params, state
    mean, covariance = step @ mean, step @ covariance @ step.T + noise
    error, scatter = y - seen @ mean, seen @ covariance @ seen.T + spread
    inverse = xp.linalg.inv(scatter)
    gain = covariance @ seen.T @ inverse
    total = total + 0.5 * (error @ inverse @ error + xp.log(xp.linalg.det(scatter)))
    return mean + gain @ error, covariance - gain @ seen @ covariance, total


def kalman(params, ys):
    state = np.zeros(4), np.eye(4), 0.0
    for y in ys:
        state = kalman_step(np, params, state, y)
    return state[2]


def kalman_in_jax(params, ys):
    start = jnp.zeros(4), jnp.eye(4), 0.0
    return jax.lax.scan(lambda s, y: (kalman_step(jnp, params, s, y), None), start, ys)[0][2]


def runge_kutta(xp, p, y, dt):
    def slope(y):
        return xp.array([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    k1 = slope(y)
    k2 = slope(y + 0.5 * dt * k1)
    k3 = slope(y + 0.5 * dt * k2)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + dt * k3))


def integration(p, data):
    y, total = np.array([1.0, 0.5]), 0.0
    for target in data:
        y = runge_kutta(np, p, y, 1e-4)
        total += (y[0] - target) ** 2
    return total


def integration_in_jax(p, data):
    def step(y, target):
        y = runge_kutta(jnp, p, y, 1e-4)
        return y, (y[0] - target) ** 2

    return jax.lax.scan(step, jnp.array([1.0, 0.5]), data)[1].sum()


def diffused(u, rate):
    inside = u[1:-1, 1:-1]
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return inside + rate * (around - 4 * inside) + 0.01 * inside * (1 - inside)


def stencil(params, target, steps=200):
    u = params[0].copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = diffused(u, params[1])
    return np.sum((u - target) ** 2)


def stencil_in_jax(params, target, steps=200):
    def step(u, _):
        return u.at[1:-1, 1:-1].set(diffused(u, params[1])), None

    return jnp.sum((jax.lax.scan(step, params[0], length=steps)[0] - target) ** 2)


def residuals(xp, p, t, y):
    heights, centres, widths = p[:6], p[6:12], p[12:18]
    peaks = heights * xp.exp(-0.5 * ((t[:, None] - centres) / widths) ** 2)
    return peaks.sum(1) + p[18] + p[19] * t - y


def likelihood(xp, w, x, y):
    return xp.sum(xp.logaddexp(0, -y * (x @ w))) + xp.sum(xp.sqrt(1 + xp.diff(w) ** 2))


def cases():
    """For each: our transform and program, JAX's, and the arguments."""
    system = np.eye(4) * 0.9 + 0.02, 0.1 * np.eye(4), RNG.normal(size=(2, 4)), np.eye(2)
    grid, t = RNG.random((128, 128)), np.linspace(0, 1, 10_000)
    slopes, features = (anyshape.value_and_grad, jax.value_and_grad), RNG.normal(size=(1000, 100))
    return {
        "kalman": (slopes, kalman, kalman_in_jax, (system, RNG.normal(size=(1000, 2)))),
        "integration": (
            *(slopes, integration, integration_in_jax),
            (np.array([1.5, 1.0, 1.0, 3.0]), RNG.random(100_000)),
        ),
        "stencil": (slopes, stencil, stencil_in_jax, ((grid, 0.2), RNG.random(grid.shape))),
        "jacobian": (
            *((anyshape.jacfwd, jax.jacfwd), partial(residuals, np), partial(residuals, jnp)),
            (RNG.uniform(0.2, 1, 20), t, np.sin(t)),
        ),
        "hessian": (
            *((anyshape.hessian, jax.hessian), partial(likelihood, np), partial(likelihood, jnp)),
            (RNG.normal(0, 0.1, 100), features, np.sign(features[:, 0])),
        ),
    }


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def compare(transforms, ours, theirs, args, rounds):
    """Our time and JAX's in seconds, and the time that each takes to compile."""
    compiled, placed = jax.jit(transforms[1](theirs)), jax.device_put(args)
    calls = partial(transforms[0](ours), *args), lambda: jax.block_until_ready(compiled(*placed))
    (found, first), (expected, their_first) = map(timed, calls)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9)
    best = [float("inf")] * 2
    for _ in range(rounds):
        for side, call in enumerate(calls):
            time.sleep(0.15)  # The last contender's threads stop spinning.
            best[side] = min(best[side], *timeit.repeat(call, number=1, repeat=5))
    return *best, first - best[0], their_first - best[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to time, if not all")
    parser.add_argument("--rounds", type=int, default=5)
    options, ratios = parser.parse_args(), []
    anyshape.jit(np.sin)
    jax.jit(jnp.sin)(1.0)
    print(f"{'(ms)':<12}{'anyshape':>10}{'JAX':>10}{'compile':>10}{'in JAX':>10}{'speed-up':>10}")
    for name, case in cases().items():
        if name in options.names or not options.names:
            seconds = compare(*case, options.rounds)
            ratios.append(seconds[1] / seconds[0])
            print(
                f"{name:<12}", *(f"{1e3 * x:>9.2f}" for x in seconds), f"{ratios[-1]:>9.2f}", sep=""
            )
    print(f"{'geomean':<48}{statistics.geometric_mean(ratios):>9.2f}")


if __name__ == "__main__":
    main()
