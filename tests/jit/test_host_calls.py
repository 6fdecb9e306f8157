"""A host call is data in the graph, and runs from that data as the user's own line would."""

import enum
import gc
import operator
import traceback
import warnings
import weakref

import numpy as np
import pytest
from agreement import assert_agrees
from anyshape import _core, jit
from anyshape._core import Ir
from anyshape._tracer.effects.sites import call_site
from anyshape._transforms.saving.functions import lookup
from round_trip import from_file, reparsed


class Axis(enum.IntEnum):
    FIRST = 0


def graph_of_call(function, *args, **kwargs):
    """The graph of one host call on constants, which returns a float."""
    builder, site = _core.Builder(), call_site(("f.py", 1, "f"), (0, 0), {})
    builder.call(
        ("spy", None, function, False), (args, [*kwargs.items()]), site, [], [(float, ())], False
    )
    return builder.finish()


def run_only_node(ir):
    (node,) = ir.nodes()
    return node[1]()


def spy_on(seen):
    return lambda *args, **kwargs: seen.append((args, kwargs)) or 0.0


DATA = [
    *(None, ..., True, -(2**63), 2**63, -(3**100), -0.0, np.nan, 1e-320, complex(-0.0, np.inf)),
    *("", 'a "b"\n\\ # é\0', b"\0\xff", range(5, -5, -2), slice(None, 3, -1)),
    *((), (1,), [[], [2.5]], float, np.float32, KeyError, np.linalg.LinAlgError),
    *(np.dtype("f2"), np.float16(0.1), np.complex64(1j), np.True_, np.uint64(2**64 - 1)),
    *(np.eye(2, dtype="i1"), np.empty((0, 3)), np.array(2.0)),
]
LIVE = [Axis.FIRST, Axis, np.longlong(1), np.dtype(">f8"), np.eye(99), np.eye(3)[::2], "\ud800"]


@pytest.mark.parametrize("value", DATA, ids=repr)
def test_a_constant_argument_survives_as_text(value):
    seen = []
    ir = graph_of_call(spy_on(seen), value, key=[value])
    parsed = reparsed(ir).linked(
        lambda name: spy_on(seen) if name == "spy" else lookup(name),
        lambda place, flags: call_site(place, flags, {}),
    )
    assert run_only_node(ir) == run_only_node(parsed) == [0.0]
    assert list(map(repr, seen)) == [repr(((value,), {"key": [value]}))] * 2


@pytest.mark.parametrize("value", LIVE, ids=lambda value: type(value).__name__)
def test_any_other_argument_stays_the_very_object(value):
    seen = []
    ir = graph_of_call(spy_on(seen), value)
    run_only_node(ir)
    assert seen[0][0][0] is value
    with pytest.raises(ValueError, match="text cannot hold the live"):
        reparsed(ir).linked(lambda name: print, lambda place, flags: operator.call)


def test_a_list_is_new_on_each_run():
    ir = graph_of_call(lambda items: items.pop(), [1.5])
    assert run_only_node(ir) == run_only_node(ir) == [1.5]


def test_the_text_says_all_that_a_call_needs():
    def f(z, rows, k):
        z.imag[rows] = np.hypot.accumulate(z.real[:2], dtype=np.float32)
        return np.linalg.eigh(np.diag(z.real)), z[z.real > 0], np.partition(z.real, k)

    compiled = jit(f, strict=True)
    assert_agrees(compiled, np.arange(4) + 1j, np.array([3, 1]), 2)
    text = str(compiled.state().graph)
    for words in (".imag, (%rows,)", "[:2]", "via anyshape.read_masked", "class(numpy.float32)"):
        assert words in text
    assert "call eigh(" in compiled.explain()
    assert "call eigh(" in compiled.state().graph.to_dot()


def test_the_fallback_runs_a_parsed_call():
    compiled, x = jit(lambda x: np.sort(x, kind="stable"), strict=True), np.array([2.0, 1.0])
    compiled(x)
    assert from_file(compiled, optimize=False)(x).tolist() == [1, 2]


def test_a_parsed_call_does_not_run_until_it_is_linked():
    ir = Ir.parse("graph() {\n  %0: bool[] = call builtins.input()\n  return %0\n}")
    with pytest.raises(ValueError, match=r"`builtins\.input` has not been linked"):
        ir.nodes()


def test_bad_text_is_a_value_error_with_its_place():
    with pytest.raises(ValueError, match="line 2, column 10: no input or earlier node"):
        Ir.parse("graph() {\n  return %x\n}")


def test_an_error_points_at_the_line_of_the_call():
    def inverse(a):
        return np.linalg.inv(a)

    compiled = jit(inverse, strict=True)
    compiled(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError) as caught:
        compiled(np.zeros((2, 2)))
    places = [(each.filename, each.lineno, each.name) for each in traceback.extract_tb(caught.tb)]
    assert (__file__, inverse.__code__.co_firstlineno + 1, "inverse") in places
    assert compiled.stats().compiled_calls == 2


def test_a_warning_is_given_once_at_its_line_and_under_its_errstate():
    def divided(x, y):
        with np.errstate(divide="ignore"):
            quiet = np.divmod(x, y)
        return quiet, np.divmod(x + 1, y)

    compiled, ones, zeros = jit(divided, strict=True), np.ones(2, int), np.zeros(2, int)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        compiled(ones, zeros), compiled(ones, zeros)
    assert str(compiled.state().graph).count("call numpy.divmod") == 2
    places = [(each.filename, each.lineno) for each in caught]
    assert places == [(__file__, divided.__code__.co_firstlineno + 3)]


def test_a_cycle_through_a_live_object_is_freed():
    class Marker:
        pass

    marker = Marker()
    marker.ir = graph_of_call(lambda value: 0.0, (marker,))
    alive = weakref.ref(marker)
    del marker
    gc.collect()
    assert alive() is None
