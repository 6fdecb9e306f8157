"""Random NumPy programs with their arguments, grown one statement at a time.

Every value is a small whole number, or is kept out of reductions and comparisons, so any order of
summation gives the same bits and answers can be compared exactly.

The last array and the two numbers may be captured state instead of arguments.
"""

import itertools
import math
import warnings
from types import SimpleNamespace

import numpy as np
from agreement import twin

DTYPES = ["f8", "f8", "f8", "f4", "i8", "i4", "i2", "u1", "i1", "?"]
SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 17, 33, 70, 300, 700, 3000, 40_000]
MOST_ELEMENTS = 300_000
CAPTURES = ["global_{}", "settings.{}", "table['{}']"]

UNARY = [
    "-{}",
    "abs({})",
    "+{}",
    "np.sign({})",
    "{}.copy()",
    "np.floor({})",
    "{} ** 2",
    "~({} > 0)",
]
UNARY += ["np.clip({}, 1, 3)", "np.zeros_like({})", "np.asarray({})", "np.ascontiguousarray({})"]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "np.minimum({}, {})", "{} < {}"]
BINARY += ["{} == {}", "{} // {}", "{} % {}", "np.where({0} > 1, {0}, {1})", "{} @ {}", "{} & {}"]
REDUCTIONS = ["sum", "sum", "sum", "max", "min", "argmax", "argmin", "any", "all"]
VOCABULARY = """
    np.concatenate([{x}, {y}], {axis})
    np.stack([{x}, {y}], {axis})
    np.hstack([{x}, {y}, {x}])
    np.array_split({x}, 3, {axis})[1]
    np.roll({x}, k, {axis})
    np.roll({x}, -1)
    np.roll({x}, (1, k), (0, -1)) - {x}
    np.flip({x}, {axis})
    np.pad({x}, (1, 2), "{mode}")
    np.tile({x}, 2)
    np.repeat({x}, 2, {axis})
    np.diff({x}, axis={axis})
    np.cumsum({x}, {axis})
    np.sort({x}, {axis})
    np.triu({x}, k)
    np.diagonal({x}, k)
    np.einsum("...i,...i->...", {x}, {y})
    np.einsum("ij,kj->ik", {x}, {y})
    np.einsum("ij->ji", {x})
    np.select([{x} > 1, {x} < 0], [{y}, 2])
    np.take({x}, np.argsort({y}, None, "stable")[:5] % 2, {axis})
    {x}[[0, -1, 0]]
    {x}[{y}.astype(int) % len({x})]
    {x}[..., {y}.astype("i2") % 2 - 1] + 1
    {x}[{y}.astype(int) % 2, ..., np.arange({y}.shape[-1]) % 2]
    np.take_along_axis({x}, {y}.astype(int) % 2, {axis})
    {x}[{x}.argmax() % 2] * 1
    {x}[{y}.argmin() % 3 :]
    {x}[{x} > 0]
    {x}[{y} > 0] + {y}[{y} > 0]
    {x}[{y} != s].sum()
    {x}[{y} > 0].max(axis=0)
    ({x} + 1j * {y}).imag * 1
""".strip().split("\n    ")
VOCABULARY_WRITES = """
    {x}[{x} > 0] = k
    {x}[{y} > 0] -= 1
    {x}[{x} < 2] = {y}[{x} < 2] * 2
    {x}[{x} > 0] = {y}
    {x}[[0, -1]] += 1
    {x}[{y}.argmax() % 2][...] = 1
    np.add.at({x}, [0, 0, -1], 1)
    np.add({x}, {y}, out={x}, where={y} > 0)
    np.copyto({x}, {y}, where={x} < 1)
    np.fill_diagonal({x}, 2)
    {x}.sort({axis})
""".strip().split("\n    ")
INEXACT = ["{} / 3", "np.sqrt(abs({}))", "{} * 0.1 + 0.3", "{}.mean()", "{}.mean(-1)"]


def random_array(rng, shape, dtype):
    """An array of this shape whose axes are in any order, reversed or spaced out."""
    plain = rng.random() < 0.5
    order = list(range(len(shape)))
    steps = [1 if plain else rng.choice([1, 1, -1, 2]) for _ in shape]
    if not plain:
        rng.shuffle(order)
    full = [shape[axis] * abs(steps[axis]) for axis in order]
    values = np.random.default_rng(rng.getrandbits(32)).integers(-4, 5, full)
    owner = np.array(abs(values) if dtype == "u1" else values, dtype)
    return owner.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


def random_key(rng, table, common):
    """The text of a key into `table`, and the arrays `i` in it, which broadcast to `common`."""
    items, indices = [], []
    for axis, size in enumerate(table.shape):
        item = rng.choice(["array", "array", ":", "::-1", "-1", "None, :"])
        if item == "array" or (axis == table.ndim - 1 and not indices):
            shape = [rng.choice([n, n, 1]) for n in common[rng.randrange(len(common)) :]]
            index = random_array(rng, shape, rng.choice(["i8", "i8", "i4", "i1", "u1"]))
            np.clip(index, max(-size, np.iinfo(index.dtype).min), size - 1, out=index)
            item = f"i[{len(indices)}]"
            indices.append(index)
        items.append(item)
    return ", ".join(items), indices


def overlapping(rng, array, model):
    """An array like `model` in the memory of `array`, if one fits there."""
    memory = array.base.reshape(-1)
    if array.dtype != model.dtype or memory.size < model.size:
        return model
    if array.shape == model.shape and rng.random() < 0.6:
        return rng.choice([array, array[...], np.flip(array)[...] if array.ndim else array])
    start = rng.randint(0, memory.size - model.size)
    return memory[start : start + model.size].reshape(model.shape)


class Program:
    """`function` works on `arguments`, and may work on others from `make_arguments`."""

    def __init__(self, rng):
        self.rng = rng
        self.axes = [[rng.randrange(3) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3]))]]
        for _ in range(rng.randrange(3)):
            self.axes.append(
                rng.choice([self.axes[0], self.axes[0][1:], self.axes[0][::-1], [rng.randrange(3)]])
            )
        shared = rng.choice(DTYPES)
        self.dtypes = [rng.choice([shared, rng.choice(DTYPES)]) for _ in self.axes]
        self.arguments = self.make_arguments()
        parameters = [f"a{i}" for i in range(len(self.axes))]
        self.names, self.lines = list(parameters), []
        self.scope = dict(zip([*parameters, "k", "s"], twin(self.arguments), strict=True), np=np)
        wanted = rng.randint(1, 12)
        for _ in range(5 * wanted):
            if len(self.lines) < wanted:
                self.attempt()
        results = [self.pick() for _ in range(rng.randint(1, 3))]
        if self.scope[last := self.pick()].size:
            results.append(rng.choice(INEXACT[: 5 if self.scope[last].ndim else 4]).format(last))
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {', '.join(results)},"])
        self.variables = [*parameters, "k", "s"]
        self.captured = {
            name: rng.choice(CAPTURES) for name in self.variables[-3:] if rng.random() < 0.25
        }
        reads = "".join(
            f"    {name} = {form.format(name)}\n" for name, form in self.captured.items()
        )
        given = ", ".join(name for name in self.variables if name not in self.captured)
        self.source = f"def program({given}):\n{reads}{body}"
        self.namespace = {"np": np, "settings": SimpleNamespace(), "table": {}}
        exec(self.source, self.namespace)
        self.function = self.namespace["program"]

    def call(self, function, arguments):
        """Calls `function`, with some of `arguments` put where it will find them."""
        values = dict(zip(self.variables, arguments, strict=True))
        for name, form in self.captured.items():
            exec(
                f"{form.format(name)} = values.pop('{name}')",
                self.namespace | {"values": values},
                self.namespace,
            )
        return function(*values.values())

    def make_arguments(self):
        rng = self.rng
        sizes = [rng.choice(SIZES) for _ in range(3)]
        while (
            max(math.prod(max(sizes[axis], 1) for axis in axes) for axes in self.axes)
            > MOST_ELEMENTS
        ):
            sizes[sizes.index(max(sizes))] //= 7
        arrays = [
            random_array(rng, [sizes[axis] for axis in axes], dtype)
            for axes, dtype in zip(self.axes, self.dtypes, strict=True)
        ]
        if len(arrays) > 1 and rng.random() < 0.2:
            arrays[-1] = overlapping(rng, arrays[0], arrays[-1])
        return (*arrays, rng.randint(-2, 3), float(rng.randint(-2, 3)))

    def pick(self):
        return self.names[-1 - min(int(self.rng.expovariate(0.5)), len(self.names) - 1)]

    def operand(self):
        return (
            self.rng.choice(["2", "3", "k", "s", "1.0"])
            if self.rng.random() < 0.25
            else self.pick()
        )

    def key(self, name):
        rng, items = self.rng, []
        for _ in range(rng.randint(0, self.scope[name].ndim)):
            slices = [
                ":",
                ":",
                "1:",
                ":-1",
                "1:-1",
                "2:",
                ":-2",
                "::-1",
                "::2",
                "1::2",
                "-3:",
                "k:",
                ":k",
                "5:0:-2",
            ]
            items.append(rng.choice([*slices, "0", "-1", "k", f"len({name}) // 2"]))
        for extra in ("None", "..."):
            if rng.random() < 0.2:
                items.insert(rng.randint(0, len(items)), extra)
        return f"{name}[{', '.join(items) or '...'}]"

    def reduction(self, name, keepdims):
        rng, rank = self.rng, self.scope[name].ndim
        axes = [None, *range(-rank, rank), tuple(rng.sample(range(rank), rng.randint(0, rank)))]
        return f"{name}.{rng.choice(REDUCTIONS)}(axis={rng.choice(axes)}, keepdims={keepdims})"

    def statement(self, target):
        rng, x = self.rng, self.pick()
        rank = self.scope[x].ndim
        reshapes = [
            "reshape(-1)",
            "ravel()",
            "flatten()",
            "reshape(-1, 2)",
            f"reshape({x}.shape[::-1])",
        ]
        shifted = rng.sample(["1:-1", "2:", ":-2"], 3)
        lead = rng.choice(["", "..., "])
        expressions = [
            rng.choice(UNARY).format(x),
            rng.choice(BINARY).format(x, self.operand()),
            rng.choice(BINARY).format(self.operand(), x),
            rng.choice(BINARY).format(self.key(x), self.key(self.pick())),
            rng.choice(BINARY).format(x, self.reduction(x, True)),
            f"{x}[:, None] - {self.pick()}",
            f"{x}.astype('{rng.choice(DTYPES[:6])}')",
            f"{x} * np.arange({x}.shape[-1]) % 5",
            self.key(x),
            self.reduction(x, rng.random() < 0.3),
            f"{x}.transpose({rng.sample(range(rank), rank)})",
            f"{x}.{rng.choice(reshapes)}",
        ]
        writes = [
            f"{self.key(x)} = {self.operand()}",
            f"{self.key(x)} {rng.choice(['=', '+=', '-='])} {self.key(self.pick())}",
            f"{x} {rng.choice(['+=', '-=', '*='])} {self.operand()}",
            "{0}[{1}{2}] += {0}[{1}{3}] - {0}[{1}{4}]".format(x, lead, *shifted),
            f"{x}[...] = {x}{rng.choice(['.T', '[::-1]'])} - {self.operand()}",
        ]
        if rng.random() < 0.3 and rank and self.scope[y := self.pick()].ndim:
            mode = rng.choice(["constant", "edge", "wrap", "reflect"])
            blanks = {"x": x, "y": y, "axis": rng.choice([0, -1]), "mode": mode}
            expressions = [rng.choice(VOCABULARY).format(**blanks)]
            writes = [rng.choice(VOCABULARY_WRITES).format(**blanks)]
        return (
            rng.choice(writes) if rng.random() < 0.25 else f"{target} = {rng.choice(expressions)}"
        )

    def attempt(self):
        """Adds a random statement, if NumPy accepts it."""
        target = f"v{len(self.lines)}"
        line = self.statement(target)
        if not is_affordable(line, self.scope):
            return
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(line, self.scope)
        except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError):
            return
        if line.startswith(f"{target} ="):
            if not isinstance(self.scope[target], np.ndarray | np.generic):
                return
            self.names.append(target)
        self.lines.append(line)


def is_affordable(line, scope):
    """Whether no outer product of the arrays in `line` is too big to wait for, or to fit."""
    arrays = [v for name, v in scope.items() if name in line and isinstance(v, np.ndarray)]
    # An empty array can have a long axis, which folding the empty one brings back.
    spans = (math.prod(size or 1 for size in array.shape) for array in arrays)
    if all(span**2 <= 3e6 for span in spans) or ("1:-1" in line and "+=" in line):
        return True
    shapes = itertools.zip_longest(*(array.shape[::-1] for array in arrays), fillvalue=1)
    moves_axes = (
        any(part in line for part in ("None", "@", ".T", "kj", "triu", "astype"))
        or line.count("[") > 1
    )
    return not moves_axes and math.prod(max(1, *sizes) for sizes in shapes) <= 3e6


def stays_exact(program, arguments):
    """Whether NumPy accepts `arguments`, and no float in the program is ever rounded."""
    scope = dict(zip(program.variables, twin(arguments), strict=True), np=np)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for line in program.lines:
            try:
                if not is_affordable(line, scope):
                    return False
                exec(line, scope)
            except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError):
                return False
            arrays = [
                value for value in scope.values() if isinstance(value, np.ndarray | np.generic)
            ]
            # A mean adds integers up as floats.
            kinds = "fiu" if ".mean(" in program.source else "f"
            floats = [a * 1.0 for a in arrays if a.dtype.kind in kinds]
            if any(
                a.size > 4e6 or not abs(a).sum(dtype="f8") < 2 ** np.finfo(a.dtype).nmant
                for a in floats
            ):
                return False
    return True
