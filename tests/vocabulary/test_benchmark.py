"""The benchmark of the vocabulary has a row for each entry, and each row can be measured."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from example_lines import Example
from test_listing import names_in, vocabulary
from test_ufuncs import UFUNCS


@pytest.fixture(scope="module")
def bench():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benches/vocabulary.py"))


def test_each_function_and_ufunc_has_a_row(bench):
    measured = names_in(Example("", source, []) for source in bench.catalogue())
    entries = [*vocabulary(), *([name] for name in UFUNCS)]
    assert [names for names in entries if measured.isdisjoint(names)] == []


@pytest.mark.filterwarnings("ignore")
def test_numpy_accepts_each_row(bench):
    calls = (bench.Call(source, "float64") for source in bench.catalogue())
    refused = {x.source for x in calls if not any(bench.cells_of(x, ["small"], ["contiguous"]))}
    # An older NumPy has no largest magnitude of nothing.
    assert refused <= {"np.linalg.norm(a[a != a], np.inf)"}


def test_a_row_is_one_call_after_the_steps_that_it_needs(bench):
    calls = bench.separate_calls("z = a + 1j; z.real, z[0].T")
    assert list(calls) == ["z = a + 1j; z.real", "z = a + 1j; z[0].T"]


def test_it_starts_outside_pytest():
    script = Path(__file__).parents[2] / "benches" / "vocabulary.py"
    assert "--sizes" in subprocess.check_output([sys.executable, script, "--help"], text=True)
