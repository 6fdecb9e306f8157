"""The filters of `scipy.ndimage`. All keep the sizes, and differ only in their parameters.

For its derivative, a separable filter is described as a sum of chains of passes along one axis.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, Shape
from anyshape._ops.lowering.host import size_on_host
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import as_operand, axes_of, axis_of, is_sequence
from anyshape._ops.records import HostFunction, in_scipy
from anyshape._ops.rules.demands import not_empty, sizes_of
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.stencils import Stencil
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number, Size, as_size

Chains: TypeAlias = "list[list[Stencil]]"

_PAD_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}
_NO_BLUR = 1e-15
"""`gaussian_filter` skips an axis whose sigma is no more than this."""


# The arguments that each filter may have.


def _image(input: Operand, *, mode: str = "reflect", cval: Number = 0.0) -> Shape:
    if not dims(input):
        abandon("a filter of SciPy is given a single number")
    return dims(input)


def _edges(input: Operand, axis: Axis = -1, *, mode: str = "reflect", cval: Number = 0.0) -> Shape:
    return _image(input)


def _laplace(
    input: Operand, *, mode: str = "reflect", cval: Number = 0.0, axes: Axes = None
) -> Shape:
    return _image(input)


def _ranked(input: Operand, size: ArrayLike, *, mode: str = "reflect", cval: Number = 0.0) -> Shape:
    return _image(input)


def _box(
    input: Operand,
    size: ArrayLike = 3,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    origin: object = 0,
    axes: Axes = None,
) -> Shape:
    return _image(input)


def _box_1d(
    input: Operand,
    size: Size,
    axis: Axis = -1,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    origin: int = 0,
) -> Shape:
    return _image(input)


def _gaussian(
    input: Operand,
    sigma: ArrayLike,
    order: object = 0,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    truncate: float = 4.0,
    radius: object = None,
    axes: Axes = None,
) -> Shape:
    return _image(input)


def _gaussian_1d(
    input: Operand,
    sigma: Number,
    axis: Axis = -1,
    order: int = 0,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    truncate: float = 4.0,
    radius: int | None = None,
) -> Shape:
    return _image(input)


def _blurred(
    input: Operand,
    sigma: ArrayLike,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    truncate: float = 4.0,
) -> Shape:
    return _image(input)


def _weighted(
    input: Operand,
    weights: Operand,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    origin: object = 0,
) -> Shape:
    return _image(input)


def _weighted_1d(
    input: Operand,
    weights: Operand,
    axis: Axis = -1,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
    origin: int = 0,
) -> Shape:
    return _image(input)


def like_input(input: Any, *args: object, **options: object) -> object:
    """A model of the result. Dummies may not suit SciPy: an origin must lie within its kernel."""
    return np.array(input)


def _like_product(input: Any, weights: Any, *args: object, **options: object) -> object:
    is_complex = np.iscomplexobj(weights) and not np.iscomplexobj(input)
    return np.array(input, np.result_type(input, np.complex64) if is_complex else None)


def _has_weights(input: Operand, weights: Operand, **options: object) -> object:
    not_empty(weights)
    is_known = len(sizes_of(input)) == len(sizes_of(weights)) and "origin" not in options
    return None if is_known else NotImplemented


# Derivatives.


def _pad_mode(mode: str) -> str:
    if mode not in _PAD_MODES:
        raise RuntimeError(f"{mode!r} is not a boundary mode")
    return _PAD_MODES[mode]


def for_each_axis(value: Any, count: int) -> list[Any]:
    """A parameter for each of `count` axes, of which the caller may give one for all."""
    if not (is_sequence(value) or (type(value) is TracedArray and value.ndim)):
        return [value] * count
    if len(value) != count:
        raise RuntimeError(f"a filter is given {len(value)} values for {count} axes")
    return [value[i] for i in range(count)]


def pass_along(x: Any, axis: int, weights: Any, mode: str, cval: Any, origin: Size = 0) -> Stencil:
    """What `correlate1d` does."""
    weights = as_operand(weights)
    return Stencil.along(axis, weights, weights.size // 2 + origin, x.shape, _pad_mode(mode), cval)


def _before(taps: Size, origin: Size, is_flipped: bool) -> Size:
    """How many taps lie before the element that they are applied to."""
    return taps - 1 - (taps // 2 + origin) if is_flipped else taps // 2 + origin


def _weighted_vjp(
    back: Pullback,
    input: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: Any = 0,
    origin: Any = 0,
) -> None:
    is_flipped = back.function.__name__ == "convolve"
    pairs = zip(weights.shape, for_each_axis(origin, input.ndim), strict=True)
    befores = [_before(taps, shift, is_flipped) for taps, shift in pairs]
    # SciPy reads outside the array where it would have to reflect it more than three times.
    sides = zip(befores, input.shape, strict=True)
    if _pad_mode(mode) == "symmetric" and any(m >= 8 and 4 <= 2 * n <= m // 2 for m, n in sides):
        return
    kernel = xp.flip(weights) if is_flipped else weights.conj()
    stencil = Stencil(kernel, befores, input.shape, input.shape, _pad_mode(mode), cval)
    stencil.pull(back, input, weights, is_flipped=is_flipped)


def _weighted_1d_vjp(
    back: Pullback,
    input: Any,
    weights: Any,
    axis: Axis = -1,
    *,
    mode: str = "reflect",
    cval: Any = 0,
    origin: int = 0,
) -> None:
    is_flipped = back.function.__name__ == "convolve1d"
    kernel = xp.flip(weights) if is_flipped else weights.conj()
    before, axis = _before(weights.size, origin, is_flipped), axis_of(axis, input.ndim)
    stencil = Stencil.along(axis, kernel, before, input.shape, _pad_mode(mode), cval)
    stencil.pull(back, input, weights, is_flipped=is_flipped)


def _pull(back: Pullback, chains_of: Callable[..., Chains], x: Any, *parameters: Any) -> None:
    """Serves a call that is the sum of the chains `chains_of(*parameters)`, applied to `x`."""

    def filtered(x: Any, *parameters: Any) -> Any:
        terms = (
            functools.reduce(lambda y, step: step(y), chain, x) for chain in chains_of(*parameters)
        )
        return functools.reduce(operator.add, terms).astype(back.y.dtype)

    if back.wants(parameters):
        back.through(filtered, x, *parameters)
    else:
        for chain in chains_of(*parameters):
            back.add(x, functools.reduce(lambda g, step: step.to_input(g), chain[::-1], back.g))


def _edges_vjp(
    back: Pullback, input: Any, axis: Axis = -1, *, mode: Any = "reflect", cval: Any = 0
) -> None:
    across = [1.0, 2.0 if back.function.__name__ == "sobel" else 1.0, 1.0]
    axis, modes = axis_of(axis, input.ndim), for_each_axis(mode, input.ndim)
    lines = {axis: [-1.0, 0.0, 1.0]} | {i: across for i in range(input.ndim) if i != axis}

    def chains(cval: Any) -> Chains:
        return [[pass_along(input, i, line, modes[i], cval) for i, line in lines.items()]]

    _pull(back, chains, input, cval)


def _laplace_vjp(
    back: Pullback, input: Any, *, mode: Any = "reflect", cval: Any = 0, axes: Axes = None
) -> None:
    chosen = axes_of(axes, input.ndim)

    def chains(cval: Any) -> Chains:
        pairs = zip(chosen, for_each_axis(mode, len(chosen)), strict=True)
        return [[pass_along(input, i, [1.0, -2.0, 1.0], how, cval)] for i, how in pairs] or [[]]

    _pull(back, chains, input, cval)


def _box_vjp(
    back: Pullback,
    input: Any,
    size: Any = 3,
    *,
    mode: Any = "reflect",
    cval: Any = 0,
    origin: Any = 0,
    axes: Axes = None,
) -> None:
    chosen = axes_of(axes, input.ndim)
    rows = list(
        zip(chosen, *(for_each_axis(x, len(chosen)) for x in (size, mode, origin)), strict=True)
    )
    if any(type(row[1]) in (float, TracedArray) for row in rows):
        return

    def chains(cval: Any) -> Chains:
        return [
            [
                pass_along(input, i, xp.ones(n) / n, how, cval, shift)
                for i, n, how, shift in rows
                if as_size(n) > 1
            ]
        ]

    _pull(back, chains, input, cval)


def _box_1d_vjp(back: Pullback, input: Any, size: Size, axis: Axis = -1, **options: Any) -> None:
    _box_vjp(back, input, size, axes=axis, **options)


def _bell(sigma: Any, order: int, truncate: float, radius: Size | None, least: float) -> Any:
    """The weights of one pass: a derivative of a sampled Gaussian, or 1 if the axis is skipped."""
    is_constant = type(sigma) in (int, float)
    sigma = sigma if is_constant else as_operand(sigma).astype(np.float64)
    is_used, reach = sigma > least, truncate * sigma + 0.5 if radius is None else radius
    if is_constant:
        half = int(reach) * is_used
    else:
        half = size_on_host(xp.where(is_used, reach, 0).astype(np.int64)[()])
    sigma = xp.where(is_used, sigma, 1.0)
    scores = (xp.arange(2 * half + 1) - half) / sigma
    bell = xp.exp(-0.5 * scores**2)
    # Each derivative of a Gaussian is a Hermite polynomial times the Gaussian.
    lower, hermite = 0.0, 1.0
    for degree in range(order):
        lower, hermite = hermite, scores * hermite - degree * lower
    return xp.where(is_used, hermite * bell / (bell.sum() * sigma**order), 1.0)


def _gaussian_vjp(
    back: Pullback,
    input: Any,
    sigma: Any,
    order: Any = 0,
    *,
    mode: Any = "reflect",
    cval: Any = 0,
    truncate: float = 4.0,
    radius: Any = None,
    axes: Axes = None,
    least: float = _NO_BLUR,
) -> None:
    chosen = axes_of(axes, input.ndim)
    options = [for_each_axis(x, len(chosen)) for x in (order, radius, mode)]

    def chains(cval: Any, *sigmas: Any) -> Chains:
        rows = zip(chosen, _sigmas(sigmas, len(chosen)), *options, strict=True)
        return [
            [
                pass_along(input, i, _bell(width, degree, truncate, half, least), how, cval)
                for i, width, degree, half, how in rows
            ]
        ]

    _pull(back, chains, input, cval, *_leaves(sigma))


def _leaves(sigma: Any) -> Sequence[Any]:
    return sigma if is_sequence(sigma) else [sigma]


def _sigmas(leaves: Sequence[Any], count: int) -> list[Any]:
    return for_each_axis(leaves[0] if len(leaves) == 1 else leaves, count)


def _gaussian_1d_vjp(
    back: Pullback, input: Any, sigma: Any, axis: Axis = -1, order: int = 0, **options: Any
) -> None:
    _gaussian_vjp(back, input, sigma, order, axes=axis, least=-np.inf, **options)


def _blurred_laplace_vjp(
    back: Pullback,
    input: Any,
    sigma: Any,
    *,
    mode: Any = "reflect",
    cval: Any = 0,
    truncate: float = 4.0,
) -> None:
    def chains(cval: Any, *sigmas: Any) -> Chains:
        widths = list(enumerate(_sigmas(sigmas, input.ndim)))
        return [
            [
                pass_along(
                    input, i, _bell(width, 2 * (i == axis), truncate, None, _NO_BLUR), how, cval
                )
                for i, width in widths
            ]
            for axis, how in enumerate(for_each_axis(mode, input.ndim))
        ]

    _pull(back, chains, input, cval, *_leaves(sigma))


def _linear(names: str, result: Callable[..., Shape], **rules: Any) -> HostFunction:
    rules.setdefault("model_of", like_input)
    return HostFunction(*in_scipy("ndimage", names), result=result, is_holomorphic=True, **rules)


RECORDS = (
    _linear("laplace", _laplace, vjp=_laplace_vjp),
    _linear("sobel prewitt", _edges, vjp=_edges_vjp),
    _linear("uniform_filter", _box, vjp=_box_vjp),
    _linear("uniform_filter1d", _box_1d, vjp=_box_1d_vjp),
    _linear("gaussian_filter", _gaussian, vjp=_gaussian_vjp),
    _linear("gaussian_filter1d", _gaussian_1d, vjp=_gaussian_1d_vjp),
    _linear("gaussian_laplace", _blurred, vjp=_blurred_laplace_vjp),
    _linear(
        "convolve correlate",
        _weighted,
        model_of=_like_product,
        demands=_has_weights,
        vjp=_weighted_vjp,
    ),
    _linear("convolve1d correlate1d", _weighted_1d, model_of=_like_product, vjp=_weighted_1d_vjp),
    HostFunction(
        *in_scipy("ndimage", "median_filter maximum_filter minimum_filter"), result=_ranked
    ),
    HostFunction(
        *in_scipy("ndimage", "maximum_filter1d minimum_filter1d"),
        result=_box_1d,
        model_of=like_input,
    ),
)
