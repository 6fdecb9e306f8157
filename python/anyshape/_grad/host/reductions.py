"""Rules for the primitives that the host runs, because of a dtype or a size found in the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from anyshape._grad.host.rule import Pullback, rule, stretched_to, xp
from anyshape._numpy.operands import axes_of
from anyshape._trace.array import TracedArray
from anyshape._trace.vocabulary import traced


def _kept(folded: TracedArray, a: TracedArray, axis: Any) -> Any:
    """The result of a reduction of `a`, with an axis of size 1 for each that was folded."""
    return folded if folded.ndim == a.ndim else xp.expand_dims(folded, axes_of(axis, a.ndim))


@rule(np.maximum.reduce, np.minimum.reduce, np.fmax.reduce, np.fmin.reduce, np.nanmax, np.nanmin)
def _extremum(back: Pullback, a: Any, axis: Any = None, *_: Any, **__: Any) -> None:
    best = _kept(back.y, a, axis)
    wins = (a == best) | (best != best)
    back.discards()
    back.add(a, xp.where(wins, _kept(back.g, a, axis) / wins.sum(axis, keepdims=True), 0))


@rule(np.logaddexp.reduce)
def _logsumexp(back: Pullback, a: Any, axis: Any, **_: Any) -> None:
    total = _kept(back.y, a, axis)
    back.add(a, _kept(back.g, a, axis) * xp.exp(xp.where(a == total, 0, a - total)))


@rule(np.add.reduce, np.multiply.reduce, np.mean, np.var, np.std)
def _in_double(back: Pullback, a: Any, dtype: Any = None, **options: Any) -> None:
    owner = getattr(back.function, "__self__", None)
    function = traced(owner).reduce if owner else traced(back.function)
    back.through(lambda a: function(a.astype(np.float64), **options), a)


@rule(np.ufunc)
def _elementwise(back: Pullback, *operands: Any, **options: Any) -> None:
    def stretched(*operands: Any) -> Any:
        arrays = (stretched_to(x, back.y.shape) if type(x) is TracedArray else x for x in operands)
        return traced(back.function)(*arrays, **options)

    if len(back.results) == 1:
        back.through(stretched, *operands)
