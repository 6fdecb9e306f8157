"""Fits a predator-prey model to noisy counts, with error bars, and plots the fit.

The integrator is ordinary NumPy: a `while` loop inside a `for` loop, and writes to an array. It
needs SciPy and Matplotlib. Run it as `python examples/fit_an_ode.py [fit.png]`.
"""

import sys

import numpy as np
from anyshape import hessian, jacfwd, jit
from matplotlib.figure import Figure
from scipy.optimize import least_squares

TRUTH = {"birth": 1.1, "predation": 0.4, "growth": 0.1, "death": 0.4, "prey": 10, "predators": 2}
NOISE = 0.1
"""The standard deviation of the logarithm of a count."""


def rates(state, birth, predation, growth, death):
    prey, predators = state
    return np.array([prey * (birth - predation * predators), predators * (growth * prey - death)])


@jit
def populations(theta, times, longest_step=0.05):
    """Both populations at each of the `times`, by the classical Runge-Kutta method."""
    constants, state, now = theta[:4], theta[4:], 0.0
    path = np.empty((len(times), 2))
    for i in range(len(times)):
        while now < times[i]:
            h = min(longest_step, times[i] - now)
            k1 = rates(state, *constants)
            k2 = rates(state + h / 2 * k1, *constants)
            k3 = rates(state + h / 2 * k2, *constants)
            k4 = rates(state + h * k3, *constants)
            state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            now += h
        path[i] = state
    return path


@jit
def residuals(theta, times, counts):
    return (np.log(populations(theta, times) / counts) / NOISE).ravel()


def negative_log_likelihood(theta, times, counts):
    return 0.5 * np.sum(residuals(theta, times, counts) ** 2)


slopes, curvature = jacfwd(residuals), hessian(negative_log_likelihood)


def observe(samples, rng):
    times = np.sort(rng.uniform(0, 25, samples))
    exact = populations(np.array([*TRUTH.values()], float), times)
    return times, exact * np.exp(rng.normal(0, NOISE, exact.shape))


def fit(times, counts):
    """The estimates, and their standard errors."""
    guess = np.array([1.0, 0.35, 0.12, 0.45, *counts[0]])
    theta = least_squares(residuals, guess, slopes, bounds=(0, np.inf), args=(times, counts)).x
    covariance = np.linalg.inv(curvature(theta, times, counts))
    return theta, np.sqrt(np.diag(covariance))


def plot(theta, times, counts, path):
    figure, grid = Figure(figsize=(8, 4), layout="constrained"), np.linspace(0, times[-1], 500)
    axes = figure.subplots()
    for name, curve, seen in zip([*TRUTH][4:], populations(theta, grid).T, counts.T, strict=True):
        (line,) = axes.plot(grid, curve, label=name)
        axes.errorbar(times, seen, NOISE * seen, fmt=".", color=line.get_color(), alpha=0.6)
    axes.set(xlabel="time", ylabel="population", title="Counts, and the fitted model")
    axes.legend()
    figure.savefig(path)


def main(path="fit.png"):
    times, counts = observe(80, np.random.default_rng(0))
    theta, errors = fit(times, counts)
    for (name, truth), estimate, error in zip(TRUTH.items(), theta, errors, strict=True):
        print(f"{name:>10} {estimate:7.3f} ± {error:.3f}   (truth {truth})")
    plot(theta, times, counts, path)
    print(f"The plot is in {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
