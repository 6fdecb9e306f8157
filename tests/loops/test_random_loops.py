"""Random programs with loops and branches do the same rolled, unrolled and as plain Python."""

import ast
import collections
import inspect
import os
import textwrap

import pytest
from anyshape import jit
from effect_checks import shrunk
from effect_programs import MODES, Block
from loop_checks import check, count_calls, graphs, has_regions, runs
from loop_programs import LoopProgram, generate
from round_trip import reparsed

PROGRAMS = int(os.environ.get("ANYSHAPE_TEST_PROGRAMS", "120"))


@pytest.mark.parametrize(("mode", "share"), [("whole", 0.5), ("everything", 0.25)])
def test_rolled_and_unrolled_agree_with_python(mode, share):
    calls = collections.Counter()
    for seed in range(MODES.index(mode), PROGRAMS, 2):
        program = generate(seed, mode)
        fault, function = check(program, jit)
        if fault:
            small = shrunk(program, jit, check)
            pytest.fail(f"--seed {seed} --mode {mode}\n{small}\n{check(small, jit).fault}")
        calls.update(count_calls(function))
        for graph in graphs(function):
            reparsed(graph._ir)
    assert calls["with regions"] > share * calls.total(), calls


def test_each_run_is_made_in_its_own_way(monkeypatch):
    monkeypatch.setenv("ANYSHAPE_NATIVE", "1")
    loop = Block(("for i in range(len(x)):",), (("a = a + x[i]",),))
    script = ("call(model, vector(5, 0), vector(5, 1), 2)",)
    worlds = runs(LoopProgram((loop, "return a"), (), (), script, False), jit)
    rolled, unrolled = worlds["rolled"], worlds["unrolled"]
    assert "ANYSHAPE_NATIVE=0" in worlds["interpreted"].function.explain()
    assert has_regions(rolled.function)
    assert unrolled.function.stats().compiled_calls == 1
    assert not has_regions(unrolled.function)


@pytest.mark.parametrize(
    ("statement", "size"),
    [("count = v % 9", 4), ("part = part.astype(np.float32)", 0)],
)
def test_a_loop_that_changes_a_type(statement, size):
    script = (f"call(model, vector({size}, 0), vector({size}, 1), 2)",)
    body = (Block(("for v in x:",), ((statement,),)), "return part")
    fault, function = check(LoopProgram(body, (), (), script, False), jit)
    assert fault is None
    assert has_regions(function)


class Miscompiler(ast.NodeTransformer):
    """A wrong decorator, which changes the source of a function where it has that."""

    def __call__(self, f):
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(f)))
        except OSError:
            return f
        if f.__closure__:
            return f
        ast.increment_lineno(tree, f.__code__.co_firstlineno - 1)
        tree, names = ast.fix_missing_locations(self.visit(tree)), {}
        exec(compile(tree, f.__code__.co_filename, "exec"), f.__globals__, names)
        return names["f"]


class BreakContinues(Miscompiler):
    def visit_Break(self, node):
        # That of a header, which is on the line of its `if`, is what ends the loop.
        return node if node.col_offset % 4 else ast.Continue()


class ElseAlwaysRuns(Miscompiler):
    def visit_For(self, node):
        after, node.orelse = self.generic_visit(node).orelse, []
        return [node, *after]


class NoShortCircuit(Miscompiler):
    def visit_BoolOp(self, node):
        values = ast.List(self.generic_visit(node).values, ast.Load())
        fold = ast.Name("all" if isinstance(node.op, ast.And) else "any", ast.Load())
        return ast.Call(fold, [values], [])


class SwapCopies(Miscompiler):
    def visit_Assign(self, node):
        if ast.unparse(node) == "x, a = (a, x)":
            node.value = ast.parse("a.copy(), x.copy()", mode="eval").body
        return node


class IntsWrap(Miscompiler):
    def visit_Assign(self, node):
        if ast.unparse(node.targets[0]) == "n":
            wrapped = f"({ast.unparse(node.value)} + 2**63) % 2**64 - 2**63"
            node.value = ast.parse(wrapped, mode="eval").body
        return node


def first_failure(decorate, count):
    programs = (generate(seed, "everything") for seed in range(count))
    return next((program for program in programs if check(program, decorate).fault), None)


@pytest.mark.parametrize(
    "wrong", [BreakContinues, ElseAlwaysRuns, NoShortCircuit, SwapCopies, IntsWrap]
)
def test_a_wrong_translation_is_caught_and_its_program_shrunk(wrong):
    failing = first_failure(wrong(), 1000)
    assert failing is not None
    small = shrunk(failing, wrong(), check)
    assert check(small, wrong()).fault.startswith("rolled")
    assert len(small.source) < len(failing.source)


def test_a_translation_that_changes_nothing_is_not_caught():
    assert first_failure(Miscompiler(), 100) is None
