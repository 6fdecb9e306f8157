"""Fills the corpora of the two fuzzers of graphs, with small graphs that have every op."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests" / "release"))

from anyshape import trace  # noqa: E402
from anyshape._transforms.saving.files import to_pieces  # noqa: E402
from stored_graphs import GRAPHS, KEYWORDS, SMALL  # noqa: E402

for name, (function, make) in GRAPHS.items():
    graph = trace(function, *make(SMALL), **KEYWORDS.get(name, {}))
    _, manifest, data = to_pieces(graph._detached())
    seeds = {
        f"graph_text/{name}": str(graph).encode(),
        f"graph_text/{name}-complete": graph.to_text().encode(),
        f"saved_file/{name}": manifest + b"\0" + data,
    }
    for path, content in seeds.items():
        (HERE / "corpus" / path).parent.mkdir(parents=True, exist_ok=True)
        (HERE / "corpus" / path).write_bytes(content)
