"""Flattens all that a call can have changed into named values, and compares two such lists."""

import collections
import enum
import logging
import random
import types
from functools import partial
from unittest.mock import NonCallableMock

import anyshape
import numpy as np

# The error allowed in a float, as a share of the largest finite value in its array.
TOLERANCES = {"double": 1e-9, "single": 1e-4}

EXACT = (type(None), bool, int, str, bytes, slice, range, enum.Enum, np.dtype, set, frozenset)
OPAQUE = (type, types.ModuleType, logging.Logger, NonCallableMock, np.ufunc, type(np.sum))
OPAQUE += (types.FunctionType, types.BuiltinFunctionType, type(anyshape.jit(lambda: None)))


def leaves(value, path, seen):
    """Yields `(path, type, contents)` for `value` and all that it holds.

    The contents of an object that was met before are the path where it was, so two lists agree
    only if the same objects are shared.
    """
    kind = type(value).__name__
    if isinstance(value, EXACT):
        yield path, kind, value
    elif isinstance(value, float | complex | np.generic):
        yield path, kind, np.asarray(value)
    elif isinstance(value, OPAQUE):
        yield path, "code", None
    elif id(value) in seen and not isinstance(value, tuple):
        yield path, kind, f"the object at {seen[id(value)][0]}"
    else:
        seen[id(value)] = path, value
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
        yield path, kind, np.asarray(value) if is_numeric else None
        for key, part in () if is_numeric else parts(value):
            yield from leaves(part, f"{path}.{key}", seen)


def parts(value):
    match value:
        case dict():
            return value.items()
        case list() | tuple() | collections.deque():
            return enumerate(value)
        case np.ndarray() if value.dtype.names:
            return [(name, value[name]) for name in value.dtype.names]
        case np.ndarray():
            return enumerate(value.tolist())
        case np.random.RandomState():
            return value.get_state(legacy=False).items()
        case np.random.Generator():
            return value.bit_generator.state.items()
        case types.MethodType():
            return [("self", value.__self__)]
        case partial():
            return [("func", value.func), ("args", value.args), ("keywords", value.keywords)]
    if hasattr(value, "to_numpy"):
        return [("values", value.to_numpy())]
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    return {**getattr(value, "__dict__", {}), **{s: getattr(value, s, None) for s in slots}}.items()


def world(call, result, module, output):
    """The leaves of a call's object, arguments and result, its module's arrays and the streams."""
    everything = {
        "call": call,
        "result": result,
        "globals": {key: item for key, item in vars(module).items() if type(item) is np.ndarray},
        "np.random": np.random.get_state(legacy=False),
        "random": hash(random.getstate()[1]),
        "output": output,
    }
    seen = {}
    return [leaf for name, value in everything.items() for leaf in leaves(value, name, seen)]


def copied(found, earlier):
    """`found` with its arrays copied, except those that `earlier` has, such as large weights."""
    known = {path: old for path, _, old in earlier if isinstance(old, np.ndarray)}

    def keep(path, value):
        if not isinstance(value, np.ndarray):
            return value
        old = known.get(path)
        is_same = old is not None and old.dtype == value.dtype and np.array_equal(old, value)
        return old if is_same else value.copy()

    return [(path, kind, keep(path, value)) for path, kind, value in found]


def difference(expected, actual, single=False):
    """The first way in which two lists of leaves differ, or None."""
    for (path, kind, wanted), (other_path, other_kind, got) in zip(expected, actual, strict=False):
        if (path, kind) != (other_path, other_kind):
            return f"expected {path}: {kind}, found {other_path}: {other_kind}"
        if isinstance(wanted, np.ndarray) and isinstance(got, np.ndarray):
            if fault := array_difference(wanted, got, single):
                return f"{path} {fault}"
        elif type(wanted) is not type(got) or wanted != got:
            return f"{path} is {got!r:.80}, not {wanted!r:.80}"
    if len(expected) != len(actual):
        return f"there are {len(actual)} values, not {len(expected)}"
    return None


def array_difference(wanted, got, single):
    if (wanted.dtype, wanted.shape) != (got.dtype, got.shape):
        return f"is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    if np.array_equal(wanted, got):
        return None
    if wanted.dtype.kind not in "fc":
        return f"differs in {np.count_nonzero(wanted != got)} elements"
    finite = np.isfinite(wanted)
    if not np.array_equal(wanted[~finite], got[~finite], equal_nan=True):
        return "differs in what is not finite"
    tolerance = TOLERANCES["single" if single or np.finfo(got.dtype).bits < 64 else "double"]
    error = np.abs(wanted[finite] - got[finite]).max(initial=0)
    scale = np.abs(wanted[finite]).max(initial=0)
    return None if error <= tolerance * scale else f"is off by {error:.2g} in {scale:.2g}"
