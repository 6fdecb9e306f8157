"""Random draws compile whole, with the stream and the types that plain Python gets."""

import random

import numpy as np
import pytest
from anyshape import jit
from anyshape._ops.effects.draws import _PARAMETERS
from effect_kit import agrees, attempt, ramp

GENERATORS = {"Generator": np.random.default_rng, "RandomState": np.random.RandomState}
DISTRIBUTIONS = [
    (kind, name)
    for kind, make in GENERATORS.items()
    for name in _PARAMETERS
    if hasattr(make(), name)
]


@pytest.mark.parametrize(("kind", "name"), DISTRIBUTIONS)
def test_each_distribution_at_each_form_of_size(kind, name):
    parameters = tuple(_PARAMETERS[name].values())

    def scenario(jit):
        @jit
        def f(rng, x):
            draw = getattr(rng, name)
            spread = [np.full(len(x), each) for each in parameters]
            sized = [draw(*parameters, size) for size in (None, (), len(x), (2, len(x)))]
            return sized, draw(*spread), draw(*spread, size=(3, len(x)))

        rng = GENERATORS[kind](1)
        return [f(rng, ramp(n)) for n in (3, 5)], rng.random()

    agrees(scenario)


FORMS = [
    lambda rng, x: rng.choice(x),
    lambda rng, x: rng.choice(len(x)),
    lambda rng, x: rng.choice(x, size=2, replace=False, p=x / x.sum()),
    lambda rng, x: rng.choice(len(x), (2, 3)),
    lambda rng, x: rng.permutation(len(x)),
    lambda rng, x: rng.permutation(x),
    lambda rng, x: (rng.shuffle(x[1:]), x),
    lambda rng, x: rng.dirichlet(x, 2),
    lambda rng, x: rng.multinomial(7, x / x.sum()),
    lambda rng, x: rng.multivariate_normal(x, np.eye(len(x)), size=2),
    lambda rng, x: x[rng.binomial(len(x) - 1, 0.5)],
]


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("form", FORMS)
def test_draws_from_arrays(kind, form):
    def scenario(jit):
        f, rng = jit(form), GENERATORS[kind](2)
        return [f(rng, ramp(n, 1)) for n in (4, 7, 4)], rng.random()

    agrees(scenario)


GENERATOR_FORMS = [
    lambda rng, x: (rng.random(out=x), x),
    lambda rng, x: (rng.standard_gamma(2.0, len(x) - 1, out=x[1:]), x),
    lambda rng, x: rng.normal(size=rng.poisson(3)),
    lambda rng, x: rng.uniform(size=[(x > 2).sum(), 2]),
    lambda rng, x: rng.choice(x, 3, replace=False, shuffle=False),
    lambda rng, x: rng.choice(np.outer(x[1:], x), (2, 3), axis=1),
    lambda rng, x: rng.choice(np.outer(x[1:], x), 2, True, None, -1),
    lambda rng, x: rng.permutation(x=np.outer(x, x + 1), axis=1),
    lambda rng, x: rng.permuted(np.outer(x[1:], x).T, axis=1),
    lambda rng, x: (rng.permuted(x, out=x) + 1, x),
    lambda rng, x: (rng.shuffle(z := np.outer(x, x + 1), axis=1), z),
    lambda rng, x: np.random.default_rng(rng.integers(99)).random(len(x)),
    lambda rng, x: (np.random.default_rng([1, len(x)]) or rng).random(),
    lambda rng, x: np.random.RandomState(seed=len(x)).randn(*x.shape),
    lambda rng, x: random.Random(len(x)).gauss(0, 1),
]


@pytest.mark.parametrize("form", GENERATOR_FORMS)
def test_the_options_of_a_generator(form):
    def scenario(jit):
        f, rng = jit(form), np.random.default_rng(2)
        return [f(rng, ramp(n, 1)) for n in (4, 7, 4)], rng.random()

    agrees(scenario)


GLOBAL_FORMS = [
    lambda x: x * random.choice([-1, 1]),
    lambda x: x * random.choice((0.5, 1 / len(x))),
    lambda x: x[random.choice(range(1, len(x), 2))],
    lambda x: x[random.sample(range(len(x)), 2)],
    lambda x: random.sample([1.5, 2.5, 3.5], k=1),
    lambda x: (random.shuffle(order := [0, 1, 2]), x[order], order),
    lambda x: (np.random.shuffle(rates := [0.1, 1 / len(x)]), rates),
    lambda x: random.choices([0, 1, 5], weights=x[1:4], k=2) + random.choices(x),
    lambda x: (random.gauss(mu=0, sigma=x.max()), random.uniform(x[0], 9)),
    lambda x: (random.randint(0, 2**40), random.randrange(0, len(x), step=2)),
    lambda x: (np.random.ranf(len(x)), np.random.sample()),
    lambda x: (np.random.seed([len(x), 2]), random.seed("words"), random.random()),
]


@pytest.mark.parametrize("form", GLOBAL_FORMS)
def test_the_forms_of_the_modules(form):
    def scenario(jit):
        f = jit(form)
        np.random.seed(3)
        random.seed(4)
        return [(f(ramp(n)), np.random.rand(), random.random()) for n in (4, 7, 5)]

    agrees(scenario)


def test_the_global_streams_are_shared_with_the_caller():
    def scenario(jit):
        @jit
        def f(x):
            return x + np.random.randn(*x.shape) * random.random() + random.randint(0, len(x))

        np.random.seed(3)
        random.seed(4)
        return [(f(ramp(n)), np.random.rand(), random.random()) for n in (2, 5, 3)]

    agrees(scenario)


def test_a_generator_that_the_function_makes_and_keeps():
    def scenario(jit):
        @jit
        def f(x, seed):
            rng = np.random.default_rng(seed)
            return x + rng.normal(size=x.shape) * rng.integers(9, dtype=np.uint8), rng

        results = [f(ramp(3), seed) for seed in (1, 2, 1)]
        return [(y, rng.random()) for y, rng in results]

    agrees(scenario)


def test_an_unused_draw_and_equal_draws_all_happen():
    def scenario(jit):
        @jit
        def f(rng, n):
            rng.random(n)
            return rng.random(n) - rng.random(n)

        rng = np.random.default_rng(5)
        return f(rng, 3), f(rng, 4), rng.random()

    agrees(scenario)


def test_a_bad_parameter_raises_after_the_earlier_draws():
    def scenario(jit):
        @jit
        def f(rng, scale):
            return rng.random(2) + rng.normal(0, scale, 2) + rng.random(2)

        rng = np.random.default_rng(6)
        return [attempt(f, rng, scale) for scale in (1.0, -1.0, 2.0)]

    agrees(scenario)


def test_a_draw_reads_a_memmap_as_its_values(tmp_path):
    def scenario(jit):
        @jit
        def f(rng, x):
            return rng.normal(x), rng.choice(x, 2), rng.permutation(x), rng.permuted(x)

        rng, mapped = np.random.default_rng(7), np.memmap(tmp_path / "x", float, "w+", shape=5)
        mapped[:] = ramp(5)
        return f(rng, mapped), f(rng, mapped[1:])

    agrees(scenario)


def test_the_callers_list_is_shuffled_in_place():
    def scenario(jit):
        @jit
        def f(rng, rates):
            rng.shuffle(rates)
            return rates[0]

        rng, rates = np.random.default_rng(8), [0.1, 0.2, 0.3, 0.4]
        return [f(rng, rates) for _ in range(3)], rates

    agrees(scenario)


def test_strict_gives_numpys_error_for_an_option_that_it_lacks():
    with pytest.raises(TypeError, match="axis"):
        jit(lambda rng, x: rng.choice(x, axis=0), strict=True)(np.random.RandomState(0), ramp(3))
