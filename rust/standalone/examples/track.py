"""Saves a Kalman filter as `track.anyshape`, for `track.rs` to run with no Python."""

from pathlib import Path

import numpy as np
from anyshape import Float64, trace

SENSOR = np.array([[1.0, 0.0]])
NOISE = 0.04


def track(positions, dt):
    """The position and the velocity after each measurement."""
    motion = np.array([[1.0, dt], [0.0, 1.0]])
    state, spread = np.zeros(2), 100.0 * np.eye(2)
    states = np.empty((len(positions), 2))
    for step in range(len(positions)):
        state = motion @ state
        spread = motion @ spread @ motion.T + 1e-5 * np.eye(2)
        gain = spread @ SENSOR.T @ np.linalg.inv(SENSOR @ spread @ SENSOR.T + NOISE)
        state = state + gain @ (positions[step] - SENSOR @ state)
        spread = spread - gain @ SENSOR @ spread
        states[step] = state
    return states


if __name__ == "__main__":
    trace(track, Float64[np.ndarray, "n"], float).save(Path(__file__).with_suffix(".anyshape"))
