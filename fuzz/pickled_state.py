"""Damages the recipe of a stored object. Loading must work, or raise an ordinary exception."""

import contextlib
import pickle
import sys
from pathlib import Path

import atheris
from anyshape import _pickle

STORED = Path(__file__).parents[1] / "tests" / "release" / "pickles" / "format-1.pickle"
REDUCED = [
    value.__reduce_ex__(4)
    for value in pickle.loads(STORED.read_bytes()).values()
    if not isinstance(value, type)
]
RECIPES = [recipe for recipe in REDUCED if recipe[0] is _pickle.load]


@atheris.instrument_func
def damaged(value, source):
    if type(value) in (tuple, list) and value and source.ConsumeIntInRange(0, 7):
        items, position = list(value), source.ConsumeIntInRange(0, len(value) - 1)
        items[position] = damaged(items[position], source)
        return type(value)(items)
    choices = [
        lambda: source.ConsumeInt(source.ConsumeIntInRange(1, 9)),
        lambda: source.ConsumeUnicode(12),
        lambda: source.PickValueInList([None, True, (), [], 0.5, -(2**63), 2**63 - 1]),
        # Thousands of stacked decorators are slow to put back, but no fault.
        lambda: value[:2] * 70 if type(value) in (tuple, list, str) else [value],
        lambda: value[::-1] if type(value) in (tuple, list, str) else (value,),
        lambda: source.PickValueInList(RECIPES)[1],
    ]
    return source.PickValueInList(choices)()


@atheris.instrument_func
def load_damaged(data):
    source = atheris.FuzzedDataProvider(data)
    load, recipe, *_ = source.PickValueInList(RECIPES)
    for _ in range(source.ConsumeIntInRange(1, 3)):
        recipe = damaged(recipe, source)
    # A panic is no `Exception`.
    with contextlib.suppress(Exception):
        loaded = load(*recipe)
        repr(loaded), pickle.dumps(loaded), hash(loaded)


if __name__ == "__main__":
    atheris.Setup(sys.argv, load_damaged)
    atheris.Fuzz()
