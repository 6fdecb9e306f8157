"""Fits a damped wave to noisy samples by maximum likelihood, with SciPy and an exact gradient."""

import numpy as np
from anyshape import value_and_grad
from scipy.optimize import minimize

TRUTH = {"amplitude": 2.0, "decay": 0.3, "frequency": 3.0, "phase": 0.5, "noise": 0.1}


def wave(t, amplitude, decay, frequency, phase):
    return amplitude * np.exp(-decay * t) * np.sin(frequency * t + phase)


def negative_log_likelihood(theta, t, y):
    *shape, log_noise = theta
    residuals = (y - wave(t, *shape)) / np.exp(log_noise)
    return 0.5 * np.mean(residuals**2) + log_noise


objective = value_and_grad(negative_log_likelihood)


def fit(samples, rng):
    """The parameters that are estimated from this many samples."""
    *shape, noise = TRUTH.values()
    t = rng.uniform(0, 8, samples)
    y = wave(t, *shape) + rng.normal(0, noise, samples)
    guess = np.array([1.0, 0.5, 2.8, 0.0, 0.0])
    *shape, log_noise = minimize(objective, guess, args=(t, y), jac=True, method="L-BFGS-B").x
    return dict(zip(TRUTH, [*shape, np.exp(log_noise)], strict=True))


def main():
    rng = np.random.default_rng(0)
    print(f"{'samples':>8}", *(f"{name:>10}" for name in TRUTH))
    for samples in (100, 3_000, 100_000):
        print(f"{samples:>8}", *(f"{value:>10.4f}" for value in fit(samples, rng).values()))
    print(f"{'truth':>8}", *(f"{value:>10.4f}" for value in TRUTH.values()))
    print(objective.stats())


if __name__ == "__main__":
    main()
