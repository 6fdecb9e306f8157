"""Our math kernels on unfriendly but ordinary data, against NumPy, on one thread.

python benches/slow_paths.py [-k NAME...] [--all] [--simd LEVEL]

Lists each cell that takes more than 1.5 times NumPy's time. To compare at a lower SIMD level,
lower NumPy's too, with `NPY_DISABLE_CPU_FEATURES`.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np
from anyshape import _core, jit, set_num_threads
from scipy import special

SIZE = 20_000
LIMIT = 1.5
UNARY = "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh"
BINARY = "power arctan2 hypot fmod remainder floor_divide"


def samples(dtype: type[np.floating]) -> dict[str, np.ndarray]:
    """Kinds of data. Each special value comes alone, and in half the places of ordinary data."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    unit = rng.uniform(0.1, 1, SIZE)
    unusual = {
        "zero": 0 * unit,
        "-1": -np.ones(SIZE),
        "negative": -10 * unit,
        "nan": np.nan * unit,
        "inf": np.inf * unit,
        "-inf": -np.inf * unit,
        "subnormal": float(info.tiny) / 8 * unit,
        "tiny": float(info.tiny) ** 0.75 * unit,
        "underflowing": (np.log(float(info.tiny)) - 10 * unit),
        "1e3": 1e3 * unit,
        "-1e3": -1e3 * unit,
        "1e5": 1e5 * unit,
        "1e8": 1e8 * unit,
        "1e12": 1e12 * unit,
        "1e18": 1e18 * unit,
        "huge": float(info.max) / 8 * unit,
    }
    halves = {f"half {k}": np.where(rng.random(SIZE) < 0.5, v, unit) for k, v in unusual.items()}
    return {k: v.astype(dtype) for k, v in {"ordinary": unit, **unusual, **halves}.items()}


def cells(dtype: type[np.floating]) -> Iterator[tuple[str, np.ufunc, str, tuple[object, ...]]]:
    data = samples(dtype)
    other = 3 * data["ordinary"][::-1]
    for kind, x in data.items():
        for ufunc in [*(getattr(np, name) for name in UNARY.split()), special.erf, special.expit]:
            yield ufunc.__name__, ufunc, kind, (x,)
        for name in BINARY.split():
            yield f"{name}(x, y)", getattr(np, name), kind, (x, other)
            yield f"{name}(y, x)", getattr(np, name), kind, (other, x)
        for exponent in (1.5, 3, 5, -2, 2.2, 20):
            yield f"power(x, {exponent})", np.power, kind, (x, exponent)
        for name, parts in {"exp(x + iy)": (x, other), "exp(y + ix)": (other, x)}.items():
            yield name, np.exp, kind, (np.stack(parts, axis=1).view(np.result_type(x, 1j)),)


def ratio(fast: Callable[..., object], plain: np.ufunc, arguments: tuple[object, ...]) -> float:
    best = [float("inf")] * 2
    for _ in range(4):
        for side, function in enumerate((fast, plain)):
            start = time.perf_counter()
            function(*arguments)
            best[side] = min(best[side], time.perf_counter() - start)
    return best[0] / best[1]


def compiled(ufunc: np.ufunc) -> Callable[..., object]:
    return jit(lambda *arguments: ufunc(*arguments), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", nargs="+", default=[""], metavar="NAME")
    parser.add_argument("--all", action="store_true", help="list every cell")
    parser.add_argument("--simd", choices=_core.simd_levels())
    options = parser.parse_args()
    _core.use_simd_level(options.simd)
    set_num_threads(1)
    np.seterr(all="ignore")
    for dtype in (np.float32, np.float64):
        functions: dict[str, Callable[..., object]] = {}
        listed: dict[str, list[str]] = {}
        for name, ufunc, kind, arguments in cells(dtype):
            if name.startswith(tuple(options.k)):
                fast = functions.setdefault(name, compiled(ufunc))
                slowdown = ratio(fast, ufunc, arguments)
                if slowdown > LIMIT:
                    slowdown = min(slowdown, ratio(fast, ufunc, arguments))
                if options.all or slowdown > LIMIT:
                    listed.setdefault(name, []).append(f"{kind} {slowdown:.1f}")
        for name, slow in sorted(listed.items()):
            print(f"{dtype.__name__} {name}: {', '.join(slow)}")
        print(f"{dtype.__name__}: {sum(map(len, listed.values()))} cells listed")


if __name__ == "__main__":
    main()
