"""Random keys of every kind. Each name has a size of its own, so NumPy's shape says where it is."""

import random

import numpy as np
import pytest
from anyshape import jit, named

SIZES = {"a": 2, "b": 3, "c": 4, "d": 5, "i": 6, "j": 7}
AXES = "abcd"


def array_of(names, fill):
    return named(np.full([SIZES[name] for name in names], fill), list(names))


def random_key(rng):
    """Return a key that keeps whole dimensions or takes them away, and the names that it leaves."""
    key, left = [], set()
    for name in AXES:
        kind = rng.choice(["slice", "slice", "int", "array"])
        own = {"slice": name, "int": "", "array": rng.choice(["j", "ij", ""])}[kind]
        key.append({"slice": slice(None, None, -1), "int": -1, "array": array_of(own, 1)}[kind])
        left.update(own)
    if rng.random() < 0.5:
        start = rng.randrange(len(AXES) + 1)
        stop = start
        while stop < len(AXES) and isinstance(key[stop], slice):
            stop += 1
        key[start:stop] = [...]
    for _ in range(rng.randrange(3)):
        key.insert(rng.randrange(len(key) + 1), None)
    return tuple(key), left


@pytest.mark.parametrize("wrap", [lambda f: f, jit(strict=True)], ids=["eager", "jit"])
def test_names_stay_with_their_sizes(wrap):
    rng = random.Random(0)
    x = named(np.arange(120.0).reshape(2, 3, 4, 5), list(AXES))
    for _ in range(300):
        key, left = random_key(rng)
        plain = tuple(np.asarray(item) if hasattr(item, "names") else item for item in key)
        result = wrap(lambda x, key: x[key])(x, key)
        np.testing.assert_array_equal(np.asarray(result), np.asarray(x)[plain], strict=True)
        assert result.sizes == {name: SIZES[name] for name in left}, key
