"""Whole losses have the right gradient at every size, from one trace."""

import numpy as np
import pytest
import workloads
from anyshape import value_and_grad
from slopes import assert_close, inner, leaves


@pytest.mark.parametrize("loss", workloads.LOSSES, ids=lambda loss: loss.name)
def test_one_trace_serves_every_size(loss):
    compiled, rng = value_and_grad(loss.fn), np.random.default_rng(0)
    for size in ("small", "medium", "large"):
        params, *data = loss.make_inputs(size, rng)
        value, gradient = compiled(params, *data)
        assert type(gradient) is type(params)
        assert_close(value, loss.fn(params, *data), 1e-12)

        def plain(moved, params=params, data=data):
            return loss.fn(tuple(moved) if type(params) is tuple else moved[0], *data)

        direction = [rng.standard_normal(leaf.shape) for leaf in leaves(params)]
        ahead, behind = (
            plain([p + step * d for p, d in zip(leaves(params), direction, strict=True)])
            for step in (1e-5, -1e-5)
        )
        assert_close(inner(gradient, direction), (ahead - behind) / 2e-5, 1e-6)
    assert (compiled.stats().traces, compiled.stats().eager_calls) == (1, 0)
