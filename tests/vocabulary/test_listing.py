"""Nothing is in the vocabulary without an example, and `docs/numpy.md` lists what the examples use.

Run this file to write that list anew.
"""

import ast
import re
import textwrap
from pathlib import Path

import anyshape._tracer.recording  # noqa: F401
import numpy as np
from anyshape import _core
from anyshape._ops.scipy.table import FUNCTIONS
from anyshape._tracer.vocabulary import ATTRIBUTES, METHODS, STAND_INS
from test_functions import EXAMPLES

PAGE = Path(__file__).parents[2] / "docs" / "numpy.md"
LIST = re.compile(r"(?<=<!-- list -->\n).*(?=<!-- end -->)", re.DOTALL)
MODULES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft}
MODULES["np.lib.stride_tricks"] = np.lib.stride_tricks


def vocabulary():
    """For each entry of the tracer's tables, the names that it goes by."""
    names = {}
    for prefix, module in MODULES.items():
        for name, value in vars(module).items():
            if id(value) in STAND_INS and not name.startswith("_"):
                names.setdefault(id(value), []).append(f"{prefix}.{name}")
    members = [name for name in (*METHODS, *ATTRIBUTES) if not name.startswith("_")]
    return [
        *names.values(),
        *([f"{module}.{name}"] for module, name in FUNCTIONS),
        *([f"ndarray.{name}"] for name in members),
    ]


def names_in(examples):
    trees = (ast.parse(example.line) for example in examples if "eager" not in example.marks)
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {
        text
        if re.fullmatch(r"(np|scipy)[\w.]+", text := ast.unparse(node))
        else f"ndarray.{node.attr}"
        for node in nodes
    }


def listing():
    supported = {name for names in vocabulary() for name in names} & names_in(EXAMPLES)
    fused = names_in(example for example in EXAMPLES if "host" not in example.marks)
    # All of NumPy's ufuncs compile, but a reader cannot guess which of SciPy's fuse.
    ufuncs = {f"{module}.{name}" for module, name in _core.UFUNCS if module != "numpy"}
    ways = {"Fused": supported & fused | ufuncs, "Host calls": supported - fused}
    sections = []
    for heading, names in ways.items():
        groups = {}
        for home, _, name in sorted(name.rpartition(".") for name in names):
            groups.setdefault(home, []).append(f"`{name}`")
        items = (f"- **{home}**: {', '.join(members)}" for home, members in groups.items())
        lines = (textwrap.fill(item, 100, subsequent_indent="  ") for item in items)
        sections.append(f"### {heading}\n\n" + "\n".join(lines) + "\n")
    return "\n".join(sections)


def test_each_entry_of_the_vocabulary_has_an_example():
    tested = names_in(EXAMPLES)
    assert [names for names in vocabulary() if tested.isdisjoint(names)] == []


def test_each_function_of_numpy_in_the_tables_is_in_a_listed_module():
    listed = {id(value) for module in MODULES.values() for value in vars(module).values()}
    ours = (
        real for real, _ in STAND_INS.values() if "numpy" in str(getattr(real, "__module__", ""))
    )
    assert [real for real in ours if id(real) not in listed] == []


def test_the_page_lists_the_vocabulary():
    assert LIST.search(PAGE.read_text())[0] == listing()


if __name__ == "__main__":
    PAGE.write_text(LIST.sub(listing(), PAGE.read_text()))
