"""What it means for a compiled function to give NumPy's answer."""

import warnings

import numpy as np
import pytest
from round_trip import from_file

RTOL = {2: 2e-3, 4: 2e-5, 8: 1e-12}


def twin(value, copies=None):
    """A copy of some arguments that keeps each array's strides, and what memory they share."""
    copies = {} if copies is None else copies
    if isinstance(value, tuple | list):
        return type(value)(twin(item, copies) for item in value)
    if not isinstance(value, np.ndarray):
        return value
    if id(value) not in copies:
        if value.base is None or not value.size:
            copies[id(value)] = value.copy("K")
        else:
            memory = twin(value.base, copies).ravel("K")
            offset = value.ctypes.data - value.base.ctypes.data
            copies[id(value)] = np.ndarray(value.shape, value.dtype, memory, offset, value.strides)
    return copies[id(value)]


def assert_same(got, want, *, rtol=None, order=True):
    """Types, dtypes, shapes and memory order are equal, and values too up to `rtol`."""
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair, rtol=rtol, order=order)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if order and want.size:
        assert [got.flags[flag] for flag in "CFW"] == [want.flags[flag] for flag in "CFW"]
    if want.dtype.kind not in "fc" or rtol == 0:
        np.testing.assert_array_equal(got, want)
        return
    rtol = rtol or RTOL[want.real.itemsize]
    finite = np.abs(want[np.isfinite(want)]).astype(np.float64)
    np.testing.assert_allclose(got, want, rtol, rtol * (finite.mean() if finite.size else 0))


def assert_agrees(compiled, *args, rtol=None, order=True):
    """The plan, the fallback and the graph's text give the function's results and its writes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        expected_args = twin(args)
        expected = compiled.__wrapped__(*expected_args)
        own = twin(args)
        assert_same(compiled(*own), expected, rtol=rtol, order=order)
        assert_same(own, expected_args, rtol=rtol)
        state = compiled.state()
        if list(state.execution_plans)[-1].matches(*twin(args)):
            for run in (state.fallback, from_file(compiled)):
                own = twin(args)
                assert_same(run(*own), expected, rtol=rtol, order=order)
                assert_same(own, expected_args, rtol=rtol)


def assert_refuses_bad_indices(compiled, size):
    """`compiled(a, indices, out)` raises as NumPy does, and leaves its arguments the same."""
    good = np.arange(size, dtype=float), np.arange(size)[::-1] - 2, np.zeros(size)
    for bad in (size, -size - 1):
        assert_agrees(compiled, *good, rtol=0)
        ours = twin(good)
        ours[1][-2] = bad
        theirs = twin(ours)
        with pytest.raises(IndexError) as expected:
            compiled.__wrapped__(*theirs)
        with pytest.raises(IndexError, match=str(expected.value)):
            compiled(*ours)
        assert_same(ours, theirs, rtol=0)
    assert compiled.stats().traces == 1
