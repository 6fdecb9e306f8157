"""Random contracts and calls get the same verdict from us, compiled or not, as from jaxtyping."""

import random

import anyshape
import jaxtyping
import numpy as np
import pytest
from beartype import beartype

FAMILIES = """Shaped Num Real Inexact Integer Bool Int UInt Float Complex Int8 Int32 Int64 UInt8
    UInt64 Float16 Float32 Float64 Complex64 Complex128""".split()  # noqa: SIM905
DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]
FORMULAS = ["{0}+1", "2*{0}", "{0}*{1}", "{0}//2", "{0}%2+{1}", "max({0},{1})", "{0}+{{k}}"]


class Call:
    """Random annotations, with arrays that fit them or nearly do."""

    def __init__(self, rng):
        self.rng, self.bound = rng, []
        self.sizes = {name: rng.randrange(5) for name in "abck"}
        self.runs = {name: rng.choices(range(4), k=rng.randrange(3)) for name in "uv"}
        self.parts = [self.array() for _ in range(rng.randint(2, 4))]

    def entry(self):
        rng, name = self.rng, self.rng.choice("abc")
        size, fixed = self.sizes[name], rng.randrange(4)
        # jaxtyping has no answer for a formula whose names are not bound yet.
        if self.bound and rng.random() < 0.25:
            text = rng.choice(FORMULAS).format(*rng.choices(self.bound, k=2))
            size = eval(text.format(**self.sizes), dict(self.sizes))
            return rng.choice([(text, size), (f"#{text}", rng.choice([size, 1]))])
        return rng.choice(
            [(name, size)] * 4
            + [(f"#{name}", rng.choice([size, 1]))] * 2
            + [(f"rows={name}", size), ("{k}", self.sizes["k"]), (f"_{name}", fixed), ("_", fixed)]
            + [(f"{fixed}", fixed), (f"rows={fixed}", fixed), (f"#{fixed}", rng.choice([fixed, 1]))]
        )

    def run(self):
        rng, name = self.rng, self.rng.choice("uv")
        sizes = self.runs[name]
        stretched = [rng.choice([size, 1]) for size in sizes[rng.randrange(2) :]]
        named = [(f"*{name}", sizes), (f"*#{name}", stretched), (f"#*{name}", stretched)]
        return rng.choice([*named, ("...", stretched), ("*_", sizes)])

    def array(self):
        rng = self.rng
        entries = [(text, [size]) for text, size in (self.entry() for _ in range(rng.randrange(4)))]
        if rng.random() < 0.4:
            entries.insert(rng.randint(0, len(entries)), self.run())
        shape = [size for _, sizes in entries for size in sizes]
        if rng.random() < 0.3:
            at = rng.randint(0, len(shape))
            shape[at : at + rng.choice([0, 1, 1, 1])] = rng.choices(
                range(4), k=rng.choice([0, 1, 1])
            )
        family = rng.choice(FAMILIES)
        allowed = [
            d
            for d in DTYPES
            if isinstance(np.zeros((), d), getattr(jaxtyping, family)[np.ndarray, ""])
        ]
        value = np.zeros(shape, rng.choice(allowed if rng.random() < 0.95 else DTYPES))
        form = rng.choice(["{}"] * 4 + ["{} | None", "tuple[{}, int]", "Bool[Array, '9'] | {}"])
        if form == "{}":
            self.bound += [text for text, _ in entries if text in self.sizes]
        value = (
            (value, 0)
            if "tuple" in form
            else None
            if "None" in form and rng.random() < 0.5
            else value
        )
        return form.format(f"{family}[Array, {' '.join(text for text, _ in entries)!r}]"), value

    def source(self):
        *arguments, (result, _) = self.parts
        parameters = ", ".join(f"x{i}: {text}" for i, (text, _) in enumerate(arguments))
        return f"def function({parameters}, result, k) -> {result}: return result"

    def function(self, library):
        scope = {name: getattr(library, name) for name in FAMILIES} | {"Array": np.ndarray}
        exec(self.source(), scope)
        return scope["function"]

    def passes(self, function, error):
        try:
            function(*(value for _, value in self.parts), self.sizes["k"])
        except error:
            return False
        return True


@pytest.mark.parametrize("seed", range(4))
def test_the_verdicts_agree(seed):
    rng, passed, count = random.Random(seed), 0, 200
    for _ in range(count):
        call = Call(rng)
        theirs = jaxtyping.jaxtyped(typechecker=beartype)(call.function(jaxtyping))
        verdict = call.passes(theirs, jaxtyping.TypeCheckError)
        ours = anyshape.checked(call.function(anyshape))
        for function in (
            ours,
            anyshape.jit(ours, strict=True),
            anyshape.checked(call.function(jaxtyping)),
        ):
            assert call.passes(function, anyshape.ContractError) == verdict, (
                call.source(),
                call.parts,
            )
        passed += verdict
    assert 0.3 < passed / count < 0.7
