"""The most general types of some example arguments."""

import itertools

import numpy as np
from anyshape import Shaped, TensorType


def types_of(value, numbers=None):
    """Each axis gets a name of its own, unless its size is 1, which broadcasts."""
    numbers = numbers or itertools.count()
    if type(value) is np.ndarray:
        sizes = ("1" if size == 1 else f"n{next(numbers)}" for size in value.shape)
        return TensorType.parse(f"{value.dtype}[{', '.join(sizes)}]")
    if type(value) is dict:
        return {key: types_of(item, numbers) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(types_of(item, numbers) for item in value)
    if isinstance(value, np.number):
        return Shaped[type(value), ""]
    return type(value) if type(value) in (int, float, complex) else value
