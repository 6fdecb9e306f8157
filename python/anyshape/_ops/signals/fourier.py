"""Fourier transforms, which have the same rules in NumPy and in SciPy, and window functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Axes, Axis, DType, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, length, resized
from anyshape._ops.lowering.operands import axes_of, axis_of
from anyshape._ops.records import Function, HostFunction, Real, in_scipy
from anyshape._ops.rules.batching import by_lines
from anyshape._ops.rules.demands import any_sizes, not_empty, require, sizes_of
from anyshape._ops.rules.names import along_axes, along_axis
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.stencils import signal_shape, traced_scipy, with_length
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.numbers import Size, as_size
from anyshape._tracer.values.symbolic import int_apply
from anyshape._tracer.vocabulary import Rules


def _has_points(a: Operand, n: Size | None = None, *args: object, **kwargs: object) -> None:
    not_empty(a)
    if n is not None:
        require(n, "gt", 0, "a transform cannot have {} points")


def _doubles(
    a: Operand, n: Size | None = None, axis: Axis = -1, *args: object, **kwargs: object
) -> None:
    _has_points(a, 2 * (sizes_of(a)[axis] - 1) if n is None else n)


def _all_have_points(a: Operand, s: Shape | None = None, *args: object, **kwargs: object) -> None:
    for n in s or (None,):
        _has_points(a, n)


Kind: TypeAlias = Literal["full", "halved", "doubled"]
"""What a transform does to the length of its last axis: `rfft` halves it, `irfft` doubles it."""

_OTHER_WAY = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
"""The `norm` that gives the inverse transform the scale which this one gives the transform."""


def transformed_axes(rank: int, s: Sequence[Size] | None, axes: Axes) -> tuple[int, ...]:
    """The axes of a transform along any number of them."""
    chosen = axes_of(tuple(range(-len(s), 0)) if s is not None and axes is None else axes, rank)
    if not chosen or (s is not None and any(n is None or n < 0 for n in s)):
        abandon("a transform has no axes, or leaves a length in `s` open")
    return chosen


def _points(kind: Kind, size: Size, n: Size | None) -> Size:
    if n is None:
        return {"full": size, "halved": size // 2 + 1, "doubled": 2 * (size - 1)}[kind]
    return as_size(n) // 2 + 1 if kind == "halved" else as_size(n)


def _counted(kind: Kind, n: Size, rank: int, axis: int, dtype: DType) -> Any:
    """A factor for half a spectrum of `n` points, in which all terms but the ends stand for two."""
    terms = xp.arange(n // 2 + 1)
    factor = xp.where((terms == 0) | (2 * terms == n), 1, 2 if kind == "doubled" else 0.5)
    return factor.astype(np.finfo(dtype).dtype)[(..., *[None] * (rank - 1 - axis))]


def _pull(back: Pullback, home: str, kind: Kind, a: Any, s: Any, axes: Axes, norm: Any) -> None:
    """The rule of every transform. Its matrix is symmetric, apart from the halving."""
    chosen, name = transformed_axes(a.ndim, s, axes), back.function.__name__
    last, is_hermitian = chosen[-1], "hfft" in name
    library = xp.fft if home == "numpy" else traced_scipy("fft")
    if kind == "full":
        term = (library.ifftn if name[0] == "i" else library.fftn)(back.g, None, chosen, norm)
    elif kind == "halved":
        n = a.shape[last] if s is None else as_size(s[-1])
        g = back.g * _counted(kind, n, a.ndim, last, back.g.dtype)
        lengths = [*(g.shape[axis] for axis in chosen[:-1]), n]
        g, norm = (g, norm) if is_hermitian else (g.conj(), _OTHER_WAY[norm])
        term = library.irfftn(g, lengths, chosen, norm)
    else:
        term = library.rfftn(back.g, None, chosen, norm if is_hermitian else _OTHER_WAY[norm])
        factor = _counted(kind, back.y.shape[last], a.ndim, last, term.dtype)
        term = (term if is_hermitian else term.conj()) * factor
    for axis in chosen:
        term = with_length(term, axis, a.shape[axis])
    back.add(a, term)


def _transforms(home: str, kind: Kind, name: str) -> Iterator[HostFunction]:
    """The records of a transform along one axis, along two and along any number."""

    def one(
        a: Operand,
        n: Size | None = None,
        axis: Axis = -1,
        norm: object = None,
        *,
        workers: int | None = None,
    ) -> Shape:
        return resized(a, axis, _points(kind, length(a, axis), n))

    def two(
        a: Operand,
        s: Sequence[Size] | None = None,
        axes: Axes = (-2, -1),
        norm: object = None,
        *,
        workers: int | None = None,
    ) -> Shape:
        return many(a, s, axes)

    def many(
        a: Operand,
        s: Sequence[Size] | None = None,
        axes: Axes = None,
        norm: object = None,
        *,
        workers: int | None = None,
    ) -> Shape:
        if home == "numpy" and s is not None and axes is None:
            abandon("NumPy warns of `s` without `axes`", "give `axes` with `s`")
        shape, chosen = list(dims(a)), transformed_axes(len(dims(a)), s, axes)
        for axis, n in zip(chosen, [None] * len(chosen) if s is None else s, strict=True):
            shape[axis] = _points(kind if axis == chosen[-1] else "full", shape[axis], n)
        if kind == "doubled" and shape[chosen[-1]] == 0:
            abandon("a transform has no points, which NumPy and SciPy treat differently")
        return tuple(shape)

    def one_vjp(
        back: Pullback,
        a: Any,
        n: Any = None,
        axis: Axis = -1,
        norm: Any = None,
        *,
        workers: Any = None,
    ) -> None:
        _pull(back, home, kind, a, None if n is None else [n], axis, norm)

    def two_vjp(
        back: Pullback,
        a: Any,
        s: Any = None,
        axes: Axes = (-2, -1),
        norm: Any = None,
        *,
        workers: Any = None,
    ) -> None:
        _pull(back, home, kind, a, s, axes, norm)

    def many_vjp(
        back: Pullback,
        a: Any,
        s: Any = None,
        axes: Axes = None,
        norm: Any = None,
        *,
        workers: Any = None,
    ) -> None:
        _pull(back, home, kind, a, s, axes, norm)

    forms: list[tuple[str, Callable[..., Shape], Callable[..., None]]]
    forms = [("", one, one_vjp), ("2", two, two_vjp), ("n", many, many_vjp)]
    for suffix, result, vjp in forms:
        rules = Rules(vjp=vjp, is_holomorphic=True)
        if not suffix:
            rules["batch"] = by_lines
        if home == "scipy":
            real: Real = f"scipy.fft.{name}{suffix}"
        elif hasattr(np.fft, name + suffix):
            real = getattr(np.fft, name + suffix)
            rules["names"] = along_axes if suffix else along_axis
        else:
            continue
        if kind != "doubled":
            rules["demands"] = _all_have_points if suffix else _has_points
        elif not suffix:
            rules["demands"] = _doubles
        yield HostFunction(real, result=result, extent=2, **rules)


_KINDS: dict[str, Kind] = {
    "fft": "full",
    "ifft": "full",
    "rfft": "halved",
    "ihfft": "halved",
    "irfft": "doubled",
    "hfft": "doubled",
}


def _hilbert(x: Operand, N: Size | None = None, axis: Axis = -1) -> Shape:
    signal_shape(x)
    return dims(x) if N is None else resized(x, axis, as_size(N))


def _hilbert_vjp(back: Pullback, x: Any, N: Size | None = None, axis: Axis = -1) -> None:
    # The real part is the signal itself, and the matrix of the imaginary part is antisymmetric.
    term = back.g.real + traced_scipy("signal").hilbert(back.g.imag, None, axis).imag
    back.add(x, with_length(term, axis_of(axis, x.ndim), x.shape[axis]))


def _window(M: Size) -> Shape:
    return (int_apply("max", as_size(M), 0),)


def _kaiser(M: Size, beta: Operand) -> Shape:
    return _window(M)


RECORDS = (
    *(
        record
        for home in ("numpy", "scipy")
        for name, kind in _KINDS.items()
        for record in _transforms(home, kind, name)
    ),
    HostFunction("scipy.signal.hilbert", result=_hilbert, extent=2, vjp=_hilbert_vjp),
    # These only call NumPy's functions of the same names.
    Function(
        *in_scipy("fft", "fftfreq rfftfreq fftshift ifftshift"),
        lower_for=lambda real: proxy_of(getattr(np.fft, real.__name__)),
    ),
    HostFunction(
        np.hanning, np.hamming, np.blackman, np.bartlett, result=_window, demands=any_sizes
    ),
    HostFunction(np.kaiser, result=_kaiser, demands=any_sizes),
)
