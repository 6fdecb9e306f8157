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
