"""A caller that rounds another way, or flushes subnormal numbers to zero, gets NumPy's bits."""

import contextlib
import ctypes
import ctypes.util
import platform
import sys

import numpy as np
import pytest
from anyshape import get_num_threads, jit, set_num_threads

# The word of glibc's `fenv_t` that holds the mode, and the bits of each mode in it.
WORD, MODES = {
    "x86_64": (7, {"up": 0x4000, "down": 0x2000, "inward": 0x6000, "flush": 0x8040}),
    "aarch64": (0, {"up": 1 << 22, "down": 2 << 22, "inward": 3 << 22, "flush": 1 << 24}),
}.get(platform.machine(), (0, {}))

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.libc_ver()[0] != "glibc", reason="sets modes as glibc does"
)


@contextlib.contextmanager
def float_mode(name):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    usual, changed = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    libm.fegetenv(changed)
    changed[WORD] |= MODES[name]
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fesetenv(usual)


@pytest.fixture(autouse=True)
def _two_threads():
    before = get_num_threads()
    set_num_threads(2)
    yield
    set_num_threads(before)


def arithmetic(x):
    return x / 3 * 1e-300 * 1e-10


def constants(x):
    return x * (np.float64(1) / 3) + np.sqrt(np.float64(2)), x.astype(np.float32) + 0.1


def functions(x):
    return np.exp(x), np.sin(100 * x), np.log(x), x % 0.01


def bits(result):
    return [part.tobytes() for part in (result if type(result) is tuple else [result])]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("function", [arithmetic, constants, functions])
def test_each_thread_follows_the_callers_mode_and_leaves_it_again(function, mode):
    compiled, x = jit(function, strict=True), np.linspace(0.1, 1, 500_000)
    usual = bits(compiled(x))
    with float_mode(mode):
        expected = bits(function(x))
        is_same = [bits(compiled(x)) == expected for _ in range(4)]
    is_same += [bits(compiled(x)) == usual for _ in range(4)]
    assert all(is_same)
    assert compiled.stats().traces == 2
    assert "flush-to-zero mode has changed" in compiled.explain()
