"""What it means for a graph to survive printing and parsing, and saving and loading."""

from anyshape import Graph, GraphExecutor, TraceError
from anyshape._core import Ir
from anyshape._transforms.saving import files

ELIDED = "constant [...]"
"""How the plain form shows a large constant, which only the complete form holds."""
REGIONS = ("for", "while", "if")


def all_nodes(ir):
    """The kind and the attribute of each node, with those in the bodies of regions."""
    for kind, attribute, *_ in ir.nodes():
        yield kind, attribute
        for body in attribute if kind in REGIONS else ():
            yield from all_nodes(body)


def reparsed(ir):
    """Checks both forms of the text of `ir`, and returns the plainest that says all, parsed."""
    complete, plain = ir.complete_text(), str(ir)
    parsed = Ir.parse(complete)
    assert parsed.equals(ir), complete
    # Types are equal whatever their symbols are called.
    assert parsed.complete_text() == complete
    if ELIDED not in plain:
        from_plain = Ir.parse(plain)
        assert str(from_plain) == plain, f"{plain}\n{from_plain}"
        # The plain form leaves out how a snapshot goes on in Python.
        if "= snapshot" not in plain:
            return from_plain
    return parsed


def reloaded(graph):
    """`graph`, by way of the bytes of its file."""
    return Graph._attached(files.from_bytes(b"".join(files.to_pieces(graph._detached()))))


def from_file(compiled, **options):
    """An executor of what the file of the newest graph of `compiled` says, and of nothing else.

    It first checks that the graph parses as it prints, both as traced and optimised. A graph that
    needs a live object is only checked so, and is then run as it is.
    """
    state = compiled.state()
    graph = state.graph
    reparsed(list(state.execution_plans.values())[-1].graph._ir)
    reparsed(graph._ir)
    try:
        graph = reloaded(graph)
    except TraceError as error:
        # Each function that we have the host run must have a record, for a file to name it by.
        assert "calls Python code" not in str(error) or "custom" in str(error), error
    return GraphExecutor(graph, **options)
