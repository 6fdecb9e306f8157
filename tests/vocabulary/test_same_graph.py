"""A trace does not know who asked for it: `jit`, `grad` and `verify` get the same operations."""

from collections import Counter

import numpy as np
import pytest
import workloads
from anyshape import value_and_grad, vjp
from anyshape._tracer.trace import Failure, Trace
from anyshape._transforms.verify.builder import ProofBuilder
from anyshape._transforms.vocabulary import VOCABULARY, record
from example_lines import EXAMPLES
from trials import Trial, arguments, function_of

COMPILED = [example.line for example in EXAMPLES if "eager" not in example.marks]
NAMES = {"map": str, "reduce": str, "call": lambda call: call.callee()[0]}
FIXED = Failure("a proof takes these arguments as they are", None)


def operations(recording):
    """All but the views, since a tape adds one of each parameter."""
    assert recording.failure is None
    return [
        (kind, NAMES.get(kind, lambda _: "")(attribute), str(dtype), len(dims))
        for kind, attribute, _, dtype, dims, _ in recording.ir.nodes()
        if kind != "view"
    ]


def on_a_tape(function, args):
    """`function`, called inside `vjp` with each array of floats as a parameter."""
    places = [i for i, x in enumerate(args) if type(x) is np.ndarray and x.dtype.kind == "f"]

    def taped(*args):
        def inner(parameters):
            merged = [parameters[places.index(i)] if i in places else x for i, x in enumerate(args)]
            return (), function(*merged)

        return vjp(inner, [args[i] for i in places], has_aux=True)[2]

    return taped


def in_a_proof(function, args):
    trace = Trace(VOCABULARY)
    trace.builder = ProofBuilder()
    return record(function, args, {}, trace=trace)


@pytest.mark.parametrize("line", COMPILED)
def test_each_example_has_one_graph(line):
    function, names = function_of(line)
    args = arguments(names, Trial())
    # The line has no source, so only the function around it could have regions.
    plain = record(function, args, {})
    taped = record(on_a_tape(function, args), args, {}, may_roll=False)
    if taped.failure:
        assert taped.failure.reason == "it writes to an array that it did not make"
    elif not (plain.writes or "z.imag[mask] = " in line):
        # A tape writes to a working copy of any other argument, and of a part of a complex array.
        assert operations(taped) == operations(plain)
    fixed, proved = record(function, args, {}, fixed=FIXED), in_a_proof(function, args)
    if fixed.failure:
        assert proved.failure == fixed.failure
    else:
        assert operations(proved) == operations(fixed)


@pytest.mark.parametrize("loss", workloads.LOSSES, ids=lambda loss: loss.name)
def test_each_loss_has_one_graph(loss):
    args = loss.make_inputs("small", np.random.default_rng(0))
    plain = operations(record(loss.fn, args, {}))

    def taped(params, *data):
        return vjp(lambda params: loss.fn(params, *data), params)[0]

    assert operations(record(taped, args, {})) == plain
    assert Counter(operations(record(value_and_grad(loss.fn), args, {}))) > Counter(plain)
    fixed = record(loss.fn, args, {}, fixed=FIXED)
    assert operations(in_a_proof(loss.fn, args)) == operations(fixed)
