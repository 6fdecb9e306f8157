"""What has been released stays: each public name and parameter, and each stored pickle."""

import gc
import inspect
import pickle
from pathlib import Path

import anyshape
import numpy as np
import pytest
from stored import FOLDER, objects

SURFACE = Path(__file__).parent / "surface.txt"


def described(name, value):
    """`name`, with the parameters of a function."""
    if not inspect.isroutine(value):
        return name
    signature = inspect.signature(value)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def vector(x: anyshape.Float64[np.ndarray, "3"]): ...


def surface():
    compiled = anyshape.jit(np.sin)
    public = {name: getattr(anyshape, name) for name in anyshape.__all__}
    for name, value in {
        **public,
        "jit()": type(compiled),
        "stats()": type(compiled.stats()),
        "verify()": type(anyshape.verify(vector)),
    }.items():
        yield described(name, value)
        classes = getattr(value, "__mro__", ())
        ours = [kind for kind in classes if kind.__module__.startswith("anyshape")]
        members = {key for kind in ours for key in (*vars(kind), *inspect.get_annotations(kind))}
        for member in sorted(key for key in members if not key.startswith("_")):
            yield described(f"{name}.{member}", getattr(value, member, None))


def test_the_public_surface_is_the_pinned_one():
    """To add to it, run this file as a script. A line may grow a parameter, but never go."""
    assert list(surface()) == SURFACE.read_text().splitlines()


def test_nothing_else_in_the_package_looks_public():
    assert {name for name in vars(anyshape) if not name.startswith("_")} <= set(anyshape.__all__)


@pytest.mark.parametrize("version", range(1, anyshape._pickle.VERSION + 1))
def test_stored_objects_open_whole(version):
    stored, fresh = pickle.loads((FOLDER / f"format-{version}.pickle").read_bytes()), objects()
    for name, value in stored.items():
        assert (type(value), repr(value)) == (type(fresh[name]), repr(fresh[name]))
    assert stored["strided type"] == fresh["strided type"]
    assert stored["trace state"].next_sym_size() is None
    assert stored["compiled"](np.zeros(1)) == 0
    assert stored["gradient"](np.ones(2))[1].tolist() == [1, 1]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_damaged_gradient_raises_and_leaves_nothing_half_made():
    load, (version, kind, name, (function, [(layer, _)])) = anyshape.grad(np.sum).__reduce__()
    with pytest.raises(TypeError, match="unhashable"):
        load(version, kind, name, (function, [(layer, ("grad", [0], False))]))
    gc.collect()


if __name__ == "__main__":
    SURFACE.write_text("\n".join(surface()) + "\n")
