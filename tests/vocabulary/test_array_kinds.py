"""Memmaps, structured arrays, pandas' tables and overlapping arguments agree with plain Python."""

import copy
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import trials
from anyshape import TraceError, grad, jit
from anyshape._ops.kinds.frames import CONVERTING
from example_lines import EXAMPLES
from trials import Trial, check


def function_of(line, parameters):
    *steps, last = line.split("; ")
    scope = {"np": np, "pd": pd, "copy": copy}
    exec(f"def line({parameters}):\n " + "\n ".join([*steps, f"return {last}"]), scope)
    return scope["line"]


def plain_arrays(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in plain_arrays(item)]
    is_array = isinstance(value, np.ndarray | np.void | pd.Series | pd.DataFrame)
    return [np.asarray(value)] if is_array else []


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, pd.Series | pd.DataFrame):
        assert got.equals(want)
    elif isinstance(want, np.ndarray | np.generic):
        np.testing.assert_array_equal(np.asarray(got), np.asarray(want), strict=True)
        assert got.flags.writeable == want.flags.writeable
        if type(want) is np.memmap:
            assert (got.mode, got.offset) == (want.mode, want.offset)
    else:
        assert got == want


def assert_agrees(compiled, function, make):
    """Results, writes and shared memory are those of `function`, on what `make` gives."""
    outcomes = []
    for run in (compiled, function):
        args = make()
        result = run(*args)
        arrays = plain_arrays([result, args])
        outcomes.append((result, args, [[np.shares_memory(a, b) for a in arrays] for b in arrays]))
    assert_same(*outcomes)


def assert_compiles(line, parameters, make, sizes=(6, 9)):
    function = function_of(line, parameters)
    compiled = jit(function, strict=True)
    for size in sizes:
        assert_agrees(compiled, function, partial(make, size))
    return compiled


def assert_refused(line, parameters, make, reason):
    function = function_of(line, parameters)
    with pytest.raises(TraceError, match=reason):
        jit(function, strict=True)(*make(6))
    assert_agrees(jit(function), function, partial(make, 6))


def numbers(*shape):
    return np.random.default_rng(len(shape)).integers(1, 40, shape) / 4


# Memmaps


def mapped(array):
    with tempfile.TemporaryFile() as file:
        made = np.memmap(file, array.dtype, "w+", offset=16, shape=array.shape)
    made[...] = array
    return made


def memmap_and_array(size):
    return mapped(numbers(size, 3)), numbers(size, 3)


MEMMAP_LINES = [
    "m * 2 + x, x - m, -m, m > 3, m @ x.T, np.exp(m * 0), np.maximum(m, x), float(x.sum()) * m",
    "m.sum(), m.sum(0), m.max(1), np.mean(m), np.add.reduce(m), m[1, 2], len(m), m.shape, m.size",
    "m, m[1:], m[::2, 1], m.T, m[None], m[..., 0][1:], m.reshape(-1), m.ravel()[2:], np.flip(m)",
    "m[x > 3], m[[0, 2]], x[m > 3], np.where(m > 3, m, 0), np.concatenate([m, m]), np.dot(m, x.T)",
    "m.copy(), m.astype('f4'), np.zeros_like(m), np.sort(m), m.flatten(), copy.copy(m), m.cumsum()",
    "c = m.copy(); c[0] = 1; c, c[1:], c.T, c + 1, c.filename",
    "np.asarray(m), np.asarray(m)[1:], np.array(m), np.asanyarray(m), np.ascontiguousarray(m)",
    "np.split(m, [1, 3]), m.mode, m[1:].offset, hasattr(m, 'filename'), hasattr(m, 'index')",
    "[isinstance(y, np.memmap) for y in (m, m[1:], m + 1, m.copy())], isinstance(m, np.ndarray)",
    "m += x; m[0] = 5; view = m[1:]; view *= 2; np.sqrt(x, out=m), view",
    "view = m[2:]; m[-1] = 0; x[:] = m; x += m; view, view.sum()",
    "np.repeat(m, np.arange(len(m)), axis=0) + 1",
]


@pytest.mark.parametrize("line", MEMMAP_LINES)
def test_a_memmap_gives_the_types_that_numpy_gives(line):
    assert assert_compiles(line, "m, x", memmap_and_array).stats().traces == 1


def test_a_view_that_comes_to_be_empty_is_plain():
    assert_compiles("m[6:], m[2:][4:]", "m, x", memmap_and_array, sizes=(9, 6, 8))


@pytest.mark.parametrize("line", ["m[1:], m.T, m.T[1:]", "m.ravel(), m.reshape(-1)"])
def test_a_plan_for_one_memmap_does_not_mistake_another(line):
    function = function_of(line, "m")
    compiled = jit(function)
    for change in (lambda m: m, np.memmap.copy, np.asarray, np.transpose, lambda m: m[::2]):
        assert_agrees(compiled, function, lambda change=change: [change(mapped(numbers(6, 4)))])
    assert compiled.stats().compiled_calls >= 3


def test_a_type_that_numpy_cannot_be_asked_for_abandons_where_it_shows():
    line = "np.repeat(m, np.arange(len(m)), axis=0)"
    assert_refused(line, "m, x", memmap_and_array, "whether `repeat` gives a memmap")


def test_a_write_reaches_the_file_unless_that_is_read_only(tmp_path):
    class Store:
        def double(self):
            self.data *= 2
            return self.data[1:]

    np.arange(5.0).tofile(path := tmp_path / "data")
    store, double = Store(), jit(Store.double)
    store.data = np.memmap(path, float, "r+")
    assert double(store).filename == store.data.filename
    assert double.stats().compiled_calls == 1
    store.data = np.memmap(path, float, "r")
    with pytest.raises(ValueError, match="read-only"):
        double(store)
    assert np.fromfile(path).tolist() == [0, 2, 4, 6, 8]
    assert not jit(lambda m: m[1:], strict=True)(store.data).flags.writeable


def test_memmaps_and_records_are_stored_and_printed_as_themselves(capsys):
    def keep(kept, m, p):
        kept += [m[1:], spare := m.copy(), p[0]]
        print([m[:2], spare], p[0])
        spare += 1
        p["x"] = 0

    def run(function):
        function(kept := [], mapped(numbers(4)), particles(3)[0])
        return kept, capsys.readouterr().out

    assert_same(run(jit(keep, strict=True)), run(keep))


def test_memmaps_in_a_list_and_as_the_data_of_a_gradient():
    assert_compiles("np.stack(parts)", "parts", lambda n: [[mapped(numbers(n))] * 2])
    data, gradient = numbers(5, 3), grad(lambda w, data: (data[1:] @ w).sum())
    assert_same(gradient(np.ones(3), mapped(data)), data[1:].sum(0))


def spaced_memmap(array):
    return mapped(np.repeat(array, 2, -1))[..., ::2]


def packed_field(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    ("convert", "share"), [(mapped, 0.9), (spaced_memmap, 0.8), (packed_field, 0.98)]
)
def test_every_example_agrees_with_numpy(monkeypatch, convert, share):
    def arguments(names, trial, plain=trials.arguments):
        return [convert(x) if type(x) is np.ndarray else x for x in plain(names, trial)]

    monkeypatch.setattr(trials, "arguments", arguments)
    examples = [example for example in EXAMPLES if "eager" not in example.marks]
    if convert is packed_field:
        # For a misaligned vector, SciPy 1.18 gives a solution that is read-only.
        solvers = "scipy.linalg.solve(spd, v)", "scipy.linalg.lstsq(a.T, v)"
        examples = [x for x in examples if not x.line.startswith(solvers)]
    eager = [check(x.line, [Trial()], exact="rounds" not in x.marks)[1] for x in examples]
    assert eager.count([]) >= share * len(examples)


# Structured arrays

FIELDS = [
    *(("tag", "u1"), ("x", "f8"), ("v", "f8"), ("pos", "f4", 3), ("name", "U2")),
    ("inner", [("z", "c16"), ("k", "i2", (2, 2))]),
]


def particles(size, *, align=False, kind=np.ndarray, shape=()):
    p = np.zeros((size, *shape), np.dtype(FIELDS, align=align))
    for field in (p["tag"], p["x"], p["pos"], p["inner"]["z"], p["inner"]["k"]):
        field[...] = numbers(*field.shape)
    p["v"] = p["x"][::-1] + 1
    return mapped(p) if kind is np.memmap else p.view(kind), 0.5


FIELD_LINES = [
    "p['x'] * p['v'] + p['tag'], p['pos'].sum(1), p['inner']['z'] * 2, p['inner']['k'][:, 1]",
    "p['x'], p['x'], p['pos'][1:], p['inner'], p[1:3], p[2], p, p[::-1]['inner']['k']",
    "len(p), p.shape, p.ndim, p.size, p.dtype.names, len(p[1:]), len(p[0]), p['inner'].shape",
    "p[1]['x'], p[-1]['pos'], p[1:4]['x'], p[..., None]['pos'], p[2]['inner']['z'], p[0][1]",
    "p['x'] += dt * p['v']; p['v'] -= dt * p['x']; p['pos'][:, 0] = p['x']; p['x'].sum()",
    "one = p[2]; before = one['x']; p['x'] *= 2; one['v'] += 1; one['pos'] = 3; before, one['x']",
    "p[1:]['x'] = p[:-1]['x']; p['inner']['k'] += 1; p['tag'] = 7; p['x'][p['v'] > 4] = 0; None",
    "p['x'] @ p['v'], p['pos'].T @ p['pos'], np.outer(p['x'], p['v']), p['v'][::-1] @ p['pos']",
    "np.matmul(p['pos'].astype(float), np.ones(3), out=p['x']), np.sort(p['v'])",
    "p[p['x'].argmax()]['v'], isinstance(p, np.ndarray), isinstance(p[0], np.void)",
]


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray, np.memmap])
@pytest.mark.parametrize("align", [False, True], ids=["packed", "aligned"])
@pytest.mark.parametrize("line", FIELD_LINES)
def test_fields_are_read_and_written_in_place(line, align, kind):
    compiled = assert_compiles(line, "p, dt", partial(particles, align=align, kind=kind))
    assert compiled.stats().traces == 1


def test_the_fields_of_a_record_array_are_attributes():
    line = "p.x += dt * p.v; p[1].v = 3; p.inner.z *= 2; p.x, p[1:].pos, p[0].inner.k, p[2].x"
    assert_compiles(line, "p, dt", partial(particles, kind=np.recarray))


def test_a_table_of_records_and_a_loop_over_records():
    line = "p[1, ::2]['pos'], p[..., 1]['x'], p[1][2]['v'], p[:, 0].shape"
    assert_compiles(line, "p, dt", partial(particles, shape=(4,)))
    assert_compiles("sum(q['x'] * q['pos'] for q in p)", "p, dt", particles)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("p[p['x'] > 2]['v']", "whole records are picked"),
        ("p[0] = p[1]; None", "whole records are assigned"),
        ("p[['x', 'v']]", "whole records are picked"),
        ("p['name'] == 'a'", "has the dtype <U2"),
        ("np.sort(p, order='x')", "structured array `p`|form of `sort`"),
        ("p.copy()", "structured array `p`"),
    ],
)
def test_work_on_whole_records_is_left_to_numpy(line, reason):
    assert_refused(line, "p, dt", particles, reason)


def test_errors_about_records_are_numpys():
    for line, error in [("p['y']", ValueError), ("p[6]; 0", IndexError), ("p.x", AttributeError)]:
        compiled = jit(function_of(line, "p, dt"))
        with pytest.raises(error):
            compiled(*particles(6))


def test_a_plan_follows_the_dtype():
    first = jit(lambda p: p["a"] + 0)
    p = np.array([(1.0, 2.0)], [("a", "f8"), ("b", "f8")])
    assert first(p) == 1
    p.dtype.names = ("b", "a")
    assert first(p) == 2
    assert first.stats().eager_calls == 0


def test_fields_that_share_bytes_are_left_to_numpy():
    union = np.dtype({"names": ["a", "b"], "formats": ["i8", "i4"], "offsets": [0, 0]})
    function = function_of("p['a'] += 1; p['b'] * 2", "p")
    assert_agrees(jit(function), function, lambda: [np.zeros(4, union)])


# Arguments that are blocks of others


def grids(size):
    both = np.zeros((size, size + 1), [("U", "f8"), ("V", "f8")])
    both["U"], both["V"] = numbers(size, size + 1), 1
    return both["U"][1:-1, 1:-1], both["U"], both["V"]


@pytest.mark.parametrize(
    "line",
    [
        "u += U[:-2, 1:-1] - V[2:, 2:]; u *= U[1:-1, 2:]; V += U; U.sum(), u, u[1:]",
        "U *= 2; u + 1",
    ],
)
def test_an_argument_may_be_a_block_of_another_that_is_written(line):
    assert assert_compiles(line, "u, U, V", grids).stats().traces == 1


def test_a_global_may_be_a_block_of_one_that_is_read_later():
    def run(decorate):
        function = function_of("u[...] += U[:-2, 1:-1] * V[2:, 2:]; U.sum()", "")
        function.__globals__.update(zip("uUV", arrays := grids(6), strict=True))
        return decorate(function)(), arrays

    assert_same(run(partial(jit, strict=True)), run(lambda function: function))


def test_one_plan_for_blocks_mistakes_no_other_arrays():
    function = function_of("part += 1; whole *= 2; part.sum(), whole.sum(0)", "part, whole")
    compiled = jit(function)

    def make(pick):
        whole = numbers(5, 5)
        return pick(whole), whole

    blocks = [lambda a: a[1:3, 2:], lambda a: a[3:, :4], lambda a: a, lambda a: a[2], np.transpose]
    for pick in blocks:
        assert_agrees(compiled, function, partial(make, pick))
    assert compiled.stats().compiled_calls == len(blocks)
    others = [np.copy, np.ravel, np.flip, lambda a: a[::2], lambda a: a[:0]]
    others += [lambda a: a.ravel()[3:13].reshape(2, 5), lambda a: a.view("i8")[1:, 1:]]
    for pick in others:
        assert_agrees(compiled, function, partial(make, pick))
    part, whole = make(blocks[0])
    part.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(part, whole)


# pandas


def tables(size):
    frame = pd.DataFrame({"a": numbers(size), "b": numbers(size)[::-1], "k": np.arange(size) % 3})
    return frame, pd.Series(numbers(size), index=np.arange(size)[::-1]), numbers(size)


PANDAS_LINES = [
    "s.values * x, s.to_numpy() + 1, np.asarray(s), np.array(s), s.values[1:], s.values",
    "s.to_numpy(float), s.to_numpy(dtype='f4'), s.to_numpy(copy=True), np.asarray(s, 'f4')",
    "df.values, df.to_numpy() * 2, np.array(df), np.asarray(df), df.to_numpy('f4', copy=True)",
    "df['a'].values * df.b.to_numpy(), df['k'].values, df[['a', 'b']].values @ np.ones(2)",
    "len(df), df.shape, len(s), s.shape, s.size, df.ndim, df.empty, s.dtype, np.zeros(len(df)) + x",
    "np.where(x > 3, s, df.a), np.dot(s, df['b']), x[df['k']], x.dot(s)",
    "first = df.values; second = df.values; first += 1; first, second",
    "x[:] = s; x += df['a'].values; s.values + x, isinstance(s, pd.Series), type(df).__name__",
]


@pytest.mark.parametrize("line", PANDAS_LINES)
def test_the_values_of_a_table_reach_a_plan(line):
    assert assert_compiles(line, "df, s, x", tables).stats().traces == 1


CONVERTED = """where(s,s,x) interp(s,np.sort(x),x) dot(s,s) vdot(s,x) inner(s,s) outer(s,s)
    tensordot(s,s,1) einsum('i,i',s,s) concatenate([s,x]) stack([s,s]) hstack([s,s]) vstack([s,s])
    column_stack([s,s]) diff(s) sort(s) convolve(s,s) correlate(s,s) cov(s,x) corrcoef(s,x)
    median(s) percentile(s,30) quantile(s,0.5) histogram(s,3) bincount(df.k,s)
    digitize(s,np.sort(x)) unique(s) isin(s,df.a) count_nonzero(s) polyval(x[:2],s) zeros_like(s)
    ones_like(s) full_like(s,2) linalg.norm(s) fft.fft(s) fft.rfft(s)""".split()  # noqa: SIM905


def test_each_function_that_converts_a_series_gives_a_plain_result():
    functions = [function for function in CONVERTING if callable(function)]
    assert {eval(f"np.{call.partition('(')[0]}") for call in CONVERTED} == set(functions)
    for call in CONVERTED:
        function = function_of(f"np.{call}", "df, s, x")
        got, want = jit(function, strict=True)(*tables(6)), function(*tables(6))
        trials.assert_same(got, want, exact=False)


@pytest.mark.parametrize(
    "line",
    [
        *("s + 1", "x * s", "np.exp(s)", "np.sum(s)", "np.clip(s, 1, 2)", "np.diff(s, 0)"),
        *("df['a']", "df[['a']]", "df[1:]", "df[df.a > 2]", "df.mean()", "s[0]", "df.T.values"),
        *("df['c'] = x; None", "df.to_numpy(int)", "np.dot(df, np.ones(3))"),
    ],
)
def test_what_pandas_computes_is_left_to_pandas(line):
    assert_refused(line, "df, s, x", tables, "`(s|df)")


def test_a_table_is_never_read_before_a_write_that_it_would_see():
    def make():
        x = numbers(6)
        frame = pd.DataFrame({"a": x, "k": np.arange(6)}, copy=False)
        return frame, pd.Series(x, copy=False), x

    for read in ("s.values", "df.values", "df[['a', 'k']].values", "df.a.to_numpy('f4')"):
        function = function_of(f"x += 1; {read} * 2", "df, s, x")
        assert_agrees(jit(function), function, make)


def test_a_plan_for_one_table_does_not_mistake_another():
    compiled = jit(function := lambda df: df["a"].to_numpy() * 2)
    for column in ([1.0, 2.0], [1, 2], ["p", "q"], pd.array([1, 2], "Int64")):
        assert_same(*(run(pd.DataFrame({"a": column})) for run in (compiled, function)))
    twice = pd.DataFrame([[1.0, 2.0]], columns=["a", "a"])
    assert_same(compiled(twice), function(twice))
    with pytest.raises(KeyError):
        compiled(pd.DataFrame({"b": [1.0]}))
    assert compiled.stats().compiled_calls == 2


def test_values_are_as_writable_as_pandas_has_them():
    def outcome(run):
        series = pd.Series(numbers(4))
        try:
            run(series)
        except ValueError as error:
            return str(error)
        return series.tolist()

    function = function_of("s.values[0] = 9; None", "s")
    assert outcome(jit(function)) == outcome(function)


# Attributes


def one_table(size):
    return [numbers(size, 4)]


def test_assigning_a_shape_changes_that_array_alone():
    line = "y = x * 2; old = y[1:]; y.shape = -1; y[5] = 0; y.shape = 2, -1; y, old, y.ndim"
    assert assert_compiles(line, "x", one_table).stats().traces == 1
    assert_refused("x.shape = -1; x + 1", "x", one_table, "not its own")
    assert_refused("z = x * 1j; im = z.imag; z.shape = -1; z += 1j; im + 1", "x", one_table, "own")


def test_a_shape_that_needs_a_copy_is_numpys_error():
    compiled = jit(function_of("y = x * 2; y.shape = -1; y", "x"))
    compiled(numbers(3, 4))
    with pytest.raises(AttributeError, match="Incompatible shape"):
        compiled(numbers(3, 4).T)
    assert compiled.stats().compiled_calls == 1


def test_flat_is_an_iterator_over_the_present_contents():
    line = "it = x.flat; first = next(it); x[0] = 0; first, next(it), sum(it), list(it)"
    assert_compiles(line, "x", one_table, sizes=[3])


def test_a_strided_view_is_held_to_its_base():
    strided = "np.lib.stride_tricks.as_strided(x, (k, 4), (x.itemsize, x.itemsize))"
    compiled = jit(function_of(f"{strided}.sum(1)", "x, k"), strict=True)
    assert_same(compiled(np.ones(8), 5), np.full(5, 4.0))
    with pytest.raises(TraceError, match="may reach outside"):
        compiled(np.ones(16)[:8], 6)
    assert_refused(f"k = 2; {strided}[0, 0] = 1; None", "x", one_table, "read-only view")


def test_a_set_of_types_from_outside_may_be_asked():
    def kinds(x):
        return x.dtype in floats, x.dtype.type in floats, np.float32 in floats

    floats, compiled = {np.float64, np.dtype("f4")}, jit(kinds, strict=True)
    for dtype in ("f8", "f4", "i8"):
        assert compiled(np.ones(2, dtype)) == kinds(np.ones(2, dtype))
    floats.add(np.int64)
    assert compiled(np.ones(2, "i8")) == kinds(np.ones(2, "i8"))


def test_special_attributes_give_the_real_answers():
    class Base:
        scale = 2

        def __getitem__(self, key):
            return key + 1

        def __len__(self):
            return 3

    class Layer(Base):
        def run(self, x):
            made, number = self.__class__(), x.sum()
            names = [y.__class__.__name__ for y in (self, made, x, number, len(x), 1.5, [x])]
            x.__setitem__(0, self.__class__.scale)
            return names, self.__getitem__(x), made.__len__(), x.__len__(), x.__getitem__(1)

    compiled = jit(Layer.run, strict=True)
    assert_same(compiled(Layer(), numbers(4)), Layer().run(numbers(4)))
    with pytest.raises(TraceError, match="special attribute"):
        jit(lambda x: x.ndim.__class__ is int, strict=True)(numbers(4))
