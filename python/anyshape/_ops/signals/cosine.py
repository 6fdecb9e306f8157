"""The cosine and sine transforms of `scipy.fft` and `scipy.fftpack`.

The transpose of a type is the type that inverts it: 3 for 2, 2 for 3, and else the same. Unless it
is orthogonalized, a type gives half weight to some ends of its input, which the rule makes up for.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from anyshape._ops.lowering.arguments import Axes, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, resized
from anyshape._ops.lowering.operands import as_list
from anyshape._ops.records import HostFunction, in_scipy
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.fourier import transformed_axes
from anyshape._ops.signals.stencils import with_length
from anyshape._tracer.trace import proxy_of
from anyshape._tracer.values.numbers import Size, as_size

_INVERSE = {1: 1, 2: 3, 3: 2, 4: 4}
_HALVED_ENDS = {("dct", 1): (0, -1), ("dct", 3): (0,), ("dst", 3): (-1,)}


def _one(
    x: Operand,
    type: int = 2,
    n: Size | None = None,
    axis: Axis = -1,
    norm: str | None = None,
    *,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Shape:
    return dims(x) if n is None else resized(x, axis, as_size(n))


def _many(
    x: Operand,
    type: int = 2,
    s: Sequence[Size] | None = None,
    axes: Axes = None,
    norm: str | None = None,
    *,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Shape:
    shape, lengths = list(dims(x)), None if s is None else as_list(s)
    chosen = transformed_axes(len(shape), lengths, axes)
    for axis, n in zip(chosen, lengths, strict=True) if lengths else ():
        shape[axis] = as_size(n)
    return tuple(shape)


def _model(x: Any, *args: object, **options: object) -> object:
    """The dtype is the same for each type, and a dummy length of 1 would not do for the first."""
    return importlib.import_module("scipy.fft").dct(x)


def _scaled_ends(array: Any, axes: Sequence[int], ends: Sequence[int], factor: float) -> Any:
    array = array.copy() if ends else array
    for axis in axes:
        for end in ends:
            xp.moveaxis(array, axis, 0)[end] *= factor
    return array


def _pull(
    back: Pullback, x: Any, type: int, axes: Sequence[int], transform: Any, is_orthogonal: bool
) -> None:
    name = back.function.__name__
    family = name.removeprefix("i")[:3]
    own = _INVERSE[type] if name[0] == "i" else type
    halved = {} if is_orthogonal else _HALVED_ENDS
    g = _scaled_ends(back.g, axes, halved.get((family, _INVERSE[own]), ()), 2)
    term = _scaled_ends(transform(g, _INVERSE[type]), axes, halved.get((family, own), ()), 0.5)
    for axis in axes:
        term = with_length(term, axis, x.shape[axis])
    back.add(x, term)


def _is_orthogonal(
    norm: str | None, orthogonalize: bool | None = None, workers: object = None
) -> bool:
    return norm == "ortho" if orthogonalize is None else orthogonalize


def _one_vjp(
    back: Pullback,
    x: Any,
    type: int = 2,
    n: Any = None,
    axis: Axis = -1,
    norm: str | None = None,
    **options: Any,
) -> None:
    transform = partial(proxy_of(back.function), axis=axis, norm=norm, **options)
    _pull(
        back,
        x,
        type,
        transformed_axes(x.ndim, None, axis),
        transform,
        _is_orthogonal(norm, **options),
    )


def _many_vjp(
    back: Pullback,
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Axes = None,
    norm: str | None = None,
    **options: Any,
) -> None:
    chosen = transformed_axes(x.ndim, None if s is None else as_list(s), axes)
    transform = partial(proxy_of(back.function), axes=chosen, norm=norm, **options)
    _pull(back, x, type, chosen, transform, _is_orthogonal(norm, **options))


RECORDS = (
    HostFunction(
        *in_scipy("fft", "dct idct dst idst"),
        *in_scipy("fftpack", "dct idct dst idst"),
        result=_one,
        model_of=_model,
        is_holomorphic=True,
        vjp=_one_vjp,
    ),
    HostFunction(
        *in_scipy("fft", "dctn idctn dstn idstn"),
        result=_many,
        model_of=_model,
        is_holomorphic=True,
        vjp=_many_vjp,
    ),
)
