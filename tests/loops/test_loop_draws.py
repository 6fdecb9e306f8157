"""Draws of single numbers in loops call no Python, and leave each stream as Python would."""

import contextlib
import os
import random
import signal
import sys
import threading
import warnings
from unittest import mock

import numpy as np
import pytest
from anyshape import jit
from effect_checks import compiled_with_source
from effect_kit import agrees, attempt, plain

MAKERS = {"new": np.random.default_rng, "old": np.random.RandomState, "python": random.Random}
BOTH = """random() uniform() uniform(-x,3) uniform(high=x) standard_normal() normal() normal(i,x)
normal(scale=0.0) lognormal(0.5,x) exponential() exponential(x) standard_exponential() laplace(1,x)
gumbel() logistic(x) standard_cauchy() poisson() poisson(x*9) choice(i+1) choice(out[:3])
choice([-1,1]) choice([0.5,x,2.0])"""
INTS = "{0}(1) {0}(i+1) {0}(-3,4) {0}(2**32) {0}(3*2**30) {0}(-(2**62),2**62+2**61) {0}(-i,2**32)"
DRAWS = {
    "new": f"""{BOTH} {INTS.format("integers")} integers(0,i,endpoint=True) gamma(x) beta(x,2)
    standard_gamma(x) chisquare(x) standard_t(x) pareto(x) weibull(x) power(x) rayleigh(x)
    vonmises(1,x) geometric(1/(x+1)) binomial(i,0.4) normal(np.float32(x),np.int8(2))""",
    "old": f"{BOTH} {INTS.format('randint')} rand() randn() random_sample() randint(9,high=None)",
    "python": f"""random() uniform(x,-2) gauss() gauss(i,x) normalvariate(1,x) expovariate(-x)
    {INTS.format("randrange")} randint(-i,i) choice([-1,1]) choice((0.5,x))""",
}


@pytest.fixture(params=["1", "0"], ids=["native", "interpreted"])
def engine(request, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_NATIVE", request.param)


def state(rng):
    if isinstance(rng, np.random.Generator):
        return rng.bit_generator.state
    return rng.get_state(legacy=False) if isinstance(rng, np.random.RandomState) else rng.getstate()


@contextlib.contextmanager
def python_calls():
    """Counts the frames that stand for this file's lines, as each host call has one."""
    calls = []

    def note(frame, event, _):
        calls.extend([frame.f_code.co_name] * (event == "call"))

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def loop_of(draw):
    source = f"""def f(rng, out):
    last = None
    for i in range(len(out)):
        x = 0.25 + i / 64
        last = rng.{draw}
        out[i] = last % 1000
    return last
"""
    with compiled_with_source(source) as code:
        exec(code, scope := {"np": np})
        yield scope["f"]


@pytest.mark.parametrize(("kind", "draw"), [(k, d) for k in DRAWS for d in DRAWS[k].split()])
def test_each_draw_has_the_stream_and_the_type_and_calls_no_python(kind, draw):
    def scenario(jit):
        f, rng, outs = jit(function), MAKERS[kind](3), [np.ones(n) for n in (701, 100, 333)]
        return [(f(rng, out), out, state(rng)) for out in outs]

    with loop_of(draw) as function:
        compiled = agrees(scenario)
    rng, out = MAKERS[kind](4), np.ones(1000)
    with python_calls() as calls:
        compiled(rng, out)
    # A pause, which a busy machine may bring on, is followed by some host calls.
    assert len(calls) < len(out) / 2, compiled.explain()


def test_normal_numbers_in_every_layer_and_in_the_tail():
    with loop_of("standard_normal()") as function:
        rng, twin, out = *map(np.random.default_rng, (1, 1)), np.ones(2_000_000)
        jit(function, strict=True)(rng, out)
    assert (out == twin.standard_normal(len(out)) % 1000).all()
    assert state(rng) == state(twin)


def mixed(a, b, n):
    total = 0.0
    for i in range(n):
        total += a.normal() + b.random() * a.uniform(0, i) - b.normal(1, 2)
        if i % 7 == 0:
            total += a.normal(size=3).sum() + b.zipf(3)
    return total


@pytest.mark.parametrize("bits", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
@pytest.mark.parametrize("pair", ["apart", "same generator", "same bits"])
@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
def test_two_generators_among_host_calls(bits, pair, kind):
    def scenario(jit):
        f, make = jit(mixed), getattr(np.random, bits)
        a = kind(shared := make(1))
        b = a if pair == "same generator" else kind(shared if pair == "same bits" else make(2))
        return [(f(a, b, n), state(a), state(b)) for n in (101, 200)]

    agrees(scenario)


def test_spare_normal_numbers_and_half_words_pass_between_loops_and_python(engine):
    def scenario(jit):
        @jit
        def f(new, old, a, b, n):
            total = 0.0
            for _ in range(n):
                total += new.integers(9) + old.randn() + a.gauss(0, 1) * b.gauss(0, 1) * a.gauss()
            return total

        rngs = new, old, python = [make(5) for make in MAKERS.values()]
        return [
            (f(*rngs, python, n), [*map(state, rngs)], new.integers(9), old.randn(), python.gauss())
            for n in (101, 101, 100, 100, 101)
        ]

    agrees(scenario)


def test_the_functions_of_the_modules_and_a_generator_that_the_loop_makes(engine):
    def scenario(jit):
        @jit
        def f(n):
            total = 0.0
            for i in range(n):
                total += np.random.rand() + np.random.randn() + random.random()
                if i == 50:
                    np.random.seed(i)
                    random.seed(i)
                own = np.random.default_rng(i)
                total += np.random.randint(5) * own.random()
            return total

        np.random.seed(1)
        random.seed(1)
        return f(99), f(101), np.random.get_state(), random.getstate()

    agrees(scenario)


def is_free(rng):
    """Whether another thread can draw."""
    thread = threading.Thread(target=rng.bit_generator.random_raw, args=(0,), daemon=True)
    thread.start()
    thread.join(20)
    return not thread.is_alive()


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        *((kind, "normal(0, 2 - x)") for kind in ("new", "old")),
        *((kind, "exponential(-(x - 2))") for kind in ("new", "old")),
        *((kind, "uniform(-1e308, x * 4e307)") for kind in ("new", "old")),
        *((kind, "choice(90 - i)") for kind in ("new", "old")),
        ("new", "uniform(x, 2)"),
        ("old", "uniform(x, 2)"),
        ("new", "normal(np.nan if i == 99 else 0.0)"),
        ("new", "integers(i, 90)"),
        ("new", "binomial(5, x)"),
        ("new", "gamma(2 - x)"),
        ("old", "randint(90 - i)"),
        ("old", "poisson(2 - x)"),
        ("python", "randrange(90 - i)"),
        ("python", "randint(i, 90)"),
        ("python", "expovariate(2 - x)"),
    ],
)
def test_unusual_and_bad_parameters_in_the_middle_of_a_loop(kind, draw, engine):
    def scenario(jit):
        rng, out = MAKERS[kind](6), np.ones(200)
        outcome = attempt(jit(function), rng, out)
        assert kind != "new" or is_free(rng)
        return outcome, out, state(rng)

    with loop_of(draw) as function:
        agrees(scenario)


def test_python_goes_on_drawing_after_a_side_exit(engine):
    def grow(rng, n):
        product = 1
        for _ in range(n):
            product *= int(rng.integers(2, 9))
        return product

    compiled, (rng, twin) = jit(grow), map(np.random.default_rng, (7, 7))
    assert compiled(rng, 100) == grow(twin, 100) > 2**64
    assert "Python finished 1 call" in compiled.explain()
    assert state(rng) == state(twin) and is_free(rng)


def test_a_warning_finds_the_generator_free_and_up_to_date(engine):
    def scenario(jit):
        @jit
        def f(rng, x):
            for i in range(len(x)):
                x[i] = rng.random() / x[i]

        rng, x, seen = np.random.default_rng(8), np.arange(-70.0, 70), []
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = lambda *_: seen.append((is_free(rng), rng.random()))
            f(rng, x)
        assert len(seen) == 1 and seen[0][0]
        return x, seen

    agrees(scenario)


def total_of(rng, n):
    total = 0.0
    for _ in range(n):
        total += rng.random()
    return total


def test_a_bit_generator_of_the_users_own_class_is_left_to_numpy():
    class Mine(np.random.PCG64):
        pass

    def scenario(jit):
        f, rngs = jit(total_of), [np.random.Generator(kind(1)) for kind in (np.random.PCG64, Mine)]
        return [(f(rng, 100), state(rng)) for rng in rngs]

    compiled, rng = agrees(scenario), np.random.Generator(Mine(1))
    with python_calls() as calls:
        compiled(rng, 100)
    assert len(calls) >= 100


@pytest.mark.parametrize("is_class", [True, False])
def test_a_method_of_random_that_is_replaced_later_is_used(is_class):
    with loop_of("uniform(0, 8)") as function:
        compiled, rng, out = jit(function), random.Random(1), np.ones(100)
        compiled(rng, out)
        with mock.patch.object(random.Random if is_class else rng, "random", lambda *_: 0.5):
            compiled(rng, out)
    assert (out == 4).all()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no interval timer")
@pytest.mark.parametrize("kind", MAKERS)
def test_a_signal_handler_may_draw_and_raise(kind, engine):
    compiled, rng = jit(total_of, strict=True), MAKERS[kind](9)
    compiled(rng, 100)

    def handler(*_):
        raise KeyboardInterrupt(rng.random(), kind != "new" or is_free(rng))

    before = signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(KeyboardInterrupt, match="True"):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            compiled(rng, 10**15)
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("kind", MAKERS)
def test_threads_that_take_two_generators_in_opposite_orders_lose_no_draw(kind):
    @jit(strict=True)
    def fill(a, b, out):
        for i in range(out.shape[1]):
            out[0, i], out[1, i] = a.random(), b.random()

    rngs, outs = [MAKERS[kind](seed) for seed in (1, 2)], np.empty((2, 2, 200_000))
    fill(*(MAKERS[kind](0) for _ in range(2)), outs[0])
    calls = [(*rngs, outs[0]), (*rngs[::-1], outs[1, ::-1])]
    threads = [threading.Thread(target=fill, args=call, daemon=True) for call in calls]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()
    for seed, rng, drawn in zip((1, 2), rngs, outs.swapaxes(0, 1), strict=True):
        twin = MAKERS[kind](seed)
        assert np.array_equal(np.sort(drawn, None), sorted(twin.random() for _ in drawn.flat))
        assert plain(state(rng)) == plain(state(twin))


@pytest.mark.parametrize("kind", MAKERS)
def test_another_thread_can_draw_while_a_loop_runs(kind):
    @jit(strict=True)
    def spin(rng, flags):
        while flags[0] == 0:
            flags[1] = 1 + rng.random()

    rng, flags = MAKERS[kind](1), np.array([1.0, 0.0])
    spin(rng, flags)
    flags[:] = 0
    thread = threading.Thread(target=spin, args=(rng, flags), daemon=True)
    thread.start()
    while not flags[1]:
        thread.join(0.01)
    drawer = threading.Thread(target=lambda: [rng.random() for _ in range(5)], daemon=True)
    drawer.start()
    drawer.join(60)
    is_starved, flags[0] = drawer.is_alive(), 1
    thread.join(60)
    assert not is_starved and not thread.is_alive()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", MAKERS)
def test_a_child_can_draw_from_a_generator_that_a_thread_had_borrowed(kind):
    @jit(strict=True)
    def spin(rng, flags):
        while flags[0] == 0:
            flags[1] = 1 + rng.random()

    rng, flags = MAKERS[kind](1), np.array([1.0, 0.0])
    spin(rng, flags)
    flags[:] = 0
    thread = threading.Thread(target=spin, args=(rng, flags), daemon=True)
    thread.start()
    statuses = []
    for _ in range(3):
        thread.join(0.03)
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            os._exit(0 if rng.random() < 1 else 1)
        statuses.append(os.waitpid(child, 0)[1])
    flags[0] = 1
    thread.join(60)
    assert statuses == [0, 0, 0] and flags[1]


@pytest.mark.parametrize("start", [0, 2**63 - 20, 2**63 - 1])
@pytest.mark.parametrize("chance", [0.0, 0.5])
def test_a_count_of_hits_that_may_outgrow_64_bits(start, chance, engine):
    def hits(rng, count, chance, n):
        for _ in range(n):
            if rng.random() < chance:
                count += 1
        return count

    compiled, (rng, twin) = jit(hits), map(np.random.default_rng, (7, 7))
    expected = hits(twin, start, chance, 100)
    assert compiled(rng, start, chance, 100) == expected and state(rng) == state(twin)
    assert compiled.stats().compiled_calls == (expected < 2**63)
