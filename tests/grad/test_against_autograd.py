"""Random programs have the gradients and the Hessian-vector products that HIPS autograd finds.

Autograd cannot write to an array, so a program that does is compared with a pure twin of itself.
"""

import os
import random

import autograd
import autograd.numpy
import numpy as np
import pytest
from anyshape import grad, value_and_grad
from slopes import assert_close, inner

PROGRAMS = int(os.environ.get("ANYSHAPE_GRADIENT_PROGRAMS", "100"))

# The letters are the kinds of value: a matrix (n, m), a row (m,), a column (n, 1), a scalar.
ELEMENTWISE = [
    "np.tanh({x})",
    "np.sin({x}) * {y}",
    "np.exp(-({x} ** 2))",
    "np.log1p({x} ** 2)",
    "np.sqrt(1 + {x} * {x})",
    "{x} + {y}",
    "{x} - 0.5 * {y}",
    "{x} / (2 + np.cos({y}))",
    "np.arctan({x}) ** 3",
    "(1.5 + np.sin({x})) ** np.tanh({y})",
    "np.maximum({x}, 0.3 + 0.5 * {y})",
    "np.abs({x} + 0.37)",
    "np.logaddexp({x}, {y})",
    "np.where({x} > 0.123, {x} * np.cos({y}), np.sin({x}))",
]
SHAPED = {
    "M": [
        "{M}[::-1]",
        "{M}.T.reshape({M}.shape)",
        "{R} * {C}",
        "{C} @ {R}[None]",
        "np.tanh({M} @ {M}.T) @ {M} / len({M})",
        "np.einsum('ij,kj,kl->il', {M}, {M}, np.tanh({M})) / {M}.size",
        "np.concatenate([{M}[1:], {R}[None]])",
        "np.concatenate([{C}, {M}[:, :-1] * {M}[:, 1:]], axis=1)",
        "np.cumsum({M}, axis=1) / {M}.shape[1]",
        "{M}[rows]",
        "{M} - {M}.max(axis=1, keepdims=True)",
        "np.tanh({M}[:, None] - {M}[None]).mean(axis=1)",
    ],
    "R": [
        "{M}.mean(axis=0)",
        "{M}[-1]",
        "{M}.min(axis=0)",
        "np.tanh({C}[:, 0] @ {M})",
        "np.linalg.solve({M}.T @ {M} + np.eye({M}.shape[1]), {R})",
        "np.roll({R}, 1)",
    ],
    "C": [
        "{M}.sum(axis=1, keepdims=True) / {M}.shape[1]",
        "np.tanh({M} @ {R})[:, None]",
        "{M}[:, 1:2]",
        "np.prod(1 + 0.1 * np.tanh({M}), axis=1)[:, None]",
    ],
    "S": [
        "{M}.mean()",
        "{R}[0] * {C}[-1, 0]",
        "np.tanh({R} @ {R})",
        "np.var({M})",
        "np.mean({M}[mask] ** 2)",
        "np.linalg.slogdet({M}.T @ {M} + np.eye({M}.shape[1]))[1]",
    ],
}
WRITES = [
    ("{t}[0] = {R}", "np.concatenate([{R}[None], {t}[1:]])"),
    ("{t}[1:] *= np.tanh({t}[:-1])", "np.concatenate([{t}[:1], {t}[1:] * np.tanh({t}[:-1])])"),
    ("{t}.T[-1] += {C}[:, 0]", "np.concatenate([{t}[:, :-1], {t}[:, -1:] + {C}], axis=1)"),
    ("{t} /= 2 + np.sin({t}[::-1])", "{t} / (2 + np.sin({t}[::-1]))"),
    ("{t}[mask] = {S}", "np.where(mask, {S} + 0 * {t}, {t})"),
    ("{t}[mask] *= {M}[mask]", "np.where(mask, {t} * {M}, {t})"),
    ("np.add.at({t}, rows, {M})", "{t} + (np.arange(len(rows))[:, None] == rows) @ {M}"),
]
SMALLER = {"M": "MRCS", "R": "RS", "C": "CS", "S": "S"}


def program(seed):
    """The source of a loss, and that of its pure twin."""
    rng, names = random.Random(seed), {"M": ["a", "b"], "R": ["r"], "C": ["c"], "S": ["s"]}
    lines = [("a, b, r, c, s = params",) * 2]
    for step in range(rng.randint(2, 12)):
        kind, name = rng.choice("MMMRCS"), f"v{step}"
        picks = {letter: rng.choice(names[letter][-3:]) for letter in names}
        if rng.random() < 0.5:
            picks |= {"x": picks[kind], "y": rng.choice(names[rng.choice(SMALLER[kind])])}
            value = rng.choice(ELEMENTWISE).format(**picks)
        else:
            value = rng.choice(SHAPED[kind]).format(**picks)
        is_written = kind == "M" and rng.random() < 0.5
        # A new array, which stands for no other.
        lines.append((f"{name} = ({value}) + 0.0" if is_written else f"{name} = {value}",) * 2)
        for write, twin in rng.choices(WRITES, k=is_written * rng.randint(1, 3)):
            lines.append(
                (write.format(t=name, **picks), f"{name} = {twin.format(t=name, **picks)}")
            )
        names[kind].append(name)
    total = " + ".join(f"np.mean(np.sin({values[-1]}))" for values in names.values())
    lines.append((f"return {total}",) * 2)
    return [
        "\n    ".join(("def loss(params, rows, mask):", *side)) for side in zip(*lines, strict=True)
    ]


def defined(source, numpy):
    exec(source, scope := {"np": numpy})
    return scope["loss"]


def inputs(rng, n, m):
    arrays = [rng.standard_normal(shape) for shape in [(n, m), (n, m), m, (n, 1)]]
    mask = rng.random((n, m)) < 0.5
    mask[0, 0] = True
    return (*arrays, 0.7), rng.integers(0, n, n), mask


@pytest.mark.filterwarnings("ignore:Output seems independent", "ignore:overflow:RuntimeWarning")
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program(seed):
    (source, twin), rng = program(seed), np.random.default_rng(seed)
    print(source)
    loss, theirs = defined(source, np), defined(twin, autograd.numpy)
    compiled = value_and_grad(loss)
    for sizes in [(3, 4), (rng.integers(3, 70), rng.integers(3, 40))]:
        arguments = inputs(rng, *sizes)
        assert_close(compiled(*arguments), autograd.value_and_grad(theirs)(*arguments), 1e-9)
    assert compiled.stats().traces == 1
    arguments, direction = inputs(rng, 4, 3), inputs(rng, 4, 3)[0]

    def their_slope(*arguments):
        pairs = zip(autograd.grad(theirs)(*arguments), direction, strict=True)
        return sum(autograd.numpy.sum(slope * step) for slope, step in pairs)

    product = grad(lambda *arguments: inner(grad(loss)(*arguments), direction))
    assert_close(product(*arguments), autograd.grad(their_slope)(*arguments), 1e-8)
