"""Whole programs survive a file and text, in a process that has never seen their source."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from anyshape import Graph, trace
from saved_programs import CASES, leaves
from workload_checks import assert_close

ELSEWHERE = """
import copy, pathlib, pickle, sys
from anyshape import Graph, GraphExecutor

for path in pathlib.Path(sys.argv[1]).glob("*.anyshape"):
    arguments, inputs = pickle.loads(path.with_suffix(".in").read_bytes())
    from_file = GraphExecutor(Graph.load(path))(*arguments)
    from_text = GraphExecutor(Graph.parse(path.with_suffix(".txt").read_text()))(*inputs)
    path.with_suffix(".out").write_bytes(pickle.dumps((from_file, arguments, from_text, inputs)))
assert not {"workloads", "loop_workloads"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for case in CASES:
        graph, path = trace(case.function, *case.make(0)), folder / f"{case.name}.anyshape"
        graph.save(path)
        path.with_suffix(".txt").write_text(str(graph))
        assert str(Graph.parse(str(graph))) == str(graph)
        # Text takes one argument for each input, and that includes what the function captures.
        detached, arguments = graph._detached(), case.make(1)
        given = dict(zip(detached.parameters, leaves(copy.deepcopy(arguments)), strict=True))
        inputs = [value for _, value in sorted((given | detached.captured).items())]
        path.with_suffix(".in").write_bytes(pickle.dumps((arguments, inputs)))
    subprocess.run([sys.executable, "-c", ELSEWHERE, folder], check=True, cwd=folder)
    return folder


def structure(value):
    if isinstance(value, tuple | list):
        return type(value), [*map(structure, value)]
    return type(value), getattr(value, "dtype", None)


def test_each_program_survives_at_another_size(folder):
    assert len(CASES) == 16 + 4 + 24
    for case in CASES:
        found = pickle.loads((folder / f"{case.name}.out").read_bytes())
        from_file, written, from_text, inputs = found
        arguments = case.make(1)
        expected = case.function(*arguments)
        assert structure(from_file) == structure(expected), case.name
        assert_close(leaves((from_file, written)), leaves((expected, arguments)))
        # An argument that is returned is no output.
        outputs = [x for x in leaves(expected) if not any(x is given for given in arguments)]
        assert_close(leaves(from_text), outputs)
        for array in (x for x in arguments if isinstance(x, np.ndarray)):
            assert any(
                np.shape(x) == array.shape and np.allclose(x, array, equal_nan=True) for x in inputs
            )
