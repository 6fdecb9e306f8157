"""Proofs, faults and doubts."""

import contextlib
import itertools
import pickle
import random
import re
from typing import Literal

import numpy as np
import planted
import programs
import pytest
from anyshape import (
    Bool,
    Float,
    Float64,
    Int8,
    Int64,
    ShapeError,
    TraceError,
    checked,
    grad,
    verify,
)
from scipy import linalg, special
from scipy.spatial.distance import cdist

Array = np.ndarray


def functions(module):
    found = vars(module).values()
    return [each for each in found if getattr(each, "__module__", "") == module.__name__]


def name_of(function):
    return function.__name__


@pytest.mark.parametrize("program", functions(programs), ids=name_of)
def test_right_programs_are_proved(program):
    assert verify(program).function == program.__name__


@pytest.mark.parametrize("program", functions(planted), ids=name_of)
def test_a_planted_bug_is_found_with_its_line_and_a_call_that_really_fails(program):
    with pytest.raises(ShapeError) as caught:
        verify(program)
    assert re.search(r"planted\.py:\d+ in \w+\n.*# fault\n", str(caught.value))
    call = pickle.loads(pickle.dumps(caught.value)).counterexample
    with pytest.raises((ValueError, IndexError)) as real:
        checked(program)(*call.args, **call.kwargs)
    assert not str(real.value).startswith("argument"), "the arguments must keep the contract"


def test_the_report():
    proof = verify(programs.attention)
    assert proof.dtypes["q"] == ("float64", "float32", "float16")
    assert proof.ranks == {"q": (2, 3, 4, 5), "k": (2, 3, 4, 5), "v": (2, 3, 4, 5), "mask": (2,)}
    assert len(set(proof.cases)) == 3**3 * 4 * 2
    assert proof.assumptions == ("every size is at least 1", "`*batch` has at most 3 axes")
    assert "n >= 3, since an axis is `n-2`" in verify(programs.laplacian).assumptions
    assert "assert d % heads == 0" in str(verify(programs.multi_head))
    assert "no float16 reaches" in str(verify(programs.ridge))
    assert "indices are in range" in str(verify(programs.cross_entropy))


def test_a_fault_says_where_the_shape_came_from():
    def means(x: Float[Array, "n m"]) -> Float[Array, "n"]:
        total = x.sum(axis=0)
        return total / len(x)

    with pytest.raises(ShapeError) as caught:
        verify(means)
    assert re.sub(r"\S+\.py:\d+|\S+<locals>\.", "", str(caught.value)) == (
        """means fails for n=2, m=3: the result breaks the contract: axis 0 is 3, but `n` is 2
   in means
    return total / len(x)
  x: float64[n=2, m=3]
  expected: Float[ndarray, "n"]
  actual:   float64[m=3]
that shape comes from
   in means
    total = x.sum(axis=0)"""
    )


def test_a_callee_is_held_to_its_own_contract():
    def outer(x: Float[Array, "n d"], y: Float[Array, "m d"]):
        return programs.attention(x, y, x)

    with pytest.raises(ShapeError, match=r"argument `v` of attention(.|\n)*attention\(x, y, x\)"):
        verify(outer)


def test_assumptions():
    with pytest.raises(ShapeError, match='say `assuming="n >= 2"`'):
        verify(planted.short_input)
    assert "n >= 2" in verify(planted.short_input, assuming="n >= 2").assumptions
    assert verify(planted.odd_length, assuming=["n % 2 == 0"]).cases
    assert verify(planted.wrong_axis, assuming="n == m").cases
    with pytest.raises(ValueError, match="names `k`, but the sizes are: m, n"):
        verify(planted.wrong_axis, assuming="k > 1")
    with pytest.raises(TraceError, match="no call fits"):
        verify(planted.wrong_axis, assuming="n < m and m < n")


def test_empty_axes():
    assert verify(programs.distances, allow_empty=True).assumptions == ()
    with pytest.raises(ShapeError, match="n=0"):
        verify(programs.softmax, allow_empty=True)


def test_flags_and_choices_take_every_value():
    def flag(x: Float[Array, "n m"], flip: bool = False) -> Float[Array, "n m"]:
        return x.T if flip else x

    def choice(x: Float[Array, "n m"], axis: Literal[1, -1, 0] = 1) -> Float[Array, "n"]:
        return x.sum(axis)

    def optional(x: Float[Array, "n m"], b: Float[Array, "n"] | None = None):
        return x if b is None else x + b

    def implicit(x: Float[Array, "n m"], b: Float[Array, "m"] = None) -> Float[Array, "n m"]:
        return x.T if b is None else x + b

    with pytest.raises(ShapeError, match="b: None"):
        verify(implicit)
    for function, words in ((flag, "flip: True"), (choice, "axis: 0"), (optional, "b: float64")):
        with pytest.raises(ShapeError, match=words):
            verify(function)
    assert verify(flag, given={"flip": False}).cases


def test_containers_and_arguments_in_shapes():
    def total(xs: list[Float[Array, "n"]], *more: Float[Array, "n"]) -> Float[Array, "n"]:
        return sum(xs) + sum(more)

    def pairs(x: Float[Array, "{k+k}"], k: int) -> Float[Array, "{k} 2"]:
        return x.reshape(-1, 2)

    def head(x: Float[Array, "n"], n: int = 1) -> Float[Array, "{n}"]:
        return x[:n]

    assert "`xs` has 1 to 3 items" in verify(total).assumptions
    assert verify(pairs).cases
    with pytest.raises(ShapeError) as caught:
        verify(head)
    x, n = caught.value.counterexample.args
    assert len(x) < n


def test_methods_go_by_their_instance():
    class Layer:
        def __init__(self, width):
            self.width, self.w = width, np.ones((4, 2))

        @checked
        def __call__(self, x: Float[Array, "n {self.width}"]) -> Float[Array, "n 2"]:
            return x @ self.w

    assert verify(Layer(4)).cases
    with pytest.raises(ShapeError, match="matmul"):
        verify(Layer(5).__call__)
    with pytest.raises(TraceError, match="it uses `self`"):
        verify(Layer.__call__)


def test_it_has_no_effects():
    buffer = np.zeros(2)

    def function(x: Float[Array, "n m"]) -> Float[Array, "n"]:
        buffer[:] += 1
        return x[0]

    with pytest.raises(ShapeError):
        verify(function)
    assert not buffer.any()


def by_data(x: Float[Array, "n m"]) -> Float[Array, "n m"]:
    return x if x.sum() > 0 else None


def by_float(x: Float[Array, "n m"]) -> Float[Array, "n m"]:
    return x if len(x) / 2 < 100 else x.T


def by_count(x: Float[Array, "n"]) -> Float[Array, "n"]:
    return x[x > 0]


def by_loop(x: Float[Array, "n"]) -> Float[Array, ""]:
    return sum(x[i] for i in range(len(x)))


def by_cubes(x: Float[Array, "a b c"]) -> Float[Array, "a b c"]:
    a, b, c = x.shape
    return x.T if a**3 + b**3 == c**3 else x


def by_rounding(x: Float[Array, "n"]) -> Float[Array, "n"]:
    return x[: int(len(x) * 1.0)]


def by_unknown_call(x: Float[Array, "n"]):
    id(x)


def by_host(x: Float[Array, "n"], keep: Float[Array, "m"]):
    return np.compress(keep > 0, x)


def by_generator(x: Float[Array, "n m"]):
    yield x @ x


async def by_coroutine(x: Float[Array, "n m"]):
    return x @ x


def unannotated(x: Float[Array, "n"], y): ...


def arrayless(x: int): ...


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (by_data, "depends on the contents"),
        (by_float, "the value of a float"),
        (by_count, "depends on the contents"),
        (by_loop, "over 64 paths, by the value of n"),
        (by_cubes, "it is not known whether"),
        (by_rounding, "an int that comes from float arithmetic"),
        (by_unknown_call, "`id`"),
        (by_host, "what `compress` demands"),
        (by_generator, "still to come"),
        (by_coroutine, "still to come"),
        (unannotated, "`y` has no annotation"),
        (arrayless, "none of its annotations"),
    ],
)
def test_what_is_undecided_never_passes(function, words):
    with pytest.raises(TraceError, match=words):
        verify(function)


def test_a_doubt_at_some_sizes_says_how_to_rule_them_out():
    def spread(x: Float64[Array, "n d"]) -> Float64[Array, "d d"]:
        return np.cov(x, rowvar=False)

    with pytest.raises(TraceError, match=r'other sizes pass.*assuming="n != 1"'):
        verify(spread, assuming="d >= 2")
    assert verify(spread, assuming=["d >= 2", "n != 1"]).cases


def test_a_loop_over_a_bounded_size_is_proved():
    assert verify(by_loop, assuming="n <= 8").cases


def test_an_int_that_overflows_is_no_fault_of_shape():
    def shifted(x: Int8[Array, "n"]) -> Int8[Array, "n"]:
        return x + len(x)

    assert "fit their dtype" in str(verify(shifted))


def test_only_a_check_before_any_work_is_a_precondition():
    def late(x: Float[Array, "n m"]):
        if x.sum(axis=0).shape[0] != len(x):
            raise ValueError("wrong axis")

    def always(x: Float[Array, "n m"]):
        if x.ndim != 1:
            raise ValueError("a vector is needed")

    for function in (late, always):
        with pytest.raises(ShapeError, match="raise ValueError"):
            verify(function)


STEPS = [
    "{0}.T",
    " {0}[1:]",
    " {0}[:-1]",
    " {0}[::2]",
    " {0}[:, :2]",
    " {0}[::-1]",
    " {0}[0]",
    " {0}[-2]",
    " {0}[None]",
    "\n    {0}.sum(0)",
    " {0}.max(-1)",
    " {0}.mean(-1, keepdims=True)",
    " {0}.squeeze()",
    " {0}.reshape(-1, 2)",
    "\n    {0}.ravel()",
    " {0}[:len({1})]",
    " {0} + {1}",
    " {0} * {1}",
    " {0} @ {1}",
    " {0} @ {1}.T",
    " {0}[{1}.sum(-1) > 9]",
    "\n    np.zeros((len({0}) - 2, 2))",
    " ({0} if len({0}) > 3 else {1})",
    " np.cumsum({0})",
]


@pytest.mark.parametrize("seed", range(3))
def test_a_proof_means_that_no_small_size_fails(seed):
    rng, verdicts = random.Random(seed), []
    for _ in range(150):
        names, lines = ["x", "y"], []
        for name in "abc"[: rng.randint(1, 3)]:
            lines.append(
                f"{name} = {rng.choice(STEPS).strip().format(names[-1], rng.choice(names))}"
            )
            names.append(name)
        shapes = rng.choice(["n m", "n n"]), rng.choice(["n m", "m n", "m", "#n m", "n+1 m"])
        result = rng.choice(["...", "... m", "n ...", "_ _"])
        x, y, out = (Float64[Array, shape] for shape in (*shapes, result))
        source = f"def f(x: X, y: Y) -> R: {'; '.join(lines)}; return {names[-1]}"
        exec(source, scope := {"np": np, "X": x, "Y": y, "R": out})
        function = checked(scope["f"])
        try:
            verify(function)
        except TraceError as error:
            assert "NumPy does not fail" not in str(error), (source, shapes, result)
            continue
        except ShapeError as error:
            with pytest.raises((ValueError, IndexError, TypeError)) as real:
                function(*error.counterexample.args)
            assert not str(real.value).startswith("argument"), (source, shapes, result)
            verdicts.append(False)
            continue
        for n, m, one in itertools.product(range(1, 7), range(1, 7), (False, True)):
            texts = (shape.replace("#n", "1" if one else "n").split() for shape in shapes)
            function(*(np.ones([eval(size, {"n": n, "m": m}) for size in text]) for text in texts))
        verdicts.append(True)
    assert min(verdicts.count(True), verdicts.count(False)) > 20


HOST_CALLS = """linalg.solve(eye(n, m), y); linalg.inv(eye(n, m)); linalg.det(x); linalg.eigh(x);
    linalg.svd(x); linalg.qr(x); linalg.pinv(x); linalg.lstsq(x, y); linalg.matrix_power(x, 2);
    linalg.norm(x, 1); sort(x); partition(x, 2); argpartition(y, -2); median(x, 0); nanmax(x);
    quantile(x, 0.5); fft.irfft(y); fft.rfft(y, n - 1); fft.fft2(x); convolve(y, x[0]); cov(y);
    interp(x, y, x[0]); take(x, i, 0); take_along_axis(x, i[:, None], 1); bincount(i, x[0]);
    x[y > 0]; x[:, y > 0]; x[i, 1]; x[[0, -3]]; take(y, 2); x[arange(len(y))[:, None]];
    x[i, arange(n) * 0]; add.at(x, i, y); kron(x, y); unique(x);
    x[i] = y[:, None]; pad(x, 2, "reflect"); searchsorted(y, x); isin(x, y); x.astype("e").max(0);
    einsum("ij,j", x > 0, y > 0); divmod(x, y); unwrap(x); cumsum(x, 1); hanning(n - 2);
    polyfit(y, x, 0); polyfit(y, y, 0, w=x[0]); histogram(x, n - 1); cdist(x, y[None]);
    lib.stride_tricks.sliding_window_view(x, (2, 2)).sum(); sl.expm(x); sl.det(x);
    sl.solve_triangular(eye(n, m), y, lower=True); sl.cho_solve(sl.cho_factor(eye(n, m)), y)"""


@pytest.mark.parametrize("call", [call.strip() for call in HOST_CALLS.split(";")])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_numpy_demands_of_sizes_is_known(call):
    x, y, i = Float64[Array, "n m"], Float64[Array, "k"], Int64[Array, "k"]
    scope = vars(np) | {"X": x, "Y": y, "I": i, "sl": linalg, "cdist": cdist, "__name__": "calls"}
    exec(f"def f(x: X, y: Y, i: I):\n n, m = x.shape\n {call}", scope)
    for n, m, k in itertools.product((1, 2, 3), repeat=3):
        try:
            scope["f"](np.ones((n, m)), np.ones(k), np.zeros(k, int))
            outcome = contextlib.nullcontext()
        except (ValueError, IndexError, TypeError):
            outcome = pytest.raises(ShapeError)
        with outcome:
            verify(scope["f"], assuming=[f"n == {n}", f"m == {m}", f"k == {k}"])


def test_misuse():
    with pytest.raises(TypeError, match="takes a function"):
        verify(3)
    with pytest.raises(ValueError, match="`given` names 'z'"):
        verify(unannotated, given={"z": 1})
    with pytest.raises(TypeError, match="`given` maps the names"):
        verify(unannotated, given=[1])
    with pytest.raises(TypeError, match="`assuming` takes conditions"):
        verify(programs.ridge, assuming=[3])


@pytest.mark.parametrize("text", ["1 < n <= min(m, 4)", " 1<n, n<=min(m,4)", "1<n and n<=min(m,4)"])
def test_conditions_may_be_joined(text):
    def second(x: Float64[Array, "n m"]):
        return x[1, len(x) - 1]

    assert verify(second, assuming=text).assumptions[1:] == ("1 < n", "n <= min(m, 4)")


def test_no_help_offers_to_fix_a_size_at_the_one_value_that_has_passed():
    def scaled(x: Float64[Array, "n"]):
        return x * [1, 2, 3][len(x)]

    with pytest.raises(ShapeError, match="fails for n=3") as caught:
        verify(scaled)
    assert "help:" not in str(caught.value)


def test_float16_alone_leaves_no_proof_undecided():
    def weights(x: Float[Array, "n"]) -> Float[Array, "n"]:
        return special.softmax(x)

    proof = verify(weights)
    assert proof.dtypes["x"] == ("float64", "float32") and "no float16 reaches" in str(proof)


def test_a_gradient_has_the_contract_of_the_arguments_but_not_of_the_result():
    def loss(w: Float64[Array, "d"], x: Float64[Array, "n d"]) -> Float64[Array, ""]:
        return np.sum(x @ w)

    assert verify(grad(loss)).ranks == {"w": (1,), "x": (2,)}
    assert list(checked(grad(loss))(np.ones(2), np.ones((3, 2)))) == [3, 3]
    with pytest.raises(ShapeError, match="`d` is 2"):
        checked(grad(loss))(np.ones(2), np.ones((2, 3)))


def test_the_report_owns_up_to_positive_ints_and_an_unchecked_result():
    def head(x: Float[Array, "n"], k: int) -> "Undefined":
        return x[:k]

    assert verify(head).assumptions[1:] == (
        "`k` is at least 1",
        "the result may be anything: its annotation gives it no shape",
    )
    assert "`k` is at least 0" in verify(head, allow_empty=True).assumptions


def test_of_two_faults_the_earlier_is_reported_though_demands_come_after_the_trace():
    def both(a: Float64[Array, "n m"]) -> Float64[Array, "n"]:
        inverse = np.linalg.inv(a)  # fault
        return inverse @ inverse

    def then_undecided(a: Float64[Array, "n m"]):
        inverse = np.linalg.inv(a)  # fault
        return 1 if inverse[0, 0] else inverse.tolist()

    for function in (both, then_undecided):
        with pytest.raises(ShapeError, match=r"must be square\n.*\n.*# fault\n"):
            verify(function)


def test_masks_outs_and_rows_that_numpy_handles_are_proved():
    def program(a: Float64[Array, "n m"], keep: Bool[Array, "n m"], i: Int64[Array, "k"]):
        out = np.zeros_like(a)
        out[keep] = a[keep] * 2
        np.copyto(out, a[i[0]], where=keep)
        np.exp(a, out=out, where=keep)
        for bound in range(20):
            out[keep] = a[a > bound][:, None].sum()
        return np.cumsum(a, 0, out=out), a[keep].max(), a.T.flat[i], a.flat[0]

    assert "that the data passes the check" in str(verify(program))


@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: np.cumsum(a, 0, out=b),
        lambda a, b: np.exp(a, out=b, where=a > 0),
        lambda a, b: np.exp(a, out=a, where=b > 0),
        lambda a, b: np.copyto(a, b, where=np.zeros(a.shape, bool)),
        lambda a, b: a[:, np.arange(b.shape[1])],
        lambda a, b: a.T.flat[np.arange(b.size)],
    ],
)
def test_a_fault_in_an_out_or_a_gather_is_found(step):
    def program(a: Float64[Array, "n m"], b: Float64[Array, "n k"]):
        step(a, b)

    with pytest.raises(ShapeError):
        verify(program)


def test_no_mask_picks_a_maximum_from_an_empty_array():
    def largest(x: Float64[Array, "n"], keep: Bool[Array, "n"]):
        return x[keep].max()

    assert "that the data passes the check" in str(verify(largest))
    with pytest.raises(ShapeError, match="n=0"):
        verify(largest, allow_empty=True)
