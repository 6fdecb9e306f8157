"""Runs each function, ufunc and index form of the vocabulary alone, and lists where we lose.

A cell is one call at one size on one kind of input. It is listed if it takes more than 1.5 times
NumPy's time plus a microsecond, or more than twice NumPy's peak memory plus 1 MiB, and does so
again when measured with more care. The calls are those of `tests/vocabulary/examples`.

Peak memory is the growth of a forked process's resident set, which sees our scratch memory as
`tracemalloc` does not. The 1 MiB allows for code, thread stacks and tiles. It is measured on Linux,
and at the large size, since the others fit in that allowance.
"""

import argparse
import ast
import ctypes
import functools
import itertools
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from anyshape import TraceError, jit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "vocabulary"))
from example_lines import EXAMPLES
from test_ufuncs import UFUNCS
from trials import LAYOUTS, Trial, arguments, function_of

TIME_FACTOR, TIME_ALLOWANCE = 1.5, 1e-6
MEMORY_FACTOR, MEMORY_ALLOWANCE = 2, 1 << 20

SIZES = {"small": (0, 0.0), "medium": (10_000, 3e-4), "large": (400_000, 8e-3)}
"""A call has reached a size once an array has this many elements, or NumPy takes this long."""
INPUTS = {
    "contiguous": ("C", False),
    "transposed": ("F", False),
    "strided": ("spaced", False),
    "sparse": ("C", True),
    "strided-sparse": ("spaced", True),
}
"""A layout, and whether nearly all of each mask and each array of data is zero."""
DENSITY = 1 / 500
STRUCTURED = ("spd", "rising", "i")
"""The variables whose meaning zeros would spoil."""
PR_SET_THP_DISABLE = 41
"""The request for no huge pages, which would round each block up to 2 MiB."""
SCALES = sorted({round(2 ** (step / 2)) for step in range(35)})


def separate_calls(line: str) -> Iterator[str]:
    """Each call of an example, after the statements that it may depend on."""
    *steps, last = statements = ast.parse(line.replace("; ", "\n")).body
    if all(isinstance(statement, ast.Expr) for statement in statements):
        steps, ends = [], statements
    else:
        ends = [last]
    for end in ends:
        is_several = isinstance(end, ast.Expr) and isinstance(end.value, ast.Tuple)
        for call in end.value.elts if is_several else [end]:
            sources = (ast.unparse(node) for node in (*steps, call))
            yield "; ".join(re.sub(r"\n\s*", " ", source) for source in sources)


def catalogue() -> dict[str, str]:
    """The source of each call, and its topic."""
    compiled = (example for example in EXAMPLES if "eager" not in example.marks)
    calls = {call: example.topic for example in compiled for call in separate_calls(example.line)}
    for name, ufunc in UFUNCS.items():
        takes_floats = any(loop.startswith("d" * ufunc.nin) for loop in ufunc.types)
        operands = "abab" if takes_floats else "ai" if ufunc is np.ldexp else "iiii"
        calls[f"{name}({', '.join(operands[: ufunc.nin])})"] = "ufuncs"
    return calls


@functools.lru_cache(maxsize=48)
def plain_variable(name: str, scale: int, dtype: str) -> object:
    # Each has a twin in front of it, so that `a` and `b` differ.
    names = [name] * (2 if name in ("b", "w") else 1)
    return arguments(names, Trial(dtype, sizes=(4 * scale, 5 * scale, 6 * scale)))[-1]


@functools.lru_cache(maxsize=16)
def variable(name: str, scale: int, dtype: str, kind: str) -> object:
    value, (layout, is_sparse) = plain_variable(name, scale, dtype), INPUTS[kind]
    if type(value) is not np.ndarray:
        return value
    if is_sparse and name not in STRUCTURED:
        value = np.where(np.random.default_rng(1).random(value.shape) < DENSITY, value, False)
        value.flat[value.size // 2] = 1
    return LAYOUTS[layout](value)


def elements(value: object) -> int:
    """The size of the largest array in `value`."""
    if isinstance(value, tuple | list):
        return max(map(elements, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 0


class Call:
    """One line of NumPy, with and without `jit`."""

    def __init__(self, source: str, dtype: str) -> None:
        self.source, self.dtype = source, dtype
        self.plain, self.names = function_of(source)
        self.compiled = jit(self.plain, strict=True)
        before = [plain_variable(name, 1, dtype) for name in self.names]
        frozen = [np.broadcast_to(x, x.shape) if type(x) is np.ndarray else x for x in before]
        # `ufunc.at` writes even to an array that is read-only.
        self.writes = ".at(" in source or not succeeds(self.plain, frozen)

    def arguments(self, scale: int, kind: str = "contiguous") -> list[object]:
        values = [variable(name, scale, self.dtype, kind) for name in self.names]
        if not self.writes:
            return values
        layout = LAYOUTS[INPUTS[kind][0]]
        return [layout(x.copy()) if type(x) is np.ndarray else x for x in values]

    def scales(self, sizes: list[str]) -> Iterator[tuple[str, int]]:
        """The scale of the variables for each of these sizes that the call can reach."""
        wanted = [size for size in SIZES if size in sizes]
        for scale in SCALES:
            args = self.arguments(scale)
            try:
                count = elements([args, self.plain(*args)])
            except Exception:
                return
            most, longest = SIZES[wanted[0]]
            if count >= most or all(seconds(self.plain, args, 1) > longest for _ in range(2)):
                yield wanted.pop(0), scale
            if not wanted:
                return


class Cell(NamedTuple):
    call: Call
    size: str
    scale: int
    kind: str

    def arguments(self) -> list[object]:
        return self.call.arguments(self.scale, self.kind)


def cells_of(call: Call, sizes: list[str], kinds: list[str]) -> Iterator[Cell]:
    """The cells that NumPy accepts, less those whose input is the same as another's."""
    rank = max((np.ndim(x) for x in call.arguments(1)), default=0)
    distinct = [kind for kind in kinds if rank >= 1 + (kind == "transposed")] or kinds[:1]
    usable = [kind for kind in distinct if succeeds(call.plain, call.arguments(1, kind))]
    for (size, scale), kind in itertools.product(call.scales(sizes), usable):
        yield Cell(call, size, scale, kind)


def succeeds(function: Callable[..., object], args: list[object]) -> bool:
    try:
        function(*args)
    except Exception:
        return False
    return True


def seconds(function: Callable[..., object], args: list[object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        function(*args)
    return (time.perf_counter() - start) / repeats


class Loss(NamedTuple):
    ours: float
    theirs: float


def lost_time(cell: Cell) -> Loss | None:
    """Microseconds, if ours are still over the mark after many interleaved rounds."""
    call, args = cell.call, cell.arguments()
    if not succeeds(call.plain, args):
        return None
    try:
        call.compiled(*args)
    except TraceError:
        print(f"{call.source} | {cell.size} | {cell.kind} is not compiled", flush=True)
        return None
    theirs = seconds(call.plain, args, 1)
    repeats, ours = max(1, min(50, int(2e-4 / theirs))), np.inf
    for turn in range(15):
        ours = min(ours, seconds(call.compiled, args, repeats))
        # One round settles it only if we are level, since NumPy's may have been disturbed.
        if ours <= (TIME_FACTOR if turn else 1.1) * theirs + TIME_ALLOWANCE:
            return None
        theirs = min(theirs, seconds(call.plain, args, repeats))
    return Loss(ours * 1e6, theirs * 1e6)


def growth(function: Callable[..., object], args: list[object]) -> int:
    """The bytes that one call adds to the resident set at its peak, other than code."""

    def resident(field: str) -> int:
        sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
        return 1024 * (int(sizes[field]) - int(sizes["RssFile"]))

    libc().malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    succeeds(function, args)
    return resident("VmHWM") - before


@functools.cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def peaks(cell: Cell) -> Loss:
    """Bytes, measured in a child, so that we keep no block from one cell for the next."""
    args, (reader, writer) = cell.arguments(), os.pipe()
    libc().malloc_trim(0)
    if not (child := os.fork()):
        try:
            libc().prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
            ours = growth(cell.call.compiled, args)
            theirs = growth(cell.call.plain, args) if ours > MEMORY_ALLOWANCE else ours
            os.write(writer, b"%d %d" % (ours, theirs))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return Loss(*map(int, answer.split()))


def lost_memory(cell: Cell) -> Loss | None:
    """MiB, if ours are over the mark twice."""
    succeeds(cell.call.compiled, cell.call.arguments(1, cell.kind))
    for _ in range(2):
        ours, theirs = peaks(cell)
        if ours <= MEMORY_FACTOR * theirs + MEMORY_ALLOWANCE:
            return None
    return Loss(ours / 2**20, theirs / 2**20)


def report(check: Callable[[Cell], Loss | None], unit: str, cells: list[Cell]) -> int:
    """Prints a line for each call and size that has a loss. Returns the number of such cells."""
    count = 0
    for (call, size), row in itertools.groupby(cells, lambda cell: (cell.call, cell.size)):
        losses = [(cell.kind, loss) for cell in row if (loss := check(cell))]
        if losses:
            figures = ", ".join(
                f"{kind} {ours:.1f}/{theirs:.1f}" for kind, (ours, theirs) in losses
            )
            print(f"{call.source} | {size} | {unit}, ours/NumPy's: {figures}", flush=True)
        count += len(losses)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("-k", nargs="+", default=[""], help="a topic, or text in a call")
    parser.add_argument("--lines", nargs="+", help="calls to measure in place of the vocabulary's")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--only", choices=["time", "memory"])
    parser.add_argument("--part", default="1/1", help="as 2/4, for the second quarter of the calls")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")

    sources = options.lines or [
        source
        for source, topic in catalogue().items()
        if any(word == topic or word in source for word in options.k)
    ]
    part, parts = map(int, options.part.split("/"))
    sources = sources[(part - 1) * len(sources) // parts : part * len(sources) // parts]
    calls = [Call(source, options.dtype) for source in sources]
    cells = [cell for call in calls for cell in cells_of(call, options.sizes, options.inputs)]

    # The time of a fork grows with the memory that is held.
    plain_variable.cache_clear()
    variable.cache_clear()
    listed = 0
    # Memory comes first, while this process has kept no large block that a child could use again.
    if options.only != "time" and sys.platform == "linux":
        listed += report(lost_memory, "MiB", [cell for cell in cells if cell.size == "large"])
    if options.only != "memory":
        listed += report(lost_time, "us", cells)
    print(f"{listed} listed, of {len(cells)} cells of {len(calls)} calls")


if __name__ == "__main__":
    main()
