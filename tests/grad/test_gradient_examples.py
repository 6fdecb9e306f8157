"""The examples of gradients reach their goals, from one trace each."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_fitting_with_scipy():
    example, rng = runpy.run_path(str(EXAMPLES / "fit_with_scipy.py")), np.random.default_rng(1)
    assert example["fit"](300, rng) == pytest.approx(example["TRUTH"], abs=0.1)
    assert example["fit"](20_000, rng) == pytest.approx(example["TRUTH"], abs=0.01)
    stats = example["objective"].stats()
    assert (stats.traces, stats.eager_calls) == (1, 0)


def test_training_with_a_ragged_last_batch():
    example = runpy.run_path(str(EXAMPLES / "train_digits.py"))
    assert example["train"]() > 0.95
    stats = example["step"].stats()
    assert (stats.compiled_calls, stats.traces, stats.eager_calls) == (20 * 24, 1, 0)


def test_fitting_an_ode(tmp_path):
    example, rng = runpy.run_path(str(EXAMPLES / "fit_an_ode.py")), np.random.default_rng(1)
    truth, errors = [*example["TRUTH"].values()], {}
    for samples in (50, 800):
        theta, errors[samples] = example["fit"](*example["observe"](samples, rng))
        assert np.all(abs(theta - truth) < 4 * errors[samples])
    assert errors[50] / errors[800] == pytest.approx(np.full(6, 4), rel=0.5)
    for name in ("slopes", "curvature"):
        assert (example[name].stats().traces, example[name].stats().eager_calls) == (1, 0)
    example["main"](tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
