"""Exports a function, and holds what onnxruntime makes of it to what NumPy does."""

import copy
import warnings

import numpy as np
import onnx
import onnxruntime
from anyshape import trace
from onnxruntime.capi import onnxruntime_pybind11_state as state

FAILURES = (state.Fail, state.InvalidArgument, state.RuntimeException)
TOLERANCE = {2: 2e-3, 4: 2e-5, 8: 1e-12}


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


class Exported:
    """A model that has passed the checker. It is called with the function's arguments."""

    def __init__(self, graph):
        self.model = graph.to_onnx()
        onnx.checker.check_model(self.model, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)

    def __call__(self, *args):
        names = [each.name for each in self.model.graph.input]
        arrays = [np.array(leaf, order="C") for leaf in leaves(args)]
        return self.session.run(None, dict(zip(names, arrays, strict=True)))

    @property
    def operators(self):
        return [node.op_type for node in self.model.graph.node]


def export(function, *args):
    return Exported(trace(function, *args))


def by_numpy(function, *args):
    with warnings.catch_warnings(action="ignore"):
        return function(*copy.deepcopy(args))


def assert_same(got, want, tolerance=None):
    """With a `tolerance` of 0, even the signs of zeros agree."""
    for ours, theirs in zip(got, map(np.asarray, leaves(want)), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind != "f" or tolerance == 0:
            np.testing.assert_array_equal(ours, theirs)
            assert np.array_equal(*(np.signbit(x[theirs == 0]) for x in (ours, theirs)))
        else:
            bound = max(tolerance or 0, TOLERANCE[theirs.itemsize])
            np.testing.assert_allclose(ours, theirs, bound, bound)


def assert_agrees(function, example, *others, tolerance=None):
    """A model that is traced on the first arguments is right for all."""
    model = export(function, *example)
    for args in (example, *others):
        assert_same(model(*args), by_numpy(function, *args), tolerance)
    return model
