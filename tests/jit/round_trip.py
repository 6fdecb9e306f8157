"""What it means for a graph to survive printing and parsing."""

import pkgutil

from anyshape import Graph, GraphExecutor
from anyshape._core import Ir
from anyshape._tracer.effects.sites import call_site

ELIDED = "constant [...]"
"""How the plain form shows a large constant, which only the complete form holds."""
RECIPE = "anyshape.follow_recipe"
"""The callee of a snapshot or a commit. Each holds live objects, which no text can give back."""
REGIONS = ("for", "while", "if")

_OUR_FUNCTIONS = {}
"""The functions of anyshape's own that graphs have called so far, by their names there."""


def lookup(name):
    """The function or class that has a qualified name."""
    return _OUR_FUNCTIONS[name] if name.startswith("anyshape.") else pkgutil.resolve_name(name)


def all_nodes(ir):
    """The kind and the attribute of each node, with those in the bodies of regions."""
    for kind, attribute, *_ in ir.nodes():
        yield kind, attribute
        for body in attribute if kind in REGIONS else ():
            yield from all_nodes(body)


def _note_our_functions(ir):
    calls = (call for kind, call in all_nodes(ir) if kind in ("call", "snapshot"))
    for name, function in (call.callee() for call in calls):
        if name.startswith("anyshape."):
            assert "<" not in name, "a closure has state that its name does not give"
            assert _OUR_FUNCTIONS.setdefault(name, function) is function, f"two are called {name}"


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


def from_text(compiled, **options):
    """An executor of what the text of the newest graph of `compiled` says, and of nothing else.

    It first checks that the graph parses as it prints, both as traced and optimised. A graph with
    a recipe is only checked so, and is then run as it is.
    """
    state = compiled.state()
    graph = state.graph
    reparsed(list(state.execution_plans.values())[-1].graph._ir)
    ir = reparsed(graph._ir)
    if RECIPE in graph._ir.complete_text():
        return GraphExecutor(graph, **options)
    _note_our_functions(graph._ir)
    ir = ir.linked(lookup, lambda place, flags: call_site(place, flags, {}))
    recording = graph._recording._replace(ir=ir)
    return GraphExecutor(
        Graph._of(_function=graph._function, _recording=recording, _ir=ir), **options
    )
