"""The package's modules import each other one way only."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import anyshape

ROOT = Path(anyshape.__file__).parent


def dotted(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {dotted(path): path for path in ROOT.rglob("*.py*") if path.suffix in (".py", ".pyi")}


def imported(node, package):
    """The modules that `node` imports when it runs, from inside its functions too."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            yield from imported(ast.Module(node.orelse, []), package)
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                member = f"{source}.{alias.name}"
                yield member if member in MODULES else source
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imported(child, package)


def test_imports_form_no_cycle():
    graph = {
        name: set(imported(ast.parse(path.read_bytes()), dotted(path.parent)))
        for name, path in MODULES.items()
        if path.suffix == ".py"
    }
    assert "anyshape._trace.run" in graph["anyshape._loading"], "a lazy import counts"
    assert "anyshape._executor" not in graph["anyshape._state"], "one for type checkers does not"
    TopologicalSorter(graph).prepare()
