"""The files that releases have written go on giving their functions' answers."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
from anyshape import Graph, GraphExecutor, NamedArray
from anyshape._ops import COMPUTATIONS
from stored_graphs import FOLDER, GRAPHS, KEYWORDS, LARGE

FILES = sorted(FOLDER.glob("format-*/*.anyshape"))
FUNCTIONS = FOLDER / "functions.txt"
RUST = Path(__file__).parents[2] / "rust"


def assert_alike(got, want):
    assert type(got).__name__ == type(want).__name__
    if isinstance(want, NamedArray):
        assert got.names == want.names
    if hasattr(want, "__dataclass_fields__"):
        got, want = vars(got), vars(want)
    if isinstance(want, dict):
        got, want = [*got.items()], [*want.items()]
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    elif isinstance(want, np.ndarray | NamedArray | float | np.floating):
        np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-12, strict=True)
    else:
        assert got == want


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_graph_runs_at_another_size(path, optimize):
    function, make = GRAPHS[path.stem]
    run = GraphExecutor(Graph.load(path), optimize=optimize)
    keywords = KEYWORDS.get(path.stem, {})
    assert_alike(run(*make(LARGE), **keywords), function(*make(LARGE), **keywords))


def variants(file, enum):
    body = re.search(rf"pub enum {enum} \{{(.*?)\n\}}", (RUST / file).read_text(), re.DOTALL)[1]
    return {re.sub(r"\B([A-Z])", r"_\1", x).lower() for x in re.findall(r"^    (\w+)", body, re.M)}


def test_the_stored_graphs_use_all_of_the_format():
    assert {path.stem for path in FILES} == set(GRAPHS)
    decode = json.JSONDecoder().raw_decode
    manifests = [decode(path.read_bytes()[32:].decode("latin-1"))[0] for path in FILES]
    words = set(re.findall(r'"(\w+)"', json.dumps(manifests)))
    for enum in ("Get", "PartKind", "Value"):
        assert variants("file/src/manifest.rs", enum) <= words

    def ops(body):
        return {
            x for node in body.nodes for x in (node.op, *(y for b in node.bodies for y in ops(b)))
        }

    names = re.findall(r'=> "(\w+)",', (RUST / "graph/src/op.rs").read_text().split("fn has_")[0])
    assert len(names) > 20
    assert set(names) <= {op for path in FILES for op in ops(Graph.load(path))}


def our_functions():
    """Each function of ours that a file may name, with the parameters by which it is called."""
    for name, function in sorted(COMPUTATIONS._by_name.items()):
        if name.startswith("anyshape."):
            parameters = inspect.signature(function).parameters
            yield f"{name}({', '.join(parameters)})"


def test_the_functions_that_files_name_stay():
    """After adding one, run this file. After changing one, keep the old one under its old name."""
    assert FUNCTIONS.read_text().splitlines() == [*our_functions()]


if __name__ == "__main__":
    FUNCTIONS.write_text("".join(f"{line}\n" for line in our_functions()))
