"""A sample of the other suites' random programs and examples, and the list in `docs/onnx.md`.

Run this file to write that list anew.
"""

import collections
import re

import numpy as np
import pytest
import scipy.signal
from anyshape import _core, grad, hessian, trace
from anyshape._transforms.exporting.complexes import COMPLEX
from anyshape._transforms.exporting.decompositions import DECOMPOSITIONS
from anyshape._transforms.exporting.fourier import TRANSFORMS
from anyshape._transforms.exporting.routines import ROUTINES
from anyshape._transforms.exporting.ufuncs import FLOAT, INTEGER, LOGICAL, SINGLE
from onnx_oracles import AGREES, LINES, MARKS, check, outcomes, outcomes_of_line
from round_trip import all_nodes
from test_listing import DOCS, LIST, bullets
from trials import Trial, arguments, function_of

CALLS = {**ROUTINES, **DECOMPOSITIONS}
OURS = ("anyshape.", "builtins.", "operator.")
MORE_LINES = [
    "np.argsort(a, 0, 'stable'), np.argmax(v[i >= 0]), np.argmin(a[:, i >= 0], 1)",
    "a[1:, None, i > 1], t[i[:2] % 2, ::-2, i[:2]], t[..., mask], t[:, mask[:, 0], i[0] : -1]",
    "t = t.copy(); t[i[0] :: -1, mask] = s; t[0, mask[:, 0]] = v; t",
    "np.linalg.solve(spd + rising[:, None, None], spd[:, :2]), np.linalg.slogdet(spd[::-1])",
    "np.linalg.inv(spd[::-1] + i[:, None, None]), np.linalg.det(np.outer(i[:2], [1, 2]))",
    "np.searchsorted(np.sort(v), a, 'right'), np.digitize(a, rising[::-1], True)",
    "np.einsum('...i,ij,kj,k,i', t, spd, a, u, v, optimize=True)",
    "h = a.astype('f2'); np.cumsum(h, 1), np.cumprod(h[:2], 0)",
    "np.percentile(rising, [x, 50, k]), np.quantile(rising, (0.25, 1)), np.isin(i, [k, 1])",
    "scipy.signal.convolve2d(a, b[:2, :3], 'same')",
    "np.all(a, 0, where=mask), np.any(a, where=mask)",
    "h = a.copy(); h[mask] = np.exp(b[mask]); np.copyto(h, v, where=mask); h",
    *(", ".join(f"{home}.fft.{name}(a).real" for name in TRANSFORMS) for home in ("np", "scipy")),
    *(
        f"h = a.copy(); np.{name}.at(h, (mask[:, 0], i[:, None]), s);"
        f" h, np.{name}.reduce(a, 1, initial=1, where=mask), np.{name}.accumulate(a.astype('f2'))"
        for name in ("add", "multiply", "maximum", "minimum")
    ),
]


@pytest.mark.parametrize(
    ("kind", "seeds"),
    [
        ("flat", range(60)),
        ("loops", range(40)),
        ("aliases", range(40)),
        ("keys", range(60)),
        ("edges", range(0, 240, 8)),
        ("gradients", range(4)),
        ("examples", range(0, 8 * len(LINES), 67)),
    ],
)
def test_a_model_agrees_or_is_refused(kind, seeds):
    counts = collections.Counter(outcome for seed in seeds for outcome in check(kind, seed))
    assert counts[AGREES] > 0.6 * counts.total(), counts


def host_calls(graph):
    return {call.summary()[0] for kind, call in all_nodes(graph._ir) if kind == "call"}


def broadcasts_what_masks_leave(x):
    return (x[x > 0] * x[x > 1]).sum() + np.prod(np.add(x[x > 0], x[x > 1]))


def test_each_host_call_in_the_tables_agrees_in_some_example():
    tested = set()
    for line in [*MORE_LINES, *(line for line in LINES if "host" in MARKS[line])]:
        function, names = function_of(line)
        called = host_calls(trace(function, *arguments(names, Trial())))
        if "scipy.linalg.cho_factor" in called:
            # Its other triangle is unspecified, so compare only the factor.
            line = re.sub(r"(\S+cho_factor\(spd, lower=True\))", r"np.tril(\1[0])", line)
        if (called & CALLS.keys()) - tested or line in MORE_LINES:
            first, *_ = outcomes_of_line(line)
            assert first == AGREES or line not in MORE_LINES, (line, first)
            tested |= called if first == AGREES else set()

    slope, calls = grad(broadcasts_what_masks_leave), [[np.array(x)] for x in ([0.5, 2], [3.0, 2])]
    assert outcomes(slope, calls) == [AGREES, AGREES]
    tested |= host_calls(trace(slope, *calls[0]))

    calls = [[np.linspace(-1, 2, size)] for size in (4, 11)]
    for derivative in (
        hessian(lambda x: np.sin(np.cumprod(x)).sum()),
        grad(lambda x: np.linalg.det(np.outer(x, x[::-1]) / 9 + np.eye(len(x)))),
        grad(lambda x: scipy.signal.lfilter(x[:2], [1, 0.5], x).sum()),
    ):
        assert outcomes(derivative, calls) == [AGREES, AGREES]
        tested |= host_calls(trace(derivative, *calls[0]))
    untested = CALLS.keys() - tested
    assert not untested, " ".join(sorted(untested))


def listing():
    ufuncs = {name: f"{home}.{name}".replace("numpy", "np") for home, name in _core.UFUNCS}
    ufuncs = {name: full for name, full in ufuncs.items() if not name.startswith("scalar_")}
    exported = {*FLOAT, *INTEGER, *LOGICAL, "where", "imag"}
    calls = [re.sub("^numpy", "np", name) for name in CALLS if not name.startswith(OURS)]
    sections = {
        "Host calls that are exported": calls,
        "Ufuncs that fuse and are not exported": [ufuncs[x] for x in ufuncs.keys() - exported],
        "Ufuncs that are exported for complex values": [ufuncs[name] for name in COMPLEX],
        "Ufuncs that are an operator for `float32` and a formula for `float64`": [
            ufuncs[name] for name in SINGLE
        ],
    }
    return "\n".join(f"### {heading}\n\n{bullets(names)}" for heading, names in sections.items())


def test_the_list_in_the_manual_follows_the_tables():
    assert LIST.search((DOCS / "onnx.md").read_text())[0] == listing()


if __name__ == "__main__":
    (DOCS / "onnx.md").write_text(LIST.sub(listing(), (DOCS / "onnx.md").read_text()))
