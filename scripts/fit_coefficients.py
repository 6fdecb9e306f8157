"""Write the polynomials and constants of the mathematical kernels, and their reference values.

Run ``python scripts/fit_coefficients.py && cargo fmt`` with mpmath installed. Each polynomial is
the shortest whose error stays within its share of the final result's rounding error.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

Real = Any
Function = Callable[[Real], Real]

mp.mp.dps = 100
KERNELS = Path(__file__).parent.parent / "rust" / "kernels"
PRECISIONS = (24, 53)
NODES = 160


@dataclass(frozen=True)
class Fit:
    """A polynomial for `target`. `weight` turns its error into the result's relative error."""

    name: str
    doc: str
    target: Function
    weight: Function
    low: Real
    high: Real | tuple[Real, Real]
    tolerance: float  # in units of 2^-precision


def of_square(f: Function) -> Function:
    """The P for which the odd function f(x) is x + x^3 P(x^2)."""
    return lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def odd_fit(name: str, f: Function, high: Real, tolerance: float) -> Fit:
    doc = f"`{name.lower()}(x) = x + x^3 P(x^2)` up to {mp.nstr(high, 3)}."
    target = of_square(f)
    return Fit(name, doc, target, lambda z: z / (1 + z * target(z)), 0, high**2, tolerance)


HALF_LN2 = mp.log(2) / 2 + 0.0001
LOG_RANGE = ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2 + 0.00001
# A little over pi / 4: the quadrant of a large argument is itself rounded.
OCTANT = mp.mpf(0.79)

FITS = [
    Fit(
        "EXP",
        "`exp(r) = 1 + r + r^2 P(r)` within half of `ln 2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        -HALF_LN2,
        HALF_LN2,
        0.2,
    ),
    Fit(
        "EXP_FINE",
        "The same, for results that cancel the leading 1 or must often be exact.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        -HALF_LN2,
        HALF_LN2,
        0.05,
    ),
    Fit(
        "LOG",
        "`2 atanh(s) = 2s + s^3 P(s^2)` up to `3 - sqrt(8)`.",
        lambda z: 2 * of_square(mp.atanh)(z),
        lambda z: z / 2,
        0,
        LOG_RANGE,
        0.1,
    ),
    Fit(
        "LOG_FINE",
        "`2 atanh(s) = 2s + 2s^3 / 3 + s^5 P(s^2)` there, to twelve more bits than a float has.",
        lambda z: 2 * (of_square(mp.atanh)(z) - mp.mpf(1) / 3) / z,
        lambda z: z**2 / 2,
        0,
        LOG_RANGE,
        2**-13,
    ),
    odd_fit("SIN", mp.sin, OCTANT, 0.15),
    Fit(
        "COS",
        "`cos(x) = 1 + x^2 P(x^2)` up to 0.79.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        0,
        OCTANT**2,
        0.15,
    ),
    odd_fit("TANH", mp.tanh, mp.mpf(0.625), 0.3),
    odd_fit("ASIN", mp.asin, mp.mpf(0.5), 0.15),
    odd_fit("ATAN", mp.atan, mp.mpf(1), 0.15),
    Fit(
        "ERF",
        "`erf(x) = x + x P(x^2)` up to 1.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0,
        1,
        0.3,
    ),
    Fit(
        "LOG_ERFC",
        "`erf(x) = 1 - exp(P(x - 1))` from 1 to where it rounds to 1: 4, or 6.",
        lambda t: mp.log(mp.erfc(1 + t)),
        # The floor keeps the error in the exponent small enough to act linearly.
        lambda t: mp.erfc(1 + t) + mp.erfc(5.5),
        0,
        (3, 5),
        0.3,
    ),
]

# Name, description, value, number of parts, and the bits that the first part leaves unused.
CONSTANTS = [
    ("LN_2", "`ln 2`; any exponent times the first part is exact.", mp.log(2), 2, (8, 11)),
    ("LOG10_2", "`log10(2)`.", mp.log10(2), 2, (0, 0)),
    ("LOG2_E", "`log2(e)`.", 1 / mp.log(2), 2, (0, 0)),
    ("LOG10_E", "`log10(e)`.", 1 / mp.log(10), 2, (0, 0)),
    ("HALF_PI", "`pi / 2`.", mp.pi / 2, 3, (0, 0)),
    ("TWO_THIRDS", "`2 / 3`.", mp.mpf(2) / 3, 2, (0, 0)),
]

# The function and the ranges of its arguments, for the table that the Rust tests read.
REFERENCES: dict[str, tuple[Callable[..., Real], list[tuple[float, float]]]] = {
    "exp": (mp.exp, [(-700, 700)]),
    "exp2": (lambda x: 2**x, [(-1000, 1000)]),
    "expm1": (mp.expm1, [(-2, 2)]),
    "log": (mp.log, [(0.3, 3)]),
    "log2": (lambda x: mp.log(x, 2), [(0.3, 3)]),
    "log10": (mp.log10, [(0.3, 3)]),
    "log1p": (mp.log1p, [(-0.7, 2)]),
    "sin": (mp.sin, [(-1000, 1000)]),
    "cos": (mp.cos, [(-1000, 1000)]),
    "tan": (mp.tan, [(-1000, 1000)]),
    "expit": (mp.sigmoid, [(-20, 20)]),
    "tanh": (mp.tanh, [(-2, 2)]),
    "erf": (mp.erf, [(-3, 3)]),
    "arcsin": (mp.asin, [(-1, 1)]),
    "arccos": (mp.acos, [(-1, 1)]),
    "arctan": (mp.atan, [(-3, 3)]),
    "arctan2": (mp.atan2, [(-1, 1), (-1, 1)]),
    "power": (mp.power, [(0.7, 1.42), (-1900, 1900)]),
    "sinh": (mp.sinh, [(-2, 2)]),
    "cosh": (mp.cosh, [(-30, 30)]),
    "hypot": (mp.hypot, [(-9, 9), (-9, 9)]),
}


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def polynomial(fit: Fit, terms: int, precision: int) -> tuple[list[Real], Real]:
    """Near-minimax coefficients of that precision, lowest first, and their weighted error."""
    high = fit.high[PRECISIONS.index(precision)] if isinstance(fit.high, tuple) else fit.high
    cosines = [mp.cospi((i + mp.mpf(0.5)) / NODES) for i in range(NODES)]
    nodes = [fit.low + (high - fit.low) * (1 + c) / 2 for c in cosines]
    weights = [fit.weight(x) for x in nodes]
    goal = [w * fit.target(x) for x, w in zip(nodes, weights, strict=True)]
    basis = [[w * x**j for x, w in zip(nodes, weights, strict=True)] for j in range(terms)]

    def errors(coefficients: list[Real]) -> list[Real]:
        return [g - mp.fdot(coefficients, (b[i] for b in basis)) for i, g in enumerate(goal)]

    def least_squares(fixed: list[Real], emphasis: list[Real]) -> list[Real]:
        free, left = basis[len(fixed) :], errors(fixed)
        scaled = [[e * v for e, v in zip(emphasis, b, strict=True)] for b in free]
        gram = mp.matrix([[mp.fdot(s, b) for b in free] for s in scaled])
        return [*fixed, *mp.lu_solve(gram, mp.matrix([mp.fdot(s, left) for s in scaled]))]

    # Lawson's iteration: stress the nodes with large errors until they are all alike.
    emphasis = [mp.mpf(1)] * NODES
    for _ in range(6):
        sizes = [abs(e) for e in errors(least_squares([], emphasis))]
        largest = max(sizes)
        emphasis = [e * (size / largest + 0.01) for e, size in zip(emphasis, sizes, strict=True)]
    # Round one coefficient at a time, so that the later ones make up for it.
    coefficients: list[Real] = []
    for j in range(terms):
        coefficients.append(rounded(least_squares(coefficients, emphasis)[j], precision))
    return coefficients, max(map(abs, errors(coefficients))) * 2**precision


def shortest(fit: Fit, precision: int) -> list[Real]:
    for terms in range(2, 30):
        coefficients, error = polynomial(fit, terms, precision)
        if error <= fit.tolerance:
            print(f"{fit.name}: {terms} terms of {precision} bits, error {mp.nstr(error, 2)}")
            return coefficients
    raise ArithmeticError(f"no polynomial is good enough for {fit.name}")


def split(value: Real, count: int, precision: int, spare: int) -> list[Real]:
    parts = [rounded(value, precision - spare)]
    while len(parts) < count:
        parts.append(rounded(value - mp.fsum(parts), precision))
    return parts


def table(name: str, doc: str, single: list[Real], double: list[Real]) -> str:
    columns = (", ".join(repr(float(x)) for x in column) for column in (single, double))
    fields = "single: &[{}], double: &[{}]".format(*columns)
    return f"/// {doc}\npub const {name}: Table = Table {{ {fields} }};\n"


def tables() -> str:
    items = [
        "//! Polynomials, lowest power first, and constants as sums of ever smaller parts.\n//!\n"
        "//! Written by `scripts/fit_coefficients.py`: edit that, not this.\n",
        '#![expect(clippy::approx_constant, reason = "a first part is the constant, rounded")]\n',
        "use super::floats::Table;\n",
    ]
    items += [table(f.name, f.doc, *(shortest(f, p) for p in PRECISIONS)) for f in FITS]
    for name, doc, value, count, spares in CONSTANTS:
        parts = (split(value, count, *pair) for pair in zip(PRECISIONS, spares, strict=True))
        items.append(table(name, doc, *parts))
    return "\n".join(items)


def references() -> str:
    rng = random.Random(0)
    lines = ["# Written by scripts/fit_coefficients.py: name, arguments, result, its remainder."]
    for name, (f, ranges) in REFERENCES.items():
        for _ in range(24):
            arguments = [round(rng.uniform(*limits), 5) for limits in ranges]
            result, remainder = split(f(*map(mp.mpf, arguments)), 2, 53, 0)
            numbers = " ".join(map(repr, [*arguments, float(result)]))
            lines.append(f"{name} {numbers} {float(remainder):.2e}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (KERNELS / "src" / "math" / "tables.rs").write_text(tables())
    (KERNELS / "tests" / "kernels" / "reference.txt").write_text(references())
