"""A graph with regions is drawn, and runs from its text."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from anyshape import Graph, GraphExecutor, TraceError
from anyshape._core import Ir
from round_trip import reparsed

NAME = '"]; x -> y [label=<<b>&amp;\\N'
TEXT = r"""graph(%NAME: float64[3], %test: bool[]) {
    %loop = for i < 2 carry(%NAME) with(%test) {
        %exit = snapshot call numpy.any(%test)
        check %test or exit %exit
        %next: float64[3] = if %test with(%NAME) {
            %sums: float64[3] = call numpy.cumsum(%NAME)
            yield %sums
        } else with(%NAME) {
            yield %NAME
        }
        yield %next
    }
    %last: float64[3] = result 1 of %loop
    return %last
}""".replace("NAME", r'"\"]; x -> y [label=<<b>&amp;\\N"')


@pytest.mark.parametrize("optimize", [True, False])
def test_calls_and_snapshots_in_bodies_are_linked(optimize):
    reparsed(Ir.parse(TEXT))
    run = GraphExecutor(Graph.parse(TEXT), optimize=optimize)
    assert run(np.ones(3), np.True_).tolist() == [1, 3, 6]
    with pytest.raises(TraceError, match="only the function can do"):
        run(np.ones(3), np.False_)


def test_a_drawing_nests_the_arms_in_the_loop():
    lines = [line.split()[0] for line in Ir.parse(TEXT).to_dot().splitlines()]
    braces = [word for word in lines if word in ("subgraph", "}")]
    assert braces == ["subgraph", "subgraph", "}", "subgraph", "}", "}", "}"]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_each_body_is_a_cluster_in_which_the_users_text_stays_text():
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=Ir.parse(TEXT).to_dot(), capture_output=True, text=True, check=True
    )
    drawing = ElementTree.fromstring(svg.stdout)

    def labels(kind):
        groups = (group for group in drawing.iter() if group.get("class") == kind)
        return [group.find("{*}text").text for group in groups]

    assert [label.split()[0] for label in labels("cluster")] == ["body", "then", "else"]
    assert labels("node").count(f"%{NAME}") == 4
    assert "check %test or exit %1" in labels("node")
