"""What has been released stays: each public name and parameter, and each stored pickle."""

import gc
import inspect
import io
import operator
import pickle
from pathlib import Path

import anyshape
import cloudpickle
import jaxtyping
import numpy as np
import pytest
from stored import FOLDER, objects, references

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


def names_in(data):
    """Our functions and classes that a pickle names, each with its module."""
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return {(module, name) for module, name in found if module.startswith("anyshape")}


STORED = {"format-1.pickle": objects, "format-1-references.pickle": references}


def test_stored_references_open_as_what_they_were():
    stored, fresh = pickle.loads((FOLDER / "format-1-references.pickle").read_bytes()), references()
    assert {name: repr(value) for name, value in stored.items()} == {
        name: repr(value) for name, value in fresh.items()
    }
    assert stored["stats"] == fresh["stats"] and stored["proof"] == fresh["proof"]
    assert stored["errors"][2].counterexample.args[0].tolist() == [1, 1]
    assert stored["decorator"](lambda x, n: x * n)(np.ones(1), 2) == 2


@pytest.mark.parametrize("file", STORED)
def test_new_pickles_name_what_stored_ones_do(file):
    """So a worker that has the first release can open them."""
    assert names_in(pickle.dumps(STORED[file]())) == names_in((FOLDER / file).read_bytes())


def test_each_module_that_a_pickle_names_can_be_the_first_import(run_python):
    modules = {module for file in STORED for module, _ in names_in((FOLDER / file).read_bytes())}
    assert {"anyshape._jit", "anyshape._verify.proof"} < modules
    for module in sorted(modules):
        run_python(f"import {module}; {module}.__name__")


def test_cloudpickle_names_no_module_that_is_newer_than_the_first_release():
    @anyshape.jit
    @anyshape.checked
    def work(x: "anyshape.Float[np.ndarray, 'n']", y: jaxtyping.Float32[np.ndarray, "n"]):
        return x + y

    released = {module for file in STORED for module, _ in names_in((FOLDER / file).read_bytes())}
    data = cloudpickle.dumps([work, anyshape.grad(work), anyshape.grad(work).__wrapped__])
    assert {module for module, _ in names_in(data)} <= released


def test_classes_print_with_the_modules_that_they_were_released_in():
    values = [anyshape.jit(np.sin), anyshape.grad(np.sum), anyshape.checked(vector)]
    values += [values[0].stats(), anyshape.verify(vector), anyshape.Float]
    assert [repr(type(value)) for value in values] == [
        "<class 'anyshape._jit.CompiledFunction'>",
        "<class 'anyshape._grad.function.GradientFunction'>",
        "<class 'anyshape._contracts.checked.CheckedFunction'>",
        "<class 'anyshape._jit.Stats'>",
        "<class 'anyshape._verify.proof.Proof'>",
        "<class 'anyshape._contracts.annotations.Family'>",
    ]
    classes = filter(inspect.isclass, (getattr(anyshape, name) for name in anyshape.__all__))
    assert {kind.__module__ for kind in classes} == {"anyshape"}


@pytest.mark.parametrize("path", ["kron", "linalg.matrix_power"])
def test_a_function_with_no_rule_for_names_is_called_by_its_public_name(path):
    function, x = operator.attrgetter(path)(np), anyshape.named(np.eye(2), "a b")
    with pytest.raises(TypeError, match=f"^`{path}` has no rule for the names of dimensions"):
        function(*[x] * len(inspect.signature(function).parameters))


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_damaged_gradient_raises_and_leaves_nothing_half_made():
    load, (version, kind, name, (function, [(layer, _)])) = anyshape.grad(np.sum).__reduce__()
    with pytest.raises(TypeError, match="unhashable"):
        load(version, kind, name, (function, [(layer, ("grad", [0], False))]))
    gc.collect()


if __name__ == "__main__":
    SURFACE.write_text("\n".join(surface()) + "\n")
