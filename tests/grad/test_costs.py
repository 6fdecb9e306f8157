"""The size of a backward pass, counted in elements and so with no clock."""

import math

import numpy as np
import pytest
import workloads
from anyshape import grad


def reads(x, order):
    return sum(x[i] * x[i - 1] for i in range(len(x))).sum()


def fills(x, order):
    out = np.zeros_like(x)
    for i in range(len(x)):
        out[i] = np.sin(out[i - 1] * x[i])
    return out.sum()


def overwrites(x, order):
    out = x.copy()
    for i in reversed(range(len(x))):
        out[i] *= out[i // 2]
    return out.sum()


def writes_through_a_reshape(x, order):
    flat = x.flatten()
    rows = flat.reshape(x.shape)
    for i in range(len(x)):
        rows[i] *= rows[i - 1]
    return flat.sum()


def follows_indices(x, order):
    out = x.copy()
    for i in range(len(x)):
        out[order[i]] *= x[order[i - 1]]
        out[order[i : i + 1]] += out[order[:2]].sum(0)
    return out.sum()


def elements_in(ir, rows):
    count, nodes = 0, ir.nodes()
    for kind, attribute, operands, _, dims, _ in nodes:
        is_write = kind == "call" and operands and nodes[operands[0]][4] == dims and len(dims) == 2
        if kind == "update" and attribute:
            dims = attribute[-1][1]
        if kind in ("for", "if"):
            count += (rows if kind == "for" else 1) * sum(elements_in(x, rows) for x in attribute)
        if kind in ("map", "cast", "update", "call") and not is_write:
            sizes = (
                {x: 2 if str(x) == "x_1" else rows for x in getattr(d, "symbols", list)()}
                for d in dims
            )
            count += math.prod(d.evaluate(s) if s else d for d, s in zip(dims, sizes, strict=True))
    return count


def elements_computed(function, rows):
    gradient = grad(function)
    gradient(np.full((rows, 2), 0.1), np.arange(rows))
    return elements_in(gradient.state().graph._ir, rows)


@pytest.mark.parametrize(
    "function", [reads, fills, overwrites, writes_through_a_reshape, follows_indices]
)
def test_a_loop_has_a_backward_pass_of_linear_cost(function):
    assert elements_computed(function, 160) < 4.2 * elements_computed(function, 40)


def test_a_broadcast_intermediate_is_stored_in_neither_direction():
    params, x = workloads.gaussian_mixture_inputs("large", np.random.default_rng(0))
    gradient = grad(workloads.gaussian_mixture)
    gradient(params, x)
    (plan,) = gradient.state().execution_plans.values()
    written = [
        int(name.strip(" %"))
        for line in gradient.explain().splitlines()
        if "->" in line
        for name in line.partition("->")[2].partition("#")[0].split(",")
    ]
    nodes = plan.graph._ir.nodes()
    assert max(len(node[4]) for node in nodes) == 3
    assert max(len(nodes[position][4]) for position in written) == 2
