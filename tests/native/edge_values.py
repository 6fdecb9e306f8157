"""Numbers at the edges of each dtype, and arrays of them at odd strides."""

import functools
from typing import NamedTuple

import numpy as np

POWERS = (7, 8, 11, 15, 16, 24, 31, 32, 53, 62, 63, 64)
"""Where some integer dtype ends, or some float dtype stops holding every integer."""
INTEGERS = [sign * (2**p + step) for p in POWERS for step in (-1, 0, 1) for sign in (1, -1)]


@functools.cache
def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        usual = [least, most, 0, -1, 1] * dtype.itemsize + [8 * dtype.itemsize, 63, -2, 3037000500]
        return np.array([x for x in usual + INTEGERS if least <= x <= most], dtype)
    info = np.finfo(dtype)
    if dtype.kind == "c":
        parts = np.random.default_rng(0).choice([*edges(info.dtype), *[0, 1, -2.5] * 20], (999, 2))
        return parts.astype(info.dtype).view(dtype).ravel()
    usual = [0, np.inf, info.max, info.smallest_subnormal, 1] * 3
    rare = [info.tiny, np.sqrt(info.max), 1 + info.eps, 1 - info.epsneg, 0.5, 1.5, 2.5, 88.8, 709.9]
    whole = [x for x in (255, 256, 65520, *(2.0**p for p in POWERS[5:])) if x <= float(info.max)]
    sizes = np.array(usual + rare + whole, dtype)
    return np.concatenate([sizes, -sizes, np.full(5, np.nan, dtype)])


@functools.cache
def quiet(dtype, is_signed):
    """Numbers with which most arithmetic neither warns nor raises."""
    rng, count = np.random.default_rng(0), 999
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    signs = rng.choice([1, -1 if is_signed and dtype.kind != "u" else 1], count)
    if dtype.kind in "iu":
        return (signs * rng.integers(1, 10, count)).astype(dtype)
    values = signs * rng.uniform(0.1, 4, count)
    return (values + 1j * values[::-1] if dtype.kind == "c" else values).astype(dtype)


class Window(NamedTuple):
    """An array as a place in one of a call's blocks of memory."""

    block: str
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]

    def on(self, blocks):
        return np.ndarray(self.shape, self.dtype, blocks[self.block], self.offset, self.strides)


MARGIN = 8
"""The elements before and after each array, which show a stray write."""


def laid_out(name, dtype, shape, rng):
    """A window at random strides, and the block for it."""
    size, turns, width = dtype.itemsize, shape[0], shape[1] if shape[1:] else 1
    step = size if rng.random() < 0.8 else rng.choice([-size, 2 * size, -3 * size, size + 1])
    is_by_rows = len(shape) == 1 or rng.random() < 0.6
    strides = (step * width, step)[: len(shape)] if is_by_rows else (step, step * turns)
    length = turns * width
    first = MARGIN * width + (length - 1 if step < 0 and length else 0)
    block = np.zeros((length + 2 * MARGIN * width) * abs(step) + size, np.uint8)
    return Window(name, dtype, shape, first * abs(step), strides), block
