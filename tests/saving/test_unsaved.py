"""What cannot be saved says why, and a file that is not whole says how."""

import dataclasses
import errno
import json
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anyshape import Graph, GraphExecutor, TraceError, custom_vjp, grad, trace
from hypothesis import given, settings
from hypothesis import strategies as st

X = np.arange(3.0)
HISTORY, BUFFER, WIDE, RNG = [], np.zeros(3), np.ones((4, 6))[:, :3], np.random.default_rng(0)


class Counter:
    calls = 0

    def step(self, x):
        self.calls += 1
        return x


@dataclasses.dataclass
class Layer:
    act: object = lambda x: x


class Negative(Exception):
    pass


def strict(x):
    if (x < 0).any():
        raise Negative("no")
    return x


def wordy(x):
    if (x < 0).any():
        raise ValueError(f"{x.min()} is negative")
    return x


@custom_vjp
def foreign(x):
    return np.fromiter(map(float, x.tobytes()[:3]), float)


foreign.defvjp(lambda x: (foreign(x), None), lambda _, g: (g,))

REFUSED = {
    r"changes `self.calls`\n.*in step\n.*self.calls \+= 1": (Counter().step, X),
    r"changes `HISTORY`\n.*test_unsaved.py": (lambda x: HISTORY.append(x), X),
    r"changes `p\['a'\]`|changes `p`": (lambda p: p.update(a=1), {}),
    r"writes to `BUFFER`, which is no argument": (lambda x: np.add(x, 1, out=BUFFER), X),
    r"calls `numpy.random.Generator.normal`.*\n.*test_unsaved.py": (lambda: RNG.normal(size=3),),
    r"calls `builtins.print`": (lambda x: print(x), X),
    r"the live `Negative`.*\n.*in strict": (strict, X),
    r"message is computed": (wordy, X),
    r"`f` is code.*\n.*functools.partial": (lambda f, x: f(x), lambda x: x, X),
    r"`layer.act` is code": (lambda layer: layer.act(X), Layer()),
    r"`x` were one object": (lambda x: x + BUFFER, BUFFER),
    r"reads `s.*` in a way": (lambda s: s.to_numpy() * 2, pd.Series(X)),
    r"returns `RNG`, which is a live object": (lambda: RNG,),
    r"only Python code can make": (lambda x: f"{x.sum()}", X),
    r"holds an int of more than 64 bits": (lambda: 2**70,),
    r"calls Python code|uses the live": (grad(lambda x: foreign(x).sum()), X),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_graph_that_needs_a_live_object_says_why(words, tmp_path):
    graph = trace(*REFUSED[words])
    (tmp_path / "f").write_text("kept")
    with pytest.raises(TraceError, match=words):
        graph.save(tmp_path / "f")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_function_that_has_changed_is_not_saved(tmp_path):
    def scaled(x):
        return x * scale

    scale = 2.0
    graph = trace(scaled, X)
    scale = "two"
    with pytest.raises(TraceError, match=r"has changed.*`scale` is a float, and it is 'two'"):
        graph.save(tmp_path / "f")


# Writing


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_save_that_fails_leaves_the_old_file(step, tmp_path, monkeypatch):
    def fail(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "f").write_text("kept")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match=r"No space left on device: '.*f'"):
        trace(np.exp, X).save(tmp_path / "f")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_save_keeps_a_link_and_a_mode(tmp_path):
    (target := tmp_path / "real").touch(0o600)
    (link := tmp_path / "modèle 1.anyshape").symlink_to(target)
    trace(np.exp, X).save(str(link))
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert GraphExecutor(Graph.load(link))(X).tolist() == pytest.approx(np.exp(X))


def test_bad_paths_are_named(tmp_path):
    graph = trace(np.exp, X)
    os.mkfifo(tmp_path / "pipe")
    for act in (graph.save, Graph.load):
        with pytest.raises(FileNotFoundError, match=r"absent.f'$"):
            act(tmp_path / "absent" / "f")
        for folder in (tmp_path, f"{tmp_path}/new/"):
            with pytest.raises(IsADirectoryError):
                act(folder)
        with pytest.raises(OSError, match="Not a regular file"):
            act(tmp_path / "pipe")
        with pytest.raises(TypeError, match="PathLike"):
            act(3)


def test_a_file_does_not_tell_where_its_source_was(tmp_path):
    trace(lambda x: x + 1, X).save(tmp_path / "f")
    content = (tmp_path / "f").read_bytes()
    assert b"test_unsaved.py" in content and os.path.dirname(__file__).encode() not in content


# Reading


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "f"
    trace(lambda p, k: {"a": np.sort(p["x"] + BUFFER) * k}, {"x": X}, 2.0).save(path)
    return path.read_bytes()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("damaged") / "model"

    def load(content):
        path.write_bytes(content)
        return Graph.load(path)

    return load


def parts_of(content):
    (length,) = struct.unpack_from("<Q", content, 16)
    return json.loads(content[32 : 32 + length]), content[32 + length :]


def file_of(manifest, data):
    """This follows docs/graph-format.md, and shares no code with the product."""
    text = json.dumps(manifest).encode()
    return (
        struct.pack("<8sIIQQ", b"anyshape", 1, zlib.crc32(text + data), len(text), len(data))
        + text
        + data
    )


def test_the_format_is_as_documented(content, load):
    run = GraphExecutor(load(file_of(*parts_of(content))))
    assert run({"x": -X}, 3.0)["a"].tolist() == [-6, -3, 0]


def test_the_documented_manifest_runs(load):
    page = (Path(__file__).parents[2] / "docs" / "graph-format.md").read_text()
    manifest = json.loads(page.split("```json")[1].split("```")[0])
    product, nothing = GraphExecutor(load(file_of(manifest, b"")))(X, {"w": 3.0})
    assert (product.tolist(), nothing) == ([0, 6, 12], None)


def test_every_truncation_and_every_changed_byte_is_refused(content, load):
    for at in range(len(content)):
        with pytest.raises(ValueError, match=r"the file '.*model' is truncated"):
            load(content[:at])
        with pytest.raises(ValueError, match=r"the file '.*model' (is|has) "):
            load(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: b"\x93NUMPY" + x, "is not a saved graph"),
        (lambda x: x + b"\n", "is damaged: 1 bytes follow its end"),
        (lambda x: x[:-1] + b"\xff", "is damaged: its checksum is wrong"),
        (lambda x: x[:8] + struct.pack("<I", 2), "has format 2, .* format 1: upgrade anyshape"),
        (lambda x: x[:16] + struct.pack("<Q", 2**63) + x[24:], "is too large: its graph takes"),
        (lambda x: x[:24] + struct.pack("<Q", 2**40) + x[32:], "is too large: its data takes"),
    ],
)
def test_the_error_says_what_is_wrong(change, words, content, load):
    with pytest.raises(ValueError, match=words):
        load(change(content))


def test_a_huge_file_is_refused_by_its_header(content, tmp_path):
    with open(tmp_path / "f", "wb") as file:
        file.write(content)
        file.truncate(2**40)
    with pytest.raises(ValueError, match="bytes follow its end"):
        Graph.load(tmp_path / "f")


FORBIDDEN = """os.system builtins.eval builtins.exec builtins.open builtins.getattr builtins.print
    numpy.load numpy.save numpy.fromfile numpy.memmap numpy.ndarray numpy.frombuffer numpy.vectorize
    numpy.lib.stride_tricks.as_strided numpy.sort.__globals__ numpy.testing.runstring this.s
    scipy.io.loadmat scipy.special.seterr anyshape.follow_recipe builtins.SystemExit"""


@pytest.mark.parametrize("name", FORBIDDEN.split())
def test_only_our_records_give_a_name_its_meaning(name, content, load):
    manifest, data = parts_of(content)
    for new in (f"{name}(", f"numpy.sort(class({name}), "):
        edited = manifest | {"graph": manifest["graph"].replace("numpy.sort(", new)}
        with pytest.raises(ValueError, match=f"uses `{name}`, which is none of the functions"):
            load(file_of(edited, data))
        with pytest.raises(ValueError, match=f"the graph uses `{name}`"):
            Graph.parse(edited["graph"])


@pytest.mark.parametrize(
    "call",
    [
        "anyshape.int_result(\"eval\", \"open(PATH, 'w').write('x')\")",
        'anyshape.checked_on_list("savetxt", 0, (), "float", 0, %x)',
        'anyshape.whole_method("norm", "__init__")',
        'anyshape.standard_method("test", "pdf", %x)',
        'anyshape.real_matrix_function("test", %x)',
        'anyshape.responses("test", 1, [1.0], 0)',
        'builtins.setattr(class(numpy.exceptions.AxisError), "real", 1)',
    ],
)
def test_no_function_of_ours_calls_what_a_string_names(call, tmp_path):
    call = call.replace("PATH", repr(str(tmp_path / "made")))
    graph = Graph.parse(f"graph(%x: float64[n]) {{\n %y: int64[] = call {call}\n return %y\n}}")
    with pytest.raises((KeyError, ValueError, TypeError), match=r"'\w+'$|no method|cannot set"):
        GraphExecutor(graph)(X)
    assert not any(tmp_path.iterdir())


def constant(value):
    return {"kind": "constant", "of": [], "value": value}


@pytest.mark.parametrize("kind", ["either", "instance", "named_tuple"])
def test_a_part_calls_only_a_class_that_holds_data(kind, content, load):
    manifest, data = parts_of(content)
    sources = [*map(constant, [{"name": "numpy.memmap"}, {"str": "file"}, {"bool": True}])]
    for first in (sources[0], {"kind": "read", "of": [0]}):
        result = [first, *sources[1:], {"kind": kind, "of": [0, 1, 2][: 2 + (kind == "either")]}]
        with pytest.raises(ValueError, match="has the wrong class"):
            load(file_of(manifest | {"result": result}, data))


def test_attributes_are_read_only_of_plain_objects(content, load):
    manifest, data = parts_of(content)
    reads = manifest["reads"]
    (array,) = (at for at, read in enumerate(reads) if read["label"] == "p['x']")
    reads.append(
        {"label": "", "get": "attribute", "of": array, "key": {"str": "ctypes"}, "checks": {}}
    )
    with pytest.raises(ValueError, match="has the wrong key"):
        load(file_of(manifest, data))
    reads[array]["checks"]["class"] = "ndarray"
    with pytest.raises(TypeError, match="is 'ndarray', and it is 'ndarray, "):
        GraphExecutor(load(file_of(manifest, data)))({"x": X}, 2.0)


def test_errors_quote_no_file_that_happens_to_have_the_name(content, load, tmp_path):
    (other := tmp_path / "other.py").write_text("unrelated\n" * 999)
    manifest, data = parts_of(content)
    edited = manifest | {"graph": manifest["graph"].replace("test_unsaved.py", str(other))}
    with pytest.raises(ValueError, match=r"other\.py>:\d+ in <lambda>$"):
        GraphExecutor(load(file_of(edited, data)))({"x": np.ones(5)}, 2.0)


def test_huge_strides_do_not_wrap_around():
    call = f"call anyshape.copy_strided(%x, (5,), ({2**62},), ())"
    graph = Graph.parse(
        f"\ufeffgraph(%x: float64[n]) {{\r\n%y: float64[5] = {call}\r\nreturn %y\r\n}}"
    )
    with pytest.raises(ValueError, match="reaches outside"):
        GraphExecutor(graph)(X)


def test_text_with_an_effect_is_refused():
    with pytest.raises(ValueError, match=r"live objects that `numpy\.random\.Generator\.normal`"):
        Graph.parse(str(trace(lambda: RNG.normal(size=3))))
    with pytest.raises(TypeError, match="takes a string"):
        Graph.parse(b"graph() {")


WORDS = "argument stored item entry attribute type number array buffer read tuple dict choice"
ATOMS = st.none() | st.booleans() | st.integers(-2, 9) | st.sampled_from([2**63, *WORDS.split()])
TAGS = st.sampled_from(["name", "int", "str", "tuple", "range", "names", "tuple_class", "input"])
JSON = st.recursive(ATOMS, lambda x: st.lists(x, max_size=3) | st.dictionaries(TAGS, x, max_size=1))


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.data())
def test_a_manifest_that_is_wrong_gives_an_ordinary_error(content, load, source):
    manifest, data = parts_of(content)
    place = manifest[source.draw(st.sampled_from(["reads", "result", "parameters"]))]
    while True:
        key = source.draw(st.sampled_from([*place] if type(place) is dict else range(len(place))))
        if not (type(place[key]) in (list, dict) and place[key] and source.draw(st.integers(0, 3))):
            break
        place = place[key]
    place[key] = source.draw(JSON)
    try:
        graph = load(file_of(manifest, data))
    except ValueError as error:
        assert "is damaged" in str(error)
        return
    try:
        GraphExecutor(graph)({"x": X}, 2.0)
    except BaseException as error:
        # A panic is no `Exception`.
        assert isinstance(error, Exception)


WRONG_GRAPHS = [
    "%y: float64[n*1000000] = %x[i0]",
    "%y: float64[n] = %x[1 + -1*i0]",
    "%y: float64[] = %x[n]",
    "%c: float64[n] = cast %x\n %y: float64[n] = update %c[n*1000000] with 1.0",
]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("lines", WRONG_GRAPHS)
def test_a_graph_that_is_written_wrongly_stays_inside_its_arrays(lines, optimize):
    graph = Graph.parse(f"graph(%x: float64[n]) {{\n {lines}\n return %y\n}}")
    with pytest.raises(RuntimeError, match="reaches outside an array"):
        GraphExecutor(graph, optimize=optimize)(X)


@pytest.mark.parametrize("line", ["complex64[] = number (n)", "bfloat16[n] = empty.C"])
def test_a_value_of_the_wrong_dtype_does_not_parse(line):
    with pytest.raises(ValueError, match=r"line 2.*dtype"):
        Graph.parse(f"graph(%x: float64[n]) {{\n %y: {line}\n return %y\n}}")
