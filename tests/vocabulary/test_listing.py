"""Nothing is in the vocabulary without an example, and the lists in `docs/` follow the records.

Run this file to write those lists anew.
"""

import ast
import contextvars
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
from anyshape import _core
from anyshape._ops.effects import draws, generators, output, python_draws
from anyshape._ops.kinds import masked_arrays
from anyshape._ops.linalg import scipy_equations
from anyshape._ops.python import pure
from anyshape._ops.records import Instances
from anyshape._ops.statistics import distributions, families, multivariate
from anyshape._tracer.trace import CURRENT, Trace
from anyshape._transforms.vocabulary import VOCABULARY
from example_lines import EXAMPLES
from scipy import fft, fftpack, integrate, linalg, ndimage, signal, sparse, spatial, special

DOCS = Path(__file__).parents[2] / "docs"
LIST = re.compile(r"(?<=<!-- list -->\n).*(?=<!-- end -->)", re.DOTALL)
MODULES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft}
MODULES["np.lib.stride_tricks"] = np.lib.stride_tricks
MODULES |= {module.__name__: module for module in (fft, fftpack, linalg, ndimage, signal, special)}
MODULES |= {"scipy.integrate": integrate, "scipy.spatial.distance": spatial.distance}
MODULES["scipy.sparse"] = sparse
PUBLIC = {
    f"{prefix}.{name}": value
    for prefix, module in MODULES.items()
    for name, value in vars(module).items()
    if not name.startswith("_") and (prefix.startswith("np") or name in module.__all__)
}
DISTRIBUTIONS = {
    f"scipy.stats.{name}" for name in (*families.FAMILIES, "dirichlet", "multivariate_normal")
}
UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
NEWER = {"np.cumulative_prod", "np.cumulative_sum", "np.matvec", "np.unstack", "np.vecmat"}
"""What NumPy 2.0 lacks."""


def unwrapped(value):
    return getattr(value, "__wrapped__", value)


def is_elementwise(value):
    """Such ufuncs share one record, and `test_ufuncs.py` covers them."""
    ufunc = unwrapped(value)
    return isinstance(ufunc, np.ufunc) and not ufunc.signature


def has_proxy(value):
    # Some proxies are made from others, which they ask the current trace for.
    context = contextvars.Context()
    context.run(CURRENT.set, Trace(VOCABULARY))
    return context.run(VOCABULARY.proxy_of, value) is not None


def vocabulary():
    """For each function, class, method and attribute that compiles, the names that it goes by."""
    names = {}
    for name, value in PUBLIC.items():
        is_only_folded = VOCABULARY.record_of(value) in (
            pure.ON_CONSTANTS,
            scipy_equations.ONLY_REAL,
        )
        if not (is_elementwise(value) or is_only_folded) and has_proxy(value):
            names.setdefault(id(value), []).append(name)
    members = [
        [f"ndarray.{name}"]
        for name in dir(np.ndarray)
        if not name.startswith("_") and (VOCABULARY.method(name) or VOCABULARY.getter(name))
    ]
    return [*names.values(), *members]


def having(rule):
    """The names of the functions that have this rule, elementwise ufuncs aside."""
    numpys = {id(value) for name, value in PUBLIC.items() if name.startswith("np.")}
    return {
        name
        for name, value in PUBLIC.items()
        if name.startswith("np.") or id(value) not in numpys
        if callable(value) and value is not np.ufunc and not is_elementwise(value)
        if rule in VOCABULARY.rules_of(value)
    }


def names_in(examples):
    trees = (ast.parse(example.line) for example in examples if "eager" not in example.marks)
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {
        text
        if re.fullmatch(r"(np|scipy)[\w.]+", text := ast.unparse(node))
        else f"ndarray.{node.attr}"
        for node in nodes
    }


def bullets(names):
    groups = {}
    for home, _, name in sorted(name.rpartition(".") for name in names):
        groups.setdefault(home, []).append(f"`{name}`")
    items = (f"- **{home}**: {', '.join(members)}" for home, members in groups.items())
    return "".join(textwrap.fill(item, 100, subsequent_indent="  ") + "\n" for item in items)


def what_compiles():
    supported = {name for names in vocabulary() for name in names} & names_in(EXAMPLES)
    fused = names_in(example for example in EXAMPLES if "host" not in example.marks)
    # All of NumPy's ufuncs compile, but a reader cannot guess which of SciPy's fuse.
    ufuncs = {f"{module}.{name}" for module, name in _core.UFUNCS if module != "numpy"}
    ways = {"Fused": supported & fused | ufuncs, "Host calls": supported - fused}
    ways["Distributions"] = DISTRIBUTIONS
    return "\n".join(f"### {heading}\n\n{bullets(names)}" for heading, names in ways.items())


def what_has_a_vjp():
    def ufuncs_with(method):
        ufuncs = [np.ufunc, *(PUBLIC[name] for name in PUBLIC if name.startswith("np."))]
        ufuncs = [ufunc for ufunc in ufuncs if ufunc is np.ufunc or is_elementwise(ufunc)]
        found = [each for each in ufuncs if "vjp" in VOCABULARY.rules_of(getattr(each, method))]
        return [np.ufunc] if np.ufunc in found else found

    methods = {f"np.{each.__name__}.{name}" for name in UFUNC_METHODS for each in ufuncs_with(name)}
    # These have records of their own, unlike the ufuncs that fuse.
    ufuncs = {name for name, value in PUBLIC.items() if is_elementwise(value)}
    ufuncs = {name for name in ufuncs if VOCABULARY.record_of(unwrapped(PUBLIC[name]))}
    methods |= set(scipy_equations.ONLY_REAL.reals)
    return bullets(having("vjp") | methods | {name for name in ufuncs if name.startswith("scipy")})


def what_has_a_rule_for_names():
    # SciPy converts its arguments first, so a named array never sees one of its calls.
    numpys = {name for name in having("names") if name.startswith("np.")}
    return bullets(numpys | {name for name in NEWER if name not in PUBLIC})


PAGES = {
    "numpy.md": what_compiles,
    "gradients.md": what_has_a_vjp,
    "names.md": what_has_a_rule_for_names,
}


def test_each_entry_of_the_vocabulary_has_an_example():
    tested = names_in(EXAMPLES)
    assert [names for names in vocabulary() if tested.isdisjoint(names)] == []


def test_each_function_of_numpy_or_scipy_in_the_records_is_in_a_listed_module():
    def is_listed(real):
        if isinstance(real, str):
            return re.sub(r"^numpy\.", "np.", real) in {*PUBLIC, *NEWER}
        return id(real) in listed or "numpy" not in str(getattr(real, "__module__", ""))

    listed = set(map(id, PUBLIC.values()))
    # `tests/effects` and `test_distributions.py` cover the others.
    tested_elsewhere = draws, generators, output, pure, python_draws, distributions, multivariate
    # Only derivatives follow masked arrays, and `tests/grad` covers that.
    tested_elsewhere += (masked_arrays,)
    records = set(VOCABULARY.records).difference(*(family.RECORDS for family in tested_elsewhere))
    records = [record for record in records if not isinstance(record, Instances)]
    assert [real for record in records for real in record.reals if not is_listed(real)] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_list_on_a_page_follows_the_records(page):
    assert LIST.search((DOCS / page).read_text())[0] == PAGES[page]()


if __name__ == "__main__":
    for page, listing in PAGES.items():
        (DOCS / page).write_text(LIST.sub(listing(), (DOCS / page).read_text()))
