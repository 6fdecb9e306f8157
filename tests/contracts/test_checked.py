"""What `checked` accepts and refuses."""

import asyncio
import functools
import gc
import inspect
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, Literal, Optional, TypeVar

import anyshape
import numpy as np
import numpy.typing as npt
import programs
import pytest
from anyshape import ContractError, Float, Float32, Int, Shaped, checked

Array = np.ndarray
Vector = Float[Array, "n"]
Tree = Vector | list["Tree"] | dict[str, "Tree"]


def z(*shape, dtype=float):
    return np.zeros(shape, dtype)


def accepts(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except ContractError:
        return False
    return True


def taking(*shapes):
    def function(a=None, b=None, c=None): ...

    function.__annotations__ = {n: Float[Array, s] for n, s in zip("abc", shapes, strict=False)}
    return checked(function)


@pytest.mark.parametrize(
    ("shapes", "good", "bad"),
    [
        (["batch 3"], [(5, 3)], [(5, 4)]),
        (["n n"], [(0, 0)], [(2, 3)]),
        ([""], [()], [(1,)]),
        (["_ _n _n"], [(1, 2, 3)], [(1, 2)]),
        (["rows=4 cols=n", "n"], [(4, 2), (2,)], [(4, 2), (4,)]),
        (["... c", "... c"], [(3,), (7, 8, 3)], [(3,), (3, 7)]),
        (["*b n", "*b"], [(2, 3, 4), (2, 3)], [(2, 3, 4), (3,)]),
        (["#n", "#n", "#n"], [(1,), (4,), (1,)], [(1,), (4,), (5,)]),
        (["#n", "n"], [(1,), (4,)], [(4,), (1,)]),
        (["*#b", "*#b", "*b"], [(2, 1), (3,), (2, 3)], [(2, 1), (3,), (3,)]),
        (["n", "n+1 2*n"], [(3,), (4, 6)], [(3,), (4, 5)]),
        (["n+1", "n"], [(4,), (3,)], [(3,), (3,)]),
        (["n m", "min(n,m) n//m"], [(7, 2), (2, 3)], [(7, 0), (0, 0)]),
    ],
)
def test_the_notation(shapes, good, bad):
    function = taking(*shapes)
    assert accepts(function, *map(np.zeros, good))
    assert not accepts(function, *map(np.zeros, bad))


@pytest.mark.parametrize(
    ("name", "codes"),
    {
        "Shaped": "?bhlBHLefdgFDGUOM",
        "Num": "bhlBHLefdgFDG",
        "Real": "bhlBHLefdg",
        "Inexact": "efdgFDG",
        "Integer": "bhlBHL",
        "Bool": "?",
        "Int": "bhl",
        "UInt": "BHL",
        "Float": "efdg",
        "Complex": "FDG",
        "Float16": "e",
        "UInt8": "B",
        "Int16": "h",
        "Complex64": "F",
    }.items(),
)
def test_the_families_of_dtypes(name, codes):
    annotation = getattr(anyshape, name)[Array, "..."]
    found = [code for code in "?bhlBHLefdgFDGUOM" if isinstance(z(2, dtype=code), annotation)]
    assert "".join(found) == codes


def test_an_array_is_anything_with_a_shape_and_a_dtype():
    tensor = SimpleNamespace(shape=(2, 3), dtype="library.bfloat16")
    assert isinstance(tensor, Float[Any, "2 n"])
    assert isinstance(tensor, anyshape.BFloat16[SimpleNamespace | Array, "2 n"])
    assert not isinstance(tensor, Float[Array, "2 n"])
    assert not isinstance(tensor, Int[Any, "2 n"])
    for other in (Array, [1.0], None, SimpleNamespace(shape=(None,), dtype="float32")):
        assert not isinstance(other, Shaped[Any, "..."])
    for array in (z(2, dtype=">f4"), np.ma.zeros(2, "f4")):
        assert isinstance(array, Float32[npt.NDArray[np.float32], "2"])


def test_scalars():
    assert isinstance(z(3).sum(), Float[Array, ""])
    assert not isinstance(1.0, Float[Array, ""])
    assert isinstance(1.0, Float[Array | float, "..."])
    assert not isinstance(1.0, Float[Array | float, "n"])
    assert isinstance(1, Int[npt.ArrayLike, ""])
    assert not isinstance(1, Float[npt.ArrayLike, ""])


def test_annotations_nest_and_take_type_variables():
    batch = Shaped[Float32[TypeVar("T", bound=Array), "h w"], "batch"]
    assert isinstance(z(1, 2, 3, dtype="f4"), batch)
    assert not isinstance(z(1, 2, 3), batch)
    assert not isinstance(z(2, 3, dtype="f4"), batch)


def test_the_result_is_checked_and_returned_as_it_is():
    @checked
    def function(x: Vector, result) -> Float[Array, "n k k"]:
        return result

    result = z(2, 3, 3)
    assert function(z(2), result) is result
    assert not accepts(function, z(3), result)
    assert not accepts(function, z(2), z(2, 3, 4))


def test_the_body_does_not_run_on_bad_arguments():
    @checked
    def function(x: Vector):
        pytest.fail("it ran")

    assert not accepts(function, z(2, 2))


def test_every_kind_of_parameter():
    @checked
    def function(a: Vector, /, b: Vector = None, *rest: Vector, c: Vector, **more: Vector): ...

    v, w = z(2), z(3)
    assert accepts(function, v, c=v)
    assert accepts(function, v, v, v, v, c=v, a=v)
    assert not accepts(function, v, c=v, b=w)
    assert not accepts(function, v, v, v, w, c=v)
    assert not accepts(function, v, c=w)
    assert not accepts(function, v, c=v, a=w)
    with pytest.raises(TypeError, match="missing 1 required keyword-only"):
        function(v)


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Optional[Vector], None, z(3)),  # noqa: UP045
        (Vector | None, z(2), "text"),
        (Vector | float, 1, None),
        (Vector | Literal["auto"], "auto", 3),
        (Float[Array, "m 5"] | Float[Array, "n m"], z(2, 4), z(3, 4)),
        (tuple[Vector, int], (z(2), "unchecked"), (z(2),)),
        (tuple[Vector, ...], (z(2), z(2)), (z(2), z(3))),
        (tuple[Vector, Vector | None] | None, (z(2), None), [z(2), None]),
        (list[Vector], [], [z(2), z(3)]),
        (Sequence[tuple[Vector]], [(z(2),)], [(z(3),)]),
        (Mapping[str, Vector], {"a": z(2)}, {"a": z(3)}),
        (Annotated[Vector, "metres"], z(2), z(3)),
        (Tree, [z(2), {"a": [z(2)]}], [z(2), {"a": [z(3)]}]),
        (list["Vector"], [z(2)], [z(3)]),
    ],
)
def test_unions_and_containers(annotation, good, bad):
    @checked
    def function(x: Vector, y: annotation): ...

    assert accepts(function, z(2), good)
    assert not accepts(function, z(2), bad)


def test_a_member_of_a_union_that_fails_binds_nothing():
    @checked
    def function(x: Float[Array, "n 5"] | Float[Array, "_ n"], y: Vector): ...

    assert accepts(function, z(2, 3), z(3))
    assert not accepts(function, z(2, 3), z(2))


def test_arguments_in_shapes():
    @dataclass
    class Layer:
        width: int

        @checked
        def __call__(self, x: Float[Array, "{self.width} {k}+1"], k=2): ...

    assert accepts(Layer(4), z(4, 3))
    assert accepts(Layer(4), z(4, 6), k=np.int64(5))
    assert not accepts(Layer(5), z(4, 3))
    with pytest.raises(ContractError, match=r"`\{k\}` in a shape must be an integer, and is 2.5"):
        Layer(4)(z(4, 3), 2.5)


def test_methods_properties_and_dataclasses():
    @checked
    @dataclass
    class Pair:
        x: Vector
        y: Vector

        @checked
        @classmethod
        def outer(cls, x: Vector): ...

        @classmethod
        @checked
        def inner(cls, x: Vector): ...

        @checked
        @staticmethod
        def static(x: Vector): ...

        @checked
        @property
        def point(self) -> Float[Array, "2"]:
            return self.x

    assert not accepts(Pair, z(2), y=z(3))
    assert Pair(z(2), z(2)).point.shape == (2,)
    assert not accepts(lambda: Pair(z(3), z(3)).point)
    for method in (Pair.outer, Pair.inner, Pair.static, Pair(z(2), z(2)).static):
        assert accepts(method, z(2))
        assert not accepts(method, z(2, 2))


def test_quoted_annotations_see_local_and_later_names():
    Matrix = Float[Array, "n n"]

    class Model:
        @checked
        def step(self, a: "Matrix", b: "Later", c: "Float[absent.Tensor, 'n']", d: "Absent"): ...

    assert accepts(Model().step, z(2, 2), z(2), z(2), 0)
    for args in ((z(2, 3), z(2), z(2)), (z(2, 2), z(3), z(2)), (z(2, 2), z(2), z(3))):
        assert not accepts(Model().step, *args, 0)


Later = Vector


@pytest.mark.parametrize(
    "text", ["the step size", "a + b", "tuple[*Ts]", "Annotated[int, Field(gt=0)]", "int[3]", ""]
)
def test_other_annotations_may_be_anything(text):
    @checked
    def function(x: Vector, other: text): ...

    assert accepts(function, z(2), None)
    assert not accepts(function, z(2, 2), None)


def test_postponed_annotations():
    source = """from __future__ import annotations
@checked
def function(x: Row, y: Float[np.ndarray, "n"] | None) -> Row:
    return x
Row = Float[np.ndarray, "1 n"]"""
    exec(source, scope := {"checked": checked, "Float": Float, "np": np})
    assert accepts(scope["function"], z(1, 2), z(2))
    assert not accepts(scope["function"], z(1, 2), z(3))


def test_partials_and_coroutines():
    async def function(x: Vector, y: Vector) -> Vector:
        return x

    assert asyncio.run(checked(function)(z(2), z(2))).shape == (2,)
    assert not accepts(checked(functools.partial(function, z(2))), z(2, 2))


def test_calls_share_no_sizes():
    barrier, passed = threading.Barrier(4), []

    @checked
    def function(x: Vector, depth) -> Vector:
        barrier.wait(10)
        if depth:
            function(z(len(x) + 1), depth - 1)
        return x

    def run(n):
        passed.append(accepts(function, z(n), 3))

    threads = [threading.Thread(target=run, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert passed == [True] * 4


def test_it_looks_like_the_function_and_pickles():
    function = programs.attention
    assert function.__name__ == "attention"
    assert list(inspect.signature(function).parameters) == ["q", "k", "v", "mask"]
    assert pickle.loads(pickle.dumps(function)) is function
    assert not accepts(pickle.loads(pickle.dumps(checked(programs.distances))), z(1, 2), z(1, 3))
    assert pickle.loads(pickle.dumps(Vector)) is Float[Array, "n"]


def test_a_function_of_a_script_goes_to_another_process_by_value():
    script = """if True:
    import cloudpickle, sys, numpy as np
    from anyshape import Float, checked
    Row = Float[np.ndarray, "n"]
    @checked
    def add(x: Row, y: "Float[np.ndarray, 'n']"):
        return x + y
    sys.stdout.buffer.write(cloudpickle.dumps(add))"""
    add = pickle.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert accepts(add, z(2), z(2))
    assert not accepts(add, z(2), z(1))


def test_a_cycle_through_it_is_collected():
    def make():
        @checked
        def function(x: Vector):
            return function

        return weakref.ref(function)

    reference = make()
    gc.collect()
    assert reference() is None


def test_a_type_checker_sees_the_array(tmp_path):
    pytest.importorskip("mypy")
    program = """from anyshape import Float, checked
class Array: ...
@checked
def function(x: Float[Array, "n 3"]) -> Float[Array, "n"]:
    return x
reveal_type(function)"""
    options = ["--no-site-packages", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    found = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "--config-file=", "-c", program],
        env={"MYPYPATH": anyshape.__path__[0] + "/.."},
        capture_output=True,
        text=True,
    )
    assert "def (x: __main__.Array) -> __main__.Array" in found.stdout


@pytest.mark.parametrize(
    ("annotation", "wrap"),
    [
        ("Sequence[Float[np.ndarray, 'n']]", lambda x: [x]),
        ("Optional[Float[np.ndarray, 'n']]", lambda x: x),
        ("Mapping[str, Float[np.ndarray, 'n']]", lambda x: {"a": x}),
        ("Annotated[Float[np.ndarray, 'n'], 'metres']", lambda x: x),
    ],
)
def test_a_container_that_only_type_checkers_import_is_still_checked(annotation, wrap):
    function = checked(_annotated(annotation))
    function(wrap(np.ones(2)))
    with pytest.raises(ContractError, match="its rank is 2"):
        function(wrap(np.ones((2, 2))))


@pytest.mark.parametrize("family", ["Flaot", "jt.Float"])
def test_a_family_that_is_not_defined_is_an_error(family):
    with pytest.raises(NameError, match="its family is not defined"):
        checked(_annotated(f"{family}[np.ndarray, 'n']"))(np.ones(2))


def _annotated(text):
    """A function with a quoted annotation, in a module that imports only NumPy and `Float`."""
    function = eval("lambda x: None", {"np": np, "Float": Float})
    function.__annotations__ = {"x": text}
    return function
