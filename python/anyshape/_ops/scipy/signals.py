"""Filters, convolutions and transforms."""

from __future__ import annotations

from typing import Any

from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Count, Operand, dims
from anyshape._ops.scipy.table import require_plain, same_as_numpys, scipy_hosted
from anyshape._ops.signals.fourier import TRANSFORMS
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.symbolic import int_apply


def _filtered(image: Operand) -> Shape:
    if not dims(image):
        abandon("a filter of SciPy is given a single number")
    return dims(image)


@scipy_hosted("ndimage", "gaussian_filter")
def _gaussian_filter(
    input: Operand, sigma: Count, order: Any = 0, *, mode: Any = "reflect", cval: Count = 0.0
) -> Shape:
    return _filtered(input)


@scipy_hosted("ndimage", "gaussian_filter1d")
def _gaussian_filter_1d(
    input: Operand,
    sigma: Count,
    axis: Any = -1,
    order: Any = 0,
    *,
    mode: Any = "reflect",
    cval: Count = 0.0,
) -> Shape:
    return _filtered(input)


@scipy_hosted("ndimage", "uniform_filter1d maximum_filter1d minimum_filter1d")
def _box_filter_1d(
    input: Operand, size: Count, axis: Any = -1, *, mode: Any = "reflect", cval: Count = 0.0
) -> Shape:
    return _filtered(input)


@scipy_hosted("ndimage", "uniform_filter median_filter maximum_filter minimum_filter")
def _box_filter(input: Operand, size: Count, *, mode: Any = "reflect", cval: Count = 0.0) -> Shape:
    return _filtered(input)


@scipy_hosted("ndimage", "convolve correlate")
def _convolve(
    input: Operand, weights: Operand, *, mode: Any = "reflect", cval: Count = 0.0
) -> Shape:
    return _filtered(input)


@scipy_hosted("signal", "lfilter")
def _lfilter(b: Operand, a: Operand, x: Operand, axis: Any = -1) -> Shape:
    require_plain(b, x)
    return dims(x)


@scipy_hosted("ndimage", "sobel prewitt")
def _edge_filter(
    input: Operand, axis: Any = -1, *, mode: Any = "reflect", cval: Count = 0.0
) -> Shape:
    return _filtered(input)


@scipy_hosted("ndimage", "laplace")
def _laplace(input: Operand, *, mode: Any = "reflect", cval: Count = 0.0) -> Shape:
    return _filtered(input)


@scipy_hosted("signal", "convolve correlate fftconvolve")
def _convolution(in1: Operand, in2: Operand, mode: Any = "full") -> Shape:
    require_plain(in1, in2)
    pairs = zip(dims(in1), dims(in2), strict=True)
    if mode == "valid":
        return tuple(int_apply("max", m - n, n - m) + 1 for m, n in pairs)
    return tuple(m + n - 1 if mode == "full" else m for m, n in pairs)


@scipy_hosted("signal", "convolve2d correlate2d")
def _convolution_2d(
    in1: Operand, in2: Operand, mode: Any = "full", boundary: Any = "fill", fillvalue: Count = 0
) -> Shape:
    return _convolution(in1, in2, mode)


@scipy_hosted("fft", "dct idct dst idst", extent=2)
def _cosine_transform(x: Operand, type: Any = 2, *, axis: Any = -1, norm: Any = None) -> Shape:
    return dims(x)


for _name, _rule in TRANSFORMS.items():
    scipy_hosted("fft", _name, extent=2)(_rule)
same_as_numpys("fft", "fftfreq rfftfreq fftshift ifftshift")


RECORDS = ()
